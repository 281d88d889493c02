"""The result of a task of rows, from new answers and stored ones."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from relax_core.ingest.values.reading import counted
from relax_core.knowledge.models import judging
from relax_core.knowledge.rows import events, index
from relax_core.knowledge.rows.arrival import Arrival
from relax_core.knowledge.rows.batch import Answers, Batch
from relax_core.knowledge.rows.definition import Form
from relax_core.knowledge.rows.index import Statements
from relax_core.knowledge.rows.learning import Scored
from relax_core.learn.inputs.evidence import gather_evidence
from relax_core.learn.inputs.memory import Memory
from relax_core.learn.solving import result_of
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.result import ResultArrays

_KEPT_OUT = "the new model needs other histories, and {}, so it was not kept."
_CORRECTED = "it has come before, and a later task has changed {} of it. To state those again, replace it."
_NEW_COLUMNS = "stored rows keep the columns that they came with, so only new rows have {}."
_ADD_UP = "the table {!r} now has several rows for one {}, so its rows add up, and no longer replace the stored ones."


def result(arrival: Arrival, scored: Scored) -> ResultArrays:
    """`score` gives a stored row its first answer. `label` gives a row its known label, if it has one."""
    task, labels, solution, only_scores = (
        arrival.task,
        arrival.labels,
        scored.solution,
        arrival.task.header.options.score,
    )
    if scored.fit:
        answers = scored.fit.answers(arrival)
    else:
        answers = Answers.joined([scored.answers, *(block.answers.take(at) for _, block, at in arrival.found)], labels)
        answers = answers.take(arrays.inverse(np.append(arrival.unseen, index.positions(arrival.found))))
        answers = answers if only_scores else answers.with_known(_known(arrival))
        if not len(arrival.unseen) and len({block.summary.model for _, block, _ in arrival.found}) == 1:
            first = arrival.found[0].block
            solution = solution._replace(model=first.summary.model or "", threshold=first.summary.threshold)
            solution = solution._replace(calibrated=first.source.calibrated)
    notes = (*task.notes, *solution.notes, *_notes(arrival, scored))
    solution = solution._replace(probabilities=answers.probabilities, label=answers.label, notes=notes, margins={})
    task = dataclasses.replace(task, labels=labels, known=np.where(answers.known, answers.label, np.int16(NONE)))
    memory = Memory(labels, arrival.snapshot.head.tasks)
    found = result_of(task, memory, gather_evidence(task, memory), solution)
    return dataclasses.replace(found, late=answers.late, flagged=answers.flagged if only_scores else None)


def _known(arrival: Arrival) -> Array:
    stored = events.statements(arrival.snapshot, np.sort(arrival.keys), arrival.labels)
    stated = Statements.joined(stored, Statements.arriving(arrival.answered, arrival.labels))
    return events.known_labels(arrival.head, arrival.labels, arrival.keys, Batch.of(arrival.task).time, stated)[0]


def notes_on(repeated: int, late: int) -> list[str]:
    notes = [f"it repeats the first answer for {counted(repeated, 'stored row')}."] if repeated else []
    if late:
        notes.append(f"{counted(late, 'row')} came late, after a later event of the same entity, and saw that event.")
    return notes


def _notes(arrival: Arrival, scored: Scored) -> list[str]:
    repeated = (len(arrival.keys) - len(arrival.unseen)) * arrival.task.header.options.score
    notes = notes_on(repeated, int(scored.answers.late.sum()))
    if old := int((~arrival.counted).sum()):
        notes.append(f"it does not count {counted(old, 'row')} from before the window, or from a forgotten time.")
    if arrival.corrected:
        notes.append(_CORRECTED.format(counted(arrival.corrected, "label")))
    notes += _form_notes(arrival)
    if (judged := scored.judged) and arrival.task.header.learn:
        if not judged.is_kept:
            notes.append(_KEPT_OUT.format(judged.trial.rejected or "another is held"))
        elif judged.trial.rejected:
            notes.append(judging.KEPT_OUT.format(judged.model.name, judged.trial.rejected))
    return notes


def _form_notes(arrival: Arrival) -> Iterator[str]:
    before, after = Form.of(arrival.snapshot), arrival.form
    if arrival.found and (new := sorted(after.types[""].keys() - before.types.get("", {}).keys())):
        yield _NEW_COLUMNS.format(f"{', '.join(new):.200}")
    for table, links in before.unique.items():
        if links and not after.unique[table]:
            yield _ADD_UP.format(table, links[0])
