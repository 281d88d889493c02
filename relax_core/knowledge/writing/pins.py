"""Pins: a user's corrections, each with its time."""

from collections.abc import Mapping, Sequence

import numpy as np

from relax_core.errors import InputError, NotFound
from relax_core.knowledge.reading.graph import current_graph
from relax_core.knowledge.reading.recall import check_label_count
from relax_core.knowledge.stored import inputs, stated
from relax_core.knowledge.stored.draft import Draft, edit
from relax_core.knowledge.stored.head import NANOSECONDS
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import PIN
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import KEY
from relax_core.knowledge.table.reading import ranges
from relax_core.knowledge.upkeep import compaction
from relax_core.stores.base import Store
from relax_core.task import arrays, limits
from relax_core.task.arrays import NONE
from relax_core.task.schema import checked_name


def pin(store: Store, kb: str, pins: Mapping[str, str], *, new_label: bool = False) -> None:
    """Make each node's label known in all later tasks."""
    checked = {checked_name(node, "a node's id"): checked_name(label, "a label") for node, label in pins.items()}
    checked_name(kb, "a knowledge base's name")
    limits.check_length(max(checked, key=len, default=""), limits.ID_LENGTH, "a node's id")
    limits.check_length(max(checked.values(), key=len, default=""), limits.LABEL_LENGTH, "a label")
    limits.check_length(kb, limits.NAME_LENGTH, "a knowledge base's name")

    def plan(draft: Draft) -> None:
        head = draft.snapshot.head
        if new_label:
            check_label_count(kb, head.named_labels(), checked.values())
            spelt = {label.casefold(): label for label in head.named_labels()}
            for label in sorted(set(checked.values()) - set(head.labels)):
                if (other := spelt.setdefault(label.casefold(), label)) != label:
                    raise InputError(f"the labels {label!r} and {other!r} differ only in case. Spell them alike.")
        else:
            labels = draft.snapshot.existing().head.named_labels()
            if not set(checked.values()) <= set(labels) and inputs.are_kept(draft.snapshot):
                # A ranking from a list of cases has a label for the others, which no node need have yet.
                labels = sorted({*labels, *current_graph(draft.snapshot).result.labels})
            spelt = {label.casefold(): label for label in labels}
            for label in sorted(set(checked.values()) - set(labels)):
                if (other := spelt.get(label.casefold(), label)) != label:
                    raise InputError(
                        f"{label!r} differs only in case from {other!r}, which {kb!r} has. Spell it {other!r}.",
                        "A label that is new needs another name, and {new_label}.",
                    )
                raise InputError(
                    f"{kb!r} has only the labels {', '.join(labels):.200}, and not {label!r}.",
                    "To add it, pass {new_label}.",
                )
        stamp = head.next_stamp()
        stated.put_pins(draft, checked, stamp // NANOSECONDS, head.rows.clock if head.rows else 0)
        draft.totals["labelled"] += len(checked)
        _count_in_histories(draft, list(checked), checked, stamp // NANOSECONDS)
        draft.update(lambda head: head._replace(clock=max(head.clock, stamp), pinned_at=stamp // NANOSECONDS))

    edit(store, kb, plan, locked=False)
    compaction.after_commit(Snapshot(store, kb))


def unpin(store: Store, kb: str, nodes: Sequence[str]) -> None:
    keys = Keys.of(arrays.text_column([checked_name(node, "a node's id") for node in nodes])).key

    def plan(draft: Draft) -> None:
        found = draft.read(ranges(PIN, arrays.distinct(keys)))
        for at in np.flatnonzero(arrays.find(keys, found[:, KEY]) == NONE).tolist():
            raise NotFound(f"{nodes[at]!r} has no pin in {kb!r}, so nothing was changed. Check the id.")
        stated.take_out(draft, found)
        _count_in_histories(draft, nodes, {}, 0)
        draft.set(pinned_at=draft.snapshot.head.next_stamp() // NANOSECONDS)

    edit(store, kb, plan, locked=False, force=True)
    compaction.after_commit(Snapshot(store, kb))


def _count_in_histories(draft: Draft, nodes: Sequence[str], pins: Mapping[str, str], time: int) -> None:
    """Of rows: these lose the pins that they have, and get the new ones."""
    if not draft.snapshot.head.rows:
        return draft.require(lambda later: not later.head.rows)
    from relax_core.knowledge.rows import editing
    from relax_core.knowledge.rows.pins import Pins

    keys = Keys.of(arrays.text_column(nodes)).key
    for at in np.flatnonzero(~editing.has_rows(draft.snapshot, keys)).tolist() if pins else ():
        raise NotFound(
            f"{draft.snapshot.kb!r} has no row {nodes[at]!r:.200}, so nothing was changed. Only a row has a label."
        )
    times = (np.full(len(pins), each) for each in (time, draft.snapshot.head.rows.clock))
    return editing.restate(draft, arrays.distinct(keys), Pins(dict(pins), *times))
