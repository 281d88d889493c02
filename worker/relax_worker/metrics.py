"""Prometheus metrics. They are read from the ledger, so any one worker reports the whole deployment."""

import atexit
import itertools
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from relax_core.errors import InputError, StoreError
from relax_core.jobs.job import texts
from relax_core.jobs.redis import RedisLedger
from relax_core.knowledge.reading.inspect import summarise
from relax_core.quality.metrics import KnowledgeMetrics
from relax_core.stores.redis import RedisStore
from relax_core.stores.server import Server

_LATENCY_BOUNDS = [4**k / 1000 for k in range(12)]  # seconds


class _Collector(Collector):
    def __init__(self, server: Server) -> None:
        self._server, self._quality = server, KnowledgeMetrics(server.settings)
        atexit.register(self._quality.close)

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("relax_store_up", "Whether Redis answered.")
        try:
            state, (counts, seconds) = RedisLedger(self._server).overview(), self._latencies()
            bases = list(self._knowledge())
        except StoreError:
            up.add_metric([], 0)
            yield up
            return
        up.add_metric([], 1)
        backlog = GaugeMetricFamily("relax_backlog_jobs", "Jobs waiting.", labels=["queue"])
        oldest = GaugeMetricFamily("relax_backlog_oldest_seconds", "Age of the oldest waiting job.", labels=["queue"])
        for queue in state.backlog:
            backlog.add_metric([queue.queue], queue.jobs)
            oldest.add_metric([queue.queue], queue.oldest_seconds or 0)
        ended = CounterMetricFamily("relax_jobs_ended", "Endings of jobs.", labels=["state"])
        for kind in ("done", "failed", "cancelled"):
            ended.add_metric([kind], state.totals.get(kind, 0))
        buckets = list(zip([*map(str, _LATENCY_BOUNDS), "+Inf"], itertools.accumulate(counts), strict=True))
        yield from (up, backlog, oldest, ended)
        yield CounterMetricFamily("relax_attempts_retried", "Attempts that went wrong.", state.totals.get("retried", 0))
        yield GaugeMetricFamily("relax_running_jobs", "Jobs running.", len(state.running))
        yield GaugeMetricFamily("relax_failed_jobs", "Failed jobs that await `relax retry`.", state.failed)
        yield GaugeMetricFamily(
            "relax_workers", "Live workers that can do a job.", len(state.workers) - len(state.unfit)
        )
        unfit = GaugeMetricFamily("relax_worker_unfit", "A live worker that cannot.", labels=["worker", "reason"])
        for worker, reason in state.unfit.items():
            unfit.add_metric([worker, reason], 1)
        yield from (unfit, *bases)
        yield HistogramMetricFamily("relax_job_seconds", "Time from submission to done.", buckets, seconds)

    def _latencies(self) -> tuple[list[int], float]:
        """How many jobs were done within each bound, then past the last; and their seconds in all."""
        with self._server.errors():
            found = texts(self._server.redis.hgetall(self._server.key("latency")))
        milliseconds, counts = found.pop("sum", 0), [int(found.pop(str(k), 0)) for k in range(len(_LATENCY_BOUNDS))]
        return [*counts, sum(map(int, found.values()))], int(milliseconds) / 1000

    def _knowledge(self) -> Iterator[Metric]:
        store = RedisStore(self._server)
        summaries = summarise(store)
        figures = {
            ("relax_kb_bytes", "The size of each knowledge base."): {kb.name: kb.bytes for kb in summaries},
            ("relax_kb_tasks", "Its tasks."): {kb.name: kb.tasks for kb in summaries},
            ("relax_kb_unfinished_commits", "Its changes that are staged."): {
                kb.name: store.unfinished(kb.name) for kb in summaries
            },
        }
        for (name, meaning), values in figures.items():
            family = GaugeMetricFamily(name, meaning, labels=["kb"])
            for kb, value in values.items():
                family.add_metric([kb], value)
            yield family
        yield from self._quality.collect(store)


def serve_metrics(server: Server, host: str, port: int) -> None:
    registry = CollectorRegistry()
    registry.register(_Collector(server))
    try:
        start_http_server(port, host, registry)
    except OSError as error:
        raise InputError(f"cannot serve metrics on {host}:{port}: {error.strerror}. Choose another port.") from error
