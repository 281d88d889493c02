"""Selection bias: covariate shift keeps its labels, and a list of cases does not pass its shares on."""

import dataclasses

import numpy as np
import polars as pl
import pytest

from relax_core.evaluation.holdout import average_precision
from relax_core.graph.states import PackedStates
from relax_core.ingest.attributes import from_json
from relax_core.learn.bias.diagnosis import Kind
from relax_core.learn.inputs.memory import Memory
from relax_core.learn.inputs.model import Start
from relax_core.learn.solving import solve
from relax_core.task import storable
from relax_core.task.arrays import NONE
from relax_producer import label_graph

NODES = 1200
ALIKE, UNLIKE, RING = np.eye(2) + 0.1, 1.05 - np.eye(2), np.array([[1, 0.5], [0.5, 12]])


class Scene:
    """Each node is fraud or ok. An edge's chance is in proportion to the mixing of its ends' labels."""

    def __init__(self, mixing, share, seed=0):
        self.rng, self.mixing = np.random.default_rng(seed), mixing
        self.fraud = self.rng.random(NODES) < share
        self.edges = self.among(np.arange(NODES), 3 * NODES)

    def among(self, nodes, count):
        ends = self.rng.choice(nodes, (40 * count, 2))
        chance = self.mixing[*self.fraud[ends].T.astype(int)] / self.mixing.max()
        return ends[self.rng.random(len(ends)) < chance][:count]

    def some(self, fraud, count):
        return self.rng.permutation(np.flatnonzero(self.fraud == fraud))[:count]

    def beside(self, nodes):
        return np.unique(self.edges[np.isin(self.edges, nodes).any(axis=1)])

    def labelled(self, known, **keywords):
        """The rows of the unknown nodes, with their true labels."""
        truth = np.where(self.fraud, "fraud", "ok")
        edges = pl.DataFrame(self.edges, ["source", "target"], orient="row")
        found = label_graph(edges, {int(k): str(truth[k]) for k in known}, undirected=True, **keywords)
        return found.with_columns(truth=truth[found["node"].to_numpy()]).filter(~pl.col("known"))


def accuracy(found):
    return found["label"].eq_missing(found["truth"]).mean()


def precision(found):
    return average_precision(found["p_fraud"].to_numpy(), (found["truth"] == "fraud").to_numpy())


def test_later_nodes_are_labelled_from_earlier_ones():
    scene = Scene(RING, 0.12)
    columns = pl.DataFrame({"id": range(NODES), "age": np.arange(NODES) + 0.5, "amount": scene.rng.normal(scene.fraud)})
    found, ranked = (scene.labelled(range(900), features=columns, rank=rank) for rank in (None, "fraud"))
    assert found["label"].null_count() == 0
    assert accuracy(found) > 0.93
    assert precision(found) > precision(ranked) - 0.05
    assert found["confidence"].count() == 0


@pytest.mark.parametrize("mixing", [UNLIKE, ALIKE], ids=["to the other label", "to their own"])
def test_known_nodes_that_link_mostly_to_each_other_give_labels(mixing):
    scene = Scene(mixing, 0.5)
    scene.edges = np.vstack([scene.edges, scene.among(np.arange(200), 1000)])
    assert accuracy(scene.labelled(range(200))) > 0.9


@pytest.mark.parametrize(("known", "links", "density"), [(20, 1, 1), (40, 2, 0.3)])
def test_nodes_that_hang_from_a_core_of_two_sides_get_the_other_label(known, links, density):
    scene, rng = Scene(UNLIKE, 0.5), np.random.default_rng(0)
    scene.fraud = np.arange(NODES) % 2 == 0
    core = [(a, b) for a in range(0, known, 2) for b in range(1, known, 2) if rng.random() < density]
    outer = [(a, b) for a in range(known, 9 * known) for b in rng.choice(range(1 - a % 2, known, 2), links)]
    scene.edges = np.array(core + outer)
    assert accuracy(scene.labelled(range(known))) == 1


def by_degree(scene):
    return np.argsort(-np.bincount(scene.edges.ravel()), kind="stable")[:200]


def by_snowball(scene):
    return scene.beside(scene.beside(np.arange(6)))


@pytest.mark.parametrize("pick", [by_degree, by_snowball])
@pytest.mark.parametrize("mixing", [UNLIKE, ALIKE], ids=["heterophily", "homophily"])
def test_selection_on_the_graph_gives_labels_and_no_confidence(mixing, pick):
    scene = Scene(mixing, 0.5)
    found = scene.labelled(pick(scene))
    assert accuracy(found) > 0.9
    assert found["confidence"].count() == 0


