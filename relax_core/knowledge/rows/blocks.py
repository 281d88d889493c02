"""A block is a record of up to a few thousand of the rows, related rows and labels that one task was first to bring."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from relax_core.errors import Damaged
from relax_core.knowledge.rows import tables
from relax_core.knowledge.rows.batch import Answers, Batch, last_for_each_date
from relax_core.knowledge.stored import rows
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.head import Position
from relax_core.knowledge.stored.rows import BLOCK, ENTITY, EVENT_AT, NEWEST, RELATED, ROW, ROW_AT, STATEMENT, TASK_NAME
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import KEY, A
from relax_core.knowledge.table.reading import LsmTree, gathered
from relax_core.knowledge.table.records import new_number
from relax_core.task import arrays, codec
from relax_core.task.arrays import Array
from relax_core.task.dated import UNDATED, DatedLabels
from relax_core.task.row_tables import RowTable
from relax_core.task.schema import Summary

MOST_ROWS, MOST_NOTES = 4096, 10
_AT_ONCE = 64
_WORTH_NARROWING = 32
_ANSWERS = Answers._fields[1:]


class Source(NamedTuple):
    """The task that a block is of."""

    digest: str
    time: int
    stamp: int
    size: int
    labels: tuple[str, ...]  # those that it mentioned
    fitted: bool  # whether its answers are from a model that was fitted on them
    calibrated: bool
    left: bool = False  # It has left the window, all but its tables with no time
    joined: bool = False  # whether it is of rows that came through the journal

    @property
    def position(self) -> Position:
        return self.time, self.stamp


class Block(NamedTuple):
    source: Source
    summary: Summary  # of its task's result, so with that task's id and model
    batch: Batch
    answers: Answers

    def keeping(
        self, rows: Array | None = None, related: Sequence[Array] | None = None, stated: Array | None = None
    ) -> Self:
        if (batch := self.batch.keeping(rows, related, stated)) is self.batch:
            return self
        return self._replace(batch=batch, answers=self.answers if rows is None else self.answers.take(rows))

    def followed_by(self, later: "Block") -> "Block":
        """Both as this one's task, where the later label for a row and date holds."""
        batch, old, new = Batch.joined([self.batch, later.batch]), self.source, later.source
        batch = batch.with_stated(last_for_each_date(batch.stated_keys(), batch.stated.since))
        source = old._replace(
            time=max(old.time, new.time), size=batch.size, labels=(*sorted({*old.labels, *new.labels}),)
        )
        source = source._replace(calibrated=(new if len(later.batch.ids) else old).calibrated)
        summary = (later if len(later.batch.ids) else self).summary
        notes = list(dict.fromkeys([*self.summary.notes, *later.summary.notes]))[:MOST_NOTES]
        summary = summary.model_copy(update={"id": self.summary.id, "notes": notes})
        labels = tuple(sorted({*self.answers.labels, *later.answers.labels}))
        return Block(source, summary, batch, Answers.joined([self.answers, later.answers], labels))

    def split(self) -> Iterator["Block"]:
        """In order of time, since rows of about one time are read together, and leave together."""
        batch, empty = self.batch, self._replace(batch=Batch(), answers=Answers.none(0, self.answers.labels))
        if batch.size <= MOST_ROWS:
            yield self
            return
        own = Batch(batch.ids, batch.rows, row_keys=batch.row_keys)
        stated = Batch(stated=batch.stated, label_keys=batch.label_keys)
        for at in _pieces(batch.time, len(batch.ids)):
            yield self._replace(batch=own.with_rows(at), answers=self.answers.take(at))
        for table in batch.related:
            for at in _pieces(table.time, table.count):
                yield empty._replace(batch=Batch(related=(tables.take(table, at),)))
        for at in _pieces(batch.stated.since, len(batch.stated)):
            yield empty._replace(batch=stated.with_stated(at))

    def indexed(self, record: int, draft: Draft, count: int) -> Array:
        """Its rows of the knowledge base's table, sorted."""
        source, batch, found = self.source, self.batch, list[Array]()
        if not source.left:
            found.append(rows.made(NEWEST, [-source.time], -source.stamp, source.size, 0, count))
            found.append(rows.of_name(TASK_NAME, source.stamp, self.summary.id, count))
        dates = [
            batch.stated.since[batch.stated.since > UNDATED],
            *(t.time for t in batch.related if t.time is not None),
        ]
        by_link = [tables.place_keys(t, v.name) for t in batch.related if t.time is None for _, v in t.links]
        places = np.concatenate([tables.NO_TIMES, *map(tables.place_keys, batch.related), *by_link])
        codes = draft.codes(source.labels)[batch.stated.among(source.labels)]
        found += [
            rows.made(BLOCK, [-source.stamp], record, count=count),
            rows.made(ROW, batch.keys(), record, np.arange(len(batch.ids)), count=count),
            rows.made(STATEMENT, batch.stated_keys(), batch.stated.since, source.stamp, codes, count),
            rows.made(RELATED, arrays.distinct(places), record, count=count),
            rows.made(ROW_AT, arrays.distinct(batch.time), record, count=count),
            rows.made(EVENT_AT, arrays.distinct(np.concatenate(dates)), record, count=count),
            rows.made(ENTITY, tables.entity_keys(tables.entities(batch.all_tables)), record, count=count),
        ]
        return np.concatenate([each[np.lexsort((each[:, A], each[:, KEY]))] for each in found])

    def to_bytes(self) -> bytes:
        batch, described = self.batch, []
        parts: dict[str, Array | bytes | None] = {"ids": arrays.join(batch.ids), **batch.stated.parts()}
        parts |= {name: getattr(self.answers, name) for name in _ANSWERS}
        parts["probabilities"] = self.answers.probabilities[~self.answers.known]
        for k, table in enumerate(batch.all_tables):
            described.append(table.described())
            parts.update(table.parts(str(k)))
        header: dict[str, Any] = {"source": self.source, "summary": self.summary.model_dump(), "tables": described}
        header |= {"stated": batch.stated.labels, "answers": self.answers.labels, "narrowed": _narrow(parts)}
        return codec.pack(header, parts)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        header, parts = codec.unpack(data)
        try:
            for name, (kind, least) in header["narrowed"].items():
                parts[name] = parts[name].astype(kind) + least
            own, *related = (RowTable.restored(each, str(k), parts) for k, each in enumerate(header["tables"]))
            stated, source = DatedLabels.restored((header["stated"], ()), parts), Source(*header["source"])
            batch = Batch(arrays.split(parts["ids"].tobytes()), own, tuple(related), stated)
            answers = Answers(tuple(header["answers"]), *(parts[name] for name in _ANSWERS))
            probabilities = np.eye(len(answers.labels), dtype=np.float32)[answers.label]  # of a known label
            probabilities[~answers.known] = answers.probabilities
            answers = answers._replace(probabilities=probabilities)
            if {len(batch.ids), *map(len, answers[1:])} != {own.count} or len(stated.ids) != len(stated):
                raise ValueError
            if any(len(values) != table.count for table in (own, *related) for values in table.arrays()):
                raise ValueError
            source = source._replace(labels=tuple(source.labels))
            return cls(source, Summary.model_validate(header["summary"]), batch, answers)
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            raise Damaged.record("a block of rows") from error


