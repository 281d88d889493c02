"""Where output goes: tables and progress on a terminal, JSON Lines in a pipe, or the file of -o."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl
from pydantic import BaseModel

from relax_core.errors import Message, RelaxError
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays
from relax_producer.cli.wording import printable, worded
from relax_producer.files.output.writing import Write, result_file

if TYPE_CHECKING:
    from rich.console import RenderableType

    from relax_producer.cli.progress import Bar
    from relax_producer.files.reading import Placed


def show(data: BaseModel | Sequence[BaseModel], view: "Callable[[], RenderableType]") -> None:
    if sys.stdout.isatty():
        from rich.console import Console

        Console(markup=False, emoji=False, highlight=False).print(view())
    else:
        for model in [data] if isinstance(data, BaseModel) else data:
            _pipe(model.model_dump_json() + "\n")


def line(data: dict[str, Any], text: str) -> None:
    _pipe((printable(text) if sys.stdout.isatty() else json.dumps(data, ensure_ascii=False)) + "\n")


def _pipe(*pieces: str) -> None:
    sys.stdout.buffer.writelines(piece.encode() for piece in pieces)
    sys.stdout.buffer.flush()


class Screen:
    """The output of a command that handles a stream of tasks."""

    def __init__(self, output: Path | None) -> None:
        self.status = 0
        self._output, self._stack = output, ExitStack()
        self._write: Write | None = None
        self._bar: Bar | None = None
        self._done = self._reused = 0
        self._skipped: list[ResultArrays] = []
        self._noted: set[str] = set()  # A long stream would repeat them.

    def __enter__(self) -> Self:
        if self._output:
            self._write = self._stack.enter_context(result_file(self._output))
        if sys.stderr.isatty():
            from relax_producer.cli.progress import Bar

            self._bar = Bar()
            self._stack.callback(self._bar.hide)
        return self

    def __exit__(self, *error: Any) -> None:
        if self._write and self._skipped and not self._done:
            self._write(self._skipped[-1])  # Or the file would keep the results of an earlier run.
        self._stack.__exit__(*error)
        if self._reused and not error[0]:
            self.say(f"periods: {self._done - self._reused:,} solved, {self._reused:,} unchanged.")
        if self._skipped and not error[0]:
            cause = f"periods: {len(self._skipped):,} skipped, since they were forgotten or have left the window."
            self.say(Message(cause, "To learn them again, remove any window and pass {replace}."))
        if self._output and self._done and not error[0] and (self.status or self._bar):
            self.say(f"wrote {self._output}" + (", without the tasks that failed." if self.status else ""))

    def doing(self, what: str, done: int = 0, most: int | None = None) -> None:
        if self._bar:
            self._bar.show(printable(what) + (f" ({self._done:,} done)" if self._done else ""), done, most)

    def sweeps(self, task_id: str) -> Callable[[int, int], None]:
        self.doing(task_id)
        return lambda done, most: self.doing(task_id, done, most)

    def result(self, result: ResultArrays) -> None:
        if result.skipped:
            self._skipped.append(result)
            return
        self._done += 1
        self._reused += result.reused
        for note in result.summary.notes:
            if note not in self._noted:
                self._noted.add(note)
                self.say(f"{result.summary.id}: {note}")
        if self._write:
            self._write(result)
            self.doing("working")
        elif sys.stdout.isatty():
            from relax_producer.cli import terminal

            self._hide()
            show([], lambda: terminal.result(result))
        else:
            for piece in result.json():
                _pipe(piece)

    def line(self, data: dict[str, Any], text: str) -> None:
        self._hide()
        line(data, text)

    def rows(self, table: pl.DataFrame, title: str, shown: Sequence[str]) -> None:
        """On a terminal, the first rows of some columns."""
        self._hide()
        if sys.stdout.isatty() and len(table):
            from relax_producer.cli import terminal

            show([], lambda: terminal.rows(title, table.select(shown)))
        else:
            _pipe(table.write_ndjson())

    def valid(self, tasks: "Iterable[Placed]") -> Iterator[tuple[str, TaskArrays]]:
        """The good tasks. A bad one is reported, and the stream goes on."""
        self.doing("reading")
        for place, task in tasks:
            if isinstance(task, RelaxError):
                self.fault(task)
            else:
                yield place, task

    def fault(self, error: RelaxError) -> None:
        self.status = max(self.status, error.exit_status)
        self.say(error)

    def say(self, message: str | Message | RelaxError) -> None:
        self._hide()
        print(f"relax: {printable(worded(message))}", file=sys.stderr, flush=True)

    def _hide(self) -> None:
        if self._bar:
            self._bar.hide()
