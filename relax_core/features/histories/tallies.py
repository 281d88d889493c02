"""Exponentially decayed sums for each entity, and the features that are read from them.

A copy of the sums is its latest time, then a row of slots for each half-life, then the slots of that latest moment.
A dated tally has two copies: one of all its events, and one without those of the latest moment, for a row that ties.
"""

import math

import numpy as np

from relax_core.compiled import inlined, kernel, prefetch
from relax_core.features.histories.states import LONG_AGO
from relax_core.task.arrays import Array
from relax_core.task.times import DAY

STATISTICS = ("recency", "count", "mean", "spread", "age", "ratio", "deviation", "shrunk", "label_age")
_RECENCY, _COUNT, _MEAN, _SPREAD, _AGE, _RATIO, _DEVIATION, _SHRUNK, _LABEL_AGE = range(len(STATISTICS))
RESIDUE = 1e-9  # A count of labels under this is 0. Rounding leaves far less of a label that was taken back
FADED = 1e-200  # Rows that weigh less than this have no mean
PRIOR_ROWS = 2.0  # the weight of the base rate in a shrunk share
LEAST_SPREAD = 0.05  # of the mean's size. It is added to a standard deviation, which for one row is 0
_AHEAD = 8


def width(half_lives: int, slots: int) -> int:
    return (2 if half_lives else 1) * (1 + (half_lives + 1) * slots)


@kernel
def advance_sums(
    states: Array,  # (entities, width), in which this tally begins at `start`
    touched: Array,
    start: int,
    rates: Array,  # halvings in a millisecond
    floor: float,
    entity: Array,  # of each event, in order of time
    time: Array,
    counted_at: Array,
    slots: Array,
    sought: Array,  # (asked, entities that it reads), in order of time
    asked_at: Array,
    own: Array,  # the slots of each asked row
    place: Array,  # of each asked row in `values` and `late`
    lookups: Array,  # each one's range of columns in `sought`, and of readings
    readings: Array,  # statistic, half-life, slot, base, and column of `values`
    constants: Array,
    values: Array,
    late: Array,
) -> None:
    count, wide = slots.shape[1], states.shape[1]
    size = 1 + (len(rates) + 1) * count
    flat, seen, event = states.reshape(-1), np.empty(size), 0
    for row in range(len(asked_at) + 1):
        while event < len(time) and (row == len(asked_at) or time[event] < asked_at[row]):
            ahead = max(entity[min(event + _AHEAD, len(time) - 1)], 0) * wide + start
            for k in range(0, 2 * size, 8):
                prefetch(flat, ahead + k)
            if entity[event] >= 0:
                touched[entity[event]] = True
                at = entity[event] * wide + start
                if len(rates) and time[event] > flat[at]:
                    for k in range(size):
                        flat[at + size + k] = flat[at + k]
                for copy in range(2 if time[event] < flat[at] else 1):
                    _add(flat, at + copy * size, rates, time[event], counted_at[event], slots, event)
            event += 1
        if row == len(asked_at):
            break
        now = asked_at[row]
        for lookup in range(len(lookups)):
            for k in range(size):
                seen[k] = 0.0
            linked = False
            for k in range(lookups[lookup, 0], lookups[lookup, 1]):
                if sought[row, k] >= 0:
                    linked, at = True, sought[row, k] * wide + start
                    if flat[at] > now:
                        late[place[row]] = True
                    _gather(flat, at + size if flat[at] == now else at, rates, now, count, seen)
            if floor:
                for k in range(1, size):
                    if seen[k] < floor:
                        seen[k] = 0.0
            for k in range(lookups[lookup, 2], lookups[lookup, 3]):
                found = _read(seen, count, rates, now, own, row, readings, k, constants[k]) if linked else np.nan
                values[place[row], readings[k, 4]] = min(max(found, -1e30), 1e30) if found == found else np.nan


@inlined
def _add(flat: Array, at: int, rates: Array, time: int, counted_at: int, slots: Array, event: int) -> None:
    count, latest = slots.shape[1], max(flat[at], time)
    for h in range(len(rates)):
        kept = math.exp2((flat[at] - latest) * rates[h])
        weight = 1.0 if counted_at == latest else math.exp2((counted_at - latest) * rates[h])
        for k in range(count):
            flat[at + 1 + h * count + k] = flat[at + 1 + h * count + k] * kept + weight * slots[event, k]
    if time == latest:
        last = at + 1 + len(rates) * count
        for k in range(count):
            flat[last + k] = slots[event, k] + (flat[last + k] if flat[at] == time else 0.0)
    flat[at] = latest


@inlined
def _gather(flat: Array, at: int, rates: Array, now: int, count: int, seen: Array) -> None:
    """Adds a copy's sums, decayed until now, to those that have been seen."""
    for h in range(len(rates)):
        kept = math.exp2(min(flat[at] - now, 0.0) * rates[h])
        for k in range(1 + h * count, 1 + (h + 1) * count):
            seen[k] += kept * flat[at + k]
    if flat[at] >= seen[0]:
        for k in range(1 + len(rates) * count, len(seen)):
            seen[k] = flat[at + k] + (seen[k] if flat[at] == seen[0] else 0.0)
        seen[0] = flat[at]


@inlined
def _read(
    seen: Array, count: int, rates: Array, now: int, own: Array, row: int, readings: Array, k: int, constant: float
) -> float:
    statistic, h, slot, base = readings[k, 0], readings[k, 1], readings[k, 2], readings[k, 3]
    at = 1 + h * count
    total: float = seen[at + slot]
    weight: float = seen[at + base]
    if statistic == _COUNT:
        return total
    if statistic == _SHRUNK:
        return (total + PRIOR_ROWS * constant) / (weight + PRIOR_ROWS)
    if statistic == _RECENCY:
        return max(now - seen[0], 0.0) / DAY if seen[0] else np.nan
    if statistic == _LABEL_AGE:  # The older a label is, the more its counts at two half-lives differ.
        slower = seen[at + count + slot]
        return max(math.log2(slower / total), 0.0) / (rates[h] - rates[h + 1]) / DAY if total and slower else np.nan
    if weight < FADED:
        return np.nan
    mean = total / weight
    if statistic == _MEAN:
        return mean
    if statistic == _AGE:
        return (now - LONG_AGO) / DAY - mean
    if statistic != _SPREAD and not own[row, base]:
        return np.nan
    if statistic == _RATIO:
        return own[row, slot] / mean if mean else np.nan
    squares = seen[at + slot + 1] / weight
    variance = squares - (mean - constant) ** 2
    spread = math.sqrt(variance) if variance > RESIDUE * squares + (RESIDUE * mean) ** 2 else 0.0
    if statistic == _SPREAD:
        return spread
    scale = spread + LEAST_SPREAD * abs(mean)
    return (own[row, slot] - mean) / scale if scale else np.nan
