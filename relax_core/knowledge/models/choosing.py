"""Decides whether a stored model answers a task, and which."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from relax_core.errors import InputError, NotFound
from relax_core.ingest.schema import settled
from relax_core.knowledge.models import known_rows, states, storage
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.head import ListedModel
from relax_core.knowledge.stored.inputs import is_small
from relax_core.knowledge.stored.rows import ENDED, KEPT
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import KEY
from relax_core.knowledge.table.reading import ranges
from relax_core.learn.inputs.model import FEWEST_FOR_A_MODEL, Model, Start, described
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import TaskArrays

_LEAKS = "the model {} was not used, since it has learned from this task or from something after its time."
_UNSUITED = "the model {} was not used, since it was fitted with other `labels`, another `rank` or other views."


class Choice(NamedTuple):
    task: TaskArrays  # read as the model's was, if there is one
    start: Start | None = None  # None if the task is to be fitted
    notes: Sequence[str] = ()
    extends_graph: bool = False  # whatever its size
    descriptions: Sequence[str] = ()  # the model's, see InputOptions


def choose(
    snapshot: Snapshot,
    task: TaskArrays,
    keys: Array,
    labels: Sequence[str],
    previous: Contribution | None,
    extends_graph: bool,
) -> Choice:
    """`labels` are the knowledge base's, and `previous` is the task's own contribution.

    A period is always fitted: its edges are news of all its nodes, and not only of the new ones.
    """
    options, known, notes = task.header.options, _known(task), list[str]()
    may_be_a_column = any(table.guessed_label for table in task.raw)
    for listed in () if task.is_period or options.method != "auto" or options.verdicts else snapshot.head.answering():
        small = extends_graph or is_small(task.size, listed.size)
        is_missed = small and known < FEWEST_FOR_A_MODEL
        if _would_leak(listed, task, previous):
            notes += [_LEAKS.format(listed.name)] * is_missed
            continue
        # What extends the model's graph has labels enough only beside those that the model has learned from.
        enough = max(FEWEST_FOR_A_MODEL, listed.known / 2 if small or _may_add_nodes(task) else 0)
        if known >= enough and not may_be_a_column:
            break
        record = storage.read(snapshot, listed)
        read, of_columns = record.schema.read(task)
        if _known(read) >= enough:
            break
        if suits(record.model, options.rank, read.choices(labels)):
            start = Start(listed.name, record.model, states.read(snapshot, listed, keys))
            new = known_rows.only_naming(read, known_rows.old_entities(read, start))
            if not (small or _adds_nodes(new, start)):
                break
            if small or described(new).any():
                return _by_model(snapshot, read, keys, start, record, of_columns)
            # Without columns or priors, past edges serve as well as states, and the task's own then count in full.
            return Choice(settled(task), extends_graph=True)
        notes += [_UNSUITED.format(listed.name)] * is_missed
    return without_model(snapshot, task, notes[:1])


def may_use_a_model(task: TaskArrays, size: int) -> bool:
    """False if `choose` would pass over any model of a task up to that size."""
    if task.header.options.score or task.again or task.raw:
        return True
    may_extend = is_small(task.size, size) or _may_add_nodes(task)
    return not task.is_period and (may_extend or _known(task) < FEWEST_FOR_A_MODEL)


def choose_to_score(
    snapshot: Snapshot, task: TaskArrays, keys: Array, labels: Sequence[str], previous: Contribution | None
) -> Choice:
    """The first model that may answer, whatever the task's size and labels. With none, the task is refused."""
    if task.is_period:
        raise InputError("a period of a log is always fitted.", "Use {label}, or leave out {every}.")
    refusals = list[InputError]()
    for listed in snapshot.head.answering():
        if _would_leak(listed, task, previous):
            cause = f"the model {listed.name} has learned from this task, or from something after its time."
            refusals.append(InputError(cause, "Fit the task with {label}, or give it a later {time} or another {id}."))
            continue
        record, options = storage.read(snapshot, listed), task.header.options
        ranked = options.model_copy(update={"rank": options.rank or record.model.rank})
        read, notes = record.schema.read(task.changed(options=ranked))
        if not suits(record.model, ranked.rank, read.choices(labels)):
            cause = f"the model {listed.name} was fitted with other `labels`, another `rank` or other views."
            refusals.append(InputError(cause, "Leave out {labels} and {rank}, or fit the task with {label}."))
            continue
        if ranked.top and ranked.rank is None:
            raise InputError(
                f"top cuts a ranking short, and the model {listed.name} ranks nothing.", "Leave out {top}."
            )
        start = Start(listed.name, record.model, states.read(snapshot, listed, keys))
        return _by_model(snapshot, read, keys, start, record, notes)
    raise refusals[0] if refusals else no_model(snapshot)


