"""Removes a node from all that is stored, and keeps it out of the tasks that had it."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from relax_core.knowledge.models import changing
from relax_core.knowledge.reading.erased import MENTION, NODE
from relax_core.knowledge.stored import inputs, rows, stated, verdicts
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.draft import Draft, edit
from relax_core.knowledge.stored.head import NANOSECONDS
from relax_core.knowledge.stored.keys import Keys, key_of, salted
from relax_core.knowledge.stored.rows import ERASED, KEPT, LABELLED, OLDEST, PIN, TASK_NAME, UNLABELLED
from relax_core.knowledge.stored.snapshot import Snapshot, no_such
from relax_core.knowledge.table.pages import KEY, A, B
from relax_core.knowledge.table.reading import ranges
from relax_core.knowledge.upkeep import compaction
from relax_core.knowledge.writing.editing import Jobs
from relax_core.stores.base import Moved, Store
from relax_core.task import arrays, mentions
from relax_core.task.schema import checked_name


def erase(store: Store, jobs: Jobs, kb: str, node: str) -> int:
    """Returns how many tasks held it. The store's files are left for `compact`."""
    checked_name(node, "a node's id")
    if not (store.head(kb).version or jobs.ids(kb)):
        raise no_such(kb)
    holding = jobs.holding(kb, node)
    edit(store, kb, lambda draft: None, locked=False, force=True)  # A knowledge base that has only jobs gets its salt.
    # First of all, so that no task that is queued or being solved can commit the node from here on.
    edit(store, kb, lambda draft: _begin(draft, node, holding), locked=False, force=True)

    def take_out(draft: Draft) -> int:
        return (_take_out_rows if draft.snapshot.head.rows else _take_out)(draft, jobs, node)

    count = edit(store, kb, take_out, force=True)
    jobs.scrub(kb, holding, node)
    compaction.merge_all(store, kb)
    # Whatever others have staged may hold the node too. They start again.
    store.collect(kb, revoke=True)
    return count


def _begin(draft: Draft, node: str, job_ids: Iterable[str]) -> None:
    head = draft.snapshot.head
    # Each erasure has a time of its own, by which a task that is being solved notices it.
    now = max(time.time_ns() // NANOSECONDS, head.erased_at + 1)
    draft.require(lambda snapshot: snapshot.head.erased_at == head.erased_at)
    for key, texts in ((NODE, arrays.text_column([node])), (MENTION, mentions.spellings(node))):
        hashes = np.sort(salted(texts, head.salt))
        keys = np.full(len(hashes), key)
        draft.add_rows([rows.negated(draft.read(ranges(ERASED, keys, hashes)))])
        draft.add_rows([rows.made(ERASED, keys, hashes, now)])
    draft.set(erased_at=now)
    _keep_out(draft, node, job_ids)


def _keep_out(draft: Draft, node: str, task_ids: Iterable[str]) -> None:
    [hashed] = salted(arrays.text_column([node]), draft.snapshot.head.salt)
    keys = np.unique(np.array([key_of(task_id) for task_id in task_ids], np.int64))
    present = draft.read(ranges(ERASED, keys, np.full(len(keys), hashed)))
    draft.add_rows([rows.made(ERASED, np.setdiff1d(keys, present[:, KEY]), hashed)])


def _take_out_rows(draft: Draft, jobs: Jobs, name: str) -> int:
    from relax_core.knowledge.rows.editing import Rewrite

    _keep_rows_out(draft, jobs, (rewrite := Rewrite(draft)).erase(name))
    rewrite.finish()
    return len({block.source.stamp for block in rewrite.changed()})


def _take_out(draft: Draft, jobs: Jobs, node: str) -> int:
    snapshot, ids = draft.snapshot, arrays.text_column([node])
    if snapshot.head.untimed_rows:
        of_tasks = (
            found.ids.filter(mentions.with_rows((found.ids == node).to_numpy(), found.edges, found.relations))
            for _, found in _holding(snapshot, ids)
        )
        ids = pl.concat([ids, *of_tasks]).unique()
        _keep_rows_out(draft, jobs, ids.filter(ids != node))
    keys, task_ids = np.sort(Keys.of(ids).key), set[str]()
    for record, found in _holding(snapshot, ids):
        draft.rewrite(record, found, found.without(ids))
        task_ids.add(found.task_id)
    _clean_inputs(draft, node, ids)
    changing.erase(draft, node, rows=keys)
    kept = draft.read(ranges(KEPT, keys))
    task_ids.update(snapshot.names(TASK_NAME, -kept[:, B]))
    for found_rows in (kept, draft.read(ranges(PIN, keys))):
        stated.take_out(draft, found_rows)
    verdicts.erase(draft, ids)

    _keep_out(draft, node, task_ids)
    return len(task_ids)


def _holding(snapshot: Snapshot, ids: pl.Series) -> Iterator[tuple[int, Contribution]]:
    """The contributions that have any of these nodes, each with its record."""
    keys = np.sort(Keys.of(ids).key)
    seen = snapshot.table.rows(np.concatenate([ranges(kind, keys) for kind in (LABELLED, UNLABELLED)]))
    times, stamps = np.unique(-seen[:, A : B + 1], axis=0).T
    found = snapshot.each(rows.entries(snapshot.table.rows(ranges(OLDEST, times, stamps))))
    return ((record, each) for record, each in found if each.ids.is_in(ids.implode()).any())


def _keep_rows_out(draft: Draft, jobs: Jobs, ids: pl.Series) -> None:
    head = draft.snapshot.head
    # Before the commit, after which nothing says which rows the entity had.
    jobs.scrub_rows(draft.snapshot.kb, ids)
    hashes = arrays.distinct(salted(ids, head.salt))
    hashes = np.setdiff1d(hashes, draft.read(ranges(ERASED, np.full(len(hashes), NODE), hashes))[:, A])
    draft.add_rows([rows.made(ERASED, np.full(len(hashes), NODE), hashes, head.erased_at)])
    if len(hashes):  # So that a task which is being solved, and only labels one of them, notices.
        draft.update(lambda later: later._replace(erased_at=later.erased_at + 1))


def _clean_inputs(draft: Draft, node: str, ids: pl.Series) -> None:
    """A task may name the node only in its absent labels or its columns, which its contribution need not have."""
    snapshot, large = draft.snapshot, draft.snapshot.head.latest
    kept = rows.inputs(inputs.small_rows(snapshot))
    found = list(inputs.read(snapshot, kept))
    if large and large.record:
        # A commit may have removed it already. Starting again for each would never end on a busy store.
        with suppress(Moved):
            found += list(inputs.read(snapshot, [large]))
            kept.append(large)
    cleaned = mentions.erased_from([task for task, _, _ in found], node, ids)
    draft.rewrite_inputs(
        (each, each, inputs.to_bytes(task, result.without(ids)))
        for each, (old, result, _), task in zip(kept, found, cleaned, strict=True)
        if task is not old
    )
