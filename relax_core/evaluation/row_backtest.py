"""Walks forward through timed rows: a model is fitted on what was known at each cut, and scores up to the next."""

import dataclasses
from collections.abc import Callable
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from relax_core.errors import InputError
from relax_core.evaluation import baselines
from relax_core.evaluation.backtest import CHANCE, COMMONEST, Forward, horizon_length, left_out_note
from relax_core.evaluation.holdout import AUTO
from relax_core.evaluation.row_scores import Judged, RowScore, row_scores
from relax_core.features.histories.events import Events, rows_at
from relax_core.features.histories.states import MemoryStates
from relax_core.graph.sweep import Progress, unwatched
from relax_core.ingest.frames.headers import plain
from relax_core.ingest.values.reading import counted
from relax_core.learn.rows import sampling
from relax_core.learn.rows.answering import answer
from relax_core.learn.rows.leaks import leak_notes
from relax_core.learn.rows.learning import learn
from relax_core.learn.rows.outcomes import outcomes_of, times_of
from relax_core.learn.rows.threshold import label_to_find, rows_a_day
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Columns
from relax_core.task.dated import UNDATED
from relax_core.task.row_tables import RowData, RowTable
from relax_core.task.task import TaskArrays

OWN_COLUMNS = "own columns alone"
# Each cut comes after this share of the rows whose outcomes are settled.
_CUTS = (1 / 2, 2 / 3, 5 / 6)
# With a larger gap between the mean probability and the true share, as a ratio and in standard errors, it is said.
_MISCALIBRATED, _ERRORS = 1.3, 3


class _Walk(NamedTuple):
    probabilities: Array  # (rows, labels); NaN for a row that no model scored
    flagged: Array  # (rows,) bool: by the threshold of the model that scored it
    cuts: list[tuple[int, int]]  # each cut that had a model, and the time of the last row that it scored


def backtest_rows(task: TaskArrays, given: Forward, progress: Progress = unwatched) -> list[RowScore]:
    labels, options, time = task.choices(), task.header.options, times_of(task)
    truth, now = _settled(task, labels, given)
    settled = np.sort(time[truth != NONE])
    if len(np.unique(truth[truth != NONE])) < 2:
        cause = "there is too little to tell: the rows whose outcomes are settled have fewer than two labels."
        raise InputError(cause, "If only one label is recorded, name the other with {otherwise}.")
    is_ranked = len(labels) == 2 or options.rank is not None or options.precision is not None or bool(given.score)
    label = label_to_find(task, labels, truth[truth != NONE]) if is_ranked else None
    own_scores = {name: _score_column(task, name) for name in given.score}
    task, notes = _as_evidence(task, given, None if label is None else labels[label])
    notes += leak_notes(task, labels, outcomes_of(task, labels).known)

    cuts = np.unique([*(settled[int(share * len(settled))] for share in _CUTS), settled[-1]]).tolist()
    steps, done = (len(cuts) - 1) * (2 if task.columns else 1), count()

    def tick() -> None:
        progress(next(done), steps)

    walk = _walk(task, labels, list(pairwise(cuts)), tick)
    scored = ~np.isnan(walk.probabilities[:, 0])
    rows = np.flatnonzero(scored & (truth != NONE))
    rows = rows[np.argsort(time[rows], kind="stable")]
    if not len(rows):
        cause = "there is too little to tell: at no cut were enough labels known to fit a model and check it."
        raise InputError(cause, "Give more rows.")
    if label is not None and not (truth[rows] == label).any():
        raise InputError(
            f"there is too little to tell: none of the later rows is {labels[label]!r}.", "Give more rows."
        )
    if young := int(np.count_nonzero((time > walk.cuts[0][0]) & (truth == NONE))):
        notes.append(f"{counted(young, 'row')} with no settled outcome {'is' if young == 1 else 'are'} not judged.")
    if skipped := len(cuts) - 1 - len(walk.cuts):
        notes.append(f"at {skipped} of the {len(cuts) - 1} cuts, too few labels were known to fit a model.")

    answers = _guess(truth, time <= walk.cuts[0][0], len(labels), len(rows), is_ranked)
    answers |= {name: score[rows] for name, score in own_scores.items()}
    if task.columns:
        alone = _walk(_without_entities(task), labels, walk.cuts, tick)
        answers[OWN_COLUMNS] = np.nan_to_num(alone.probabilities[rows], nan=1 / len(labels))
    answers[AUTO] = walk.probabilities[rows]
    if label is not None:
        notes += _on_calibration(answers[AUTO][:, label], truth[rows] == label, labels[label])
        notes += _on_flags(walk.flagged[rows], truth[rows] == label) if options.precision else []
    waited = max(now - int(settled[-1]), 0)
    judged = Judged(time[rows], truth[rows], labels, label, rows_a_day(time, rows), waited, len(walk.cuts))
    return row_scores(judged, answers, options.precision, notes)


def _settled(task: TaskArrays, labels: tuple[str, ...], given: Forward) -> tuple[Array, int]:
    """Each row's label, or NONE if only the quicker labels have come for rows so recent; and the last time."""
    time, (known, arrived, pending, now) = times_of(task), outcomes_of(task, labels)
    settled = sampling.mature(time, np.where(pending, NONE, known), arrived, now)
    if given.horizon is not None:
        settled &= time + horizon_length(given.horizon) <= now
    return np.where(settled, known, NONE), now


