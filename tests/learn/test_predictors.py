"""The learners give what scikit-learn's give, and their predictors do so once stored."""

import dataclasses

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.naive_bayes import MultinomialNB
from threadpoolctl import threadpool_limits

from relax_core.errors import Damaged
from relax_core.graph import threads
from relax_core.learn.predictors.bayes import NaiveBayes
from relax_core.learn.predictors.boosting import Boosting
from relax_core.learn.predictors.forest import ExtraTrees
from relax_core.learn.predictors.learners import TrainingData, fitted, fitted_all
from relax_core.learn.predictors.linear import GaussianKernel, Linear, averaged
from relax_core.learn.predictors.logistic import KernelLogistic, Logistic
from relax_core.task import storable

LEARNERS = {
    "regression": Logistic(1),
    "naive Bayes": NaiveBayes(1),
    "kernel": KernelLogistic(Logistic(3), 0.1, 40),
    "extra trees": ExtraTrees(9, 3, 4),
    "boosting": Boosting(12, 0.1, 8, 0.5),
}
LABELS = pytest.mark.parametrize("labels", [(0, 1), (1, 4), (0, 2, 3), (0, 1, 2, 3, 4)], ids=str)


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


def sample(seed, labels, count=400, width=8):
    """Values that repeat, and values next to one another, so that rows fall on the thresholds."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(labels, count)
    values = np.abs(rng.normal(size=(count, width)) + truth[:, None] * rng.normal(size=width) / 3).astype(np.float32)
    values[:, 0] = values[:, 0].round()
    values[:, 1] = np.where(truth % 2, np.nextafter(np.float32(1), np.float32(2)), 1)
    values[-1] = values[0]
    return values, truth


def folds(count, times=1):
    return np.tile(np.arange(count) % 3 != np.arange(3)[:, None], (times, 1))


@LABELS
@pytest.mark.parametrize("shape", [(400, 8), (40, 90)], ids=["tall", "wide"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("kind", ["regression", "naive Bayes"])
def test_linear_learners_agree_with_scikit_learn(kind, form, shape, labels):
    values, truth = sample(len(labels), labels, *shape)
    weight, rows, settings = np.random.default_rng(0).uniform(0.2, 2, len(truth)), folds(len(truth), 2), [0.1, 2]
    rows[0] &= (truth != labels[0]) | (len(labels) < 4)  # A fold may lack a label.
    ours = [Logistic(c, 1e-6, 400) if kind == "regression" else NaiveBayes(c) for c in np.repeat(settings, 3)]
    fits = fitted_all(TrainingData(form(values), truth, 5, weight), ours, rows)
    for c, mask, fit in zip(np.repeat(settings, 3), rows, fits, strict=True):
        theirs = LogisticRegression(C=c, tol=1e-9, max_iter=2000) if kind == "regression" else MultinomialNB(alpha=c)
        theirs.fit(values[mask].astype(float), truth[mask], weight[mask])
        expected = np.zeros((len(truth), 5))
        expected[:, theirs.classes_] = theirs.predict_proba(values)
        assert np.abs(fit.predictor.predict(form(values)) - expected).max() < 5e-3


@LABELS
@pytest.mark.parametrize("name", LEARNERS)
def test_a_stored_predictor_gives_the_held_out_probabilities_which_read_no_held_out_label(name, labels):
    values, truth = sample(len(labels), labels)
    rows, learners = folds(400), [LEARNERS[name]] * 3
    fits = fitted_all(TrainingData(values, truth, 5), learners, rows)
    for mask, (predictor, held_out) in zip(rows, fits, strict=True):
        for each in (predictor, storable.from_bytes(storable.to_bytes(predictor))):
            assert np.abs(each.predict(values[~mask]) - held_out).max() < 1e-4
            assert np.abs(each.predict(values[~mask][-1:]) - held_out[-1:]).max() < 1e-4
        assert np.delete(held_out, labels, axis=1).sum() < 1e-9
    other = fitted_all(TrainingData(values, np.where(rows[0], truth, labels[0]), 5), learners, rows)
    assert np.abs(other[0].held_out - fits[0].held_out).max() < 5e-3


@pytest.mark.parametrize("name", LEARNERS)
def test_the_number_of_threads_changes_nothing(name, monkeypatch):
    monkeypatch.setattr("relax_core.learn.predictors.logistic._GROUP_WORK", 1)
    found = []
    for count in (1, 3):
        monkeypatch.setattr(threads, "_count", count)
        fits = fitted_all(TrainingData(*sample(0, (0, 1, 2, 3, 4)), 5), [LEARNERS[name]] * 6, folds(400, 2))
        found.append(b"".join(storable.to_bytes(fit.predictor) for fit in fits))
    assert found[0] == found[1]


@pytest.mark.parametrize("name", LEARNERS)
def test_examples_with_one_label_or_with_nothing_that_varies_give_sound_probabilities(name):
    truth = np.repeat([0, 2], [45, 15])
    rows = np.array([truth == 0, np.arange(60) > 0])
    one, flat = fitted_all(TrainingData(np.zeros((60, 70), np.float32), truth, 3), [LEARNERS[name]] * 2, rows)
    assert one.held_out == pytest.approx(np.full((15, 3), 1 / 3))
    assert flat.held_out[0] == pytest.approx([44 / 59, 0, 15 / 59], abs=2e-3)


@pytest.mark.parametrize("share", [1, 0.4])
def test_the_forest_is_as_accurate_as_scikit_learns_with_weights_and_constant_inputs(share):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(size=(4000, 6)), np.zeros((4000, 6))]).astype(np.float32)
    logits = np.column_stack([0 * values[:, 0], 3 * values[:, 0] * values[:, 1], 4 * (values[:, 2] > 1)])
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    weight = np.array([1, 3, 0.5])[truth]
    ours = fitted(ExtraTrees(40, 3, 5, share), TrainingData(values[:2000], truth[:2000], 3, weight[:2000]))
    theirs, drawn = ExtraTreesClassifier(40, min_samples_leaf=3, max_features=5, random_state=0), int(2000 * share)
    theirs.fit(values[:drawn], truth[:drawn], weight[:drawn])
    found = ours.predict(values[2000:]), theirs.predict_proba(values[2000:])
    losses = [log_loss(truth[2000:], p, sample_weight=weight[2000:]) for p in found]
    assert losses[0] < 1.03 * losses[1]
    assert len(ours.feature) == pytest.approx(sum(tree.tree_.node_count for tree in theirs.estimators_), rel=0.15)


def test_the_kernel_draws_a_curved_border_and_its_folds_become_one_predictor():
    values = np.random.default_rng(0).normal(size=(600, 2)).astype(np.float32)
    truth = (np.square(values).sum(axis=1) > 1.4) * 1
    fits = fitted_all(TrainingData(values, truth, 2), [KernelLogistic(Logistic(30), 0.5, 40)] * 3, folds(600))
    mean = averaged([fit.predictor for fit in fits])
    assert (type(mean), (mean.predict(values).argmax(axis=1) == truth).mean() > 0.96) == (GaussianKernel, True)


def test_regressions_are_averaged_into_one_and_a_label_that_a_fold_lacked_is_not_lost():
    values, truth = sample(0, (0, 1, 2))
    fits = fitted_all(TrainingData(values, truth, 4), [Logistic(1)] * 2, np.array([truth < 2, truth >= 0]))
    p = (mean := averaged([fit.predictor for fit in fits])).predict(values)
    assert (type(mean), p[truth == 2, 2].mean() > 0.3, p[:, 3].max() < 1e-9) == (Linear, True, True)


def test_a_landmark_is_no_nodes_own_row():
    values, truth = sample(0, (0, 1))
    landmarks = fitted(LEARNERS["kernel"], TrainingData(values, truth, 2)).landmarks.T
    assert np.abs(landmarks[:, None] - values).max(axis=2).min() > 0.01


@pytest.mark.parametrize("field", ["roots", "feature", "link", "start", "label"])
def test_stored_trees_that_point_outside_their_arrays_are_refused(field):
    trees = fitted(LEARNERS["extra trees"], TrainingData(*sample(0, (0, 1)), 2))
    damaged = dataclasses.replace(trees, **{field: getattr(trees, field).copy()})
    getattr(damaged, field)[0] = 30_000
    with pytest.raises(Damaged):
        storable.from_bytes(storable.to_bytes(damaged))


def test_what_cannot_be_stored_is_named():
    with pytest.raises(TypeError, match="cannot hold a set"):
        storable.to_bytes({"seen": {1}})
