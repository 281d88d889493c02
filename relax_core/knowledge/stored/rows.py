"""What each row of the table means, and the rows that a contribution adds to it.

Labels are codes (see Head.labels), and 0 is none. Times are milliseconds. A time and a stamp are negated
where the newest should come first. A task's stamp is unique, so it also stands for the task.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from relax_core.compiled import inlined, kernel, prefetch
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.head import STAMP_GAP, KeptInput
from relax_core.knowledge.stored.id_bytes import laid_out, word_of
from relax_core.knowledge.stored.keys import key_of
from relax_core.knowledge.table.pages import COLUMNS, COUNT, KEY, KIND, A, B, C
from relax_core.labels import last_stated, stated_at
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.dated import UNDATED

# fmt: off
#                  key                 a              b                 c
TASK = 1         # its id              its record     its digest's two halves
ERASED = 2       # a task's id, 0 or 1 a salted id    with 0 or 1 (see erased.py), the time
RETIRED = 3      # see `of_retired`    1 if forgotten  a period's rows
NEWEST = 4       # -time               -stamp         size              record
OLDEST = 5       # time                stamp          size              record
TASK_NAME = 6    # stamp               which piece    16 bytes of the id
ENDED = 7        # node                its check      final label       known label << 16 | own label
PIN = 8          # node                -time          see `put_pins`    label
KEPT = 9         # node                -time          -stamp            as KNOWN, from a task that has left
KNOWN = 10       # node                -time          -stamp            known label, and DATED if it has its own time
LABELLED = 11    # node                -time          -stamp            its probability's bits << 16 | final label
UNLABELLED = 12  # node                -time          -stamp            the label of its pin, if any; or ONLY_NAMED
LINK = 13        # node                other node     y << 16 | z       1 if later tasks may borrow the edge
NAME = 14        # node                which piece    16 bytes of the id
INPUT = 15       # time                stamp          its record        see `of_inputs`; only a small task has one
STATE = 16       # see `state_keys`    -stamp, and piece 16 bytes of the state
# Of timed rows:
BLOCK = 17       # -stamp              its record
ROW = 18         # row                 its block      its position
STATEMENT = 19   # row                 its date       stamp             the label stated, or 0 for blocked
RELATED = 20     # see `place_keys`    its block
ROW_AT = 21      # a row's time        its block
EVENT_AT = 22    # a label's date, or a related row's time; its block
LEFT = 23        # a task's id         its stamp      its first time    the latest stamp when it left the window
ENTITY = 24      # see `entity_keys`   a block that has it
# The log of verdicts:
VERDICT = 25     # -number             which piece    16 bytes of its text
VERDICT_ON = 26  # node                -number        the person
VERDICT_BY = 27  # the person, or 0    -number
# fmt: on
# A LINK has the pair's final labels, y and z, only at the end with the lower key, and only if both have one.

# These say what no contribution says. All other rows are the sum of the contributions' and of these rows' names.
STATED = (ERASED, RETIRED, PIN, KEPT, INPUT, LEFT, VERDICT, VERDICT_ON, VERDICT_BY)
HASHES = (ERASED, RETIRED, LEFT)  # An export has these as they are.
LABEL_BITS, LABEL_MASK = 16, 0xFFFF
DATED = ONLY_NAMED = 1 << LABEL_BITS
FORGOTTEN = 1
_INPUT = "input-"
_PIECE = 16
# A state's pieces are numbered in the lowest bits of its task's stamp.
_PIECE_MASK = STAMP_GAP - 1
_AT_ONCE = 2**15
_AHEAD = 48


class Entry(NamedTuple):
    """A contribution's place in the order of tasks."""

    time: int
    stamp: int
    size: int
    record: int


def made(kind: int, key: Any, a: Any = 0, b: Any = 0, c: Any = 0, count: Any = 1) -> Array:
    rows = np.empty((len(key), COLUMNS), np.int64)
    rows[:, KIND], rows[:, KEY], rows[:, A], rows[:, B], rows[:, C], rows[:, COUNT] = kind, key, a, b, c, count
    return rows


def negated(rows: Array) -> Array:
    rows = rows.copy()
    rows[:, COUNT] *= -1
    return rows


def entries(rows: Array) -> list[Entry]:
    """From NEWEST or OLDEST rows."""
    sign = {NEWEST: -1, OLDEST: 1}
    return [Entry(sign[kind] * key, sign[kind] * a, b, c) for kind, key, a, b, c, _ in rows.tolist()]


def input_name(record: int) -> str:
    return f"{_INPUT}{record:x}"


def of_inputs(kept: Sequence[KeptInput], count: int) -> Array:
    found = [
        (INPUT, *each.position, int(each.record.removeprefix(_INPUT), 16), each.pins_until << 1 | each.revised, count)
        for each in kept
    ]
    return np.array(sorted(found), np.int64).reshape(-1, COLUMNS)


