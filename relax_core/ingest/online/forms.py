"""What each key of a body's objects means. The normaliser's own rules find that, once for each set of keys."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from relax_core.errors import InputError
from relax_core.ingest.attributes import read_task
from relax_core.ingest.frames.frame import Frame, RowFrames
from relax_core.ingest.frames.headers import Role
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.online import cells
from relax_core.ingest.online.cells import Reader, Unusual
from relax_core.ingest.online.plain import PlainLabel, PlainRow
from relax_core.ingest.rows import columns, reading
from relax_core.ingest.rows.roles import Table, notes_on_unused
from relax_core.ingest.rows.schema import RowSchema
from relax_core.ingest.time import label_dates, periods
from relax_core.ingest.values import leakage
from relax_core.task.dated import UNDATED

Item = Mapping[str, Any]  # one of the objects in a list
Read = tuple[PlainRow | None, PlainLabel | None]
ROWS, NODES = "rows", "nodes"
_TABLE = "table "


class Part(NamedTuple):
    """One of a body's lists."""

    name: str  # "rows", "nodes", or "table" and its name
    keys: tuple[str, ...]  # of all its objects

    @staticmethod
    def of_table(called: str) -> str:
        return _TABLE + called

    def where(self, position: int) -> str:
        return f"{self.name[:-1] if self.name in (ROWS, NODES) else f'{self.name}, row'} {position + 1}"


def body_of(lists: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """From the lists, by the names of their parts."""
    tables = {name.removeprefix(_TABLE): items for name, items in lists.items() if name.startswith(_TABLE)}
    return {ROWS: lists.get(ROWS, []), NODES: lists.get(NODES, []), "tables": tables}


class Form:
    """Reads the objects of one list."""

    def __init__(self, frame: Frame, table: Table | None, layout: Layout, schema: RowSchema) -> None:
        """`table` is None for labels."""
        keys, order = frame.headers, layout.dates or schema.options.order_of_times
        roles = {role: keys[at] for role, at in frame.at.items()}
        self.table = table and table.name
        self._id = roles.get("id")
        self._read_label = _label_reader(roles, layout, order)
        self._time: tuple[str, Reader] | None = None
        self._links: list[tuple[str, str, Reader]] = []
        self._columns: list[tuple[str, str, Reader]] = []
        self._missing, self._new = list[str](), [] if table else [keys[at] for at in frame.spare()]
        if not (table and (trained := schema.table(table.name))):
            return
        if trained.timed:
            self._time = roles["time"], cells.time_reader(roles["time"], layout, order)
        link = cells.link_reader(layout)
        self._links = [
            (keys[at], each.column, link) for each in table.links if (at := table.position(each)) is not None
        ]
        match = columns.matched(trained.columns, frame, layout)
        for at, wanted in match.wanted.items():
            self._columns += [(keys[at], each.name, cells.column_reader(each, schema.options)) for each in wanted]
        self._missing, self._new = match.missing, [keys[at] for at in match.new()]

    def read(self, item: Item, position: int) -> Read:
        get = item.get
        id = cells.name_of(get(self._id)) if self._id else "" if self.table else f"row {position + 1}"
        label = self._read_label(id, item) if self._read_label else None
        if self.table is None:
            return None, label
        time = None
        if self._time and (time := self._time[1](get(self._time[0]))) > periods.latest():
            raise Unusual
        return PlainRow(id, time, _filled(get, self._links), _filled(get, self._columns)), label

    def notes(self, items: Sequence[Item]) -> list[str]:
        if not (self._missing or self._new):
            return []
        new = [key for key in self._new if any((cell := item.get(key)) is not None and cell == cell for item in items)]
        return notes_on_unused(new) if self.table is None else columns.notes_on(self.table, self._missing, new)

    def has_each(self, names: set[str]) -> bool:
        """Whether each of these columns is read from the key of its own name."""
        return names <= {name for key, name, _ in self._columns if key == name}


def forms_of(parts: Sequence[Part], learn: bool, schema: RowSchema) -> list[Form] | None:
    """One for each part. None if the keys alone are enough to refuse the body, or need the cells to tell."""
    layout = schema.completed(Layout(schema=schema))
    try:
        body = body_of({part.name: [dict.fromkeys(part.keys)] for part in parts})
        given, header = read_task(body, {"kb": "any", "learn": learn}, of_rows=True)
        assert isinstance(given, RowFrames)
        layout, rows, related, labelled = reading.arranged(given, (), layout, header, [])
        frames = [rows.frame, *labelled, *(table.frame for table in related)]
        leakage.withhold_labels(reading.NO_ROWS, frames, (), dataclasses.replace(layout, use=()))
        if any("label" in frame and "known" in frame.with_roles([Role("known")], layout) for frame in frames):
            return None
    except InputError:
        return None
    found: dict[str, tuple[Frame, Table | None]] = {
        table.frame.name: (table.frame, table) for table in (rows, *related)
    }
    found |= {frame.name: (frame, None) for frame in labelled}
    # Keys that differ only in case become one header, and a table's name may be tidied.
    if any(part.name not in found or tuple(found[part.name][0].headers) != part.keys for part in parts):
        return None
    return [Form(*found[part.name], layout, schema) for part in parts]


def _filled(get: Callable[[str], Any], readers: list[tuple[str, str, Reader]]) -> dict[str, Any]:
    found = {}
    for key, name, read in readers:
        if (cell := get(key)) is not None and (value := read(cell)) is not None:
            found[name] = value
    return found


def _label_reader(
    roles: Mapping[str, str], layout: Layout, order: str | None
) -> Callable[[str, Item], PlainLabel | None] | None:
    read: dict[str, Reader] = {"label": cells.label_reader(layout), "blocked": cells.truth_reader(layout)}
    read[label_dates.ROLE] = cells.time_reader(roles.get(label_dates.ROLE, ""), layout, order)
    if not (readers := [(roles[role], role, read[role]) for role in read if role in roles]):
        return None
    may_be_dated, must_be_dated = "label" in roles or "blocked" in roles, layout.delay is None

    def label(id: str, item: Item) -> PlainLabel | None:
        found = _filled(item.get, readers)
        name, since = found.get("label"), found.get(label_dates.ROLE, UNDATED)
        if (name and must_be_dated) if since == UNDATED else not may_be_dated:
            raise Unusual
        return PlainLabel(id, since, name) if name or found.get("blocked") else None

    return label
