"""Two small records: how a knowledge base's tables are read, and the definition of its histories."""

import dataclasses
import itertools
from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from relax_core.errors import Damaged, InputError
from relax_core.features import terms
from relax_core.features.histories.definition import FeatureInfo, Summed
from relax_core.features.histories.encoder import Histories
from relax_core.ingest.rows.schema import RowSchema
from relax_core.knowledge.rows import tables
from relax_core.knowledge.rows.batch import Batch
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.records import as_parts, new_number
from relax_core.task import storable
from relax_core.task.columns import ColumnType
from relax_core.task.row_tables import RowTable

Linked = tuple[str, str, str]  # a table, one of its links, and that link's kind


class Form(BaseModel):
    """All that its tables have had so far. A column keeps the type that it had first."""

    model_config = ConfigDict(frozen=True)

    reading: RowSchema | None = None
    types: dict[str, dict[str, ColumnType]] = {}  # by table
    dated: dict[str, bool] = {}
    links: frozenset[Linked] = frozenset()
    # For a table with no time: the links in which no input had a value twice. It describes the entities of those.
    unique: dict[str, tuple[str, ...]] = {}

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Form":
        if not (snapshot.head.rows and snapshot.head.rows.form):
            return cls()
        return snapshot.records.whole([snapshot.head.rows.form], lambda _, data: cls.from_bytes(data))[0]

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            return cls.model_validate_json(data)
        except ValueError as error:
            raise Damaged.record("the form of the tables") from error

    def extended(self, batch: Batch) -> Self:
        types, dated, links = dict(self.types), dict(self.dated), set(self.links)
        unique = dict(self.unique)
        for table in (table for table in batch.all_tables if table.count):
            if dated.setdefault(table.name, table.time is not None) != (table.time is not None):
                has, had = ("no", "a") if table.time is None else ("a", "no")
                raise InputError(
                    f"the table {table.name!r} has {has} time column, and the stored one has {had} time column. "
                    "Give it the same columns, or another name."
                )
            types[table.name] = {column.name: column.type for column in table.columns.named} | types.get(table.name, {})
            links.update((table.name, link.values.name, link.kind) for link in table.links)
            if table.time is None:
                most = {values.name: np.bincount(values.values + 1)[1:].max(initial=0) for _, values in table.links}
                before = unique.get(table.name, [name for name in most if most[name]])
                unique[table.name] = tuple(name for name in before if most.get(name, 0) <= 1)
        return self.model_copy(update={"types": types, "dated": dated, "links": frozenset(links), "unique": unique})

    def described(self, table: str) -> str | None:
        """The link whose entities a table describes, if it does."""
        return next(iter(self.unique.get(table, ())), None)

    def conformed(self, batch: Batch) -> Batch:
        rows, *related = (tables.with_types(t, self.types.get(t.name, {})) for t in batch.all_tables)
        return batch._replace(rows=rows, related=tuple(table for table in related if table.count))

    def store(self, draft: Draft) -> None:
        draft.set_rows(form=_put(draft, "form", self.model_dump_json().encode()))


class Definition(NamedTuple):
    histories: Histories
    links: frozenset[Linked]  # those that there were when it was made

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Definition | None":
        if not (snapshot.head.rows and snapshot.head.rows.definition):
            return None
        return snapshot.records.whole([snapshot.head.rows.definition], lambda _, data: cls.from_bytes(data))[0]

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            histories, links = storable.from_bytes(data)
            if not (isinstance(histories, Histories) and histories.widths):
                raise TypeError
            return cls(histories, frozenset(links))
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            raise Damaged.record("the definition of the histories") from error

    def to_bytes(self) -> bytes:
        return storable.to_bytes((self.histories, sorted(self.links)))

    @property
    def version(self) -> str:
        return blake2b(self.to_bytes(), digest_size=4).hexdigest()

    @property
    def labels(self) -> tuple[str, ...]:
        return self.histories.labels

    def covers(self, labels: Sequence[str], form: Form) -> bool:
        return set(labels) <= set(self.labels) and form.links <= self.links

    def covered(self, related: Sequence[RowTable]) -> tuple[RowTable, ...]:
        names = {table for table, _, _ in self.links}
        return tuple(table for table in related if table.count and table.name in names)

    def without(self, texts: Sequence[str]) -> Self:
        """With no hash of these levels or words. Their slots stay, under numbers that no text has, and are empty."""
        levels = {level for source in self.histories.sources for column in source.columns for level in column.levels}
        if not (gone := levels.intersection(terms.keys_as_level_or_word(texts).tolist())):
            return self
        unused = dict(zip(sorted(gone), itertools.count(min(*levels, 0) - 1, -1)))

        def cleaned(part: object) -> object:
            if isinstance(part, Summed):
                return dataclasses.replace(part, levels=tuple(unused.get(level, level) for level in part.levels))
            if isinstance(part, FeatureInfo) and part.level in unused:
                level = unused[part.level]
                return dataclasses.replace(part, level=level, id=part.id.replace(str(part.level), str(level)))
            return part

        return self._replace(histories=storable.mapped(self.histories, cleaned))

    def store(self, draft: Draft) -> None:
        draft.set_rows(definition=_put(draft, "histories", self.to_bytes()))


def _put(draft: Draft, kind: str, data: bytes) -> str:
    draft.put_for_head(name := f"{kind}-{new_number():x}", as_parts(name, data))
    return name
