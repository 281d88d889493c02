"""Corrections and removals. Each keeps the counts equal to the sum of the remaining contributions."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime

from relax_core.errors import InputError, NotFound
from relax_core.knowledge.contribution import Contribution
from relax_core.knowledge.inspect import check_label_count, existing, head
from relax_core.model import limits
from relax_core.model.schema import checked_name
from relax_core.stores.base import Change, Found, Moved, Snapshot, Store


def pin(store: Store, kb: str, pins: Mapping[str, str], *, new_label: bool = False) -> None:
    """Make each node's label known in all later tasks."""
    checked = {checked_name(node, "a node's id"): checked_name(label, "a label") for node, label in pins.items()}
    checked_name(kb, "a knowledge base's name")
    limits.check_length(max(checked, key=len, default=""), limits.ID_LENGTH, "a node's id")
    limits.check_length(max(checked.values(), key=len, default=""), limits.LABEL_LENGTH, "a label")
    limits.check_length(kb, limits.NAME_LENGTH, "a knowledge base's name")
    if new_label:
        check_label_count(kb, store.read(kb, head).labels, checked.values())
    else:
        labels = _require(store, kb).labels
        for label in sorted(set(checked.values()) - set(labels)):
            raise InputError(
                f"{kb!r} has only the labels {', '.join(sorted(labels)):.200}, and not {label!r}.",
                "To add it, pass {new_label}.",
            )
    store.pin(kb, checked)


def unpin(store: Store, kb: str, nodes: list[str]) -> None:
    pins = store.read(kb, lambda snapshot: snapshot.pins())
    for node in nodes:
        if node not in pins:
            raise NotFound(f"{node!r} has no pin in {kb!r}, so nothing was changed. Check the id.")
    store.pin(kb, dict.fromkeys(nodes))


def forget(store: Store, kb: str, task_ids: list[str]) -> int:
    def check(snapshot: Snapshot) -> None:
        for task_id in task_ids:
            if not existing(snapshot, kb, task_id).entry:
                raise NotFound(f"{kb!r} has no task {task_id!r}, so nothing was changed. See `relax kb show {kb}`.")

    store.read(kb, check)
    return sum(_swap(store, kb, task_id, lambda _: None) for task_id in task_ids)


def forget_before(store: Store, kb: str, when: datetime) -> int:
    """Forget the tasks that were learned before a time."""
    limit = when.timestamp() * 1000
    _require(store, kb)
    old = [entry.task_id for entry in store.read(kb, lambda snapshot: snapshot.entries()) if entry.time < limit]
    return sum(_swap(store, kb, task_id, lambda found: None if found.time < limit else found) for task_id in old)


def drop(store: Store, kb: str) -> None:
    _require(store, kb)
    store.drop(kb)


def erase(store: Store, kb: str, node: str) -> int:
    """Take a node out of every contribution, pin and job. Returns how many contributions held it."""

    def without(found: Contribution) -> Contribution:
        at = found.ids.index_of(node)
        return found if at is None else found.without(at)

    checked_name(node, "a node's id")
    # Jobs first: once none holds the node, none can bring it back.
    if not store.scrub(kb, node):
        _require(store, kb)
    entries = store.read(kb, lambda snapshot: snapshot.entries())
    changed = sum(_swap(store, kb, entry.task_id, without) for entry in entries)
    store.pin(kb, {node: None})
    store.compact()
    return changed


def _require(store: Store, kb: str) -> Found:
    """The knowledge base's head. Raises NotFound if there is none."""
    return store.read(kb, lambda snapshot: existing(snapshot, kb))


def _swap(store: Store, kb: str, task_id: str, edit: Callable[[Contribution], Contribution | None]) -> bool:
    def plan(snapshot: Snapshot) -> Change | None:
        if not (entry := head(snapshot, task_id).entry):
            return None
        old = snapshot.contribution(entry)
        return None if (new := edit(old)) is old else Change(kb, task_id, entry, old, new)

    while change := store.read(kb, plan):
        with suppress(Moved):
            store.apply(change)
            return True
    return False