def test_selection_on_a_column_that_tells_the_label_gives_labels():
    scene = Scene(np.ones((2, 2)), 0.1)
    risk = scene.rng.normal(2 * scene.fraud)
    found = scene.labelled(np.argsort(-risk)[:200], features=pl.DataFrame({"id": range(NODES), "risk": risk}))
    assert accuracy(found) > 0.95


@pytest.mark.parametrize("cleared", [1, 10, 80])
@pytest.mark.parametrize("suspects", [False, True], ids=["cleared at random", "cleared beside cases"])
def test_a_list_of_cases_keeps_its_order_and_accuses_few(cleared, suspects):
    scene = Scene(RING, 0.1)
    cases, others = scene.some(True, 80), scene.some(False, NODES)
    others = others[np.isin(others, scene.beside(cases))] if suspects else others
    found = scene.labelled([*cases, *others[:cleared]])
    frauds = (found["truth"] == "fraud").sum()
    assert (found["label"] == "fraud").sum() < 1.5 * frauds > (found["p_fraud"] > 0.6).sum()
    assert found["confidence"].count() == 0
    assert precision(found) > 0.4
    assert found["p_fraud"].n_unique() > 0.8 * len(found)


def test_a_balanced_sample_is_corrected_to_the_true_shares():
    scene = Scene(RING, 0.1)
    found = scene.labelled([*scene.some(True, 40), *scene.some(False, 40)])
    assert found["p_fraud"].mean() == pytest.approx((found["truth"] == "fraud").mean(), abs=0.04)
    assert accuracy(found) > 0.92


def test_a_balanced_sample_of_balanced_labels_keeps_its_confidence():
    scene = Scene(ALIKE, 0.5)
    found = scene.labelled([*scene.some(True, 40), *scene.some(False, 40)])
    assert found["confidence"].mean() == pytest.approx(accuracy(found), abs=0.05)


def test_a_random_sample_with_few_of_a_rare_label_gives_labels():
    scene = Scene(np.ones((2, 2)), 0.02)
    columns = pl.DataFrame({"id": range(NODES), "risk": scene.rng.normal(4 * scene.fraud)})
    assert accuracy(scene.labelled([*scene.some(True, 6), *scene.some(False, 294)], features=columns)) > 0.97


def test_weak_views_do_not_extrapolate_from_a_cluster_of_cases():
    # The cleared nodes were picked for their ties to the cases, so every node without such ties looks guilty.
    scene = Scene(np.ones((2, 2)), 0.2)
    cases, cleared = scene.some(True, 120), scene.some(False, 60)
    ties = np.column_stack([np.repeat(cleared, 2), scene.rng.choice(cases, 120)])
    scene.edges = np.vstack([scene.edges, ties, scene.among(np.append(cases, cleared), 300)])
    assert (scene.labelled([*cases, *cleared])["label"] == "fraud").sum() < 0.2 * NODES


@pytest.mark.parametrize("cleared", [25, 60, 120, 240])
@pytest.mark.parametrize("mixing", [np.ones((2, 2)), np.array([[1, 0.8], [0.8, 3]])], ids=["no signal", "weak ring"])
def test_cleared_suspects_do_not_make_cases_of_the_nodes_without_ties(mixing, cleared):
    scene = Scene(mixing, 0.15)
    cases = scene.some(True, 110)
    ties = np.bincount(scene.edges[:, ::-1][np.isin(scene.edges, cases)], minlength=NODES) * ~scene.fraud
    found = scene.labelled([*cases, *np.argsort(-ties, kind="stable")[:cleared]])
    assert ((found["label"] == "fraud") & (found["truth"] == "ok")).sum() < 0.03 * len(found)
    assert (found["p_fraud"] > 0.6).mean() < 0.1
    assert found["confidence"].count() == 0


def test_cleared_suspects_leave_the_order_that_a_column_gives():
    scene = Scene(np.array([[1, 0.7], [0.7, 4]]), 0.1)
    cases, others = scene.some(True, 80), scene.some(False, NODES)
    columns = pl.DataFrame({"id": range(NODES), "risk": scene.rng.normal(3 * scene.fraud)})
    found = scene.labelled([*cases, *others[np.isin(others, scene.beside(cases))][:80]], features=columns)
    assert ((found["label"] == "fraud") & (found["truth"] == "ok")).sum() < 0.03 * len(found)
    assert precision(found) > 0.4


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_list_of_cases_without_edges_is_withheld():
    scene = Scene(RING, 0.1)
    known = [*scene.some(True, 80), *scene.some(False, 1)]
    scene.edges = scene.edges[~np.isin(scene.edges, known[1:]).any(axis=1)]
    assert (scene.labelled(known)["label"] == "fraud").sum() == 0


