"""Where output goes: tables and progress on a terminal, JSON Lines in a pipe, or the file of -o."""

import json
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl
from pydantic import BaseModel

from relax_core.errors import Message, RelaxError
from relax_core.progress.line import paused
from relax_core.progress.stages import Stage, doing
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays
from relax_producer.cli.wording import printable, worded
from relax_producer.files.output.writing import Write, result_file

if TYPE_CHECKING:
    from rich.console import RenderableType

    from relax_producer.files.reading import Placed


def show(data: BaseModel | Sequence[BaseModel], view: "Callable[[], RenderableType]") -> None:
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.segment import Segments

        console = Console(markup=False, emoji=False, highlight=False)
        laid_out = Segments(console.render(view()))  # A long table takes a while, and the progress goes on meanwhile.
        with paused():
            console.print(laid_out)
    else:
        for model in [data] if isinstance(data, BaseModel) else data:
            _pipe(model.model_dump_json() + "\n")


def line(data: dict[str, Any], text: str) -> None:
    _pipe((printable(text) if sys.stdout.isatty() else json.dumps(data, ensure_ascii=False)) + "\n")


def _pipe(*pieces: str) -> None:
    # What goes into a pipe may well reach the terminal too, as through `| head`.
    with paused() if sys.stderr and sys.stderr.isatty() and not _is_to_a_file() else nullcontext():
        sys.stdout.buffer.writelines(piece.encode() for piece in pieces)
        sys.stdout.buffer.flush()


def _is_to_a_file() -> bool:
    with suppress(OSError):
        return stat.S_ISREG(os.fstat(1).st_mode)
    return False


class Screen:
    """The output of a command that handles a stream of tasks."""

    def __init__(self, output: Path | None) -> None:
        self.status = 0
        self._output, self._stack = output, ExitStack()
        self._write: Write | None = None
        self._what = "working"
        self._done = self._reused = 0
        self._skipped: list[ResultArrays] = []
        self._noted: set[str] = set()  # A long stream would repeat them.

    def __enter__(self) -> Self:
        if self._output:
            self._write = self._stack.enter_context(result_file(self._output))
        return self

    def __exit__(self, *error: Any) -> None:
        if self._write and self._skipped and not self._done:
            self._write(self._skipped[-1])  # Or the file would keep the results of an earlier run.
        with Stage(f"writing {self._output}"):
            self._stack.__exit__(*error)
        if self._reused and not error[0]:
            self.say(f"periods: {self._done - self._reused:,} solved, {self._reused:,} unchanged.")
        if self._skipped and not error[0]:
            cause = f"periods: {len(self._skipped):,} skipped, since they were forgotten or have left the window."
            self.say(Message(cause, "To learn them again, remove any window and pass {replace}."))
        if self._output and self._done and not error[0] and (self.status or sys.stderr.isatty()):
            self.say(f"wrote {self._output}" + (", without the tasks that failed." if self.status else ""))

    def doing(self, what: str, done: int = 0, most: int = 0) -> None:
        self._what = what
        doing(what + (f" ({self._done:,} done)" if self._done else ""), done, most)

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
        self.doing(self._what)
        if self._write:
            with Stage(f"writing {self._output}"):
                self._write(result)
        elif sys.stdout.isatty():
            from relax_producer.cli import terminal

            show([], lambda: terminal.result(result))
        else:
            for piece in result.json():
                _pipe(piece)

    def rows(self, table: pl.DataFrame, title: str, shown: Sequence[str]) -> None:
        """On a terminal, the first rows of some columns."""
        if sys.stdout.isatty() and len(table):
            from relax_producer.cli import terminal

            show([], lambda: terminal.rows(title, table.select(shown)))
        else:
            _pipe(table.write_ndjson())

    def valid(self, tasks: "Iterable[Placed]") -> Iterator[tuple[str, TaskArrays]]:
        """The good tasks. A bad one is reported, and the stream goes on."""
        before = self._what
        self.doing("reading")
        for place, task in tasks:
            if isinstance(task, RelaxError):
                self.fault(task)
            else:
                self.doing(before)
                yield place, task
                self.doing("reading")
        self.doing(before)

    def fault(self, error: RelaxError) -> None:
        self.status = max(self.status, error.exit_status)
        self.say(error)

    def say(self, message: str | Message | RelaxError) -> None:
        with paused():
            print(f"relax: {printable(worded(message))}", file=sys.stderr, flush=True)