def inputs(rows: Array) -> list[KeptInput]:
    return [KeptInput(time, stamp, c >> 1, bool(c & 1), input_name(b)) for _, time, stamp, b, c, _ in rows.tolist()]


def retired_key(task_id: str, digest: str) -> int:
    return key_of(f"{task_id}{arrays.SEPARATOR}{digest}")


def of_retired(found: Contribution, forgotten: bool) -> Array:
    """What stays of a task that is let go: a hash of its id and digest, and for a period one of its id alone."""
    rows = made(RETIRED, [retired_key(found.task_id, found.digest), key_of(found.task_id)], FORGOTTEN * forgotten)
    rows[1, B] = found.answer.rows or len(found.edges) if found.answer else 0
    return rows[: 1 + found.is_period]


def of_kept(keys: Array, since: Array, task_time: int, stamp: Any) -> Array:
    """KEPT rows, as yet without their labels."""
    return made(KEPT, keys, -stated_at(since, len(keys), task_time), -stamp, DATED * (since > UNDATED))


def last_rows(*lists: Array) -> Array:
    """Of rows that start with a node, a negated time and a negated stamp: the last stated for each node."""
    rows = np.concatenate(lists)
    return rows[last_stated(rows[:, KEY], -rows[:, A], -rows[:, B])]


def digest_of(row: Array) -> str:
    """From a TASK row."""
    return row[B : C + 1].tobytes().hex()


def of_contribution(found: Contribution, record: int, codes: Array, count: int) -> Iterator[Array]:
    """In sorted chunks. `codes` has the code of each of its labels, then 0."""
    time, stamp, size = found.time, found.stamp, found.size
    digest = np.frombuffer(bytes.fromhex(found.digest), np.int64).tolist()
    yield np.array(
        [
            (TASK, key_of(found.task_id), record, *digest, count),
            (NEWEST, -time, -stamp, size, record, count),
            (OLDEST, time, stamp, size, record, count),
        ]
    )
    yield of_name(TASK_NAME, stamp, found.task_id, count)

    order = np.argsort(found.keys.key)
    keys, marks = found.keys.key[order], codes.astype(np.int32)[found.marks.take(order, axis=0)]
    parts = [slice(at, at + _AT_ONCE) for at in range(0, len(order), _AT_ONCE)]
    checks, chances = found.keys.check[order], found.probability.view(np.int32)[order]
    since = np.full(len(order), UNDATED) if found.since is None else found.since[order]
    masks = [np.zeros(len(order), bool) if mask is None else mask[order] for mask in (found.pinned, found.only_named)]
    columns = keys, checks, marks, chances, stated_at(since, len(order), time), since > UNDATED, *masks
    for kind in (ENDED, KNOWN, LABELLED, UNLABELLED):
        for part in parts:
            yield _node_rows(kind, time, stamp, count, *(column[part] for column in columns))

    edges = found.edges
    pairs = _both_ways(arrays.inverse(order), edges.source, edges.target, edges.relation, found.tabled)
    pairs.sort()
    for at in range(0, len(pairs), _AT_ONCE):
        yield _link_rows(pairs, at, min(at + _AT_ONCE, len(pairs)), keys, marks, count)

    text, ends = laid_out(arrays.join(found.ids))
    for part in parts:
        yield _name_rows(NAME, keys[part], order[part], text, ends, count)

    if found.states:
        order = np.argsort(keys := state_keys(found.keys.key[found.states.node], found.model))
        step = 1 + _AT_ONCE // state_pieces(found.states.values.shape[1])
        for some in (order[at : at + step] for at in range(0, len(order), step)):
            yield _state_rows(keys[some], found.states.values[some], stamp, count)


def state_keys(keys: Array, model: str) -> Array:
    """Each model has its own, since its states mean nothing to another."""
    return keys ^ np.int64(int(model, 16))


