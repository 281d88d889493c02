"""Stores a new result of the whole current graph. Each task gets its share, which goes when that task goes."""

import numpy as np

from relax_core.knowledge.models import judging
from relax_core.knowledge.models.judging import NewModel
from relax_core.knowledge.reading.graph import CurrentGraph
from relax_core.knowledge.reading.merging import share_of
from relax_core.knowledge.stored import inputs
from relax_core.knowledge.stored.draft import Draft, Publish, drafting
from relax_core.knowledge.stored.head import Head, KeptInput
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.stores.base import LOCK, Moved
from relax_core.stores.leases import leased
from relax_core.task.result import ResultArrays


def commit(
    read: Snapshot, graph: CurrentGraph, result: ResultArrays, model: NewModel | None, publish: Publish | None
) -> Snapshot:
    """Raises Moved, and changes nothing, if the graph has changed since it was `read`, other than by small tasks."""
    # The lock holds the window still, which a stream of small tasks would move under every try.
    with leased(read.store, read.kb, LOCK) as lock:
        snapshot = Snapshot.loaded(read.store, read.kb)
        if not (left := _left(read.head, graph, snapshot)):
            raise Moved
        with drafting(snapshot, lock) as draft:
            draft.require(lambda later: _left(read.head, graph, later) == left)
            _plan(draft, left, result, read.head.pinned_at)
            if model:
                judging.offer(draft, model)
            draft.commit(publish)
    return Snapshot.loaded(read.store, read.kb)


def _left(then: Head, graph: CurrentGraph, snapshot: Snapshot) -> list[KeptInput]:
    """The graph's inputs that have not left the window; or none, if it has to be solved again."""
    now, kept = snapshot.head, {each.stamp: each for each in inputs.current(snapshot)}
    old = [member.kept for member in graph.members]
    left = [kept[each.stamp] for each in old if each.stamp in kept]
    stands = left == (old[-len(left) :] if now.window else old) and now.has_lost_nothing_since(then)
    return left if stands else []


def _plan(draft: Draft, kept: list[KeptInput], whole: ResultArrays, pins_until: int) -> None:
    listed = np.zeros(len(whole.ids), bool)
    listed[whole.order] = True
    draft.rewrite_inputs(
        (
            each,
            each._replace(pins_until=pins_until, revised=True),
            inputs.to_bytes(task, share_of(whole, task, old, listed)),
        )
        for each, (task, old, _) in zip(kept, inputs.read(draft.snapshot, kept), strict=True)
    )
