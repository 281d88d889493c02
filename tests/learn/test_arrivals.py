"""A node that comes alone is labelled about as it would be in the whole graph."""

import numpy as np
import pytest

from builders import learn
from graphs import ALIKE, UNLIKE, UNRELATED, Planted
from relax_core.stores.sqlite import SqliteStore
from relax_producer import InputError, KnowledgeBase, explain, label
from streams import Stream, answer, words


def alike():
    return Stream(Planted(ALIKE), late=100)


def unlike():
    return Stream(Planted(UNLIKE), late=100)


def priors():
    planted = Planted(np.eye(3) + 0.3)
    return Stream(planted, priors=planted.priors(1.2), late=100)


def columns():
    planted = Planted(np.eye(3) + 0.25, share=0.5)
    team = [f"team {(y + (planted.rng.random() < 0.4)) % 3}" for y in planted.truth]
    return Stream(planted, {"about": words(planted), "team": team, "size": planted.numbers(1, 1)[:, 0]}, late=100)


def neighbours_columns():
    """A node's own columns say little, and few labels are known."""
    planted = Planted(ALIKE, share=0.08)
    return Stream(planted, {f"x{k}": x for k, x in enumerate(planted.numbers(0.5, 33).T)}, planted.edges(4), late=100)


def thresholds():
    planted = Planted(np.ones((2, 2)), share=0.5)
    x, y = planted.rng.normal(size=(2, 900))
    return Stream(planted, {"u": np.abs(x) * np.sign(y) * (2 * planted.truth - 1), "v": y}, late=100)


def shared_friends():
    planted = Planted(np.ones((2, 2)), nodes=600, share=0.4)
    return Stream(planted, edges=planted.tastes().to_dicts(), late=60, directed=False)


def direction():
    planted = Planted(np.roll(np.eye(3), 1, axis=1) + 0.02, share=0.3)
    return Stream(planted, edges=planted.edges(5), late=100)


def edge_columns():
    planted = Planted(np.ones((2, 2)), share=0.2)
    edges = planted.edges(8)
    for edge in edges:
        edge["tie"] = "friend" if planted.truth[edge["source"]] == planted.truth[edge["target"]] else "foe"
    return Stream(planted, edges=edges, late=100)


def given_tables():
    """The late tasks do not repeat the tables."""
    planted, table = Planted(UNLIKE), {"0": {"1": 0.9}, "1": {"0": 0.9}}
    relations = {"rival": {"source_given_target": table, "target_given_source": table}}
    return Stream(planted, edges=planted.edges(6, relation="rival"), late=100, relations=relations)


SCENES = [alike, unlike, priors, columns, neighbours_columns, thresholds, shared_friends, direction, edge_columns]


@pytest.mark.parametrize("scene", [*SCENES, given_tables], ids=lambda scene: scene.__name__)
def test_one_at_a_time_is_nearly_the_whole_graph(scene):
    stream, store = scene(), SqliteStore(None)
    whole = learn(store, stream.whole())
    whole = [answer(whole, node) for node in stream.late]
    learn(store, stream.large())
    alone = stream.one_by_one(store)
    assert stream.accuracy(alone) >= max(stream.accuracy(whole) - 0.05, 0.75)
    assert np.mean([one.label == other.label for one, other in zip(alone, whole, strict=True)]) >= 0.88
    rated = [node for node in alone if node.label]
    assert np.mean([node.confidence for node in rated]) == pytest.approx(stream.accuracy(rated), abs=0.08)


@pytest.fixture
def fitted():
    stream, store = alike(), SqliteStore(None)
    learn(store, stream.large())
    return stream, store


def linked(node, others, **keys):
    return {"id": node, "kb": "k", "edges": [{"source": node, "target": other} for other in others]} | keys


def test_a_late_node_that_links_only_to_late_nodes_is_labelled_from_them(fitted):
    stream, store = fitted
    late = stream.one_by_one(store)
    for name in "012":
        sure = [node.id for node in late if node.label == name and node.confidence > 0.9][:3]
        second = answer(learn(store, linked(f"second {name}", sure)), f"second {name}")
        third = answer(learn(store, linked(f"third {name}", [second.id])), f"third {name}")
        assert (second.label, third.label, second.confidence > 0.7) == (name, name, True)


def test_a_batch_of_new_nodes_with_columns_is_answered_by_the_model_however_large():
    planted, store = Planted(np.eye(3) + 0.25, share=0.3), SqliteStore(None)
    stream = Stream(planted, {"about": words(planted)}, late=300)
    model = learn(store, stream.large()).model
    batch = learn(store, stream.small(*stream.late))
    assert (batch.model, stream.accuracy([answer(batch, node) for node in stream.late]) > 0.85) == (model, True)


def test_a_node_that_comes_again_gets_its_answer_again(fitted):
    stream, store = fitted
    for first, again in zip(stream.one_by_one(store), stream.one_by_one(store), strict=True):
        assert again == first
    node = stream.late[0]
    described = stream.small(node, id="again")
    described["nodes"] = [{"id": node, "prior": {"0": 1 / 3}}]
    assert answer(learn(store, described), node).label == stream.one_by_one(store)[0].label


def test_a_neighbours_pin_counts_at_once():
    stream = alike()
    old = label(stream.large())
    sure = [node.id for node in old.nodes if node.label == "0" and not node.known and 0.5 < node.confidence < 0.9][:3]
    before = answer(label(linked("new", sure, learn=False)), "new")
    KnowledgeBase("k").pin(dict.fromkeys(sure, "1"))
    after = answer(label(linked("new", sure)), "new")
    assert (before.label, after.label) == ("0", "1")