def test_priors_stand_where_a_list_of_cases_cannot_be_checked():
    scene = Scene(RING, 0.1)
    chance = np.where(scene.fraud, 0.8, 0.2)
    priors = pl.DataFrame({"id": range(NODES), "fraud": chance, "ok": 1 - chance})
    found = scene.labelled([*scene.some(True, 80), *scene.some(False, 1)], priors=priors)
    assert accuracy(found) > 0.95
    assert found["confidence"].count() == 0


@pytest.mark.parametrize("mixing", [ALIKE, UNLIKE, RING, np.ones((2, 2))], ids=["alike", "unlike", "ring", "no signal"])
def test_random_samples_raise_no_alarm(mixing):
    for seed in range(5):
        found = Scene(mixing, 0.25, seed).labelled(range(150))
        assert found["confidence"].count() > 0.95 * len(found)


def test_a_list_of_cases_does_not_pass_for_random_where_the_views_are_weak():
    for seed in range(4):
        scene = Scene(np.ones((2, 2)), 0.2, seed)
        columns = pl.DataFrame({"id": range(NODES), "risk": scene.rng.normal(0.8 * scene.fraud)})
        found = scene.labelled([*scene.some(True, 110), *scene.some(False, 25)], features=columns)
        assert found["confidence"].count() == 0
        assert (found["label"] == "fraud").mean() < 0.4


def test_nodes_outside_a_dense_core_do_not_all_pass_for_its_least_linked_label():
    for seed in range(3):
        scene = Scene(np.array([[1, 0.3], [0.3, 1]]), 0.2, seed)
        scene.edges = np.vstack([scene.edges, scene.among(np.arange(200), 1500)])
        found = scene.labelled(range(200))
        assert (found["label"] != found["truth"]).sum() < 0.15 * len(found)


@pytest.mark.parametrize(
    ("kind", "cases", "cleared"),
    [(Kind.RANDOM, 15, 135), (Kind.LABEL_SHIFT, 40, 60), (Kind.POSITIVE_UNLABELLED, 80, 12), (Kind.UNVERIFIED, 80, 1)],
)
def test_a_stored_model_corrects_a_late_node_as_the_whole_graph_would(kind, cases, cleared):
    scene = Scene(RING, 0.1)
    known = {int(k): "fraud" for k in scene.some(True, cases)} | {int(k): "ok" for k in scene.some(False, cleared)}
    edges = [{"source": a, "target": b} for a, b in scene.edges.tolist()]
    task = from_json({"kb": "k", "nodes": [{"id": k, "label": known.get(k)} for k in range(NODES)], "edges": edges})
    _, whole = solve(task, Memory(task.labels), learning=True)
    model = storable.from_bytes(storable.to_bytes(whole.trained.model))
    assert model.decision.diagnosis.kind == kind

    pairs, gaps = [], []
    for node in np.flatnonzero(task.known == NONE)[:60]:
        own = task.edges.where((task.edges.source == node) | (task.edges.target == node))
        near = np.isin(np.arange(NODES), [node, *own.source, *own.target])
        others, count = np.flatnonzero(near) != node, int(near.sum())
        small = dataclasses.replace(task, edges=own, forward=None, known=np.full(NODES, NONE, np.int16)).keeping(near)
        states = PackedStates(np.flatnonzero(others), whole.trained.states.values[near][others])
        start, no_pins = Start("model", model, states), np.full(count, NONE, np.int16)
        _, late = solve(small, Memory(task.labels, pins=no_pins, once_known=task.known[near], start=start))
        assert (late.notes, late.calibrated) == (whole.notes, kind == Kind.RANDOM)
        pairs.append((late.label[~others][0], whole.label[node]))
        gaps.append(abs(late.probabilities[~others][0, 0] - whole.probabilities[node, 0]))
    alone, together = np.transpose(pairs)
    assert np.mean(alone == together) > 0.8  # A label on the edge of being withheld may fall either way.
    assert np.mean((alone == 0) == (together == 0)) > 0.97
    assert np.mean(gaps) < 0.03
