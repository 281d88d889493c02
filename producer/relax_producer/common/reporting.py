"""Says how a run read its input. In a stream, each thing is said once."""

import unicodedata
from collections.abc import Callable

from relax_core.errors import Message
from relax_core.ingest.values.reading import Reading, counted
from relax_core.task.task import TaskArrays

# Past this many ids, nobody typed them.
_TYPED = 50_000


class InputReporter:
    """`say` gets how the input was read, and `warn` the remarks on what may be a mistake."""

    def __init__(self, say: Callable[[Message], None], warn: Callable[[Message], None] | None = None) -> None:
        self._say, self._warn = say, warn or say
        self._said: set[object] = set()
        self._spellings: dict[str, str] | None = {}
        self._tasks = self._nodes = self._edges = 0
        self._of_rows = False

    def read(self, place: str, reading: Reading) -> None:
        if not self._tasks:
            self._say(Message(f"{place}: read {reading.counts()}" if place else f"read {reading.counts()}"))
        self._tasks, self._nodes, self._edges = (
            self._tasks + 1,
            self._nodes + reading.nodes,
            self._edges + reading.edges,
        )
        self._of_rows = reading.timing is not None
        for frame in reading.frames:
            facts: set[object] = {(frame.name, *fact) for fact in (*frame.roles.items(), *frame.columns.items())}
            facts |= {(frame.name, name) for name in (*frame.left_out, *frame.priors)}
            if not facts <= self._said:
                self._said |= facts
                for message in frame.messages():
                    self._once(message, self._say)
        for remark in reading.remarks:
            self._once(remark, self._warn)

    def sum_up(self) -> None:
        """At the end of a file. Its first task's counts have been said."""
        if self._tasks > 1:
            sizes = f"{counted(self._nodes, 'node')} and {counted(self._edges, 'edge')}"
            sizes = counted(self._nodes, "row") if self._of_rows else sizes
            self._say(Message(f"it held {self._tasks:,} tasks, with {sizes} in all."))
        self._tasks = self._nodes = self._edges = 0

    def warn_of_similar_ids(self, place: str, task: TaskArrays) -> None:
        """Ids are exact, but two that look alike are often a mistake in a file small enough to be typed."""
        if (seen := self._spellings) is None or len(seen) + len(task.ids) > _TYPED:
            self._spellings = None
            return
        for name in task.ids.to_list():
            if (other := seen.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(" ."), name)) != name:
                fix = "If they are one, spell them alike."
                self._warn(Message(f"{place}: {other!r} and {name!r} are taken as two nodes. {fix}"))
                self._spellings = None
                return

    def _once(self, message: Message, say: Callable[[Message], None]) -> None:
        if message.cause not in self._said:
            self._said.add(message.cause)
            say(message)
