"""A predictor gives what its learner gave, also once it has been stored."""

import dataclasses
from functools import partial

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier

from relax_core.errors import Damaged
from relax_core.graph import threads
from relax_core.learn.predictors.learners import KernelRegression, as_predictor
from relax_core.learn.predictors.linear import Linear, averaged
from relax_core.task import storable

LEARNERS = {
    "regression": LogisticRegression,
    "naive Bayes": MultinomialNB,
    "kernel": partial(KernelRegression, partial(LogisticRegression, C=3, max_iter=300), 0.1, 40),
    "extra trees": partial(ExtraTreesClassifier, 9, min_samples_leaf=3, random_state=0),
    "random forest": partial(RandomForestClassifier, 9, random_state=0),
    "boosting": partial(HistGradientBoostingClassifier, max_iter=12, max_features=0.5, random_state=0),
}


def sample(seed, labels):
    """Values that repeat, and values next to one another, so that rows fall on the thresholds."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(labels, 400)
    values = np.abs(rng.normal(size=(400, 8)) + truth[:, None] * rng.normal(size=8) / 3).astype(np.float32)
    values[:, 0] = values[:, 0].round()
    values[:, 1] = np.where(truth % 2, np.nextafter(np.float32(1), np.float32(2)), 1)
    return values, truth


pytestmark = pytest.mark.filterwarnings("ignore:n_components")  # Two landmarks that are the same become one.


@pytest.mark.parametrize("labels", [(0, 1), (1, 4), (0, 2, 3), (0, 1, 2, 3, 4)], ids=str)
@pytest.mark.parametrize("name", LEARNERS)
def test_it_agrees_with_its_learner(name, labels):
    values, truth = sample(len(labels), labels)
    with threads.alone():
        learner = LEARNERS[name]().fit(values[:300], truth[:300])
    expected = np.zeros((400, 5))
    if name == "kernel":
        expected[:, labels] = learner.regression.predict_proba(learner.kernel.transform(values.astype(float)))
    else:
        expected[:, labels] = learner.predict_proba(values)
    predictor = as_predictor(learner, 5)
    for each in (predictor, storable.from_bytes(storable.to_bytes(predictor))):
        assert np.abs(each.predict(values) - expected).max() < 1e-5
        assert np.abs(each.predict(values[-1:]) - expected[-1:]).max() < 1e-5
    if name != "kernel":
        assert np.abs(predictor.predict(sparse.csr_array(values)) - expected).max() < 1e-5


def test_regressions_are_averaged_into_one_and_a_label_that_a_fold_lacked_is_not_lost():
    values, truth = sample(0, (0, 1, 2))
    members = [as_predictor(LogisticRegression().fit(values[rows], truth[rows]), 4) for rows in (truth < 2, truth >= 0)]
    p = (mean := averaged(members)).predict(values)
    assert (type(mean), p[truth == 2, 2].mean() > 0.3, p[:, 3].max() < 1e-9) == (Linear, True, True)


def test_a_landmark_is_no_nodes_own_row():
    values, truth = sample(0, (0, 1))
    landmarks = as_predictor(LEARNERS["kernel"]().fit(values, truth), 2).landmarks.T
    assert np.abs(landmarks[:, None] - values).max(axis=2).min() > 0.01


@pytest.mark.parametrize("field", ["roots", "feature", "link", "start", "label"])
def test_stored_trees_that_point_outside_their_arrays_are_refused(field):
    trees = as_predictor(LEARNERS["extra trees"]().fit(*sample(0, (0, 1))), 2)
    damaged = dataclasses.replace(trees, **{field: getattr(trees, field).copy()})
    getattr(damaged, field)[0] = 30_000
    with pytest.raises(Damaged):
        storable.from_bytes(storable.to_bytes(damaged))


def test_what_cannot_be_stored_is_named():
    with pytest.raises(TypeError, match="KNeighborsClassifier"):
        as_predictor(KNeighborsClassifier(), 2)
    with pytest.raises(TypeError, match="cannot hold a set"):
        storable.to_bytes({"seen": {1}})
