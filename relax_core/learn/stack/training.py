"""Makes a view from a scikit-learn classifier, out of fold."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from relax_core.features.block import Block
from relax_core.graph import threads
from relax_core.learn.inputs.folds import dealt
from relax_core.learn.inputs.probabilities import FLOOR, agreement, logs
from relax_core.learn.stack import blend
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.view import Origin, View
from relax_core.task.arrays import NONE, Array

# With few examples, each model is worth training on more of them.
_FOLDS, _FOLDS_IF_FEW = 5, 10
_MOST_EXAMPLES = 20_000
# From this many examples, two folds are sample enough to tell if a view is worth finishing.
_SAMPLED, _SAMPLE = 1500, (0, 1)
# To be worth finishing, it must lower the blend's log loss on those by so much, and by such a share of it.
_LEAST_GAIN, _LEAST_SHARE, _SHARE_IF_LARGE = 0.5, 0.0005, 0.02
# The examples on which a setting is chosen, if there are so many.
_CHOOSING = 600
# With more nodes to score, a view must add more, and one model scores them all: each further one takes as long again.
LARGE = 200_000
_ROWS_AT_ONCE = 16_384
_MOST_EXPLAINED = 2000

Inputs = Callable[[Array], Block]  # for some nodes
Learner = Callable[[], Any]  # makes a classifier


class Examples(NamedTuple):
    nodes: Array
    label: Array
    fold: Array

    @property
    def folds(self) -> range:
        return range(self.fold.max() + 1)


def examples(context: Context, stacked: bool = False) -> Examples:
    """Known nodes, and those whose label was once known. `stacked`: not those whose label other views saw."""
    label, past = context.folds.known.copy(), context.memory.past
    if past is not None:
        label = np.where(label == NONE, past.latest_known[: len(label)], label)
    if context.corrected:
        label[:] = NONE
    seen = (context.folds.known != NONE) & (context.folds.copy == 0)
    others = np.flatnonzero((label != NONE) & (context.folds.copy == 0) & ~(seen & stacked))
    room = max(_MOST_EXAMPLES - len(context.folds.hidden), 0)
    nodes = np.sort(np.append(context.folds.hidden, np.random.default_rng(0).permutation(others)[:room]))
    return Examples(
        nodes, label[nodes], dealt(label[nodes], _FOLDS if stacked or len(nodes) >= _SAMPLED else _FOLDS_IF_FEW)
    )


def logistic(*strengths: float) -> list[Learner]:
    """Logistic regressions to choose among, by scikit-learn's C."""
    from sklearn.linear_model import LogisticRegression

    return [lambda c=c: LogisticRegression(C=c, tol=3e-4, max_iter=40) for c in strengths]  # type: ignore[misc]


def _is_worth(context: Context, nodes: Array, scores: Array, share: float) -> bool:
    """Whether out-of-fold scores for these nodes add to the views so far."""
    hidden = context.folds.copy[nodes] > 0
    if np.count_nonzero(hidden) < blend.FEWEST_TO_CALIBRATE:
        return True
    loss, gain = blend.gain(context.logits(nodes[hidden]), scores[hidden], context.folds.known[nodes[hidden]])
    return gain >= max(_LEAST_GAIN, share * loss)


