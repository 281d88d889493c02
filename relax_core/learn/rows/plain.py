"""Scores a few plain rows with a stored model, with one call for each learner and one for their blend."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from relax_core.compiled import inlined, kernel
from relax_core.features.feature import Block
from relax_core.features.histories.encoder import Histories
from relax_core.features.plain_rows import PlainEncoder, PlainInputs
from relax_core.features.rows import RawRows
from relax_core.graph import threads
from relax_core.ingest.online.converting import columns_of
from relax_core.ingest.online.plain import PlainRow
from relax_core.learn import views
from relax_core.learn.inputs.model import Model
from relax_core.learn.objectives import stacking
from relax_core.learn.predictors.linear import Linear
from relax_core.learn.predictors.trees import Trees
from relax_core.learn.rows.answering import ENCODER, probabilities_of
from relax_core.learn.stack.view import ViewOf
from relax_core.learn.views.rows import ForwardView, Regression, Shares, Terms
from relax_core.task.arrays import Array
from relax_core.task.columns import PLAIN


class _Learner(NamedTuple):
    sums: Callable[[PlainInputs], Any]  # (rows, labels)
    offset: Array | float  # added to them
    are_logits: bool  # and not probabilities


class PlainModel:
    """A model with a view that scores in a way of its own goes the way of a batch."""

    def __init__(self, model: Model, histories: Histories) -> None:
        self._model, self._histories = model, histories
        self._encoder: PlainEncoder | None = None
        weights, bias = dict(zip(model.predictors, model.weights.tolist(), strict=True)), model.bias.astype(np.float64)
        learners, settings = list[_Learner](), list[tuple[float, float, bool]]()
        for view in views.every():
            if view.objective != model.objective or not stacking.is_used(view, model):
                continue
            predictor = model.predictors.get(view.id)
            if type(view) is Shares:
                bias = bias + weights[view.id] * model.predictors[view.id]
            elif isinstance(view, ForwardView) and predictor and (learner := _learner(view, predictor[0])):
                bias = bias - weights[view.id] * predictor[1]
                learners.append(learner)
                settings.append((weights[view.id], view.floor, learner.are_logits))
            else:
                return
        self._encoder, self._sums = PlainEncoder(model.encoders[ENCODER]), [each.sums for each in learners]
        self._settings, self._bias = np.array(settings).reshape(-1, 3), np.broadcast_to(bias, len(model.labels)).copy()
        self._offsets = np.zeros((len(learners), len(model.labels)))
        for offset, learner in zip(self._offsets, learners, strict=True):
            offset += learner.offset

    def probabilities(self, rows: Sequence[PlainRow], values: Array) -> Array:
        """(rows, labels) float32, from the rows' (rows, features) float32 histories."""
        if not rows:
            return np.empty((0, len(self._model.labels)), np.float32)
        if self._encoder is None:
            return self._as_a_batch(rows, values)
        inputs = self._encoder.transform(rows, values)
        sums = np.empty((len(self._sums), len(rows), len(self._bias)), np.float32)
        for k, sums_of in enumerate(self._sums):
            sums[k] = sums_of(inputs)
        return _blended(sums, self._offsets, self._settings, self._bias)

    def _as_a_batch(self, rows: Sequence[PlainRow], values: Array) -> Array:
        types = self._model.encoders[ENCODER].types.types
        columns = columns_of(rows, ((name, type, PLAIN) for name, type in types.items()))
        histories = Block(values, lambda: [each.origin for each in self._histories.features])
        return probabilities_of(self._model, RawRows(columns, np.array([row.time for row in rows]), histories))


def _learner(view: ViewOf[Any], predictor: object) -> _Learner | None:
    kind: Any = type(view)
    if kind.predict is not ForwardView.predict or kind.scores is not ForwardView.scores:
        return None
    if type(predictor) is Trees and kind.inputs is ForwardView.inputs:
        return _Learner(lambda inputs: predictor.sums(inputs.ordered), 0, predictor.boosted)
    if type(predictor) is Linear and kind.inputs is Regression.inputs:
        return _Learner(lambda inputs: threads.product(inputs.centred, predictor.weights), predictor.bias, True)
    if type(predictor) is Linear and kind.inputs is Terms.inputs:
        weights = predictor.weights
        return _Learner(lambda inputs: [x.dot(weights.take(at, 0)) for at, x in inputs.terms], predictor.bias, True)
    return None


@inlined
def _softmax(logits: Array) -> None:
    highest, total = -np.inf, 0.0
    for y in range(len(logits)):
        highest = max(highest, logits[y])
    for y in range(len(logits)):
        logits[y] = np.exp(logits[y] - highest)
        total += logits[y]
    for y in range(len(logits)):
        logits[y] /= total


@kernel
def _blended(sums: Array, offsets: Array, settings: Array, bias: Array) -> Array:
    """softmax(bias + Σ weight · log(p + floor)). Each learner's settings are its weight, floor and `are_logits`."""
    found, p, total = np.empty(sums.shape[1:], np.float32), np.empty(len(bias)), np.empty(len(bias))
    for row in range(len(found)):
        for y in range(len(bias)):
            total[y] = bias[y]
        for k in range(len(sums)):
            for y in range(len(bias)):
                p[y] = sums[k, row, y] + offsets[k, y]
            if settings[k, 2]:
                _softmax(p)
            for y in range(len(bias)):
                total[y] += settings[k, 0] * np.log(p[y] + settings[k, 1])
        _softmax(total)
        for y in range(len(bias)):
            found[row, y] = total[y]
    return found
