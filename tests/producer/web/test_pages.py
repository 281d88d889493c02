"""The served pages in a browser, on both stores."""

from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from python_calamine import CalamineWorkbook

from browser import HOSTILE, fits_a_phone, follow, press
from builders import EXAMPLES, replayed, task
from graphs import Planted
from logs import DAILY, made_log
from relax_producer import KnowledgeBase, label, label_tasks, read_tasks

expect.set_options(timeout=60_000)


@pytest.fixture
def visit(store, serve, page):
    base = str(serve().base_url)
    return lambda path: page.goto(base + path)


def test_reviewing_by_keyboard(visit, page):
    label_tasks(read_tasks(EXAMPLES / "services.jsonl"))
    kb = KnowledgeBase("services")
    first, second, third, fourth = kb.queue(4).nodes
    visit("/")
    follow(page.get_by_role("link", name="Review services"))
    expect(page.locator("article h2")).to_have_text(first.id)
    assert (press(page, "y"), replayed(kb)) == (second.id, {first.id: first.label})
    other = "accounts" if second.label != "accounts" else "payments"
    assert (press(page, "1" if other == "accounts" else "2"), replayed(kb)[second.id]) == (third.id, other)
    assert (press(page, "s"), len(replayed(kb))) == (fourth.id, 2)
    assert [press(page, "u"), press(page, "u"), replayed(kb)] == [third.id, second.id, {first.id: first.label}]
    press(page, "y")
    kb.pin({second.id: other})
    assert (press(page, "u"), replayed(kb)[second.id], "Not undone" in page.inner_text("#alert")) == (
        second.id,
        other,
        True,
    )
    assert "409" in page.faults.pop()
    kb.unpin(second.id)
    page.reload()
    assert "1 new pin" in page.inner_text("main")
    assert fits_a_phone(page)
    assert (press(page, "l"), kb.queue().stale) == (kb.queue().nodes[0].id, False)
    while "Nothing is left" not in press(page, "y"):
        pass
    assert len(replayed(kb)) == 9


def test_a_page_is_not_seen_until_its_keys_work(serve, page):
    label(task("a=A b=B", "a-x b-y", kb="k"))
    held = []
    page.route("**/verdicts.js", lambda route: held.append(route) if not held else route.continue_())
    page.goto(f"{serve().base_url}/kbs/k/queue", wait_until="commit")
    first = page.inner_text("article h2")
    page.wait_for_selector("#status", state="attached")
    page.keyboard.press("y")
    expect(page.locator("main")).to_have_css("opacity", "0")
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()
    expect(page.locator("main")).to_have_css("opacity", "1")
    with page.expect_navigation():
        page.keyboard.press("n")
    assert [each.id for each in KnowledgeBase("k").log()] == [first]


def test_a_ranking_is_confirmed_or_cleared_and_shows_no_probability(visit, page):
    log, cases = made_log(0, days=3)
    label_tasks(read_tasks(log, nodes=cases, rank="fraud", **DAILY))
    first, second = KnowledgeBase("k").queue(2).nodes
    visit("/kbs/k/queue")
    assert "in the ranking by fraud" in " ".join(page.inner_text("article .lead").split())
    assert "sure" not in page.inner_text("main")
    for key in "ynl":
        press(page, key)
    assert replayed(KnowledgeBase("k")) == {first.id: "fraud", second.id: "not fraud"}
    assert "Number 1 of" in page.inner_text("article .lead")
    visit(f"/kbs/k/nodes/{second.id}")
    assert ("Confirm fraud" in page.inner_text("[data-key=y]"), page.locator("[data-key=n]").count()) == (True, 0)


def test_a_verdict_that_was_not_stored_keeps_the_page_where_it_is(visit, page):
    label(task("a=A b=B", "a-x b-y", kb="k"))
    visit("/kbs/k/queue")
    shown = page.inner_text("article h2")
    KnowledgeBase("k").drop()
    page.keyboard.press("y")
    expect(page.get_by_role("alert")).to_contain_text("no knowledge base 'k'")
    assert (page.inner_text("article h2"), "404" in page.faults.pop()) == (shown, True)


