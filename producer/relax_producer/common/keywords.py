"""The keywords that the Python API shares. Each is the flag of the same name."""

import dataclasses
from collections.abc import Hashable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypedDict

from relax_core.errors import InputError
from relax_core.ingest.frames.cells import text_of
from relax_core.ingest.frames.layout import DateOrder, DecimalMark, Every, Ids, Layout, TimeUnit, Trained
from relax_core.task.schema import Header, Method, Options

Names = str | int | Iterable[str | int]


class TaskKeywords(TypedDict, total=False):
    """The keys of a task and of its options."""

    id: str | None
    kb: str | None
    labels: Iterable[Hashable] | None
    relations: Mapping[str, Any]
    learn: bool
    time: datetime | str | None
    meta: Mapping[str, Any] | None
    options: Mapping[str, Any]
    method: Method
    max_iterations: int
    tolerance: float
    lambda_: float | None
    rank: Hashable | None
    only: Names
    top: int | None
    score: bool
    precision: float | None


class GraphKeywords(TaskKeywords, total=False):
    """Those, and which columns have which roles."""

    source: str | int | None
    target: str | int | None
    weight: str | int | None
    relation: str | int | None
    id_column: str | int | None
    label_column: str | int | None
    kind_column: str | int | None
    known_from_column: str | int | None
    time_zone: str | None
    time_unit: TimeUnit | None
    link: Names
    undirected: bool
    ignore: Names
    use: Names
    unknown: Names
    ids: Ids | None
    decimal: DecimalMark | None
    dates: DateOrder | None


class FileKeywords(GraphKeywords, total=False):
    """Those, and what only files and logs need."""

    task_column: str | int | None
    time_column: str | int | None
    every: Every | None
    rows: bool
    delay: str | timedelta | int | None
    otherwise: Hashable | None
    schema: Trained | None
    encoding: str | None
    sheet: str | None
    no_header: bool


def split(keywords: Mapping[str, Any], valid: Iterable[str]) -> tuple[Layout, dict[str, Any]]:
    """The layout, and the keys that take the place of a task's own."""
    for key in keywords.keys() - set(valid):
        raise InputError(f"unknown keyword {key!r}. There are: {', '.join(sorted(valid))}.")
    given = {key: value for key, value in keywords.items() if value is not None}
    layout = {f.name: _as_field(given[f.name], f.default) for f in dataclasses.fields(Layout) if f.name in given}
    layout |= {
        "schema": given.get("schema"),
        "otherwise": text_of(given["otherwise"]) if "otherwise" in given else None,
    }
    if "labels" in given:
        given["labels"] = [text_of(label) for label in given["labels"]]
    if only := given.pop("only", None):
        given["only"] = list(_as_field(only, ()))
    if "rank" in given:
        given["rank"] = text_of(given["rank"])
    options = {key.rstrip("_"): given[key] for key in Options.model_fields if key in given}
    overrides = {key: given[key] for key in Header.model_fields if key in given}
    if options:
        overrides["options"] = {**overrides.get("options", {}), **options}
    return Layout(**layout), overrides


def _as_field(value: Any, default: object) -> Any:
    if isinstance(default, tuple):
        return tuple(map(text_of, value if isinstance(value, Iterable) and not isinstance(value, str) else [value]))
    return value if isinstance(default, bool) else str(value)
