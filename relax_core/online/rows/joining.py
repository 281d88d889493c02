"""Turns a run of entries of rows into one task of the knowledge base."""

import itertools
import logging
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from relax_core.ingest.online.plain import PlainRow
from relax_core.knowledge.models import storage
from relax_core.knowledge.reading.erased_rows import keep_out
from relax_core.knowledge.rows import blocks, editing, index, learning
from relax_core.knowledge.rows.arrival import Arrival
from relax_core.knowledge.rows.learning import Scored
from relax_core.knowledge.rows.reading import labels_of, schema_of
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.head import NANOSECONDS
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import BLOCK
from relax_core.knowledge.table.pages import A
from relax_core.learn.inputs.solution import Solution
from relax_core.online.rows.entries import Entry, as_arrays, batch_of, task_of
from relax_core.task.schema import Header, KnowledgeUsed, Options, Summary
from relax_core.task.times import moment

_log = logging.getLogger("relax.store")
_SMALL_BLOCK = 512


def plan(draft: Draft, stored: Sequence[bytes]) -> int:
    """Takes in the entries up to the first that another model has answered, and returns their number."""
    snapshot, entries = draft.snapshot, _of_one_model(stored)
    if not (schema := schema_of(snapshot)):
        _log.warning("%r lost all its rows while some were being scored, so those are not kept.", snapshot.kb)
        return len(entries)
    rows, related = [row for entry in entries for row in entry.rows], dict[str, list[PlainRow]]()
    for name, table in itertools.chain.from_iterable(entry.related.items() for entry in entries):
        related.setdefault(name, []).extend(table)
    first = dict(zip((row.id for row in rows), (each for entry in entries for each in entry.answers), strict=True))
    labels = {each[:2]: each for entry in entries for each in entry.labels}  # The last for each row and date holds.

    batch = batch_of(schema, rows, related)
    batch = batch.keeping(~editing.has_rows(snapshot, Keys.of(batch.ids).key))  # A file may have come between.
    name = f"scored-{moment(entries[0].made // NANOSECONDS):%Y%m%dT%H%M%S}-{snapshot.head.joined + 1}"
    header, digest = Header(id=name, kb=snapshot.kb, options=Options(score=True)), blake2b(stored[0], digest_size=16)
    task, _ = keep_out(snapshot, task_of(batch, list(labels.values()), snapshot.of_rows, header, digest.hexdigest()))
    arrival = Arrival.of(snapshot, task, replace=False)

    model = next((answer.model for answer in first.values()), None)
    listed = next((each for each in snapshot.head.models if each.name == model), None)
    summary = Summary(
        id=name,
        method="auto",
        iterations=0,
        converged=True,
        kb=KnowledgeUsed(name=snapshot.kb, tasks=snapshot.head.tasks),
        notes=list(dict.fromkeys(note for entry in entries for note in entry.notes))[: blocks.MOST_NOTES],
        model=model,
        threshold=storage.read(snapshot, listed).model.threshold if listed else None,
    )
    labelled = tuple(
        sorted({*labels_of(snapshot), *(label for each in first.values() for label in each.probabilities)})
    )
    answers = as_arrays([first[row] for row in arrival.answered.ids.to_list()], labelled)
    calibrated = any(answer.confidence is not None for answer in first.values())
    solution = Solution(answers.probabilities, answers.label, answers.label, calibrated=calibrated)
    if planned := learning.planned(
        arrival, Scored(answers, solution, joined=True), summary, _to_extend(arrival, model)
    ):
        planned(draft)
    draft.set_rows(**{} if arrival.rewritten else {"epoch": snapshot.of_rows.epoch})
    return len(entries)


def _to_extend(arrival: Arrival, model: str | None) -> int | None:
    """The last join's block, while it is small. A quiet knowledge base would otherwise get a block for each row."""
    snapshot = arrival.snapshot
    records = index.rows_of(snapshot, BLOCK, np.array([-snapshot.head.clock]))[:, A].tolist()
    if len(records) != 1 or arrival.new.size >= _SMALL_BLOCK or arrival.rewritten:
        return None
    [last] = blocks.read(snapshot, records)
    is_alike = last.source.joined and not last.source.left and len({model, last.summary.model} - {None}) <= 1
    return int(records[0]) if is_alike and last.batch.size < _SMALL_BLOCK else None


def _of_one_model(stored: Sequence[bytes]) -> list[Entry]:
    entries, models = [], set[str | None]()
    for entry in map(Entry.from_bytes, stored):
        models.update(answer.model for answer in entry.answers[:1])
        if len(models) > 1:
            break
        entries.append(entry)
    return entries
