"""What a node's own columns say of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from relax_core.features.feature import Block
from relax_core.learn.predictors.bayes import NaiveBayes
from relax_core.learn.predictors.learners import Learner
from relax_core.learn.predictors.logistic import logistic
from relax_core.learn.stack.blend import FEWEST_TO_CALIBRATE
from relax_core.learn.stack.context import OWN_COLUMNS, Context
from relax_core.learn.stack.cross_fitting import Inputs, LearnedView, training_nodes
from relax_core.learn.stack.scores import Default, Scores, Source
from relax_core.learn.stack.view import Stage

_SOURCE = Source("columns", "its columns")
_SMOOTHINGS = (0.1, 0.6, 3)


class Own(LearnedView):
    """A logistic regression."""

    id, source, stage = OWN_COLUMNS, _SOURCE, Stage.NODES
    default = Default(0.5)  # As a prior, but other views repeat some of it.

    def inputs(self, context: Context) -> Inputs:
        return context.node_features.own.rows

    def learners(self, context: Context) -> Sequence[Learner]:
        return logistic(0.04, 0.3, 2.5) if context.features and np.count_nonzero(context.all_counts) > 1 else ()

    def fit(self, context: Context) -> Scores | None:
        if not (scores := super().fit(context)):
            return None
        # Having no value at all is evidence only if some example has none either.
        filled = context.node_features.encoded.filled
        gaps_tell = not filled[training_nodes(context).nodes].all()
        return scores._replace(reached=filled | gaps_tell, predictor=(scores.predictor, gaps_tell))

    def predict(self, context: Context, predictor: Any) -> Scores | None:
        scores = super().predict(context, predictor[0])
        return scores and scores._replace(reached=context.node_features.encoded.filled | predictor[1])


class Words(LearnedView):
    """Naive Bayes, which learns rare words from fewer examples than a regression does."""

    id, source, stage = "columns.words", _SOURCE, Stage.NODES
    default = Default(0.05)  # It is far too sure of itself, and the regression says most of it.
    fewest = FEWEST_TO_CALIBRATE

    def inputs(self, context: Context) -> Inputs:
        return Block.side_by_side(self._texts(context)).rows

    def learners(self, context: Context) -> Sequence[Learner]:
        return list(map(NaiveBayes, _SMOOTHINGS)) if context.features and self._texts(context) else ()

    def _texts(self, context: Context) -> list[Block]:
        # A sparse matrix of features may hold numbers that are no counts.
        texts = context.node_features.encoded.texts
        counts = context.encoders.get(
            "counts_of_words", lambda: [k for k, t in enumerate(texts) if t.values.min() >= 0]
        )
        return [texts[k] for k in counts]


VIEWS = [Own(), Words()]
