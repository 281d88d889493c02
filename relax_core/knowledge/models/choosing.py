"""Decides whether a stored model answers a task, and which."""

import numpy as np

from relax_core.knowledge.models import states, storage
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.head import ListedModel
from relax_core.knowledge.stored.rows import ENDED, KEPT
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import KEY
from relax_core.knowledge.table.reading import ranges
from relax_core.learn.inputs.model import FEWEST_FOR_A_MODEL, Model, Start, described
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import TaskArrays


def start_for(
    snapshot: Snapshot,
    task: TaskArrays,
    keys: Array,
    labels: tuple[str, ...],
    previous: Contribution | None,
    small: bool,
) -> Start | None:
    """None if the task is to be fitted. `previous` is its own contribution, and `small` its role in the graph.

    A period is always fitted: its edges are news of all its nodes, and not only of the new ones.
    """
    if task.is_period or task.header.options.method != "auto" or task.header.options.verdicts:
        return None
    known = np.count_nonzero(task.known != NONE)
    for listed in snapshot.head.answering():
        # A small task's labels are enough only beside those that the model has learned from.
        if _would_leak(listed, task, previous) or known >= max(FEWEST_FOR_A_MODEL, small * listed.known / 2):
            continue
        if _suits(model := storage.read(snapshot, listed).model, task, labels):
            start = Start(listed.name, model, states.read(snapshot, listed, keys))
            return _with_stateless(snapshot, task, keys, start) if small or _adds_nodes(task, start) else None
    return None


def _would_leak(listed: ListedModel, task: TaskArrays, previous: Contribution | None) -> bool:
    """Whether the model may have learned from this very task, or from anything after its time."""
    return bool(previous and listed.has_seen(previous.first_stamp)) or (
        task.time is not None and task.time < listed.time
    )


def _suits(model: Model, task: TaskArrays, labels: tuple[str, ...]) -> bool:
    from relax_core.learn import arrivals

    return model.rank == task.header.options.rank and set(model.labels) <= set(labels) and arrivals.can_use(model)


def _adds_nodes(task: TaskArrays, start: Start) -> bool:
    """Whether a larger task is a batch of new nodes for the model's graph, and not a graph of its own."""
    has = np.zeros(len(task.ids), bool)
    has[start.states.node] = True
    ends = has[task.edges.source].astype(int) + has[task.edges.target]
    is_new, is_described = ~has, described(task)
    # Without columns or priors, past edges serve as well as states, and the task's own edges then count in full.
    return bool(is_described[is_new].any() and not is_described[has].any() and 2 * (ends == 1).sum() > len(ends))


def _with_stateless(snapshot: Snapshot, task: TaskArrays, keys: Array, start: Start) -> Start:
    asked = task.only_in_edges()
    asked[start.states.node] = False
    if not asked.any():
        return start
    ordered = np.sort(keys[asked])
    found = snapshot.table.rows(np.concatenate([ranges(kind, ordered) for kind in (ENDED, KEPT)]), 1)
    return start._replace(stateless=np.isin(keys, found[:, KEY]))
