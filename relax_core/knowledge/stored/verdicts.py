"""The log of verdicts. A verdict is one person's act of setting, changing or removing a pin.

Its text is rows of the table, so a write adds a few rows in the pin's own swap, and a read fetches a few pages.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import AwareDatetime, BaseModel, Field
from pydantic_core import from_json, to_json

from relax_core.errors import Damaged
from relax_core.knowledge.stored import rows, stated
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.keys import Keys, key_of
from relax_core.knowledge.stored.rows import VERDICT, VERDICT_BY, VERDICT_ON
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import HIGHEST, A, B
from relax_core.knowledge.table.reading import ranges, total
from relax_core.knowledge.table.segments import ALL
from relax_core.task import arrays, mentions
from relax_core.task.arrays import Array
from relax_core.task.schema import Name
from relax_core.task.times import milliseconds, moment

Number = Annotated[int, Field(ge=0, lt=2**53)]
_ANYONE = 0  # the key under which VERDICT_BY lists them all
_SHORTEST_MENTION = 3  # A shorter id in a sentence is more likely a word or a count.
# One that would make an id part of a longer word. Thai, Chinese and the like put no space around a word.
_LETTER = r"[^\W\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7ff]"
_AT_ONCE = 10_000


class Verdict(BaseModel):
    number: Number  # its place in the log, from 1
    time: AwareDatetime
    id: Name  # the node's
    label: Name | None  # of the pin that it set. None if it removed the pin
    previous: str | None = None  # the label of the pin that the node had
    replaces: Number = 0  # the node's verdict before this one, or 0
    by: str | None = None  # None for a pin from before there was a log
    why: str | None = None
    shown_label: str | None = None
    shown_score: float | None = None
    request: str | None = None  # the writer's own name for the write, by which a repeat is known


_FIELDS = tuple(Verdict.model_fields)


def listed(
    snapshot: Snapshot,
    node: str | None = None,
    by: str | None = None,
    before: int | None = None,
    most: int | None = None,
) -> list[Verdict]:
    """Newest first."""
    before, most = min(HIGHEST if before is None else max(before, 0), HIGHEST), ALL if most is None else min(most, ALL)
    if not snapshot.head.verdicts:
        found = (each for each in reversed(_unlogged(snapshot)) if each.number < before)
        return [each for each in found if node in (None, each.id) and by is None][:most]
    person = _ANYONE if by is None else key_of(by)
    bounds = ranges(VERDICT_BY, [person]) if node is None else ranges(VERDICT_ON, [key_of(node)])
    bounds[0, A] = 1 - before
    if node is not None and by is not None:
        index = snapshot.table.rows(bounds)
        return _read(snapshot, index[index[:, B] == person][:most])
    return _read(snapshot, snapshot.table.rows(bounds, most)) if most else []


def latest(snapshot: Snapshot, nodes: Sequence[str]) -> dict[str, Verdict]:
    """Of each of these nodes that has a verdict."""
    if not snapshot.head.verdicts:
        wanted = set(nodes)
        return {each.id: each for each in _unlogged(snapshot) if each.id in wanted}
    return {each.id: each for each in _read(snapshot, snapshot.table.rows(_on(arrays.text_column(nodes)), 1))}


def following(snapshot: Snapshot, node: str, number: int) -> Verdict | None:
    """The node's first logged verdict after this number."""
    bounds = ranges(VERDICT_ON, [key_of(node)])
    bounds[1, A] = -number
    return next(iter(_read(snapshot, snapshot.table.rows(bounds)[-1:])), None)


def next_number(snapshot: Snapshot) -> int:
    return (snapshot.head.verdicts or snapshot.head.pins) + 1


def append(draft: Draft, new: Sequence[Verdict]) -> None:
    """They are numbered from `next_number`, so the draft holds only while no other verdict comes."""
    head = draft.snapshot.head
    load(draft, [*_unlogged(draft.snapshot), *new], next_number(draft.snapshot) - 1 + len(new))
    draft.require(lambda later: (later.head.verdicts, later.head.pins) == (head.verdicts, head.pins))


def load(draft: Draft, found: Sequence[Verdict], last: int) -> None:
    _put(draft, found, 1)
    draft.set(verdicts=last)


