"""Trees on all the other views' answers, the columns, and the neighbourhood. They learn when to believe which."""

from collections.abc import Iterator

import numpy as np

from relax_core.features.block import Block
from relax_core.features.source import FeatureSource
from relax_core.learn.inputs.evidence import fix_known
from relax_core.learn.inputs.probabilities import softmax
from relax_core.learn.stack import training
from relax_core.learn.stack.blend import MOST_LABELS, NO_EVIDENCE
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.view import Stage, View
from relax_core.task.arrays import Array

STAGE = Stage.STACKED
_FEWEST = 150
# Boosting grows a tree for each label in each round.
_MOST_BOOSTED_LABELS = 5
# In a larger task, trees are asked only about this many nodes: those of which the other views are least sure.
_MOST_ASKED = 60_000
# The most inputs from the views' answers, from a node's own numbers, and from each summary of its neighbours.
_MOST_ANSWERS, _MOST_NUMBERS, _MOST_SUMMED, _OTHERS = 400, 256, 32, 16
_MANY_EXAMPLES = 3000


def views(context: Context) -> Iterator[View | None]:
    if not (features := context.features) or len((given := training.examples(context, stacked=True)).nodes) < _FEWEST:
        return
    if not features.dense.width or context.folds.labels > MOST_LABELS:
        return
    from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

    def forest() -> ExtraTreesClassifier:
        tried = min(max(round(0.3 * width), 1), 40)
        return ExtraTreesClassifier(48, min_samples_leaf=3, max_features=tried, random_state=0)

    def boosting(share: float) -> training.Learner:
        leaves = 15 if len(given.nodes) >= _MANY_EXAMPLES else 8
        settings = {"max_iter": 60, "learning_rate": 0.1, "min_samples_leaf": 10, "max_bins": 127, "random_state": 0}
        return lambda: HistGradientBoostingClassifier(
            max_leaf_nodes=leaves, max_features=share, early_stopping=False, **settings
        )

    p, wanted = context.probabilities(), None
    if len(p) > _MOST_ASKED:
        wanted = (sure := p.max(axis=1)) <= np.partition(sure, _MOST_ASKED)[_MOST_ASKED]
        # Examples that no tree will be asked about teach little, so a sample of them will do.
        kept = wanted[given.nodes] | (np.arange(len(given.nodes)) % -(-len(given.nodes) // _MANY_EXAMPLES) == 0)
        given = training.Examples(*(values[kept] for values in given))
    inputs = _inputs(context, features, p)
    width = inputs(given.nodes[:1]).width
    yield training.learned_view(context, "trees: forest", inputs, [forest], given, wanted)
    if context.folds.labels <= _MOST_BOOSTED_LABELS:
        yield training.learned_view(context, "trees: boosting", inputs, [boosting(0.3)], given, wanted)
        own = features.encoded.numbers.first(_MOST_NUMBERS)
        yield training.learned_view(context, "trees: own columns", own.rows, [boosting(0.5)], given, wanted)


def _inputs(context: Context, features: FeatureSource, p: Array) -> training.Inputs:
    labels, numbers = context.folds.labels, features.encoded.numbers
    # With two labels, one probability says it all.
    some = slice(labels == 2, labels)
    weighted = zip(context.earlier.values(), context.blend.weights, strict=True)
    views = [view for view, _ in sorted(weighted, key=lambda pair: -pair[1]) if view.source != NO_EVIDENCE]
    views = views[: _MOST_ANSWERS // labels]

    known = np.zeros_like(p)
    fix_known(known, context.folds.known)
    near = features.mean(known)
    counts = Block.plain(np.hstack([near, np.log1p(near * np.diff(context.graph.start)[:, None], dtype=np.float32)]))
    own, *around = features.hops
    summed = own.first(min(numbers.width, _MOST_SUMMED))
    summed = summed._replace(values=np.ascontiguousarray(summed.values))
    width = summed.width + _OTHERS
    blocks = [Block.plain(p[:, some]), own.first(min(numbers.width, _MOST_NUMBERS) + _OTHERS), counts, features.shape]
    blocks += [block.first(summed.width if k == 1 else width) for k, block in enumerate(around)]

    def inputs(rows: Array) -> Block:
        answers = [Block.plain(softmax(view.scores[rows])[:, some]) for view in views]
        return Block.side_by_side([*answers, *(block.rows(rows) for block in blocks), features.extremes(summed, rows)])

    return inputs
