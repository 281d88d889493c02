"""Reads what a knowledge base holds about one task, leaving out that task's own contribution."""

import itertools
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from relax_core.errors import InputError, TaskConflict
from relax_core.ingest.frames.markers import check_doubtful
from relax_core.knowledge.models.choosing import choose, choose_to_score, without_model
from relax_core.knowledge.models.known_rows import Repeated, what_is_new
from relax_core.knowledge.reading import erased, examples, known, periods
from relax_core.knowledge.reading.borrowing import borrow
from relax_core.knowledge.reading.counts import read_counts
from relax_core.knowledge.reading.graph import CurrentGraph, current_graph
from relax_core.knowledge.reading.known import Given
from relax_core.knowledge.reading.periods import Correction
from relax_core.knowledge.reading.status import TaskStatus, status_of
from relax_core.knowledge.stored import inputs, rows
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.head import NANOSECONDS
from relax_core.knowledge.stored.inputs import Role
from relax_core.knowledge.stored.keys import Keys, distinct_keys, shared_key
from relax_core.knowledge.stored.rows import OLDEST, PIN, Entry
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import A, C
from relax_core.knowledge.table.reading import whole
from relax_core.labels import NOW
from relax_core.learn.inputs.memory import Memory, keeps_examples
from relax_core.learn.inputs.model import Start
from relax_core.task import limits
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import DatedLabels
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays
from relax_core.task.times import moment

# A task is solved without the tasks after its time, unless they have more nodes and edges than this, and than
# so many times its own. Leaving them out takes about as long as adding them did.
_MOST_LATER, _TIMES_ITS_SIZE, _MOST_LATER_TASKS = 5_000_000, 100, 5000


class Recalled(NamedTuple):
    """All that is read for a task. By the end of its solve, the snapshot's records may be gone."""

    memory: Memory | None  # None for a period whose stored result stands, or that is skipped
    snapshot: Snapshot
    status: TaskStatus
    keys: Keys  # of the status's task
    previous: Contribution | None  # the one that has its id
    news: DatedLabels | None = None  # its absent labels that the knowledge base lacks
    notes: tuple[str, ...] = ()
    correction: Correction | None = None  # of a skipped period
    # A period's stamp tells which pins it may have missed, and those include any set during the solve.
    stamp: int | None = None
    graph: CurrentGraph | None = None  # if the task is the current graph's tasks, merged
    extends_graph: bool = False  # whatever its size
    first_answer: ResultArrays | None = None  # of a task that is scored again
    repeated: Repeated | None = None  # its rows with no time that the current graph has already

    @property
    def size(self) -> int:
        """By which its role is decided."""
        return 0 if self.extends_graph else self.status.task.size

    def role(self) -> Role:
        return _role(self.snapshot, self.status.task, self.size, self.previous)

    def only_named(self) -> Array:
        """The nodes that are to keep what the knowledge base has of them, since a small task only links to them."""
        task, past = self.status.task, self.memory.past if self.memory else None
        count = len(task.ids)
        if self.memory and self.memory.start:
            return self.memory.start.only_named(task) | (self.repeated.idle if self.repeated else False)
        if not (past and self.role() == "small"):  # `classic` reads no `past`, and counts every node.
            return np.zeros(count, bool)
        found: Array = task.only_in_edges() & ((past.seen[:count] > 0) | (past.latest_known[:count] != NONE))
        return found


def recall(snapshot: Snapshot, task: TaskArrays, *, replace: bool = False, arrived: int = NOW) -> Recalled:
    """For a task that has come. A period may need no solving. For `arrived`, see `status_of`."""
    _check_kind(snapshot, task)
    found = status_of(snapshot, task, arrived)
    task = found.task
    if periods.is_skipped(found, replace):
        correction = periods.correction(snapshot, found)
        return Recalled(None, snapshot, found, Keys.of(task.ids[:0]), None, correction=correction)
    previous, notes = _previous(snapshot, found), tuple[str, ...]()
    if previous and task.header.options.score and not (replace or task.is_period):
        if not task.has_content(previous.digest):
            if task.header.learn:
                raise TaskConflict.about(task.id)
        elif first := _first_answer(snapshot, previous):
            return Recalled(None, snapshot, found, previous.keys, previous, first_answer=first)
    if previous and task.is_period and not replace:
        if periods.stands(snapshot, found, previous):
            return Recalled(None, snapshot, found, previous.keys, previous)
        notes = periods.check_whole(previous, task) if task.header.learn else ()
    return _recalled(snapshot, found, previous, replace=replace, notes=notes)


def _first_answer(snapshot: Snapshot, previous: Contribution) -> ResultArrays | None:
    """That of a task which `label` learned is kept only while it is in the current graph."""
    if previous.answer:
        return previous.answer.result
    kept = inputs.at(snapshot, (previous.time, previous.stamp))
    return next(inputs.read(snapshot, [kept]))[1] if kept else None


