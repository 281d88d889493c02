"""A progress bar on standard error, which leaves nothing behind."""

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn


class Bar:
    def __init__(self) -> None:
        columns = (
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TimeElapsedColumn(),
        )
        self._progress = Progress(
            *columns,
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._progress.add_task("", total=None)

    def show(self, what: str, done: int, most: int | None) -> None:
        # update() reads a total of None as "unchanged", and not as "unknown".
        self._progress.tasks[0].total = most
        self._progress.update(self._task, description=what, completed=done)
        self._progress.start()

    def hide(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()
