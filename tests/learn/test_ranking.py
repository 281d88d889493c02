"""Ranking, learning from hindsight and from other graphs, and labels that are no random sample."""

import numpy as np
import polars as pl
import pytest

from builders import task, write
from logs import DAILY, labelled, made_log
from relax_core.evaluation.holdout import average_precision
from relax_core.ingest.attributes import from_json
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.learn.ranking import weighing
from relax_producer import InputError, KnowledgeBase, evaluate, explain, label, label_graph, read_tasks


def precision_of_the_last_days(table, log, cases):
    rows = table.join(cases.select(node=pl.col("id").cast(str), at="known_from"), on="node", how="left")
    start = pl.col("task").str.to_datetime()
    rows = rows.with_columns(hit=(pl.col("at") < start + pl.duration(days=3)).fill_null(False))
    days = [part for _, part in rows.sort("task").group_by("task", maintain_order=True) if part["hit"].any()][-4:]
    return np.mean([average_precision(part["p_fraud"].to_numpy(), part["hit"].to_numpy()) for part in days])


def test_hindsight_finds_what_only_showed_before_the_label(on_redis):
    log, cases = made_log(0, days=14, nodes=100, rows=150, caught=3)
    taught, alone = (labelled(log, cases, rank="fraud", kb=kb) for kb in ("k", None))
    assert precision_of_the_last_days(taught, log, cases) > 0.6 > 0.3 > precision_of_the_last_days(alone, log, cases)
    tasks = list(read_tasks(log, nodes=cases, rank="fraud", **DAILY))
    [why] = explain(tasks, taught.filter(task=tasks[-1].id)["node"][0])
    assert (why.place, why.columns[0].name, max(why.parts, key=lambda name: why.parts[name]["fraud"])) == (
        1,
        "amount",
        "hindsight",
    )


def test_pins_turn_past_nodes_into_examples_too(store):
    rng, kb = np.random.default_rng(0), KnowledgeBase("k")

    def night(number):
        risk, ids = rng.normal(size=80), [f"{number}-{k}" for k in range(80)]
        nodes = [{"id": name, "risk": value} for name, value in zip(ids, risk.tolist(), strict=True)]
        result = label({"kb": "k", "labels": ["fraud", "ok"], "nodes": nodes, "options": {"rank": "fraud"}})
        return [node.id for node in result.nodes], [ids[k] for k in np.argsort(-risk)[:8]]

    for number in range(3):
        kb.pin(dict.fromkeys(night(number)[1], "fraud"))
    queue, frauds = night(3)
    assert len(set(queue[:8]) & set(frauds)) >= 6


def test_a_view_that_has_stopped_helping_is_turned_down(monkeypatch):
    log, cases = made_log(1, days=14, nodes=400, rows=600, caught=12)
    weights, weigh = [], weighing.by_outcomes
    monkeypatch.setattr(weighing, "by_outcomes", lambda c: weights.append((c, weigh(c))) or weights[-1][1])
    labelled(log, cases, rank="fraud")
    context, fitted = next(each for each in weights[::-1] if "hindsight.forest" in each[0].earlier)
    useless = np.array([not id.startswith("hindsight") for id in context.earlier])
    # The views' scales differ, so a weight alone does not say how far one counts.
    spread = np.array([scores.values.std() for scores in context.earlier.values()])
    before, after = (np.average(useless, weights=each * spread) for each in (context.default_weights, fitted))
    assert after < before / 2


def ring_of_cases(seed=0, nodes=1200, cases=120):
    """Cases mostly link to each other. Returns the edges, and a column that tells them."""
    rng = np.random.default_rng(seed)
    edges = np.vstack([rng.integers(nodes, size=(3 * nodes, 2)), rng.integers(cases, size=(3 * cases, 2))])
    return pl.DataFrame(edges, ["source", "target"], orient="row"), rng.normal(3 * (np.arange(nodes) < cases))


@pytest.mark.parametrize("cleared", [1, 10, 40])
@pytest.mark.parametrize("rank", [None, "fraud"])
def test_cleared_nodes_never_make_everyone_else_fraud(cleared, rank):
    edges, _ = ring_of_cases()
    near = edges.filter(pl.col("source") < 80, pl.col("target") >= 120)["target"].unique().sort()[:cleared]
    known = dict.fromkeys(range(80), "fraud") | dict.fromkeys(near, "ok")
    found = label_graph(edges, known, rank=rank).filter(~pl.col("known"))
    assert found["label"].to_list().count("fraud") < 120 > (found["p_fraud"] > 0.6).sum()
    assert found["confidence"].count() == 0


def test_evaluate_is_not_fooled_by_one_cleared_node():
    edges, _ = ring_of_cases()
    nodes = pl.DataFrame({"id": [*range(80), 500], "label": ["fraud"] * 80 + ["ok"]})
    scores = {score.method: score for score in evaluate(read_tasks(edges, nodes=nodes, rank="fraud"))}
    assert scores["prior alone"].average_precision < 0.05 < scores["auto"].average_precision < 0.6
    assert "no random sample" in scores["auto"].notes[0]


