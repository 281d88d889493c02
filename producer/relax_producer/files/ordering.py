"""The order in which the values of --task-column run."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from relax_core.errors import InputError

_DATES = [
    *(f"{a} {b} {year}" for a, b in (("%d", "%m"), ("%m", "%d")) for year in ("%Y", "%y")),
    *(
        form.replace("M", month)
        for month in ("%b", "%B")
        for form in ("%d M %Y", "M %d %Y", "%d M %y", "M %Y", "M %d", "%d M")
    ),
    *("%Y %m %d", "%m %Y", "%b", "%B"),
]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]


def natural_order(values: Sequence[str]) -> list[str]:
    """Numbers, dates and numbered names in their own order. Other text keeps the file's."""
    for key in (float, _iso):
        if ordered := _sorted(values, key):
            return ordered
    readings = {tuple(found) for date in _DATES for time in _TIMES if (found := _sorted(values, _parser(date + time)))}
    if len(readings) > 1:
        example = next(a for a, b in zip(*sorted(readings)[:2], strict=True) if a != b)
        raise InputError(f"the date {example!r} may have the day or the month first. Write dates as 2026-05-31.")
    if readings:
        return list(readings.pop())
    for value in values:
        if re.search(r"\d+[./-]\w+[./-]\d+", value) and not re.search(r"\d{4}-\d\d-\d\d", value):
            raise InputError(f"not every value is a date of the same form as {value!r}. Write dates as 2026-05-31.")
    if len({re.sub(r"\d+", "0", value) for value in values}) == 1:
        return sorted(values, key=lambda value: [int(digits) for digits in re.findall(r"\d+", value)])
    return list(values)


def _sorted(values: Sequence[str], key: Callable[[str], Any]) -> list[str] | None:
    with suppress(ValueError, TypeError):
        return sorted(values, key=key)
    return None


def _iso(value: str) -> datetime:
    moment = datetime.fromisoformat(value)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _parser(form: str) -> Callable[[str], datetime]:
    # A leap year, for dates that name none.
    year = "" if "%Y" in form or "%y" in form else " 2000"
    return lambda value: datetime.strptime(re.sub(r"[\s,./-]+", " ", value) + year, form + year.replace("2000", "%Y"))
