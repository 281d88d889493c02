"""Reads a body through the normaliser, and where that refuses it, finds the objects that are at fault."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from relax_core.errors import InputError
from relax_core.ingest.attributes import read_task
from relax_core.ingest.frames.headers import Role
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.normalise import normalise
from relax_core.ingest.online.converting import plain_of
from relax_core.ingest.online.forms import NODES, Item, Part, Read, body_of
from relax_core.ingest.online.plain import PlainTask
from relax_core.ingest.rows.schema import RowSchema
from relax_core.task import limits

Found = tuple[str | None, Read] | InputError  # with the name of its table, as a form has it
_LARGEST_WHOLE = 10**400


@dataclasses.dataclass(frozen=True)
class Normaliser:
    schema: RowSchema
    overrides: Mapping[str, Any]

    def read(self, body: object) -> PlainTask:
        _check_sizes(body)
        frames, header = read_task(body, self.overrides, of_rows=True)
        return plain_of(normalise(frames, (), Layout(schema=self.schema), header).only())

    def each(
        self, head: Item, part: Part, items: Sequence[Any], positions: Sequence[int], notes: list[str]
    ) -> Iterator[tuple[int, Found]]:
        """The objects at these positions, which are halved until each bad one is alone."""
        # With all the list's keys, so that a role is found under the same one as for the other objects.
        empty = dict.fromkeys(key for key in part.keys if isinstance(key, str))
        some = [{**empty, **item} if isinstance(item := items[k], Mapping) else item for k in positions]
        try:
            task = self.read({**head, **body_of({part.name: some})})
        except InputError as error:
            if len(positions) == 1:
                yield positions[0], _unplaced(error, part)
                return
        else:
            if (found := _in_order(task, positions)) is not None:
                notes += task.notes
                yield from zip(positions, found, strict=True)
                return
        half = len(positions) // 2
        yield from self.each(head, part, items, positions[:half], notes)
        yield from self.each(head, part, items, positions[half:], notes)

    def id_of(self, row: object) -> str | None:
        """Of a row that was refused, if that much of it can be read."""
        if isinstance(row, Mapping):
            keys = [key for key in row if isinstance(key, str)]
            for name in (self.schema.options.roles.get("id_column", "id"), "id"):
                for at in Role("id", name).find_all(keys):
                    with suppress(InputError):
                        return self.read({NODES: [{"id": row[keys[at]], "blocked": True}]}).labels[0].id
        return None


def _in_order(task: PlainTask, positions: Sequence[int]) -> list[Found] | None:
    """What became of each object, unless the normaliser has merged or sorted them so that it cannot be told."""
    for name, rows in task.related.items():  # Their order does not matter.
        return [(name, (row, None)) for row in rows]
    if not task.rows:
        return [(None, (None, next(iter(task.labels), None)))] if len(positions) == 1 else None
    if len(task.rows) < len(positions):
        return None
    labels = {label.id: label for label in task.labels}
    found = [(row, labels.get(row.id)) for row in task.rows]
    if all(row.id == f"row {k + 1}" for k, row in enumerate(task.rows)) and not task.header.learn:
        ids = [f"row {k + 1}" for k in positions]
        found = [
            (row._replace(id=id), label and label._replace(id=id)) for id, (row, label) in zip(ids, found, strict=True)
        ]
    return [("", each) for each in found]


def _unplaced(error: InputError, part: Part) -> InputError:
    """It was read alone, so as the first of its list."""
    place = f"^({re.escape(part.where(0))}|{re.escape(part.name)}): "
    error.message = error.message._replace(cause=re.sub(place, "", error.message.cause))
    return error


def _check_sizes(body: object) -> None:
    level = [body]
    for _ in range(limits.NESTING + 2):
        for value in level:
            if isinstance(value, str):
                limits.check_length(value, limits.CELL_LENGTH, "a value")
            elif isinstance(value, int) and abs(value) > _LARGEST_WHOLE:
                raise InputError("a number has more than 400 digits. Send it as text.")
        inside = {id(each): each for each in level if isinstance(each, dict | list | tuple)}.values()
        if not (level := [v for each in inside for v in (each.values() if isinstance(each, dict) else each)]):
            return
    raise InputError(f"a value is nested more than {limits.NESTING} deep.")
