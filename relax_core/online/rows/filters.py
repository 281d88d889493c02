"""Tells from memory that a row is not stored, or that nothing of it was erased, which is nearly always so."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np

from relax_core.ingest.online.plain import PlainRow
from relax_core.knowledge.reading import erased
from relax_core.knowledge.stored.rows import PIN, RELATED, ROW, STATEMENT
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import KEY
from relax_core.knowledge.table.reading import LsmTree, whole
from relax_core.knowledge.table.records import Records
from relax_core.knowledge.table.segments import Segment
from relax_core.task import arrays, mentions

_QUICK_ROWS = 2**17  # of a segment. A larger one is read in the background


class KeyFilter:
    """Has 32 bits of each key of a row, a label's row and a related row, for each segment of the table."""

    def __init__(self, snapshot: Snapshot, earlier: Self | None) -> None:
        self._lists: dict[str, memoryview] = {}
        self._unread: list[Segment] = []
        for listed, segment in zip(snapshot.head.segments, snapshot.table.segments, strict=True):
            if earlier and listed.name in earlier._lists:
                self._lists[listed.name] = earlier._lists[listed.name]
            elif listed.rows <= _QUICK_ROWS:
                self._lists[listed.name] = _keys(segment, snapshot.records)
            else:
                self._unread.append(segment)

    def complete(self, records: Records) -> None:
        """Until then, any key may be stored."""
        while self._unread:
            self._lists = self._lists | {self._unread[-1].name: _keys(self._unread[-1], records)}
            self._unread.pop()

    def may_have(self, key: int) -> bool:
        key >>= 32
        return bool(self._unread) or any(
            (at := bisect_left(keys, key)) < len(keys) and keys[at] == key for keys in self._lists.values()
        )


def _keys(segment: Segment, records: Records) -> memoryview:
    table, found = LsmTree((segment,), records), [np.empty(0, np.int32)]
    for kind in (PIN, ROW, STATEMENT, RELATED):
        found += ((rows[:, KEY] >> 32).astype(np.int32) for rows in table.scan(whole(kind)))
    return arrays.distinct(np.concatenate(found)).data


class ErasedFilter(erased.Filter):
    """`erased_rows.keep_out` has the rule."""

    @staticmethod
    def texts_of(row: PlainRow, kinds: Mapping[str, str], own_kinds: Iterable[str]) -> list[str]:
        """Its id, its entities, the rows that it may be a child of, and the ids that its cells may mention."""
        found = [row.id, *(f"{kinds[link]}:{value}" for link, value in row.links.items())]
        found += (value for link, value in row.links.items() if kinds[link] in own_kinds)
        named = [text for cell in row.cells.values() for text in mentions.candidates(cell)]
        return [*found, *named, *(text.lower() for text in named)]
