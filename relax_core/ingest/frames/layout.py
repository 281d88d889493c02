"""How a user's input is laid out, where the usual names do not say."""

import io
import zoneinfo
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol, get_args

from relax_core.errors import InputError

Ids = Literal["exact", "numbers", "positions"]
DecimalMark = Literal[".", ","]
Every = Literal["hour", "day", "week", "month"]
TimeUnit = Literal["second", "minute", "hour", "day", "week"]
DateOrder = Literal["day-first", "month-first", "year-first"]
_CHOICES = {"ids": Ids, "decimal": DecimalMark, "dates": DateOrder, "every": Every, "time_unit": TimeUnit}
_ONLY_FOR_GRAPHS = ("source", "target", "weight", "relation", "kind_column", "task_column", "every", "undirected")


class Trained(Protocol):
    """How the rows that trained a model were read."""

    def completed(self, given: "Layout") -> "Layout": ...


@dataclass(frozen=True)
class TrainedRoles:
    """Those of the graph that a model was trained on."""

    headers: Mapping[str, str]  # by option, such as `weight`
    links: tuple[str, ...]
    # The headers that had no role, as `plain` gives them. A column called `weight` may be one.
    node_columns: frozenset[str]
    edge_columns: frozenset[str]


@dataclass(frozen=True)
class Layout:
    """Each field is a Python keyword and a flag. A column is named by its header, or its number from 1."""

    source: str | None = None
    target: str | None = None
    weight: str | None = None
    relation: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    kind_column: str | None = None
    task_column: str | None = None
    time_column: str | None = None
    every: Every | None = None
    time_zone: str | None = None
    time_unit: TimeUnit | None = None
    known_from_column: str | None = None
    link: tuple[str, ...] = ()
    rows: bool = False
    delay: str | None = None
    otherwise: str | None = None
    undirected: bool = False
    ignore: tuple[str, ...] = ()
    use: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    ids: Ids | None = None
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    trained: TrainedRoles | None = None  # No keyword or flag: scoring reads it from the knowledge base
    # For files only.
    encoding: str | None = None
    sheet: str | None = None
    no_header: bool = False
    schema: Trained | None = None  # It has no flag.
    earlier: Trained | None = None  # of the knowledge base that learns these rows. It gives no roles, only types

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *get_args(choices)):
                raise InputError(f"{name} is {value!r}, and must be one of {get_args(choices)}.")
        if self.of_rows:
            for name in _ONLY_FOR_GRAPHS:
                if getattr(self, name):
                    raise InputError("rows are one task, and are joined by links.", f"Leave out {{{name}}}.")
        elif bool(self.time_column) != bool(self.every):
            fix = "Pass both {time_column} and {every}. If each row is to be labelled, pass {rows}."
            raise InputError("a log is cut into periods by two options.", fix)
        elif self.delay is not None or self.otherwise is not None:
            raise InputError(
                "a delay belongs to a table whose rows are labelled.", "With {delay} or {otherwise}, pass {rows}."
            )
        if self.every and self.task_column:
            raise InputError("each period is a task.", "With {every}, leave out {task_column}.")
        try:
            zoneinfo.ZoneInfo(self.time_zone) if self.time_zone else None
        except (LookupError, ValueError, OSError):
            raise InputError(f"{self.time_zone!r} is not a known time zone. Name one as Europe/Paris.") from None
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding) if self.encoding else None  # Some codecs give no text.
        except (LookupError, ValueError):
            raise InputError(f"{self.encoding!r} is not a known encoding. Try utf-8, latin-1 or shift-jis.") from None

    @property
    def of_rows(self) -> bool:
        return self.rows or self.schema is not None
