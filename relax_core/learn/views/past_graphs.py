"""Learns from past tasks' known nodes. They need share no node with this task, which needs no known label."""

import numpy as np

from relax_core.features.feature import Feature
from relax_core.learn.bias import corrections
from relax_core.learn.inputs.examples import prior_ids
from relax_core.learn.inputs.folds import dealt
from relax_core.learn.inputs.memory import PastExamples
from relax_core.learn.inputs.probabilities import logs
from relax_core.learn.stack import blend, past
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.cross_fitting import predicted
from relax_core.learn.stack.fitting import minimise
from relax_core.learn.stack.scores import Default, Scores, Source, When
from relax_core.learn.stack.training_sets import FOREST, REGRESSION, TrainingSet, begin_both
from relax_core.learn.stack.view import Stage, View
from relax_core.learn.views import priors
from relax_core.task.arrays import NONE, Array

# The regression carries over to a graph whose numbers have shifted. The forest finds thresholds, but cannot go
# beyond what it has seen.
_WEIGHTS = {REGRESSION: 0.6, FOREST: 0.4}
_MOST_EXAMPLES, _MOST_CHECKED = 20_000, 3000
_FADING = 0.95
_PRESUMED = 0.2  # A guess that nobody corrected may only have been overlooked.
_FLOOR = 0.001
# Whole tasks are held out, in so many folds; or nodes, if one fold would have more than this share of the examples.
_FOLDS, _LARGEST_FOLD = 3, 0.8
_ERRORS = 2  # standard errors, which are taken off the weights that the learners earn


class PastGraphs(View):
    stage, in_models = Stage.MEMORY, False
    source = Source("past graphs", "its likeness to known nodes of earlier tasks", "what earlier tasks suggest", True)

    def __init__(self, learner: str, weight: float) -> None:
        self.id, self.default, self._learner = f"past_graphs.{learner}", Default(weight, (When.FEW_KNOWN,)), learner

    def fit(self, context: Context) -> Scores | None:
        if not (examples := context.memory.examples):
            return None
        return context.shared("past graphs", lambda: _scores(context, examples)).get(self._learner)


def _scores(context: Context, examples: PastExamples) -> dict[str, Scores]:
    if not len(rows := past.labelled_examples(context)):
        return {}
    evidence, presumed = context.evidence, corrections.presumed(examples, context.evidence.labels)
    rows = np.append(rows, np.flatnonzero(presumed != NONE))[:_MOST_EXAMPLES]
    ids, label = [each.id for each in context.transferable], np.where(presumed == NONE, examples.label, presumed)[rows]
    weight = _FADING ** examples.age[rows] / np.sqrt(np.bincount(examples.node[rows])[examples.node[rows]])
    weight[presumed[rows] != NONE] *= _PRESUMED
    training = TrainingSet(ids, examples.values(ids, rows), label, weight, strength=1)
    learners = begin_both(context, training, context.folds.labels)
    priors_then = examples.values(prior_ids(evidence.labels))
    # With many known nodes, the blend checks the learners. With no other evidence, they have nothing to spoil.
    has_rival = context.prior is not None or context.counts.any()
    is_unchecked = has_rival and len(context.folds.hidden) < blend.FEWEST_TO_CALIBRATE
    earned = _earned(context, examples, rows, training, priors_then[rows]) if is_unchecked else {}

    # A label with no example may only have been passed over. It is rare if those that priors gave it to had others.
    expected, shares = np.nansum(priors_then[rows], axis=0), _log_shares(training, context.folds.labels)
    judged = expected / (np.nansum(priors_then, axis=0) + _FLOOR)
    shares += ~np.isin(np.arange(len(shares)), label) * judged * np.log1p(expected)

    found, nodes = {}, np.arange(evidence.nodes)
    for name, learner in learners().items():
        scores = predicted(context, learner.inputs(context.transferable), learner.predictor, nodes, floor=_FLOOR)
        # A prior says how common the labels are. Saying that again would count against the rare ones twice.
        scores.values[evidence.has_prior] -= shares
        found[name] = scores._replace(reached=np.ones(len(nodes), bool), reliability=earned.get(name, 1.0))
    return found


def _earned(
    context: Context, examples: PastExamples, rows: Array, training: TrainingSet, prior: Array
) -> dict[str, float]:
    """The share of its default weight that each learner earns on held-out tasks, beside the priors that those had."""
    some, labels = np.arange(0, len(rows), 1 + len(rows) // _MOST_CHECKED), context.folds.labels
    rows, training, prior = rows[some], _part(training, some), prior[some]
    # A node that recurs goes with its newest task, so that no learner is checked on a node that it has seen.
    _, first, node, repeats = np.unique(examples.node[rows], return_index=True, return_inverse=True, return_counts=True)
    fold = np.unique(examples.age[rows[first]], return_inverse=True)[1] % _FOLDS
    if np.bincount(fold).max() > _LARGEST_FOLD * len(fold):
        fold = dealt(training.label[first], _FOLDS)

    has_prior = np.asarray(~np.isnan(prior).all(axis=1) & (context.prior is not None))
    scores = np.zeros((len(rows), 1 + len(_WEIGHTS), labels), np.float32)
    scores[has_prior, 0] = logs(np.nan_to_num(prior[has_prior]), priors.FLOOR)
    features = [Feature(id, None, values) for id, values in zip(training.ids, training.values.T, strict=True)]
    parts = [(fold[node] == number, _part(training, fold[node] != number)) for number in np.unique(fold)]
    begun = [(mask, rest, begin_both(context, rest, labels)) for mask, rest in parts if len(np.unique(rest.label)) > 1]
    for mask, rest, learners in begun:
        for k, learner in enumerate(learners().values(), 1):
            p = learner.predictor.predict(learner.inputs(features)(np.flatnonzero(mask)).values)
            scores[mask, k] = logs(p, _FLOOR) - has_prior[mask, None] * _log_shares(rest, labels)

    # The prior keeps its weight, and the learners start from none.
    default, start = np.array([*_WEIGHTS.values()]), np.array([priors.Own.default.weight, 0, 0])
    precision = np.diag([1e6, *[1 / blend.WEIGHT_VARIANCE] * len(default)])
    fit = minimise(scores, training.label, 1 / repeats[node], start, precision, np.zeros(3))
    # The learners are so alike that only the sum of their weights is well measured.
    weights, error = fit.parameters[1:], np.sqrt(np.linalg.inv(fit.hessian)[1:, 1:].sum())
    weights *= max(1 - _ERRORS * error / (weights.sum() + _FLOOR), 0)
    return dict(zip(_WEIGHTS, np.clip(weights / default, blend.LEAST_SHARE, 1).tolist(), strict=True))


def _part(training: TrainingSet, rows: Array) -> TrainingSet:
    return training._replace(values=training.values[rows], label=training.label[rows], weight=training.weight[rows])


def _log_shares(training: TrainingSet, labels: int) -> Array:
    return logs(np.bincount(training.label, training.weight, labels) / training.weight.sum(), _FLOOR)


VIEWS = [PastGraphs(learner, weight) for learner, weight in _WEIGHTS.items()]