def recall_to_solve(snapshot: Snapshot, task: TaskArrays, naming: bool = False) -> Recalled:
    """With a memory, whatever is stored of the task. `naming` also reads the ids of borrowed nodes, to explain."""
    _check_kind(snapshot, task)
    found = status_of(snapshot, task)
    return _recalled(snapshot, found, _previous(snapshot, found), naming=naming)


def recall_graph(snapshot: Snapshot, naming: bool = False, graph: CurrentGraph | None = None) -> tuple[Recalled, bool]:
    """The current graph with every pin so far, and whether its contributions must stay as they are.

    They must if it has small tasks; if a pin is later than the task, or later tasks would learn from their future;
    and for a ranking, whose examples show how nodes looked before their verdicts.
    A caller that has read the `graph` passes it.
    """
    if snapshot.head.rows:
        raise InputError(
            f"{snapshot.kb!r} holds rows, which keep their first scores. `relax kb train` fits a new model."
        )
    graph, head = graph or current_graph(snapshot), snapshot.head
    task = graph.task
    if is_late := task.time is not None and task.time < head.pinned_at:
        task = task.changed(time=moment(head.pinned_at))
    # An erasure may have begun, and not have reached the inputs yet.
    committed = np.array(graph.stamps) // NANOSECONDS
    if [member.kept for member in graph.members] == [head.latest]:
        found = status_of(snapshot, task, arrived=int(committed[0]))
        recalled = _recalled(snapshot, found, _previous(snapshot, found), naming=naming, fit=True)
        return recalled, is_late or task.is_period or task.header.options.rank is not None

    stated = graph.stated
    if head.erased_at:
        gone = erased.erased_since(snapshot, task.ids, committed[graph.source])
        stated = np.delete(np.full(len(task.given()), stated), np.flatnonzero(gone[task.known != NONE]))
        task = erased.without_mentions(snapshot, task.keeping(~gone) if gone.any() else task)
    others = snapshot.without(snapshot.each(inputs.entries(snapshot, [member.kept for member in graph.members])))
    keys, absent = Keys.of(task.ids), Keys.of(task.absent.ids) if task.absent else None
    memory = _memory(others, task, keys, absent, stated, naming=naming)
    return Recalled(memory, snapshot, TaskStatus(task), keys, None, graph=graph), True


def _check_kind(snapshot: Snapshot, task: TaskArrays) -> None:
    head, given = snapshot.head, "rows with no time" if task.is_untimed_rows else "a graph"
    if head.rows and not task.is_of_timed_rows:
        cause = f"{snapshot.kb!r} holds timed rows, and this task is {given}."
        raise InputError(cause, "Pass {rows} and {time_column}, or name another with {kb}.")
    if head.tasks and not head.rows and (task.is_of_timed_rows or head.untimed_rows != task.is_untimed_rows):
        raise holds_other(snapshot, "timed rows" if task.is_of_timed_rows else given)


def holds_other(snapshot: Snapshot, given: str) -> InputError:
    held = "rows with no time" if snapshot.head.untimed_rows else "graphs"
    return InputError(f"{snapshot.kb!r} holds {held}, and this task is {given}.", "Name another with {kb}.")


def _role(snapshot: Snapshot, task: TaskArrays, size: int, previous: Contribution | None) -> Role:
    position = NOW if task.time is None else task.time, NOW
    return inputs.role_of(snapshot, position, size, previous.stamp if previous else None)


def _previous(snapshot: Snapshot, found: TaskStatus) -> Contribution | None:
    previous = None if found.record is None else snapshot.contribution(found.record)
    if previous and previous.task_id != found.task.id:
        raise shared_key(found.task.id)
    return previous


def _recalled(
    snapshot: Snapshot,
    found: TaskStatus,
    previous: Contribution | None,
    *,
    replace: bool = False,
    naming: bool = False,
    fit: bool = False,
    notes: tuple[str, ...] = (),
) -> Recalled:
    task, own = found.task, [(found.record, previous)] if previous and found.record is not None else []
    stamp = snapshot.head.next_stamp() if task.is_period else None
    later, of_later = _later(snapshot, task, found.record)
    others = snapshot.without(itertools.chain(own, snapshot.each(later))) if own or later else snapshot
    keys, absent = distinct_keys(task.ids), Keys.of(task.absent.ids) if task.absent else None
    # A stored task that only comes again states nothing anew.
    is_repeated = previous and not replace and task.has_content(previous.digest)
    time = previous.time if previous and is_repeated else NOW if task.time is None else task.time
    news = task.absent.take(known.news(others, task.absent, absent, time)) if task.absent and absent else None
    if task.header.options.score and not fit:
        chosen = choose_to_score(others, task, keys.key, _labels(others, task.time), previous)
    elif snapshot.head.models and not fit:
        extends_graph = _role(snapshot, task, task.size, previous) == "small"
        chosen = choose(others, task, keys.key, _labels(others, task.time), previous, extends_graph)
    else:
        chosen = without_model(snapshot, task)
    check_doubtful(task := chosen.task, snapshot.head.named_labels())
    repeated = None
    if chosen.start and task.is_untimed_rows:  # A row that is to be explained needs its columns and edges.
        task, repeated = what_is_new(others, task, keys.key, chosen.start, chosen.descriptions, once=not naming)
    if later and not (task.is_period or task.labels or _labels(others, task.time)):
        raise InputError(
            f"the task has no labels of its own, and all that {snapshot.kb!r} has learned is from after its time. "
            "A task with no date has the time at which it was learned, so date all tasks or none."
        )
    memory = _memory(others, task, keys, absent, time, naming, chosen.start)
    found, notes = found._replace(task=task), (*notes, *chosen.notes, *of_later)
    return Recalled(
        memory,
        snapshot,
        found,
        keys,
        previous,
        news,
        notes,
        stamp=stamp,
        extends_graph=chosen.extends_graph,
        repeated=repeated,
    )


