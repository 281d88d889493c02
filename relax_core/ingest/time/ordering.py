"""The ids that a task column's values give, and the order in which their tasks run."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.frames import names
from relax_core.ingest.frames.ambiguity import TextColumn
from relax_core.ingest.frames.cells import as_text
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.interning import Categories, merged
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.time import dates
from relax_core.task import arrays
from relax_core.task.arrays import Array

_ZONE = r"(?:Z| UTC|[+-]\d\d:?\d\d)"
_MIDNIGHT = rf"^(\d{{4}}-\d\d-\d\d)[T ]00:00(?::00(?:\.0+)?)?{_ZONE}?$"
_TIMESTAMP = r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.0+|(\.\d*[1-9])0*)?(Z|[+-]\d\d:?\d\d)?$"
_SECONDS = r"( \d\d:\d\d:[\d.]+)"
# Months, and days with no year. With each, the order of dates that it goes with, if only one.
_PART_DATES: dict[str, str | None] = {
    **{f.replace("M", m): None for m in ("%b", "%B") for f in ("M %Y", "%Y M", "M %d", "%d M", "M %y", "%y M", "M")},
    **{"%m %Y": None, "%Y %m": None, "%m %y": None, "%y %m": "year-first"},
    **{"%d %m": "day-first", "%m %d": "month-first"},
}
# As 11.2025, 2025.11 or 01.26, which are no decimal numbers.
_MONTH = re.compile(r"\d\d?\.(19|20)\d\d|(19|20)\d\d\.\d\d?|0\d\.\d\d")
_QUARTER = re.compile(r"(?i)[QH](\d)\W*(?:FY)?(\d\d)|(\d)[QH]\W*(\d\d)")


def task_ids(frame: Frame, layout: Layout) -> Categories:
    """A timestamp is spelt in one way, so that a log has the same tasks in every format."""
    found = names.categories(frame, frame.at["task"], layout, needed=True)
    spelt = arrays.text_column(found.names).str.replace(_MIDNIGHT, "$1").str.replace(_TIMESTAMP, "$1 $2$3$4")
    spelt = spelt.str.replace(rf"{_SECONDS}Z$", "$1+00:00").str.replace(rf"{_SECONDS}([+-]\d\d)(\d\d)$", "$1$2:$3")
    ids, [codes] = merged(spelt, [found.codes])
    return Categories(ids.to_list(), codes)


def aliases(frame: Frame, tasks: Categories, days: Sequence[float] | None) -> list[tuple[str, ...]]:
    """For each task, the other ids that it may be stored under: as format 1 spelt it, and as 2026-05-31."""
    column = frame.columns[frame.at["task"]]
    rows = pl.Series(tasks.codes).arg_unique().to_numpy()
    first = column.gather(rows[tasks.codes[rows].argsort()])
    typed = first.cast(pl.String) if first.dtype == pl.Datetime else as_text(first).str.strip_chars()
    spellings = [typed.str.strip_suffix(" 00:00:00").to_list()]
    if days:
        moments = (datetime.fromtimestamp(seconds, UTC) for seconds in days)
        spellings.append([f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00") for moment in moments])
    return [tuple(sorted(set(others) - {name})) for name, *others in zip(tasks.names, *spellings, strict=True)]


def natural_order(frame: Frame, tasks: Categories, layout: Layout) -> tuple[list[int], list[float] | None]:
    """Numbers, dates and numbered names in their own order, and other text in the file's. Also the dates, if any."""
    values = tasks.names
    ordered = _sorted(values, float)
    if ordered and not (any(map(_MONTH.fullmatch, values)) and _part_dates(values, layout)):
        counted = dates.from_counts(pl.Series(list(map(float, values))))
        return ordered, None if counted is None else counted.to_list()
    written = dates.parse(text := arrays.text_column(values), layout)
    if complete := [written.in_utc(found) for found in written.readings.values() if not found.has_nulls()]:
        first, *others = complete
        if layout.dates or any(not found.arg_sort().equals(first.arg_sort()) for found in others):
            first, others = (
                dates.written_dates(TextColumn(frame, frame.at["task"], text, tasks.codes), layout).values,
                [],
            )
        return first.arg_sort().to_list(), first.to_list() if all(map(first.equals, others)) else None
    if len(orders := {tuple(np.argsort(days).tolist()) for days in _part_dates(values, layout)}) > 1:
        cause = f"{frame.name}: its tasks, such as {values[0]!r}, are dates that could run in several orders."
        raise InputError(cause, "Write days as 2026-05-31, and months as 2026-05.")
    if ordered := _sorted(values, _iso) or list(orders.pop() if orders else ()) or _sorted(values, _quarter):
        return ordered, None
    for value in values:
        if re.search(r"\d+[./-]\w+[./-]\d+", value) and not re.search(r"\d{4}-\d\d-\d\d", value):
            raise InputError(f"{frame.name}: not every task is a date like {value!r}. Write dates as 2026-05-31.")
    if len({re.sub(r"\d+", "0", value) for value in values}) == 1:
        return _by_numbers(values), None
    return list(range(len(values))), None


def _by_numbers(values: Sequence[str]) -> list[int]:
    """By each number in turn, but by a year first, as in "Q4 2025" and "week 52 2025"."""
    rows = [[int(digits) for digits in re.findall(r"\d+", value)] for value in values]
    years = [k for k in range(len(rows[0])) if all(1900 <= row[k] <= 2200 for row in rows)]
    return sorted(range(len(rows)), key=lambda at: [*(rows[at][k] for k in years[:1]), *rows[at]])


def _sorted(values: Sequence[str], key: Callable[[str], Any]) -> list[int] | None:
    with suppress(ValueError, TypeError):
        return sorted(range(len(values)), key=lambda at: key(values[at]))
    return None


def _iso(value: str) -> datetime:
    moment = datetime.fromisoformat(value)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _quarter(value: str) -> list[str]:
    if not (found := _QUARTER.fullmatch(value)):
        raise ValueError(value)
    return [part for part in found.groups() if part][::-1]


def _part_dates(values: Sequence[str], layout: Layout) -> list[Array]:
    """The likely readings as days: Nov-25 and Dec-25 are months in a row, and Jan 30 and Feb 01 are close together."""
    spaced, found = [re.sub(r"[\s,./'-]+", " ", value) for value in values], {}
    for form, order in _PART_DATES.items():
        year = "" if "%y" in form.lower() else " 2000"  # a leap year
        with suppress(ValueError):
            if layout.dates in (None, order) or order is None:
                read = (datetime.strptime(value + year, form + year.replace("2000", "%Y")) for value in spaced)
                found[form] = np.array([day.toordinal() for day in read])
    closest = min(map(np.ptp, found.values()), default=0)
    likely = {form: days for form, days in found.items() if np.ptp(days) <= 3 * closest}
    months = [days for form, days in found.items() if "%d" not in form and np.diff(np.sort(days)).max(initial=0) <= 31]
    return months or list(likely.values())
