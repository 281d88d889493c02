"""One try at a request of rows: read the logs, answer, and append unless another scorer has come between."""

import time
from collections.abc import Iterable, Sequence

import numpy as np

from relax_core.errors import InputError
from relax_core.features.histories.single import Asked, Entity, Event, as_words
from relax_core.ingest.online.plain import PlainLabel, PlainRow, PlainTask, Refusal
from relax_core.learn.inputs.evidence import best_label
from relax_core.online.rows.basis import Basis
from relax_core.online.rows.entities import History, log_key
from relax_core.online.rows.entries import Answer, Entry
from relax_core.online.rows.seen import Places, Subject, label_changes, subjects_of
from relax_core.online.scorer import Scorer
from relax_core.stores.journal import Write
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.keys import key_of


class Attempt:
    def __init__(self, scorer: Scorer, basis: Basis, task: PlainTask, at_once: bool) -> None:
        self._scorer, self._basis, self._task, self._at_once = scorer, basis, task, at_once
        self._histories: dict[Entity, History] = {}
        self._own: dict[Entity, bytes] = {}  # the request's events
        self._related: dict[str, list[PlainRow]] = {}
        self._writes: list[Write] = []
        self.subjects = subjects_of(basis, task)
        self.refused: dict[str, Refusal] = {}
        self.new: list[Subject] = []

        places = Places(basis, task) if task.related else None
        keys = {row.id: self._keys("", row) for row in task.rows if not self.subjects[row.id].row}
        asked = {row.id: basis.histories.asked(row, keys[row.id]) for row in task.rows if row.id in keys}
        logs = self._read(
            {entity for each in asked.values() for entity in each.entities if entity},
            [*(each.log_key for each in self.subjects.values()), *(places.rows if places else ())],
        )
        for subject, log in zip(self.subjects.values(), logs, strict=False):
            subject.read(basis, log)
        for row in task.rows:
            self._take_row(row)
        for name, rows, write in places.unseen(logs[len(self.subjects) :]) if places else ():
            self._related.setdefault(name, []).extend(rows)
            self._writes.append(write)
            for row in rows:
                self._add(basis.histories.of_row(name, row, self._keys(name, row)))
        self._take_labels(keys, asked)
        if self.new:
            self._answer([asked[each.id] for each in self.new])

    def remember(self, strictly: bool) -> bool:
        """False if it has to be tried again. Unless `strictly`, that is so only if a row or a label has changed."""
        changed = [each for each in self.subjects.values() if each.is_new or each.new_labels]
        if not (changed or self._related):
            self._basis.snapshot.store.acknowledge()  # An earlier try may have ended before its entry was safe.
            return True
        writes, before = [*self._writes, *(each.write(self._basis.snapshot.head.joined) for each in changed)], None
        for entity, own in self._own.items():
            if not (strictly and self.new and (history := self._histories.get(entity))):
                writes.append(Write(log_key(entity), own))
            elif history.is_long:
                writes.append(history.checkpoint(self._waiting, self._clock, own))
                before = history.next if before is None else min(before, history.next)
            else:
                writes.append(history.extended(own))
        entry = Entry(
            time.time_ns(),
            [each.row for each in self.new if each.row],
            [each.answer for each in self.new if each.answer],
            self._related,
            [PlainLabel(each.id, *stated) for each in changed for stated in each.new_labels],
            self._task.notes,
        )
        return bool(self._scorer.append(entry.to_bytes(), writes, entry.size, self._clock, before))

    def _keys(self, table: str, row: PlainRow) -> dict[str, int]:
        kinds = self._basis.kinds[table]
        return {link: key_of(f"{kinds[link]}:{value}") for link, value in row.links.items() if link in kinds}

    def _read(self, entities: Iterable[Entity], others: Sequence[bytes] = ()) -> list[bytes]:
        """Returns the other keys' logs."""
        basis, entities = self._basis, list(entities)
        sought = [basis.states.sought(basis.histories.parts[part], key) for part, key in entities]
        found = self._scorer.read([*map(log_key, entities), *others], sought)
        for entity, log, piece in zip(entities, found.logs, found.pages, strict=False):
            self._histories[entity] = History(basis, entity, log, piece)
        if others:
            self._clock = (
                max(basis.head.clock, found.clock) if found.last > basis.snapshot.head.joined else basis.head.clock
            )
        return found.logs[len(entities) :]

    def _add(self, events: Iterable[Event]) -> None:
        for words, entities in events:
            for entity in entities:
                self._own[entity] = self._own.get(entity, b"") + words

    def _take_row(self, row: PlainRow) -> None:
        if (subject := self.subjects[row.id]).row is None:
            subject.row, subject.is_new = row, True
            self.new.append(subject)
            return
        try:
            subject.check_same(row)
        except InputError as error:
            self.refused[row.id] = Refusal(f"the row {row.id!r:.200}", error)

    def _take_labels(self, keys: dict[str, dict[str, int]], asked: dict[str, Asked]) -> None:
        """Also adds the events of the new rows."""
        basis, histories, labelled = self._basis, self._basis.histories, []
        # Of two for one row and date, the later in the list of labels stands, as in a task.
        for (row_id, since), label in {e[:2]: e.label for e in sorted(self._task.labels, key=_by_label)}.items():
            if row_id not in self.refused:
                self.subjects[row_id].state(basis, (since, label))
        for subject in self.subjects.values():
            if subject.row and subject.is_new:
                self._add(histories.of_row("", subject.row, keys[subject.id], asked[subject.id]))
            if subject.row and (subject.new_labels or (subject.is_new and subject.stated)):
                labelled.append(subject)
            elif subject.is_new:
                for due, counted_at, code, count in basis.unlabelled:
                    now = asked[subject.id].time
                    self._add(histories.of_label(keys[subject.id], now + due, now + counted_at, code, count))
        for subject, change in label_changes(basis, labelled) if labelled else ():
            assert subject.row
            self._add(histories.of_label(self._keys("", subject.row), *change))

    def _answer(self, asked: list[Asked]) -> None:
        basis, stored = self._basis, self._clock
        self._clock = max(stored, *(each.time for each in asked))
        self._waiting = basis.waiting(self._clock, self._at_once)
        own = {entity: as_words(words) for entity, words in self._own.items()}
        values, late = (
            np.empty((len(asked), len(basis.definition.histories.features)), np.float32),
            [False] * len(asked),
        )
        for k in sorted(range(len(asked)), key=lambda k: asked[k].time):
            before = asked[k].time - 1
            states = self._states({e for e in asked[k].entities if e}, max(stored, before), own, before)
            if further := {e for each in states.items() for e in basis.histories.partners_of(*each)} - states.keys():
                states |= self._states(further, max(stored, before), own, before)
            late[k] = basis.histories.read(asked[k], states, values[k : k + 1])
        self._set_answers(basis.predictor.probabilities([each.row for each in self.new if each.row], values), late)

    def _states(
        self, entities: set[Entity], until: int, own: dict[Entity, Array], own_until: int
    ) -> dict[Entity, Array]:
        if unread := entities - self._histories.keys():
            self._read(unread)
        for entity in entities:
            self._histories[entity].advance(self._waiting, until, own.get(entity), own_until)
        return {entity: self._histories[entity].state for entity in entities}

    def _set_answers(self, probabilities: Array, late: list[bool]) -> None:
        basis, model = self._basis, self._basis.model
        flags = model.threshold.flags(probabilities, model.labels) if model.threshold else None
        flagged = [None] * len(late) if flags is None else flags.tolist()
        for k, (subject, best) in enumerate(zip(self.new, best_label(probabilities).tolist(), strict=True)):
            shares = dict.fromkeys(basis.labels, 0.0) | dict(
                zip(model.labels, arrays.shortest(probabilities[k]), strict=True)
            )
            label = None if best == NONE else model.labels[best]
            confidence = shares[label] if label is not None and model.decision.calibrated else None
            subject.answer = Answer(basis.listed.name, label, False, confidence, shares, flagged[k], late[k])


def _by_label(stated: PlainLabel) -> str:
    return stated.label or ""
