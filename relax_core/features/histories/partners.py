"""For each entity, the latest few different entities that it had in another link: the cards on a device, say.

A list has an entry for each partner, latest first and then by key: when they last met, and the two halves of its key.
As with sums, there is one list of all events, and one without those of the latest moment.
"""

import numpy as np

from relax_core.compiled import inlined, kernel
from relax_core.task.arrays import Array
from relax_core.task.times import DAY

MOST = 8
_SIZE = 3 * MOST
WIDTH = 2 * _SIZE
FEATURES = 3


def listed(states: Array, start: int) -> Array:
    """The keys of all the partners in these states."""
    entries = states[:, start : start + WIDTH].reshape(-1, 3)
    halves = entries[entries[:, 0] > 0].astype(np.int64)
    keys: Array = halves[:, 1] << 32 | halves[:, 2]
    return keys


@kernel
def advance_partners(
    states: Array,
    touched: Array,
    start: int,
    rate: float,
    entity: Array,  # of each event, in order of time
    time: Array,
    partner: Array,  # positions in `keys`
    keys: Array,
    sought: Array,  # (asked, links), in order of time
    asked_at: Array,
    own: Array,  # (asked, links): the row's own partner
    place: Array,
    found: Array,  # (asked, links, MOST or 0), which gets those of the latest moment as positions in `keys`
    first: int,  # column of `values`, or NONE if it has no features
    values: Array,
    late: Array,
) -> None:
    flat, wide, event = states.reshape(-1), states.shape[1], 0
    for row in range(len(asked_at) + 1):
        while event < len(time) and (row == len(asked_at) or time[event] < asked_at[row]):
            if entity[event] >= 0 and partner[event] >= 0:
                touched[entity[event]] = True
                meet(flat, entity[event] * wide + start, time[event], keys[partner[event]])
            event += 1
        if row == len(asked_at):
            break
        now = asked_at[row]
        for link in range(sought.shape[1]):
            count, decayed, met = 0, 0.0, np.nan
            if sought[row, link] >= 0:
                at = sought[row, link] * wide + start
                if flat[at] > now:
                    late[place[row]] = True
                elif flat[at] == now:
                    at += _SIZE
                while count < MOST and flat[at + 3 * count]:
                    age, key = max(now - flat[at + 3 * count], 0.0), _key(flat, at + 3 * count)
                    decayed += np.exp2(-age * rate)
                    if own[row, link] >= 0 and key == keys[own[row, link]]:
                        met = age / DAY
                    if found.shape[2] and flat[at + 3 * count] == flat[at]:
                        found[row, link, count] = _position(keys, key)
                    count += 1
            if first >= 0:
                linked, column = sought[row, link] >= 0, first + FEATURES * link
                values[place[row], column] = count if linked else np.nan
                values[place[row], column + 1] = decayed if linked else np.nan
                values[place[row], column + 2] = met


@inlined
def meet(flat: Array, at: int, time: int, key: int) -> None:
    if time > flat[at]:
        for k in range(_SIZE):
            flat[at + _SIZE + k] = flat[at + k]
    for copy in range(2 if time < flat[at] else 1):
        _insert(flat, at + copy * _SIZE, time, key)


@inlined
def _key(flat: Array, at: int) -> int:
    return int(flat[at + 1]) << 32 | int(flat[at + 2])


@inlined
def _insert(flat: Array, at: int, time: int, key: int) -> None:
    """It takes the place of its own older entry, or else of the last, and moves up from there."""
    to = at
    while to < at + _SIZE - 3 and flat[to] and _key(flat, to) != key:
        to += 3
    if not _precedes(time, key, flat, to):
        return
    while to > at and _precedes(time, key, flat, to - 3):
        flat[to], flat[to + 1], flat[to + 2] = flat[to - 3], flat[to - 2], flat[to - 1]
        to -= 3
    flat[to], flat[to + 1], flat[to + 2] = time, key >> 32, key & 0xFFFFFFFF


@inlined
def _precedes(time: int, key: int, flat: Array, at: int) -> bool:
    return bool(time > flat[at] or (time == flat[at] and key < _key(flat, at)))


@inlined
def _position(keys: Array, key: int) -> int:
    low, high = 0, len(keys) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
    return low
