import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from relax_core.learn.predictors.boosting import Boosting
from relax_core.learn.predictors.learners import TrainingData, fitted


def test_one_split_is_the_newton_step_on_each_side():
    values = np.repeat([[0, -1], [0, 0], [0, 1]], 40, axis=0).astype(np.float32)  # The middle lies on a bin's edge.
    p = fitted(Boosting(1, 1.0, 2, 1.0), TrainingData(values, np.repeat([0, 0, 1], 40), 2)).predict(values[::40])
    left, right = -(80 / 3) / (80 * 2 / 9 + 5), (80 / 3) / (40 * 2 / 9 + 5)
    assert np.log(p[:, 1] / p[:, 0]) == pytest.approx(np.log(0.5) + np.array([left, left, right]), abs=1e-5)


@pytest.mark.parametrize("present", [[0, 2], [0, 1, 3]])
def test_it_is_as_accurate_as_scikit_learns_and_gives_nothing_to_an_unseen_label(present):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3000, 6)).astype(np.float32)
    logits = np.column_stack([0 * values[:, 0], 3 * values[:, 0] * values[:, 1], 4 * (values[:, 2] > 1)])
    truth = np.array(present)[(logits + rng.gumbel(size=logits.shape))[:, : len(present)].argmax(axis=1)]
    ours = fitted(Boosting(40, 0.1, 12, 1.0), TrainingData(values[:2000], truth[:2000], 4)).predict(values[2000:])
    with threadpool_limits(1):
        other = HistGradientBoostingClassifier(max_iter=40, max_leaf_nodes=12, l2_regularization=5)
        theirs = other.fit(values[:2000], truth[:2000]).predict_proba(values[2000:])
    assert log_loss(truth[2000:], ours[:, present]) < 1.03 * log_loss(truth[2000:], theirs)
    assert np.delete(ours, present, axis=1).max() < 1e-12


def test_only_the_commonest_labels_get_trees(monkeypatch):
    monkeypatch.setattr("relax_core.learn.predictors.boosting._MOST_GROWN", 2)
    truth = np.repeat([0, 1, 3, 4], [50, 200, 100, 300])
    values = truth[:, None].astype(np.float32)
    p = fitted(Boosting(40, 0.3, 4, 1), TrainingData(values, truth, 5)).predict(values)
    assert min(p[truth == 1, 1].min(), p[truth == 4, 4].min()) > 0.9
    assert np.allclose(p[:, 3] / p[:, 0], 2)
