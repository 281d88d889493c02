"""Walks forward through a log: each period is solved with what was known then, and scored on what came afterwards."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import timedelta
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from relax_core.errors import InputError
from relax_core.evaluation import baselines
from relax_core.evaluation.holdout import ALONE, AUTO, average_precision
from relax_core.evaluation.scratch import Scratch
from relax_core.features.reuse import reusing
from relax_core.graph.sweep import Progress, unwatched
from relax_core.ingest.frames.headers import plain
from relax_core.ingest.values.reading import counted, listed
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.columns import Columns
from relax_core.task.dated import UNDATED
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays
from relax_core.task.times import DAY

CHANCE, COMMONEST = "chance", "commonest label"
_TOP = 20
_UNITS = {"h": DAY / 24, "d": DAY, "w": 7 * DAY, "": DAY}
# By default: three periods, or a fortnight if that is longer; but at most a third of the log.
_PERIODS, _LEAST_DAYS = 3, 14
_SHUFFLES = 20
# With fewer periods that have a hit, or fewer nodes confirmed, there is too little to tell.
_FEWEST_PERIODS, _FEWEST_NODES = 5, 10


class Forward(NamedTuple):
    horizon: str | float | timedelta | None = None
    fixed: Sequence[str] = ()  # node columns that do not change, and so are no word from the future
    score: Sequence[str] = ()  # columns to rank by, as baselines


class ForwardScore(BaseModel):
    method: str
    periods: int  # that had something to find
    nodes: int  # that got their label within the horizon, counted once in each such period
    horizon_days: float
    average_precision: float | None = None  # with a ranking: the mean over periods
    accuracy: float | None = None  # without one
    interval: tuple[float, float] | None  # of that mean, at 95%
    top: int | None = None
    hits_in_top: float | None = None  # over all periods
    by_task: dict[str, float]
    notes: list[str] = []


class _Period(NamedTuple):
    id: str
    found: list[str]
    figures: dict[str, tuple[float, float]]  # by method: the figure, and the hits in the top


def has_timed_rows(tasks: Sequence[TaskArrays]) -> bool:
    """Such a task is the whole of its backtest, so several are refused."""
    found = any(task.row_data and task.row_data.time is not None for task in tasks)
    if found and len(tasks) > 1:
        raise InputError(f"a backtest of rows takes one table, and the input has {len(tasks):,} tasks.", "Join them.")
    return found


def can_walk_forward(tasks: Sequence[TaskArrays]) -> bool:
    return all(task.time is not None for task in tasks) and any(
        task.history and (task.history.since > UNDATED).any() for task in tasks
    )


@reusing()
def backtest(tasks: Sequence[TaskArrays], given: Forward, progress: Progress = unwatched) -> list[ForwardScore]:
    tasks = sorted(tasks, key=lambda task: task.time or 0)
    times, later = np.array([task.time for task in tasks]), _arrivals(tasks)
    horizon, rank = _horizon(given.horizon, times), tasks[0].header.options.rank
    if rank is None and later["label"].n_unique() == 1:
        rank = later["label"][0]
    if rank is not None and rank not in later["label"]:
        raise InputError(f"no label with a date is {rank!r}, so there is nothing to find. Check its spelling.")
    notes = list(_on_columns(tasks, given))
    # A period is scored only if the labels reach to the end of its horizon.
    count = int(np.count_nonzero(times + horizon <= max(times[-1], later["since"].to_numpy().max())))
    if count < len(tasks):
        notes.append(f"the last {counted(len(tasks) - count, 'task')} cannot be scored, since the horizon is not over.")

    periods, top = [], tasks[0].header.options.top or _TOP
    stream = [_as_it_was(task, given, rank) for task in tasks[:count]]
    with closing(Scratch(stream)) as scratch:
        for done, shown in enumerate(stream):
            progress(done, count)
            soon = later.filter(pl.col("since").is_between(times[done], times[done] + horizon, "right"))
            truth = dict(soon.unique("id", keep="first", maintain_order=True).select("id", "label").iter_rows())
            if period := _scored(tasks[done], shown, partial(scratch.run, done), truth, given, top):
                periods.append(period)
    if not periods:
        cause = f"no label arrived within {horizon / DAY:g} days after a period in which its node had an edge."
        raise InputError(f"there is too little to tell: {cause}", "Give more of the log, or another {horizon}.")
    overlap = int(np.ceil(horizon / np.median(np.diff(times)).clip(1))) if len(times) > 1 else 1
    return _summed(periods, rank is not None, horizon, top, overlap, notes)


def _arrivals(tasks: Sequence[TaskArrays]) -> pl.DataFrame:
    """Every dated label of the input, earliest first."""
    frames = [
        pl.DataFrame({"id": each.ids, "label": arrays.text_column(each.labels).gather(each.label), "since": each.since})
        for each in {id(task.history): task.history for task in tasks}.values()
        if each
    ]
    return pl.concat(frames).filter(pl.col("since") > UNDATED).unique().sort("since", "id", "label")


def _horizon(given: str | float | timedelta | None, times: Array) -> int:
    if given is None:
        period = np.median(np.diff(times)) if len(times) > 1 else DAY
        return int(max(min(max(_PERIODS * period, _LEAST_DAYS * DAY), np.ptp(times) / 3), period))
    return horizon_length(given)


def horizon_length(given: str | float | timedelta) -> int:
    given = given / timedelta(days=1) if isinstance(given, timedelta) else given
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?(h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?|)", str(given).strip().lower())
    if not match or not float(match[1]):
        raise InputError(f"the horizon {given!r:.60} is no length of time. Write it as 90 (days), 12h or 4w.")
    return round(float(match[1]) * _UNITS[match[2][:1]])


def _on_columns(tasks: Sequence[TaskArrays], given: Forward) -> Iterator[str]:
    of_nodes = {plain(column.name): column.name for task in tasks for column in task.columns.named}
    of_nodes |= {"prior": "priors"} if any(task.prior is not None for task in tasks) else {}
    for name in given.fixed:
        if plain(name) not in of_nodes:
            raise InputError(f"the nodes have no column {name!r} that is in use.", "Check {fixed}.")
    for name in given.score:
        if not any(baselines.of_column(task, name) is not None for task in tasks):
            raise InputError(f"there is no column of numbers {name!r} that is in use.", "Check {score}.")
        if plain(name) in of_nodes and tasks[0].is_period:
            yield f"{name} is today's value, so as a baseline it may know the future."
    left_out = [name for key, name in of_nodes.items() if key not in map(plain, given.fixed)]
    if left_out and tasks[0].is_period:
        yield left_out_note(left_out)


def left_out_note(names: Sequence[str]) -> str:
    return f"left out {listed(names)}: today's values may tell the future. Name any that never change as fixed."


def _as_it_was(task: TaskArrays, given: Forward, rank: str | None) -> TaskArrays:
    options = task.header.options.model_copy(update={"method": "auto", "rank": rank, "top": None})
    task = dataclasses.replace(task, history=None).changed(options=options, kb=task.kb or "backtest", learn=True)
    if not task.is_period:
        return task  # A task that came with its own nodes has their values of its own time.
    fixed = set(map(plain, given.fixed))
    columns = Columns(tuple(column for column in task.columns.named if plain(column.name) in fixed))
    return dataclasses.replace(task, columns=columns, prior=task.prior if "prior" in fixed else None)


def _scored(
    task: TaskArrays,
    shown: TaskArrays,
    run: Callable[[TaskArrays], ResultArrays],
    truth: dict[str, str],
    given: Forward,
    top: int,
) -> _Period | None:
    result = run(shown)
    rank, nodes = result.summary.rank, result.order[~result.known[result.order]]
    label = np.array([truth.get(name, "") for name in arrays.take(task.ids, nodes).to_list()], object)
    if not (wanted := label != "" if rank is None else label == rank).any():
        return None
    can_go_alone = len(shown.choices()) > 1 and rank in (None, *shown.choices())
    results = {ALONE: run(shown.changed(kb=None)) if can_go_alone else None, AUTO: result}
    found = arrays.take(task.ids, nodes[wanted]).to_list()
    if rank is None:
        said = {COMMONEST: np.full(len(nodes), baselines.commonest(task))}
        for name, each in results.items():
            said[name] = np.array([*each.labels, ""])[each.label[nodes]] if each else np.full(len(nodes), "")
        return _Period(task.id, found, {name: ((guess == label)[wanted].mean(), 0) for name, guess in said.items()})

    scores: dict[str, Array | None] = {**baselines.of_graph(task, rank)}
    scores |= {name: baselines.of_column(task, name) for name in given.score}
    scores |= {name: each.probabilities[:, each.labels.index(rank)] if each else None for name, each in results.items()}
    rng = np.random.default_rng(0)
    shuffled = [average_precision(rng.random(len(nodes)), wanted) or 0 for _ in range(_SHUFFLES)]
    figures = {CHANCE: (float(np.mean(shuffled)), min(top, len(nodes)) * wanted.mean())}
    for name, score in scores.items():
        figures[name] = figures[CHANCE] if score is None else _figures(score[nodes], wanted, top)
    return _Period(task.id, found, figures)


def _figures(score: Array, wanted: Array, top: int) -> tuple[float, float]:
    """The average precision, and the hits in the top. Nodes that tie for its last places share them."""
    least = np.sort(score)[-min(top, len(score))]
    above, tied = score > least, score == least
    hits = wanted[above].sum() + wanted[tied].mean() * (min(top, len(score)) - above.sum())
    return average_precision(score, wanted) or 0.0, float(hits)


def _summed(
    periods: Sequence[_Period], ranked: bool, horizon: int, top: int, overlap: int, notes: list[str]
) -> list[ForwardScore]:
    figures = {name: np.array([period.figures[name] for period in periods]) for name in periods[0].figures}
    distinct = len({node for period in periods for node in period.found})
    notes += doubts({name: rows[:, 0] for name, rows in figures.items()}, distinct, overlap)
    return [
        ForwardScore(
            method=name,
            periods=len(periods),
            nodes=sum(len(period.found) for period in periods),
            horizon_days=horizon / DAY,
            average_precision=rows[:, 0].mean() if ranked else None,
            accuracy=None if ranked else rows[:, 0].mean(),
            interval=share_interval(rows[:, 0], overlap),
            top=top if ranked else None,
            hits_in_top=round(rows[:, 1].sum(), 1) if ranked else None,
            by_task=dict(zip((period.id for period in periods), rows[:, 0].tolist(), strict=True)),
            notes=notes,
        )
        for name, rows in figures.items()
    ]


def doubts(figures: Mapping[str, Array], found: int, overlap: int) -> list[str]:
    """`figures` has each method's figure in each period, and `found` labels were to be found in all."""
    if (periods := len(figures[AUTO])) < _FEWEST_PERIODS or found < _FEWEST_NODES:
        amount = f"{counted(found, 'label')} to find, in {counted(periods, 'period')}"
        return [f"there is too little to tell the methods apart: {amount}."]
    rivals = sorted(figures.keys() - {AUTO, ALONE}, key=lambda name: (name != CHANCE, -figures[name].mean()))
    for rival in rivals[:2]:
        if (lead := _interval(figures[AUTO] - figures[rival], overlap)) and lead[0] <= 0:
            points = " to ".join(f"{100 * bound:+.1f}" for bound in lead)
            return [f"auto is not clearly better than {rival}: the difference is {points} points."]
    return []


def share_interval(values: Array, overlap: int) -> tuple[float, float] | None:
    return (bounds := _interval(values, overlap)) and (max(bounds[0], 0), min(bounds[1], 1))


def _interval(values: Array, overlap: int) -> tuple[float, float] | None:
    """Neighbouring periods share their hits, so they count for fewer: as far as they correlate, and overlap."""
    from scipy.special import stdtrit

    if len(values) < 3:
        return None
    centred = values - values.mean()
    alike = max(centred[1:] @ centred[:-1] / max(centred @ centred, 1e-12), 0)
    count = max(len(values) * max((1 - alike) / (1 + alike), 1 / overlap), 2)
    half = stdtrit(count - 1, 0.975) * values.std(ddof=1) / np.sqrt(count)
    return float(values.mean() - half), float(values.mean() + half)