def _score_column(task: TaskArrays, name: str) -> Array:
    if (score := baselines.of_column(task, name)) is None:
        raise InputError(f"the rows have no column of numbers {name!r} that is in use.", "Check {score}.")
    return score.clip(score[np.isfinite(score)].min(initial=0) - 1)  # A gap comes last.


def _as_evidence(task: TaskArrays, given: Forward, rank: str | None) -> tuple[TaskArrays, list[str]]:
    """Without the user's own scores, and without what only says how things stand today."""
    data, fixed, scores = _data(task), set(map(plain, given.fixed)), set(map(plain, given.score))
    undated = [table for table in data.related if table.time is None]
    names = {plain(name) for table in undated for name in (table.name, *(each.name for each in table.columns.named))}
    for name in given.fixed:
        if plain(name) not in names:
            raise InputError(
                f"{name!r} is neither a related table with no times nor a column of one.", "Check {fixed}."
            )
    related, left_out = list[RowTable](), list[str]()
    for table in data.related:
        if table.time is not None or plain(table.name) in fixed:
            related.append(table)
        elif kept := tuple(column for column in table.columns.named if plain(column.name) in fixed):
            related.append(dataclasses.replace(table, columns=Columns(kept)))
            left_out += [column.name for column in table.columns.named if plain(column.name) not in fixed]
        else:
            left_out.append(f"the table {table.name}")
    own = tuple(column for column in task.columns.named if plain(column.name) not in scores)
    task = dataclasses.replace(
        task,
        columns=dataclasses.replace(task.columns, named=own),
        row_data=dataclasses.replace(data, related=tuple(related)),
    )
    # The label is fixed now, since another may be the rarest at an early cut.
    options = task.header.options.model_copy(update={"method": "auto", "rank": rank, "top": None})
    return task.changed(options=options, kb=None), [left_out_note(left_out)] if left_out else []


def _without_entities(task: TaskArrays) -> TaskArrays:
    return dataclasses.replace(task, row_data=dataclasses.replace(_data(task), links=(), related=()))


def _walk(task: TaskArrays, labels: tuple[str, ...], cuts: list[tuple[int, int]], tick: Callable[[], None]) -> _Walk:
    """As `label` at each cut, and then `score`, would. Like stored ones, the histories keep their first definition."""
    time, events, histories = times_of(task), Events.of(task, labels), None
    walk = _Walk(np.full((len(time), len(labels)), np.nan, np.float32), np.zeros(len(time), bool), [])
    for cut, last in cuts:
        tick()
        learned = learn(known_at(task, cut), labels, histories=histories)
        if not (trained := learned.solution.trained):
            continue
        histories, later = learned.histories, (time > cut) & (time <= last)
        (states := MemoryStates(histories.widths)).write(learned.states)
        since = events.split(cut)[1].split(last)[0]
        p = answer(task.keeping(later), trained.model, histories, since, states.read).solution.probabilities
        walk.probabilities[later] = p
        if (threshold := trained.model.threshold) and (flags := threshold.flags(p, labels)) is not None:
            walk.flagged[later] = flags
        walk.cuts.append((cut, last))
    return walk


def known_at(task: TaskArrays, cut: int) -> TaskArrays:
    """The task as it would have been given at the time of one of its rows."""
    past = task.keeping(times_of(task) <= cut)
    data, time = _data(past), times_of(past)
    stated = data.labels.take(np.flatnonzero((row := arrays.locate(data.labels.ids, past.ids)) != NONE))
    arrived = np.where(stated.since == UNDATED, time[row[row != NONE]] + (data.delay or 0), stated.since)
    related = (t if t.time is None else rows_at(t, np.flatnonzero(t.time <= cut)) for t in data.related)
    data = dataclasses.replace(data, labels=stated.take(np.flatnonzero(arrived <= cut)), related=tuple(related))
    # Only `row_data` has when each label came, so `known` could be from the future.
    return dataclasses.replace(past.without_labels(np.ones(len(time), bool)), row_data=data).changed(time=None)


def _data(task: TaskArrays) -> RowData:
    assert task.row_data
    return task.row_data


def _guess(truth: Array, early: Array, labels: int, rows: int, is_ranked: bool) -> dict[str, Array]:
    if is_ranked:
        return {CHANCE: np.zeros(rows)}
    counts = np.bincount(truth[early & (truth != NONE)], minlength=labels)
    return {COMMONEST: np.tile(counts / counts.sum(), (rows, 1))}


def _on_calibration(probability: Array, hit: Array, label: str) -> list[str]:
    expected, found = float(probability.sum()), int(hit.sum())
    if max(expected, found) < _MISCALIBRATED * min(expected, found) or abs(expected - found) < _ERRORS * found**0.5:
        return []
    return [f"the probabilities expected {expected:,.0f} rows to be {label!r}, and {found:,} were."]


def _on_flags(flagged: Array, hit: Array) -> list[str]:
    """The table's threshold is chosen with hindsight, and these were not."""
    if not flagged.any():
        return ["the thresholds that the models set for themselves, if any, flagged no later row."]
    figures = f"a precision of {hit[flagged].mean():.0%} and a recall of {flagged[hit].mean():.0%}"
    return [f"the thresholds that the models set for themselves had {figures} on the rows that came after them."]