def test_priors_count_though_the_model_had_none_and_confidence_is_then_unknown(fitted):
    _, store = fitted
    found = answer(learn(store, linked("new", [], nodes=[{"id": "new", "prior": {"2": 0.9}}])), "new")
    assert (found.label, found.confidence) == ("2", None)


def test_a_node_with_no_evidence_gets_no_label(fitted):
    assert learn(fitted[1], linked("new", ["stranger"])).labels == {"new": None, "stranger": None}


def test_a_label_that_the_model_lacks_stops_nothing(fitted):
    stream, store = fitted
    odd = learn(store, linked("odd", [0], nodes=[{"id": "odd", "label": "other"}]))
    assert (odd.labels["odd"], "has not learned 'other'" in odd.notes[0]) == ("other", True)
    assert stream.accuracy(late := stream.one_by_one(store)) > 0.9
    assert {node.probabilities["other"] for node in late} == {0}


def test_a_column_is_read_as_in_training_and_one_that_is_missing_or_new_is_named():
    planted, store = Planted(UNRELATED, nodes=300, share=0.5), SqliteStore(None)
    stream = Stream(
        planted, {"ward": [("12", "7b", "north")[y] for y in planted.truth], "age": np.arange(300) % 70}, late=12
    )
    learn(store, stream.large())
    assert stream.accuracy(stream.one_by_one(store)) == 1
    notes = " ".join(learn(store, linked("new", [0], nodes=[{"id": "new", "room": "12", "age": 3}])).notes)
    assert "ward" in notes and "room" in notes and "age" not in notes


def weighted(data, weight):
    return data | {"edges": [edge | {"weight": weight} for edge in data["edges"]]}


@pytest.mark.parametrize("unit", [2.0**-900, 2.0**900])
def test_the_unit_of_the_weights_changes_no_late_answer(fitted, unit):
    (stream, store), other = fitted, SqliteStore(None)
    learn(other, weighted(stream.large(), unit))
    for node in stream.late[:10]:
        found = answer(learn(other, weighted(stream.small(node), unit)), node)
        assert found.probabilities == pytest.approx(answer(learn(store, stream.small(node)), node).probabilities)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("weight", [1e-300, 1e300])
def test_late_weights_that_are_far_from_those_of_training_give_sound_answers_and_states(weight):
    stream, store = neighbours_columns(), SqliteStore(None)
    learn(store, stream.large())
    late = [answer(learn(store, weighted(stream.small(node), weight)), node) for node in stream.late[:20]]
    assert stream.accuracy(late) >= 0.7
    sure = max(late, key=lambda node: node.confidence or 0)
    assert learn(store, linked("next", [sure.id])).labels["next"] == sure.label


def refunds():
    """Only edges from nodes of label 1 ever have a value, so most small tasks have no such column."""
    planted = Planted(np.ones((2, 2)), nodes=400, share=0.5)
    edges = planted.edges(3)
    for node in np.flatnonzero(planted.truth).tolist():
        edges.append({"source": node, "target": int(planted.rng.integers(5)), "refund": planted.rng.random()})
    return Stream(planted, {"age": planted.rng.normal(size=400)}, edges, late=20)


def from_own_columns(data, node):
    [found] = explain(data, node)
    return found.parts["columns"]


def test_a_column_that_all_of_a_late_nodes_edges_leave_empty_is_read_as_gaps():
    label((stream := refunds()).large())
    others = [{"source": "far", "target": "away", "refund": 0.5}]
    for node in stream.late[:10]:
        alone = stream.small(node)
        beside_others = alone | {"edges": alone["edges"] + others}
        assert from_own_columns(alone, node) == pytest.approx(from_own_columns(beside_others, node))


def test_a_node_that_comes_again_without_its_edges_keeps_what_their_columns_said():
    label((stream := refunds()).large())
    for node in stream.late[:10]:
        first = from_own_columns(data := stream.small(node), node)
        label(data)
        assert from_own_columns(data | {"id": "again", "edges": []}, node) == pytest.approx(first, abs=0.05)


def test_a_late_node_is_explained_by_the_model():
    stream = columns()
    label(stream.large())
    node = stream.late[0]
    [found] = explain(stream.small(node), node)
    logs = np.log(list(found.probabilities.values()))
    assert np.sum([list(part.values()) for part in found.parts.values()], axis=0) == pytest.approx(
        logs - logs.mean(), abs=1e-3
    )
    assert found.probabilities == pytest.approx(answer(label(stream.small(node)), node).probabilities)
    assert any(column.words for column in found.columns)


def test_a_neighbour_that_was_never_seen_is_noted(fitted):
    store, row = fitted[1], {"nodes": [{"id": "new"}], "learn": False}
    assert learn(store, linked("new", [0, 1], **row)).notes == []
    assert "name 1 node that" in learn(store, linked("new", [0, "O1"], **row)).notes[0]


def test_a_late_ranking_leaves_out_the_old_neighbours():
    stream, store, ranked = alike(), SqliteStore(None), {"options": {"rank": "0"}}
    old = [node.id for node in learn(store, stream.large(**ranked)).nodes[:3]]
    assert [node.id for node in learn(store, linked("new", old, **ranked)).nodes] == ["new"]


def test_a_cell_that_only_a_model_could_read_is_refused_with_why_none_did(fitted):
    late = linked("new", [0], nodes=[{"id": "new", "born": "03/04/1990"}])
    with pytest.raises(InputError, match=r"'typo' has no model: .*day or the month"):
        learn(fitted[1], late | {"kb": "typo"})
    with pytest.raises(InputError, match=r"another `rank`.*day or the month"):
        learn(fitted[1], late | {"options": {"rank": "0"}})
