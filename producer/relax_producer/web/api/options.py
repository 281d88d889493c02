"""The options of POST /jobs: the keywords of the Python API, as query parameters or form fields."""

import csv
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from relax_core.errors import InputError
from relax_core.ingest.frames.layout import DateOrder, DecimalMark, Every, Ids, Layout, TimeUnit
from relax_core.task.schema import Method
from relax_producer.common.keywords import FileKeywords, split
from relax_producer.web.common.service import LONGEST_WAIT

_LISTS = ("only", "link", "ignore", "use", "unknown")


class JobOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    wait: float = Field(0, ge=0, le=LONGEST_WAIT, description="Seconds to wait for the results, once all is accepted.")
    ordered: bool = Field(False, description="Run each knowledge base's tasks one after another.")
    replace: bool = Field(False, description="Solve anew, and swap what this id taught before.")
    # The rest take the place of a task's own keys, or say how a table is laid out.
    kb: str | None = None
    id: str | None = None
    labels: str | None = Field(None, description="The labels to choose among, with commas between.")
    learn: bool | None = None
    time: str | None = None
    method: Method | None = None
    max_iterations: int | None = None
    tolerance: float | None = None
    lambda_: float | None = Field(None, alias="lambda")
    rank: str | None = None
    top: int | None = None
    score: bool | None = Field(None, description="Only the stored model answers, and nothing is fitted.")
    precision: float | None = None
    only: list[str] | None = None
    source: str | None = None
    target: str | None = None
    weight: str | None = None
    relation: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    kind_column: str | None = None
    task_column: str | None = None
    time_column: str | None = None
    known_from_column: str | None = None
    every: Every | None = None
    time_zone: str | None = None
    time_unit: TimeUnit | None = None
    rows: bool | None = None
    link: list[str] | None = None
    delay: str | None = None
    otherwise: str | None = None
    undirected: bool | None = None
    ignore: list[str] | None = None
    use: list[str] | None = None
    unknown: list[str] | None = None
    ids: Ids | None = None
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    encoding: str | None = None
    sheet: str | None = None
    no_header: bool | None = None

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]]) -> "JobOptions":
        given: dict[str, Any] = {}
        for name, value in pairs:
            if name in _LISTS:
                given.setdefault(name, []).append(value)
            elif given.setdefault(name, value) != value:
                raise InputError(f"{name!r:.60} is given twice, with different values. Keep one.")
        for name in given.keys() - _NAMES:
            raise InputError(f"unknown option {name!r:.60}. There are: {', '.join(_NAMES)}.")
        return cls.model_validate(given)

    @classmethod
    def described(cls) -> list[dict[str, Any]]:
        """As OpenAPI's parameters."""
        fields = cls.model_json_schema()["properties"]
        return [{"name": name, "in": "query", "schema": each.get("anyOf", [each])[0]} for name, each in fields.items()]

    def for_reading(self) -> tuple[Layout, dict[str, Any]]:
        given = self.model_dump(exclude_none=True, exclude={"wait", "ordered", "replace"})
        if self.labels is not None:
            given["labels"] = [name.strip() for row in csv.reader(self.labels.splitlines(True)) for name in row]
        return split(given, FileKeywords.__annotations__)


_NAMES = [field.alias or name for name, field in JobOptions.model_fields.items()]
