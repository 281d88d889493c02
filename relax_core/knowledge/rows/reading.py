"""What a knowledge base of rows holds as a whole."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from relax_core.features.histories.events import Events
from relax_core.features.histories.states import Changed, MemoryStates, ReadStates
from relax_core.ingest.rows.schema import RowSchema
from relax_core.knowledge.rows.batch import Batch, last_for_each_date
from relax_core.knowledge.rows.definition import Definition, Form
from relax_core.knowledge.rows.pins import Pins
from relax_core.knowledge.stored.head import RowsHead
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.task import arrays
from relax_core.task.arrays import NONE
from relax_core.task.dated import UNDATED, DatedLabels
from relax_core.task.row_tables import RowData
from relax_core.task.schema import Header
from relax_core.task.task import NO_EDGES, TaskArrays


def schema_of(snapshot: Snapshot) -> RowSchema | None:
    """How its input is read. None for a knowledge base of graphs."""
    return Form.of(snapshot).reading


def own_kinds(snapshot: Snapshot) -> tuple[str, ...]:
    """Those by which related tables hold a row's children."""
    return schema.options.own_kinds if (schema := schema_of(snapshot)) else ()


def labels_of(snapshot: Snapshot) -> tuple[str, ...]:
    head, definition = snapshot.head, Definition.of(snapshot)
    otherwise = [head.rows.otherwise] if head.rows and head.rows.otherwise else []
    return tuple(sorted({*head.named_labels(), *otherwise, *(definition.labels if definition else ())}))


def as_task(batch: Batch, head: RowsHead, labels: tuple[str, ...], header: Header, digest: str = "") -> TaskArrays:
    """With its rows sorted by id. Labels of other rows are left out."""
    order = np.arange(len(batch.ids), dtype=np.int32) if batch.ids.is_sorted() else arrays.sorting(batch.ids)
    batch = batch if (order[1:] > order[:-1]).all() else batch.with_rows(order)
    row = arrays.locate(batch.stated.ids, batch.ids)
    at = last_for_each_date(row, batch.stated.since)
    given, row = batch.stated.take(at := at[row[at] != NONE]), row[at]
    given = DatedLabels(given.ids, labels, given.among(labels), given.since)

    known, since = np.full(len(order), NONE, np.int16), np.full(len(order), UNDATED)
    latest = np.argsort(
        np.where(given.since == UNDATED, batch.time[row] + (head.delay or 0), given.since), kind="stable"
    )
    known[row[latest]], since[row[latest]] = given.label[latest], given.since[latest]
    data = RowData(batch.time, batch.rows.links, batch.related, given, head.delay, head.otherwise)
    task = TaskArrays(
        header.id or "", header, digest, batch.ids, arrays.inverse(order), labels, known, None, (), NO_EDGES
    )
    return dataclasses.replace(task, columns=batch.rows.columns, since=since, row_data=data)


def rebuilt(definition: Definition, batches: Sequence[Batch], pins: Pins, head: RowsHead) -> Changed:
    """The states, from nothing."""
    task = as_task(pins.added_to(Batch.joined(batches), head.delay), head, definition.labels, Header())
    events = Events.of(task, definition.labels).split(head.clock)[0]
    return advanced(definition, events._replace(related=definition.covered(events.related)), None)


def advanced(definition: Definition, events: Events, read: ReadStates | None) -> Changed:
    histories = definition.histories
    return histories.advance(events, read or MemoryStates(histories.widths).read, np.empty(0, np.intp)).changed
