"""Exponentially decayed sums for each entity, and the features that are read from them.

A copy of the sums is its latest time, then a row of slots for each half-life, the slots of that latest moment, and the
extremes. A dated tally has two copies: one of all its events, and one without those of the latest moment, for a
row that ties.
"""

import math

import numpy as np

from relax_core.compiled import inlined, kernel, prefetch
from relax_core.features.histories.definition import Source, Statistic
from relax_core.features.histories.states import LONG_AGO
from relax_core.task.arrays import Array
from relax_core.task.times import DAY

STATISTICS: tuple[Statistic, ...] = ("count", "sum", "shrunk", "recency", "label_age", "tenure", "highest", "lowest")
_COUNT, _SUM, _SHRUNK, _RECENCY, _LABEL_AGE, _TENURE, _HIGHEST, _LOWEST = range(len(STATISTICS))
STATISTICS += ("mean", "age", "trend", "spread", "ratio", "deviation")
_MEAN, _AGE, _TREND, _SPREAD, _RATIO, _DEVIATION = range(_LOWEST + 1, len(STATISTICS))
NO_EXTREME = -1e300
RESIDUE = 1e-9  # A count of labels under this is 0. Rounding leaves far less of a label that was taken back
FADED = 1e-200  # Rows that weigh less than this have no mean
PRIOR_ROWS = 2.0  # the weight of the base rate in a shrunk share
LEAST_SPREAD = 0.05  # of the mean's size. It is added to a standard deviation, which for one row is 0
_AHEAD = 8


def width(half_lives: int, source: Source) -> int:
    return (2 if source.dated else 1) * (1 + (half_lives + 1) * source.slots + source.extremes)


@kernel
def advance_sums(
    states: Array,  # (entities, width), in which this tally begins at `start`
    touched: Array,
    start: int,
    rates: Array,  # halvings in a millisecond
    count: int,  # of the slots that are summed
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
    wide, size = states.shape[1], 1 + len(rates) * count + slots.shape[1]
    flat, seen, event = states.reshape(-1), np.empty(size), 0
    for row in range(len(asked_at) + 1):
        while event < len(time) and (row == len(asked_at) or time[event] < asked_at[row]):
            ahead = max(entity[min(event + _AHEAD, len(time) - 1)], 0) * wide + start
            for k in range(0, 2 * size, 8):
                prefetch(flat, ahead + k)
            if entity[event] >= 0:
                touched[entity[event]] = True
                count_event(
                    flat, entity[event] * wide + start, rates, count, time[event], counted_at[event], slots, event
                )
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
def count_event(
    flat: Array, at: int, rates: Array, count: int, time: int, counted_at: int, slots: Array, event: int
) -> None:
    size = 1 + len(rates) * count + slots.shape[1]
    if len(rates) and time > flat[at]:
        for k in range(size):
            flat[at + size + k] = flat[at + k]
    for copy in range(2 if time < flat[at] else 1):
        _add(flat, at + copy * size, rates, count, time, counted_at, slots, event)


@inlined
def _add(flat: Array, at: int, rates: Array, count: int, time: int, counted_at: int, slots: Array, event: int) -> None:
    latest, last = max(flat[at], time), at + 1 + len(rates) * count
    for h in range(len(rates)):
        kept = np.exp2((flat[at] - latest) * rates[h])
        weight = 1.0 if counted_at == latest else np.exp2((counted_at - latest) * rates[h])
        for k in range(count):
            flat[at + 1 + h * count + k] = flat[at + 1 + h * count + k] * kept + weight * slots[event, k]
    if time == latest:
        for k in range(count):
            flat[last + k] = slots[event, k] + (flat[last + k] if flat[at] == time else 0.0)
    for k in range(count, slots.shape[1]):
        flat[last + k] = max(flat[last + k], slots[event, k]) if flat[at] else slots[event, k]
    flat[at] = latest


@inlined
def _gather(flat: Array, at: int, rates: Array, now: int, count: int, seen: Array) -> None:
    """Adds a copy's sums, decayed until now, to those that have been seen."""
    if not flat[at]:
        return
    last = 1 + len(rates) * count
    for k in range(last + count, len(seen)):
        seen[k] = max(seen[k], flat[at + k]) if seen[0] else flat[at + k]
    for h in range(len(rates)):
        kept = np.exp2(min(flat[at] - now, 0.0) * rates[h])
        for k in range(1 + h * count, 1 + (h + 1) * count):
            seen[k] += kept * flat[at + k]
    if flat[at] >= seen[0]:
        for k in range(last, last + count):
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
    if statistic <= _SUM:
        return total
    if statistic == _SHRUNK:
        return (total + PRIOR_ROWS * constant) / (weight + PRIOR_ROWS)
    if statistic == _RECENCY:
        return max(now - seen[0], 0.0) / DAY if seen[0] else np.nan
    if statistic == _LABEL_AGE:  # The older a label is, the more its counts at two half-lives differ.
        slower = seen[at + count + slot]
        halvings = math.log2(slower / total) if total else np.nan
        age: float = (0.0 if halvings < RESIDUE else halvings) / (rates[h] - rates[h + 1]) / DAY
        return age
    if statistic <= _LOWEST:
        if not seen[0] or total == NO_EXTREME:
            return np.nan
        if statistic == _TENURE:
            return max(now + total, 0.0) / DAY
        return total if statistic == _HIGHEST else -total
    if weight < FADED:
        return np.nan
    mean = total / weight
    if statistic == _MEAN:
        return mean
    if statistic == _AGE:
        return (now - LONG_AGO) / DAY - mean
    if statistic == _TREND:
        slowest = 1 + (len(rates) - 1) * count
        return mean * seen[slowest + base] / seen[slowest + slot] if seen[slowest + slot] else np.nan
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
