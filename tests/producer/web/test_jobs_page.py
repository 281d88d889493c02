"""The pages about jobs and errors, and the first page of an empty store, in a browser."""

import shlex

import pytest
from playwright.sync_api import expect

from browser import fits_a_phone, follow
from builders import task
from relax_core.errors import StoreUnavailable
from relax_producer import KnowledgeBase, label
from relax_producer.api.client import BaseClient
from stepping import Stepper

expect.set_options(timeout=60_000)


@pytest.fixture
def idle(on_redis, serve, page):
    """The address of a server with no worker. The page's clock runs, and can be put forward."""
    page.clock.install()
    return str(serve(working=False).base_url)


def refreshed(page):
    with page.expect_response(lambda answer: answer.request.resource_type == "fetch"):
        page.clock.run_for(10_000)


def test_waiting_jobs_are_listed_and_cancelled_and_a_dismissed_one_keeps_its_reason(idle, page):
    worker = Stepper()
    for number in range(23):
        worker.submit(number)
    worker.ledger.update(worker.claim().claim, "fail", "no luck")
    worker.finish(worker.claim())
    worker.ledger.sweep("elsewhere:1 (other)")
    page.goto(f"{idle}/jobs")
    assert ("No worker serves the queue “default”" in page.inner_text("main"), fits_a_phone(page)) == (True, True)
    follow(page.get_by_role("link", name="Next"))
    expect(page.locator("#waiting .prose b")).to_have_text(["t22"])
    for button in ("Cancel t22", "Dismiss t0"):
        with page.expect_navigation():
            page.get_by_role("button", name=button).click()
    outcomes = ["It was dismissed after it had failed: no luck", "Cancelled", "Done"]
    expect(page.locator("#ended tbody td:nth-child(2)")).to_have_text(outcomes)
    with page.expect_download():
        page.get_by_role("link", name="Result as CSV").click()
    listed = page.request.get(f"{idle}/api/job-list?stage=ended&limit=2").json()
    assert ([job["id"] for job in listed["jobs"]], listed["next"]) == (["t0", "t22"], 2)


def test_the_page_stays_fresh_after_a_click_and_keeps_the_keyboards_place(idle, page):
    worker = Stepper()
    for number in range(3):
        worker.submit(number)
    page.goto(f"{idle}/jobs")
    page.click("h1")
    page.get_by_role("button", name="Cancel t1").focus()
    worker.ledger.cancel("t0", "k")
    refreshed(page)
    expect(page.locator("#ended b")).to_have_text(["t0"])
    expect(page.get_by_role("button", name="Cancel t1")).to_be_focused()


def test_the_page_says_that_the_store_is_away_and_recovers_by_itself(idle, page, monkeypatch):
    def away(_):
        raise StoreUnavailable("Redis is away.")

    page.goto(f"{idle}/jobs")
    with monkeypatch.context() as outage:
        outage.setattr(BaseClient, "overview", away)
        refreshed(page)
        expect(page.locator("#outdated")).to_contain_text("Redis is away.")
        page.reload()
        expect(page.locator("h1")).to_have_text("The store cannot be used just now")
    page.clock.run_for(3000)
    expect(page.locator("h1")).to_have_text("Jobs")
    page.faults = [fault for fault in page.faults if "503" not in fault]


def test_the_commands_of_an_empty_store_reach_it(serve, chromium, relax, tmp_path):
    url = serve(token="secret", store=str(tmp_path / "my store.db")).base_url
    with chromium.new_context(http_credentials={"username": "me", "password": "secret"}) as context:
        (page := context.new_page()).goto(f"{url}/")
        curl, command = page.locator("pre").all_inner_texts()
        assert ("Bearer $RELAX_TOKEN" in curl, "secret" in page.content()) == (True, False)
        (tmp_path / "edges.csv").write_text("source,target\na,x\nb,y\n")
        (tmp_path / "labels.csv").write_text("id,label\na,A\nb,B\n")
        relax(*shlex.split(command)[1:])
        page.reload()
        expect(page.get_by_role("link", name="Review mine")).to_be_visible()


def test_the_api_has_a_page_and_a_failed_download_is_one(serve, page):
    label(task("a=A b=B", "a-x b-y", kb="k"))
    http = serve()
    page.goto(f"{http.base_url}/api")
    assert ("POST /api/jobs" in page.inner_text("main"), fits_a_phone(page)) == (True, True)
    page.goto(f"{http.base_url}/kbs/k")
    KnowledgeBase("k").drop()
    follow(page.get_by_role("link", name="Labels as CSV"))
    expect(page.locator("h1")).to_have_text("Not found")
    assert ("404" in page.faults.pop(), page.inner_text("main code")) == (True, "relax kb list")
    assert "no knowledge base" in http.get("/api/kbs/k/labels", headers={"Accept": "text/html, */*"}).json()["detail"]


def test_the_page_asks_no_more_once_the_reader_has_signed_out(serve, chromium):
    url = serve(token="secret").base_url
    with chromium.new_context() as context:
        (page := context.new_page()).clock.install()
        page.goto(f"{url.copy_with(username='me', password='secret')}/jobs")
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("You are signed out")
        page.evaluate("() => { window.asked = 0; window.fetch = () => { asked++; return Promise.reject(); }; }")
        page.clock.run_for(30_000)
        assert page.evaluate("asked") == 0
