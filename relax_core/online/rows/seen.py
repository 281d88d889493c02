"""Holds a request against the stored rows and the journal, so that a row, a related row and a label each count once.

A row's log has the row with its answer, and its labels. The log of a related row's place has the rows that came there.
"""

import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from relax_core.errors import TaskConflict
from relax_core.ingest.online.converting import rows_of
from relax_core.ingest.online.plain import PlainRow, PlainTask
from relax_core.knowledge.rows import events, index, tables
from relax_core.knowledge.rows.arrival import unseen_related
from relax_core.knowledge.rows.blocks import Block
from relax_core.knowledge.rows.index import Statements
from relax_core.knowledge.stored.keys import shared_key
from relax_core.knowledge.table.pages import HIGHEST
from relax_core.online.rows.basis import Basis
from relax_core.online.rows.entries import Answer, batch_of
from relax_core.stores.journal import Write, items_of, packed
from relax_core.task import arrays
from relax_core.task.arrays import NONE
from relax_core.task.dated import UNDATED
from relax_core.task.keys import key_of
from relax_core.task.schema import Summary

_KEY = struct.Struct("<cq")
Stated = tuple[int, str | None]  # a date, and a label


class Unusual(Exception):
    """The request has to go the way of a task."""


@dataclass(slots=True)
class Subject:
    """A row that a request brings or labels."""

    id: str
    key: int
    log: bytes = b""
    row: PlainRow | None = None  # as it is known
    answer: Answer | None = None
    summary: Summary | None = None  # of the stored task that has it
    stated: list[tuple[int, int, int, int]] = field(default_factory=list)  # as in Statements, without the key
    is_new: bool = False
    new_labels: list[Stated] = field(default_factory=list)

    @property
    def log_key(self) -> bytes:
        return _KEY.pack(b"r", self.key)

    def read(self, basis: Basis, log: bytes) -> None:
        self.log = log
        for _, data in items_of(log, basis.snapshot.head.joined) if log else ():
            row, answer, labels = from_json(data)
            if row:
                self.row, self.answer = PlainRow._make(row), Answer._make(answer)
            self.stated += (statement(basis, each) for each in labels)

    def check_same(self, row: PlainRow) -> None:
        """On the columns that both have, since a reader may leave out one that says nothing."""
        assert self.row
        if self.row.id != row.id:
            raise shared_key(row.id)
        shared = self.row.cells.keys() & row.cells.keys()
        if self.row[1:3] != row[1:3] or any(self.row.cells[name] != row.cells[name] for name in shared):
            raise TaskConflict.about_row(row.id)

    def state(self, basis: Basis, stated: Stated) -> None:
        """Unless that is the last label that was given for its date."""
        new = statement(basis, stated)
        last = [label for since, _, label, pin in self.stated if (since, pin) == (new[0], UNDATED)][-1:]
        # The labels that the histories lack all have one code, so it is left to the join to tell them apart.
        if last != [new[2]] or (new[2] == NONE and not set(basis.labels) <= set(basis.definition.labels)):
            self.new_labels.append(stated)

    def write(self, joined: int) -> Write:
        row = (self.row, self.answer) if self.is_new else (None, None)
        return Write(self.log_key, to_json((*row, self.new_labels)), self.log, packed(items_of(self.log, joined)))


def statement(basis: Basis, stated: Sequence[Any]) -> tuple[int, int, int, int]:
    labels = basis.definition.labels
    return stated[0], HIGHEST, labels.index(stated[1]) if stated[1] in labels else NONE, UNDATED


def subjects_of(basis: Basis, task: PlainTask) -> dict[str, Subject]:
    """With what the head has of each."""
    found = {each.id: Subject(each.id, key_of(each.id)) for some in (task.rows, task.labels) for each in some}
    if not (asked := {each.key: each for each in found.values() if basis.stored.may_have(each.key)}):
        return found
    snapshot, keys = basis.snapshot, np.array(sorted(asked))
    for positions, block, at in index.find(snapshot, keys):
        batch = block.batch.with_rows(at)
        stored = zip(rows_of(batch.rows, batch.ids.to_list()), _answers(basis, block, at), strict=True)
        for key, (row, answer) in zip(keys[positions].tolist(), stored, strict=True):
            asked[key].row, asked[key].answer, asked[key].summary = row, answer, block.summary
    for key, *stated in np.column_stack(events.statements(snapshot, keys, basis.definition.labels)).tolist():
        asked[key].stated.append(tuple(stated))
    return found


