"""The sentences about timed rows and their entities. Every figure in them can be counted again from the input."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from relax_core.explain.rows.recounting import Recounted, Tables
from relax_core.explain.rows.topics import Topic
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column
from relax_core.task.raw import InputOptions
from relax_core.task.row_tables import RowTable
from relax_core.task.times import DAY, moment

_UNITS = {"day": DAY, "hour": DAY // 24, "minute": 60_000, "second": 1000}
_SPANS = {"hour": DAY // 24, "day": DAY, "7 days": 7 * DAY, "30 days": 30 * DAY, "365 days": 365 * DAY}
_LATEST = 5  # rows, whose mean is held against that of all
_FEWEST_LABELLED = 3  # A share of fewer rows says little, so they are not singled out.
_FILLED = "with a value"  # follows the rows, where those with a gap are not counted


class Terms(NamedTuple):
    """The user's own words."""

    rows: str = "rows"
    label: str = "label"
    time: str = "time"

    @classmethod
    def of(cls, options: InputOptions) -> Self:
        """A file called payments.csv holds payments. One called train.csv holds rows."""
        headers = (options.roles.get(f"{role}_column", role) for role in ("label", "time"))
        return cls(_plural_noun(options.rows_name) or "rows", *headers)


class Subject(NamedTuple):
    """An entity as a sentence begins with it, and its rows."""

    name: str
    found: Recounted
    noun: str  # for those rows

    def counted(self, count: int, kind: str = "") -> str:
        """As in "9 earlier payments"."""
        noun = self.noun if count != 1 else _singular(self.noun)
        return " ".join(filter(None, [f"{count:,}" if count else "no", kind, noun]))


