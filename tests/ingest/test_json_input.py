import gzip
import json
from pathlib import Path

import pytest

from builders import EXAMPLES, task, write

GOOD = task("a=A b=B", "a-x:1 x-b:9")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (
            task("left=A", "left-right") | {"edges": [{"source": "left", "target": "right", "weight": -2}]},
            "left right weight",
        ),
        ('{"edges": [{"source": "a", "target": "b", "weight": NaN}]}', "edge weight finite"),
        (task("odd=Cee"), "odd Cee"),
        (task(priors={"odd": {"Cee": 0.5}}), "odd Cee"),
        (task(priors={"odd": {"A": 0, "B": 0}}), "odd rules"),
        (task(priors={"odd": {"A": -1}}), "odd prior.A"),
        (task("a") | {"egdes": []}, "egdes edges"),
        (task("a", options={"tolerence": 1}), "tolerence tolerance"),
        (task("a", options={"max_iterations": 0}), "max_iterations"),
        (task("twice=A twice=B"), "twice different"),
        (task("a=A", labels=None), "two labels"),
        (task("a", labels=["A", "B", "A"]), "'A' twice"),
        (task("a", labels=["A", " "]), "label empty"),
        (task(), "no nodes"),
        ({"edges": [{"source": "a"}]}, "edge 'a' target missing"),
        ({"nodes": [{"id": True}]}, "node id text"),
        ({"nodes": [{"id": "a\x1fb"}]}, "node control"),
        (task(relations={"owns": {}}) | {"edges": [{"source": 1, "target": 2, "relation": "owsn"}]}, "owsn relations"),
        (task("a", relations={"r": {"source_given_target": {"Cee": {}}}}), "'r' Cee"),
        ('{"nodes": [], "nodes": []}', "nodes twice"),
        ("7", "object"),
        ('{"labels": ["A", ', "JSON"),
    ],
)
def test_a_bad_task_is_named_and_the_stream_goes_on(relax, data, words):
    ran = relax("label", write(GOOD, data, GOOD), status=2)
    assert [word for word in ["tasks.jsonl, line 2", *words.split()] if word not in ran.err] == []
    assert len(ran.lines) == 2
    assert ran.labels["x"] == "B"


def test_a_bad_first_line_is_not_taken_for_a_document(relax):
    ran = relax("label", write('{"labels": ["A", ', GOOD, GOOD), status=2)
    assert ("line 1" in ran.err, len(ran.lines)) == (True, 2)


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps(GOOD, indent=2).encode(),
        json.dumps([GOOD], indent=0).encode(),
        json.dumps(GOOD).replace(', "edges"', ',\r\n "edges"').encode("utf-8-sig"),
        f"\n{json.dumps(GOOD)}\r\n\r\n".encode("utf-16"),
        gzip.compress(json.dumps(GOOD).encode()),
    ],
    ids=["indented", "a list", "wrapped", "utf-16", "gzip"],
)
def test_other_ways_to_save_it(relax, saved):
    Path("saved.json").write_bytes(saved)
    assert relax("label", "saved.json").out == relax("label", write(GOOD)).out


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ('{"nodes": [{"id": "Zoë"}]}'.encode("cp1252"), "UTF-8"),
        (gzip.compress(b"{}" * 99)[:-9], "gzip"),
        (b"", "no task"),
    ],
    ids=["cp1252", "cut gzip", "empty"],
)
def test_an_unreadable_file_names_the_cause(relax, saved, cause):
    Path("saved.jsonl").write_bytes(saved)
    assert cause in relax("label", "saved.jsonl", status=2).err
    assert "missing.json" in relax("label", "missing.json", status=2).err


def test_numbers_are_read_as_their_digits(relax):
    text = '{"nodes": [{"id": 1.10, "label": 0}, {"id": 1.1, "label": 1}], "edges": [{"source": "1.10", "target": 7}]}'
    assert relax("label", write(text)).labels == {"1.10": "0", "1.1": "1", "7": "0"}


def test_node_link_json_is_a_task(relax):
    data = {"directed": False, "multigraph": False, "graph": {}, "links": GOOD["edges"]}
    data["nodes"] = [node | {"colour": "red"} for node in GOOD["nodes"]]
    assert relax("label", write(data)).out == relax("label", write(GOOD)).out


def test_ids_that_look_alike_stay_apart_with_a_remark(relax):
    ran = relax("label", write(task("a=A b=B", "a-x b-X")))
    assert (ran.labels["x"], ran.labels["X"], "'X' and 'x' are taken as two nodes" in ran.err) == ("A", "B", True)


def test_an_empty_label_is_unknown(relax):
    nodes = [*GOOD["nodes"], {"id": "x", "label": ""}, {"id": "x", "label": float("nan")}]
    assert relax("label", write(GOOD | {"nodes": nodes})).out == relax("label", write(GOOD)).out


def test_meta_comes_back_untouched(relax):
    meta = {"price": 1.5, "tags": ["é", None], "big": 2**70}
    assert relax("label", write(GOOD | {"meta": meta})).lines[0]["meta"] == meta


def test_the_id_is_the_same_in_every_format(relax):
    monday = json.loads((EXAMPLES / "services.jsonl").read_text().splitlines()[0]) | {"id": None, "kb": None}
    tables = relax("label", EXAMPLES / "calls.csv", "--nodes", EXAMPLES / "owners.csv")
    plain = relax("label", write(monday))
    assert (tables.lines[0]["id"], tables.nodes) == (plain.lines[0]["id"], plain.nodes)


def test_flags_override_the_task(relax):
    data = GOOD | {"id": "old", "kb": "old", "options": {"max_iterations": 9, "tolerance": 0, "method": "classic"}}
    [result] = relax("label", write(data), "--id", "new", "--kb", "new", "--max-iterations", 2).lines
    assert (result["id"], result["kb"]["name"], result["iterations"]) == ("new", "new", 2)


def test_one_id_for_several_tasks_is_refused_before_any_runs(relax):
    ran = relax("label", write(GOOD, GOOD), "--id", "t", "--kb", "k", status=2)
    assert ("--id" in ran.err, ran.out, Path("relax.db").exists()) == (True, "", False)