@pytest.mark.parametrize("one_side", [False, True])
def test_a_random_sample_is_taken_as_one(one_side):
    edges, _ = ring_of_cases()
    if one_side:
        edges = edges.with_columns(target=pl.col("target") // 4 + 2000)
    known = {node: "fraud" if node < 120 else "ok" for node in range(0, 1200, 4)}
    found = label_graph(edges, known, rank="fraud")
    assert found["confidence"].count() > 0.8 * len(found)


def test_columns_and_cleared_nodes_each_make_a_ranking_better():
    edges, column = ring_of_cases()
    rng, cases, decoys = np.random.default_rng(0), np.arange(120), np.arange(120, 240)
    # The decoys are as active as the cases, and near to them.
    between = np.column_stack([np.repeat(decoys, 5), rng.choice(cases, 600)])
    extra = np.vstack([between, rng.choice(cases, (180, 2)), rng.choice(decoys, (540, 2))])
    edges = pl.concat([edges, pl.DataFrame(extra, edges.schema, orient="row")])

    def hits(known, **more):
        found = label_graph(edges, known, rank="fraud", **more).filter(~pl.col("node").is_between(120, 149))
        return (found["node"][:90] < 120).sum()

    confirmed = dict.fromkeys(range(30), "fraud")
    bare = hits(confirmed)
    assert hits(confirmed | dict.fromkeys(range(120, 150), "ok")) > bare + 4
    assert hits(confirmed, features=pl.DataFrame({"id": np.arange(1200), "risk": column})) > bare + 8


@pytest.mark.parametrize("method", ["auto", "classic"])
def test_what_is_confirmed_in_memory_is_left_out(store, method):
    label(task("a=A b=B", "a-x", kb="k"))
    KnowledgeBase("k").pin({"p": "A"})
    result = label(task("", "a-y y-z p-z", kb="k", options={"rank": "A", "method": method}))
    assert sorted(result.labels) == ["y", "z"]


def test_only_kinds_that_have_labels_are_listed(store):
    def listed(accounts, known=(), **keywords):
        edges = pl.DataFrame({"account": accounts, "shop": "s"})
        nodes = [pl.DataFrame({"account": known, "label": "fraud"})] if known else []
        [found] = read_tasks(edges, nodes=nodes, link="account:shop", rank="fraud", kb="k", **keywords)
        return sorted(label(found).labels)

    assert listed([1, 2], [1]) == ["account:2"]
    assert listed([3, 4], labels=["fraud", "ok"]) == ["account:3", "account:4"]
    assert listed([1, 2], [1], only="shop") == ["shop:s"]
    with pytest.raises(InputError, match="no kinds"):
        label(task("a=A b=B", options={"only": "shop"}))


def test_the_reasons_name_confirmed_neighbours_and_add_up_to_the_score():
    data = task("crook=A thief=A", "x-crook x-thief x-c c-d", labels=None, options={"rank": "A"})
    [why] = explain(data, "x")
    assert why.sentences()[0] == "For A: It is linked to crook, which is known as “A”."
    assert [other.id for other in why.neighbours if other.stance == "for"] == ["crook", "thief"]
    score = sum(part["A"] for part in why.parts.values())
    assert why.probabilities["A"] == pytest.approx(0.5 / (1 + np.exp(1 - score)), abs=1e-5)


def town(prefix, seed, known, flipped=False, nodes=300, shift=0):
    rng = np.random.default_rng(seed)
    income, trade = rng.normal(shift, 1, nodes), rng.choice(["a secret trade", "baker", "smith"], nodes)
    truth = np.where((income > 0.5) ^ (trade == "smith") & (income > -1) ^ flipped, "yes", "no")
    rows = [{"id": f"{prefix}{k}", "income": income[k], "trade": trade[k]} for k in range(nodes)]
    rows = [row | ({"label": truth[k]} if k < known else {}) for k, row in enumerate(rows)]
    return {"kb": "k", "nodes": rows}, truth


def accuracy(data, truth):
    return np.mean([node.label == truth[k] for k, node in enumerate(label(data).nodes) if not node.known])


def test_a_past_graph_teaches_one_that_shares_no_node_and_has_no_label(store):
    label(town("old", 0, known=300)[0])
    assert accuracy(*town("new", 1, known=0)) > 0.8
    # Scaled by itself, this town would have half of its nodes above the threshold.
    assert accuracy(*town("poor", 2, known=0, shift=-3)) > 0.95
    for _, found in (snapshot := Snapshot(store, "k")).each(snapshot.entries()):
        assert found.examples and b"secret" not in found.to_bytes()


def test_and_is_turned_down_where_it_is_wrong(store):
    label(town("old", 0, known=300, flipped=True)[0])
    data, truth = town("new", 1, known=100)
    assert accuracy(data, truth) > accuracy(data | {"kb": None}, truth) - 0.03
    assert from_json(data).columns


def test_hubs_are_not_favoured_while_nothing_shows_that_the_confirmed_are_hubs(relax):
    small = " ".join(f"s{a}-s{b}" for a in range(6) for b in range(a))
    busy = " ".join(f"h{a}-h{b}" for a in range(30) for b in range(a))
    bridges = " ".join(f"s{k}-h{k}" for k in range(6))
    chains = " ".join(f"s{k}-leaf{k}" for k in range(2, 6))
    data = task("s0=A s1=A", f"{small} {busy} {bridges} {chains}", labels=None)
    order = list(relax("label", write(data), "--rank", "A").nodes)
    assert {name.rstrip("0123456789") for name in order[:8]} == {"s", "leaf"}


def test_cases_without_edges_are_not_said_to_be_missing():
    nodes = [{"id": "a", "label": "fraud"}, {"id": "b"}, {"id": "c"}]
    [note] = label({"labels": ["fraud", "ok"], "nodes": nodes, "options": {"rank": "fraud"}}).notes
    assert note == "nothing links its nodes to those known as 'fraud', so its order means nothing."
