"""The work of one pool process: jobs, the worker's health probe, and upkeep."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from relax_core.errors import StoreError
from relax_core.ingest.attributes import from_json
from relax_core.jobs.ledger import Claimed
from relax_core.jobs.redis import RedisLedger
from relax_core.jobs.runner import Runner
from relax_core.opening import open_server
from relax_core.run import run
from relax_core.settings import Settings
from relax_core.stores.base import Part, Stored, Swap
from relax_core.stores.journal import Append, Logs, Sought
from relax_core.stores.redis import RedisStore
from relax_core.stores.server import Server
from relax_core.working.queued import QueuedWork
from relax_core.working.upkeep import Upkeep
from relax_worker.recovery import HEALTHY

log = logging.getLogger("relax")

# Going back to Celery for each message is much of a small job's time. After this long, other queues get a turn.
_BATCH_SECONDS = 0.1
_PROBE = {"nodes": [{"id": "a", "label": "A"}, {"id": "b", "label": "B"}], "edges": [{"source": "a", "target": "x"}]}


class _RetryingStore(RedisStore):
    """The store as a job sees it: reads wait for a Redis that is away, and long ones can be interrupted."""

    def __init__(self, server: Server, runner: Runner) -> None:
        super().__init__(server)
        self._runner = runner
        self._claimed_head: Stored | None = None
        self._has_swapped = False

    def begin(self, claimed: Claimed) -> None:
        """The claim's head saves the job a round trip, unless work after the last commit may have replaced it."""
        self._claimed_head, self._has_swapped = None if self._has_swapped else claimed.head, False

    def swap(self, swap: Swap) -> Stored:
        self._has_swapped = True
        return super().swap(swap)

    def acknowledge(self) -> None:
        """The job's own ending does that."""

    def head(self, kb: str) -> Stored:
        stored, self._claimed_head = self._claimed_head, None
        return stored or self._runner.retrying(partial(super().head, kb))

    def fetch(self, kb: str, wanted: Mapping[str, Sequence[int]]) -> list[bytes | None]:
        self._runner.check()
        return self._runner.retrying(partial(super().fetch, kb, wanted))

    def read_logs(self, kb: str, version: str, keys: Sequence[bytes], sought: Sequence[Sought] = ()) -> Logs:
        return self._runner.retrying(partial(super().read_logs, kb, version, keys, sought))

    def append(self, append: Append) -> int:
        return self._runner.retrying(partial(super().append, append))

    def entries(self, kb: str, first: int, last: int) -> list[bytes]:
        return self._runner.retrying(partial(super().entries, kb, first, last))

    def lease(self, kb: str, token: str) -> bool:
        return self._runner.retrying(partial(super().lease, kb, token))

    def stage(self, kb: str, token: str, parts: Sequence[Part], force: bool) -> None:
        """The whole commit is retried instead, so that it holds no memory in Redis while it waits for some."""
        self._runner.check()
        super().stage(kb, token, parts, force)


class PoolProcess:
    """Made in the process itself, since neither its connection nor its thread could cross a fork."""

    def __init__(self, settings: Settings) -> None:
        self.ledger = RedisLedger(open_server(settings))
        self.runner = Runner(self.ledger)
        self._store = _RetryingStore(self.ledger.server, self.runner)
        self._work, self._upkeep = QueuedWork(self._store), Upkeep(self.ledger)

    def run(self, queue: str) -> None:
        """The queue's next job, and for a moment those after it. If it claims none, the sweep replaces the message."""
        self.runner.run_batch(queue, _BATCH_SECONDS, self._work_for)

    def _work_for(self, claimed: Claimed) -> QueuedWork:
        self._store.begin(claimed)
        return self._work

    def probe(self, queue: str) -> None:
        """Solve a task of three nodes, and tell the worker how that went.

        Upkeep is done here too, since a probe comes every second or two, and the worker itself must not touch arrays.
        """
        try:
            run(from_json(_PROBE), self._store)
            answer = HEALTHY
        except Exception as error:
            log.exception("the solver does not work")
            answer = f"the solver does not work ({type(error).__name__}: {error})"
        with suppress(StoreError):  # The worker then finds that no answer comes.
            self.ledger.probe(queue, answer=answer)
            self._upkeep.step()
