"""Naive Bayes on a node's own words. It learns rare words from fewer examples than a regression does."""

from collections.abc import Iterator
from functools import partial

from relax_core.features.block import Block
from relax_core.learn.stack import training
from relax_core.learn.stack.blend import FEWEST_TO_CALIBRATE
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.view import Stage, View

STAGE = Stage.NODES
_SMOOTHINGS = (0.1, 0.6, 3)


def views(context: Context) -> Iterator[View | None]:
    if not (features := context.features) or len((given := training.examples(context)).nodes) < FEWEST_TO_CALIBRATE:
        return
    # A sparse matrix of features may hold numbers that are no counts.
    if texts := [block for block in features.encoded.texts if block.values.min() >= 0]:
        from sklearn.naive_bayes import MultinomialNB

        learners = [partial(MultinomialNB, alpha=alpha) for alpha in _SMOOTHINGS]
        yield training.learned_view(context, "columns: words", Block.side_by_side(texts).rows, learners, given)
