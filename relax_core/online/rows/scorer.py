"""Answers requests of rows under one version of the head."""

import dataclasses
import itertools
from contextlib import suppress
from hashlib import blake2b
from typing import Any

from pydantic_core import to_json

from relax_core.errors import InputError
from relax_core.ingest.online.converting import plain_of
from relax_core.ingest.online.plain import PlainRow, PlainTask, Refusal
from relax_core.ingest.values.reading import counted, listed
from relax_core.knowledge.rows import results
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.online.rows.attempt import Attempt
from relax_core.online.rows.basis import Basis
from relax_core.online.rows.entries import as_arrays, batch_of, task_of
from relax_core.online.rows.seen import Unusual
from relax_core.online.scorer import AsTask, Body, Scorer, WouldWait, refusals
from relax_core.stores.base import Store
from relax_core.task.result import ResultArrays
from relax_core.task.schema import Header, Summary
from relax_core.task.task import TaskArrays

MOST_ROWS = 1000  # with related rows and labels. More would keep Redis from others for too long
_MOST_AT_ONCE = 16
# A request that other scorers of its entities overtake so often keeps its score, so that it never waits for them.
_STRICT_TRIES = 3
_NO_SUCH_ROW = "it labels {} that no stored row has. Such a label counts only if its row comes later."


class RowScorer(Scorer):
    def __init__(self, snapshot: Snapshot, earlier: Scorer | None) -> None:
        super().__init__(snapshot, snapshot.of_rows.epoch)
        self._basis: Basis = Basis(snapshot, earlier._basis if isinstance(earlier, RowScorer) else None)
        threshold = self._basis.model.threshold
        self._threshold = {"threshold": vars(threshold)} if threshold else {}

    def prepare(self, store: Store) -> None:
        self._basis.stored.complete(self.snapshot.records._replace(store=store))

    def warm_up(self) -> None:
        basis = self._basis
        row = PlainRow("", basis.head.clock + 1, dict.fromkeys(basis.kinds[""], ""), {})
        Attempt(self, basis, PlainTask(Header(), [row], {}, [], [], []), at_once=False)

    def score(self, body: Body, learn: bool, at_once: bool) -> dict[str, Any] | AsTask:
        if not (task := self._basis.reader.read(self.snapshot.kb, body, at_once, learn)):
            raise WouldWait
        task = self._with_known_labels(task) if task.labels else task
        if task.refused and not task.size:
            raise task.refused[0].error
        if at_once and task.size > _MOST_AT_ONCE:
            raise WouldWait
        if attempt := self._answered(task, at_once, whole=False):
            return self._result(task, attempt)
        if at_once:
            raise WouldWait
        return self._as_task(task)

    def score_task(self, task: TaskArrays) -> ResultArrays | None:
        basis, plain = self._basis, plain_of(task)
        if not (set(task.labels) <= set(basis.labels) and basis.fits(task)):
            return None
        if not (attempt := self._answered(plain, at_once=False, whole=True)):
            return None
        summary = Summary.model_validate(self._result(plain, attempt) | {"id": task.id})
        found = [answer for row in task.ids.to_list() if (answer := attempt.subjects[row].answer)]
        labels, p, label, known, late, flagged = as_arrays(found, basis.labels)
        calibrated = any(answer.confidence is not None for answer in found)
        return ResultArrays(
            summary, task.ids, task.order, labels, label, known, p, calibrated, late=late, flagged=flagged
        )

    def _answered(self, task: PlainTask, at_once: bool, whole: bool) -> Attempt | None:
        """None if it is unusual. It is refused if every row is; or, if it is to be taken `whole`, if any is."""
        if not 0 < task.size <= MOST_ROWS or self._is_unusual(task):
            return None
        with suppress(Unusual):
            for tries in itertools.count():
                attempt = Attempt(self, self._basis, task, at_once)
                if attempt.refused and (whole or (len(attempt.refused) == len(attempt.subjects) and not task.related)):
                    raise next(iter(attempt.refused.values())).error
                if not task.header.learn or attempt.remember(strictly=tries < _STRICT_TRIES):
                    return attempt
        return None

    def _with_known_labels(self, task: PlainTask) -> PlainTask:
        """A slip in one request must not teach a new label to every later model."""
        labels = (*self._basis.labels, None)
        if all(each.label in labels for each in task.labels):
            return task
        refused = [
            Refusal(
                f"the label of {each.id!r:.200}",
                InputError(
                    f"{self.snapshot.kb!r} has the labels {listed(self._basis.labels)}, and not {each.label!r:.60}.",
                    "A new label has to come through {label}.",
                ),
            )
            for each in task.labels
            if each.label not in labels
        ]
        return task._replace(labels=[e for e in task.labels if e.label in labels], refused=[*task.refused, *refused])

    def _is_unusual(self, task: PlainTask) -> bool:
        basis, header = self._basis, task.header
        if header.time or header.labels or header.options.rank or header.options.top:
            return True
        rows = [(name, row) for name, table in (("", task.rows), *task.related.items()) for row in table]
        if any(row.time is not None and row.time < basis.start for _, row in rows):
            return True
        if not basis.erased:
            return False
        own_kinds = basis.schema.options.own_kinds
        texts = [text for name, row in rows for text in basis.erased.texts_of(row, basis.kinds[name], own_kinds)]
        return basis.erased.may_have([*texts, *(each.id for each in task.labels)])

    def _as_task(self, task: PlainTask) -> AsTask:
        digest = blake2b(to_json(task[1:4]), digest_size=16).hexdigest()
        header = task.header.model_copy(update={"id": task.header.id or digest[:20]})
        found = task_of(
            batch_of(self._basis.schema, task.rows, task.related), task.labels, self._basis.head, header, digest
        )
        return AsTask(dataclasses.replace(found, notes=tuple(task.notes)), task.refused)

    def _result(self, task: PlainTask, attempt: Attempt) -> dict[str, Any]:
        header, head = task.header, self.snapshot.head
        subjects = [attempt.subjects[row.id] for row in task.rows if row.id not in attempt.refused]
        model, threshold, nodes = self._basis.listed.name, self._threshold, []
        if subjects and not attempt.new and len(models := {e.answer.model for e in subjects if e.answer}) == 1:
            model = models.pop() or ""
            if first := subjects[0].summary:
                threshold = {"threshold": vars(first.threshold)} if first.threshold else {}
        for subject in subjects:
            assert subject.answer
            _, label, known, confidence, probabilities, flagged, late = subject.answer
            node = {"id": subject.id, "label": label, "known": known, "confidence": confidence}
            nodes.append(
                node | {"probabilities": probabilities, **({"flagged": flagged} if threshold else {}), "late": late}
            )
        late_rows = sum(each.answer.late for each in attempt.new if each.answer)
        notes = [*task.notes, *results.notes_on(len(subjects) - len(attempt.new), late_rows)]
        if task.labels and (unseen := sum(each.row is None for each in attempt.subjects.values())):
            notes.append(_NO_SUCH_ROW.format(counted(unseen, "id")))
        return {
            "id": header.id or blake2b(to_json(task[1:4]), digest_size=10).hexdigest(),
            "method": "auto",
            "iterations": 0,
            "converged": True,
            "kb": {"name": self.snapshot.kb, "tasks": head.tasks},
            **({"meta": header.meta} if header.meta is not None else {}),
            **({"notes": notes} if notes else {}),
            **({"model": model} if model else {}),
            **threshold,
            "nodes": nodes,
            **refusals([*task.refused, *attempt.refused.values()]),
        }
