"""Makes a view from a learner: each known node is scored by a classifier that was fitted without it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from relax_core.features.feature import Block, Origin
from relax_core.features.few_rows import FewRows
from relax_core.features.reuse import reused
from relax_core.graph import threads
from relax_core.learn.inputs.folds import dealt
from relax_core.learn.inputs.probabilities import FLOOR, agreement, logs
from relax_core.learn.predictors.learners import Fit, Learner, TrainingData, fitted_all
from relax_core.learn.predictors.linear import Mean, Predictor, averaged
from relax_core.learn.stack import blend
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.scores import Scores
from relax_core.learn.stack.view import View
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array

# With few examples, each classifier is worth training on more of them.
_FOLDS, _FOLDS_IF_FEW = 5, 10
_MOST_EXAMPLES = 20_000
# From this many examples, two folds are sample enough to tell if a view is worth finishing.
_SAMPLED, _SAMPLE = 1500, (0, 1)
# To be worth finishing, it must lower the blend's log loss on those by so much, and by such a share of it.
_LEAST_GAIN, _LEAST_SHARE, _SHARE_IF_LARGE = 0.5, 0.0005, 0.02
# The examples on which a setting is chosen, if there are so many.
_CHOOSING = 600
# With more nodes to score, a view must add more, and one fold's classifier scores them all.
LARGE = 200_000
# A model keeps at most so many folds' classifiers, unless they can be averaged into one; fewer, if they are large.
_STORED_FOLDS, _STORED_BYTES = 3, 2**22
_ROWS_AT_ONCE = 16_384
_MOST_EXPLAINED = 2000
_MOST_REUSED = 12  # views whose fits an evaluation keeps, which is somewhat more than one solve has
FITS = "fits"  # their kind, for `reused`

Inputs = Callable[[Array], Block]  # for some nodes


class TrainingNodes(NamedTuple):
    nodes: Array
    label: Array
    fold: Array

    @property
    def folds(self) -> range:
        return range(self.fold.max() + 1)


class LearnedView(View):
    """A view that only has to name its inputs, and the classifiers to choose among."""

    fewest = 0  # training nodes

    def inputs(self, context: Context) -> Inputs:
        raise NotImplementedError

    def learners(self, context: Context) -> Sequence[Learner]:
        """None, if the task lacks the view's evidence."""
        raise NotImplementedError

    def fit(self, context: Context) -> Scores | None:
        if not (learners := self.learners(context)) or len((given := training_nodes(context)).nodes) < self.fewest:
            return None
        return cross_fit(context, self.inputs(context), learners, given)

    def predict(self, context: Context, predictor: Predictor) -> Scores | None:
        return predicted(context, self.inputs(context), predictor, context.asked)


def training_nodes(context: Context, stacked: bool = False) -> TrainingNodes:
    """Known nodes, and those whose label was once known. `stacked`: not those whose label other views saw."""

    def chosen() -> TrainingNodes:
        label, past = context.folds.known.copy(), context.memory.past
        # Today's known nodes would have to show that a learner of past labels may outvote today's priors.
        if past is not None and (context.prior is None or len(context.folds.hidden) >= blend.FEWEST_TO_FIT):
            label = np.where(label == NONE, past.latest_known[: len(label)], label)
        if context.corrected:
            label[:] = NONE
        seen = (context.folds.known != NONE) & (context.folds.copy == 0)
        others = np.flatnonzero((label != NONE) & (context.folds.copy == 0) & ~(seen & stacked))
        room = max(_MOST_EXAMPLES - len(context.folds.hidden), 0)
        nodes = np.sort(np.append(context.folds.hidden, np.random.default_rng(0).permutation(others)[:room]))
        folds = _FOLDS if stacked or len(nodes) >= _SAMPLED else _FOLDS_IF_FEW
        return TrainingNodes(nodes, label[nodes], dealt(label[nodes], folds))

    return context.shared(f"training nodes {stacked}", chosen, keep=True)


