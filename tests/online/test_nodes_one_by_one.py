"""Nodes that are scored through the journal get what `run` would have given them, and count once."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from builders import learn
from graphs import ALIKE, UNLIKE, Planted
from relax_core import joining, scorers, train
from relax_core.errors import InputError, TaskConflict
from relax_core.ingest.online.nodes import NodeReader
from relax_core.knowledge.models import states, storage
from relax_core.knowledge.reading.graph import current_graph
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.writing import catching_up, erasing
from relax_core.online.nodes import digits, neighbours
from relax_core.online.scorer import WouldWait
from relax_core.opening import open_store
from relax_core.scorers import Scorers
from relax_core.settings import Settings
from relax_core.stores.sqlite import SqliteStore
from relax_core.task import arrays
from relax_producer import KnowledgeBase
from streams import Stream, words

NODES, LATE = 230, 24


def planted(mixing=ALIKE):
    return Planted(mixing, nodes=NODES, share=0.5)


def bare():
    return Stream(planted(), late=LATE)


def columns():
    made = planted()
    team = [f"team {(y + (made.rng.random() < 0.4)) % 3}" for y in made.truth]
    cells = {"about": words(made), "team": team, "size": made.numbers(1, 1)[:, 0], "old": made.truth == 1}
    return Stream(made, cells | {"joined": [f"2024-0{1 + y}-1{k % 9}" for k, y in enumerate(made.truth)]}, late=LATE)


def priors_and_weights():
    made = planted()
    edges = [edge | {"weight": made.rng.random() * 3} for edge in made.edges(6)]
    return Stream(made, edges=edges, priors=made.priors(1.2), late=LATE, directed=False)


def relations():
    made, table = planted(UNLIKE), {"0": {"1": 0.9}, "1": {"0": 0.9}}
    tables = {"rival": {"source_given_target": table, "target_given_source": table}, "friend": {}}
    edges = made.edges(4, relation="rival", weight=2) + made.edges(3, np.eye(2) + 0.1, relation="friend", weight=0.5)
    return Stream(made, edges=edges, late=LATE, relations=tables)


def edge_columns():
    made = planted(np.ones((2, 2)))
    ties = ("foe", "friend")
    edges = [e | {"tie": ties[int(made.truth[e["source"]] == made.truth[e["target"]])]} for e in made.edges(8)]
    return Stream(made, edges=edges, late=LATE)


def ranking():
    made = Planted(np.eye(2) + 0.05, nodes=NODES, share=0.7)
    made.known &= made.truth == 0
    return Stream(made, {"size": made.numbers(1, 1)[:, 0]}, late=LATE, options={"rank": "0"})


@pytest.fixture
def scorer(monkeypatch):
    """It joins only when a test says so. It follows any `store`."""
    monkeypatch.setattr(scorers, "_JOIN_SECONDS", (1e9, 1e9))
    with closing(Scorers(Settings.load())) as made:
        yield made


@pytest.fixture
def fitted(store):
    learn(store, (stream := bare()).large())
    return stream


def linked(node, *others, **keys):
    edges = [{"source": node, "target": other} for other in others]
    return {"id": f"of {node}", "nodes": [{"id": node}], "edges": edges} | keys


def waiting(store):
    snapshot = Snapshot(store, "k")
    return snapshot.stored.journal - snapshot.head.joined


def requests(stream, chance):
    """Late nodes, which also link to each other and to strangers. Some bring a label, and old nodes get one too."""
    for node in stream.late:
        body = stream.small(node)
        like = {key: value for key, value in stream.edges[node].items() if key not in ("source", "target")}
        others = [*chance.sample(range(max(node - 4, stream.late.start - 2), node), 2), *[f"x{node % 5}"] * (node % 2)]
        body["edges"] += [{"source": other, "target": node} | like for other in others]
        if node % 7 == 0:
            body["nodes"] = [body["nodes"][0] | {"label": 0}]
        if node % 6 == 0:
            del body["id"]
        yield body | ({"learn": False} if node % 9 == 0 else {}) | ({"meta": {"n": [node]}} if node % 4 == 0 else {})
        if node % 8 == 0:
            yield {"id": f"label {node}", "kb": "k", "nodes": [{"id": node - 1, "label": 0}]}


def stored(snapshot):
    """All of the contributions and of the current graph that does not depend on the time."""
    found, graph = [each for _, each in snapshot.each(snapshot.entries())], current_graph(snapshot)
    arrays = [
        (*each.edges.columns().values(), each.marks, each.tabled, each.pinned, each.only_named, *(each.states or ()))
        for each in found
    ]
    columns = [(column.name, column.values) for column in graph.task.columns.named]
    names = [(each.task_id, each.digest, each.labels, each.model, each.ids.to_list()) for each in found]
    return names, arrays, columns, dict(graph.result.margins), graph.result.label, snapshot.head.labelled


@pytest.mark.parametrize("scene", [bare, columns, priors_and_weights, relations, edge_columns, ranking])
def test_requests_get_the_answers_of_tasks_and_leave_the_same(scene, scorer, monkeypatch):
    monkeypatch.setattr(neighbours, "_MOST_PAGES", 3)
    stream, chance = scene(), random.Random(0)
    with closing(open_store(Settings.load())) as store, closing(SqliteStore(None)) as twin:
        learn(store, stream.large(labels=None))
        KnowledgeBase("k").pin(dict.fromkeys(range(0, stream.late.start, 9), "0"))
        with store.database.transaction() as source, twin.database.transaction(writing=True) as copy:
            copy.commit()
            source.backup(copy)
            copy.execute("BEGIN")
        count = 0
        for body in requests(stream, chance):
            expected = learn(twin, body | {"options": {"score": True}}).model_dump(exclude_unset=True)
            version = store.head("k").version
            assert scorer.score("k", json.dumps(body).encode()) == expected
            assert store.head("k").version == version
            count += body.get("learn", True)
            if chance.random() < 0.15:
                joining.settle(store, "k")
        assert store.head("k").journal == count
        assert KnowledgeBase("k").check().ok
        np.testing.assert_equal(stored(Snapshot(store, "k")), stored(Snapshot(twin, "k")))


CELLS = [0, 7, -3, 2.5, 1e-50, 1e30, 2**60, True, None, "7", "007", "1.50", "1,5", "NA", "", " a", "team 1", "TEAM 1"]
CELLS += ["w1 w2 w30", "2024-03-05", "5 March", "é", [1, 2], {"a": 1}, 1_700_000_000]
NAMES = [*range(6), "3", "a", "b", "1.0", 2.5, " c", "null", "ü", True, None]


def test_the_quick_reader_gives_the_normalisers_task():
    with closing(SqliteStore(None)) as store:
        learn(store, columns().large())
        snapshot = Snapshot(store, "k")
        schema = storage.read(snapshot, snapshot.head.models[0]).schema
    chance, quick = random.Random(0), 0
    usual = {"about": "w1 w2 w3", "team": "team 2", "size": 0.5, "old": False, "joined": "2024-01-11", "Size ": 3}
    usual |= {"name": "Ann", "zip code": 12, "x": 1, "y": 2, "p_0": 0.5, "label": None, "position": 3, "day": 1}
    for _ in range(25):
        reader, headers = NodeReader("k", schema, None), chance.sample(list(usual), chance.randrange(5))
        more = chance.choice([{}, {}, {"weight": 2}, {"relation": "r"}, {"since": 3}])
        for number in range(12):
            odd = 0.1 * bool(number)
            node = {"id": "new"} | {
                key: chance.choice(CELLS) if chance.random() < 3 * odd else usual[key] for key in headers
            }
            ends = [chance.choice(NAMES if chance.random() < odd else NAMES[:6]) for _ in range(chance.randint(1, 5))]
            edges = [
                dict(zip(("source", "target"), chance.sample(["new", end], 2), strict=True))
                | {key: chance.choice(CELLS) if chance.random() < odd else value for key, value in more.items()}
                for end in ends
            ]
            body = json.dumps({"nodes": [node], "edges": edges, "directed": chance.random() < 0.7}).encode()
            found = reader.quickly(body, True)
            try:
                expected = reader.by_schema(body, reader.normalised(body, True))
            except InputError:
                assert not found
                continue
            if found:
                quick += 1
                np.testing.assert_equal(described(found), described(expected))
    assert quick > 60


def described(read):
    task = read.task
    named = [(c.name, c.type, c.values, c.levels is None or c.levels.to_list()) for c in task.columns.named]
    others = {name: value for name, value in vars(task).items() if name not in ("ids", "edges", "columns", "header")}
    return others, task.header.model_dump(), task.ids.to_list(), task.edges.columns(), named, list(read.notes)


def test_an_id_gives_its_first_answer_and_refuses_other_content(store, fitted, scorer):
    scorer.score("k", linked("first", 1))
    body = linked("new", 1, 2, 3)
    first = scorer.score("k", body, at_once=True)
    with pytest.raises(WouldWait):
        scorer.score("k", body, at_once=True)
    assert scorer.score("k", body) == first
    KnowledgeBase("k").pin({1: "2", 2: "2", 3: "2"})
    assert scorer.score("k", body) == first
    with pytest.raises(TaskConflict):
        scorer.score("k", linked("new", 1, 2))
    assert scorer.score("k", linked("new", 1, 2), learn=False)["nodes"][0]["label"] == "2"
    with pytest.raises(InputError, match="given twice"):
        scorer.score("k", b'{"nodes": [{"id": 1, "id": "z"}], "edges": [{"source": "z", "target": 2}]}')
    assert (Snapshot(store, "k").head.tasks, waiting(store)) == (3, 0)


def test_servers_see_each_others_nodes_and_a_task_counts_once(store, fitted, scorer):
    sure = np.flatnonzero(fitted.planted.known & (fitted.planted.truth == 2))[:5].tolist()
    with closing(Scorers(Settings.load())) as other, ThreadPoolExecutor(4) as pool:
        scorer.score("k", linked("first", *sure))
        second = other.score("k", linked("second", "first"))
        assert (second["nodes"][0]["label"], second.get("notes"), waiting(store)) == ("2", None, 2)
        sent = [(each, linked(f"n{k}", k, "first")) for k in range(12) for each in (scorer, other)]
        answers = list(pool.map(lambda pair: pair[0].score("k", pair[1]), sent))
    assert answers[::2] == answers[1::2]
    findings = KnowledgeBase("k").check()
    assert (findings.ok, findings.tasks) == (True, 15)


def test_a_lone_server_reads_no_log_and_notices_another(store, fitted, scorer, monkeypatch):
    sure, reads = np.flatnonzero(fitted.planted.known & (fitted.planted.truth == 2))[:5].tolist(), []
    usual = type(store).read_logs
    monkeypatch.setattr(type(store), "read_logs", lambda *arguments: reads.append(1) or usual(*arguments))
    scorer.score("k", linked("first", *range(fitted.late.start)))  # It has then seen every page of states.
    scorer.score("k", linked("own", *sure))
    assert (scorer.score("k", linked("second", "own"))["nodes"][0]["label"], len(reads)) == ("2", 1)
    with closing(Scorers(Settings.load())) as other:
        other.score("k", linked("theirs", *sure))
    assert scorer.score("k", linked("third", "theirs"))["nodes"][0]["label"] == "2"
    assert waiting(store) == 5


def test_a_new_model_needs_no_join_and_takes_no_state_of_the_old(store, fitted, scorer, monkeypatch):
    for body in (linked("old", 1, 2), linked("known", 1, nodes=[{"id": "known", "label": 2}])):
        scorer.score("k", body)
    with monkeypatch.context() as racing:
        racing.setattr("relax_core.run.settle", lambda store, kb: store.head(kb))
        nodes = [node | {"size": node["id"] % 2} for node in fitted.large()["nodes"]]
        model = learn(store, fitted.large("other", nodes=nodes)).model
    body = linked("new", "old", "known", 3, learn=False)
    found = scorer.score("k", body)
    assert (found["model"], waiting(store)) == (model, 2)
    assert found == learn(store, body | {"kb": "k", "options": {"score": True}}).model_dump(exclude_unset=True)


@pytest.mark.parametrize("scene", [columns, relations, ranking])
def test_nodes_that_come_during_a_training_get_the_states_of_its_model(scene, scorer, monkeypatch):
    def fit(*arguments):
        found = usual(*arguments)
        answers.extend(scorer.score("k", body) for body in during)
        return found

    def late_states(store):
        snapshot = Snapshot(store, "k")
        return states.read(snapshot, snapshot.head.answering()[0], Keys.of(arrays.text_column(late)).key)

    stream, usual, answers = scene(), train._of_graph, []
    late, bodies = list(map(str, stream.late)), list(requests(stream, random.Random(0)))
    before, during = bodies[:4], [body for body in bodies[4:] if body.get("learn", True)]
    monkeypatch.setattr(catching_up, "_AT_ONCE", 7)
    with closing(open_store(Settings.load())) as store, closing(SqliteStore(None)) as twin:
        for each in (store, twin):
            old = learn(each, stream.large(labels=None)).model
            for body in before:
                learn(each, body | {"options": {"score": True}})
        new = train.train(twin, "k").name
        assert {learn(twin, body | {"options": {"score": True}}).model for body in during} == {new} != {old}
        monkeypatch.setattr(train, "_of_graph", fit)
        assert train.train(store, "k").name == new
        np.testing.assert_equal(late_states(store), late_states(twin))
        assert [scorer.score("k", body) for body in during[:3]] == answers[:3]
        count = len(late_states(store).node)
        KnowledgeBase("k").forget(answers[-1]["id"])
        assert (len(late_states(store).node), KnowledgeBase("k").check().ok) == (count - 1, True)


def test_the_window_reaches_entries(store, fitted, scorer):
    KnowledgeBase("k").keep(tasks=3)
    for node in "abcde":
        scorer.score("k", linked(node, 1, 2))
    findings = KnowledgeBase("k").check()
    assert (findings.ok, findings.tasks) == (True, 3)


def test_probabilities_have_their_shortest_digits():
    rng = np.random.default_rng(0)
    values = np.float32(
        [0, 1, *2.0 ** -np.arange(60), *rng.random(2000) ** 40, *rng.integers(2**12, size=2000) / 2**12]
    )
    assert digits.shortest(values[None]) == [arrays.shortest(values)]


def test_a_join_leaves_out_a_task_that_came_by_another_way(store, fitted, scorer, monkeypatch):
    for node in "ab":
        scorer.score("k", linked(node, 1, 2))
    with monkeypatch.context() as racing:
        racing.setattr("relax_core.run.settle", lambda *_: None)
        learn(store, linked("a", 1, 2, kb="k"))
    findings = KnowledgeBase("k").check()
    assert (findings.ok, findings.tasks, waiting(store)) == (True, 3, 0)


def test_an_erasure_reaches_entries_and_later_cells(store, fitted, scorer, monkeypatch):
    def body(node, referrer):
        return linked(node, 1, "ann@example.com", nodes=[{"id": node, "team": referrer}])

    def begin(*arguments):
        if not waiting(store):  # It comes after the erasure has joined what there was.
            scorer.score("k", body("racing", "ann@example.com"))
        return usual(*arguments)

    usual = erasing._begin
    monkeypatch.setattr(erasing, "_begin", begin)
    scorer.score("k", body("before", "bob@example.com"))
    KnowledgeBase("k").erase("ann@example.com")
    for node in ("before", "racing"):
        again = scorer.score("k", body(node, "bob@example.com" if node == "before" else "ann@example.com"))
        assert [each["id"] for each in again["nodes"]] == [node, "1"]
    assert KnowledgeBase("k").check().ok
    assert "ann@example.com" not in [cell for *_, cell in scorer._cache.scorers["k"]._reader._cells]
    assert "ann@example.com" not in current_graph(Snapshot(store, "k")).task.ids
    scorer.score("k", linked("plain", 1, nodes=[{"id": "plain", "team": "bob@example.com"}]))
    scorer.score("k", linked("other", 1, nodes=[{"id": "other", "team": "cy@example.com"}]), at_once=True)
    with pytest.raises(WouldWait):
        scorer.score("k", linked("later", 1, nodes=[{"id": "later", "team": "ann@example.com"}]), at_once=True)


@pytest.mark.parametrize(("edit", "given"), [("erase", "alone"), ("forget", "large"), ("pin", {1: "2"})])
def test_an_entry_that_an_edit_overtakes_can_be_joined(store, fitted, scorer, monkeypatch, edit, given):
    scorer.score("k", linked("alone", nodes=[{"id": "alone", "label": 1}]))
    scorer.score("k", linked("late", 1, 2))
    with monkeypatch.context() as racing:
        racing.setattr(joining, "settle", lambda store, kb, **_: store.head(kb))
        racing.setattr(joining, "purge", lambda *_: None)
        getattr(kb := KnowledgeBase("k"), edit)(given)
    assert waiting(store) == 2 or edit == "forget"  # That trains, which joins.
    findings = kb.check()
    assert (findings.ok, findings.tasks, waiting(store)) == (True, 3 - (edit == "forget"), 0)
    ids = current_graph(Snapshot(store, "k")).task.ids
    assert ("alone" in ids, "late" in ids) == (edit != "erase", True)
