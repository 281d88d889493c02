"""Gathers the past that `auto` starts from, within budgets that follow the task's own size."""

import itertools
from collections.abc import Iterator

import numpy as np
import polars as pl

from relax_core.knowledge.contribution import SLICE, Contribution
from relax_core.knowledge.counts import read_counts, rows_for
from relax_core.model import arrays, limits
from relax_core.model.arrays import NONE, Array
from relax_core.model.task import TaskArrays
from relax_core.solver.memory import Links, OutOfFold, Past
from relax_core.stores.base import Entry, Snapshot

RECENT_TASKS = 8
DECAY = 0.6
_MOST_NEIGHBOURS = 48
_SMALL = 30_000

# Successive tasks read the same recent contributions. A record never changes, so none here is stale.
_cache: dict[str, Contribution] = {}


def budget(task: TaskArrays) -> int:
    """The most edges to borrow."""
    return min(max(5 * task.size, 200), 2_000_000 + len(task.ids))


def borrow(
    snapshot: Snapshot, task: TaskArrays, labels: tuple[str, ...], previous: Contribution | None
) -> tuple[Array, Past | None]:
    """The pins, and the past, unless nothing is remembered of these nodes."""
    n = len(task.ids)
    # Borrowed nodes take room in every array of nodes × labels.
    allowed = min(budget(task), limits.CELLS // len(labels or [1]))
    ids, links = _neighbourhood(snapshot, task.ids, allowed, previous)
    recent = list(_recent(snapshot, task))
    ids, places, recent_links = _recent_links(ids, n, recent, allowed)
    counts = read_counts(snapshot, ids, rows_for(len(ids)), labels, previous)

    decayed = np.zeros((2, len(ids), len(labels)), np.float32)
    latest, out_of_fold = np.full(len(ids), NONE, np.int16), []
    for age, (contribution, at) in reversed(list(enumerate(zip(recent, places, strict=True)))):
        marks = contribution.marks_among(labels)[:, 1:]
        node, kind = np.nonzero((marks != NONE) & (at != NONE)[:, None])
        decayed[kind, at[node], marks[node, kind]] += DECAY**age
        latest[at[node[kind == 0]]] = marks[node[kind == 0], 0]
        if contribution.out_of_fold:
            out_of_fold.append((contribution.out_of_fold, contribution.ids.gather(contribution.out_of_fold.node)))

    if not (len(links.source) or counts.known.any() or counts.own.any() or out_of_fold):
        return counts.pins, None
    return counts.pins, Past(
        ids[n:],
        counts.known,
        counts.own,
        links,
        recent_links,
        decayed[0],
        decayed[1],
        latest,
        _renumbered(out_of_fold[::-1], ids),
    )


def _neighbourhood(
    snapshot: Snapshot, ids: pl.Series, allowed: int, previous: Contribution | None
) -> tuple[pl.Series, Links]:
    """Each node's most linked past neighbours; then, if the budget has room, theirs."""
    first, keys, weights = 0, [], []
    for _ in range(2):
        asked = ids[first:]
        if not len(asked) or not (most := min(allowed // len(asked), _MOST_NEIGHBOURS)):
            break
        row, others, count = _neighbours(snapshot, asked, most, previous)
        source, first, allowed = row + first, len(ids), allowed - len(row)
        ids, target = arrays.extended(ids, others)
        keys.append(arrays.pair_keys(source, target))
        weights.append(count)
    if not keys:
        return ids, Links(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
    # Both ends may have named a pair.
    pairs, at = np.unique(np.concatenate(keys), return_index=True)
    return ids, Links(*arrays.pair_ends(pairs), np.concatenate(weights)[at].astype(np.float64))


def _neighbours(
    snapshot: Snapshot, ids: pl.Series, most: int, previous: Contribution | None
) -> tuple[Array, pl.Series, Array]:
    wanted = np.full(len(ids), most)
    if previous:
        # Ask for as many more as the task's own edges may have pushed down.
        own, at = previous.links(), arrays.locate(ids, previous.ids)
        degree = np.bincount(np.concatenate([own.source, own.target]), minlength=len(previous.ids) + 1)
        wanted += degree[at]
    total = np.cumsum(wanted + 1) // (5 * SLICE)
    cuts = [*arrays.run_starts(total).tolist(), len(ids)]
    parts = [(a, *snapshot.neighbours(ids[a:b], wanted[a:b])) for a, b in itertools.pairwise(cuts)]
    row = np.concatenate([first + row for first, row, _, _ in parts])
    others, count = pl.concat([part[2] for part in parts]), np.concatenate([part[3] for part in parts])
    if not previous:
        return row, others, count

    keys = arrays.pair_keys(at[row], arrays.locate(others, previous.ids))
    count = count - np.isin(keys, arrays.pair_keys(own.source, own.target))
    table = pl.DataFrame({"row": row, "other": others, "count": count}).filter(pl.col("count") > 0)
    table = (
        table.sort("row", "count", "other", descending=[False, True, True])
        .group_by("row", maintain_order=True)
        .head(most)
    )
    return table["row"].to_numpy(), table["other"], table["count"].to_numpy()


def _recent(snapshot: Snapshot, task: TaskArrays) -> Iterator[Contribution]:
    """The last few contributions, newest first, passing over any too large for this task to pay for."""
    allowed = min(max(12 * task.size, _SMALL), task.size + 2_000_000)
    entries = [entry for entry in snapshot.entries(RECENT_TASKS + 1) if entry.task_id != task.id]
    for entry in entries[::-1][:RECENT_TASKS]:
        if entry.size <= allowed:
            allowed -= entry.size
            yield _read_once(snapshot, entry)


def _read_once(snapshot: Snapshot, entry: Entry) -> Contribution:
    if (found := _cache.get(entry.record)) is None:
        found = snapshot.contribution(entry)
        if entry.size <= _SMALL:
            if len(_cache) >= 8 * RECENT_TASKS:
                _cache.clear()
            _cache[entry.record] = found
    return found


def _recent_links(
    ids: pl.Series, nodes: int, recent: list[Contribution], allowed: int
) -> tuple[pl.Series, list[Array], Links]:
    """The ids with any new neighbours, where each contribution's nodes are in them, and the edges."""
    if not recent:
        return ids, [], Links(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
    everyone, at = arrays.extended(ids, pl.concat([contribution.ids for contribution in recent]))
    places = np.split(at, np.cumsum([len(contribution.ids) for contribution in recent])[:-1])
    edges = [contribution.links() for contribution in recent]
    keys = np.concatenate([arrays.pair_keys(at[e.source], at[e.target]) for e, at in zip(edges, places, strict=True)])
    weight = np.concatenate([e.weight * DECAY ** (age + 1) for age, e in enumerate(edges)])
    touching = np.flatnonzero(keys >> 32 < nodes)[:allowed]
    source, target = arrays.pair_ends(keys[touching])

    used = np.arange(len(everyone)) < len(ids)
    used[target] = True
    new = np.where(used, np.cumsum(used) - 1, NONE).astype(np.int32)
    return everyone.filter(used), [new[at] for at in places], Links(source, new[target], weight[touching])


def _renumbered(out_of_fold: list[tuple[OutOfFold, pl.Series]], ids: pl.Series) -> list[OutOfFold]:
    """The out_of_fold with one number for each node, so that the blend sees which of them recur."""
    if not out_of_fold:
        return []
    at = arrays.extended(ids, pl.concat([names for _, names in out_of_fold]))[1]
    places = np.split(at, np.cumsum([len(names) for _, names in out_of_fold])[:-1])
    return [found._replace(node=node) for (found, _), node in zip(out_of_fold, places, strict=True)]
