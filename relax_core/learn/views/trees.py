"""Trees on all the other views' answers, the columns, and the neighbourhood. They learn when to believe which."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from relax_core.features.feature import Block
from relax_core.learn.inputs.probabilities import softmax
from relax_core.learn.predictors.boosting import Boosting
from relax_core.learn.predictors.forest import ExtraTrees
from relax_core.learn.predictors.learners import Learner
from relax_core.learn.stack.blend import MOST_LABELS, Blend
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.cross_fitting import Inputs, TrainingNodes, cross_fit, predicted, training_nodes
from relax_core.learn.stack.scores import COLUMNS_AROUND, NO_GRAPH, Default, Scores, Source
from relax_core.learn.stack.view import Stage, View
from relax_core.task.arrays import FEW_ROWS, Array
from relax_core.task.storable import storable

_FEWEST = 150
# Boosting grows a tree for each label in each round.
_MOST_BOOSTED_LABELS = 5
# In a larger task, trees are asked only about this many nodes: those of which the other views are least sure.
_MOST_ASKED = 60_000
# The most inputs from the views' answers, from a node's own numbers, and from each summary of its neighbours.
_MOST_ANSWERS, _MOST_NUMBERS, _MOST_SUMMED, _OTHERS = 400, 256, 32, 16
_MANY_EXAMPLES = 3000


@storable("stacking")
@dataclass(frozen=True)
class Stacking:
    """The blend of the views before the trees."""

    weights: dict[str, float]  # the heaviest first
    bias: Array
    answers: tuple[str, ...]  # the views whose probabilities are inputs
    least_sure: float  # A node whose best label is likelier than this is not asked about

    @classmethod
    def fit(cls, context: Context) -> "Stacking":
        weights = dict(sorted(zip(context.earlier, context.blend.weights, strict=True), key=lambda pair: -pair[1]))
        answers = [id for id in weights if context.earlier[id].source != NO_GRAPH][
            : _MOST_ANSWERS // context.folds.labels
        ]
        sure = context.probabilities().max(axis=1) if context.evidence.nodes > _MOST_ASKED else None
        least_sure = 1.0 if sure is None else float(np.partition(sure, _MOST_ASKED)[_MOST_ASKED])
        return cls(weights, context.blend.bias, tuple(answers), least_sure)


class _Stacked:
    """What the three views share."""

    def __init__(self, context: Context) -> None:
        self._stacking = stacking = context.encoders.get("stacking", lambda: Stacking.fit(context))
        self._context, self._features = context, context.node_features
        ids = [id for id in stacking.weights if id in context.earlier]
        blend = Blend(np.array([stacking.weights[id] for id in ids]), stacking.bias)
        self.p = softmax(blend.logits([context.earlier[id] for id in ids], context.evidence.nodes))
        self.wanted = self.p.max(axis=1) <= stacking.least_sure if stacking.least_sure < 1 else None
        self.asked = context.asked if self.wanted is None else context.asked[self.wanted[context.asked]]
        self._made: dict[Inputs, Block] = {}

    def remembering(self, inputs: Inputs) -> Inputs:
        """Two views have the same inputs, and those of a few late nodes are made once."""
        if not 0 < len(self.asked) <= FEW_ROWS:
            return inputs
        made = self._made[inputs] = self._made.get(inputs) or inputs(self.asked)
        return lambda rows: made if rows is self.asked else inputs(rows)

    @cached_property
    def given(self) -> TrainingNodes:
        given = training_nodes(self._context, stacked=True)
        if self.wanted is None:
            return given
        # Examples that no tree will be asked about teach little, so a sample of them will do.
        kept = self.wanted[given.nodes] | (np.arange(len(given.nodes)) % -(-len(given.nodes) // _MANY_EXAMPLES) == 0)
        return TrainingNodes(*(values[kept] for values in given))

    @cached_property
    def own_numbers(self) -> Inputs:
        return self._features.encoded.numbers.first(_MOST_NUMBERS).rows

    @cached_property
    def everything(self) -> Inputs:
        context, features, labels = self._context, self._features, self._context.folds.labels
        # With two labels, one probability says it all.
        some, numbers, absent = (
            slice(labels == 2, labels),
            features.encoded.numbers.width,
            np.zeros(self.p.shape, np.float32),
        )
        answers = [context.earlier[id].values if id in context.earlier else absent for id in self._stacking.answers]
        near = context.graph.mean_of(context.seeds[:, 0, :labels], "known")
        counts = np.log1p(near * context.graph.count[:, None], dtype=np.float32)
        own, *around = features.hops
        summed = own.first(min(numbers, _MOST_SUMMED))
        values, means = np.ascontiguousarray(summed.values), around[0].values[:, : summed.width]
        blocks = [
            Block.plain(self.p[:, some]),
            own.first(min(numbers, _MOST_NUMBERS) + _OTHERS),
            Block.plain(near),
            Block.plain(counts),
            features.shape,
        ]
        blocks += [block.first(summed.width + _OTHERS * (k != 1)) for k, block in enumerate(around)]

        of_blocks = Block.rows_of(blocks)

        def inputs(rows: Array) -> Block:
            logits = np.concatenate([each.take(rows, axis=0) for each in answers], axis=1) if answers else absent[:0]
            p = Block.plain(softmax(logits.reshape(-1, labels))[:, some].reshape(len(rows), -1))
            extremes = summed.of_neighbours(context.graph.extremes(values, rows, means))
            return Block.side_by_side([p, of_blocks(rows), extremes])

        return inputs


class _Trees(View):
    source, stage = Source("trees", COLUMNS_AROUND), Stage.STACKED
    most_labels = MOST_LABELS

    def inputs(self, stacked: _Stacked) -> Inputs:
        return stacked.everything

    def learner(self, stacked: _Stacked) -> Learner:
        raise NotImplementedError

    def fit(self, context: Context) -> Scores | None:
        if not context.features or len(training_nodes(context, stacked=True).nodes) < _FEWEST:
            return None
        if not context.features.dense.width or context.folds.labels > self.most_labels:
            return None
        stacked = context.shared("stacked", lambda: _Stacked(context))
        return cross_fit(context, self.inputs(stacked), [self.learner(stacked)], stacked.given, stacked.wanted)

    def predict(self, context: Context, predictor: Any) -> Scores:
        stacked = context.shared("stacked", lambda: _Stacked(context))
        inputs = stacked.remembering(self.inputs(stacked))
        return predicted(context, inputs, predictor, stacked.asked, stacked.p.copy(), stacked.wanted)


class Forest(_Trees):
    id = "trees.forest"
    default = Default(0.25)  # The best single view on most tables, and steady.

    def learner(self, stacked: _Stacked) -> Learner:
        tried = min(max(round(0.3 * stacked.everything(stacked.given.nodes[:1]).width), 1), 40)
        return ExtraTrees(48, 3, tried)


class Boosted(_Trees):
    id, most_labels = "trees.boosting", _MOST_BOOSTED_LABELS
    default = Default(0.1)  # Sharper than the forest, and noisier.
    share_searched = 0.3

    def learner(self, stacked: _Stacked) -> Learner:
        # Each tree has all the inputs, since a few of them may say nearly everything.
        leaves = 15 if len(stacked.given.nodes) >= _MANY_EXAMPLES else 8
        return Boosting(60, 0.1, leaves, share_tried=1, share_searched=self.share_searched, fewest=10, penalty=1)


class OwnNumbers(Boosted):
    """It finds thresholds that are lost among all the other inputs."""

    id, share_searched = "trees.own_columns", 0.5

    def inputs(self, stacked: _Stacked) -> Inputs:
        return stacked.own_numbers


VIEWS = [Forest(), Boosted(), OwnNumbers()]