def erase(draft: Draft, ids: pl.Series) -> None:
    """Takes out the verdicts on these nodes, and their ids from the reasons given for other verdicts."""
    snapshot, gone = draft.snapshot, set(ids)
    if not snapshot.head.verdicts:
        # The first verdict would log the pins as they were.
        draft.require(lambda later: not later.head.verdicts)
        if unlogged := _unlogged(snapshot):
            load(draft, [each for each in unlogged if each.id not in gone], len(unlogged))
        return
    _put(draft, _read(snapshot, draft.read(_on(ids))), -1)
    _erase_mentions(draft, gone)


def _erase_mentions(draft: Draft, gone: set[str]) -> None:
    spelt = {_composed(each) for each in gone | set(map(mentions.without_kind, gone))}
    if not (texts := sorted((each for each in spelt if len(each) >= _SHORTEST_MENTION), key=len, reverse=True)):
        return
    mention = re.compile(f"(?<!{_LETTER})(?:{'|'.join(map(re.escape, texts))})(?!{_LETTER})", re.IGNORECASE)
    folded, before = [each.casefold() for each in texts], None
    while found := listed(draft.snapshot, before=before, most=_AT_ONCE):
        before, whys = found[-1].number, [_composed(each.why or "") for each in found]
        # The pattern tries each text in turn, and an entity may have had thousands of rows.
        may_name = arrays.text_column([why.casefold() for why in whys]).str.contains_any(folded)
        naming = [at for at in may_name.arg_true() if found[at].id not in gone and mention.search(whys[at])]
        _put(draft, [found[at] for at in naming], -1)
        _put(draft, [found[at].model_copy(update={"why": mention.sub("(erased)", whys[at])}) for at in naming], 1)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _unlogged(snapshot: Snapshot) -> list[Verdict]:
    """Pins from before there was a log are its first verdicts. The first change of any pin stores them as such."""
    if snapshot.head.verdicts or not snapshot.head.pins:
        return []
    pins, times = stated.pins(snapshot)
    ordered = sorted(zip(times.tolist(), pins, strict=True))
    return [Verdict(number=k, time=moment(t), id=node, label=pins[node]) for k, (t, node) in enumerate(ordered, 1)]


def _on(ids: pl.Series) -> Array:
    return ranges(VERDICT_ON, arrays.distinct(Keys.of(ids).key))


def _put(draft: Draft, found: Sequence[Verdict], count: int) -> None:
    if not found:
        return
    found = sorted(found, key=lambda each: -each.number)
    places = -np.array([each.number for each in found], np.int64)
    nodes = Keys.of(arrays.text_column([each.id for each in found])).key
    keys = {by: key_of(by or "") for by in {each.by for each in found}}
    people = np.array([keys[each.by] for each in found], np.int64)
    texts = arrays.text_column([_text(each) for each in found])
    draft.add_rows([rows.of_names(VERDICT, places, texts, np.full(len(found), count))])
    indexes = (
        rows.made(VERDICT_ON, nodes, places, people, count=count)[np.argsort(nodes, kind="stable")],
        rows.made(VERDICT_BY, people, places, count=count)[np.argsort(people, kind="stable")],
        rows.made(VERDICT_BY, np.full(len(found), _ANYONE), places, count=count),
    )
    draft.add_rows([total(indexes)])
    draft.totals["edits"] = 1


def _text(verdict: Verdict) -> str:
    values: Iterable[object] = (getattr(verdict, name) for name in _FIELDS)
    return to_json([milliseconds(each) if isinstance(each, datetime) else each for each in values]).decode()


def _read(snapshot: Snapshot, index: Array) -> list[Verdict]:
    """Those that some rows of an index name, newest first."""
    if not len(index):
        return []
    try:
        texts = rows.names(snapshot.table.rows(ranges(VERDICT, np.sort(index[:, A]))))
        found = (dict(zip(_FIELDS, from_json(text), strict=True)) for text in texts if text)
        return [Verdict.model_validate(each | {"time": moment(each["time"])}) for each in found]
    except ValueError as error:
        raise Damaged.record("the log of verdicts") from error
