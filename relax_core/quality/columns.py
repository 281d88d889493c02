"""What has changed in each column of a table, between a reference and the rows since. Both are samples."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.quality.changes import FEWEST, Rise, rise
from relax_core.quality.periods import UNUSED
from relax_core.quality.report import Change
from relax_core.task.arrays import Array
from relax_core.task.times import moment

# By how much a share of the rows must exceed the highest that it had, for a fault and for a shift.
_FAULT, _SHIFT = 0.1, 0.25
_QUANTILES = (0.5, 0.9, 0.99, 1)
_COMMONEST = 6
# A category in which so many of the rows usually have a new value holds ids, which come and go.
_ID_LIKE = 0.05
# A number that was rising may go on, at up to this many times its pace.
_PACE, _CLEAR_TREND, _MANY_RECORDS = 3, 2.5, 5
_MOST_COUNTED = 2000
_MOST_STEPS = 32
_OTHER_UNIT = 8


class Finding(NamedTuple):
    column: str
    change: Change
    since: int
    what: str  # follows the column's name, with {since} for the time
    is_link: bool = False


def findings(reference: pl.DataFrame, recent: pl.DataFrame, is_ordered: bool = True) -> Iterator[Finding]:
    """One at most for a column. Unless the reference `is_ordered` in time, it cannot show which numbers rise."""
    for header in reference.drop("time", "draw").columns:
        kind, _, name = header.partition(":")
        if kind == UNUSED:
            continue
        gaps = recent[header].is_null().to_numpy() if header in recent else np.ones(len(recent), bool)
        if found := rise(reference[header].is_null().to_numpy(), gaps, _FAULT):
            what = f"has been missing since {{since}}: in {found.rate:.0%} of rows, against {found.before:.0%} before."
            what += _renamed(kind, reference, recent[found.start :])
            yield Finding(name, "missing", recent["time"][found.start], what, kind == "link")
        elif header in recent and kind in ("number", "date", "category"):
            old, new = (
                each.select("time", value=pl.nth(each.columns.index(header))).drop_nulls()
                for each in (reference, recent)
            )
            if min(len(old) // 2, len(new)) >= FEWEST:
                shift = _levels(old, new) if kind == "category" else _numbers(old, new, kind == "date", is_ordered)
                if shift:
                    yield shift._replace(column=name)


def _renamed(kind: str, reference: pl.DataFrame, since: pl.DataFrame) -> str:
    for header in since.columns:
        is_new = header not in reference or reference[header].null_count() == len(reference)
        if is_new and header.startswith((f"{kind}:", f"{UNUSED}:")) and since[header].null_count() < len(since) / 2:
            return f" It may have been renamed, since {header.partition(':')[2]!r} is new."
    return ""


def _levels(old: pl.DataFrame, new: pl.DataFrame) -> Finding | None:
    was, now, half = old["value"], new["value"], len(old) // 2
    unseen = ~was[half:].is_in(was[:half].implode()).to_numpy()
    if unseen.mean() > _ID_LIKE:
        return None
    is_new = ~now.is_in(was.implode()).to_numpy()
    if found := rise(np.append(np.zeros(half, bool), unseen), is_new, _FAULT):
        example = _commonest(now[found.start :].filter(is_new[found.start :]))[0]
        what = f"has had new values since {{since}}, such as {example!r:.40}: in {found.rate:.0%} of rows."
        return Finding("", "new values", new["time"][found.start], what)
    shifts = []
    for level in _commonest(was):
        had, has = (was == level).to_numpy(), (now == level).to_numpy()
        if found := rise(had, has, _SHIFT):
            shifts.append((found.evidence, found.start, level, found.rate, found.before))
        elif found := rise(~had, ~has, _SHIFT):
            shifts.append((found.evidence, found.start, level, 1 - found.rate, 1 - found.before))
    if not shifts:
        return None
    _, start, level, rate, before = max(shifts)
    what = f"has shifted since {{since}}: {rate:.0%} of rows have {level!r:.40}, against {before:.0%} before."
    return Finding("", "shifted", new["time"][start], what)


def _commonest(values: pl.Series) -> list[str]:
    return values.value_counts().sort("count", "value", descending=True)["value"][:_COMMONEST].to_list()


def _numbers(old: pl.DataFrame, new: pl.DataFrame, is_date: bool, is_ordered: bool) -> Finding | None:
    was, now = (each["value"].to_numpy().astype(np.float64) for each in (old, new))
    steps = np.count_nonzero(np.diff(was))
    if steps <= _MOST_STEPS and steps == len(np.unique(was)) - 1:
        return None  # As the month does, it moves now and then, and never back.
    times = old["time"].to_numpy(), new["time"].to_numpy()
    rises = [
        (found.evidence, found, sign)
        for sign in (1, -1)
        for found in _rises(sign * was, sign * now, *times, 1e-3 if is_date and sign > 0 else 0)
    ]
    if not rises:
        return None
    _, found, sign = max(rises)
    before, after = float(np.median(was)), float(np.median(now[found.start :]))
    ratio = after / before if before and not is_date else 0
    has_other_unit = ratio > 0 and max(ratio, 1 / ratio) >= _OTHER_UNIT
    # With few rows, the reference alone may not have shown that it rises.
    is_rising = _rank_test(sign * was) > 0 and _rises_on(sign * now[found.start :])
    if not has_other_unit and (is_rising or not is_ordered):
        return None
    shown = [f"{moment(1000 * each):%Y-%m-%d}" if is_date else _rounded(each, 3) for each in (after, before)]
    what = f"has shifted since {{since}}: its median is {shown[0]}, against {shown[1]} before."
    if has_other_unit:
        factor = max(ratio, 1 / ratio)
        factor = power if 2 / 3 < factor / (power := 10 ** round(np.log10(factor))) < 3 / 2 else factor
        what += f" That is roughly {_rounded(factor, 1)} times {'more' if ratio > 1 else 'less'}, as with another unit."
    elif shown[0] == shown[1]:
        side = "high" if sign > 0 else "low"
        what = (
            f"has shifted since {{since}}: it is {side} in {found.rate:.0%} of rows, against {found.before:.0%} before."
        )
    return Finding("", "shifted", new["time"][found.start], what)


def _rises(was: Array, now: Array, then: Array, time: Array, least_pace: float) -> Iterator[Rise]:
    """Of the share of values that are above a quantile, which moves on if the reference has a trend."""
    early, late = np.array_split(was, 2)
    first, second = (float(np.median(half)) for half in np.array_split(then, 2))
    has_trend = second > first and _rises_on(was)
    for quantile in _QUANTILES:
        gain = max(late.mean() - early.mean(), np.quantile(late, quantile) - np.quantile(early, quantile), 0)
        pace, cut = max(_PACE * gain / (second - first) if has_trend else 0, least_pace), np.quantile(was, quantile)
        if found := rise(was > cut, now > cut + pace * (time - first), _SHIFT):
            yield found


def _rises_on(values: Array) -> bool:
    """A count for each entity has its trend only among the highest values, which keep setting records."""
    records = np.count_nonzero(np.diff(np.maximum.accumulate(values))[len(values) // 2 :])
    return bool(records >= _MANY_RECORDS) or _rank_test(values) > _CLEAR_TREND


def _rank_test(values: Array) -> float:
    """Mann and Whitney's z, for whether the later half is higher. Many rows count as no more than a few thousand."""
    early, late = map(np.sort, np.array_split(values, 2))
    if not len(late):
        return 0
    above = (early.searchsorted(late) + early.searchsorted(late, "right")).mean() / (2 * len(early))
    return float((above - 0.5) * np.sqrt(3 * min(len(values), _MOST_COUNTED)))


def _rounded(number: float, digits: int) -> str:
    """
    >>> _rounded(3141.5, 3), _rounded(0.012345, 3), _rounded(97.2, 1)
    ('3,140', '0.0123', '100')
    """
    return f"{float(f'{number:.{digits}g}'):,.12g}"
