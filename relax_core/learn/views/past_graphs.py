"""Learns from past tasks' known nodes. They need share no node with this task, which needs no known label."""

import numpy as np

from relax_core.learn.bias import corrections
from relax_core.learn.stack import past
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.cross_fitting import predicted
from relax_core.learn.stack.scores import Default, Scores, Source, When
from relax_core.learn.stack.training_sets import FOREST, REGRESSION, OnRanks, TrainingSet, fit_both
from relax_core.learn.stack.view import Stage, View
from relax_core.task.arrays import NONE

_MOST_EXAMPLES = 20_000
_FADING = 0.95
_PRESUMED = 0.2  # A guess that nobody corrected may only have been overlooked.
_FLOOR = 0.001


class PastGraphs(View):
    stage, in_models = Stage.MEMORY, False
    source = Source("past graphs", "its likeness to known nodes of earlier tasks", "what earlier tasks suggest", True)

    def __init__(self, learner: str, weight: float) -> None:
        self.id, self.default, self._learner = f"past_graphs.{learner}", Default(weight, (When.FEW_KNOWN,)), learner

    def fit(self, context: Context) -> Scores | None:
        if not context.memory.examples or not (
            found := context.shared("past graphs", lambda: _fitted(context)).get(self._learner)
        ):
            return None
        nodes = context.evidence.nodes
        scores = predicted(context, found.inputs(context.transferable), found.predictor, np.arange(nodes), floor=_FLOOR)
        return scores._replace(reached=np.ones(nodes, bool))


def _fitted(context: Context) -> dict[str, OnRanks]:
    if not (examples := context.memory.examples) or len(rows := past.labelled_examples(context)) == 0:
        return {}
    presumed = corrections.presumed(examples, context.evidence.labels)
    rows = np.append(rows, np.flatnonzero(presumed != NONE))[:_MOST_EXAMPLES]
    ids, label = [each.id for each in context.transferable], np.where(presumed == NONE, examples.label, presumed)[rows]
    weight = _FADING ** examples.age[rows] / np.sqrt(np.bincount(examples.node[rows])[examples.node[rows]])
    weight[presumed[rows] != NONE] *= _PRESUMED
    return fit_both(
        context, TrainingSet(ids, examples.values(ids)[rows], label, weight, strength=1), context.folds.labels
    )


# The regression carries over to a graph whose numbers have shifted. The forest finds thresholds, but cannot go
# beyond what it has seen.
VIEWS = [PastGraphs(REGRESSION, 0.6), PastGraphs(FOREST, 0.4)]
