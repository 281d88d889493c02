"""What a knowledge base already says of a task: whether it was learned, has left the window, or has erased nodes."""

from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.knowledge import rows
from relax_core.knowledge.keys import key_of, salted
from relax_core.knowledge.rows import ERASED, RETIRED, TASK
from relax_core.knowledge.snapshot import Snapshot
from relax_core.knowledge.table.pages import HIGHEST, LOWEST, A, B
from relax_core.knowledge.table.reading import ranges
from relax_core.model.arrays import Array
from relax_core.model.task import TaskArrays

EVERY_TASK = 0  # the key of the ERASED rows that go by time


class Standing(NamedTuple):
    task: TaskArrays  # under the id that it is stored by, and without the nodes that were erased from it
    record: int | None  # of the contribution that has that id
    digest: str | None
    retired: bool
    bounds: Array  # what was read, and what was found. While that stands, so does all of this
    rows: Array


def standing(snapshot: Snapshot, task: TaskArrays) -> Standing:
    keys = {name: key_of(name) for name in (task.id, *task.aliases)}
    contents = {rows.retired_key(name, digest) for name in keys for digest in (task.digest, task.first_digest or "")}
    asked = [(kind, key) for kind in (TASK, ERASED) for key in keys.values()] + [(RETIRED, key) for key in contents]
    bounds = np.array([(kind, key, end) for kind, key in sorted(asked) for end in (LOWEST, HIGHEST)])
    found = snapshot.table.rows(bounds)
    listed = found.tolist()

    record = digest = None
    for name, key in keys.items():
        if at := [k for k, row in enumerate(listed) if row[:2] == [TASK, key]]:
            stored = rows.digest_of(found[at[0]])
            if name == task.id or task.is_alias(stored):
                task, record, digest = task if name == task.id else task.renamed(name), listed[at[0]][A], stored
                break
    retired = record is None and any(row[0] == RETIRED for row in listed)

    erased = [row[A] for row in listed if row[0] == ERASED]
    if snapshot.head.erased_at and (retired or (task.time is not None and task.time <= snapshot.head.erased_at)):
        every = snapshot.table.rows(ranges(ERASED, [EVERY_TASK]))
        erased += every[slice(None) if retired else every[:, B] >= task.time, A].tolist()
    if erased:
        ids = pl.concat([task.ids, task.absent.ids]) if task.absent else task.ids
        for node in ids.filter(np.isin(salted(ids, snapshot.head.salt), erased)):
            task = task.without(node)
    return Standing(task, record, digest, retired, bounds, found)
