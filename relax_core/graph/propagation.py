"""The sweeps of the views. Each serves all folds at once: arrays are (nodes, folds, padded labels)."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from relax_core.compiled import add_4, kernel, padded
from relax_core.graph import threads
from relax_core.graph.adjacency import Adjacency
from relax_core.graph.states import States
from relax_core.graph.sweep import Progress, aligned, gather, pad, table_run, unwatched
from relax_core.task.arrays import FEW_ROWS, Array

NOTHING = np.empty((0, 0, 0), np.float32)
Done = Callable[[Array], bool]  # whether more sweeps would be of no use
Scale = Array | Callable[[Array], Array]  # (folds, padded labels), or what gives that from the rows so far
_TINY = 1e-25  # Smaller floats are slow.
# Of a degree, in units of the mean. No graph has so many nodes, but a late edge may weigh anything.
_HEAVIEST = 1e9


class Monitor:
    """Counts sweeps and lets the caller stop the solver. Nothing that it holds changes a result."""

    def __init__(self, progress: Progress, most_sweeps: int, expected: int = 0, explaining: bool = False) -> None:
        self._progress, self._most, self._expected, self._done = progress, most_sweeps, expected, 0
        self._longest = 0  # the sweeps of the longest view, had max_iterations not cut it
        self.explaining = explaining

    def tick(self) -> None:
        if self._progress is not unwatched:
            self._progress(min(self._done, self._expected), self._expected)
            self._done += 1

    def allowed(self, sweeps: int) -> int:
        self._longest = max(self._longest, sweeps)
        return min(sweeps, self._most)

    @property
    def sweeps(self) -> int:
        return min(self._longest, self._most)

    @property
    def converged(self) -> bool:
        return self._longest <= self._most


class Propagator:
    """Sweeps over one graph, of which the task may have only a part.

    A node with a stored state also has the neighbours that it had then. They count as one more, which has their
    whole weight and their stored mean. Each sweep names the part of the state that holds that mean, and writes it anew.
    """

    def __init__(
        self, graph: Adjacency, monitor: Monitor, states: States | None = None, id: str = "", mean_degree: float = 1.0
    ) -> None:
        self.graph, self.id, self._monitor, self._states, self._mean_degree = graph, id, monitor, states, mean_degree
        # A state lacks the range of weights, so it holds degrees in this unit. A power of 2 adds no rounding.
        unit = math.ldexp(1, math.frexp(mean_degree)[1])
        self.count: Array = graph.start[1:] - graph.start[:-1]  # of each node's neighbours
        self.stored_share: Array | None = None  # of each node's weight, that of its stored neighbours
        if states and (stored := states.read(f"{id}.degree")) is not None:
            share, degree, self.count, self.stored_share = _with_stored(
                *graph[:3], graph.degree, stored.reshape(graph.nodes, 2) * (unit, 1), states.has
            )
            self.graph = graph._replace(share=share, degree=degree)
        if states and states.recording:
            states.write(f"{id}.degree", np.array([self.degree_in(unit), self.count]).T)
        self._slots = self.graph[:3]
        self._work = (len(graph.neighbour) + graph.nodes) / max(graph.nodes, 1)  # for each cell that is swept

    def degree_in(self, unit: float) -> Array:
        """Bounded, so that it fits in a float32."""
        return np.asarray(np.minimum(self.graph.degree, _HEAVIEST * float(unit)) / unit)

    @cached_property
    def root_degree(self) -> Array:
        """(nodes, 1, 1): √degree, in units of the mean. With it, W = D⁻¹A does the work of D^-½ A D^-½."""
        return np.sqrt(np.maximum(self.degree_in(self._mean_degree), 1e-9)).astype(np.float32)[:, None, None]

    def mean(self, now: Array, state: str | None = None, out: Array | None = None) -> Array:
        """WP: the weighted mean of each node's neighbours."""
        return self._completed(self._run(_spread, now, out, NOTHING, 1.0), state)

    def mean_of(self, values: Array, state: str | None = None) -> Array:
        """The same for (nodes, width) values, which have no folds."""
        nodes, width = values.shape
        if not width:
            return values
        rows = _zeros((nodes, 1, padded(width)))
        rows[:, 0, :width] = values
        return self.mean(rows, state)[:, 0, :width]

    def spread(self, seeds: Array, keep: float, sweeps: int, state: str | None, done: Done | None = None) -> Array:
        """WU, after sweeps of U ← seeds + keep · WU."""
        if self.stored_share is not None:
            self._add_stored(state, seeds := seeds.copy(), keep)
        now, spare, sweeps = seeds, None, self._monitor.allowed(sweeps)
        sweeps = sweeps if len(self.graph.neighbour) else 1  # With no edges, each gives the same.
        if not done and self._is_small(seeds, sweeps):
            return self._completed(_spread_at_once(seeds, *self._slots, keep, sweeps), state)
        for _ in range(sweeps - 1):
            now, spare = self._run(_spread, now, spare, seeds, keep), None if now is seeds else now
            if done and done(now):
                break
        return self.mean(now, state, spare)

    def sharpen(self, start: Array, fixed: Array, scale: Scale, sweeps: int, state: str, done: Done | None) -> Array:
        """P ← ½P + ½ scaled((WP)² · scale). It overwrites `start`."""
        now, spare, stored, sweeps = start, None, NOTHING, self._monitor.allowed(sweeps)
        if self.stored_share is not None:
            self._add_stored(state, stored := np.zeros((len(start), 1, start.shape[2]), np.float32))
        if not (done or callable(scale)) and self._is_small(start, sweeps):
            now, sweeps = _sharpen_at_once(start, *self._slots, fixed, scale, stored, sweeps), 0
        for _ in range(sweeps):
            now, spare = self._run(_sharpen, now, spare, fixed, scale(now) if callable(scale) else scale, stored), now
            if done and done(now):
                break
        if self._states and self._states.recording:
            self.mean(now, state, spare)
        return now

    def smooth(self, start: Array, from_others: Array, restart: float, sweeps: int, state: str) -> Array:
        """X ← restart · start + (1 − restart)(a · WX + (1 − a) X), where a is `from_others`. It has no folds."""
        width, start = start.shape[1], pad(start[:, None])
        moving = np.float32(1 - restart) * from_others
        now, spare, added = start.copy(), None, np.float32(restart) * start
        self._add_stored(state, added, moving)
        for _ in range(self._monitor.allowed(sweeps)):
            now, spare = self._run(_smooth, now, spare, added, moving, 1 - restart), now
        if self._states and self._states.recording:
            self.mean(now, state, spare)
        return now[:, 0, :width]

    def through(self, now: Array, tables: Array, state: str, out: Array | None = None) -> Array:
        """Σ_j w(j | i) Σ_z tables[t, fold, z, y] P_j(z), where t is the edge's table."""
        return self._completed(self._run(_through, now, out, self.graph.table, tables), state)

    def extremes(self, values: Array, rows: Array, means: Array) -> Array:
        """The least, then the greatest, of each column over each row's neighbours. With none in the task, `means`."""
        found = np.concatenate((means[rows],) * 2, axis=1)
        return _extremes(self.graph.start, self.graph.neighbour, values, rows, found)

    def _run(self, step: Callable[..., None], now: Array, out: Array | None, *arguments: object) -> Array:
        self._monitor.tick()
        out = _zeros(now.shape) if out is None else out
        if (work := self._work * now.size) < threads.WORTH_SHARING:
            step(0, len(now), now, out, *self._slots, *arguments)
        else:
            threads.over_rows(step, len(now), int(work), now, out, *self._slots, *arguments)
        return out

    def _is_small(self, rows: Array, sweeps: int) -> bool:
        """Whether all the sweeps are to be one call, and so one tick."""
        if is_small := sweeps * self._work * rows.size < threads.WORTH_SHARING:
            self._monitor.tick()
        return is_small

    def _add_stored(self, state: str | None, to: Array, times: float | Array | None = None) -> None:
        """What stored neighbours add to a mean. In place."""
        if (share := self.stored_share) is not None and self._states:
            self._states.add(f"{self.id}.{state}", to, share if times is None else share * times)

    def _completed(self, means: Array, state: str | None) -> Array:
        if state and self._states:
            self._states.complete(f"{self.id}.{state}", means, self.stored_share)
        return means


