"""The ids that a task column's values give, and the order in which their tasks run."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import polars as pl

from relax_core.errors import InputError
from relax_core.model import arrays
from relax_core.model.input import dates, names
from relax_core.model.input.cells import as_text
from relax_core.model.input.frame import Frame
from relax_core.model.input.interning import Categories, merged
from relax_core.model.input.layout import Layout

_ZONE = r"(?:Z| UTC|[+-]\d\d:?\d\d)"
_MIDNIGHT = rf"^(\d{{4}}-\d\d-\d\d)[T ]00:00(?::00(?:\.0+)?)?{_ZONE}?$"
_TIMESTAMP = r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.0+|(\.\d*[1-9])0*)?(Z|[+-]\d\d:?\d\d)?$"
_SECONDS = r"( \d\d:\d\d:[\d.]+)"
_PART_DATES = [
    *(form.replace("M", month) for month in ("%b", "%B") for form in ("M %Y", "%Y M", "M %d", "%d M", "M %y", "M")),
    "%m %Y",
]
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
    if ordered := _sorted(values, float):
        counted = dates.from_counts(pl.Series(list(map(float, values))))
        return ordered, None if counted is None else counted.to_list()
    text = arrays.text_column(values)
    complete = {order: found for order, found in dates.readings(text).items() if not found.has_nulls()}
    if complete:
        orders = {tuple(found.arg_sort()) for found in complete.values()}
        if len(orders) > 1 or layout.dates:
            seconds = dates.written_dates(frame, frame.at["task"], text, layout, tasks.codes)
            return seconds.arg_sort().to_list(), seconds.to_list()
        first, *others = complete.values()
        return list(orders.pop()), first.to_list() if all(map(first.equals, others)) else None
    for key in (_iso, *map(_parser, _PART_DATES), _quarter):
        if ordered := _sorted(values, key):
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


def _parser(form: str) -> Callable[[str], datetime]:
    # A leap year, for dates that name none.
    year = "" if "%Y" in form or "%y" in form else " 2000"
    return lambda value: datetime.strptime(re.sub(r"[\s,./-]+", " ", value) + year, form + year.replace("2000", "%Y"))
