"""Reads tasks from any kind of file. A bad task is handed on as its error, so a stream goes on."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from relax_core.assemble import from_json
from relax_core.errors import InputError
from relax_core.schema import Header
from relax_core.task import TaskArrays
from relax_producer.files.json_tasks import read_json
from relax_producer.files.sources import kind, shown
from relax_producer.files.table_tasks import read_tables

Placed = tuple[str, TaskArrays | InputError]


def read_tasks(names: Sequence[str], overrides: Mapping[str, Any], nodes: str | None = None) -> Iterator[Placed]:
    """Each task with its place. `overrides` take the place of a task's own keys."""
    header = Header.parse(overrides)
    tasks = itertools.chain.from_iterable(_read(name, overrides, header, nodes) for name in names)
    if header.id is None:
        return tasks
    if len(first := list(itertools.islice(tasks, 2))) > 1:
        raise InputError("--id names one task, and there are several. Give each its own id in the file.")
    return iter(first)


def _read(name: str, overrides: Mapping[str, Any], header: Header, nodes: str | None) -> Iterator[Placed]:
    try:
        if kind(name) == ".csv":
            yield name, read_tables(name, nodes, header)
            return
        if nodes:
            raise InputError(f"{shown(name)}: --nodes goes with an edge table. In JSON, list the nodes in the task.")
        place = None
        for place, value in read_json(name):
            try:
                yield place, value if isinstance(value, InputError) else from_json(value, overrides)
            except InputError as error:
                yield place, InputError(f"{place}: {error}")
        if place is None and name != "-":
            raise InputError(f"{name}: there is no task in it.")
    except InputError as error:
        yield name, error