def _zeros(shape: tuple[int, ...]) -> Array:
    return np.zeros(shape, np.float32) if shape[0] <= FEW_ROWS else aligned(shape)


@kernel
def _with_stored(
    start: Array, neighbour: Array, share: Array, degree: Array, stored: Array, has: Array
) -> tuple[Array, Array, Array, Array]:
    """The shares, degrees and counts with the `stored` weight and count of each node; and the stored share.

    An edge between two nodes that both have a state is taken for one that they had, so that it does not count twice.
    """
    share, degree = share.copy(), degree.copy()
    count, stored_share = np.empty(len(degree), np.int64), np.zeros(len(degree), np.float32)
    for i in range(len(degree)):
        weight, others = stored[i, 0], stored[i, 1]
        for s in range(start[i], start[i + 1]):
            if has[neighbour[s]]:
                weight, others = weight - share[s] * degree[i], others - 1
        count[i] = start[i + 1] - start[i] + max(others, 0)
        if weight > 0:
            degree[i] += weight
            stored_share[i] = weight / degree[i]
            for s in range(start[i], start[i + 1]):
                share[s] *= 1 - weight / degree[i]
    return share, degree, count, stored_share


@kernel
def _spread(
    first: int,
    end: int,
    now: Array,
    out: Array,
    start: Array,
    neighbour: Array,
    share: Array,
    seeds: Array,
    keep: float,
) -> None:
    width, factor = now.shape[1] * now.shape[2], np.float32(keep)
    flat, into, added = now.reshape(-1), out.reshape(-1), seeds.reshape(-1)
    mean = np.empty(width, np.float32)
    for i in range(first, end):
        gather(mean, flat, neighbour, share, start[i], start[i + 1])
        for c in range(width):
            at = np.uintp(i * width + c)
            value = factor * mean[c] + (added[at] if len(added) else np.float32(0))
            into[at] = value if abs(value) > _TINY else 0


