"""Stored rows and their entities, as users see them."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from relax_core.knowledge.models import storage
from relax_core.knowledge.rows import blocks, events, index, reading, tables
from relax_core.knowledge.rows.batch import NO_IDS, Answers, Batch
from relax_core.knowledge.rows.blocks import Block
from relax_core.knowledge.rows.index import Found, Statements
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import BLOCK, TASK_NAME
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import KEY, A
from relax_core.knowledge.table.reading import whole
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import UNDATED
from relax_core.task.result import ResultArrays
from relax_core.task.schema import Header, Options
from relax_core.task.task import TaskArrays
from relax_core.task.times import moment


class Stored(NamedTuple):
    """A row, or an entity's rows."""

    batch: Batch  # with an entity's related rows
    answers: Answers  # the first ones
    blocks: list[Block]  # that have any of it


def look_up(snapshot: Snapshot, name: str) -> Stored | None:
    """By a row's id, or by KIND:VALUE."""
    parts = [block.keeping(np.arange(len(block.batch.ids)) == at[0]) for _, block, at in _find(snapshot, name)]
    parts = [block._replace(batch=Batch(block.batch.ids, block.batch.rows)) for block in parts]
    for block in () if parts else index.blocks_with(snapshot, name):
        own, *related = (table.linked_to(name) for table in block.batch.all_tables)
        if any(kept.any() for kept in (own, *related)):
            parts.append(block.keeping(own, related, np.zeros(len(block.batch.stated), bool)))
    if not parts:
        return None
    answers = Answers.joined([block.answers for block in parts], reading.labels_of(snapshot))
    return Stored(Batch.joined([block.batch for block in parts]), answers, parts)


def all_ids(snapshot: Snapshot) -> pl.Series:
    return pl.concat([NO_IDS, *(block.batch.ids for block in blocks.everything(snapshot))], rechunk=True)


def search(snapshot: Snapshot, text: str, most: int) -> list[str]:
    """Among the rows' ids and the entities."""
    best = NO_IDS
    for batch in (block.batch for block in blocks.everything(snapshot)):
        best = arrays.best_matches(pl.concat([best, batch.ids, *tables.entities(batch.all_tables)]), text, most)
    return best.to_list()


def facts(snapshot: Snapshot, keys: Array, ids: pl.Series) -> dict[str, Any]:
    """The fields of `Facts`. An entity has no label, only the task and time of its latest row."""
    head = snapshot.of_rows
    distinct, labels = arrays.distinct(keys), reading.labels_of(snapshot)
    found, names = index.find(snapshot, distinct), arrays.text_column([None, *labels])
    stored = distinct[index.positions(found)]
    answers = Answers.joined([*(block.answers.take(at) for _, block, at in found), Answers.none(1)], labels)
    time = np.concatenate([tables.NO_TIMES, *(block.batch.time[at] for _, block, at in found)])
    stamp = np.repeat([block.source.stamp for _, block, _ in found], [len(each.at) for each in found]).astype(np.int64)

    stated, pins = Statements.stored(snapshot, distinct, labels), Statements.pinned(snapshot, distinct, labels)
    known, since = events.known_labels(head, labels, stored, time, stated := Statements.joined(stated))
    today, _ = events.known_labels(head, labels, stored, time, Statements.joined(stated, pins))
    stated = stated.take(np.argsort(stated.since, kind="stable"))
    at, pin, last = (_last(keys, each) for each in (stored, pins.key, stated.key))

    def of(values: Array, where: Array, gap: float) -> Array:
        return np.append(values, gap)[where]

    today, known, pin_label = of(today, at, NONE), of(known, at, NONE), of(pins.label, pin, NONE)
    pinned, pin_time = (pin != NONE) & ((pin_label == today) | (at == NONE)), of(pins.pinned_at, pin, np.nan)
    today, guess = np.where(pinned, pin_label, today), np.where(answers.known[at], NONE, answers.label[at])
    probability = np.where(today != NONE, 1, np.where(guess != NONE, answers.probabilities[at, guess], np.nan))
    seen, times, stamps = pinned | (at != NONE), of(time, at, np.nan), of(stamp, at, 0)
    for k in np.flatnonzero(~seen & ids.str.contains(":").fill_null(False).to_numpy()).tolist():
        if entity := look_up(snapshot, ids[k]):
            latest = max(entity.blocks, key=lambda b: (b.batch.time.max(initial=UNDATED), b.source.stamp))
            seen[k], stamps[k] = True, latest.source.stamp
            times[k] = entity.batch.time.max() if len(entity.batch.ids) else np.nan
    return {
        "seen": seen,
        "label": arrays.take(names, np.where(today != NONE, today, guess) + 1),
        "probability": probability.astype(np.float32),
        "task": snapshot.names(TASK_NAME, np.where(pinned, 0, stamps)),
        "time": np.where(pinned, pin_time, times),
        "known": arrays.take(names, known + 1),
        "known_task": snapshot.names(TASK_NAME, np.where(known == NONE, 0, of(stated.stamp, last, 0))),
        "known_time": np.where(known == NONE, np.nan, of(since, at, np.nan)),
        "pin": arrays.take(names, pin_label + 1),
        "pin_time": pin_time,
        "pinned": pinned,
    }


