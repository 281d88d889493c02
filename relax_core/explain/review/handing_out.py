"""Hands different nodes of the queue to reviewers who are at work together.

Each reviewer has one node reserved in the store, beside the head, so every server sees it and no swap is needed.
A reservation only saves work: it is the verdict's `replaces` that keeps one verdict from hiding another.
"""

from collections.abc import Sequence

from pydantic import BaseModel

from relax_core.errors import StoreUnavailable
from relax_core.explain.review.queue import Candidate, ReviewQueue, review_queue
from relax_core.knowledge.stored import verdicts
from relax_core.knowledge.stored.keys import salted_one
from relax_core.knowledge.stored.snapshot import Snapshot, read
from relax_core.stores.base import Store

RESERVED_SECONDS = 300.0


class Handed(BaseModel):
    node: str | None  # None if no node is left, but for those that others have
    ahead: list[Candidate]  # the next that nobody has
    shared: bool  # whether the node was asked for by name, and another reviewer has it
    others: int  # reviewers who have a node
    queue: ReviewQueue


def hand_out(store: Store, kb: str, reviewer: str, ahead: int, after: str | None, at: str | None) -> Handed:
    """The node `at`; or the first after `after` that no other reviewer has. The reviewer's last node is free again."""
    most = ahead + 2
    while True:
        snapshot, queue = _listed(store, kb, most, at or after)
        asked = [at] if at else [each.id for each in queue.nodes]
        # Hashes, so that an erased id is not left in a reservation.
        hashes = {node: _hashed(snapshot, node) for node in (*asked, *(each.id for each in queue.nodes))}
        taken = _reserve(snapshot, reviewer, [hashes[node] for node in asked])
        free = [each for each in queue.nodes if hashes[each.id] not in taken and each.id != at]
        if len(free) <= ahead and len(queue.nodes) == most:
            most += len(taken) + 1
            continue
        node = at or (free.pop(0).id if free else None)
        # Its last holder may have given a verdict, and moved on, since the queue was read.
        if at or not node or not _has_verdict_since(snapshot, node):
            shared = bool(at) and hashes[asked[0]] in taken
            return Handed(node=node, ahead=free[:ahead], shared=shared, others=len(taken), queue=queue)


def _listed(store: Store, kb: str, most: int, after: str | None) -> tuple[Snapshot, ReviewQueue]:
    return read(store, kb, lambda snapshot: (snapshot, review_queue(snapshot, most, after)))


def _hashed(snapshot: Snapshot, text: str) -> str:
    return f"{salted_one(text, snapshot.head.salt):x}"


def _reserve(snapshot: Snapshot, reviewer: str, items: Sequence[str]) -> set[str]:
    try:
        return snapshot.store.reserve(snapshot.kb, _hashed(snapshot, reviewer), items, RESERVED_SECONDS)
    except StoreUnavailable:  # The queue of a full store can still be read.
        return set()


def _has_verdict_since(earlier: Snapshot, node: str) -> bool:
    last = earlier.head.verdicts
    return read(earlier.store, earlier.kb, lambda now: verdicts.following(now, node, last)) is not None