@kernel
def _spread_at_once(seeds: Array, start: Array, neighbour: Array, share: Array, keep: float, sweeps: int) -> Array:
    """All of `Propagator.spread` in one call, for graphs so small that a call costs more than a sweep."""
    now, out = seeds.copy(), np.empty_like(seeds)
    top = len(now) * 0  # A literal 0 would have its own type, and compile _spread again.
    for sweep in range(sweeps):
        last = sweep == sweeps - 1
        _spread(top, len(now), now, out, start, neighbour, share, seeds[:0] if last else seeds, 1.0 if last else keep)
        now, out = out, now
    return now


@kernel
def _sharpen(
    first: int,
    end: int,
    now: Array,
    out: Array,
    start: Array,
    neighbour: Array,
    share: Array,
    fixed: Array,
    scale: Array,
    stored: Array,
) -> None:
    folds, width = now.shape[1:]
    flat, mean = now.reshape(-1), np.empty(folds * width, np.float32)
    for i in range(first, end):
        gather(mean, flat, neighbour, share, start[i], start[i + 1])
        for f in range(folds):
            total = 0.0
            for y in range(width):
                support = mean[np.uintp(f * width + y)] + np.float32(1e-6)
                support += stored[i, 0, y] if len(stored) else np.float32(0)
                out[i, f, y] = support * support * scale[f, y]
                total += out[i, f, y]
            moves = total > 0 and not fixed[i, f]
            kept, half = np.float32(0.5 if moves else 1), np.float32(0.5 / total if moves else 0)
            for y in range(width):
                out[i, f, y] = kept * now[i, f, y] + half * out[i, f, y]


@kernel
def _sharpen_at_once(
    now: Array, start: Array, neighbour: Array, share: Array, fixed: Array, scale: Array, stored: Array, sweeps: int
) -> Array:
    out, top = np.empty_like(now), len(now) * 0  # See `_spread_at_once`.
    for _ in range(sweeps):
        _sharpen(top, len(now), now, out, start, neighbour, share, fixed, scale, stored)
        now, out = out, now
    return now


@kernel
def _smooth(
    first: int,
    end: int,
    now: Array,
    out: Array,
    start: Array,
    neighbour: Array,
    share: Array,
    added: Array,
    moving: Array,
    keep: float,
) -> None:
    flat, mean = now.reshape(-1), np.empty(now.shape[2], np.float32)
    for i in range(first, end):
        gather(mean, flat, neighbour, share, start[i], start[i + 1])
        moved, staying = moving[i], np.float32(keep) - moving[i]
        for c in range(len(mean)):
            out[i, 0, c] = added[i, 0, c] + moved * mean[c] + staying * now[i, 0, c]


