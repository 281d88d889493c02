"""scikit-learn's classifiers, and the predictors that they become once fitted."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from relax_core.graph import threads
from relax_core.learn.predictors.boosting import Boosting
from relax_core.learn.predictors.linear import UNSEEN, GaussianKernel, Linear, Predictor
from relax_core.learn.predictors.trees import LEAF, Trees
from relax_core.task.arrays import Array

Learner = Callable[[], Any]  # makes a classifier of one of the kinds that `as_predictor` takes

# A landmark is the mean of so many examples that lie together, so that a model holds no node's own row.
_IN_A_LANDMARK = 3
# They are of stopping early, which is meant. Forests in several threads can empty the filters, so none is shown either.
_NO_WARNINGS = partial(warnings.catch_warnings, action="ignore", record=True)


def logistic(*strengths: float) -> list[Learner]:
    """Logistic regressions to choose among, by scikit-learn's C."""
    from sklearn.linear_model import LogisticRegression

    return [partial(LogisticRegression, C=c, tol=3e-4, max_iter=40) for c in strengths]


class KernelRegression:
    """A logistic regression on a row's likeness to landmarks among the examples, which can draw curved borders."""

    def __init__(self, regression: Learner, gamma: float, landmarks: int) -> None:
        from sklearn.kernel_approximation import Nystroem

        self.regression, self.kernel = regression(), Nystroem(gamma=gamma, n_components=landmarks, random_state=0)

    def fit(self, values: Array, truth: Array, sample_weight: Array | None = None) -> "KernelRegression":
        from sklearn.metrics import euclidean_distances

        drawn = values[np.random.default_rng(0).permutation(len(values))[: self.kernel.n_components]]
        nearest = np.argpartition(euclidean_distances(drawn, values, squared=True), _IN_A_LANDMARK)[:, :_IN_A_LANDMARK]
        self.kernel.fit(values[np.unique(np.sort(nearest), axis=0)].mean(axis=1))
        self.regression.fit(self.kernel.transform(values), truth, sample_weight)
        return self


@contextmanager
def fitting() -> Iterator[None]:
    """Goes around the threads that call `fitted`, since they share the filters of warnings."""
    with threads.alone(), threads.process_wide(_NO_WARNINGS):
        yield


def fitted(learner: Learner, values: Any, truth: Array, labels: int, weight: Array | None = None) -> Predictor:
    if (truth == truth[0]).all():
        return Linear.uniform(values.shape[1], labels)
    if isinstance(model := learner(), Boosting):
        assert weight is None
        return model.fit(values, truth, labels)
    with threads.alone():
        return as_predictor(model.fit(values, truth, sample_weight=weight), labels)


def as_predictor(model: Any, labels: int) -> Predictor:
    if isinstance(model, KernelRegression):
        kernel, regression = model.kernel, model.regression
        linear = _linear(regression.coef_ @ kernel.normalization_, regression.intercept_, regression.classes_, labels)
        return GaussianKernel(np.ascontiguousarray(kernel.components_.T), float(kernel.gamma), linear)
    match type(model).__name__:
        case "LogisticRegression":
            return _linear(model.coef_, model.intercept_, model.classes_, labels)
        case "MultinomialNB":
            return _linear(model.feature_log_prob_, model.class_log_prior_, model.classes_, labels)
        case "ExtraTreesClassifier" | "RandomForestClassifier":
            return _forest(model, labels)
        case "HistGradientBoostingClassifier":
            return _boosted(model, labels)
    raise TypeError(f"a {type(model).__name__} cannot be stored in a model. Add its case to as_predictor.")


def _linear(weights: Array, bias: Array, classes: Array, labels: int) -> Linear:
    rows = np.column_stack([weights, bias]).astype(np.float64)
    if len(rows) == 1:  # Of two labels, it has only the second's log odds.
        rows = np.vstack([0 * rows, rows])
    whole = np.zeros((rows.shape[1], labels), np.float32)
    whole[-1] = UNSEEN
    whole[:, classes] = (rows - rows.mean(axis=0)).T
    return Linear(whole[:-1], whole[-1])


def _forest(model: Any, labels: int) -> Trees:
    trees = [each.tree_ for each in model.estimators_]
    if any((tree.children_left != np.arange(1, tree.node_count + 1))[tree.feature >= 0].any() for tree in trees):
        raise TypeError("a forest with max_leaf_nodes cannot be stored in a model, since it is not grown depth first.")
    shares = np.concatenate([tree.value[tree.feature < 0, 0] for tree in trees])
    leaf, column = np.nonzero(shares)
    nodes = [(tree.feature, tree.threshold, tree.children_right) for tree in trees]
    entries = leaf, model.classes_[column], shares[leaf, column] / len(trees)
    return Trees.of(model.n_features_in_, nodes, *entries, np.zeros(labels), boosted=False)


def _boosted(model: Any, labels: int) -> Trees:
    """scikit-learn has no public way to read these trees. A test holds them to its own predictions."""
    classes, bias = model.classes_[-model.n_trees_per_iteration_ :], np.full(labels, UNSEEN)
    bias[model.classes_] = 0
    bias[classes] = model._baseline_prediction.ravel()
    trees = [tree.nodes for each_round in model._predictors for tree in each_round]
    nodes = [
        (np.where(t["is_leaf"], LEAF, t["feature_idx"].astype(int)), t["num_threshold"], t["right"]) for t in trees
    ]
    values = [tree["value"][tree["is_leaf"] > 0] for tree in trees]
    label = np.repeat(np.resize(classes, len(trees)), list(map(len, values)))
    return Trees.of(
        model.n_features_in_, nodes, np.arange(len(label)), label, np.concatenate(values), bias, boosted=True
    )
