"""Reasons for a graph's nodes name the known cause, and their figures are those that a reader would count."""

import asyncio
import re

import numpy as np
import polars as pl
import pytest

from builders import task, write
from graphs import ALIKE, UNRELATED, Planted
from relax_core.explain import weighing
from relax_core.explain.links import EdgeIndex
from relax_core.explain.reasons import MOST_ASKED
from relax_core.explain.review import fitted
from relax_core.explain.sentences import Writer
from relax_core.features.feature import Origin
from relax_core.learn.inputs.evidence import gather_evidence
from relax_core.learn.inputs.memory import Memory
from relax_producer import AsyncClient, KnowledgeBase, explain, label, label_tasks, read_tasks


def texts(node, kb="k"):
    return [reason.text for reason in KnowledgeBase(kb).node(node).reasons]


@pytest.mark.parametrize("cause", ["plan", "size"])
def test_the_first_reason_names_the_column_that_decides(cause, monkeypatch):
    planted = Planted(UNRELATED, nodes=400, share=0.5)
    rng, truth = planted.rng, planted.truth
    columns = {"plan": rng.choice(list("abc"), 400), "size": rng.normal(size=400).round(2), "age": rng.random(400)}
    columns[cause] = {"plan": np.array(list("abcdef"))[truth], "size": (truth + rng.random(400) / 2).round(2)}[cause]
    label(graph := planted.graph(pl.DataFrame(columns), kb="k"))
    monkeypatch.setattr(fitted, "solve", None)  # The stored model is asked.
    nodes = np.flatnonzero(~planted.known)[:30]
    for firsts in ([texts(node)[0] for node in nodes], [each.reasons[0].text for each in explain(graph, *nodes)]):
        assert np.mean([text.startswith(f"Its {cause} is ") for text in firsts]) >= 0.9, firsts

    pattern = r"Its size is (\S+)\. Of the (\d+) labelled nodes with a value from (\S+) to (\S+), .* “(\d)” to (\d+)\."
    found = [(node, match) for node in nodes for text in texts(node) if (match := re.fullmatch(pattern, text))]
    for node, match in found:
        near = planted.known & (columns["size"] >= float(match[3])) & (columns["size"] <= float(match[4]))
        assert (float(match[1]), int(match[2])) == (columns["size"][node], near.sum())
        assert int(match[6]) == (truth[near] == int(match[5])).sum()
    assert len(found) >= 27 * (cause == "size")


def test_the_first_reason_names_the_entity_that_decides():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"id": np.arange(900), "card": rng.integers(90, size=900), "shop": rng.integers(40, size=900)})
    outcome = pl.when(pl.col("shop") % 2 == 0).then(pl.lit("bad")).otherwise(pl.lit("good"))
    rows.with_columns(label=pl.when(pl.col("id") >= 300).then(outcome)).write_csv("sales.csv")
    label_tasks(read_tasks("sales.csv", rows=True, link=["card", "shop"], kb="k"))
    named = [f"linked to shop:{shop}" in texts(id)[0] for id, _, shop in rows.head(40).rows()]
    assert np.mean(named) >= 0.9


@pytest.mark.parametrize("method", ["auto", "classic"])
def test_the_neighbour_that_is_credited_is_the_one_whose_link_decides(method):
    edges = "x-near:4 near-a near-a2 x-far far-b x-idle"
    label(given := task("a=A a2=A b=B", edges, kb="k", options={"method": method}))
    page, [why] = KnowledgeBase("k").node("x"), explain(given, "x")
    assert (page.label, page.neighbours[0].id, page.neighbours[0].stance) == ("A", "near", "for")
    assert page.reasons[0].text == (
        "It is linked to near, which is labelled “A”. The input gives “A” to 2 of that node's 2 other neighbours."
    )
    assert why.reasons[0].text == page.reasons[0].text
    assert label(task("a=A a2=A b=B", edges.removeprefix("x-near:4 "), options={"method": method})).labels["x"] == "B"


def test_a_hub_is_asked_about_a_bounded_number_of_its_neighbours(monkeypatch):
    planted, sizes, solve = Planted(ALIKE, nodes=900, share=0.3), [], weighing.arrivals.solve
    given, others = planted.task(kb="k"), np.flatnonzero(planted.truth == 0)
    given["edges"] += [{"source": "hub", "target": int(other)} for other in others]
    label(given)
    monkeypatch.setattr(weighing.arrivals, "solve", lambda *a: sizes.append(a[0].nodes) or solve(*a))
    page = KnowledgeBase("k").node("hub")
    assert (page.neighbour_count, sizes[0] <= (MOST_ASKED + 1) ** 2) == (len(others), True)
    assert any(f"of its {len(others)} neighbours have the label “0”" in each.text for each in page.reasons)