def learned_view(
    context: Context,
    name: str,
    inputs: Inputs,
    learners: Sequence[Learner],
    given: Examples,
    wanted: Array | None = None,
) -> View | None:
    """The best of the learners, or None if it is not worth finishing.

    An example is scored by the model that was trained without it, and another node by the mean of them all.
    Nodes that are not `wanted` keep the probabilities of the views so far.
    """
    block, labels = inputs(given.nodes), context.folds.labels
    if not block.width or len(np.unique(given.label)) < 2:
        return None
    with threads.alone(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of stopping early, which is meant.
        training = _Training(context, block.values, given)
        if (fits := training.finish(learners)) is None:
            return None
        asked = fits[: 1 if wanted is None and context.evidence.nodes > LARGE else None]
        if len(given.nodes) < blend.FEWEST_TO_FIT:
            asked = [training.fit(learners[len(learners) // 2], NONE)]  # on all of them, since none can be spared

        def predict(values: Any) -> Array:
            return np.asarray(np.mean([predicted(fit.model, values, labels) for fit in asked], axis=0))

        def predict_rows(rows: Array) -> None:
            context.monitor.tick()
            p[rows] = predict(inputs(rows).values)

        p = np.empty((context.evidence.nodes, labels), np.float32) if wanted is None else context.probabilities()
        rest = np.ones(len(p), bool) if wanted is None else wanted.copy()
        rest[given.nodes] = False
        rows = np.flatnonzero(rest)
        threads.each(predict_rows, [rows[k : k + _ROWS_AT_ONCE] for k in range(0, len(rows), _ROWS_AT_ONCE)])
    tried = np.empty((len(given.nodes), labels), np.float32)
    for fold, fit in enumerate(fits):
        tried[given.fold == fold] = fit.held_out
    kept = slice(None) if wanted is None else wanted[given.nodes]
    p[given.nodes[kept]] = tried[kept]

    def effects(node: int) -> dict[Origin, Array]:
        return effects_of(inputs(np.array([node])), predict) if wanted is None or wanted[node] else {}

    return View(name, logs(p), None, agreement(tried, given.label), effects if context.monitor.explaining else None)


class _Fit(NamedTuple):
    model: Any  # None if its folds had only one label
    held_out: Array  # its probabilities for the examples of its own fold


class _Training:
    def __init__(self, context: Context, values: Any, given: Examples) -> None:
        self._context, self._values, self._given = context, values, given
        self._fits: dict[tuple[Learner, int], _Fit] = {}

    def finish(self, learners: Sequence[Learner]) -> list[_Fit] | None:
        """The best learner's fit for each fold; or None if a first try on a sample adds nothing."""
        given, learner = self._given, learners[len(learners) // 2]
        if (size := len(given.nodes)) >= _SAMPLED:
            scores = np.concatenate([fit.held_out for fit in threads.each(partial(self.fit, learner), _SAMPLE)])
            nodes = np.concatenate([given.nodes[given.fold == k] for k in _SAMPLE])
            share = _SHARE_IF_LARGE if self._context.evidence.nodes > LARGE else _LEAST_SHARE
            if not _is_worth(self._context, nodes, logs(scores), share):
                return None
        if size >= blend.FEWEST_TO_CALIBRATE:
            learner = self.best(learners, given.folds[: -(-_CHOOSING * len(given.folds) // size)])
        return threads.each(partial(self.fit, learner), given.folds)

    def fit(self, learner: Learner, fold: int) -> _Fit:
        if (learner, fold) not in self._fits:
            self._context.monitor.tick()
            train, held_out = (np.flatnonzero((self._given.fold == fold) == side) for side in (False, True))
            truth = self._given.label[train]
            with threads.alone():
                model = learner().fit(self._values[train], truth) if len(np.unique(truth)) > 1 else None
            self._fits[learner, fold] = _Fit(
                model, predicted(model, self._values[held_out], self._context.folds.labels)
            )
        return self._fits[learner, fold]

    def best(self, learners: Sequence[Learner], folds: Sequence[int]) -> Learner:
        def loss(pair: tuple[Learner, int]) -> float:
            p, truth = self.fit(*pair).held_out, self._given.label[self._given.fold == pair[1]]
            return -float(np.log(p[np.arange(len(truth)), truth] + FLOOR).sum())

        losses = threads.each(loss, [(learner, fold) for learner in learners for fold in folds])
        return learners[int(np.reshape(losses, (len(learners), -1)).sum(axis=1).argmin())]


def predicted(model: Any, values: Any, labels: int) -> Array:
    if model is None or not values.shape[0]:
        return np.full((values.shape[0], labels), 1 / labels, np.float32)
    p = np.zeros((values.shape[0], labels), np.float32)
    with threads.alone():
        p[:, model.classes_] = model.predict_proba(values)
    return p


def effects_of(row: Block, predict: Callable[[Any], Array]) -> dict[Origin, Array]:
    """What each column, and each word, adds to the log probabilities: the change when its inputs are set to 0."""
    from scipy import sparse

    values = sparse.csr_array(row.values)
    groups: dict[Origin, list[int]] = {}
    for k, at in enumerate(values.indices.tolist()):
        if origin := row.origins[at]:
            for key in {origin, origin._replace(word=None)}:
                groups.setdefault(key, []).append(k)
    keys = sorted(groups, key=lambda key: (key.word is not None, key.column, key.of, key.word))[:_MOST_EXPLAINED]
    without = values[np.zeros(len(keys) + 1, int)]
    for k, key in enumerate(keys):
        without.data[without.indptr[k + 1] + np.array(groups[key])] = 0
    scores = logs(predict(without.toarray() if isinstance(row.values, np.ndarray) else without), FLOOR**2)
    return {key: scores[0] - scores[k + 1] for k, key in enumerate(keys)}
