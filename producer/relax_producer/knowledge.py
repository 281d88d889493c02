"""Knowledge bases in Python: a method for each `relax kb` command."""

import builtins
import os
import shutil
import tempfile
from collections.abc import Hashable, Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import Any

from relax_core.errors import InputError
from relax_core.knowledge import archive, editing, inspect
from relax_core.knowledge.archive import Manifest
from relax_core.knowledge.inspect import KnowledgeDetails, KnowledgeSummary
from relax_core.model.input.cells import is_gap, text_of, tidy
from relax_core.stores.base import Store
from relax_core.stores.sqlite import SqliteStore
from relax_producer.files import sources
from relax_producer.files.drafts import whole_file
from relax_producer.files.sources import FileName
from relax_producer.stores import StoreName, opened


class KnowledgeBase:
    """One knowledge base of a store (default: RELAX_STORE). It holds no connection, so threads may share it."""

    def __init__(self, name: str, store: StoreName = None, *, prefix: str | None = None) -> None:
        self.name, self._store, self._prefix = name, store, prefix

    @staticmethod
    def list(store: StoreName = None, *, prefix: str | None = None) -> "builtins.list[KnowledgeSummary]":
        with opened(store, prefix) as found:
            return inspect.summarise(found)

    @staticmethod
    def backup(output: FileName, store: StoreName = None, *, prefix: str | None = None) -> None:
        """Copy a whole SQLite store, safely while it is in use."""
        with opened(store, prefix) as found:
            if not isinstance(found, SqliteStore):
                raise InputError("only a SQLite store is one file. Export a knowledge base, or back Redis up itself.")
            if Path(output).exists():
                # It might be a store in use, whose log would then be applied to the copy.
                raise InputError(f"{output} exists. Name a new file.")
            with whole_file(Path(output)) as stream, tempfile.TemporaryDirectory(dir=Path(output).parent) as folder:
                found.back_up(copy := Path(folder, "copy"))
                with copy.open("rb") as made:
                    shutil.copyfileobj(made, stream)

    @staticmethod
    def import_(
        file: FileName, name: str | None = None, store: StoreName = None, *, prefix: str | None = None
    ) -> Manifest:
        """Read an export into a store, under `name` or the name that it had."""
        with opened(store, prefix) as found, sources.opened(os.fspath(file)) as stream:
            try:
                return archive.restore(found, stream, name)
            except InputError as error:
                raise error.at(os.fspath(file)) from None

    def show(self, *nodes: Hashable) -> KnowledgeDetails:
        """Its latest tasks, and what it holds about these nodes."""
        with self._opened() as found:
            return inspect.describe(found, self.name, list(map(text_of, nodes)))

    def pin(self, pins: Mapping[Any, Any], *, new_label: bool = False) -> None:
        """Make each node's label known in every later task."""
        named = {tidy(text_of(node)): tidy(text_of(label)) for node, label in pins.items() if not is_gap(label)}
        with self._opened() as found:
            editing.pin(found, self.name, named, new_label=new_label)

    def unpin(self, *nodes: Hashable) -> None:
        with self._opened() as found:
            editing.unpin(found, self.name, list(map(text_of, nodes)))

    def forget(self, *tasks: str, before: datetime | None = None) -> int:
        """Take out these tasks, or those learned before a time. Returns how many."""
        if bool(tasks) == bool(before):
            raise InputError("give the ids of the tasks to forget,", "or {before}.")
        with self._opened() as found:
            if before:
                return editing.forget_before(found, self.name, before)
            return editing.forget(found, self.name, list(tasks))

    def erase(self, node: Hashable) -> int:
        """Remove every trace of a node. Returns how many tasks held it."""
        with self._opened() as found:
            return editing.erase(found, self.name, text_of(node))

    def drop(self) -> None:
        with self._opened() as found:
            editing.drop(found, self.name)

    def export(self, output: FileName) -> Manifest:
        if Path(output).suffix.lower() != ".zip":
            raise InputError(f"{output}: an export is a zip file. End its name with .zip.")
        with self._opened() as found, whole_file(Path(output)) as stream:
            return archive.export(found, self.name, stream)

    def _opened(self) -> AbstractContextManager[Store]:
        return opened(self._store, self._prefix)