@kernel
def _through(
    first: int,
    end: int,
    now: Array,
    out: Array,
    start: Array,
    neighbour: Array,
    share: Array,
    table: Array,
    tables: Array,
) -> None:
    folds, width = now.shape[1:]
    flat, mean = now.reshape(-1), np.empty(folds * width, np.float32)
    total = np.empty(folds * width, np.float32)
    for i in range(first, end):
        for c in range(folds * width):
            total[c] = 0
        s, stop = start[i], start[i + 1]
        while s < stop:
            t, run = table_run(table, s, stop)
            gather(mean, flat, neighbour, share, s, run)
            for f in range(folds):
                for z in range(tables.shape[2]):
                    at = ((t * folds + f) * tables.shape[2] + z) * width
                    for y in range(0, width, 4):
                        add_4(total, f * width + y, tables, at + y, mean[f * width + z])
            s = run
        for f in range(folds):
            for y in range(width):
                out[i, f, y] = total[np.uintp(f * width + y)]


@kernel
def totals(rows: Array, weight: Array) -> Array:
    """Σ_i weight[i] · rows[i], in one order whatever the thread count."""
    flat = rows.reshape(len(rows), -1)
    total = np.zeros(flat.shape[1])
    for i in range(len(flat)):
        for c in range(len(total)):
            total[c] += weight[i] * flat[i, c]
    return total.reshape(rows.shape[1], rows.shape[2])


@kernel
def rescale(rows: Array, factor: Array) -> None:
    """Multiply each fold's columns by factor[fold], then scale rows to 1. Empty rows stay empty."""
    for i in range(len(rows)):
        for f in range(rows.shape[1]):
            total = 0.0
            for y in range(rows.shape[2]):
                total += rows[i, f, y] * factor[f, y]
            scale = 1 / total if total > 0 else 0.0
            for y in range(rows.shape[2]):
                rows[i, f, y] = rows[i, f, y] * factor[f, y] * scale


@kernel
def _extremes(start: Array, neighbour: Array, values: Array, rows: Array, found: Array) -> Array:
    width = values.shape[1]
    for k in range(len(rows)):
        for s in range(start[rows[k]], start[rows[k] + 1]):
            row, first = values[neighbour[s]], s == start[rows[k]]
            for c in range(width):
                value = row[c]
                found[k, c] = value if first else min(found[k, c], value)
                found[k, width + c] = value if first else max(found[k, width + c], value)
    return found


@kernel
def extend(
    start: Array, neighbour: Array, share: Array, table: Array, tables: Array, rows: Array, informed: Array
) -> Array:
    """Carry distributions outwards, ring by ring, to nodes that no view reached. Returns who has one now."""
    labels = rows.shape[1]
    ring = np.empty(len(informed), np.int64)
    queue, queued = np.empty(len(informed), np.int64), 0
    for i in range(len(informed)):
        ring[i] = 0 if informed[i] else -1
        if informed[i]:
            queue[queued] = i
            queued += 1
    row, at = np.empty(labels), 0
    while at < queued:
        i = queue[at]
        at += 1
        total = 0.0
        for y in range(labels):
            row[y] = 0
        for s in range(start[i], start[i + 1]):
            j = neighbour[s]
            if ring[j] < 0:
                ring[j], queue[queued] = ring[i] + 1, j
                queued += 1
            elif ring[j] < ring[i]:
                total += share[s]
                t = table[s] if len(table) else 0
                for z in range(labels):
                    if t == 0:
                        row[z] += share[s] * rows[j, z]
                    else:
                        for y in range(labels):
                            row[y] += share[s] * rows[j, z] * tables[t, z, y]
        if total > 0:
            # Certainty fades with distance, but slowly enough that the label stays.
            keep = ring[i] / (ring[i] + 0.5)
            for y in range(labels):
                rows[i, y] = keep * row[y] / total + (1 - keep) / labels
    reached: Array = ring >= 0
    return reached
