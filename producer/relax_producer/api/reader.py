"""Reading tasks in Python, as the commands do."""

import os
from collections.abc import Iterator, Sequence
from typing import Unpack

from relax_core.errors import InputError
from relax_core.stores.base import Store
from relax_core.task.task import TaskArrays
from relax_producer.common.frames import DataFrame
from relax_producer.common.keywords import FileKeywords, split
from relax_producer.common.tasks import logged
from relax_producer.files.access.sources import FileName
from relax_producer.files.reading import Input, Placed, Related, read_placed


def read_tasks(
    *inputs: Input,
    nodes: FileName | DataFrame | Sequence[FileName | DataFrame] | None = None,
    tables: Related | FileName = (),
    store: Store | None = None,
    **keywords: Unpack[FileKeywords],
) -> Iterator[TaskArrays]:
    """The tasks in files of any format, in frames of edges, or in dicts. A bad one raises InputError.

    `nodes` is a node table, or several. `tables` are the related tables of rows: files, or a dict of files or
    frames by name. The other keywords are the flags of `relax label`.
    With `score=True`, the model in `store`, such as a client's, says which columns have which roles. For rows
    that are to be learned, it gives the types of the columns that their knowledge base has.
    """
    layout, overrides = split(keywords, FileKeywords.__annotations__)
    nodes = () if nodes is None else nodes
    related = [tables] if isinstance(tables, str | os.PathLike) else tables
    listed = nodes if isinstance(nodes, Sequence) and not isinstance(nodes, str | os.PathLike) else [nodes]
    return map(_or_raise, read_placed(inputs, listed, layout, overrides, logged(), related, store))


def _or_raise(placed: Placed) -> TaskArrays:
    if isinstance(task := placed[1], InputError):
        raise task
    return task
