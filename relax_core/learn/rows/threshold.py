"""The threshold that gives a precision, from scores that rows got before their outcomes were known."""

import numpy as np

from relax_core.learn.inputs.model import HeldOut
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import TaskArrays
from relax_core.task.threshold import Threshold
from relax_core.task.times import DAY

# One lucky row at the top would otherwise reach any precision.
_FEWEST_FLAGGED = 5


def threshold_for(task: TaskArrays, labels: tuple[str, ...], held_out: HeldOut) -> Threshold | None:
    """None unless the task asks for a precision. `held_out` must have the labels in their true shares."""
    if (asked := task.header.options.precision) is None:
        return None
    label = label_to_find(task, labels, held_out.truth)
    assert task.row_data and task.row_data.time is not None
    daily = rows_a_day(task.row_data.time, held_out.node)
    return threshold(labels[label], asked, held_out.probabilities[:, label], held_out.truth == label, daily)


def label_to_find(task: TaskArrays, labels: tuple[str, ...], truth: Array) -> int:
    """That of the ranking, or else the rarest of those that any row was given."""
    if (rank := task.header.options.rank) in labels:
        return labels.index(rank)
    assert task.row_data
    given = np.union1d(task.row_data.labels.among(labels), truth)
    given = given[given != NONE]
    return int(given[np.bincount(truth, minlength=len(labels))[given].argmin()]) if len(given) else 0


def rows_a_day(time: Array, scored: Array) -> float:
    """While these rows came. Those with no outcome count too, since they will be flagged as often."""
    if not len(scored):
        return 0.0
    first, last = time[scored].min(), time[scored].max()
    return float(np.count_nonzero((time >= first) & (time <= last)) / max((last - first) / DAY, 1))


def threshold(label: str, asked: float, score: Array, wanted: Array, daily_rows: float) -> Threshold:
    """Of those that reach the precision, the highest that finds the most. Rows with one score are taken together."""
    cases = int(wanted.sum())
    if not cases or len(score) < _FEWEST_FLAGGED:
        return Threshold(label, asked, None, 0.0, 0.0, 0.0, 0, cases)
    least, flagged, found = arrays.hits_down(score, wanted)
    least, flagged, found = (each[flagged >= _FEWEST_FLAGGED] for each in (least, flagged, found))
    precision = found / flagged
    reached = precision >= asked
    best = np.argmax(found * (reached if reached.any() else precision == precision.max()))
    return Threshold(
        label=label,
        asked=asked,
        probability=float(least[best]) if reached.any() else None,
        precision=float(precision[best]),
        recall=float(found[best] / cases),
        daily=float(daily_rows * flagged[best] / len(score)),
        flagged=int(flagged[best]),
        cases=cases,
    )
