"""Reads for people who look through a knowledge base: a census, a search, and one node's past."""

from datetime import datetime
from itertools import groupby

import numpy as np
import polars as pl
from pydantic import BaseModel

from relax_core.knowledge.reading import current
from relax_core.knowledge.stored import rows
from relax_core.knowledge.stored.keys import key_of
from relax_core.knowledge.stored.rows import KNOWN, LABEL_MASK, LABELLED, LINK, NAME, ONLY_NAMED, TASK_NAME, UNLABELLED
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import COUNT, KEY, KIND, LOWEST, A, B, C
from relax_core.knowledge.table.reading import of_kind, ranges, whole
from relax_core.knowledge.table.segments import NO_ROWS
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.times import moment

_CENSUS_ROWS = 50_000
_MOST_TASKS, _MOST_LINKS = 500, 2000


class LabelCount(BaseModel):
    label: str | None
    nodes: int
    known: int  # of those, the ones whose label was given or pinned


class Census(BaseModel):
    nodes: int
    pins: int
    counts: list[LabelCount]  # by each node's label today, the commonest first and no label last
    estimated: bool  # whether `nodes` and `counts` are scaled up from a random sample


class Spell(BaseModel):
    """Tasks, one after another, that gave a node the same label."""

    label: str | None
    known: bool
    tasks: int
    first_task: str
    first_time: datetime
    last_task: str
    last_time: datetime


def census(snapshot: Snapshot) -> Census:
    # Keys are hashes, so the lowest are a random sample, and the last of them says what share that is.
    found = snapshot.existing().table.rows(whole(rows.ROW if snapshot.head.rows else NAME), _CENSUS_ROWS)
    keys, estimated = arrays.distinct(found[:, KEY]), len(found) == _CENSUS_ROWS
    scale = 2.0**64 / (int(keys[-1]) - int(LOWEST)) if estimated else 1
    facts = current.facts(snapshot, keys, snapshot.names(NAME, keys))
    table = pl.DataFrame({"label": facts.label, "known": facts.is_stated()})
    counts = table.group_by("label").agg(nodes=pl.len(), known=pl.col("known").sum())
    counts = counts.sort(pl.col("label").is_null(), "nodes", "label", descending=[False, True, False])
    return Census(
        nodes=round(scale * len(keys)),
        pins=snapshot.head.pins,
        counts=[LabelCount(label=name, nodes=round(scale * n), known=round(scale * k)) for name, n, k in counts.rows()],
        estimated=estimated,
    )


def search(snapshot: Snapshot, text: str, most: int) -> list[str]:
    """Ids that hold the text, as `best_matches` orders them. It reads every id."""
    if snapshot.head.rows:
        from relax_core.knowledge.rows import browsing

        return browsing.search(snapshot, text, most)
    best, held = arrays.text_column([]), NO_ROWS

    def with_matches(found: Array) -> pl.Series:
        return arrays.best_matches(pl.concat([best, rows.names(found)]), text, most)

    for chunk in snapshot.existing().table.scan(whole(NAME)):
        # The last id may go on in the next chunk.
        chunk = np.concatenate([held, chunk])
        end = chunk[:, KEY].searchsorted(chunk[-1, KEY])
        best, held = with_matches(chunk[:end]), chunk[end:]
    return with_matches(held).to_list()


def history(snapshot: Snapshot, node: str) -> list[Spell]:
    """From the node's latest few hundred tasks, the newest first."""
    bounds = np.concatenate([ranges(kind, [key_of(node)]) for kind in (KNOWN, LABELLED, UNLABELLED)])
    found = snapshot.table.rows(bounds, _MOST_TASKS)
    ended = found[(found[:, KIND] != KNOWN) & (found[:, C] != ONLY_NAMED)]
    ended = ended[np.lexsort((ended[:, B], ended[:, A]))][:_MOST_TASKS]
    known, labels = set(of_kind(found, KNOWN)[:, B].tolist()), (None, *snapshot.head.labels)
    runs = [
        (key, list(run)) for key, run in groupby(ended.tolist(), lambda row: (row[C] & LABEL_MASK, row[B] in known))
    ]
    stamps = np.array([-run[end][B] for _, run in runs for end in (-1, 0)], np.int64)
    tasks = snapshot.names(TASK_NAME, stamps).to_list()
    return [
        Spell(
            label=labels[code],
            known=is_known,
            tasks=len(run),
            first_task=tasks[2 * k],
            first_time=moment(-run[-1][A]),
            last_task=tasks[2 * k + 1],
            last_time=moment(-run[0][A]),
        )
        for k, ((code, is_known), run) in enumerate(runs)
    ]


def linked(snapshot: Snapshot, node: str) -> tuple[Array, Array]:
    """The keys of the nodes that any task linked it to, and how many tasks did. A hub gives a sample."""
    found = snapshot.table.rows(ranges(LINK, [key_of(node)]), _MOST_LINKS)
    found = found[found[:, C] == 1]
    return arrays.sum_by_key(found[:, A], found[:, COUNT].astype(np.float64))