def history(snapshot: Snapshot, name: str, most: int) -> dict[str, Any] | None:
    """The fields that `CurrentEntity` adds, with the ids of its latest rows. None unless it names an entity."""
    if _find(snapshot, name) or not (found := look_up(snapshot, name)):
        return None
    ids, times = found.batch.ids, found.batch.time if len(found.batch.ids) else tables.NO_TIMES
    now = facts(snapshot, Keys.of(ids).key, ids)
    known = (
        pin if pinned else label for pin, pinned, label in zip(now["pin"], now["pinned"], now["known"], strict=True)
    )
    return {
        "rows": len(ids),
        "first_time": moment(int(times.min())) if len(ids) else None,
        "known_counts": dict(sorted(Counter(filter(None, known)).items())),
        "related_rows": {table.name: table.count for table in found.batch.related},
        "latest": pl.DataFrame({"time": times, "id": ids})
        .sort("time", "id", descending=True)["id"]
        .head(most)
        .to_list(),
    }


def counts(snapshot: Snapshot, name: str) -> dict[str, dict[str, int]]:
    """Of a row or an entity's rows: how many have each label today, have it as a known one, and were first given it."""
    if not (found := look_up(snapshot, name)):
        return {}
    now, first = facts(snapshot, Keys.of(ids := found.batch.ids).key, ids), found.answers
    own = [first.labels[label] for label in first.label[~first.known].tolist() if label != NONE]
    lists = {"counts": now["label"].drop_nulls(), "known": now["known"].drop_nulls(), "own": own}
    return {field: dict(sorted(Counter(labels).items())) for field, labels in lists.items()}


def newest_blocks(snapshot: Snapshot) -> list[Block]:
    """Those of the task that was last committed."""
    keys = snapshot.table.rows(whole(BLOCK), 1)[:, KEY]
    return blocks.read(snapshot, index.rows_of(snapshot, BLOCK, keys)[:, A].tolist())


def solved(snapshot: Snapshot, stored: Sequence[Block]) -> tuple[TaskArrays, ResultArrays, Array]:
    """Some blocks as a task and its result, with the labels known today; and the block that each row is from."""
    head = snapshot.of_rows
    labels, batch = reading.labels_of(snapshot), Batch.joined([block.batch for block in stored])
    model = next((storage.read(snapshot, listed).model for listed in snapshot.head.answering()), None)
    rank = model.sought if model else None
    header = Header(id=stored[-1].summary.id, kb=snapshot.kb, options=Options(rank=rank))
    task = reading.as_task(batch, head, labels, header, "0" * 32)
    at, keys = arrays.inverse(task.order), Keys.of(task.ids).key
    stated = events.statements(snapshot, np.sort(keys), labels)
    known, _ = events.known_labels(head, labels, keys, batch.time[at], stated)
    answers = Answers.joined([block.answers for block in stored], labels).take(at).with_known(known)
    order, p = task.order, answers.probabilities
    summary, calibrated = stored[-1].summary.model_copy(update={"rank": rank}), stored[-1].source.calibrated
    result = ResultArrays(
        summary, task.ids, order, labels, answers.label, answers.known, p, calibrated, late=answers.late
    ).ranked_by(rank)
    source = np.repeat(np.arange(len(stored)), [len(block.batch.ids) for block in stored])[at]
    return (
        dataclasses.replace(task, known=known),
        result.again(header.model_copy(update={"meta": summary.meta})),
        source,
    )


def _find(snapshot: Snapshot, name: str) -> list[Found]:
    return index.find(snapshot, Keys.of(arrays.text_column([name])).key)


def _last(wanted: Array, keys: Array) -> Array:
    """The last position of each wanted key, or NONE."""
    distinct, first = np.unique(keys[::-1], return_index=True)
    found: Array = np.append(len(keys) - 1 - first, NONE)[arrays.find(wanted, distinct)]
    return found