def test_one_owner_is_found_among_a_hubs_many_correspondents():
    """Its label is not the owner's, so that nothing but the relation sets the owner apart."""
    rng = np.random.default_rng(0)
    truth, owner = rng.integers(3, size=200), rng.integers(200, size=200)
    nodes = [{"id": f"o{k}", "label": str(y)} for k, y in enumerate(truth)]
    nodes += [{"id": k, "label": str((truth[owner[k]] + 1) % 3)} for k in range(20, 200)]
    edges = [{"source": f"o{other}", "target": k, "relation": "owns"} for k, other in enumerate(owner)]
    for k in range(200):
        others = rng.choice(200, 4 * MOST_ASKED, replace=False)
        edges += [{"source": f"o{other}", "target": k, "relation": "mails"} for other in others if other != owner[k]]
    firsts = [each.reasons[0].text for each in explain({"nodes": nodes, "edges": edges}, *range(20))]
    assert np.mean([text.startswith(f"It is linked to o{owner[k]} (owns") for k, text in enumerate(firsts)]) >= 0.9


def test_neighbours_with_a_gap_are_not_said_to_have_a_value():
    nodes = [{"id": "a", "size": 2.5, "label": "A"}, {"id": "b", "size": 7.5, "label": "B"}, {"id": "x", "size": 4.5}]
    [given] = read_tasks({"nodes": nodes, "edges": [{"source": "x", "target": other} for other in "acd"]})
    at, links = given.ids.index_of("x"), EdgeIndex(gather_evidence(given, Memory(given.labels)))
    said = Writer(given, given.known, False, "").of_column(Origin("size", "neighbours"), [], at, links.of(at), "A")
    assert said == "For 1 of its 3 neighbours, the size is 2.5."


def test_a_large_graph_with_no_model_is_not_fitted_for_a_page(monkeypatch):
    label(task("a=A b=B", "a-x b-y", kb="k"))
    monkeypatch.setattr(fitted, "_MOST_REFITTED", 1)
    monkeypatch.setattr(fitted, "solve", None)
    assert ("No model is kept" in texts("x")[-1], KnowledgeBase("k").node("x").neighbours[0].stance) == (True, None)


def test_the_sentences_agree_with_a_neighbours_pin():
    label(task("a=A a2=A b=B", "a-n a2-n n-x b-y", kb="k"))
    assert "Its one neighbour has the label “A”." in texts("x")
    (kb := KnowledgeBase("k")).pin({"n": "B"})
    assert "When it was labelled, its one neighbour had the label “A”." in texts("x")
    kb.label_again()
    assert texts("x")[0] == kb.explain("x")[0].reasons[0].text == "It is linked to n, which is pinned as “B”."


def test_a_stored_node_is_explained_by_its_id(relax):
    label(task("a=A b=B", "a-x:5", kb="k"))
    label(task("a=A b=B", "x-y b-z", kb="k"))
    [found] = relax("explain", "x", "--kb", "k").lines
    odds = np.exp(np.sum([list(part.values()) for part in found["parts"].values()], axis=0))
    assert odds / odds.sum() == pytest.approx(list(found["probabilities"].values()), abs=1e-3)
    assert found["reasons"][0]["text"] == "A past task linked it to a, which is known as “A”."
    assert "was read as an id" in relax("explain", "typo.csv", "x", "--kb", "k", status=2).err


def test_a_score_has_reasons_only_when_they_are_asked_for(relax, serve):
    planted = Planted(ALIKE, nodes=400, share=0.5)
    label(planted.task(kb="k"))
    known = int(np.flatnonzero(planted.known)[0])
    late, http = {"edges": [{"source": "late", "target": known}]}, serve()
    y = planted.truth[known]
    said = f"For {y}: It is linked to {known}, which is known as “{y}”."

    def posted(query):
        nodes = http.post(f"/api/kbs/k/score?learn=false{query}", json=late).json()["nodes"]
        return next(node for node in nodes if node["id"] == "late")

    assert "JSON object" in http.post("/api/kbs/k/score?reasons=true", json=write(late)).json()["detail"]
    plain, explained = posted(""), posted("&reasons=true")
    assert ("why" in plain, explained["why"], KnowledgeBase("k").get("late")[0].seen) == (False, said, False)
    assert explained["probabilities"] == pytest.approx(plain["probabilities"], abs=1e-6)
    assert relax("score", write(late), "--kb", "k", "--reasons").nodes["late"]["why"] == said


def test_the_clients_give_reasons(client):
    planted = Planted(ALIKE, nodes=400, share=0.5)
    label(planted.task(kb="k"))
    known = int(np.flatnonzero(planted.known)[0])
    late = {"edges": [{"source": "late", "target": known}]}

    def why(result):
        return next(node.why for node in result.nodes if node.id == "late")

    async def asked():
        async with AsyncClient() as other:
            return await other.score("k", late, learn=False, reasons=True)

    assert (why(client.score("k", late, learn=False)), f"linked to {known}," in why(asyncio.run(asked()))) == (
        None,
        True,
    )
    assert not KnowledgeBase("k").get("late")[0].seen
    assert f"linked to {known}," in why(client.score("k", late, reasons=True))
    assert KnowledgeBase("k").get("late")[0].seen