def name_of(record: int) -> str:
    return f"block-{record:x}"


def add(draft: Draft, blocks: Iterator[Block] | Sequence[Block]) -> None:
    def written() -> Iterator[list[Array]]:
        # Numbers that follow each other take little room in the table's pages.
        for record, block in enumerate(blocks, new_number() >> 1):
            draft.put(name_of(record), block.to_bytes())
            draft.mentions.update(block.source.labels)
            yield [block.indexed(record, draft, 1)]

    # As one segment. Several would be merged at once, and leave as much again free in a SQLite file.
    draft.add_rows(LsmTree(tuple(gathered(written())), draft.snapshot.records).scan())


def remove(draft: Draft, record: int, block: Block) -> None:
    draft.add_rows([block.indexed(record, draft, -1)])
    draft.mentions.subtract(block.source.labels)
    draft.dead.append(name_of(record))


def read(snapshot: Snapshot, records: Sequence[int]) -> list[Block]:
    turns = (map(name_of, records[at : at + _AT_ONCE]) for at in range(0, len(records), _AT_ONCE))
    return [b for names in turns for b in snapshot.records.whole(list(names), lambda _, data: Block.from_bytes(data))]


def records_of(snapshot: Snapshot) -> list[int]:
    """Of all its blocks, in the order of their commits."""
    found = snapshot.table.everything(BLOCK)
    listed: list[int] = found[np.argsort(-found[:, KEY], kind="stable"), A].tolist()
    return listed


def everything(snapshot: Snapshot) -> list[Block]:
    return read(snapshot, records_of(snapshot))


def task_count(blocks: Sequence[Block]) -> int:
    return len({block.source.stamp for block in blocks if not block.source.left})


def _narrow(parts: dict[str, Array | bytes | None]) -> dict[str, tuple[str, int]]:
    """Has whole numbers less their least, in as few bytes as that takes. Returns their types and least values."""
    narrowed = {}
    for name, values in parts.items():
        if isinstance(values, np.ndarray) and values.dtype.kind == "i" and len(values) > _WORTH_NARROWING:
            narrowed[name] = values.dtype.str, (least := int(values.min()))
            parts[name] = (values - least).astype(np.min_scalar_type(int(values.max()) - least))
    return narrowed


def _pieces(time: Array | None, count: int) -> list[Array]:
    order = np.arange(count) if time is None else np.argsort(time, kind="stable")
    return [order[at : at + MOST_ROWS] for at in range(0, count, MOST_ROWS)]
