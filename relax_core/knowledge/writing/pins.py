"""Sets and removes pins, which are users' corrections. Each change is logged as a verdict."""

from collections.abc import Callable, Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from relax_core.errors import InputError, NotFound, VerdictConflict
from relax_core.knowledge.reading import current, erased
from relax_core.knowledge.reading.graph import current_graph
from relax_core.knowledge.reading.recall import check_label_count
from relax_core.knowledge.stored import inputs, stated, verdicts
from relax_core.knowledge.stored.draft import Draft, edit
from relax_core.knowledge.stored.head import NANOSECONDS
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import PIN
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.stored.verdicts import Verdict
from relax_core.knowledge.table.pages import KEY
from relax_core.knowledge.table.reading import ranges
from relax_core.knowledge.upkeep import compaction
from relax_core.stores.base import Store
from relax_core.task import arrays, limits
from relax_core.task.arrays import NONE
from relax_core.task.dated import UNDATED
from relax_core.task.schema import checked_name
from relax_core.task.times import moment


class Grounds(BaseModel):
    """What the log keeps of a write, beside its nodes and labels."""

    by: str | None = Field(default=None, min_length=1, max_length=200)
    why: str | None = Field(default=None, max_length=2000)
    shown_label: str | None = Field(default=None, max_length=limits.LABEL_LENGTH)
    shown_score: float | None = Field(default=None, allow_inf_nan=False)
    request: str | None = Field(default=None, max_length=64)

    @classmethod
    def checked(cls, **given: object) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"a verdict's `{fault['loc'][0]}`: {fault['msg']}.") from None


_NO_GROUNDS = Grounds()


