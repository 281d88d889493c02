"""Reads tasks from any kind of file. A bad task is handed on as its error, so a stream goes on."""

import itertools
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from relax_core.errors import InputError
from relax_core.model.assemble import from_json
from relax_core.model.schema import Header
from relax_core.model.task import TaskArrays
from relax_producer.files.graph_files import read_graphml, with_attributes
from relax_producer.files.json_tasks import read_json
from relax_producer.files.layout import Layout
from relax_producer.files.sources import TABLES, kind, opened, shown
from relax_producer.files.table_tasks import read_tables

Placed = tuple[str, TaskArrays | InputError]
_TYPED = 50_000


def read_tasks(
    names: Sequence[str], overrides: Mapping[str, Any], layout: Layout, say: Callable[[str], None]
) -> Iterator[Placed]:
    """Each task with its place. `overrides` take the place of a task's own keys, and `say` gets remarks."""
    header = Header.parse(overrides)
    tasks = _remarked(itertools.chain.from_iterable(_read(name, overrides, header, layout, say) for name in names), say)
    if header.id is None:
        return tasks
    if layout.task_column or len(first := list(itertools.islice(tasks, 2))) > 1:
        raise InputError("--id names one task, and there are several. Give each its own id in the file.")
    return iter(first)


def _remarked(tasks: Iterator[Placed], say: Callable[[str], None]) -> Iterator[Placed]:
    """Ids are exact, but two that look alike are often a slip in a file small enough to be typed."""
    seen: dict[str, str] | None = {}
    for place, task in tasks:
        if seen is not None and isinstance(task, TaskArrays):
            if len(seen) + len(task.ids) > _TYPED:
                seen = None
            elif twins := _twins(task, seen):
                say(
                    f"{place}: {twins[0]!r} and {twins[1]!r} are taken as two nodes. If they are one, spell them alike."
                )
                seen = None
        yield place, task


def _twins(task: TaskArrays, seen: dict[str, str]) -> tuple[str, str] | None:
    for name in task.ids.to_list():
        if (other := seen.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(" ."), name)) != name:
            return other, name
    return None


def _is_table(name: str, layout: Layout) -> bool:
    if kind(name) in (*TABLES, ".json", ".jsonl", ".ndjson", ".graphml"):
        return kind(name) in TABLES
    if not Path(name).is_file():  # A pipe can be read only once, so the flags must tell.
        return bool(layout.nodes or layout.link or layout.task_column or layout.source_column)
    with opened(name) as stream:
        return not stream.read(100).lstrip(b"\xef\xbb\xbf\xff\xfe\x00 \t\r\n").startswith((b"{", b"["))


def _read(
    name: str, overrides: Mapping[str, Any], header: Header, layout: Layout, say: Callable[[str], None]
) -> Iterator[Placed]:
    try:
        if _is_table(name, layout):
            yield from read_tables(name, layout, header, say)
            return
        for flag in ("nodes", "task_column", "link", "source_column", "target_column", "id_column"):
            if getattr(layout, flag):
                raise InputError(f"{shown(name)}: --{flag.replace('_', '-')} goes with a table, and this is not one.")
        place = None
        for place, value in (
            [(name, read_graphml(name))] if kind(name) == ".graphml" else read_json(name, layout.encoding)
        ):
            try:
                if isinstance(value, InputError):
                    yield place, value
                else:
                    yield place, from_json(with_attributes(value, layout), overrides, bool(layout.label_column))
            except InputError as error:
                yield place, InputError(f"{place}: {error}")
        if place is None and name != "-":
            raise InputError(f"{name}: there is no task in it.")
    except InputError as error:
        yield name, error
