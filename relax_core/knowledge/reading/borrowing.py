"""Gathers the past that `auto` starts from, within budgets that follow the task's own size."""

import numpy as np

from relax_core.compiled import kernel
from relax_core.knowledge.reading.counts import read_counts
from relax_core.knowledge.reading.known import Given, KnownLabels, known_of
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import LINK, NAME
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import COUNT, KEY, A, C
from relax_core.knowledge.table.reading import RANGES_AT_ONCE, ranges
from relax_core.learn.inputs.memory import Links, OutOfFold, Past
from relax_core.task import arrays, hashing, limits
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import TaskArrays

RECENT_TASKS = 8
DECAY = 0.6
_MOST_NEIGHBOURS = 48
# Of a hub's rows only so many are read. They are in the order of their keys, so those are a fair sample.
_MOST_ROWS = 256
_SMALL = 30_000
_NO_LINKS = Links(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))


def budget(task: TaskArrays) -> int:
    """The most edges to borrow."""
    return min(max(5 * task.size, 200), 2_000_000 + len(task.ids))


def borrow(
    snapshot: Snapshot, task: TaskArrays, own: Keys, given: Given | None, labels: tuple[str, ...], naming: bool
) -> tuple[KnownLabels, Past | None]:
    """What is known of its nodes and the borrowed ones; and the past, unless nothing is remembered of them.

    `naming` also reads borrowed nodes' ids.
    """
    n = len(task.ids)
    # Borrowed nodes take room in every array of nodes × labels.
    allowed = min(budget(task), limits.CELLS // len(labels or [1]))
    keys, links = _neighbourhood(snapshot, own.key, allowed)
    recent = _recent(snapshot, task)
    keys, places, recent_links = _recent_links(keys, n, recent, allowed)
    counts = read_counts(snapshot, task.ids, own, labels, keys[n:])
    known = known_of(snapshot, task, keys, given, labels, counts.ever_known)

    decayed, out_of_fold = np.zeros((2, len(keys), len(labels)), np.float32), []
    for age, (contribution, at) in enumerate(zip(recent, places, strict=True)):
        _add_marks(decayed, at, contribution.marks_among(labels), DECAY**age)
        if contribution.out_of_fold:
            out_of_fold.append((contribution.out_of_fold, contribution.keys.key[contribution.out_of_fold.node]))

    if not (len(links.source) or counts.seen.any() or counts.known.any() or out_of_fold):
        return known, None
    # A later known label outranks any number of earlier ones.
    stands = known.label[:, None] == np.arange(len(labels))
    return known, Past(
        borrowed=snapshot.names(NAME, keys[n:]) if naming else None,
        known=stands.astype(np.float32),
        times_known=np.maximum(counts.known, stands),
        seen=counts.seen,
        own=counts.own,
        links=links,
        recent_links=recent_links,
        recent_known=decayed[0] * stands,
        recent_own=decayed[1],
        latest_known=known.label,
        out_of_fold=_renumbered(out_of_fold, keys),
    )


def _extended(keys: Array, more: Array) -> tuple[Array, Array]:
    """Distinct keys with the new ones after them, and the position of each of `more`."""
    both = np.concatenate([keys, more])
    codes, firsts = hashing.first_seen(both.view(np.uint64))
    return both[firsts], codes[len(keys) :].view(np.int32)


def _neighbourhood(snapshot: Snapshot, keys: Array, allowed: int) -> tuple[Array, Links]:
    """Each node's most linked past neighbours; then, if the budget has room, theirs."""
    first, pairs, weights = 0, [], []
    for _ in range(2):
        order = first + np.argsort(keys[first:])
        if not len(order) or not (most := min(allowed // len(order), _MOST_NEIGHBOURS)):
            break
        turns = [order[at : at + RANGES_AT_ONCE] for at in range(0, len(order), RANGES_AT_ONCE)]
        found = np.concatenate(
            [
                _most_linked(snapshot.table.rows(ranges(LINK, keys[nodes]), _MOST_ROWS), keys, nodes, most)
                for nodes in turns
            ]
        )
        first, allowed = len(keys), allowed - len(found)
        keys, target = _extended(keys, found[:, 1])
        pairs.append(arrays.pair_keys(found[:, 0], target))
        weights.append(found[:, 2])
    if not pairs:
        return keys, _NO_LINKS
    # Both ends may have named a pair.
    order = np.argsort(both := np.concatenate(pairs))
    at = order[arrays.run_starts(both[order])]
    return keys, Links(*arrays.pair_ends(both[at]), np.concatenate(weights)[at].astype(np.float64))


@kernel
def _most_linked(rows: Array, keys: Array, nodes: Array, most: int) -> Array:
    """(node, neighbour's key, links) for each of these nodes, from their LINK rows. A tie goes to the lower key."""
    best, made, k = np.empty((min(len(rows), len(nodes) * most), 3), np.int64), 0, 0
    for node in nodes:
        first, first_row = made, k
        while k < len(rows) and rows[k, KEY] == keys[node]:
            other, links = rows[k, A], 0
            while k < len(rows) and rows[k, KEY] == keys[node] and rows[k, A] == other:
                links, k = links + rows[k, C] * rows[k, COUNT], k + 1
            # Where the rows were cut short, the last neighbour may lack some.
            if links <= 0 or k - first_row == _MOST_ROWS or (made - first == most and links <= best[made - 1, 2]):
                continue
            made += made - first < most
            at = made - 1
            while at > first and best[at - 1, 2] < links:
                best[at, 0], best[at, 1], best[at, 2] = node, best[at - 1, 1], best[at - 1, 2]
                at -= 1
            best[at, 0], best[at, 1], best[at, 2] = node, other, links
    return best[:made]


@kernel
def _add_marks(decayed: Array, places: Array, marks: Array, weight: float) -> None:
    """Adds a contribution's known and own labels, for those of its nodes that have a place."""
    for node in range(len(places)):
        for which in range(2):
            if places[node] != NONE and marks[node, which + 1] != NONE:
                decayed[which, places[node], marks[node, which + 1]] += weight


def _recent(snapshot: Snapshot, task: TaskArrays) -> list[Contribution]:
    """The last few contributions, newest first, passing over any too large for this task to pay for."""
    allowed, records = min(max(12 * task.size, _SMALL), task.size + 2_000_000), []
    for entry in snapshot.newest(RECENT_TASKS, task.time):
        if entry.size <= allowed:
            allowed -= entry.size
            records.append(entry.record)
    return snapshot.contributions(records)


def _recent_links(
    keys: Array, nodes: int, recent: list[Contribution], allowed: int
) -> tuple[Array, list[Array], Links]:
    """The keys with any new neighbours, where each contribution's nodes are in them, and the edges."""
    if not recent:
        return keys, [], _NO_LINKS
    everyone, at = _extended(keys, np.concatenate([contribution.keys.key for contribution in recent]))
    places = np.split(at, np.cumsum([len(contribution.ids) for contribution in recent])[:-1])
    edges = [contribution.links() for contribution in recent]
    one = np.concatenate([at[e.source] for e, at in zip(edges, places, strict=True)])
    other = np.concatenate([at[e.target] for e, at in zip(edges, places, strict=True)])
    weight = np.concatenate([e.weight * DECAY ** (age + 1) for age, e in enumerate(edges)])
    source, target = np.minimum(one, other), np.maximum(one, other, out=other)
    touching = np.flatnonzero(source < nodes)[:allowed]
    source, target = source[touching], target[touching]

    used = np.arange(len(everyone)) < len(keys)
    used[target] = True
    new = np.where(used, np.cumsum(used) - 1, NONE).astype(np.int32)
    return everyone[used], [new[at] for at in places], Links(source, new[target], weight[touching])


def _renumbered(out_of_fold: list[tuple[OutOfFold, Array]], keys: Array) -> list[OutOfFold]:
    """The scores with one number for each node, so that the blend sees which of them recur."""
    if not out_of_fold:
        return []
    at = _extended(keys, np.concatenate([scored for _, scored in out_of_fold]))[1]
    places = np.split(at, np.cumsum([len(scored) for _, scored in out_of_fold])[:-1])
    return [found._replace(node=node) for (found, _), node in zip(out_of_fold, places, strict=True)]
