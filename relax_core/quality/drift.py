"""Chooses the rows that columns are held against, and words what has changed.

The reference is the last fortnight that the answering model has learned from, labels included. So a warning ends when
the column is as it was, or when a model that has learned from a few days of the change takes over.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from relax_core.quality.changes import FEWEST
from relax_core.quality.columns import Finding, findings
from relax_core.quality.periods import LENGTHS, Read, Sample, start_of
from relax_core.quality.report import Drift
from relax_core.task.times import DAY, moment

Reader = Callable[[int, int], Read]  # from a period's start and its length

# In periods, which are days unless those have too few rows.
_REFERENCE, _SHORTEST_REFERENCE, _TO_LEARN, _WATCHED = 14, 7, 2, 28
_ENOUGH_ROWS = 200
_NODES_TO_LEARN = 200
# A related table may come once a night, and it may pause for some times as long as it has before.
_LONGEST_LAG, _PAUSES = 1.5 * DAY, 3


def of_rows(readers: Sequence[Reader], span: tuple[int, int], trained: int, delay: int) -> list[Drift]:
    """The first reader gives the rows themselves. `trained` is the time of the latest row that the model has had."""
    first, now = span
    for length in LENGTHS:
        earliest = start_of(first, length) + _SHORTEST_REFERENCE * length
        end = min(max(start_of(trained - delay, length) - _TO_LEARN * length, earliest), trained + 1)
        rows = sum(readers[0](start, length).extract.rows for start in _starts(first, end, length, _REFERENCE))
        if rows >= _ENOUGH_ROWS or end - _REFERENCE * length <= first:
            break
    current = {(each.table, each.column): each for each in _since(readers, span, end, length, False)}
    earlier = max(start_of(now, length) - _WATCHED * length, earliest)
    past = _since(readers, span, earlier, length, True) if earlier < end else ()
    learned = [each for each in past if (each.table, each.column) not in current and each.since < moment(end)]
    return [*current.values(), *learned]


def of_nodes(large: Sample | None, small: Sample | None, trained: int) -> list[Drift]:
    if not (large and small):
        return []
    recent = small.rows.sort("time", "draw")
    found = []
    for each in findings(large.rows.sort("draw"), recent, is_ordered=False):
        learned = recent["time"].is_between(each.since, trained).sum() >= _NODES_TO_LEARN * small.rate
        found.append(_worded("", each._replace(what=each.what.replace(" of rows", " of nodes")), learned, False))
    return found


def _starts(begin: int, end: int, length: int, most: int) -> range:
    """Of the last periods that have some of that time."""
    return range(start_of(begin, length), end, length)[-most:]


def _since(readers: Sequence[Reader], span: tuple[int, int], end: int, length: int, learned: bool) -> Iterator[Drift]:
    """`end` is that of the reference."""
    watched = _starts(end, span[1] + 1, length, _WATCHED)
    starts = sorted({*_starts(span[0], end, length, _REFERENCE), *watched})
    found = _tables([reader(start, length) for reader in readers for start in starts])
    last_learned = end - (_TO_LEARN + 1) * length
    for name, rows in found.items():
        rows = rows.filter(pl.col("time") <= span[1])
        reference, recent = rows.filter(pl.col("time") < end), rows.filter(pl.col("time") >= end)
        if name and "" in found and (stopped := _stopped(reference, rows, found[""])) and stopped.since >= last_learned:
            yield _worded(name, stopped, learned, False)
            continue
        for each in findings(reference, recent):
            is_cut_off = watched[0] > end and each.since <= recent["time"][FEWEST - 1]
            yield _worded(name, each, learned, is_cut_off)


def _tables(reads: Sequence[Read]) -> dict[str, pl.DataFrame]:
    """Each in order of time, and sampled at one rate throughout, so that as many rows stand for as long a time."""
    found = {}
    for name in sorted({name for read in reads for name in read.extract.samples}):
        samples = [(read.extract.samples[name], read.share) for read in reads if name in read.extract.samples]
        rate = min(sample.rate * share for sample, share in samples)
        thinned = [sample.rows.filter(sample.rows["draw"] < rate / share) for sample, share in samples]
        found[name] = pl.concat(thinned, how="diagonal").sort("time", "draw")
    return found


def _stopped(reference: pl.DataFrame, table: pl.DataFrame, rows: pl.DataFrame) -> Finding | None:
    """Whether rows have gone on coming for far longer than the table has ever paused."""
    if len(reference) < FEWEST:
        return None
    had, last, time = table["time"][: len(reference) + 1].to_numpy(), table["time"][-1], rows["time"].to_numpy()
    pause = np.diff(had, prepend=min(time[0], had[0])).max()
    between = np.diff(time.searchsorted(had), prepend=0).max()
    if time[-1] - last > max(_PAUSES * pause, _LONGEST_LAG) and (time > last).sum() > max(_PAUSES * between, FEWEST):
        return Finding("", "stopped", last, "has had no rows since {since}.")
    return None


def _worded(table: str, found: Finding, learned: bool, is_cut_off: bool) -> Drift:
    subject = f"the table {table!r}"
    if found.column:
        subject = f"the {'link' if found.is_link else 'column'} {found.column!r}" + f" of {subject}" * bool(table)
    since = moment(found.since)
    what = found.what.replace("{since}", f"{since:%Y-%m-%d %H:%M}" + " or earlier" * is_cut_off, 1)
    sentence = f"{subject} {what}" + " The model has since learned from it." * learned
    return Drift(table=table, column=found.column, change=found.change, since=since, learned=learned, sentence=sentence)