def label_changes(basis: Basis, subjects: Sequence[Subject]) -> Iterator[tuple[Subject, list[int]]]:
    """For rows that are known: the time, the time of counting, the label and the count of each change."""

    def changes(asked: list[bool], added: bool) -> Any:
        at = np.flatnonzero(asked)
        stated = [
            (each.key, *made)
            for each in map(subjects.__getitem__, at.tolist())
            for made in (*each.stated, *(statement(basis, new) for new in each.new_labels * added))
        ]
        table = Statements.joined(Statements(*np.array(stated, np.int64).reshape(-1, 5).T))
        found = events.changes_of(basis.head, basis.definition.labels, keys[at], times[at], table)
        return np.column_stack([at[found.row], *found[1:-1], found.count * (1 if added else -1)])

    keys, times = np.array([(each.key, each.row.time) for each in subjects if each.row], np.int64).T
    both = changes([not each.is_new for each in subjects], False), changes([True] * len(subjects), True)
    return ((subjects[row], change) for row, *change in events.net(np.concatenate(both)).tolist())


def _answers(basis: Basis, block: Block, at: Any) -> Iterator[Answer]:
    labels, answers = basis.labels, block.answers.take(at).among(basis.labels)
    for shares, label, known, late, flagged in zip(
        answers.probabilities, *(v.tolist() for v in answers[2:]), strict=True
    ):
        p, name = dict(zip(labels, arrays.shortest(shares), strict=True)), None if label == NONE else labels[label]
        confidence = p[name] if name is not None and block.source.calibrated else None
        yield Answer(block.summary.model, name, known, confidence, p, None if flagged == NONE else bool(flagged), late)


class Places:
    """The request's related rows that the head lacks, by the key of their place's log."""

    def __init__(self, basis: Basis, task: PlainTask) -> None:
        self._basis, self.rows = basis, dict[bytes, tuple[str, list[PlainRow]]]()
        batch = batch_of(basis.schema, [], task.related)
        if basis.form.extended(batch) != basis.form:
            raise Unusual
        for table in batch.related:
            places = tables.place_keys(table, basis.form.described(table.name)).tolist()
            is_unseen, rewritten = np.ones(table.count, bool), dict[int, Block]()
            if any(map(basis.stored.may_have, places)):
                is_unseen = unseen_related(basis.snapshot, basis.form, table, rewritten)
                # A join could not tell one more copy of a stored row from that row.
                rest = tables.where(table, is_unseen)
                if rewritten or (rest.count and not unseen_related(basis.snapshot, basis.form, rest, {}).all()):
                    raise Unusual
            for place, row, unseen in zip(places, task.related[table.name], is_unseen.tolist(), strict=True):
                if unseen:
                    self.rows.setdefault(_KEY.pack(b"p", place), (table.name, []))[1].append(row)

    def unseen(self, logs: Sequence[bytes]) -> Iterator[tuple[str, list[PlainRow], Write]]:
        """Those that the journal lacks too, given the places' logs."""
        for (key, (name, rows)), log in zip(self.rows.items(), logs, strict=True):
            items = items_of(log, self._basis.snapshot.head.joined)
            had = Counter(_content(PlainRow._make(row)) for _, data in items for row in from_json(data))
            new = [row for row in rows if _content(row) not in had]
            more = Counter(map(_content, rows)) - had
            if more.total() != len(new) or (new and had and self._basis.form.unique.get(name)):
                raise Unusual
            if new:
                yield name, new, Write(key, to_json(new), log, packed(items))


def _content(row: PlainRow) -> tuple[object, ...]:
    return row.time, frozenset(row.links.items()), frozenset(row.cells.items())
