"""Each knowledge base's gauges, for Prometheus.

A scrape reads only the heads and one file. That file is written by `monitor.py`, in a process of its own, since its
work would hold up the scores of a server, and a worker's main process must do no work on arrays.
"""

import json
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric

from relax_core.errors import Damaged
from relax_core.helper_process import HelperProcess
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.settings import Settings
from relax_core.stores.base import Store

FINDINGS = "knowledge.json"
_MONITOR = "relax_core.quality.monitor"
# Each gauge's meaning, and its labels after `kb`.
_GAUGES = {
    "journal_entries": ("Requests that were scored and have not joined its contributions yet.", ()),
    "model_age_seconds": ("Since the model that answers was fitted.", ()),
    "drift": ("1 for a column or table that has changed since the model learned it.", ("table", "column", "change")),
    "drifting_columns": ("How many of those there are.", ()),
    "figure": ("Of the newest period that can be judged.", ("measure",)),
    "figure_fallen": ("1 while the figure is clearly under what it was.", ()),
    "quality_age_seconds": ("Since its drift and figure were worked out.", ()),
}


class KnowledgeMetrics:
    def __init__(self, settings: Settings, folder: str | None = None) -> None:
        """Processes that give the same folder share one monitor. None is started until the first scrape."""
        self._settings, self._folder, self._turn = settings, folder, threading.Lock()
        self._own: tempfile.TemporaryDirectory[str] | None = None
        self._monitor: HelperProcess | None = None

    def collect(self, store: Store) -> Iterator[Metric]:
        found, now = self._findings(), time.time()
        gauges = {
            name: GaugeMetricFamily(f"relax_kb_{name}", meaning, labels=["kb", *labels])
            for name, (meaning, labels) in _GAUGES.items()
        }
        for kb in store.names():
            with suppress(Damaged):  # The others still have their gauges.
                if not (snapshot := Snapshot(store, kb)).head.is_empty:
                    gauges["journal_entries"].add_metric([kb], max(snapshot.stored.journal - snapshot.head.joined, 0))
                    for name, labels, value in found.get(kb, ()):
                        gauges[name].add_metric([kb, *labels], now - value if "_age_" in name else value)
        yield from gauges.values()

    def close(self) -> None:
        with self._turn:
            self._stop()
            if self._own:
                self._own.cleanup()

    def _findings(self) -> dict[str, Any]:
        with self._turn:
            if not self._folder:
                self._own = tempfile.TemporaryDirectory(prefix="relax-metrics-", ignore_cleanup_errors=True)
                self._folder = self._own.name
            folder = Path(self._folder)
            folder.mkdir(0o700, exist_ok=True)  # Old temporary files may have been cleared away.
            if not (self._monitor and self._monitor.poll() is None) and (lock := take_lock(folder)):
                lock.close()
                self._stop()
                self._monitor = HelperProcess(_MONITOR, self._settings, str(folder), low_priority=True)
        with suppress(FileNotFoundError):
            found: dict[str, Any] = json.loads((folder / FINDINGS).read_bytes())
            return found
        return {}

    def _stop(self) -> None:
        if self._monitor:
            self._monitor.close()


def take_lock(folder: Path) -> sqlite3.Connection | None:
    """None if another process has it. SQLite's lock works on every system, and ends with its process."""
    lock = sqlite3.connect(folder / "monitor.lock", timeout=0, isolation_level=None)
    try:
        lock.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError:
        with closing(lock):
            return None
    return lock
