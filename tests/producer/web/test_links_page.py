"""All of a node's links or an entity's rows, and the search that leads to them."""

import polars as pl
import pytest
from playwright.sync_api import expect

from browser import HOSTILE, broken_words, fits_a_phone, follow
from builders import EXAMPLES, task
from relax_core.errors import NotFound
from relax_core.explain.review import all_links
from relax_producer import KnowledgeBase, label

KNOWN = [{"id": "n0", "label": "A"}, {"id": "n1", "label": "B"}]


def every_link(kb, node, most):
    found, offset = [], 0
    while offset is not None:
        page = kb.links(node, offset=offset, most=most)
        found, offset = found + page.links, page.next
    assert len(found) == page.total
    return found


def test_every_payment_is_listed_newest_first_with_its_direction(store, serve, page):
    payments = [
        (f"2026-05-{1 + k * 7 % 30:02} {k // 30:02}:30", "out" if k % 3 else "in", f"n{k % 20}", str(k % 9 + 0.5))
        for k in range(70)
    ]
    edges = [
        {"source": HOSTILE if way == "out" else other, "target": other if way == "out" else HOSTILE}
        | {"paid": time, "amount": float(amount)}
        for time, way, other, amount in payments
    ]
    label({"kb": "k", "nodes": KNOWN, "edges": edges})
    links = every_link(kb := KnowledgeBase("k"), HOSTILE, 16)
    listed = [(f"{each.time:%Y-%m-%d %H:%M}", each.direction, each.id, each.columns["amount"]) for each in links]
    assert listed == sorted(payments, reverse=True)
    assert {(each.id, each.label, each.known) for each in links} == {
        (node.id, node.label, node.id in ("n0", "n1")) for node in kb.get(*(f"n{k}" for k in range(20)))
    }
    http = serve()
    twin = http.get("/api/kbs/k/links/-", params={"id": HOSTILE, "offset": 60}).json()
    assert (twin["links"], twin["next"]) == ([each.model_dump(mode="json") for each in links[60:]], None)
    page.goto(f"{http.base_url}/kbs/k/nodes/n0")
    follow(page.locator(".list a").first)
    follow(page.get_by_role("link", name="All its links"))
    follow(page.get_by_role("link", name="Older"))
    expect(page.locator("#count")).to_have_text("51 to 70 of 70 links, the newest first.")
    assert page.locator("tbody th").all_inner_texts() == [each.id for each in links[50:]]
    assert (page.locator("img").count(), fits_a_phone(page)) == (0, True)


def test_small_tasks_come_first_and_past_ones_last(store, monkeypatch):
    def day(number, *pairs):
        edges = [{"source": source, "target": target} for source, target in pairs]
        label({"kb": "k", "time": f"2026-05-0{number}", "nodes": KNOWN, "edges": edges})

    day(1, ("gone", "n0"), ("old", "x"), ("x", "n0"), ("x", "twice"), ("twice", "x"))
    kb, ring = KnowledgeBase("k"), [(f"n{k}", f"n{k + 1}") for k in range(600)]
    day(2, ("x", "n0"), ("n0", "x"), ("n1", "x"), ("x", "n2"), *ring)
    day(3, ("x", "late"))
    day(4, ("x", "n2"))
    assert [(each.id, each.direction, each.time and each.time.day, each.past) for each in every_link(kb, "x", 2)] == [
        ("n2", "out", 4, False),
        ("late", "out", 3, False),
        ("n0", "both", 2, False),
        ("n1", "in", 2, False),
        ("n0", "out", 1, True),
        ("old", "in", 1, True),
        ("twice", "both", 1, True),
    ]
    assert [(each.id, each.direction) for each in kb.links("old").links] == [("x", "out")]
    before = kb.links("x")
    kb.erase("gone")
    assert kb.links("x") == before
    monkeypatch.setattr(all_links, "_MOST_READ", 0)
    assert {(each.id, each.time) for each in every_link(kb, "x", 3)[4:]} == {("old", None), ("twice", None)}
    assert [each.id for each in kb.links("old").links] == ["x"]
    with pytest.raises(NotFound):
        kb.links("nobody")


def test_an_entity_lists_all_its_rows_and_is_found_without_its_kind(relax, serve, page):
    rows = pl.read_csv(EXAMPLES / "shop/payments.csv", infer_schema=False).tail(3000)
    (rows := rows.with_columns(terminal="G-0" + pl.col("terminal"))).write_csv("payments.csv")
    flags = ["--rows", "--link=card", "--link=terminal", "--time-column=time", "--label-column=chargeback"]
    relax("label", "payments.csv", *flags, "--delay=7d", "--table", EXAMPLES / "shop/cards.csv", "--kb=k")
    kb, card = KnowledgeBase("k"), rows["card"][0]
    *paid, described = every_link(kb, f"card:{card}", 7)
    own = rows.filter(card=card).sort("time", "id", descending=True)
    assert [(each.id, each.relation, each.entities["terminal"], each.label) for each in paid] == [
        (id, "card", f"terminal:{terminal}", kb.seen(id).label) for id, terminal in own.select("id", "terminal").rows()
    ]
    assert kb.links(f"card:{card}").related == 1
    assert (described.id, described.table, [*described.columns]) == (None, "cards", ["country", "days_open"])
    assert [each.id for each in kb.links(paid[0].id).links] == [f"card:{card}", paid[0].entities["terminal"]]

    assert "Did you mean 'terminal:G-01'?" in relax("kb", "get", "k", "G-01").err
    assert "Did you mean 'terminal:G-01'?" in relax("kb", "get", "k", "G-01", "--reasons", status=2).err
    page.goto(f"{serve().base_url}/kbs/k/nodes/G-01")
    assert "404" in page.faults.pop()
    follow(page.locator("main li a").first)
    follow(page.get_by_role("link", name="All its rows"))
    expect(page.locator("#count")).to_contain_text(f"of {len(rows.filter(terminal='G-01'))} rows")
    assert fits_a_phone(page)


def test_search_ignores_accents_and_opens_only_the_exact_id(serve, page):
    label(task("Bob=A José=B", "Bob-bobby José-Ann", kb="k"))
    page.goto(f"{serve().base_url}/kbs/k")
    for typed, listed in (("jose", ["José"]), ("bob", ["Bob", "bobby"]), ("ÁNN", ["Ann"])):
        page.fill("[name=q]", typed)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.locator("main li a")).to_have_text(listed)


def test_a_phone_breaks_no_label_or_date_and_a_label_with_no_node_is_listed(serve, page):
    labels = ["infrastructure", "authentication", "customer-facing"]
    label(task("a=infrastructure b=authentication", "a-x a-y b-z", labels=labels, kb="k", id="2026-05-04"))
    base = serve().base_url
    for path in ("/nodes/x", "/links/x", "/search?q=", "/queue", ""):
        page.goto(f"{base}/kbs/k{path}")
        assert (broken_words(page), fits_a_phone(page)) == ([], True), path
    assert page.inner_text("tr:has-text('customer-facing') td") == "0"


def test_a_date_in_a_reason_is_kept_on_one_line(serve, page):
    label(task("a=A b=B", "a-x b-y", kb="k", id="2026-05-04"))
    label(task("a=A b=B", "a-z b-y", kb="k", id="2026-05-05"))
    page.goto(f"{serve().base_url}/kbs/k/nodes/x")
    expect(page.locator(".reasons").get_by_text("2026-05-04.", exact=True)).to_have_css("white-space", "nowrap")
