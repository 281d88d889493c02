"""Puts the report on a knowledge base's quality together."""

import itertools
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.evaluation.calibration import calibration_error
from relax_core.ingest.time import durations
from relax_core.knowledge.models import listing
from relax_core.knowledge.models.listing import ModelInfo
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.records import cached, keep
from relax_core.progress.stages import counted
from relax_core.quality import falls
from relax_core.quality.figures import Scores, due
from relax_core.quality.graphs import Graphs
from relax_core.quality.periods import LENGTHS, Read, start_of
from relax_core.quality.report import MOST_PERIODS, Fall, Figures, ModelFigures, Period, Quality
from relax_core.quality.rows import Rows
from relax_core.quality.scores import Source
from relax_core.task.arrays import NONE
from relax_core.task.times import DAY, moment

_DAYS, _LONGER_PERIODS = 28, 13
_SHORTEST = 60_000
_NAMED = {"hour": DAY // 24, "day": DAY, "week": 7 * DAY}
_MOSTLY = 0.8


def quality(snapshot: Snapshot, every: str | None = None, count: int | None = None) -> Quality:
    """Of the last `count` periods, each `every` long. By default they are days, unless those have too few labels."""
    if count is not None and not 1 <= count <= MOST_PERIODS:
        raise InputError(f"from 1 to {MOST_PERIODS} periods can be shown.", "Change {periods}.")
    length = None if every is None else _length(every)
    key = f"quality {snapshot.existing().head.salt} {snapshot.stored.version} {length} {count} {snapshot.kb}"
    found: Quality | None = cached(key)
    if not found:
        source: Source = Rows(snapshot) if snapshot.head.rows else Graphs(snapshot)
        found = _fitting(snapshot.kb, source, listing.models(snapshot), length, count)
        found.drift = source.drift()
        keep(key, found, 1000 * len(found.periods))
    return found.model_copy(deep=True)


def _length(every: str) -> int:
    with suppress(InputError):
        if _SHORTEST <= (length := _NAMED.get(every) or durations.delay(every)) <= 366 * DAY:
            return length
    raise InputError(
        f"{every!r:.60} is no length of time from a minute to a year.", "Give one as {every:1d}, 7d or 1h."
    )


def _fitting(kb: str, source: Source, models: list[ModelInfo], length: int | None, count: int | None) -> Quality:
    found = _report(kb, source, models, length or DAY, count)
    for longer in () if length or not source.span else LENGTHS[1:]:
        statuses = [each.status for each in found.periods]
        lacking = statuses.count("too few labels") + statuses.count("no scores")
        is_all_waiting = set(statuses) <= {"waiting", "no scores"} and len(statuses) >= (count or _LONGER_PERIODS)
        if not (lacking > len(statuses) / 2 or is_all_waiting) or np.ptp(source.span or 0) < 2 * longer:
            break
        if len((other := _report(kb, source, models, longer, count)).periods) < 3:
            break
        found = other
    return found


def _report(kb: str, source: Source, models: list[ModelInfo], length: int, count: int | None) -> Quality:
    first, last = source.span or (0, -length)
    starts = range(start_of(first, length), last + 1, length)[
        -(count or (_LONGER_PERIODS if length > DAY else _DAYS)) :
    ]
    periods = (source.period(each, length) for each in counted(starts, "reading periods", len(starts)))
    reads = list(itertools.dropwhile(lambda read: not _count(read), periods))
    sought = next((each.rank or each.threshold.label for each in models if each.rank or each.threshold), None)  # type: ignore[union-attr]
    found = Quality(
        kb=kb,
        unit=source.unit,
        measure="average precision" if sought else "accuracy",
        label=sought,
        period_seconds=length / 1000,
        wait_seconds=source.delay / 1000,
        overall=Figures(scored=0),
        periods=[],
        models=[ModelFigures(scored=0, name=each.name, first=None, last=None, stored=each) for each in models],
        calibration=[],
        calibration_error=None,
        fall=None,
        drift=[],
        notes=[],
    )
    if reads:
        _fill(found, source, reads, length)
    return found


def _count(read: Read) -> int:
    return 0 if read.extract.scores is None else len(read.extract.scores)


def _fill(report: Quality, source: Source, reads: list[Read], length: int) -> None:
    frame = pl.concat(
        read.extract.scores.with_columns(period=pl.lit(k, pl.Int32), weight=pl.lit(1 / read.share, pl.Float64))
        for k, read in enumerate(reads)
        if read.extract.scores is not None
    ).sort("time", "stamp", "key")
    if isinstance(source, Graphs):  # A node that is asked about again and again has only the one outcome.
        frame = frame.unique(["period", "key"], keep="first", maintain_order=True)
    outcomes, time = source.outcomes(frame), frame["time"].to_numpy()
    is_due, wait = due(outcomes, time, frame["period"].to_numpy(), source.delay)
    probabilities = frame.select(f"p{k}" for k in range(len(source.labels))).to_numpy()
    if report.label not in source.labels:
        is_either = isinstance(source, Rows) and len(source.labels) == 2
        report.label = source.labels[probabilities.mean(axis=0).argmin()] if is_either else None
    sought = None if report.label is None else source.labels.index(report.label)
    scores = Scores.of(frame, np.where(outcomes.was_known, NONE, outcomes.truth), is_due, probabilities, sought)

    report.measure, report.wait_seconds = "accuracy" if sought is None else "average precision", wait / 1000
    report.overall, report.calibration = scores.figures(), scores.calibration()
    report.calibration_error = calibration_error(report.calibration)
    edges = scores.period.searchsorted(np.arange(len(reads) + 1)).tolist()
    each_period = [scores.take(slice(*pair)) for pair in itertools.pairwise(edges)]
    for read, own, start in zip(reads, each_period, edges, strict=False):
        names = frame["model"].slice(start, len(own.period)).unique(maintain_order=True).to_list()
        report.periods.append(_period(read, own, names, read.start + length > outcomes.now))
    _add_models(report, scores, frame)
    if run := falls.fall([own.marks() for own in each_period]):
        report.fall = _fall(report, run)
    report.notes = _notes(report, int(is_due.sum()), int((outcomes.was_known & is_due).sum()))


def _period(read: Read, scores: Scores, models: list[str], is_open: bool) -> Period:
    figures, is_over = scores.figures(), scores.is_due.all()
    status: Any = "too few labels" if is_over else "waiting"
    if figures.figure is not None:
        status = "complete" if is_over and not is_open else "partial"
    status = status if figures.scored else "no scores"
    return Period(**dict(figures), start=moment(read.start), status=status, models=models, sampled=read.share)


def _add_models(report: Quality, scores: Scores, frame: pl.DataFrame) -> None:
    found = {each.name: each for each in report.models}
    for name in frame["model"].unique():
        own, stored = (frame["model"] == name).to_numpy(), found[name].stored if name in found else None
        first, last = map(moment, frame["time"].to_numpy()[own][[0, -1]])
        found[name] = ModelFigures(**dict(scores.take(own).figures()), name=name, first=first, last=last, stored=stored)
    kept = [found.pop(each.name) for each in report.models]
    report.models = kept + sorted(found.values(), key=lambda each: (each.first, each.name), reverse=True)


def _fall(report: Quality, run: falls.Run) -> Fall:
    since, until = report.periods[run.start].start, None if run.end is None else report.periods[run.end].start
    form = report.time_format
    figures = f"from {run.before:.0%} to {run.during:.0%}"
    sentence = f"{report.measure} has fallen {figures} since {since:{form}}."
    if until:
        sentence = f"{report.measure} fell {figures} on {since:{form}}, and recovered on {until:{form}}."
    return Fall(since=since, until=until, before=run.before, during=run.during, sentence=sentence)


def _notes(report: Quality, due: int, known: int) -> list[str]:
    notes, judged, units = [], report.overall.judged, f"{report.unit}s"
    if known:
        notes.append(f"{known:,} of the {units} had a label before they were scored, and are not judged.")
    if 0 < judged < _MOSTLY * (due - known):
        notes.append(
            f"only {judged:,} of the {due - known:,} {units} that are old enough have a label. If those were picked, "
            "as by a review queue, the figures do not hold for the others."
        )
    if (least := min(each.sampled for each in report.periods)) < 1:
        notes.append(f"busy periods are judged on a sample, of {least:.1%} or more, and their volumes are estimates.")
    return notes