def cross_fit(
    context: Context, inputs: Inputs, learners: Sequence[Learner], given: TrainingNodes, wanted: Array | None = None
) -> Scores | None:
    """By the best of the learners, or None if it is not worth finishing.

    A node that is no example is scored by the mean over the folds. One that is not `wanted` keeps the probabilities
    of the views so far.
    """
    if not len(given.nodes) or (given.label == given.label[0]).all() or not (block := inputs(given.nodes)).width:
        return None
    training = _Training(context, block.values, given)
    if (fits := training.finish(learners)) is None:
        return None
    members = [fit.predictor for fit in fits[: 1 if wanted is None and context.evidence.nodes > LARGE else None]]
    if len(given.nodes) < blend.FEWEST_TO_FIT:  # on all of them, since none can be spared
        members = [training.fits([learners[len(learners) // 2]], [NONE])[0].predictor]
    rest = np.ones(context.evidence.nodes, bool) if wanted is None else wanted.copy()
    rest[given.nodes] = False
    others = None if wanted is None else context.probabilities()
    scores = predicted(context, inputs, averaged(members), np.flatnonzero(rest), others, wanted)
    tried = np.empty((len(given.nodes), context.folds.labels), np.float32)
    for fold, fit in enumerate(fits):
        tried[given.fold == fold] = fit.held_out
    kept = slice(None) if wanted is None else wanted[given.nodes]
    scores.values[given.nodes[kept]] = logs(tried[kept].copy())
    return scores._replace(reliability=agreement(tried, given.label), predictor=_for_model(members))


def _for_model(members: Sequence[Predictor]) -> Predictor:
    if not isinstance(whole := averaged(members), Mean):
        return whole
    size = sum(part.nbytes for part in vars(members[0]).values() if isinstance(part, np.ndarray))
    return averaged(members[: np.clip(_STORED_BYTES // size, 1, _STORED_FOLDS)])


def predicted(
    context: Context,
    inputs: Inputs,
    predictor: Predictor,
    rows: Array,
    others: Array | None = None,
    wanted: Array | None = None,
    floor: float = FLOOR,
) -> Scores:
    """For these nodes. The rest have the probabilities `others`, which are overwritten."""
    p = np.zeros((context.evidence.nodes, context.folds.labels), np.float32) if others is None else others

    def predict(some: Array) -> None:
        context.monitor.tick()
        p[some] = predictor.predict(inputs(some).values)

    def effects(node: int) -> dict[Origin, Array]:
        return effects_of(inputs(np.array([node])), predictor) if wanted is None or wanted[node] else {}

    if len(rows) > _ROWS_AT_ONCE:
        threads.each(predict, [rows[first : first + _ROWS_AT_ONCE] for first in range(0, len(rows), _ROWS_AT_ONCE)])
    elif len(rows):
        predict(rows)
    return Scores(logs(p, floor), effects=effects if context.monitor.explaining else None)


@dataclass
class _Done:
    """On one set of examples."""

    fits: dict[tuple[Learner, int], Fit] = field(default_factory=dict)  # by the fold that each left out
    best: dict[tuple[Learner, ...], Learner] = field(default_factory=dict)


class _Training:
    def __init__(self, context: Context, values: Any, given: TrainingNodes) -> None:
        self._context, self._given = context, given
        self._data = TrainingData(values, given.label, context.folds.labels, tick=context.monitor.tick)
        inputs = values, given.label, given.fold, context.folds.labels
        done = reused(FITS, 1 / _MOST_REUSED, _Done, *inputs)
        self._fits, self._chosen = done.fits, done.best

    def finish(self, learners: Sequence[Learner]) -> list[Fit] | None:
        """The best learner's fit for each fold; or None if a first try on a sample adds nothing."""
        given, learner = self._given, learners[len(learners) // 2]
        sampled = [(learner, fold) for fold in _SAMPLE] if (size := len(given.nodes)) >= _SAMPLED else []
        if sampled:
            scores = np.concatenate([fit.held_out for fit in self.fits([learner], _SAMPLE)])
            nodes = np.concatenate([given.nodes[given.fold == k] for k in _SAMPLE])
            if not self._adds_enough(nodes, logs(scores)):
                return None
        if size >= blend.FEWEST_TO_CALIBRATE and len(learners) > 1:
            if (key := tuple(learners)) not in self._chosen:
                self._chosen[key] = self._best(learners, given.folds[: -(-_CHOOSING * len(given.folds) // size)])
            learner = self._chosen[key]
            # Each fit has a weight for every input and label, so those of the other settings are let go.
            for pair in [pair for pair in self._fits if pair[0] in key and pair[0] != learner and pair not in sampled]:
                del self._fits[pair]
        return self.fits([learner], given.folds)

    def fits(self, learners: Sequence[Learner], folds: Sequence[int]) -> list[Fit]:
        """Of each learner in turn, without each fold."""
        pairs = [(learner, fold) for learner in learners for fold in folds]
        if new := [pair for pair in pairs if pair not in self._fits]:
            rows = self._given.fold != np.array([[fold] for _, fold in new])
            self._fits.update(zip(new, fitted_all(self._data, [learner for learner, _ in new], rows), strict=True))
        return [self._fits[pair] for pair in pairs]

    def _best(self, learners: Sequence[Learner], folds: Sequence[int]) -> Learner:
        truth = np.concatenate([self._given.label[self._given.fold == fold] for fold in folds])
        p = np.concatenate([fit.held_out for fit in self.fits(learners, folds)]).reshape(len(learners), len(truth), -1)
        return learners[int(np.log(p[:, np.arange(len(truth)), truth] + FLOOR).sum(axis=1).argmax())]

    def _adds_enough(self, nodes: Array, scores: Array) -> bool:
        """Whether out-of-fold scores for these nodes add to the views so far."""
        context = self._context
        if np.count_nonzero(hidden := context.folds.copy[nodes] > 0) < blend.FEWEST_TO_CALIBRATE:
            return True
        loss, gain = blend.gain(context.logits(nodes[hidden]), scores[hidden], context.folds.known[nodes[hidden]])
        return gain >= max(_LEAST_GAIN, loss * (_SHARE_IF_LARGE if context.evidence.nodes > LARGE else _LEAST_SHARE))


def effects_of(row: Block, predictor: Predictor) -> dict[Origin, Array]:
    """What each column, and each word, adds to the log probabilities: the change when its inputs are set to 0."""
    is_dense, origins = isinstance(row.values, np.ndarray), row.origins()
    columns = np.flatnonzero(row.values[0]) if is_dense else row.values.indices
    groups: dict[Origin, list[int]] = {}
    for k, at in enumerate(columns.tolist()):
        if origin := origins[at]:
            groups.setdefault(origin, []).append(k)
    for origin in [origin for origin in groups if origin.word is not None]:
        groups.setdefault(Origin(origin.column, origin.of), []).extend(groups[origin])
    keys = sorted(groups, key=lambda key: (key.word is not None, key.column, key.of, key.word))[:_MOST_EXPLAINED]
    without: Any = arrays.repeated(row.values[0] if is_dense else row.values.data, len(keys) + 1)
    for k, key in enumerate(keys, 1):
        without[k, columns[groups[key]] if is_dense else groups[key]] = 0
    if not is_dense:
        entries = np.arange(len(without)).repeat(len(columns)), np.tile(columns, len(without)), without.ravel()
        without = FewRows(*entries, (len(without), row.width))
    scores = logs(predictor.predict(without), FLOOR**2)
    return dict(zip(keys, scores[0] - scores[1:], strict=True))
