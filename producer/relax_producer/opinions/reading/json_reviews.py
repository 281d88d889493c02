"""Reviews in JSON, as a table."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.headers import Role
from relax_core.ingest.frames.layout import Layout
from relax_core.task import limits
from relax_producer.files.access.sources import shown
from relax_producer.files.json_tasks import JsonStream, read_json

_LISTS_OF_ROWS = ("data", "items", "results", "products")


def json_table(name: str, data: bytes, layout: Layout, wanted: Sequence[Role]) -> Frame:
    """A row for each review. A key inside another is named with a dot, as in review.body."""
    places: list[str] = []
    rows: list[dict[str, str]] = []
    keys: dict[str, str] = {}
    size = written = 0
    given = [role.given for role in wanted if role.given]
    stream = JsonStream(io.BufferedReader(io.BytesIO(data)), shown(name), limits.BYTES)
    for where, value in read_json(stream, layout.encoding):
        place = where.replace(", task ", ", item ")
        if isinstance(value, InputError):
            raise value
        if not isinstance(value, dict | str):
            raise InputError(f'{place}: a review must be an object, such as {{"text": "The lid leaks."}}.')
        for row in _rows(value if isinstance(value, dict) else {"text": value}, "", given):
            places.append(place)
            rows.append(row)
            keys |= row
            # The keys around a list of reviews are repeated in each row, so a small file can make a huge table.
            size, written = size + sum(map(len, row.values())), written + len(row)
            if len(rows) % 1000 == 1:
                _check(name, len(rows), len(keys), size, written)
    _check(name, len(rows), len(keys), size, written)
    headers = list(keys) or ["text"]
    values = [pl.Series([row.get(key) for row in rows], dtype=pl.String) for key in headers]
    return Frame(shown(name), headers, values, places.__getitem__).with_roles(wanted, layout).check_given(wanted)


def _check(name: str, rows: int, columns: int, size: int, written: int) -> None:
    try:
        limits.check_table(rows, columns, lambda: written)
        limits.check_text(size)
    except InputError as error:
        raise error.at(shown(name)) from None


def _rows(value: Any, path: str, given: Sequence[str]) -> Iterator[dict[str, str]]:
    """One; or if it holds a list of reviews, one for each of those, with the keys around the list."""
    cells = dict(_flattened(value, path))
    scalars = {key: _valid(getattr(v, "text", str(v))) for key, v in cells.items() if isinstance(v, str | int | float)}
    lists = [key for key, inner in cells.items() if isinstance(inner, list) and inner and _holds_reviews(key, given)]
    if not lists:
        yield scalars
    for key in lists:
        yield from (scalars | row for item in cells[key] for row in _rows(item, key, given))


def _holds_reviews(path: str, given: Sequence[str]) -> bool:
    key = path.rpartition(".")[2].lower()
    return key.endswith("reviews") or key in _LISTS_OF_ROWS or any(f"{name}.".startswith(f"{path}.") for name in given)


def _flattened(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        limits.check_length(path, limits.NAME_LENGTH, "a key")
        for key, inner in value.items():
            yield from _flattened(inner, f"{path}.{key}" if path else key)
    else:
        yield _valid(path), value


def _valid(text: str) -> str:
    """JSON can hold half an emoji, where a site has cut a review short."""
    return text.encode(errors="replace").decode()
