"""Tasks and results as users write and read them. Inside, both are arrays."""

import json
import re
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    model_validator,
)

from relax_core.errors import InputError
from relax_core.task import limits
from relax_core.task.threshold import Threshold

Method = Literal["auto", "classic"]
DEFAULT_LAMBDA = 0.1
RESERVED_CHARACTERS = "[\x00\x1f]"
_ITEMS = {"nodes": "node", "edges": "edge", "links": "edge", "rows": "row"}
_UNFIT = re.compile(RESERVED_CHARACTERS + "|[\ud800-\udfff]")
_NEWER_OPTIONS = ("score", "precision")


class Digits(float):
    """A JSON number that remembers how it was written, since the id 1.10 is not 1.1."""

    def __init__(self, text: str) -> None:
        self.text = text


def as_name(value: object) -> str:
    """An id, label or relation as text."""
    if not isinstance(value, str):
        if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
            raise ValueError("must be text or a number")
        return value.text if isinstance(value, Digits) else str(value)
    if not value:
        raise ValueError("must not be empty")
    if not value.isprintable() and _UNFIT.search(value):
        raise ValueError("must be valid Unicode without the control characters U+0000 and U+001F")
    return value


def checked_name(value: object, what: str) -> str:
    try:
        return as_name(value)
    except ValueError as error:
        raise InputError(f"{what} {error} (got {value!r:.60}).") from None


def _in_utc(time: datetime) -> datetime:
    try:
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("must be within the years 1 to 9999 in UTC") from None


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _small(meta: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = [meta]
    for _ in range(limits.NESTING):
        inside = (v for x in level for v in (x.values() if isinstance(x, dict) else x))
        level = [v for v in inside if isinstance(v, dict | list | tuple)]
    if level:
        raise ValueError(f"must not be nested more than {limits.NESTING} deep")
    try:
        text = json.dumps(meta, allow_nan=False, ensure_ascii=False)
    except TypeError as error:
        raise ValueError(f"must be JSON ({error})") from error
    if len(text.encode()) > limits.META_BYTES:
        raise ValueError(f"must not be over {limits.META_BYTES:,} bytes")
    plain: dict[str, Any] = json.loads(text)
    return plain


Name = Annotated[str, BeforeValidator(as_name)]
ShortName = Annotated[str, Field(max_length=limits.NAME_LENGTH), BeforeValidator(as_name)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_not_boolean)]
Table = dict[Name, dict[Name, Amount]]


class Relation(BaseModel):
    """Conditional tables. The outer key is the neighbour's label."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    source_given_target: Table = {}
    target_given_source: Table = {}


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, validate_by_name=True, serialize_by_alias=True)

    method: Method = "auto"
    max_iterations: Annotated[int, Field(ge=1, le=limits.SWEEPS), BeforeValidator(_not_boolean)] = 300
    tolerance: Amount = 1e-4
    lambda_: Amount | None = Field(default=None, alias="lambda")
    verdicts: StrictBool = False
    score: StrictBool = False  # The stored model answers, and nothing is fitted
    rank: Name | None = None
    only: Annotated[list[Name], BeforeValidator(lambda kinds: [kinds] if isinstance(kinds, str) else kinds)] | None = (
        None
    )
    top: Annotated[int, Field(ge=1), BeforeValidator(_not_boolean)] | None = None
    precision: Annotated[float, Field(gt=0, le=1), BeforeValidator(_not_boolean)] | None = None


class Header(BaseModel):
    """All of a task but its graph."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    id: ShortName | None = None
    kb: ShortName | None = None
    labels: Annotated[list[Name], Field(max_length=limits.LABELS)] | None = None
    relations: dict[Name, Relation] = {}
    options: Options = Options()
    learn: StrictBool = True
    time: Annotated[datetime, AfterValidator(_in_utc)] | None = None  # when its graph was seen
    meta: Annotated[dict[str, Any], AfterValidator(_small)] | None = None

    def check(self) -> None:
        """Refuse options that do not go together. A flag may supply the missing one, so this comes last."""
        if self.options.lambda_ is not None and self.options.method != "classic":
            raise InputError("lambda belongs to the classic method.", "Pass {method:classic}, or leave lambda out.")
        if self.options.score and self.kb is None:
            raise InputError("scoring needs a stored model.", "Name its knowledge base with {kb}.")
        if self.options.score and self.options.method != "auto":
            raise InputError("`classic` has no model to score with.", "Leave out {method}, or use {label}.")
        if self.options.score and self.options.precision:
            raise InputError("a score is flagged by the model's own threshold.", "Give {precision} to {label} instead.")
        if self.options.top and self.options.rank is None and not self.options.score:  # The model knows its rank.
            raise InputError("top cuts a ranking short, and there is none.", "Name the label to rank by with {rank}.")

    def settings(self, *keys: str, without: Collection[str] = ()) -> str:
        """These keys as JSON, to be stored. An option that an earlier release lacked is there only if it is set."""
        unset = {name for name in _NEWER_OPTIONS if not getattr(self.options, name)}
        return self.model_dump_json(include=set(keys), exclude={"options": {*without, *unset}})

    @classmethod
    def parse(cls, data: object, overrides: Mapping[str, Any] | None = None) -> Self:
        """Validate `data`, with the keys of `overrides` in place of its own."""
        if isinstance(data, BaseModel):
            data = data.model_dump(exclude_unset=True)
        if not isinstance(data, Mapping):
            raise InputError('a task must be an object, such as {"nodes": [...], "edges": [...]}.')
        merged = {**data, **(overrides or {})}
        if overrides and "options" in overrides and isinstance(data.get("options"), Mapping):
            merged["options"] = {**data["options"], **overrides["options"]}
        try:
            return cls.model_validate(merged)
        except ValidationError as error:
            raise InputError(_describe(error)) from None


