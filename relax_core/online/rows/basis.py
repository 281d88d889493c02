"""All that a scorer of rows needs of one version of the head, worked out once."""

import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from relax_core.features.histories.single import Entity, SingleHistories
from relax_core.ingest.online.rows import RowReader
from relax_core.knowledge.models import storage
from relax_core.knowledge.models.choosing import no_model
from relax_core.knowledge.rows import events, window
from relax_core.knowledge.rows.batch import Batch
from relax_core.knowledge.rows.definition import Definition, Form
from relax_core.knowledge.rows.index import Statements
from relax_core.knowledge.rows.reading import labels_of
from relax_core.knowledge.rows.states import StoredStates
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.learn.rows.plain import PlainModel
from relax_core.online.rows.filters import ErasedFilter, KeyFilter
from relax_core.online.scorer import WouldWait
from relax_core.task.arrays import Array
from relax_core.task.task import TaskArrays

_LEAST_SPAN = 60_000  # milliseconds


class Waiting(NamedTuple):
    """The stored events that come due after the head's clock, and up to a time."""

    until: int
    sources: list[tuple[memoryview, Array]]

    def of(self, entity: Entity) -> Iterator[Array]:
        for keys, words in self.sources:
            if (first := bisect_left(keys, entity[1])) < len(keys) and keys[first] == entity[1]:
                yield words[first : bisect_right(keys, entity[1], first)].reshape(-1)


class Basis:
    """What the `earlier` one has of the same records is taken over."""

    def __init__(self, snapshot: Snapshot, earlier: Self | None) -> None:
        self.snapshot, self.head, self.form = snapshot, snapshot.of_rows, Form.of(snapshot)
        definition, schema = Definition.of(snapshot), self.form.reading
        if not (snapshot.head.answering() and definition and schema):
            raise no_model(snapshot)
        self.definition, self.schema, self.listed = definition, schema, snapshot.head.answering()[0]
        self.model, self.labels = storage.read(snapshot, self.listed).model, labels_of(snapshot)
        tables = {"": schema.rows, **schema.related}
        self.kinds = {name: {link.column: link.kind for link in table.links} for name, table in tables.items()}
        self.start = max(window.start(snapshot), snapshot.head.forgotten_before)  # of the rows that count

        same = earlier if earlier and earlier.head.form == self.head.form else None
        self.reader: RowReader = same.reader if same else RowReader(schema)
        same = earlier if earlier and earlier.head.definition == self.head.definition else None
        self.histories: SingleHistories = same.histories if same else SingleHistories(definition.histories)
        same = same if same and same.listed.record == self.listed.record else None
        self.predictor: PlainModel = same.predictor if same else PlainModel(self.model, definition.histories)
        self.states = StoredStates(snapshot, definition.histories.widths)
        self.stored: KeyFilter = KeyFilter(snapshot, earlier.stored if earlier else None)
        self.erased = ErasedFilter(snapshot) if snapshot.head.erased_at else None

        # What becomes of a row that has no label, in times from its own.
        zero = np.zeros(1, np.int64)
        changes = events.changes_of(self.head, definition.labels, zero, zero, Statements.arriving(Batch(), ()))
        self.unlabelled: list[list[int]] = np.column_stack(changes[1:]).tolist()

        self._waiting, self._turn = Waiting(self.head.clock, []), threading.Lock()
        if earlier:  # The clock is likely to move as far again by the next join.
            self.waiting(self.head.clock + max(min(self.head.clock - earlier.head.clock, earlier._span), 1), False)

    def fits(self, task: TaskArrays) -> bool:
        """Whether it has only the schema's tables, links and columns. It may have been read before the last change."""
        for table in Batch.of(task).all_tables:
            if not (schema := self.schema.table(table.name)) or (
                table.count and schema.timed != (table.time is not None)
            ):
                return False
            links, columns = (
                {(v.name, kind) for kind, v in table.links},
                {(c.name, c.type) for c in table.columns.named},
            )
            if not (links <= set(schema.links) and columns <= {(c.name, c.type) for c in schema.columns.columns}):
                return False
        return True

    def waiting(self, until: int, at_once: bool) -> Waiting:
        """At least so far."""
        if until > self._waiting.until:
            if at_once:
                raise WouldWait
            with self._turn:
                if until > self._waiting.until:
                    ahead = until - self.head.clock
                    until += max(min(ahead, 4 * self._span), _LEAST_SPAN)
                    due = events.of_batch(self.snapshot, self.definition, Batch(), until)
                    self._waiting = Waiting(until, [(k.data, words) for k, words in self.histories.by_entity(due)])
        return self._waiting

    @property
    def _span(self) -> int:
        return self._waiting.until - self.head.clock
