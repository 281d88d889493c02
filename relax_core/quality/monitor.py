"""A process that keeps each knowledge base's drift and figure up to date in a file, until its standard input ends."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from relax_core.errors import RelaxError
from relax_core.helper_process import begin
from relax_core.quality.metrics import FINDINGS, take_lock
from relax_core.quality.report import Quality
from relax_core.settings import Settings

Gauge = tuple[str, list[str], float]  # its name, labels and value. An age is given as the time from which it counts
Findings = dict[str, list[Gauge]]  # by knowledge base

_log = logging.getLogger("relax.quality")
_PAUSE_SECONDS = 30
_MOST_BUSY = 0.1  # of one core


def gauges(report: Quality) -> Iterator[Gauge]:
    yield "quality_age_seconds", [], time.time()
    for model in (each.stored for each in report.models):
        if model and model.status in ("current", "held"):
            yield "model_age_seconds", [], model.fitted.timestamp()
    drifting = {(each.table, each.column, each.change) for each in report.drift if not each.learned}
    yield "drifting_columns", [], len(drifting)
    yield from (("drift", list(labels), 1) for labels in sorted(drifting))
    if (latest := report.latest()) and latest.figure is not None:
        yield "figure", [report.measure], latest.figure
    yield "figure_fallen", [], int(bool(report.fall and not report.fall.until))


def looked(settings: Settings, last: Findings) -> Findings:
    """After an error the last findings stay, and their age shows it."""
    from relax_core.knowledge.stored.snapshot import read
    from relax_core.opening import open_store
    from relax_core.quality.assessing import quality

    found = last
    with suppress(RelaxError), closing(open_store(settings)) as store:
        found = {kb: last.get(kb, []) for kb in store.names()}
        for kb in found:
            try:
                with suppress(RelaxError):
                    found[kb] = list(gauges(read(store, kb, quality)))
            except Exception:  # Else the others would have no metrics, and each scrape would start a process.
                _log.exception("the quality of %r could not be worked out.", kb)
    return found


def _watch(settings: Settings, folder: Path) -> None:
    found: Findings = {}
    while True:
        started = time.process_time()
        found = looked(settings, found)
        (folder / "knowledge.new").write_text(json.dumps(found))
        (folder / "knowledge.new").replace(folder / FINDINGS)
        time.sleep(max(_PAUSE_SECONDS, min((time.process_time() - started) / _MOST_BUSY, 10 * _PAUSE_SECONDS)))


if __name__ == "__main__":
    given, shared = begin()
    if lock := take_lock(Path(shared)):
        _watch(given, Path(shared))