@pytest.mark.parametrize("name", [HOSTILE, ".."])
def test_a_node_is_found_followed_and_pinned_whatever_its_text(visit, page, name):
    nodes = [{"id": "a", "label": HOSTILE}, {"id": "b", "label": "B"}]
    label({"id": HOSTILE, "kb": name, "nodes": nodes, "edges": [{"source": "a", "target": name}]})
    visit("/")
    follow(page.get_by_role("link", name=name, exact=True))
    with page.expect_download() as download:
        page.get_by_role("link", name="Labels as xlsx").click()
    download.value.save_as("labels.xlsx")
    assert [name, HOSTILE] in [
        row[:2]
        for row in CalamineWorkbook.from_path("labels.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()
    ]
    page.keyboard.press("/")
    page.keyboard.type("a")
    assert press(page, "Enter") == "a"
    follow(page.locator(".picture a"))
    expect(page.locator("h1")).to_have_text(name)
    assert (page.inner_text(".lead .label"), page.locator("img").count()) == (HOSTILE, 0)
    press(page, "n")
    assert (KnowledgeBase(name).seen(name).pin, "Pinned as" in page.inner_text(".lead")) == ("B", True)
    press(page, "1")
    press(page, "u")
    assert KnowledgeBase(name).seen(name).pin == "B"
    press(page, "u")
    assert replayed(KnowledgeBase(name)) == {}


def test_forty_labels_are_all_counted_and_can_all_be_chosen_on_a_phone(visit, page):
    label(Planted(np.eye(42) + 0.01, nodes=500, share=0.4).task(kb="k"))
    node = KnowledgeBase("k").queue(1).nodes[0].id
    visit("/kbs/k")
    assert sum(map(int, page.locator(".card:has-text('Labels today') tbody td:nth-child(2)").all_inner_texts())) == 500
    for path in ("/kbs/k", "/kbs/k/search?q=", f"/kbs/k/nodes/{node}", "/kbs/k/queue"):
        visit(path)
        assert fits_a_phone(page), path
    page.keyboard.press("o")
    page.select_option("#other-label", label="41")
    press(page, "Enter")
    follow(page.get_by_role("link", name="k", exact=True))
    with page.expect_download() as download:
        page.get_by_role("link", name="Labels as CSV").click()
    assert f"\n{node},41,1.0," in Path(download.value.path()).read_text()


def test_an_empty_store_says_what_to_do_and_a_failed_job_is_retried(store, serve, page):
    http = serve()
    page.goto(f"{http.base_url}/")
    assert f"{http.base_url}/api/jobs" in page.inner_text("pre")
    http.post("/api/jobs?wait=100", json=task("a=A", "a-x", labels=None, kb="k", id=HOSTILE))
    follow(page.get_by_role("link", name="Jobs"))
    expect(page.locator("tbody tr")).to_contain_text("two labels or more")
    assert fits_a_phone(page)
    label(task("a=A b=B", kb="k"))
    follow(page.get_by_role("button", name="Retry"))
    assert http.get("/api/jobs/-", params={"id": HOSTILE, "wait": 100}).json()["state"] == "done"


def test_with_a_token_the_pages_work_and_another_site_gets_nothing(serve, chromium):
    label(task("a=A b=B", "a-x b-y", kb="k"))
    url, elsewhere = serve(token="secret").base_url, serve(store="other.db").base_url
    with chromium.new_context(http_credentials={"username": "me", "password": "secret"}) as context:
        page = context.new_page()
        page.goto(f"{url}/kbs/k/queue")
        press(page, "y")
        assert len(replayed(KnowledgeBase("k"))) == 1
        page.route(f"{elsewhere}/", lambda route: route.fulfill(body="another site"))
        page.goto(f"{elsewhere}/")
        tried = "url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'}).catch(() => {})"
        page.evaluate(tried, f"{url}/api/kbs/k/label-again")
        page.goto(f"{url}/api/jobs/(label again)")
        assert "There is no job" in page.content()
