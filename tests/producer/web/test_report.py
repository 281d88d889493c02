"""The offline report in a browser."""

import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from browser import HOSTILE, fits_a_phone, open_file
from builders import EXAMPLES, task, write
from graphs import ALIKE, Planted
from logs import DAILY, made_log
from relax_producer import evaluate, read_tasks, write_report
from relax_producer.web.report import findings

pytestmark = pytest.mark.usefixtures("few_trees")


def find(page, node):
    page.fill("#find", node)
    page.keyboard.press("Enter")
    expect(page.locator("#node h2.big")).to_have_text(node)


def test_a_stream_opens_with_how_good_it_is_and_any_node_can_be_found(relax, page, monkeypatch):
    monkeypatch.setattr(findings, "EXPLAINED", 40)
    planted = Planted(ALIKE, nodes=300, share=0.2)
    days = [planted.task(degree=4, kb="k", id=f"day {k}") for k in range(3)]
    relax("report", write(*days))
    text, [score] = open_file(page), [s for s in relax("evaluate", "tasks.jsonl").lines if s["method"] == "auto"]
    opening = f"It got {score['accuracy']:.0%} of the labels right when those of {planted.known.sum()} known nodes"
    assert text.splitlines()[0] == page.title().removesuffix(" · relax") == "Labels for k"
    assert page.inner_text("#quality").startswith(opening)
    assert ("2 other tasks" in text, "Without past tasks" in text, "og odds" in text) == (True, True, False)
    assert (fits_a_phone(page), Path("relax.db").exists()) == (True, False)

    page.locator("table.prose a").first.click()
    neighbour = page.locator("#node .list li:has(a)").first
    name, said = neighbour.locator("a").inner_text(), neighbour.locator(".end").inner_text().split(",")[0].strip()
    assert page.locator("#node .reasons [aria-label=for]").count() > 0
    page.locator("#node .picture a").first.click()
    expect(page.locator("#node h2.big")).to_have_text(name)
    assert said in page.inner_text("#node .lead")

    # A known node comes last, so the file has no reasons for it; but it has its label and its links.
    known = next(edge["source"] for edge in days[-1]["edges"] if planted.known[edge["source"]])
    find(page, str(known))
    linked = {str(e["source"] + e["target"] - known) for e in days[-1]["edges"] if known in e.values()} - {str(known)}
    assert page.inner_text("#node .lead") == f"{planted.truth[known]}, known"
    assert set(page.locator("#node li a").all_inner_texts()) == linked


def test_a_ranking_names_its_label_and_is_scored_as_a_ranking(page):
    log, cases = made_log(0, days=5)
    alone = list(read_tasks(log, nodes=cases, rank="fraud", **DAILY | {"kb": None}))
    write_report(alone, horizon=2)
    [score] = (score for score in evaluate(alone, horizon=2) if score.method == "auto without memory")
    assert f"ranking, {score.hits_in_top / score.periods:.1f} on average" in open_file(page)
    write_report(read_tasks(log, nodes=cases, rank="fraud", **DAILY))
    text = open_file(page)
    assert re.match(r"Ranking by fraud for k\s+Of the first 20 nodes .* confirmed as fraud within", text)
    assert ("% sure" in text, "Average precision" in text, "Number 1" in text) == (False, True, True)
    write_report(read_tasks(log.drop("time"), nodes=cases.drop("known_from"), rank="fraud"))
    text = open_file(page)
    assert "10 known nodes were hidden" in text
    assert not re.search(r"\b(100|0)%", page.inner_text(".card:has-text('How far to trust it')"))


def test_forty_labels_are_all_listed_and_no_node_is_left_out(relax, page, monkeypatch):
    monkeypatch.setattr(findings, "EXPLAINED", 20)
    relax("report", write(Planted(np.eye(42) + 0.01, nodes=400, share=0.4).task(degree=3)))
    open_file(page)
    counts = page.locator(".card:has-text('Labels in this task') tbody td:nth-child(2)").all_inner_texts()
    assert (len(counts) > 40, sum(map(int, counts)), fits_a_phone(page)) == (True, 400, True)


@pytest.mark.parametrize("method", ["auto", "classic"])
def test_users_text_stays_text(relax, page, method):
    data = task("b=B", "b-y", labels=None, id=HOSTILE, kb=HOSTILE)
    data["nodes"].append({"id": "a", "label": HOSTILE})
    data["edges"].append({"source": "a", "target": HOSTILE})
    relax("report", write(data | {"id": "<b>first"}, data), "--method", method, "-o", "page.html")
    assert "It cannot be told how good this is" in open_file(page, "page.html")
    find(page, HOSTILE)
    assert (page.inner_text("#node .lead .label"), page.locator("img, b").count()) == (HOSTILE, 0)


def test_a_stored_knowledge_base_is_used_and_left_as_it_was(relax, page):
    relax("label", EXAMPLES / "services.jsonl")
    before = Path("relax.db").read_bytes()
    relax("report", write(task("", "ledger-audit", labels=None, kb="services")))
    assert "as the store has them today" in open_file(page)
    assert re.fullmatch("relax kb pin services (ledger|audit) payments", page.locator("code").first.inner_text())
    assert Path("relax.db").read_bytes() == before