def no_model(snapshot: Snapshot) -> InputError:
    """The refusal to score, which says how to get a model."""
    kb, needs = snapshot.kb, f"{FEWEST_FOR_A_MODEL} known labels or more ({4 * FEWEST_FOR_A_MODEL} for rows with times)"
    if snapshot.head.is_empty:
        return NotFound(
            f"there is no knowledge base {kb!r}.", f"Check its name, or have {{label}} learn a task with {needs}."
        )
    if snapshot.head.models:
        return InputError(
            f"no model of {kb!r} has passed its trial, and `relax kb models` says why.",
            "Give {label} more known labels, or choose a model with `relax kb use-model`.",
        )
    return InputError(
        f"{kb!r} has no model.",
        f"Have {{label}} learn a task with {needs}; or, if the knowledge base has that many, run `relax kb train`.",
    )


def without_model(snapshot: Snapshot, task: TaskArrays, notes: Sequence[str] = ()) -> Choice:
    """A task with no labels was likely meant for a model, so a refusal of its cells says why none has read them."""
    if task.doubts and not _known(task):
        why = next(iter(notes), "" if snapshot.head.answering() else f"{snapshot.kb!r} has no model.")
        raise task.doubts[0].error().at(why.removesuffix("."))
    return Choice(settled(task), notes=notes)


def _known(task: TaskArrays) -> int:
    return int(np.count_nonzero(task.known != NONE))


def _would_leak(listed: ListedModel, task: TaskArrays, previous: Contribution | None) -> bool:
    """Whether the model may have learned from this very task, or from anything after its time."""
    return bool(previous and listed.has_seen(previous.first_stamp)) or (
        task.time is not None and task.time < listed.time
    )


def suits(model: Model, rank: str | None, labels: tuple[str, ...]) -> bool:
    from relax_core.learn import arrivals

    return model.rank == rank and set(model.labels) <= set(labels) and arrivals.can_use(model)


def _may_add_nodes(task: TaskArrays) -> bool:
    """Whether it may be a batch of new nodes with columns. This spares a whole graph the reading of its states."""
    has = described(task)
    return bool(has.any() and 2 * (has[task.edges.source] & has[task.edges.target]).sum() < len(task.edges))


def _adds_nodes(task: TaskArrays, start: Start) -> bool:
    """Whether a larger task is a batch of new nodes for the model's graph, and not a graph of its own."""
    has = np.zeros(len(task.ids), bool)
    has[start.states.node] = True
    ends = has[task.edges.source].astype(int) + has[task.edges.target]
    return bool(not described(task)[has].any() and 2 * (ends == 1).sum() > len(ends))


def _by_model(
    snapshot: Snapshot, task: TaskArrays, keys: Array, start: Start, record: storage.ModelRecord, notes: Sequence[str]
) -> Choice:
    return Choice(task, with_stateless(snapshot, task, keys, start), notes, True, record.schema.options.descriptions)


def with_stateless(snapshot: Snapshot, task: TaskArrays, keys: Array, start: Start) -> Start:
    asked = task.only_in_edges()
    asked[start.states.node] = False
    if asked.any():
        ordered = np.sort(keys[asked])
        found = snapshot.table.rows(np.concatenate([ranges(kind, ordered) for kind in (ENDED, KEPT)]), 1)
        start = start._replace(stateless=arrays.find(keys, arrays.distinct(found[:, KEY])) != NONE)
    return start
