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
# A precision that is counted on so many rows is good to 3 points, about as a calibrated probability is.
_PRIOR_ROWS = 200


def threshold_for(task: TaskArrays, labels: tuple[str, ...], held_out: HeldOut) -> Threshold | None:
    """None unless the task asks for a precision. `held_out` must have the labels in their true shares."""
    if (asked := task.header.options.precision) is None:
        return None
    label = label_to_find(task, labels, held_out.truth)
    assert task.row_data and task.row_data.time is not None
    daily = rows_a_day(task.row_data.time, held_out.node)
    score, wanted = held_out.probabilities[:, label], held_out.truth == label
    return threshold(labels[label], asked, score, wanted, daily, calibrated=True)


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


def threshold(
    label: str, asked: float, score: Array, wanted: Array, daily_rows: float, calibrated: bool = False
) -> Threshold:
    """Of those that reach the precision, the highest that finds the most. Rows with one score are taken together.

    That choice favours a lucky run of hits. So with `calibrated` scores, the precision must also be reached once it is
    shrunk towards the flagged rows' mean probability. If it never is, the threshold that comes nearest is taken.
    """
    cases = int(wanted.sum())
    if not cases or len(score) < _FEWEST_FLAGGED:
        return Threshold(label, asked, None, 0.0, 0.0, 0.0, 0, cases)
    least, flagged, found = arrays.hits_down(score, wanted)
    expected = np.cumsum(least * np.diff(flagged, prepend=0)) / flagged
    least, flagged, found, expected = (each[flagged >= _FEWEST_FLAGGED] for each in (least, flagged, found, expected))
    precision = found / flagged
    reached = precision >= asked
    allowed = reached if reached.any() else precision == precision.max()
    if calibrated and reached.any():
        shrunk = (found + _PRIOR_ROWS * expected) / (flagged + _PRIOR_ROWS)
        allowed = reached & (shrunk >= min(asked, shrunk[reached].max()))
    best = np.argmax(found * allowed)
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
