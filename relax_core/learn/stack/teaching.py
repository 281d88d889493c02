"""A forest and a logistic regression, for examples that need no folds: those of past tasks, or of a ranking."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from relax_core.features.block import Block
from relax_core.graph import threads
from relax_core.graph.propagation import Monitor
from relax_core.learn.stack.training import effects_of, predicted
from relax_core.learn.stack.view import Origin
from relax_core.task.arrays import Array

# A task with fewer nodes trains no forest.
FEWEST_FOR_A_FOREST = 30
_KNOTS, _ROWS_AT_ONCE = 512, 16_384
# A forest's trees see so many examples in all, for each node that is to be labelled; but their number has bounds.
_EFFORT, _FEWEST_TREES, _MOST_TREES = 200, 30, 120
_MOST_TRIED = 16  # inputs at each split


class Taught(NamedTuple):
    p: Array  # (nodes, labels)
    effects: Callable[[int], Mapping[Origin, Array]]


class Lesson(NamedTuple):
    values: Array  # (examples, inputs), with NaN for a gap
    label: Array
    weight: Array
    strength: float = 0.1  # scikit-learn's C. It is low where the negatives are only presumed


def teach(
    lesson: Lesson, values: Array, origins: Sequence[Origin | None], labels: int, monitor: Monitor
) -> list[Taught]:
    """What each learner says of the nodes that have these values: the regression, and then the forest if any."""
    from sklearn.ensemble import ExtraTreesClassifier
    from sklearn.linear_model import LogisticRegression

    scale = _scaler(lesson.values)
    inputs, weight = scale(lesson.values), lesson.weight / lesson.weight.mean()
    trees = int(np.clip(_EFFORT * len(values) / len(inputs), _FEWEST_TREES, _MOST_TREES))
    tried = min(-(-inputs.shape[1] // 2), _MOST_TRIED)
    forest = ExtraTreesClassifier(trees, min_samples_leaf=10, max_features=tried, random_state=0)
    learners = [
        LogisticRegression(C=lesson.strength, tol=1e-3, max_iter=60),
        *[forest] * (len(values) >= FEWEST_FOR_A_FOREST),
    ]

    def taught(learner: Any) -> Taught:
        monitor.tick()
        with threads.alone(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of stopping early, which is meant.
            model = learner.fit(inputs, lesson.label, sample_weight=weight)
        parts = (scale(values[at : at + _ROWS_AT_ONCE]) for at in range(0, len(values), _ROWS_AT_ONCE))

        def effects(node: int) -> Mapping[Origin, Array]:
            return effects_of(Block(scale(values[[node]]), origins), lambda rows: predicted(model, rows, labels))

        return Taught(np.concatenate([predicted(model, part, labels) for part in parts]), effects)

    return threads.each(taught, learners)


def _scaler(examples: Array) -> Callable[[Array], Array]:
    """To the logits of ranks among the examples, so that every task is on one scale. A gap is 0, the usual value."""
    tables = []
    for column in examples[:: 1 + len(examples) // 20_000].T:
        ordered = np.sort(column[~np.isnan(column)]) if not np.isnan(column).all() else np.zeros(1)
        knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, _KNOTS).astype(int)])
        rank = (ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")) / (2 * len(ordered))
        tables.append((knots, np.log(rank / (1 - rank)) / 1.8))

    def scale(values: Array) -> Array:
        scores = [np.interp(column, *table) for column, table in zip(values.T, tables, strict=True)]
        return np.nan_to_num(np.stack(scores, axis=1, dtype=np.float32))

    return scale
