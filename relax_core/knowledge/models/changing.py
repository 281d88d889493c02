"""Changes to the list of models. A record that the head no longer names goes in the same swap."""

import dataclasses
import re
from collections.abc import Callable, Sequence

import numpy as np

from relax_core.errors import NotFound
from relax_core.knowledge.models import states, storage
from relax_core.knowledge.stored.draft import Draft, edit
from relax_core.knowledge.stored.head import Head, ListedModel, Mark, Position
from relax_core.knowledge.stored.keys import key_of
from relax_core.knowledge.stored.snapshot import no_such
from relax_core.knowledge.table.records import as_parts, new_number
from relax_core.stores.base import Store
from relax_core.task import mentions
from relax_core.task.arrays import Array

# The newest so many are kept, beside those in use.
KEPT = 3
# A text is split into words, so it holds `cust-48213` as `48213`. Shorter ones may be years, or other codes.
_NUMBER_IN_AN_ID = re.compile(r"(?=[^\W_]*\d)[^\W_]{5,}")


def written(draft: Draft, listed: ListedModel, record: bytes, entries: Array | None) -> ListedModel:
    """With the names of its new records, which stay only if the head comes to list it."""
    listed = _with_record(draft, listed, record)
    return listed._replace(states="", pages=0) if entries is None else _with_states(draft, listed, entries)


def add(draft: Draft, new: ListedModel) -> None:
    """In the place of any model of its name; and behind that of a later graph, which may have come meanwhile."""

    def added(head: Head) -> Head:
        others = [each for each in head.models if each.name != new.name]
        head = head._replace(models=tuple(sorted([*others, new], key=lambda each: each.first)))
        wanted = {*head.answering()[:1], *head._replace(held="").answering()[:1], *head.models[-KEPT:]}
        return head._replace(models=tuple(each for each in head.models if each in wanted))

    draft.update(added)


def mark_fitted(draft: Draft, mark: Mark) -> None:
    draft.update(lambda head: head._replace(fitted=max(head.fitted, mark)))


def withdraw(draft: Draft, is_withdrawn: Callable[[ListedModel], bool]) -> None:
    def without(head: Head) -> Head:
        head = head._replace(models=tuple(each for each in head.models if not is_withdrawn(each)))
        return head if head.has_model(head.held) else head._replace(held="")

    draft.update(without)


def drop_states(draft: Draft, until: Position) -> None:
    """Of the models whose graphs end by then."""

    def dropped(each: ListedModel) -> ListedModel:
        return each._replace(states="", pages=0) if each.last <= until else each

    draft.update(lambda head: head._replace(models=tuple(map(dropped, head.models))))


def texts_of(node: str) -> list[str]:
    """The levels and words as which a model may know an id."""
    # As in the kept inputs, the numbers under 100 stay: they are the codes of any table.
    forms = node, mentions.without_kind(node), *mentions.spellings(node)
    return [*(text for text in forms if not (text.isdecimal() and len(text) < 3)), *_NUMBER_IN_AN_ID.findall(node)]


def erase(draft: Draft, node: str, levels: Sequence[str] = (), rows: Array | None = None) -> None:
    """Takes out the node's state, which has its weights too, and the hashes of its id and of these levels.

    `rows` are the keys of an entity's rows with no time, whose states go too.
    """
    snapshot, cleaned, texts = draft.snapshot, [], [*texts_of(node), *levels]
    keys = np.union1d([key_of(node)], np.empty(0, np.int64) if rows is None else rows)
    for listed in snapshot.head.models:
        record = storage.ModelRecord.from_bytes(before := storage.raw(snapshot, listed))
        model = record.model.without(texts)
        if (after := dataclasses.replace(record, model=model).to_bytes()) != before:
            listed = _with_record(draft, listed, after)
        if len(states.fitted(snapshot, listed, keys).node):
            entries = states.all_entries(snapshot, listed)
            listed = _with_states(draft, listed, entries[~np.isin(entries["key"], keys)])
        cleaned.append(listed)
    draft.require(lambda later: later.head.models == snapshot.head.models)
    draft.set(models=tuple(cleaned))


def hold(store: Store, kb: str, name: str | None) -> None:
    """Have this model answer until it is released, with None."""

    def plan(draft: Draft) -> None:
        models = draft.snapshot.existing().head.models
        if name is not None and not draft.snapshot.head.has_model(name):
            raise NotFound(f"{kb!r} has no model {name!r:.60}. See `relax kb models {kb}`.")
        draft.require(lambda later: later.head.models == models)
        draft.set(held=name or "")

    if not store.head(kb).version:
        raise no_such(kb)
    edit(store, kb, plan, locked=False, force=True)


def _with_record(draft: Draft, listed: ListedModel, record: bytes) -> ListedModel:
    listed = listed._replace(record=f"model-{new_number():x}")
    draft.put_for_head(listed.record, as_parts(listed.record, record))
    return listed


def _with_states(draft: Draft, listed: ListedModel, entries: Array) -> ListedModel:
    listed = listed._replace(states=f"states-{new_number():x}", pages=states.page_count(entries))
    draft.put_for_head(listed.states, states.as_pages(listed.states, entries))
    return listed
