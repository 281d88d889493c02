"""Pins and kept labels: rows that stand by themselves, one for each node at most, and hold on to the names they use."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from relax_core.knowledge.stored import rows
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import DATED, KEPT, LABEL_MASK, NAME, PIN, TASK_NAME
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import KEY, KIND, A, B, C
from relax_core.knowledge.table.reading import ranges
from relax_core.task import arrays
from relax_core.task.arrays import Array

_TOTALS = {PIN: "pins", KEPT: "kept"}


def put(draft: Draft, found: Array, nodes: pl.Series, tasks: pl.Series | None, labels: pl.Series, count: int) -> None:
    """Adds PIN or KEPT rows, or with a count of -1 takes them out. Each comes with its node, task and label as text."""
    if not len(found):
        return
    used = Counter(labels.to_list())
    codes = draft.codes(sorted(used))[arrays.positions(labels.to_list(), sorted(used))]
    made = rows.made(found[0, KIND], found[:, KEY], found[:, A], found[:, B], codes | found[:, C] & DATED, count)
    draft.add_rows([made[np.argsort(made[:, KEY])]])
    draft.add_rows(name_rows(made, nodes, tasks, count))
    draft.mentions.update({label: times * count for label, times in used.items()})
    draft.totals[_TOTALS[found[0, KIND]]] += len(made) * count
    draft.totals["edits"] = 1


def name_rows(found: Array, nodes: pl.Series, tasks: pl.Series | None, count: int) -> list[Array]:
    """The names that such rows hold on to, in order."""
    of_nodes = rows.of_names(NAME, found[:, KEY], nodes, np.full(len(found), count))
    if tasks is None:
        return [of_nodes]
    stamps, first, times = np.unique(-found[:, B], return_index=True, return_counts=True)
    return [rows.of_names(TASK_NAME, stamps, arrays.take(tasks, first), times * count), of_nodes]


def named(snapshot: Snapshot, found: Array) -> tuple[pl.Series, pl.Series | None, pl.Series]:
    """The node, task and label of stored rows of one kind."""
    tasks = snapshot.names(TASK_NAME, -found[:, B]) if len(found) and found[0, KIND] == KEPT else None
    return snapshot.names(NAME, found[:, KEY]), tasks, snapshot.label_names(found[:, C] & LABEL_MASK)


def take_out(draft: Draft, found: Array) -> None:
    """Of stored rows of one kind."""
    if len(found):
        put(draft, found, *named(draft.snapshot, found), -1)


def put_pins(
    draft: Draft, pins: Mapping[str, str], times: int | Sequence[int] | Array, counts_from: int | Array = 0
) -> None:
    """In the place of any that the nodes have. Only the pin of a timed row has a time from which it counts."""
    nodes = arrays.text_column(list(pins))
    keys = Keys.of(nodes).key
    take_out(draft, draft.read(ranges(PIN, np.sort(keys))))
    made = rows.made(PIN, keys, -np.asarray(times), counts_from)
    put(draft, made, nodes, None, arrays.text_column(list(pins.values())), 1)


def pins(snapshot: Snapshot) -> tuple[dict[str, str], Array]:
    """Every pin, in the order of the ids, and their times."""
    pinned, found = pins_and_rows(snapshot)
    return pinned, -found[:, A]


def pins_and_rows(snapshot: Snapshot) -> tuple[dict[str, str], Array]:
    found = snapshot.table.everything(PIN)
    nodes, _, labels = named(snapshot, found)
    order = arrays.sorting(nodes)
    return dict(zip(nodes.gather(order), labels.gather(order), strict=True)), found[order]
