"""The figures of a backtest of rows: each over all the judged rows, with a jackknife over periods for its interval."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from relax_core.evaluation.backtest import CHANCE, ForwardScore, doubts, share_interval
from relax_core.evaluation.calibration import Band, bands_of, calibration_error
from relax_core.evaluation.holdout import average_precision
from relax_core.learn.rows.threshold import threshold
from relax_core.task.arrays import Array
from relax_core.task.threshold import Threshold
from relax_core.task.times import DAY

# Fraud comes in spells, so neighbouring periods are alike. At worst, so many count as one.
_PERIODS, _ALIKE = 12, 3


class RowScore(ForwardScore):
    """`nodes` counts the judged rows, and `by_task` has the figure of each period, by its start."""

    label: str | None  # that was to be found; None if the figure is accuracy
    cases: int | None  # judged rows that have it
    models: int  # that were fitted, one at each cut
    calibration: list[Band]
    calibration_error: float | None  # over those bands
    threshold: Threshold | None


class Judged(NamedTuple):
    """Rows that were scored before their outcomes were known, in order of time."""

    time: Array
    truth: Array
    labels: tuple[str, ...]
    label: int | None  # that is to be found
    daily: float  # rows, with an outcome or not
    horizon: int  # how long the newest outcome took
    models: int


def row_scores(
    judged: Judged, answers: Mapping[str, Array], precision: float | None, notes: list[str]
) -> list[RowScore]:
    """A method's answers are probabilities (rows, labels), or mere scores (rows,) for the label to find."""
    label, truth = judged.label, judged.truth
    starts = np.unique(judged.time[np.arange(_PERIODS) * len(truth) // _PERIODS])
    period = starts.searchsorted(judged.time, "right") - 1
    found, pseudo_values = [], {}
    for method, answer in answers.items():
        score = answer.max(axis=1) if label is None else answer if answer.ndim == 1 else answer[:, label]
        hit = answer.argmax(axis=1) == truth if label is None else truth == label
        order = np.argsort(-score, kind="stable")  # Parts of it then take little time to sort.
        figure = _figure(score[order], hit[order], label is not None)
        whole, within = figure(slice(None)), [period[order] == k for k in range(len(starts))]
        without = np.array([figure(~rows) for rows in within]) if len(starts) > 1 else np.zeros(1)
        pseudo_values[method] = whole + (len(starts) - 1) * (without.mean() - without)
        bands = bands_of(score, hit) if answer.ndim > 1 else []
        can_flag = label is not None and precision is not None and method != CHANCE
        found.append(
            RowScore(
                method=method,
                periods=len(starts),
                nodes=len(truth),
                horizon_days=judged.horizon / DAY,
                average_precision=None if label is None else whole,
                accuracy=whole if label is None else None,
                interval=share_interval(pseudo_values[method], _ALIKE),
                by_task={
                    str(np.datetime64(int(start), "ms").astype("datetime64[s]")): figure(rows)
                    for start, rows in zip(starts, within, strict=True)
                    if label is None or hit[order][rows].any()
                },
                label=None if label is None else judged.labels[label],
                cases=None if label is None else int(hit.sum()),
                models=judged.models,
                calibration=bands,
                calibration_error=calibration_error(bands),
                threshold=threshold(judged.labels[label or 0], precision or 1, score, hit, judged.daily)
                if can_flag
                else None,
            )
        )
    notes = [*notes, *(found[-1].threshold.warnings() if found[-1].threshold else ())]
    notes = [*notes, *doubts(pseudo_values, len(truth) if label is None else int((truth == label).sum()), _ALIKE)]
    return [score.model_copy(update={"notes": notes}) for score in found]


def _figure(score: Array, hit: Array, ranked: bool) -> Callable[[Array | slice], float]:
    return lambda rows: (average_precision(score[rows], hit[rows]) or 0.0) if ranked else float(hit[rows].mean())
