"""Once outcomes are known, a ranking's probabilities are the chances of being confirmed."""

import numpy as np
import polars as pl
import pytest

from builders import learn
from logs import day, labelled, made_log
from relax_core.stores.sqlite import SqliteStore


@pytest.mark.parametrize(("nodes", "caught"), [(900, 2), (200, 4), (150, 8)])  # About 0.7%, 7% and 23% are hits.
def test_past_outcomes_give_the_share_that_will_be_confirmed(nodes, caught):
    log, cases = made_log(0, days=12, nodes=nodes, rows=nodes * 3 // 2, caught=caught)
    found = labelled(log, cases, rank="fraud").join(cases.with_columns(node=pl.col("id").cast(str)), "node", "left")
    # The end of the third day after a task's own.
    end = pl.col("task").str.to_datetime() + pl.duration(days=4)
    found = found.with_columns(hit=(pl.col("known_from") < end).fill_null(False))
    found = found.filter(pl.col("task").is_between(pl.lit("2026-03-07"), pl.lit("2026-03-10")))
    assert found["p_fraud"].mean() == pytest.approx(found["hit"].mean(), rel=0.3)
    assert found.filter("hit")["p_fraud"].mean() > 2 * found.filter(~pl.col("hit"))["p_fraud"].mean()
    assert found["label"].count() == 0


class Market:
    """The first nodes are cases. They have a higher `risk`, and some edges to each other."""

    def __init__(self, share, strength=1.5, nodes=3000):
        rng, self.is_case = np.random.default_rng(0), np.arange(nodes) < share * nodes
        cases, self.risk = self.is_case.sum(), rng.normal(strength * self.is_case).tolist()
        ends = np.vstack([rng.integers(nodes, size=(2 * nodes, 2)), rng.integers(cases, size=(cases // 2, 2))])
        self.edges = [{"source": a, "target": b} for a, b in ends.tolist()]

    def verdicts(self, nodes):
        return {node: "fraud" if self.is_case[node] else "ok" for node in nodes}

    def ranked(self, known, store=None, **keys):
        """The result, and the chance and the truth of each node in its order."""
        nodes = [{"id": k, "risk": risk, "label": known.get(k)} for k, risk in enumerate(self.risk)]
        task = {"labels": ["fraud", "ok"], "nodes": nodes, "edges": self.edges, "options": {"rank": "fraud"}}
        result = learn(store or SqliteStore(None), task | keys)
        chances = np.array([node.probabilities["fraud"] for node in result.nodes])
        return result, chances, self.is_case[[int(node.id) for node in result.nodes]]


@pytest.mark.parametrize("share", [0.007, 0.08, 0.3])
def test_a_queues_verdicts_give_the_chances_near_its_top(share):
    market = Market(share)
    known = market.verdicts(range(10))
    for _ in range(4):
        known |= market.verdicts(int(node.id) for node in market.ranked(known)[0].nodes[:60])
    result, chances, is_case = market.ranked(known)
    assert "chances of being confirmed if checked" in result.notes[0]
    assert chances[:150].mean() == pytest.approx(is_case[:150].mean(), rel=0.35, abs=0.02)
    assert {node.label for node in result.nodes} == {None}


def test_without_outcomes_the_probabilities_are_said_to_be_only_an_order():
    result, chances, _ = (market := Market(0.08)).ranked(market.verdicts(range(10)))
    assert "are not chances" in result.notes[0]
    assert (result.nodes[0].label, chances[0] < 0.5) == (None, True)


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_a_random_sample_gives_chances_and_clears_no_suspect(share):
    market, store = Market(share, strength=0.8), SqliteStore(None)
    result, chances, is_case = market.ranked(market.verdicts(range(0, 3000, 2)), store, kb="k")
    assert chances.mean() == pytest.approx(is_case.mean(), rel=0.25)
    assert "ok" not in {node.label for node in result.nodes[:20]}
    assert {node.label for node in result.nodes[750:]} == {"ok"}
    for node, risk, others, wanted in (("plain", -1, [2990, 2992], {"ok"}), ("suspect", 3, [0, 2], {None, "fraud"})):
        late = {"nodes": [{"id": node, "risk": risk}], "edges": [{"source": node, "target": k} for k in others]}
        answered = learn(store, late | {"kb": "k", "options": {"rank": "fraud"}})
        assert answered.model == result.model and answered.labels[node] in wanted


@pytest.mark.parametrize("days", [1, 3])
def test_a_periods_fair_sample_does_not_leak_into_its_chances(days):
    rng, count = np.random.default_rng(0), 1500
    is_case, is_known = rng.random(count) < 0.25, rng.random(count) < 0.3
    source, target = rng.integers(count, size=(2, 5000 * days))
    log = pl.DataFrame({"source": source, "target": target, "time": [day(k % days) for k in range(len(source))]})
    known = np.where(is_known, np.where(is_case, "fraud", "ok"), None).tolist()
    nodes = pl.DataFrame({"id": np.arange(count), "risk": rng.normal(0.8 * is_case), "label": known})
    found = labelled(log, nodes, rank="fraud").filter(pl.col("task") == pl.col("task").max())
    chances, hit = found["p_fraud"].to_numpy(), is_case[found["node"].cast(int)]
    assert chances.mean() == pytest.approx(hit.mean(), abs=0.05)
    assert chances[:100].mean() == pytest.approx(hit[:100].mean(), abs=0.15)
