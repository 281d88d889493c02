"""Two reviewers at once, each in a browser of their own, on both stores."""

import threading
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import Error, expect

from browser import HOSTILE, fits_a_phone, follow, press
from builders import replayed, task
from relax_core.settings import Settings
from relax_producer import KnowledgeBase, label
from relax_producer.web.server import listening

expect.set_options(timeout=60_000)
TOKENS = "ana:review:first,bo:review:second,cy:read:third"
WRITES = "**/api/kbs/k/verdicts"


@pytest.fixture
def kb():
    label(task("a=A b=B", "a-u b-v a-w b-x a-y b-z", kb="k"))
    return KnowledgeBase("k")


@pytest.fixture
def sign_in(chromium):
    with ExitStack() as stack:
        faults = []

        def opened(secret):
            credentials = secret and {"username": "me", "password": secret}
            page = stack.enter_context(chromium.new_context(http_credentials=credentials)).new_page()
            page.on("pageerror", faults.append)
            return page

        yield opened
        assert faults == []


@contextmanager
def served(port=0):
    with listening(Settings.load(tokens=TOKENS), "127.0.0.1", port) as server:
        (thread := threading.Thread(target=server.serve_until_stopped)).start()
        try:
            yield server.address
        finally:
            server.stop()
            thread.join()


def visit(page, url):
    page.goto(url)
    return page.inner_text("article h2, article h1")


def acts(kb):
    return [(each.by, each.id, each.label) for each in reversed(kb.log())]


def lose_the_answer(route):
    route.fetch()
    route.abort()


def test_no_verdict_is_lost_or_hidden_through_conflicts_undo_a_lost_answer_and_a_restart(store, kb, sign_in):
    ana, bo, nodes = sign_in("first"), sign_in("second"), kb.queue().nodes
    first, second, third, fourth, fifth, _ = (each.id for each in nodes)
    same = {each.id: each.label for each in nodes}
    other = {node: "A" if label_ == "B" else "B" for node, label_ in same.items()}
    with served() as elsewhere:
        with served() as url:
            assert [visit(ana, f"{url}/kbs/k/queue"), visit(bo, f"{elsewhere}/kbs/k/queue")] == [first, second]

            # A conflict
            visit(bo, f"{elsewhere}/kbs/k/queue?at={first}")
            assert "Another reviewer has this node" in bo.inner_text("article")
            ana.fill("#why", HOSTILE)
            ana.keyboard.press("Enter")
            assert (press(ana, "y"), press(bo, "n")) == (second, first)
            assert "not stored: ana has pinned" in bo.inner_text("#alert")
            assert (HOSTILE in bo.inner_text("#last-verdict"), replayed(kb)) == (True, {first: same[first]})
            assert (kb.log()[0].shown_label, kb.log()[0].shown_score) == (nodes[0].label, nodes[0].confidence)

            # Bo overrules it knowingly. Ana's Undo leaves that alone, and Bo's brings hers back.
            assert bo.locator("[data-key=n]").count() == 0
            assert press(bo, "1" if other[first] == "A" else "2") == third
            expect(ana.get_by_role("button", name=f"Undo {first}")).to_be_enabled()
            assert (press(ana, "u"), replayed(kb)) == (first, {first: other[first]})
            assert "Not undone: bo has pinned" in ana.inner_text("#alert")
            assert (press(bo, "u"), replayed(kb)) == (first, {first: same[first]})
            assert "restores verdict 1 by ana" in bo.inner_text("#last-verdict")

            # The page itself repeats a verdict whose answer was lost.
            assert press(ana, "s") == second
            ana.route(WRITES, lose_the_answer, times=1)
            assert (press(ana, "y"), ana.is_hidden("#alert"), press(bo, "s")) == (third, True, fourth)
            ana.route(WRITES, lose_the_answer, times=1)
            # This one is stored, and its server goes before any answer arrives.
            ana.route(WRITES, lambda route: route.abort() if kb.log(third) else route.fallback())
            ana.keyboard.press("n")
            expect(ana.get_by_role("alert")).to_contain_text(f"not known whether the verdict on {third} was stored")
            ana.unroute(WRITES)
        with served(int(url.rpartition(":")[2])):
            assert [press(ana, "n"), press(ana, "u"), press(ana, "u")] == [fifth, third, second]
        press(bo, "y")
    assert acts(kb) == [
        ("ana", first, same[first]),
        ("bo", first, other[first]),
        ("bo", first, same[first]),
        ("ana", second, same[second]),
        ("ana", third, other[third]),
        ("ana", third, None),
        ("ana", second, None),
        ("bo", fourth, same[fourth]),
    ]
    assert replayed(kb) == {first: same[first], fourth: same[fourth]}


def test_with_no_token_browsers_get_different_nodes_and_a_double_press_counts_once(kb, serve, sign_in):
    url, one, two = f"{serve().base_url}/kbs/k/queue", sign_in(None), sign_in(None)
    first, second, third = (each.id for each in kb.queue(3).nodes)
    assert [visit(one, url), visit(two, url), visit(one, url)] == [first, second, first]
    again = "document.body.dispatchEvent(new KeyboardEvent('keydown', {key: 'y', bubbles: true}))"
    one.add_init_script(f"addEventListener('DOMContentLoaded', () => {again})")
    assert (press(one, "y"), [each[:2] for each in acts(kb)]) == (third, [("someone (no token)", first)])


def test_a_reader_is_told_why_there_are_no_buttons_lists_all_verdicts_and_signs_out(kb, serve, sign_in):
    kb.pin({f"n{k}": "A" for k in range(120)}, by="ana")
    kb.decide("x", "A", by=HOSTILE, why=HOSTILE)
    url, page = serve(tokens=TOKENS).base_url, sign_in(None)
    shown = visit(page, f"{url.copy_with(username='me', password='third')}/kbs/k/queue")
    assert ("may only read" in page.inner_text("article"), kb.hand_out("ana").node) == (True, shown)
    page.goto(f"{url}/kbs/k/verdicts")
    rows = page.locator("tbody tr")
    assert (rows.count(), fits_a_phone(page)) == (100, True)
    for name, count in (("Older verdicts", 21), ("ana", 100), ("n119", 1), ("Show all", 100), (HOSTILE, 1)):
        follow(page.get_by_role("link", name=name, exact=True).first)
        expect(rows).to_have_count(count)
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("You are signed out")
    try:
        status = page.goto(f"{url}/kbs/k/verdicts").status
    except Error as error:  # A browser with no window cannot ask for the password.
        status = 401 if "AUTH" in error.message else error
    assert status == 401