def _later(snapshot: Snapshot, task: TaskArrays, own: int | None) -> tuple[list[Entry], tuple[str, ...]]:
    """The tasks after its time that are to be left out, and what to say of them."""
    if task.time is None:
        return [], ()
    found = snapshot.table.rows(whole(OLDEST, task.time + 1), _MOST_LATER_TASKS + 1)
    later = [entry for entry in rows.entries(found) if entry.record != own]
    if len(later) > _MOST_LATER_TASKS or sum(e.size for e in later) > max(_MOST_LATER, _TIMES_ITS_SIZE * task.size):
        return [], (
            "the knowledge base holds later tasks, too many to leave out, so their edges and counts were used.",
        )
    return later, ("it was solved again, without the later tasks that the knowledge base holds.",) * bool(own and later)


def check_label_count(name: str, stored: Collection[str], more: Iterable[str]) -> None:
    """Refuse labels that would take a knowledge base past the limit. Every later task has to choose among them."""
    if (new := set(more) - set(stored)) and len(stored) + len(new) > limits.LABELS:
        raise InputError(
            f"{name!r} has {len(stored):,} labels, and {len(new):,} more ({min(new)!r:.60}, ...) would pass the "
            f"limit of {limits.LABELS:,}. Check that they are labels and not ids, or use another knowledge base."
        )


def _choices(snapshot: Snapshot, task: TaskArrays) -> tuple[str, ...]:
    remembered = _labels(snapshot, task.time)
    labels = task.choices(remembered)
    if task.header.learn or task.header.labels is None:
        check_label_count(snapshot.kb, remembered, task.labels)
    if len(labels) > limits.LABELS:  # An earlier release let a knowledge base pass the limit.
        cause = f"{task.kb!r} has {len(labels):,} labels, over the limit of {limits.LABELS:,}."
        raise InputError(cause, "Forget the tasks that brought them, or list this task's own with {labels}.")
    limits.check_shape(len(task.ids), len(labels))
    return labels


def _memory(
    snapshot: Snapshot,
    task: TaskArrays,
    keys: Keys,
    absent: Keys | None,
    time: int | Array,
    naming: bool,
    start: Start | None = None,
) -> Memory:
    labels, tasks, options = _choices(snapshot, task), snapshot.head.tasks, task.header.options
    if not (start or (labels and (tasks or _labels(snapshot, task.time)))):
        return Memory(labels, tasks)

    is_dated, reads_examples = (
        task.is_period or task.since is not None,
        options.method == "auto" and not start and keeps_examples(task),
    )
    given = Given.of(task, keys, absent, labels, time) if is_dated or reads_examples or snapshot.head.pins else None
    if start:
        found = known.known_of(snapshot, task, keys.key, given, labels, np.ones(len(task.ids), bool))
        return Memory(labels, tasks, found.pin, once_known=found.label, lost_pins=found.lost.sum(), start=start)
    if options.method == "classic":
        counts = read_counts(snapshot, task.ids, keys, labels, keys.key[:0], task.edges)
        # Its equations use no past known label. One matters only to a ranking, or against a pin.
        if not ((needs_known := bool(options.rank is not None or snapshot.head.pins)) or given):
            return Memory(labels, tasks, None, counts.final, counts.pairs)
        candidates = counts.ever_known & needs_known
        found = known.known_of(snapshot, task, keys.key, given, labels, candidates)
        return Memory(
            labels, tasks, found.pin, counts.final, counts.pairs, once_known=found.label, lost_pins=found.lost.sum()
        )
    found, past = borrow(snapshot, task, keys, given, labels, naming)
    past_examples = examples.gather(snapshot, task, keys, given, labels) if given and reads_examples else None
    return Memory(
        labels, tasks, found.pin, past=past, once_known=found.label, examples=past_examples, lost_pins=found.lost.sum()
    )


def _labels(snapshot: Snapshot, time: int | None) -> list[str]:
    """Those of the knowledge base, but for any that only later pins have brought."""
    head = snapshot.head
    if time is None or time >= head.pinned_at or not head.pins:
        return head.named_labels()
    pins = snapshot.table.everything(PIN)
    later = np.bincount(pins[-pins[:, A] > time, C], minlength=len(head.labels) + 1)[1:]
    return sorted(
        label for label, all_of, late in zip(head.labels, head.mentions, later, strict=True) if label and all_of > late
    )