def pin(
    store: Store,
    kb: str,
    pins: Mapping[str, str],
    *,
    new_label: bool = False,
    grounds: Grounds = _NO_GROUNDS,
    replaces: int | None = None,
) -> list[Verdict]:
    """Make each node's label known in all later tasks. With `replaces`, there is one node: see `_repeated`."""
    checked = {checked_name(node, "a node's id"): checked_name(label, "a label") for node, label in pins.items()}
    checked_name(kb, "a knowledge base's name")
    limits.check_length(max(checked, key=len, default=""), limits.ID_LENGTH, "a node's id")
    limits.check_length(max(checked.values(), key=len, default=""), limits.LABEL_LENGTH, "a label")
    limits.check_length(kb, limits.NAME_LENGTH, "a knowledge base's name")

    def change(draft: Draft, stamp: int) -> None:
        head = draft.snapshot.head
        (_check_new_labels if new_label else _check_labels)(draft.snapshot, set(checked.values()))
        stated.put_pins(draft, checked, stamp // NANOSECONDS, head.rows.clock if head.rows else 0)
        draft.totals["labelled"] += len(checked)
        _count_in_histories(draft, list(checked), checked, stamp // NANOSECONDS)
        draft.update(lambda head: head._replace(clock=max(head.clock, stamp)))

    return _logged(store, kb, checked, change, grounds, replaces, force=False)


def unpin(
    store: Store, kb: str, nodes: Sequence[str], *, grounds: Grounds = _NO_GROUNDS, replaces: int | None = None
) -> list[Verdict]:
    keys = Keys.of(arrays.text_column([checked_name(node, "a node's id") for node in nodes])).key

    def change(draft: Draft, stamp: int) -> None:
        found = draft.read(ranges(PIN, arrays.distinct(keys)))
        for at in np.flatnonzero(arrays.find(keys, found[:, KEY]) == NONE).tolist():
            raise NotFound(f"{nodes[at]!r} has no pin in {kb!r}, so nothing was changed. Check the id.")
        stated.take_out(draft, found)
        _count_in_histories(draft, nodes, {}, 0)

    return _logged(store, kb, dict.fromkeys(nodes), change, grounds, replaces, force=True)


def _logged(
    store: Store,
    kb: str,
    labels: Mapping[str, str | None],
    change: Callable[[Draft, int], None],
    grounds: Grounds,
    replaces: int | None,
    force: bool,
) -> list[Verdict]:
    """Commits a change of pins and its verdicts in one swap."""

    def plan(draft: Draft) -> list[Verdict]:
        snapshot, said = draft.snapshot, grounds.model_dump()
        last = verdicts.latest(snapshot, list(labels))
        if replaces is not None:
            [(node, label)] = labels.items()
            if _is_erased(snapshot, node):
                raise VerdictConflict(f"{node!r:.200} has been erased, so nothing was changed.")
            draft.require(lambda later: not _is_erased(later, node))
            if replaces != (last[node].number if node in last else 0):
                return [_repeated(snapshot.existing(), node, said | {"label": label}, replaces, last.get(node))]
        change(draft, stamp := snapshot.head.next_stamp())
        said["time"], new = moment(stamp // NANOSECONDS), []
        for number, (node, label) in enumerate(labels.items(), verdicts.next_number(snapshot)):
            before = {"previous": last[node].label, "replaces": last[node].number} if node in last else {}
            new.append(Verdict.model_validate({"number": number, "id": node, "label": label, **said, **before}))
        verdicts.append(draft, new)
        draft.set(pinned_at=stamp // NANOSECONDS)
        return new

    made = edit(store, kb, plan, locked=False, force=force)
    compaction.after_commit(Snapshot(store, kb))
    return made


def _is_erased(snapshot: Snapshot, node: str) -> bool:
    """And has not come back. An erasure leaves no verdict, so `replaces` alone would not notice it."""
    if not snapshot.head.erased_at or erased.times_of(snapshot, arrays.text_column([node]))[0] == UNDATED:
        return False
    return not (current.of(snapshot, [node])[0].seen or verdicts.latest(snapshot, [node]))


def _repeated(
    snapshot: Snapshot, node: str, said: Mapping[str, object], replaces: int, last: Verdict | None
) -> Verdict:
    """A write whose expected verdict is not the latest is a conflict, unless it replaced that verdict itself."""
    made = verdicts.following(snapshot, node, replaces)
    if made and made.replaces == replaces and all(getattr(made, name) == value for name, value in said.items()):
        return made
    if not last:
        raise VerdictConflict(f"{node!r:.200} has no verdict, so nothing was changed. Look at it again.")
    act = f"removed the pin of {node!r:.200}" if last.label is None else f"pinned {node!r:.200} as {last.label!r}"
    raise VerdictConflict(
        f"{last.by or 'someone'} has {act} meanwhile (verdict {last.number}), so nothing was changed."
    )


def _check_new_labels(snapshot: Snapshot, given: set[str]) -> None:
    head = snapshot.head
    check_label_count(snapshot.kb, head.named_labels(), given)
    spelt = {label.casefold(): label for label in head.named_labels()}
    for label in sorted(given - set(head.labels)):
        if (other := spelt.setdefault(label.casefold(), label)) != label:
            raise InputError(f"the labels {label!r} and {other!r} differ only in case. Spell them alike.")


def _check_labels(snapshot: Snapshot, given: set[str]) -> None:
    kb, labels = snapshot.kb, snapshot.existing().head.named_labels()
    if not given <= set(labels) and inputs.are_kept(snapshot):
        # A ranking from a list of cases has a label for the others, which no node need have yet.
        labels = sorted({*labels, *current_graph(snapshot).result.labels})
    spelt = {label.casefold(): label for label in labels}
    for label in sorted(given - set(labels)):
        if (other := spelt.get(label.casefold(), label)) != label:
            raise InputError(
                f"{label!r} differs only in case from {other!r}, which {kb!r} has. Spell it {other!r}.",
                "A label that is new needs another name, and {new_label}.",
            )
        raise InputError(
            f"{kb!r} has only the labels {', '.join(labels):.200}, and not {label!r}.", "To add it, pass {new_label}."
        )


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
