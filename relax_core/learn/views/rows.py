"""What a timed row's own columns and its entities' histories say of it."""

from typing import Any

import numpy as np

from relax_core.features.feature import Block
from relax_core.graph import threads
from relax_core.learn.inputs.probabilities import logs
from relax_core.learn.predictors.boosting import Boosting
from relax_core.learn.predictors.forest import ExtraTrees
from relax_core.learn.predictors.learners import Learner, TrainingData, fitted
from relax_core.learn.predictors.linear import Linear, Predictor
from relax_core.learn.predictors.logistic import Logistic
from relax_core.learn.stack.cross_fitting import effects_of
from relax_core.learn.stack.row_context import RowContext
from relax_core.learn.stack.scores import NO_GRAPH, Default, Scores, Source
from relax_core.learn.stack.view import ROWS, Stage, ViewOf
from relax_core.task.arrays import Array

_SOURCE = Source("columns and histories", "its columns and its entities' histories")
# Boosting grows a tree for each label in each round. So with more labels it takes larger steps, and then is done once.
_FEW_LABELS, _MANY_LABELS = 4, 16
# Many examples bear more rounds before the trees fit noise.
_EXAMPLES, _ROUNDS = (20_000, 80_000), (120, 180)
_MOST_IN_A_TREE = 12_000  # of the forest


class Shares(ViewOf[RowContext]):
    """How common each label is. The other views say how a row differs from that."""

    id, source, stage, objective = "no_graph.row_shares", NO_GRAPH, Stage.LABELS, ROWS
    default = Default(1.0)

    def fit(self, context: RowContext) -> Scores:
        sample = context.fitted_on
        scores = self.predict(context, _log_shares(context, sample.early))
        return scores._replace(predictor=_log_shares(context, sample.example))

    def predict(self, context: RowContext, predictor: Array) -> Scores:
        return Scores(predictor[None].repeat(context.count, axis=0))


class ForwardView(ViewOf[RowContext]):
    """It is fitted twice: on the early examples, to score the held-out rows; and on all examples, to be stored."""

    source, stage, objective = _SOURCE, Stage.NODES, ROWS
    fewest = 0  # examples
    floor = 1e-5  # added to its probabilities, so that it rules no label out

    def inputs(self, context: RowContext) -> Block:
        return context.inputs.ordered

    def learner(self, context: RowContext) -> Learner | None:
        raise NotImplementedError

    def fit(self, context: RowContext) -> Scores | None:
        sample, block, labels = context.fitted_on, self.inputs(context), len(context.labels)
        if not block.width or sample.example.sum() < self.fewest or not (learner := self.learner(context)):
            return None

        def fit_on(rows: Array) -> tuple[Predictor, Array]:
            data = TrainingData(
                block.values[np.flatnonzero(rows)], sample.truth[rows], labels, tick=context.monitor.tick
            )
            found = fitted(learner, data)
            if isinstance(found, Linear):  # In float32, a sum would be rounded by how many rows come together.
                found = Linear(found.weights.astype(np.float64), found.bias)
            return found, _log_shares(context, rows)

        values, rows = np.zeros((context.count, labels), np.float32), np.flatnonzero(sample.held_out)
        stored, *early = threads.each(fit_on, [sample.example, sample.early][: 1 + bool(len(rows))])
        if early:
            values[rows] = self.scores(block.values[rows], *early[0])
        return Scores(values, predictor=stored)

    def predict(self, context: RowContext, predictor: tuple[Predictor, Array]) -> Scores:
        block = self.inputs(context)
        return Scores(
            self.scores(block.values, *predictor),
            effects=lambda row: effects_of(block.rows(np.array([row])), predictor[0]),
        )

    def scores(self, values: Any, predictor: Predictor, log_shares: Array) -> Array:
        found: Array = logs(predictor.predict(values), self.floor) - log_shares
        return found


class Deep(ForwardView):
    """Boosted trees that are large enough to find a sharp rule."""

    id, default, fewest = "rows.deep", Default(0.3), 100
    rate, leaves, share_tried = 0.05, 20, 0.35

    def learner(self, context: RowContext) -> Learner | None:
        haste = 1 if len(context.labels) <= _FEW_LABELS else 2
        rounds = int(np.interp(context.fitted_on.example.sum(), _EXAMPLES, _ROUNDS))
        return Boosting(rounds // haste, self.rate * haste, self.leaves, self.share_tried)


class Shallow(Deep):
    """Small ones, which add up much weak evidence."""

    id = "rows.shallow"
    rate, leaves, share_tried = 0.07, 6, 0.15

    def learner(self, context: RowContext) -> Learner | None:
        return super().learner(context) if len(context.labels) <= _MANY_LABELS else None


class Forest(ForwardView):
    id, default, fewest, floor = "rows.forest", Default(0.2), 20, 2e-3

    def learner(self, context: RowContext) -> Learner:
        tried = min(max(round(0.3 * self.inputs(context).width), 1), 30)
        share = min(0.4, _MOST_IN_A_TREE / int(context.fitted_on.example.sum()))
        return ExtraTrees(50, 5, tried, share)


class Regression(ForwardView):
    id, default = "rows.regression", Default(0.2)

    def inputs(self, context: RowContext) -> Block:
        return context.inputs.centred

    def learner(self, context: RowContext) -> Learner:
        return Logistic(0.02)


class Terms(ForwardView):
    """A regression on words and levels, of which the other views have only the commonest, or a summary."""

    id, default = "rows.terms", Default(0.1)

    def inputs(self, context: RowContext) -> Block:
        return context.inputs.terms

    def learner(self, context: RowContext) -> Learner:
        return Logistic(0.3)


def _log_shares(context: RowContext, rows: Array) -> Array:
    counts = np.bincount(context.fitted_on.truth[rows], minlength=len(context.labels)) + 0.5
    return np.asarray(np.log(counts / counts.sum()), np.float32)


VIEWS = [Shares(), Deep(), Shallow(), Forest(), Regression(), Terms()]
