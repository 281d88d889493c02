"""All that a view of timed rows may use."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from relax_core.features.rows import RowInputs
from relax_core.learn.inputs.probabilities import softmax
from relax_core.learn.stack import blend
from relax_core.learn.stack.base_context import BaseContext
from relax_core.learn.stack.blend import Blend
from relax_core.learn.stack.scores import NO_GRAPH
from relax_core.task.arrays import Array

# A label may be more common in the held-out rows than the early learners expect. Some of that passes, and the stored
# learners have seen those rows, so only this share of it is corrected for.
_KEPT_DRIFT = 0.25
_SCALINGS = 25


class Sample(NamedTuple):
    """Labelled rows, split in time. The masks have an entry for each."""

    node: Array
    truth: Array
    share: Array  # (labels,): the chance that a row with each label is among the examples
    example: Array  # what the stored learners are fitted on. Common labels are thinned
    early: Array  # examples whose labels had arrived before the first held-out row
    held_out: Array  # the latest rows, which are scored by learners of the early examples
    unthinned: Array  # held-out rows that were drawn whatever their label
    forward: bool  # False if time could not part the rows, and those held out were drawn at random


@dataclass(frozen=True)
class RowContext(BaseContext):
    labels: tuple[str, ...]
    inputs: RowInputs
    sample: Sample | None = None  # while fitting: what the rows of the inputs are
    rank: int | None = None  # the label that the rows are ranked by

    @property
    def count(self) -> int:
        return len(self.inputs.ordered.values)

    @property
    def fitted_on(self) -> Sample:
        assert self.sample
        return self.sample

    @cached_property
    def blend(self) -> Blend:
        """Fitted on the held-out examples. Thinning a label only shifts its log odds, which the bias undoes."""
        if self.given_blend:
            return self.given_blend
        sample, views = self.fitted_on, list(self.earlier.values())
        rows = np.flatnonzero(sample.held_out & sample.example)
        default = np.array([each.default.weight * each.reliability for each in views])
        # The learners that could be fitted share the weight of those that could not.
        is_learner = np.array([each.source != NO_GRAPH for each in views])
        default[is_learner] /= default[is_learner].sum() or 1
        found = blend.fit(default, [blend.out_of_fold(self.earlier, self.labels, rows, sample.truth[rows])])
        if found.left_out and is_learner.any():
            found = _with_less_drift(found, np.stack([each.values[rows] for each in views]), is_learner)
        return found._replace(bias=found.bias - np.log(sample.share))


def _with_less_drift(found: Blend, scores: Array, is_learner: Array) -> Blend:
    """Moves the labels' mean probabilities part of the way back to what the learners, each alone, expected."""
    base, logits = scores[~is_learner].sum(axis=0), np.einsum("vnl,v->nl", scores, found.weights)
    each_expects = [softmax(base + each).mean(axis=0) for each in scores[is_learner]]
    expected = np.average(each_expects, axis=0, weights=found.weights[is_learner] + 1e-9)
    wanted, bias = expected + _KEPT_DRIFT * (softmax(logits + found.bias).mean(axis=0) - expected), found.bias
    for _ in range(_SCALINGS):
        bias = bias + np.log((wanted + 1e-12) / (softmax(logits + bias).mean(axis=0) + 1e-12))
    return found._replace(bias=bias)
