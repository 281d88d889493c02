"""What the scorers of rows and of nodes share: one version of the head, and the journal beside it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from relax_core.ingest.online.plain import Refusal
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.stores.base import Moved, Store
from relax_core.stores.journal import Append, Logs, Sought, Write
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays

Body = bytes | Mapping[str, Any]
# A join costs little more for so many rows than for one, and every scorer then loads the head again.
JOIN_SIZE = 2048


class WouldWait(Exception):
    """The request needs a slow step, which the caller did not allow. Nothing was stored."""


class OtherEpoch(Moved):
    """The journal has entries that were made before the rows or the model changed. They have to be joined first."""


class AsTask(NamedTuple):
    """The request has to go the way of a task, through the head. Nothing was stored."""

    task: TaskArrays | None = None  # if it has been read
    refused: Sequence[Refusal] = ()


def refusals(refused: Sequence[Refusal]) -> dict[str, Any]:
    """For a result. `Scorers` words them."""
    return {"refused": refused} if refused else {}


class Scorer:
    """It serves until the head moves. Threads may share it."""

    def __init__(self, snapshot: Snapshot, epoch: str) -> None:
        self.snapshot, self._epoch, self._appended = snapshot, epoch, 0
        self.should_join = False  # Of all the scorers, only the one whose entry fills the journal is told

    def score(self, body: Body, learn: bool, at_once: bool) -> dict[str, Any] | AsTask:
        """A result, as in JSON. Raises Moved."""
        if at_once:
            raise WouldWait
        return AsTask()

    def score_task(self, task: TaskArrays) -> ResultArrays | None:
        """For a task that was read by its schema. None, with nothing stored, if it has to go through the head."""
        return None

    def warm_up(self) -> None:
        """Runs its kernels once, and stores nothing."""

    def prepare(self, store: Store) -> None:
        """Does in the background what would slow a request."""

    def read(self, keys: Sequence[bytes], sought: Sequence[Sought] = ()) -> Logs:
        snapshot = self.snapshot
        found = snapshot.store.read_logs(snapshot.kb, snapshot.stored.version, keys, sought)
        if found.last > snapshot.head.joined and found.epoch != self._epoch:
            raise OtherEpoch
        return found

    def append(
        self,
        entry: bytes,
        writes: Sequence[Write],
        size: int,
        clock: int = 0,
        before: int | None = None,
        after: int | None = None,
    ) -> int:
        """The entry's number, or 0 if another scorer has come between. `size` is in rows or nodes."""
        snapshot, joined = self.snapshot, self.snapshot.head.joined
        append = Append(snapshot.kb, snapshot.stored.version, joined, self._epoch, entry, writes, clock, before, after)
        if number := snapshot.store.append(append):
            self._appended += size
            self.should_join |= number == joined + JOIN_SIZE or self._appended > JOIN_SIZE
        return number
