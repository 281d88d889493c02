"""Remembered scores and their outcomes, in one form for rows and for graphs."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np
import polars as pl

from relax_core.knowledge.rows.batch import Answers
from relax_core.quality.periods import Read
from relax_core.quality.report import Drift
from relax_core.task.arrays import Array


class Commit(NamedTuple):
    """What the scores of one record share."""

    model: str
    stamp: int
    calibrated: bool


def scores_of(keys: Array, time: Array, answers: Answers, commits: Sequence[Commit], commit: Array) -> pl.DataFrame:
    """`commit` has a position in the commits for each score. The probabilities are p0, p1 and so on."""
    shared = pl.DataFrame(
        list(commits), {"model": pl.String, "stamp": pl.Int64, "calibrated": pl.Boolean}, orient="row"
    )
    own = {"key": keys, "time": time, "label": answers.label.astype(np.int16), "flagged": answers.flagged}
    own |= {f"p{k}": np.ascontiguousarray(column) for k, column in enumerate(answers.probabilities.T)}
    return pl.DataFrame(own).hstack(shared[commit])


class Outcomes(NamedTuple):
    """For each score."""

    truth: Array  # a position in the labels, or NONE. With `otherwise`, it may yet change
    is_stated: Array  # whether it has been given a label
    wait: Array  # how long after the score a given label came; NaN if there is none, or it is a pin
    was_known: Array  # whether its label came first, so that the score does not count
    now: int


class Source(Protocol):
    """A knowledge base of rows, or one of graphs."""

    unit: Literal["row", "node"]
    labels: tuple[str, ...]
    delay: int
    span: tuple[int, int] | None  # the times of the first and the last thing that it holds

    def period(self, start: int, length: int) -> Read: ...

    def outcomes(self, scores: pl.DataFrame) -> Outcomes: ...

    def drift(self) -> list[Drift]: ...
