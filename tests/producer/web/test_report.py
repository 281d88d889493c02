"""The offline report in a browser."""

import base64
import gzip
import json
import re
from contextlib import nullcontext
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from browser import HOSTILE, broken_words, fits_a_phone, open_file
from builders import EXAMPLES, task, write
from graphs import ALIKE, Planted
from logs import DAILY, made_log
from relax_producer import evaluate, read_tasks, write_report
from relax_producer.web.report import findings
from relax_producer.web.report import page as report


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


def held(name="report.html"):
    """The ids that a report can show, and those that it links to."""
    text = Path(name).read_text()
    nodes = json.loads(gzip.decompress(base64.b64decode(re.search('<script id="nodes"[^>]*>([^<]*)', text)[1])))
    linked = set(map(unquote, re.findall('href="#node=([^"]*)"', text + "".join(nodes["cards"]))))
    return nodes["ids"], linked | {nodes["ids"][at] for each in nodes["neighbours"] for at in each}


@pytest.fixture
def unmeasured(monkeypatch):
    """Measuring the quality solves every task several times over, so it gets a tiny one."""
    [tiny], measure = read_tasks(task("a=A b=B", "a-x b-y")), report.quality
    monkeypatch.setattr(report, "in_second_process", nullcontext)
    monkeypatch.setattr(report, "quality", lambda tasks, shown, *more: measure([tiny], tiny, *more))


def test_every_node_of_the_week_is_found_and_no_link_leads_nowhere(relax, page, unmeasured):
    week, nodes = EXAMPLES / "week.csv", [EXAMPLES / f"week_{name}.csv" for name in ("owners", "services")]
    relax("report", week, *(f"--nodes={each}" for each in nodes), "--task-column=day", "--kb=week")
    (ids, linked), edges = held(), pl.read_csv(week)
    assert (sorted(ids), linked - set(ids)) == (sorted({*edges["source"], *edges["target"]}), set())
    last = edges.filter(pl.col("day") == pl.col("day").max())
    gone = min(linked - {*last["source"], *last["target"]})
    open_file(page)
    find(page, gone)
    day = edges.filter((pl.col("source") == gone) | (pl.col("target") == gone))["day"].max()
    assert page.inner_text("#node .lead").endswith(f"in the task {day}")
    assert broken_words(page) == []


def test_links_to_stored_nodes_and_to_those_past_the_limit_lead_somewhere(relax, monkeypatch, unmeasured):
    for name in ("findings", "page"):
        monkeypatch.setattr(f"relax_producer.web.report.{name}.SEARCHED", 1)
    monkeypatch.setattr(findings, "EXPLAINED", 1)
    relax("label", write(task("a=A b=B", "a-x b-y", kb="k")))
    relax("report", write(task("c=A d=B", "c-x d-x", kb="k")))
    ids, linked = held()
    assert set(ids) == linked == {"x", "a", "c", "d"}


def test_enter_opens_only_the_exact_id_and_back_keeps_the_place(relax, page, unmeasured):
    chain = " ".join(f"n{k}-n{k + 1}" for k in range(12))
    relax("report", write(task("Bob=A José=B", f"Bob-n0 José-n12 {chain}", labels=["A", "B", "unused"])))
    open_file(page)
    assert page.inner_text(".card:has-text('Labels in this task') tr:has-text('unused') td") == "0"
    for typed, listed in (("bob", "Bob"), ("jose", "José")):
        page.fill("#find", typed)
        page.keyboard.press("Enter")
        expect(page.locator("#status")).to_have_text(f"No id is exactly “{typed}”. 1 found.")
        assert (page.inner_text("#found a"), page.is_hidden("#node")) == (listed, True)
    for _ in range(2):  # From the page with no node open, and then with one.
        (link := page.locator("table.prose a").last).scroll_into_view_if_needed()
        place = link.bounding_box()["y"]
        link.click()
        expect(page.locator("#node h2.big")).to_have_text(link.inner_text())
        page.go_back()
        expect(link).to_be_focused()
        assert link.bounding_box()["y"] == place
        find(page, "Bob")
