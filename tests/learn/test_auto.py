import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from builders import learn, random_task, task, write
from graphs import ALIKE, UNLIKE, UNRELATED, Planted
from relax_core.graph import threads
from relax_core.stores.sqlite import SqliteStore
from relax_producer import label
from test_classic import OWNS

OWNED = task("camera=entity", labels=["entity", "aspect", "nil"], relations={"owns": OWNS})
OWNED["edges"] = [{"source": "camera", "target": "lens", "relation": "owns"}]


def path(length):
    return task(f"0=A {length - 1}=B", " ".join(f"{k}-{k + 1}" for k in range(length - 1)))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        pytest.param(task("a=A b=B", "a-x b-y p-q"), {"x": "A", "y": "B", "p": None, "q": None}, id="no evidence"),
        pytest.param(task("a=A b=B", "a-x x-b"), {"x": None}, id="a tie"),
        pytest.param(path(100), {"10": "A", "40": "A", "60": "B", "90": "B"}, id="a long path"),
        pytest.param(path(2000), {"990": "A", "1010": "B"}, id="a very long path"),
        pytest.param(task("a=A b=B", "a-x:1 x-b:9"), {"x": "B"}, id="weights count"),
        pytest.param(task("a=A b=B", "a-x:1e-200 b-y:1e200"), {"x": "A", "y": "B"}, id="extreme weights"),
        pytest.param(task("a=A b=B c=B d=B e=B", "a-x b-y"), {"x": "A"}, id="a rare label"),
        pytest.param(task("", "p-x q-y", priors={"p": {"A": 0.6}}), {"x": "A", "y": None}, id="one prior"),
        pytest.param(OWNED, {"lens": "aspect"}, id="given tables"),
        pytest.param(OWNED | {"edges": [*OWNED["edges"], {"source": "lens", "target": "zoom"}]}, {"zoom": "aspect"}),
    ],
)
def test_small_tasks(relax, data, expected):
    ran = relax("label", write(data))
    assert ran.lines[0]["method"] == "auto"
    assert {node: ran.labels[node] for node in expected} == expected
    assert {node["confidence"] for node in ran.nodes.values()} == {None}


def test_one_known_label_labels_nobody_else(relax):
    ran = relax("label", write(task("a=fraud", "a-shop x-shop", labels=["fraud", "ok"])))
    assert ran.labels == {"a": "fraud", "shop": None, "x": None}
    assert "--rank fraud" in ran.err
    assert "--rank fraud" in relax("label", write(task("a=fraud", "a-shop", labels=None)), status=2).err


def test_rank_orders_the_unknown_nodes_from_one_label(relax):
    name = write(task("a=fraud b=fraud apart", "a-shop b-shop shop-x x-far", labels=None))
    assert list(relax("label", name, "--rank", "fraud").nodes) == ["shop", "x", "far", "apart"]
    assert list(relax("label", name, "--rank", "fraud", "--top", 1).nodes) == ["shop"]
    assert "--rank" in relax("label", write(path(3)), "--top", 1, status=2).err
    assert "'C'" in relax("label", write(path(3)), "--rank", "C", status=2).err
    assert list(relax("label", write(path(6)), "--rank", "B").nodes) == ["4", "3", "2", "1"]


@pytest.mark.parametrize("priors", [None, np.tile([0.45, 0.1, 0.45], (900, 1))], ids=["no priors", "a base rate"])
def test_rank_finds_a_planted_group(priors):
    planted = Planted(ALIKE)
    planted.known &= planted.truth == 1
    ranked = label(planted.task(priors=priors, labels=None, options={"rank": 1, "top": 100}))
    assert np.mean([planted.truth[int(node.id)] == 1 for node in ranked.nodes]) > 0.9


def test_lambda_belongs_to_classic(relax):
    assert "--method classic" in relax("label", write(path(3)), "--lambda", 0.2, status=2).err
    relax("label", write(path(3) | {"options": {"lambda": 0.2}}), "--method", "classic")


def test_confidence_is_the_chance_of_being_right():
    planted = Planted(np.eye(3) + 0.2, nodes=4000)
    result = label(planted.task())
    rated = [node for node in result.nodes if node.label and not node.known]
    assert all(node.confidence == node.probabilities[node.label] == max(node.probabilities.values()) for node in rated)
    assert np.mean([node.confidence for node in rated]) == pytest.approx(planted.accuracy(result), abs=0.05)


def test_it_learns_that_neighbours_differ():
    planted = Planted(UNLIKE)
    assert planted.accuracy(label(planted.task())) > 0.9


def test_it_learns_each_relation_apart():
    planted = Planted(UNLIKE, nodes=2000)
    edges = planted.edges(3, relation="rival") + planted.edges(3, np.eye(2) + 0.05, relation="friend")
    assert planted.accuracy(label(planted.task(edges=edges))) > 0.85


@pytest.mark.parametrize("known", [True, False])
def test_useless_edges_do_not_spoil_good_priors(known):
    planted = Planted(UNRELATED, nodes=2000)
    planted.known &= known
    priors = planted.priors(2)
    assert planted.accuracy(label(planted.task(priors=priors))) > np.mean(priors.argmax(axis=1) == planted.truth) - 0.02


@pytest.mark.parametrize("mixing", [ALIKE, np.eye(3) + 0.7, UNRELATED], ids=["clear graph", "weak graph", "no graph"])
def test_priors_from_training_nodes_do_not_fool_it(mixing):
    planted = Planted(mixing, nodes=2000)
    priors = planted.priors(1)
    data = planted.task(priors=priors)
    honest = label(data)
    priors[planted.known] = 0.01 + 0.97 * np.eye(3)[planted.truth[planted.known]]
    fooled = label(planted.task(priors=priors, edges=data["edges"]))
    assert (honest.notes, len(fooled.notes)) == ([], 1)
    assert planted.accuracy(fooled) > planted.accuracy(honest) - 0.02


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from([4, 30, 200]), st.sampled_from(["AB", "ABCDE"]))
def test_any_stream_gives_distributions_and_keeps_known_labels(seed, size, labels):
    rng, store = np.random.default_rng(seed), SqliteStore(None)
    for number in range(3):
        data = random_task(rng, list(map(str, range(size))), list(labels)) | {"id": number, "options": {}}
        for node, given_as in zip(learn(store, data).nodes, data["nodes"], strict=True):
            assert sum(node.probabilities.values()) == pytest.approx(1, abs=1e-4)
            assert min(node.probabilities.values()) >= 0
            assert node.label == given_as.get("label", node.label)


def test_neither_threads_nor_input_order_change_a_figure(monkeypatch):
    planted = Planted(ALIKE)
    data = planted.task(priors=planted.priors(1))
    expected = label(data).nodes
    monkeypatch.setattr(threads, "WORTH_SHARING", 1)
    monkeypatch.setenv("RELAX_THREADS", "3")
    assert label(data | {"nodes": data["nodes"][::-1], "edges": data["edges"][::-1]}).nodes == expected[::-1]
