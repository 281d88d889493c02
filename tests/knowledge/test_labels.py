"""Which label holds: the one that was stated last, wherever it is asked."""

import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from builders import task, write
from readers import agreed
from relax_producer import KnowledgeBase, label

NODES = list("abxyz")
KNOWN = task("a=A b=B x=A", "a-x x-z b-y", kb="k", id="first")
GUESSED = task("a=A b=B", "a-x x-z b-y", kb="k", id="first")
TIMES = pytest.mark.parametrize("time", [None, "2026-01-01"])


def lead(page):
    return " ".join(re.sub("<.*?>", "", re.search(r'<p class="lead">(.*?)</p>', page.text, re.S)[1]).split())


@TIMES
def test_a_pin_corrects_a_label_with_no_date_everywhere(store, serve, time):
    label(KNOWN | {"time": time})
    (kb := KnowledgeBase("k")).pin({"x": "B"})
    assert agreed(kb, NODES)["x"] == "B"
    http = serve(working=False)
    assert lead(http.get("/kbs/k/nodes/x")) == "Pinned as B"
    assert "first,x,B,true" in http.get("/api/kbs/k/latest?format=csv").text
    assert kb.queue().clashes == 0
    assert kb.label_again().model().labels["z"] == "B"
    assert agreed(kb, NODES) == {"a": "A", "b": "B", "x": "B", "y": "B", "z": "B"}
    kb.unpin("x")
    assert agreed(kb, NODES)["x"] == "A"


def test_the_same_task_again_states_nothing_anew_but_a_new_or_replaced_one_does(relax, store):
    relax("label", name := write(KNOWN))
    (kb := KnowledgeBase("k")).pin({"x": "B"})
    assert relax("label", name).labels == agreed(kb, NODES)
    assert kb.seen("x").label == kb.seen("z").label == "B"
    assert "1 pin lost to a label with no date" in relax("label", name, "--replace").err
    assert (agreed(kb, NODES)["x"], kb.queue().clashes) == ("A", 1)
    # The pin does not come back in a task that leaves the node open.
    assert label(task("x", kb="k", id="later")).labels == {"x": "A"}
    assert agreed(kb, NODES)["x"] == "A"


def test_a_later_label_that_agrees_leaves_the_pin_standing(store):
    label(GUESSED)
    (kb := KnowledgeBase("k")).pin({"x": "B"})
    label(task("x=B", kb="k"))
    x, _ = label(task("x a=A", "a-x:99", kb="k")).nodes
    assert (x.label, x.known) == ("B", True)
    assert agreed(kb, NODES)["x"] == "B"


@TIMES
@pytest.mark.parametrize("then", ["labelled again", "another task", "two more tasks"])
def test_a_pin_that_is_removed_leaves_its_label_nowhere(store, serve, time, then):
    label(GUESSED | {"time": time})
    (kb := KnowledgeBase("k")).pin({"x": "B"})
    kb.label_again() if then == "labelled again" else label(GUESSED | {"id": "second"})
    if then == "two more tasks":
        label(task("a=A b=B", "a-b", kb="k"))
    assert agreed(kb, NODES)["x"] == "B"
    kb.unpin("x")
    # Labelling a task with no time again takes the place of its first labels.
    assert agreed(kb, NODES)["x"] == (None if then == "labelled again" and not time else "A")
    assert [(other.label != "B", other.known) for other in kb.node("z").neighbours] == [(True, False)]
    assert sum(row.known for row in kb.census().counts) == 2
    assert ">B<" not in serve(working=False).get("/kbs/k/search?q=X").text
    assert kb.check().ok


def test_a_pin_whose_label_the_task_does_not_list_is_shown_all_the_same(store):
    label(GUESSED)
    (kb := KnowledgeBase("k")).pin({"x": "C"}, new_label=True)
    assert agreed(kb, NODES)["x"] == "C"
    assert kb.latest().frame().filter(node="x").select("p_A", "p_B", "p_C").row(0) == (0, 0, 1)


def test_a_label_with_no_date_overrules_a_pin_also_on_a_day_when_its_node_has_no_edge(relax, store):
    flags = ["log.csv", "--nodes", "cases.csv", "--time-column", "time", "--every", "day", "--kb", "k"]
    Path("cases.csv").write_text("id,label\na,A\nb,B\nx,A\n")
    Path("log.csv").write_text(log := "source,target,time\na,x,2026-03-01\nx,z,2026-03-01\nb,y,2026-03-01\n")
    relax("label", *flags)
    (kb := KnowledgeBase("k")).pin({"x": "B"})
    assert agreed(kb, NODES)["x"] == "B"
    Path("log.csv").write_text(f"{log}z,q,{(today := datetime.now(UTC).date())}\nb,y,{today}\n")
    assert relax("label", *flags).labels["z"] == agreed(kb, NODES)["x"] == "A"


def test_a_pin_over_http_makes_no_knowledge_base(store, serve):
    label(GUESSED)
    http, pin = serve(working=False), {"label": "C", "new_label": True}
    assert [http.put(f"/api/kbs/{name}/pins/x", json=pin).status_code for name in ("kk", "k")] == [404, 200]
    assert store.names() == ["k"]
