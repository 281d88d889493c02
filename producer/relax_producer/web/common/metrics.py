"""Counts and times the requests to score, for Prometheus.

Each process adds to its own mapped file, and a scrape sums all the files, so any worker reports the whole server.
"""

import itertools
import json
import mmap
import os
import secrets
import tempfile
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector

from relax_core.errors import StoreError
from relax_core.task.arrays import Array

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_FOLDER = "_RELAX_METRICS_FOLDER"
_BOUNDS = (0.00025, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0)  # seconds
# A knowledge base's row has its buckets, then the seconds in all, and each status at its own number.
_SUM, _WIDTH = len(_BOUNDS) + 1, 600
_MOST_NAMES = 256


class _Counts:
    """This process's."""

    def __init__(self) -> None:
        size, self._lock, self.starts = 8 * _WIDTH * _MOST_NAMES, threading.Lock(), dict[str, int]()
        self._path = Path(folder, secrets.token_hex(8)) if (folder := shared_folder()) else None
        if self._path:
            self._path.write_bytes(bytes(size))  # Not sparse: on a full disk, a write to a hole would kill the process.
            with self._path.open("r+b") as file:
                self.cells = memoryview(mmap.mmap(file.fileno(), size)).cast("d")
        else:
            self.cells = memoryview(bytearray(size)).cast("d")
        self._named("")

    def add(self, kb: str, seconds: float, status: int) -> None:
        with self._lock:
            if (start := self.starts.get(kb)) is None:
                # Any name may be asked for, so only one that has answered becomes a label.
                start = self._named(kb) if status == 200 and len(self.starts) < _MOST_NAMES else 0
            self.cells[start + bisect_left(_BOUNDS, seconds)] += 1
            self.cells[start + _SUM] += seconds
            self.cells[start + status] += 1

    def _named(self, kb: str) -> int:
        self.starts[kb] = _WIDTH * len(self.starts)
        if self._path:
            self._path.with_suffix(".new").write_text(json.dumps(list(self.starts)))
            self._path.with_suffix(".new").replace(self._path.with_suffix(".names"))
        return self.starts[kb]


_counts: dict[tuple[()], _Counts] = {}


def observe_score(kb: str, seconds: float, status: int) -> None:
    (_counts.get(()) or _counts.setdefault((), _Counts())).add(kb, seconds, status)


@contextmanager
def shared() -> Iterator[None]:
    """The processes that are started within this add up their counts, those that have died included."""
    with tempfile.TemporaryDirectory(prefix="relax-metrics-", ignore_cleanup_errors=True) as folder:
        os.environ[_FOLDER] = folder
        _counts.clear()
        try:
            yield
        finally:
            del os.environ[_FOLDER]
            _counts.clear()


def shared_folder() -> str | None:
    return os.environ.get(_FOLDER)


def _totals() -> dict[str, Array]:
    if folder := shared_folder():
        names = {path: json.loads(path.read_text()) for path in Path(folder).glob("*.names")}
        each = [(kbs, np.fromfile(path.with_suffix(""), count=_WIDTH * len(kbs))) for path, kbs in names.items()]
    else:
        each = [(list(counts.starts), np.array(counts.cells)) for counts in _counts.values()]
    totals: dict[str, Array] = {}
    for kbs, cells in each:
        for kb, row in zip(kbs, cells.reshape(-1, _WIDTH), strict=False):
            totals[kb] = totals.get(kb, 0) + row
    return totals


class _Collector(Collector):
    def __init__(self, from_store: Callable[[], Iterable[Metric]]) -> None:
        self._from_store = from_store

    def collect(self) -> Iterator[Metric]:
        latency = HistogramMetricFamily("relax_score_seconds", "Time to answer a request to score.", labels=["kb"])
        requests = CounterMetricFamily("relax_score_requests", "Requests to score.", labels=["kb", "status"])
        for kb, row in sorted(_totals().items()):
            if row.any():
                buckets = zip([*map(str, _BOUNDS), "+Inf"], itertools.accumulate(row[:_SUM].tolist()), strict=True)
                latency.add_metric([kb], list(buckets), row[_SUM])
            for status in 100 + np.flatnonzero(row[100:]):
                requests.add_metric([kb, str(status)], row[status])
        yield from (latency, requests)
        try:
            others = list(self._from_store())
        except StoreError:  # The counts of 503 are wanted most just then.
            others = None
        yield GaugeMetricFamily("relax_store_up", "Whether the store answered.", others is not None)
        yield from others or ()


def exposition(from_store: Callable[[], Iterable[Metric]]) -> bytes:
    return generate_latest(_Collector(from_store))