class Task(Header):
    """A graph to label. A node has an `id`, and an edge a `source` and a `target`; see docs/reference/tasks.md."""

    nodes: list[dict[str, Any]] = Field([], fail_fast=True)
    edges: list[dict[str, Any]] = Field([], validation_alias=AliasChoices("edges", "links"), fail_fast=True)
    directed: bool = True
    # A task of rows has these in place of edges, and its nodes are labels.
    rows: list[dict[str, Any]] | None = Field(None, fail_fast=True)
    tables: dict[Name, Annotated[list[dict[str, Any]], Field(fail_fast=True)]] = {}
    link: Annotated[list[Name], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)] = []
    id_column: Name | None = None
    time_column: Name | None = None
    label_column: Name | None = None
    known_from_column: Name | None = None
    delay: Name | None = None
    otherwise: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_networkx_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        if "edges" in data and "links" in data:
            raise ValueError("has both 'edges' and 'links'; keep one")
        return {key: data[key] for key in data if key not in ("multigraph", "graph")}


class NodeResult(BaseModel):
    id: str
    label: str | None
    known: bool
    confidence: float | None
    probabilities: dict[str, float]
    flagged: bool | None = None  # whether it reaches the result's threshold, if there is one
    late: bool | None = None  # of a timed row: whether it came after a later event of one of its entities
    why: str | None = None  # its reasons, if they were asked for with its score


class KnowledgeUsed(BaseModel):
    name: str
    tasks: int


class Summary(BaseModel):
    """All of a result but its nodes."""

    id: str
    method: Method
    iterations: int
    converged: bool
    kb: KnowledgeUsed | None
    meta: dict[str, Any] | None = None
    notes: list[str] = []
    rank: str | None = None  # if set, the nodes are the unknown ones, the likeliest to have this label first
    model: str | None = None  # the knowledge base's model that answered, or that the task has fitted
    threshold: Threshold | None = None  # if the model was given a precision


class RefusedRow(BaseModel):
    where: str
    detail: str


class Result(Summary):
    """A label for each node, in the task's order."""

    nodes: list[NodeResult]
    refused: list[RefusedRow] = []  # of a direct score: the bad ones among good rows and labels

    @property
    def labels(self) -> dict[str, str | None]:
        return {node.id: node.label for node in self.nodes}


def _describe(error: ValidationError) -> str:
    """The first fault, named by its node or edge."""
    fault = error.errors(include_url=False)[0]
    path, place = list(fault["loc"]), ""
    if len(path) > 1 and path[0] in _ITEMS and isinstance(path[1], int):
        place, path = f"{_ITEMS[str(path[0])]} {path[1] + 1}: ", path[2:]
    key = ".".join(map(str, path))
    if fault["type"] == "extra_forbidden":
        model = Task if len(path) == 1 else Options if path[0] == "options" else Relation
        valid = ", ".join(field.alias or name for name, field in model.model_fields.items())
        return f"unknown key {key!r}. The keys here are {valid}."
    cause = re.sub(r"^(Value error, |Input )", "", fault["msg"]).replace("dictionary", "object")
    got = "" if isinstance(fault["input"], dict | list) else f" (got {fault['input']!r:.60})"
    return f"{place}{key or ('it' if place else 'the task')} {cause}{got}."
