"""Small tasks whose answers can be worked out on paper, through the command."""

from pathlib import Path

import pytest

from builders import classic, write

MONDAY = classic("a=A x b=B", "a-x", id="monday", kb="k")
OWNS = {"source_given_target": {"aspect": {"entity": 0.8}}, "target_given_source": {"entity": {"aspect": 0.8}}}


def near(*values):
    return pytest.approx(values, abs=1e-5)


def shares(ran, node):
    return tuple(ran.nodes[node]["probabilities"].values())


def test_one_sweep(relax):
    ran = relax("label", write(classic("a=A x", "a-x")), "--max-iterations", 1)
    assert shares(ran, "a") == (1, 0)
    assert shares(ran, "x") == near(0.5 * 1.8 / 1.5, 0.5 * 1.2 / 1.5)
    assert (ran.lines[0]["iterations"], ran.lines[0]["converged"], ran.lines[0]["kb"]) == (1, False, None)


def test_each_end_of_an_edge_hears_its_own_table(relax):
    priors = {"camera": {"entity": 0.45, "aspect": 0.25}, "lens": {"entity": 0.3, "aspect": 0.4}}
    data = classic("", "camera-lens", priors=priors, labels=["entity", "aspect", "nil"], relations={"owns": OWNS})
    data["edges"][0]["relation"] = "owns"
    ran = relax("label", write(data), "--max-iterations", 5)
    assert shares(ran, "camera") == near(0.754606, 0.111543, 0.133851)
    assert shares(ran, "lens") == near(0.133151, 0.733698, 0.133151)


def test_past_labels_shift_the_start(relax, store):
    ran = relax("label", write(MONDAY, classic("x", kb="k")))
    gain = 0.1 / 1.1
    assert shares(ran, "x") == near((0.5 + gain) / (1 + gain), 0.5 / (1 + gain))


def test_a_linked_pairs_past_labels_shift_its_tables(relax, store):
    later = classic("b", "b-a", priors={"a": {"A": 0.7}}, kb="k", options={"max_iterations": 3, "lambda": 0.5})
    ran = relax("label", write(classic("a=A b=B", "a-b", kb="k"), later))
    assert shares(ran, "a") == near(0.808861, 0.191139)
    assert shares(ran, "b") == near(0.388733, 0.611267)


def test_a_task_that_runs_again_is_counted_once(relax, store):
    ran = relax("label", write(MONDAY, MONDAY, classic("x", kb="k")))
    assert [line["kb"]["tasks"] for line in ran.lines] == [0, 0, 1]
    assert ran.labels == {"x": "A"}


def test_the_same_id_with_other_content_is_refused(relax, store):
    ran = relax("label", write(MONDAY, classic("a=A b=B", "a-b", id="monday", kb="k")), status=2)
    assert all(word in ran.err for word in ("line 2", "monday", "--replace"))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        pytest.param(classic("a=A b=B", "a-x b-y p-q"), {"x": "A", "y": "B", "p": None, "q": None}, id="no evidence"),
        pytest.param(classic("a=A b=B", "a-x x-b"), {"x": None}, id="a tie"),
        pytest.param(classic("a=A b=B", "a-p p-q q-x x-r r-s s-b"), {"q": "A", "x": None}, id="a distant tie"),
        pytest.param(classic("a=A b=B", "a-x:0 b-y"), {"x": None}, id="a weight of 0 carries nothing"),
        pytest.param(
            classic("0=A 99=B", " ".join(f"{k}-{k + 1}" for k in range(99))),
            {"10": "A", "40": "A", "60": "B", "90": "B"},
            id="a long path",
        ),
        pytest.param(
            classic("hub=A " + " ".join(f"b{k}=B" for k in range(8)), " ".join(f"hub-b{k}" for k in range(8))),
            {"hub": "A"},
            id="a known label stays",
        ),
        pytest.param(classic("a=A b=B", "a-x:1 x-b:9"), {"x": "B"}, id="weights count"),
        pytest.param(classic("a=A b=B", "a-x:1e-300 x-b:9e-300"), {"x": "B"}, id="tiny weights count"),
        pytest.param(classic("a=A b=B", "a-x:2 x-b b-x x-b"), {"x": "B"}, id="repeated edges add"),
        pytest.param(classic("a=A", "a-x", priors={"x": {"A": 0, "B": 1}}), {"x": "B"}, id="a prior of 0"),
    ],
)
def test_labels(relax, data, expected):
    ran = relax("label", write(data))
    assert {node: ran.labels[node] for node in expected} == expected
    assert all(sum(shares(ran, node)) == pytest.approx(1) for node in ran.nodes)


def test_ids_in_a_table_are_text(relax):
    Path("edges.csv").write_text("source,target\n1,007\n2,7\n1,NA\n")
    Path("nodes.csv").write_text("id,label\n1,A\n2,B\n")
    ran = relax("label", "edges.csv", "--nodes", "nodes.csv", "--method", "classic")
    assert ran.labels == {"1": "A", "2": "B", "007": "A", "7": "B", "NA": "A"}