def state_pieces(width: int) -> int:
    return -(-2 * width // _PIECE)


def _state_rows(keys: Array, values: Array, stamp: int, count: int) -> Array:
    pieces = state_pieces(values.shape[1])
    padded = np.zeros((len(keys), pieces * _PIECE // 2), np.uint16)
    padded[:, : values.shape[1]] = values
    order = np.tile(np.arange(pieces) - (stamp | _PIECE_MASK), len(keys))
    first, second = padded.view(np.int64).reshape(-1, 2).T
    return made(STATE, keys.repeat(pieces), order, first, second, count)


def states(rows: Array, width: int) -> tuple[Array, Array]:
    """From the first `state_pieces` STATE rows of each key: the keys, and their newest states."""
    pieces = state_pieces(width)
    starts = arrays.run_starts(rows[:, KEY])
    starts = starts[np.diff(starts, append=len(rows)) == pieces]
    whole = rows[starts[:, None] + np.arange(pieces)]
    # Two tasks that were stamped at the same moment have their pieces mixed up, and neither state is used.
    whole = whole[whole[:, -1, A] - whole[:, 0, A] == pieces - 1]
    values = np.ascontiguousarray(whole[:, :, B : C + 1]).reshape(len(whole), 2 * pieces).view(np.uint16)
    return whole[:, 0, KEY], values[:, :width]


def of_name(kind: int, key: int, name: str, count: int) -> Array:
    return _name_rows(kind, np.array([key]), np.zeros(1, np.int64), *laid_out(name.encode()), count)


def of_names(kind: int, keys: Array, names: pl.Series, counts: Array) -> Array:
    """For distinct keys, in any order."""
    order = np.argsort(keys)
    rows = _name_rows(kind, keys[order], order, *laid_out(arrays.join(names)), 1)
    rows[:, COUNT] = counts[order][np.cumsum(rows[:, A] == 0) - 1]
    return rows


def names(rows: Array) -> pl.Series:
    """From NAME or TASK_NAME rows: one for each key."""
    text = np.zeros((len(rows), 1 + _PIECE), np.uint8)
    text[1:, 0] = (rows[1:, A] == 0) * ord(arrays.SEPARATOR)
    text[:, 1:] = np.ascontiguousarray(rows[:, B : C + 1]).view(np.uint8)
    return arrays.split(text[text != 0].tobytes())  # No id holds a zero byte.


@inlined
def _put(rows: Array, at: int, kind: int, key: int, a: int, b: int, c: int, count: int) -> int:
    rows[at, KIND], rows[at, KEY], rows[at, A] = kind, key, a
    rows[at, B], rows[at, C], rows[at, COUNT] = b, c, count
    return at + 1


@kernel
def _node_rows(
    kind: int,
    time: int,
    stamp: int,
    count: int,
    keys: Array,
    checks: Array,
    marks: Array,
    probability: Array,
    since: Array,
    dated: Array,
    pinned: Array,
    only_named: Array,
) -> Array:
    rows, at = np.empty((len(keys), COLUMNS), np.int64), 0
    for i in range(len(keys)):
        final, known, own = marks[i, 0], marks[i, 1], marks[i, 2]
        # A pin may be removed, so what it gave is no label of the task's.
        label = known if pinned[i] else final
        if kind == ENDED and not only_named[i]:
            at = _put(rows, at, kind, keys[i], checks[i], final, known << LABEL_BITS | own, count)
        elif kind == KNOWN and known:
            at = _put(rows, at, kind, keys[i], -since[i], -stamp, known | DATED * dated[i], count)
        elif kind == LABELLED and label:
            at = _put(rows, at, kind, keys[i], -time, -stamp, np.int64(probability[i]) << LABEL_BITS | label, count)
        elif kind == UNLABELLED and not label:
            at = _put(rows, at, kind, keys[i], -time, -stamp, final | ONLY_NAMED * only_named[i], count)
    return rows[:at]


@kernel
def _both_ways(rank: Array, source: Array, target: Array, relation: Array, tabled: Array) -> Array:
    """Each edge from each end as one number: the two ranks, and last whether it had a given table."""
    pairs = np.empty(2 * len(source), np.int64)
    for edge in range(len(source)):
        i, j, given = np.int64(rank[source[edge]]), np.int64(rank[target[edge]]), np.int64(tabled[relation[edge]])
        pairs[2 * edge], pairs[2 * edge + 1] = i << 32 | j << 1 | given, j << 32 | i << 1 | given
    return pairs


@kernel
def _link_rows(pairs: Array, first: int, end: int, keys: Array, marks: Array, count: int) -> Array:
    rows, at = np.empty((end - first, COLUMNS), np.int64), 0
    for k in range(first, end):
        later = (pairs[min(k + _AHEAD, end - 1)] & 0xFFFFFFFF) >> 1
        prefetch(keys, later)
        prefetch(marks, later * marks.shape[1])
        i, j, link = pairs[k] >> 32, (pairs[k] & 0xFFFFFFFF) >> 1, 1 - (pairs[k] & 1)
        # Several relations may join one pair, which counts once.
        if i != j and not (k and pairs[k] >> 1 == pairs[k - 1] >> 1):
            ended = marks[i, 0] << LABEL_BITS | marks[j, 0] if i < j and marks[i, 0] and marks[j, 0] else 0
            if ended or link:
                at = _put(rows, at, LINK, keys[i], keys[j], ended, link, count)
    return rows[:at]


@kernel
def _name_rows(kind: int, keys: Array, order: Array, text: Array, ends: Array, count: int) -> Array:
    total = 0
    for i in order:
        total += (ends[i] - (ends[i - 1] + 1 if i else 0) + _PIECE - 1) // _PIECE
    rows, at = np.empty((total, COLUMNS), np.int64), 0
    for k, i in enumerate(order):
        for piece, start in enumerate(range(ends[i - 1] + 1 if i else 0, ends[i], _PIECE)):
            first, second = word_of(text, start, ends[i]), word_of(text, start + 8, ends[i])
            at = _put(rows, at, kind, keys[k], piece, first, second, count)
    return rows
