"""Reading tasks in Python, as the commands do."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Unpack

from relax_core.errors import InputError
from relax_core.stores.base import Store
from relax_core.task.task import TaskArrays
from relax_producer.common.frames import DataFrame
from relax_producer.common.keywords import FileKeywords, split
from relax_producer.common.stores import StoreName, opened
from relax_producer.common.tasks import logged
from relax_producer.files.access.sources import FileName
from relax_producer.files.reading import Input, Placed, Related, read_placed


def read_tasks(
    *inputs: Input,
    nodes: FileName | DataFrame | Sequence[FileName | DataFrame] | None = None,
    tables: Related | FileName = (),
    store: StoreName = None,
    **keywords: Unpack[FileKeywords],
) -> Iterator[TaskArrays]:
    """The tasks in files of any format, in frames of edges, or in dicts. A bad one raises InputError.

    `nodes` is a node table, or several. `tables` are the related tables of rows: files, or a dict of files or
    frames by name. The other keywords are the flags of `relax label`.
    With `score=True`, the model in `store` (a file, a URL, or a client's) says which columns have which roles. For rows
    that are to be learned, it gives the types of the columns that their knowledge base has.
    """
    layout, overrides = split(keywords, FileKeywords.__annotations__)
    nodes = () if nodes is None else nodes
    # A lone frame goes in a list too, where it is refused for having no name.
    related: Any = [tables] if isinstance(tables, str | os.PathLike) or hasattr(tables, "columns") else tables
    listed = nodes if isinstance(nodes, Sequence) and not isinstance(nodes, str | os.PathLike) else [nodes]
    read = partial(read_placed, inputs, listed, layout, overrides, logged(), related)
    return map(_or_raise, _while_open(store, read) if isinstance(store, str | os.PathLike) else read(store))


def _while_open(store: StoreName, read: Callable[[Store], Iterator[Placed]]) -> Iterator[Placed]:
    with opened(store) as found:
        yield from read(found)


def _or_raise(placed: Placed) -> TaskArrays:
    if isinstance(task := placed[1], InputError):
        raise task
    return task
