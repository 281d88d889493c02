"""Reads a task of a few timed rows in JSON, by the schema of a model.

Objects whose cells all have common forms are read in plain Python. If one has not, the normaliser reads the body.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from relax_core.errors import InputError
from relax_core.ingest.online import bodies
from relax_core.ingest.online.cells import Unusual
from relax_core.ingest.online.forms import NODES, ROWS, Form, Item, Part, body_of, forms_of
from relax_core.ingest.online.gathering import Gathering
from relax_core.ingest.online.plain import PlainTask
from relax_core.ingest.online.refusing import Found, Normaliser
from relax_core.ingest.rows.schema import RowSchema
from relax_core.task import limits
from relax_core.task.schema import Header

_Lists = dict[str, list[Any]]  # by the name of the part

# What can be read in about a millisecond.
_BYTES_AT_ONCE, _OBJECTS_AT_ONCE, _NEW_KEYS_AT_ONCE = 2**13, 100, 100
_MOST_CACHED, _LONGEST_CACHED = 256, 2**16  # sets of keys, and characters in one
_PLAIN_HEADER = frozenset(("id", "kb", "learn", "meta", "options"))
_ONLY_SCORE = {"score": True}


class RowReader:
    """Threads may share one."""

    def __init__(self, schema: RowSchema) -> None:
        self._schema = schema
        self._forms: dict[tuple[Any, ...], list[Form] | None] = {}
        self._optional = {
            each.name for each in schema.rows.columns.columns if each.has_gaps and not each.notation.header
        }

    def read(
        self, kb: str, body: bytes | Mapping[str, Any], at_once: bool = False, learn: bool = True
    ) -> PlainTask | None:
        """None only if it is wanted `at_once`, and would take long. If no part of it is good, it is refused whole.

        `learn` overrules the body only if it is False.
        """
        overruled = {} if learn else {"learn": False}
        if isinstance(body, bytes):
            if at_once and len(body) > _BYTES_AT_ONCE:
                return None
            if task := self._plainly(kb, bodies.quickly(body), overruled, at_once, body):
                return task
            body = bodies.exactly(body)
        if (task := self._plainly(kb, body, overruled, at_once)) or at_once:
            return task
        normaliser = Normaliser(self._schema, {"kb": kb, "options": _ONLY_SCORE} | overruled)
        try:
            return normaliser.read(body)
        except InputError:
            if (split := _split(body)) is None or not any(split[1].values()):
                raise
        return self._one_by_one(normaliser, *split)

    def _plainly(
        self, kb: str, body: Any, overruled: dict[str, bool], at_once: bool, text: bytes | None = None
    ) -> PlainTask | None:
        """`text` is given if the body was parsed from it quickly."""
        if (split := _split(body)) is None:
            return None
        head, lists = split
        parts, keys = [], len(body) + len(body.get("tables") or ())
        for name, items in lists.items():
            if at_once and len(items) > _OBJECTS_AT_ONCE:
                return None
            for item in items:
                if type(item) is not dict:
                    return None
                keys += len(item)
            if items:
                parts.append(Part(name, tuple(items[0] if len(items) == 1 else dict.fromkeys(chain(*items)))))
            elif name not in (ROWS, NODES) and name not in map(Part.of_table, self._schema.related):
                return None
        if text and (type(head.get("id")) is float or not bodies.has_at_most(text, keys)):
            return None
        header = _header(kb, head | overruled)
        if not header or (forms := self._forms_of(parts, header.learn, at_once)) is None:
            return None
        found, notes = Gathering(self._schema), dict[str | None, list[str]]()
        try:
            for part, form in zip(parts, forms, strict=True):
                for position, item in enumerate(items := lists[part.name]):
                    found.add(part, position, form.table, form.read(item, position))
                if own := form.notes(items):
                    notes[form.table] = own
        except Unusual:
            return None
        order = sorted(notes, key=lambda table: (table is not None, table)) if notes else ()  # as the normaliser's
        return found.task(header, [note for table in order for note in notes[table]])

    def _one_by_one(self, normaliser: Normaliser, head: Item, lists: _Lists) -> PlainTask:
        header = normaliser.read({**head, **body_of({name: [] for name in lists})}).header
        found, notes = Gathering(self._schema), list[str]()
        has_dependants = any(items for name, items in lists.items() if name != ROWS)
        for name, items in lists.items():
            objects = [item for item in items if isinstance(item, Mapping)]
            part = Part(name, tuple(dict.fromkeys(chain(*objects))))
            limits.check_table(len(items), len(part.keys), lambda: sum(map(len, objects)))  # noqa: B023
            forms = self._forms_of([part], header.learn, False) if head.keys() <= _PLAIN_HEADER else None
            read = _usual(forms[0], items) if forms else {}
            notes += forms[0].notes([items[k] for k in read]) if forms and read else ()
            if others := [k for k in range(len(items)) if k not in read]:
                read.update(normaliser.each(head, part, items, others, notes))
            for position, each in sorted(read.items()):
                if isinstance(each, InputError):
                    id = normaliser.id_of(items[position]) if name == ROWS and has_dependants else None
                    found.refuse(part.where(position), each, id)
                else:
                    found.add(part, position, *each)
        return found.task(header, list(dict.fromkeys(notes)))

    def _forms_of(self, parts: Sequence[Part], learn: bool, at_once: bool) -> list[Form] | None:
        try:
            return self._forms[learn, *parts]
        except KeyError:
            keys = [key for part in parts for key in (part.name, *part.keys)]
        if not all(type(key) is str for key in keys) or sum(map(len, keys)) > _LONGEST_CACHED:
            return None
        forms = self._with_all_optional(parts, learn, at_once)
        if forms is None and at_once and len(keys) > _NEW_KEYS_AT_ONCE:
            return None
        if len(self._forms) >= _MOST_CACHED:
            self._forms.clear()
        forms = self._forms[learn, *parts] = forms or forms_of(parts, learn, self._schema)
        return forms

    def _with_all_optional(self, parts: Sequence[Part], learn: bool, at_once: bool) -> list[Form] | None:
        """Rows that leave out their empty cells have ever new sets of keys, which can all share one form."""
        if not parts or parts[0].name != ROWS or self._optional <= set(parts[0].keys):
            return None
        keys = (*(key for key in parts[0].keys if key not in self._optional), *sorted(self._optional))
        forms = self._forms_of([Part(ROWS, keys), *parts[1:]], learn, at_once)
        return forms if forms and forms[0].has_each(self._optional) else None


def _split(body: Any) -> tuple[dict[str, Any], _Lists] | None:
    """Its header, and its lists with the rows first. None if it has not the shape of a task."""
    if type(body) is not dict and not isinstance(body, Mapping):
        return None
    head, lists = dict(body), {}
    if (rows := head.pop(ROWS, None)) is not None:
        lists[ROWS] = rows
    if head:
        lists[NODES], tables = head.pop(NODES, []), head.pop("tables", {})
        if type(tables) is not dict or not all(type(name) is str for name in tables):
            return None
        lists |= {Part.of_table(name): items for name, items in tables.items()}
    for items in lists.values():
        if type(items) is not list:
            return None
    return head, lists


def _usual(form: Form, items: Sequence[Any]) -> dict[int, Found]:
    found: dict[int, Found] = {}
    for position, item in enumerate(items):
        try:
            if type(item) is dict:
                found[position] = form.table, form.read(item, position)
        except Unusual:
            continue
    return found


def _header(kb: str, head: Item) -> Header | None:
    """None if it has a key or an option that bears on how the rows are read."""
    if not head:
        return _usual_header(kb, True)
    if head.keys() == {"learn"} and type(head["learn"]) is bool:
        return _usual_header(kb, head["learn"])
    if not head.keys() <= _PLAIN_HEADER:
        return None
    try:
        header = Header.parse(head, {"kb": kb, "options": _ONLY_SCORE})
        header.check()
    except InputError:
        return None
    return None if header.options.rank or header.options.only else header


@lru_cache(_MOST_CACHED)
def _usual_header(kb: str, learn: bool) -> Header:
    return Header.parse({"kb": kb, "learn": learn, "options": _ONLY_SCORE})
