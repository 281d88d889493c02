"""The relaxation sweep, fused into one pass over the graph.

    Δ_i(y) = Σ_j w(j | i) Σ_z T_ij(y | z) P_j(z)
    P_i(y) ← P_i(y)(1 + Δ_i(y)) / Σ_y' P_i(y')(1 + Δ_i(y'))

Shu, Liu, Xu and Kim, "Lifelong-RL", EMNLP 2016. Distributions are (n, padded(labels)) float32.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from relax_core.compiled import add_4, add_8, add_16, inlined, kernel, padded, prefetch
from relax_core.graph import threads
from relax_core.graph.adjacency import Adjacency
from relax_core.task.arrays import Array

SAME_LABEL = 0.8
# A probability that is not ruled out stays above this: smaller floats are slow, then become 0 for good.
_FLOOR = 1e-25
# Rows are asked for so many cells before they are needed, which is about what the memory can have under way.
_CELLS_AHEAD, _FEWEST_AHEAD, _MOST_AHEAD = 2048, 24, 128

# Called between sweeps with (done, most). It may raise, to stop the solver.
Progress = Callable[[int, int], None]


def unwatched(done: int, most: int) -> None:
    pass


class Shifts(NamedTuple):
    """Sparse changes to edge tables: node i takes `amount` of P_j(z) as y, and not as T(· | z)."""

    start: Array  # (n + 1,) int64, or empty if there are none
    where: Array  # (k, 4) int32: j, y, z, table
    amount: Array  # (k,) float32


NO_SHIFTS = Shifts(np.empty(0, np.int64), np.empty((0, 4), np.int32), np.empty(0, np.float32))


def default_table(labels: int) -> Array:
    table = np.full((labels, labels), (1 - SAME_LABEL) / (labels - 1), np.float32)
    np.fill_diagonal(table, SAME_LABEL)
    return table


def pad(rows: Array) -> Array:
    """A float32 copy whose last axis has a width that the kernels take."""
    wide = aligned((*rows.shape[:-1], padded(rows.shape[-1])))
    wide[..., : rows.shape[-1]] = rows
    return wide


def aligned(shape: tuple[int, ...]) -> Array:
    """Zeros that start on a cache line, so that fetching a row reads as few lines as it can."""
    size = 1
    for length in shape:
        size *= length
    if size < 4096:
        return np.zeros(shape, np.float32)
    block = np.zeros(size + 16, np.float32)
    first = -block.ctypes.data % 64 // 4
    return block[first : first + size].reshape(shape)


def relax(
    graph: Adjacency,
    tables: Array,
    start: Array,
    sweeps: int,
    tolerance: float,
    shifts: Shifts = NO_SHIFTS,
    progress: Progress = unwatched,
) -> tuple[Array, int, bool]:
    """The distributions, the number of sweeps made, and whether they converged.

    tables[t, z, y] is T(y | z), and start is (n, labels). A known node needs no flag: a row with
    all its weight on one label is a fixed point.

    >>> from relax_core.graph.adjacency import plain
    >>> graph = plain(2, np.int32([0]), np.int32([1]), np.ones(1))
    >>> relax(graph, default_table(2)[None], np.array([[1, 0], [0.5, 0.5]]), 1, 0)[0][1]
    array([0.6, 0.4], dtype=float32)
    """
    labels = start.shape[1]
    now, wide = pad(start), pad(tables)
    after = aligned(now.shape)
    work = (len(graph.neighbour) + graph.nodes + len(shifts.amount)) * now.shape[1]
    fixed = (*graph[:4], wide, *shifts)
    done, moved = 0, np.inf
    while done < sweeps and moved >= tolerance:
        progress(done, sweeps)
        if work < threads.WORTH_SHARING:
            batch = min(sweeps - done, 20 * threads.WORTH_SHARING // work)
            made, moved = _sweeps(batch, float(tolerance), now, after, *fixed)
        else:
            made, moved = 1, max(threads.over_rows(_sweep, graph.nodes, work, now, after, *fixed))
        if made % 2:
            now, after = after, now
        done += made
    return now[:, :labels], done, moved < tolerance


@inlined
def gather(total: Array, flat: Array, neighbour: Array, share: Array, first: int, end: int) -> None:
    """total = Σ share[s] · (row neighbour[s] of flat), over the slots first to end."""
    width, last = len(total), len(neighbour) - 1
    ahead = max(min(_CELLS_AHEAD // width, _MOST_AHEAD), _FEWEST_AHEAD)
    for c in range(width):
        total[c] = 0
    for s in range(first, end):
        # Neighbours lie anywhere in memory, so ask for a later one's row now.
        soon = np.intp(neighbour[np.uintp(min(s + ahead, last))]) * width
        at, scale = np.intp(neighbour[np.uintp(s)]) * width, share[np.uintp(s)]
        c = 0
        while c + 16 <= width:
            prefetch(flat, soon + c)
            add_16(total, c, flat, at + c, scale)
            c += 16
        prefetch(flat, soon + width - 1)
        if c + 8 <= width:
            add_8(total, c, flat, at + c, scale)
            c += 8
        if c < width:
            add_4(total, c, flat, at + c, scale)


@inlined
def table_run(table: Array, first: int, stop: int) -> tuple[int, int]:
    """The table of a slot, and where the slots with that table end."""
    t, end = 0, stop
    if len(table):
        t, end = table[first], first + 1
        while end < stop and table[end] == t:
            end += 1
    return t, end


@kernel
def _sweep(
    first: int,
    end: int,
    now: Array,
    after: Array,
    start: Array,
    neighbour: Array,
    share: Array,
    table: Array,
    tables: Array,
    shift_start: Array,
    shift_where: Array,
    shift_amount: Array,
) -> float:
    labels, width = tables.shape[1], now.shape[1]
    flat = now.reshape(-1)
    mean, support = np.empty(width, np.float32), np.empty(width)
    other = np.float64(tables[0, 0, 1])
    extra = tables[0, 0, 0] - other
    moved = np.float32(0)
    for i in range(first, end):
        s, stop = start[i], start[i + 1]
        for y in range(labels):
            support[y] = 1
        while s < stop:
            t, run = table_run(table, s, stop)
            gather(mean, flat, neighbour, share, s, run)
            if t == 0:
                # The default table has two values, so it takes `labels` steps and not their square.
                mass = 0.0
                for z in range(labels):
                    mass += mean[z]
                for y in range(labels):
                    support[y] += other * mass + extra * mean[y]
            else:
                for z in range(labels):
                    for y in range(labels):
                        support[y] += np.float64(mean[z]) * tables[t, z, y]
            s = run
        if len(shift_start):
            for k in range(shift_start[i], shift_start[i + 1]):
                z, t = shift_where[k, 2], shift_where[k, 3]
                amount = np.float64(shift_amount[k]) * now[shift_where[k, 0], z]
                for y in range(labels):
                    support[y] -= amount * tables[t, z, y]
                support[shift_where[k, 1]] += amount
        total = 0.0
        for y in range(labels):
            support[y] *= now[i, y]
            total += support[y]
        scale = 1 / total
        for y in range(labels):
            p = np.float32(max(support[y] * scale, _FLOOR) if support[y] > 0 else 0.0)
            moved = max(moved, abs(p - now[i, y]))
            after[i, y] = p
    return float(moved)


@kernel
def _sweeps(
    most: int,
    tolerance: float,
    now: Array,
    after: Array,
    start: Array,
    neighbour: Array,
    share: Array,
    table: Array,
    tables: Array,
    shift_start: Array,
    shift_where: Array,
    shift_amount: Array,
) -> tuple[int, float]:
    """Many sweeps in one call, for graphs so small that the call costs more than a sweep."""
    made, moved = 0, np.inf
    top = len(now) * 0  # A literal 0 would have its own type, and compile _sweep again.
    while made < most and moved >= tolerance:
        moved = _sweep(
            top,
            len(now),
            now,
            after,
            start,
            neighbour,
            share,
            table,
            tables,
            shift_start,
            shift_where,
            shift_amount,
        )
        now, after = after, now
        made += 1
    return made, moved
