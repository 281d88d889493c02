"""The Python API does what the commands do, and its errors name keywords."""

import inspect
import pickle
import re
import typing
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

import relax_producer
from builders import EXAMPLES, ROOT, task
from relax_producer import (
    Graph,
    InputError,
    JobRefused,
    TaskConflict,
    evaluate,
    explain,
    label,
    label_graph,
    label_tasks,
    read_tasks,
    write_report,
)
from relax_producer.cli.main import main
from relax_producer.common.keywords import FileKeywords

LOG, OWNERS = EXAMPLES / "week.csv", EXAMPLES / "week_owners.csv"
PATH = pl.DataFrame({"source": [0, 1, 2], "target": [1, 2, 3]})


def test_reading_labelling_and_writing_files(relax):
    relax("label", LOG, "--nodes", OWNERS, "--task-column", "day", "--kb", "one", "-o", "command.csv")
    table = label_tasks(read_tasks(LOG, nodes=OWNERS, task_column="day", kb="other"), "python.csv")
    assert Path("python.csv").read_bytes() == Path("command.csv").read_bytes()
    assert table["label"].equals(pl.read_csv("command.csv")["label"])


def test_explain_evaluate_and_report(relax):
    stream = EXAMPLES / "services.jsonl"
    [found] = explain(read_tasks(stream), "ledger")
    assert found.model_dump(mode="json") == relax("explain", stream, "ledger").lines[0]
    scores = evaluate(read_tasks(LOG, nodes=OWNERS))
    assert [score.model_dump(mode="json") for score in scores] == relax("evaluate", LOG, "--nodes", OWNERS).lines
    assert explain(Graph(PATH, {0: "A", 3: "B"}), 1)[0].label == "A"
    write_report(read_tasks(stream), "page.html")
    assert "ledger" in Path("page.html").read_text()


def test_every_flag_for_input_is_a_keyword():
    flags = {parameter.name for parameter in main.commands["label"].params}
    assert flags - set(FileKeywords.__annotations__) == {
        *("files", "nodes", "table", "quiet", "no_learn"),
        *("output", "store", "prefix", "replace"),
    }


def test_signatures_have_real_types():
    for name in relax_producer.__all__:
        if inspect.isfunction(public := getattr(relax_producer, name)) or public is Graph:
            hints = typing.get_type_hints(Graph.__init__ if public is Graph else public, localns={"pd": pd})
            assert typing.Any not in hints.values(), name


def test_errors_name_keywords_and_hold_their_cause(store):
    Path("edges.csv").write_text("payer,payee,sum\na,b,1\n")
    with pytest.raises(InputError, match="with source= and target=") as refusal:
        list(read_tasks("edges.csv"))
    assert refusal.value.message.options[:2] == ["source", "target"]
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)
    with pytest.raises(InputError, match=re.escape("pass rank='{fraud}'")):
        label_graph(PATH, {0: "{fraud}"})
    label(task("a=A", id="t", kb="k"))
    with pytest.raises(TaskConflict, match="replace=True"):
        label(task("a=B", id="t", kb="k"))


def test_a_workers_refusal_is_worded_for_whoever_reads_it(client, workers, relax):
    workers()
    ticket = client.submit(task("a=NA b=B", labels=None, kb="k", id="t"))
    with pytest.raises(JobRefused, match="unknown='NA'"):
        client.result(ticket, timeout=120)
    assert "--unknown NA" in relax("result", "t", status=2).err


def test_only_the_commands_write_flags():
    sources = [*(ROOT / "relax_core").rglob("*.py"), *(ROOT / "producer").rglob("*.py")]
    flag = re.compile(r"Error\((?:[^()]|\([^()]*\))*?\s--[a-z]")
    assert [path.name for path in sources if "cli" not in path.parts and flag.search(path.read_text())] == []


def test_known_labels_as_a_column_vector():
    found = label_graph(nx.path_graph(4), np.array([[0], [-1], [-1], [1]]))
    assert found.select("label", "known").rows() == [(0, True), (0, False), (1, False), (1, True)]
    assert label_graph(nx.path_graph(4), {0: 0, 1: None, 2: None, 3: 1}.items()).equals(found)
    with pytest.raises(InputError, match="2 values for a node"):
        label_graph(nx.path_graph(4), np.eye(4, 2))


@pytest.mark.parametrize("classes", [None, ["A", "B"]])
def test_priors_in_a_frame_are_aligned_by_name(classes):
    priors = pd.DataFrame({"B": [0.9, 0.2], "A": [0.1, 0.8]}, index=["y", "x"])
    found = label_graph(nx.empty_graph(["x", "y"]), priors=priors, classes=classes)
    assert found.select("node", "label").rows() == [("x", "A"), ("y", "B")]


def test_minus_one_and_empty_labels_follow_the_rules_of_tables():
    graph, known = nx.path_graph(4), {0: 0, 1: -1, 2: -1, 3: 1}
    nx.set_node_attributes(graph, known, "side")
    for arguments in ((PATH, pd.Series(known)), (PATH, known), (graph, "side")):
        with pytest.raises(InputError, match="unknown='-1'"):
            label_graph(*arguments)
        assert label_graph(*arguments, unknown=-1)["label"].to_list() == [0, 0, 1, 1]
    assert label_graph(PATH, {0: -1, 3: 1})["label"].to_list() == [-1, -1, 1, 1]
    nx.set_node_attributes(graph, {0: "A", 1: "", 2: float("nan"), 3: "B"}, "label")
    assert label_graph(graph, ignore="side")["label"].to_list() == list("AABB")


def test_a_known_node_that_the_edges_lack():
    assert label_graph(PATH, {0: "A", 9: "B"}, nodes=range(4)).select("node", "label").row(-1) == (9, "B")
    label_graph(PATH, {0: "A", 3: "B"}, kb="k")
    assert label_graph(PATH, {9: "B"}, kb="k")["label"].to_list() == list("AABBB")


def test_a_graphs_own_labels_are_no_column_when_others_are_given():
    graph = nx.path_graph(6)
    nx.set_node_attributes(graph, {k: "AB"[k > 2] for k in graph}, "label")
    found = Graph(graph, {0: "A", 5: "B"})
    assert (found.reading.known, found.task.columns.named) == (2, ())


def test_no_table_of_nodes_may_be_given_as_none():
    [found] = read_tasks(pl.DataFrame({"source": ["a"], "target": ["b"]}), nodes=None)
    assert found.ids.to_list() == ["a", "b"]
