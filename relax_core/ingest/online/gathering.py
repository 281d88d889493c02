"""Puts together objects that were each read alone, and refuses those that contradict an earlier one."""

from collections.abc import Collection, Sequence

from relax_core.errors import InputError
from relax_core.ingest.online.converting import by_content
from relax_core.ingest.online.forms import Part, Read
from relax_core.ingest.online.plain import PlainLabel, PlainRow, PlainTask, Refusal
from relax_core.ingest.rows.labels import two_labels
from relax_core.ingest.rows.schema import RowSchema
from relax_core.ingest.values.known_labels import folded
from relax_core.task.schema import Header


class Gathering:
    """The rows are added first, so that a refused one takes its labels and its children with it."""

    def __init__(self, schema: RowSchema) -> None:
        self._schema = schema
        self._rows: dict[str, PlainRow] = {}
        self._related: dict[str, list[PlainRow]] = {}
        self._labels: dict[tuple[str, int], PlainLabel] = {}
        self._spelt: dict[str, str] = {}
        self._refused: list[Refusal] = []
        self._bad_ids: set[str | None] = set()

    def add(self, part: Part, position: int, table: str | None, read: Read) -> None:
        row, label = read
        if row and table:
            if not (self._bad_ids and any(map(self._is_refused, self._parents(table, row)))):
                self._related.setdefault(table, []).append(row)
        elif row and self._rows.get(row.id, row) != row:
            cause = f"an earlier row has the id {row.id!r:.80}, with other content."
            self.refuse(part.where(position), InputError(cause, "Give each row an id of its own."))
        elif label and (error := self._contradiction(label)):
            self.refuse(part.where(position), error, row and row.id)
        else:
            if row:
                self._rows[row.id] = row
            if label and not self._is_refused(label.id):
                self._add_label(label)

    def refuse(self, where: str, error: InputError, id: str | None = None) -> None:
        self._refused.append(Refusal(where, error.at(where)))
        self._bad_ids.add(id)

    def task(self, header: Header, notes: Sequence[str]) -> PlainTask:
        if self._refused and not (self._rows or self._related or self._labels):
            raise self._refused[0].error
        related = {name: by_content(self._related[name]) for name in sorted(self._related)} if self._related else {}
        labels = [self._labels[key] for key in sorted(self._labels)] if self._labels else []
        return PlainTask(header, list(self._rows.values()), related, labels, list(notes), self._refused)

    def _add_label(self, label: PlainLabel) -> None:
        """A label takes the place of a block at the same time."""
        if label.label is None:
            self._labels.setdefault(label[:2], label)
        else:
            self._labels[label[:2]], self._spelt[folded(label.label)] = label, label.label

    def _contradiction(self, label: PlainLabel) -> InputError | None:
        if (name := label.label) is None:
            return None
        if self._labels.get(label[:2], label).label not in (None, name):
            return two_labels(label.id)
        if (other := self._spelt.get(folded(name), name)) != name:
            return InputError(f"the label is {name!r:.80}, and elsewhere {other!r:.80}.", "Spell them alike.")
        return None

    def _is_refused(self, id: str) -> bool:
        return id in self._bad_ids and id not in self._rows

    def _parents(self, table: str, row: PlainRow) -> Collection[str]:
        links, kinds = self._schema.related[table].links, self._schema.options.own_kinds
        return [row.links[column] for column, kind in links if kind in kinds and column in row.links]