class Writer:
    def __init__(self, tables: Tables, terms: Terms) -> None:
        self._tables, self._terms = tables, terms

    def of_row(self, topic: Topic, node: int, label: int, helps: bool) -> str:
        """`helps`: whether the topic speaks for that label."""
        tables = self._tables
        assert tables.rows.time is not None
        time = int(tables.rows.time[node])
        if topic.aspect == "time":
            return f"Its time is a {moment(time):%A at %H:%M} UTC."
        if topic.aspect == "column":
            return self._own_value(topic.column, node, tables.rows.time < time)
        values = [tables.value(link, node) for link in topic.links]
        if None in values:
            return f"Its {topic.links[values.index(None)]} is empty."
        subject = self.subject(topic, [value or "" for value in values], time)
        if topic.step and not subject.found.entities:
            return f"{_start(topic.links[0])} {values[0]} has no {topic.step.other} in {topic.step.table}."
        if topic.aspect == "activity" or not len(subject.found.rows):
            return self.activity(subject, time)
        if topic.aspect == "labels":
            return self.labels(subject, tables.labels_before(subject.found.rows, time), label, helps)
        if topic.aspect == "partners":
            return self._partners(subject, topic, node)
        column = _column(subject.found.table, topic.column)
        own = _column(tables.rows, topic.column) if topic.aspect == "comparison" else None
        if column is None or not len(rows := subject.found.rows[column.filled()[subject.found.rows]]):
            return f"{_start(subject.name)} has no {topic.column} in its {subject.noun}."
        if len(rows) < len(subject.found.rows):
            subject = Subject(subject.name, subject.found._replace(rows=rows), f"{subject.noun} {_FILLED}")
        return _compared(subject, column, node) if own else _values(subject, column)

    def subject(self, topic: Topic, values: Sequence[str], before: int) -> Subject:
        found, step = self._tables.recount(topic, values, before), topic.step
        named = [f"{link} {value:.60}" for link, value in zip(topic.links, values, strict=True)]
        role = self._tables.link(topic.table, topic.roles[0])
        if not step and role and sum(link.kind == role.kind for link in found.table.links) > 1:
            kinds = ((self._tables.link(topic.table, each) or role).kind for each in topic.roles)
            named = [f"{k} {v:.60} (as {each})" for k, v, each in zip(kinds, values, topic.roles, strict=True)]
        name, is_one = " and ".join(named), len(found.entities) == 1
        if step:
            which = f"{step.other} {found.entities[0]:.60}" if is_one else f"the group of each {step.other}"
            is_dated = step.table in self._tables.by_name and self._tables.by_name[step.table].time is not None
            name = f"{which} ({'last ' * is_dated}linked to {name} in {step.table})"
        elif not is_one:
            name = f"the pair of {name}"
        noun = (_plural_noun(topic.table) or f"rows in {topic.table}") if topic.table else self._terms.rows
        if found.table.time is None:
            noun = f"rows in {topic.table}"
        return Subject(name, found, noun)

    def activity(self, subject: Subject, time: int | None) -> str:
        """Before a row's time, or with None up to today."""
        (table, rows, _), name = subject.found, _start(subject.name)
        if table.time is None or (time is None and not len(rows)):
            return f"{name} has {subject.counted(len(rows))}."
        if time is None:
            first, last = (f"{moment(int(table.time[rows[end]])):%Y-%m-%d}" for end in (-1, 0))
            return (
                f"{name} has had {subject.counted(len(rows))}, {f'from {first} to' if first < last else 'on'} {last}."
            )
        said, ages = f"{name} had {subject.counted(len(rows), 'earlier')}", time - table.time[rows]
        if len(rows) < 2:
            return f"{said}, {_duration(int(ages[0]))} before." if len(rows) else f"{said}."
        span = next((span for span, length in _SPANS.items() if ages[1] <= length < ages[-1]), None)
        recent = f", {np.count_nonzero(ages <= _SPANS[span]):,} of them in the last {span}" if span else ""
        return f"{said}{recent}; the latest was {_duration(int(ages[0]))} before."

    def labels(self, subject: Subject, known: Array, label: int, helps: bool) -> str:
        """`known` has the label of each of the subject's rows."""
        (table, rows, _), shares, name = subject.found, self._tables.shares, _start(subject.name)
        if (only := self._tables.only_label) is not None:  # Its share among the labelled rows would say nothing.
            return self._had(name, only, int((known == only).sum()), f"its {subject.counted(len(rows))}")
        if not (labelled := known != NONE).any():
            return f"{name} had no label yet for its {subject.counted(len(rows))}."
        if len(shares) == 2 and label != shares.argmin():  # The rarer one is the news.
            label, helps = 1 - label, not helps
        assert table.time is not None
        hits = np.cumsum(known[labelled] == label)
        count = _most_telling(hits, table.time[rows[labelled]], shares[label], helps)
        among = f"its {'last ' * (count < len(hits))}{subject.counted(count, 'labelled')}"
        return self._had(name, label, int(hits[count - 1]), among)

    def _had(self, name: str, label: int, count: int, among: str) -> str:
        times = f"{count:,}" if count else "none"
        return f"{name} had the {self._terms.label} “{self._tables.labels[label]}” in {times} of {among}."

    def _own_value(self, name: str, node: int, earlier: Array) -> str:
        column = _column(self._tables.rows, name)
        assert column
        if (shown := column.shown(node)) is None:
            return f"Its {name} is empty."
        others = column.values[earlier & column.filled()] if column.type == "number" else column.values[:0]
        for side, beyond in (("above", others < column.values[node]), ("below", others > column.values[node])):
            if (percent := 100 * np.count_nonzero(beyond) // max(len(others), 1)) >= 70:
                among = self._terms.rows + f" {_FILLED}" * (len(others) < int(earlier.sum()))
                return f"Its {name} is {shown}, {side} that of {percent}% of the earlier {among}."
        return f"Its {name} is {_quoted(column, node)}."

    def _partners(self, subject: Subject, topic: Topic, node: int) -> str:
        (table, rows, _), link = subject.found, self._tables.link(topic.table, topic.column)
        codes = np.unique(link.values.values[rows]) if link else rows[:0]
        count, earlier = np.count_nonzero(codes != NONE), "" if table.time is None else "earlier"
        said = f"{_start(subject.name)} had {count:,} different {'value' if count == 1 else 'values'} of {topic.column}"
        said += f" in its {subject.counted(len(rows), earlier)}"
        own = None if topic.column in topic.links else self._tables.value(topic.column, node)
        if own is None or not link or link.values.levels is None:
            return f"{said}."
        is_among = link.values.levels.index_of(own) in codes.tolist()
        return f"{said}, and {own:.60} was {'' if is_among else 'not '}among them."


def standing_out(codes: Array, shares: Array) -> int:
    """The code whose count is furthest above its usual share. The commonest may be common everywhere."""
    if not len(codes):
        return 0
    found, counts = np.unique(codes, return_counts=True)
    expected = len(codes) * shares[found]
    return int(found[np.argmax(counts * np.log(counts / expected))])


def _most_telling(hits: Array, times: Array, share: float, above: bool) -> int:
    """How many of the latest rows show best that a label is commoner than usual, or rarer. Else all of them.

    `hits` is its running count. Rows of one moment stay together, so that "the last 9" has one meaning.
    """
    counts = np.arange(1, len(hits) + 1)
    seen = np.clip(hits / counts, 1e-9, 1 - 1e-9)
    surprise = counts * (seen * np.log(seen / share) + (1 - seen) * np.log((1 - seen) / (1 - share)))
    fits = np.append(times[1:] != times[:-1], True) & ((seen > share) == above) & (counts >= _FEWEST_LABELLED)
    return int(np.where(fits, surprise, -1).argmax()) + 1 if fits.any() else len(hits)


def _compared(subject: Subject, column: Column, node: int) -> str:
    rows, own = subject.found.rows, float(column.values[node])
    if np.isnan(own):
        return f"Its {column.name} is empty."
    usual = float(np.median(column.values[rows].astype(np.float64)))
    how = "equal to" if own == usual else "above" if own > usual else "below"
    if min(own, usual) > 0 and own != usual:
        how = "close to" if (ratio := _figure(own / usual, 2)) == "1" else f"{ratio} times"
    source = f"{_figure(usual)}, the median of its {subject.counted(len(rows), 'earlier')}"
    return f"The {column.name}, {column.shown(node)}, is {how} the usual for {subject.name} ({source})."


def _values(subject: Subject, column: Column) -> str:
    (table, rows, _), name = subject.found, _start(subject.name)
    values, has = column.values[rows], "has" if table.time is None else "had"
    among = f"its {subject.counted(len(rows), '' if table.time is None else 'earlier')}"
    if len(rows) == 1:
        return f"{name} {has} the {column.name} {_quoted(column, rows[0])} in {among if has == 'had' else table.name}."
    if column.type == "date":
        return f"{name} {has} {column.shown(rows[values.argmax()])} as the latest {column.name} in {among}."
    if column.levels is not None:
        usual = np.bincount(column.values[column.filled()])
        having = rows[values == standing_out(values, usual / usual.sum())]
        return f"{name} {has} the {column.name} {_quoted(column, having[0])} in {len(having):,} of {among}."
    said = f"{name} {has} a mean {column.name} of {_figure(values.mean(dtype=np.float64))} in {among}"
    said += f" (from {column.shown(rows[values.argmin()])} to {column.shown(rows[values.argmax()])})"
    if table.time is not None and len(rows) > _LATEST:
        latest = values[table.time[rows] >= table.time[rows[_LATEST - 1]]]
        if len(latest) < len(rows):
            said += f", and of {_figure(latest.mean(dtype=np.float64))} in the last {len(latest):,}"
    return f"{said}."


def _column(table: RowTable, name: str) -> Column | None:
    return next((column for column in table.columns.named if column.name == name), None)


def _quoted(column: Column, row: int) -> str:
    shown = column.shown(row) or ""
    return shown if column.levels is None else f"“{shown:.60}{'…' * (len(shown) > 60)}”"


def _figure(value: float, digits: int = 4) -> str:
    return np.format_float_positional(value, max(digits, len(f"{abs(value):.0f}")), False, False, "-")


def _duration(milliseconds: int) -> str:
    """Rounded down."""
    for unit, length in _UNITS.items():
        if count := milliseconds // length:
            return f"{count:,} {unit}{'s' * (count > 1)}"
    return "under a second"


def _plural_noun(name: str) -> str | None:
    return name.lower() if re.fullmatch(r"[a-z]{2,}[^\Wsuix_\d]s", name.lower()) else None


def _singular(noun: str) -> str:
    """Its first word is the plural, as in "rows in logins"."""
    return re.sub(r"ies\b|(?:(?<=ss|ch|sh)|(?<=x))es\b|s\b", lambda end: "y" * (end[0] == "ies"), noun, count=1)


def _start(text: str) -> str:
    """A header such as driverId keeps its own case."""
    return text[:1].upper() + text[1:] if (word := text.split()[0]).isalpha() and word.islower() else text
