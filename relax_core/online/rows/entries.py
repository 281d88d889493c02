"""What one request of rows has added, as an entry of the journal; and such rows as a task."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from pydantic_core import from_json, to_json

from relax_core.ingest.online.converting import table_of
from relax_core.ingest.online.plain import PlainLabel, PlainRow
from relax_core.ingest.rows.schema import RowSchema
from relax_core.knowledge.rows.batch import Answers, Batch
from relax_core.knowledge.rows.reading import as_task
from relax_core.knowledge.stored.head import RowsHead
from relax_core.task import arrays
from relax_core.task.arrays import NONE
from relax_core.task.dated import DatedLabels
from relax_core.task.schema import Header
from relax_core.task.task import TaskArrays


class Answer(NamedTuple):
    model: str | None
    label: str | None
    known: bool
    confidence: float | None
    probabilities: dict[str, float]
    flagged: bool | None
    late: bool


class Entry(NamedTuple):
    made: int  # nanoseconds since 1970
    rows: list[PlainRow]
    answers: list[Answer]
    related: dict[str, list[PlainRow]]
    labels: list[PlainLabel]
    notes: list[str]

    @property
    def size(self) -> int:
        return len(self.rows) + len(self.labels) + sum(map(len, self.related.values()))

    def to_bytes(self) -> bytes:
        return to_json(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        made, rows, answers, related, labels, notes = from_json(data)
        related = {name: list(map(PlainRow._make, table)) for name, table in related.items()}
        rows, answers = list(map(PlainRow._make, rows)), list(map(Answer._make, answers))
        return cls(made, rows, answers, related, list(map(PlainLabel._make, labels)), notes)


def batch_of(schema: RowSchema, rows: Sequence[PlainRow], related: Mapping[str, Sequence[PlainRow]]) -> Batch:
    tables = (table_of(name, related[name], schema.related[name]) for name in sorted(related) if related[name])
    return Batch(arrays.text_column([row.id for row in rows]), table_of("", rows, schema.rows), tuple(tables))


def stated_of(labels: Sequence[PlainLabel]) -> DatedLabels:
    names = tuple(sorted({each.label for each in labels if each.label is not None}))
    label = arrays.positions([each.label for each in labels], names).astype(np.int16)
    since = np.array([each.since for each in labels], np.int64)
    return DatedLabels(arrays.text_column([each.id for each in labels]), names, label, since)


def task_of(batch: Batch, labels: Sequence[PlainLabel], head: RowsHead, header: Header, digest: str) -> TaskArrays:
    """With the labels of other rows too."""
    stated = stated_of(labels)
    task = as_task(batch._replace(stated=stated), head, stated.labels, header, digest)
    assert task.row_data
    return dataclasses.replace(task, row_data=dataclasses.replace(task.row_data, labels=stated))


def as_arrays(answers: Sequence[Answer], labels: tuple[str, ...]) -> Answers:
    probabilities = [[answer.probabilities.get(label, 0) for label in labels] for answer in answers]
    return Answers(
        labels,
        np.array(probabilities, np.float32).reshape(len(answers), len(labels)),
        arrays.positions([answer.label for answer in answers], labels).astype(np.int16),
        np.zeros(len(answers), bool),
        np.array([answer.late for answer in answers], bool),
        np.array([NONE if answer.flagged is None else answer.flagged for answer in answers], np.int8),
    )
