"""Recovers lost jobs, as every worker does, and probes this worker's health, which its heartbeat reports."""

import logging
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

from relax_core.errors import RelaxError, StoreError
from relax_core.jobs.lease import process_name
from relax_core.jobs.redis import RedisLedger
from relax_core.stores.server import Server
from relax_worker.liveness import Watchdog

log = logging.getLogger("relax")
HEALTHY = "ok"  # a probe's answer, if nothing is wrong
_SWEEPS_PER_LEASE, _PROBES_PER_LEASE = 8, 4
_STARTING = "it is starting"
_HUNG = "it hung, and its worker was stopped"
_STALLED = "a test message has not come through Celery to its pool. Its log may say why"


class Recovery(threading.Thread):
    """Health means that a job could be taken and finished. So a probe takes a job's path, in its own queue."""

    def __init__(
        self,
        server: Server,
        queues: list[str],
        processes: int,
        busy: Callable[[], dict[int, str]],
        ready: Callable[[], None],
    ) -> None:
        """`busy` is as for `Watchdog.listen`. `ready` is called when the worker is first found healthy."""
        super().__init__(name="sweep", daemon=True)
        self._server, self._ledger, self._stopped = server, RedisLedger(server), threading.Event()
        self._worker, self._ready = f"{process_name()} ({' '.join(queues)})", ready
        self._processes, self._busy, self._watchdog = processes, busy, Watchdog(self._ledger)
        self._lease, self.probe_queue = server.settings.lease_seconds, f"probe:{uuid.uuid4().hex}"
        self._answer, self._reported = _STARTING, _STARTING
        self._heard = self._reconnected = time.monotonic()

    def run(self) -> None:
        while not self._stopped.is_set():
            try:
                self._report(problem := self._problem())
                for name, outcome in self._ledger.sweep(self._worker, problem):
                    log.warning("job=%s recovered: %s", name, outcome)
            except StoreError as error:
                self._watchdog.reset()
                self._report(str(error))
            self._stopped.wait(0.05 if self._answer == _STARTING else self._lease / _SWEEPS_PER_LEASE)

    def is_stalled(self) -> bool:
        """Whether Celery should connect again. It is told so only now and then, to give it time."""
        if len(self._busy()) >= self._processes:
            self._heard = time.monotonic()
        if time.monotonic() - max(self._heard, self._reconnected) < self._lease / 2:
            return False
        self._reconnected = time.monotonic()
        return True

    def take_back(self, pids: list[int]) -> None:
        """The jobs of processes that are about to be killed. One that hung uses an attempt, since it may again."""
        with suppress(StoreError):  # Then their leases run out.
            for pid in pids:
                for claim in self._ledger.claims(process_name(pid)):
                    state = self._ledger.update(claim, "retry" if pid in self._watchdog.hung else "give back", _HUNG)
                    log.warning("job=%s does not stop, so its process is killed: state=%s", claim.name, state)

    def stop(self) -> None:
        self._stopped.set()
        if self.is_alive():
            self.join()
        with suppress(StoreError):  # Then the heartbeat runs out by itself.
            self._ledger.leave(self._worker)

    def _problem(self) -> str:
        is_due = self._answer == _STARTING or time.monotonic() - self._heard > self._lease / _PROBES_PER_LEASE / 2
        self._server.follow_primary()
        self._watchdog.listen(busy := self._busy())  # First, so that a process found idle has given its answer.
        if answer := self._ledger.probe(self.probe_queue, send=is_due):
            self._answer, self._heard = answer, time.monotonic()
        try:
            self._server.check_writing()
        except StoreError as error:
            return str(error)
        if self._watchdog.hung:
            return (
                f"its process {process_name(self._watchdog.hung[0])} is hung: it has taken no step and used no "
                f"processor time for over {self._lease:g} s. Restart the worker"
            )
        if len(busy) >= self._processes:  # Then the running jobs are the test, and the probe waits its turn.
            return "" if self._answer in (HEALTHY, _STARTING) else self._answer
        if time.monotonic() - self._heard > self._lease:
            return _STALLED
        return "" if self._answer == HEALTHY else self._answer

    def _report(self, problem: str) -> None:
        if problem and problem != self._reported:
            log.warning("it cannot do a job: %s", problem)
        elif not problem and self._reported:
            self._ready()
        self._reported = problem


def check_health(server: Server) -> None:
    state = RedisLedger(server).overview()
    if not (here := [worker for worker in state.workers if worker.rpartition(":")[0] == socket.gethostname()]):
        raise RelaxError(f"no worker on this host has a heartbeat at {server.address}. Start one, or see its log.")
    if all(worker in state.unfit for worker in here):
        raise RelaxError(f"the worker {here[0]} cannot do a job: {state.unfit[here[0]]}")
    server.check_writing()  # A replica shows the heartbeats of workers that are not using it.
