"""Scoring a graph's tasks: the stored model answers, once for each id, and knows how the input is laid out."""

import numpy as np
import polars as pl
import pytest

from builders import learn, write
from graphs import ALIKE, UNRELATED, Planted
from relax_core.learn import auto
from relax_producer import InputError, KnowledgeBase, label, label_tasks, read_tasks
from streams import Stream, answer


@pytest.fixture
def kb():
    return KnowledgeBase("k")


def plain(share=0.3, tables=ALIKE, **keys):
    return Stream(Planted(tables, nodes=400, share=share), late=12, **keys)


def task_count():
    return KnowledgeBase.list()[0].tasks


def test_a_score_is_the_models_answer(relax, store, kb):
    stream = plain()
    model, tasks = learn(store, stream.large()).model, list(map(stream.small, stream.late))
    expected = learn(store, tasks[0] | {"learn": False})
    assert kb.score(tasks[0], learn=False) == expected
    assert task_count() == 1
    assert {line["model"] for line in relax("score", write(*tasks), "--kb", "k").lines} == {model}
    assert task_count() == 13
    assert kb.get(stream.late[0])[0].label == answer(expected, stream.late[0]).label


def test_nothing_is_fitted_whatever_the_size_and_the_labels(store, kb, monkeypatch):
    stream = plain()
    model = learn(store, stream.large()).model
    monkeypatch.delattr(auto, "solve")
    assert kb.score(stream.whole() | {"id": "all"}).model == model
    assert [each.name for each in kb.models()] == [model]


def test_the_first_answer_stands_and_counts_once(store, kb):
    stream = plain()
    learn(store, stream.large())
    task = stream.small(node := stream.late[0])
    first = kb.score(task)
    other = next(label for label in first.nodes[0].probabilities if label != answer(first, node).label)
    kb.pin({each.id: other for each in first.nodes if each.id != str(node)})
    kb.use_model(kb.train().name)
    learn(store, stream.large("next"))
    assert answer(kb.score(task, id="anew", learn=False), node).label == other
    assert (kb.score(task), task_count()) == (first, 3)
    with pytest.raises(InputError, match="already names a task with other content"):
        kb.score(task | {"edges": task["edges"][1:]})

    kb.erase(gone := first.nodes[-1].id)
    assert kb.score(task).nodes == [each for each in first.nodes if each.id != gone]
    assert kb.check().ok


def test_a_task_that_was_labelled_keeps_its_answer(store, kb):
    stream = plain()
    for task in (stream.large(), stream.small(stream.late[0])):
        assert learn(store, task) == kb.score(task)
    assert task_count() == 2


def test_a_refusal_says_how_to_get_a_model(relax, store, kb):
    def refusal(*flags):
        return relax("score", write(stream.small(stream.late[0], kb=None)), *flags, status=2).err

    stream = plain(share=0.08)
    assert "Name its knowledge base with --kb" in refusal()
    assert "no knowledge base 'k'. Check its name, or have `relax label`" in refusal("--kb", "k")
    with pytest.raises(InputError, match="no knowledge base 'k'"):
        label({"kb": "k", "rows": [{"id": 1, "card": 7}], "options": {"score": True}})
    learn(store, stream.large())
    assert "'k' has no model. Have `relax label` learn a task with 50 known labels" in refusal("--kb", "k")
    learn(store, plain(tables=UNRELATED).large("noise", kb="noise"))
    assert "has passed its trial" in refusal("--kb", "noise")
    learn(store, plain().large("good", kb="good", time="2026-02-01"))
    assert "after its time. Fit the task with `relax label`" in refusal("--kb", "good", "--time", "2026-01-01")
    assert "Leave out --labels and --rank" in refusal("--kb", "good", "--rank", "1")
    assert "`classic` has no model" in refusal("--kb", "good", "--method", "classic")
    assert [each.tasks for each in KnowledgeBase.list()] == [1, 1, 1]


def test_the_model_knows_its_rank(store, kb):
    stream = plain(options={"rank": "1"})
    learn(store, stream.large())
    result = kb.score(stream.small(*stream.late), top=5)
    assert (result.rank, len(result.nodes)) == ("1", 5)


@pytest.mark.parametrize(
    "flags",
    [
        {"source": "caller", "target": "callee", "relation": "how", "kind_column": "tier", "id_column": "service"},
        {"link": "caller=service:callee=service", "ignore": ["how", "tier"]},
    ],
)
def test_the_model_knows_the_roles(relax, kb, flags):
    stream = plain()
    rng, start = np.random.default_rng(0), stream.late.start
    edges = pl.DataFrame(stream.edges).select(caller="source", callee="target")
    # The column that is called `weight` is not the weight.
    edges = edges.with_columns(calls=rng.integers(1, 9, len(edges)), weight=rng.random(len(edges)), how=pl.lit("rpc"))
    nodes = pl.DataFrame(stream.nodes).select(service="id", team="label", tier=pl.lit("web"))
    is_late = pl.max_horizontal("caller", "callee") >= start
    edges.filter(~is_late).write_csv("edges.csv")
    nodes[:start].write_csv("nodes.csv")
    edges.filter(is_late).write_csv("late.csv")
    late = nodes[start:].with_columns(team=pl.when(pl.col("service") == start).then(1))
    late.write_csv("late_nodes.csv")
    late.drop("team").write_csv("unlabelled.csv")

    keys = flags | {"weight": "calls", "label_column": "team", "use": "weight", "kb": "k"}
    label_tasks(read_tasks("edges.csv", nodes="nodes.csv", **keys))
    [task] = read_tasks("late.csv", nodes="late_nodes.csv", score=True, learn=False, **keys | {"ignore": ()})
    expected = label(task)
    assert sum(node.known for node in expected.nodes) == 1
    [line] = relax("score", "late.csv", "--nodes", "late_nodes.csv", "--kb", "k", "--no-learn").lines
    assert (line["id"], line["nodes"]) == (expected.id, expected.model_dump(exclude_unset=True)["nodes"])
    table = kb.score(edges.filter(is_late), nodes=late, learn=False)
    assert table["label"].to_list() == [node.label for node in expected.nodes]
    assert not kb.score("late.csv", nodes="unlabelled.csv", learn=False)["known"].any()

    # JSON may go by the usual names.
    old = expected.nodes[-1].id
    assert kb.score({"edges": [{"source": "new", "target": old, "calls": 2}]}).labels["new"]


def test_the_queue_scores(relax, on_redis, serve, kb):
    http, stream = serve(), plain()
    first, second = map(stream.small, stream.late[:2])
    assert "no knowledge base" in relax("submit", write(first), "--score", "--kb", "k", status=2).err
    tasks = stream.large(), first | {"options": {"score": True}}
    large, scored = relax("submit", write(*tasks), "--ordered", "--wait").lines
    assert scored["nodes"] == kb.score(first).model_dump(exclude_unset=True)["nodes"]
    whole = stream.whole() | {"kb": "k"}
    assert relax("submit", write(whole, second), "--score", "--wait").lines[0]["model"] == large["model"]
    [job] = http.post("/api/jobs?score=true&wait=60", json=whole | {"id": "again"}).json()["accepted"]
    assert (job["result"]["model"], len(kb.models())) == (large["model"], 1)
