"""A knowledge base of rows with no time counts a row once, takes new descriptions, and erases an entity's rows."""

from pathlib import Path

import polars as pl
import pytest

from relax_core.errors import TaskConflict
from relax_core.jobs import blobs
from relax_core.knowledge.reading.graph import current_graph
from relax_core.knowledge.stored.keys import key_of
from relax_core.knowledge.stored.snapshot import read
from relax_core.task import arrays
from relax_core.task.task import TaskArrays
from relax_producer import KnowledgeBase, label, label_tasks, read_tasks
from shops import BANK, KNOWN, bank


def learned(cause, **keywords):
    """The knowledge base, the loans that it has not seen, and the related tables."""
    loans, tables = bank(cause)
    label_tasks(read_tasks(loans[:KNOWN], tables=tables, kb="k", **BANK, **keywords))
    return KnowledgeBase("k"), loans[KNOWN:].drop("label"), tables


def scored(rows, **keywords):
    return KnowledgeBase("k").score(rows, **keywords).drop("task")


def graph(store):
    return read(store, "k", current_graph).task


def value(store, node, name):
    task = graph(store)
    return next(each for each in task.columns.named if each.name == name).shown(task.ids.index_of(node))


def test_a_row_gets_its_first_answer_and_counts_once(store):
    kb, late, tables = learned("entity")
    first, edges = scored(late[:20], tables=tables), len(graph(store).edges)
    counts = kb.show("L612").nodes["L612"].counts
    kb.pin({"L605": "bad" if first["label"][5] == "good" else "good"})
    kb.use_model(kb.train().name)

    assert scored(late[5:6]).equals(first[5:6])
    assert scored(late[:20].reverse(), learn=False).equals(first.reverse())
    alone = scored(late[20:25], learn=False)
    assert scored(late[10:25]).equals(pl.concat([first[10:], alone]))
    assert scored(late[10:25]).equals(pl.concat([first[10:], alone]))
    assert scored(bank("entity")[0][:3].drop("label"))["known"].all()
    assert (len(graph(store).edges), graph(store).edges.weight.max()) == (edges + 5, 1)
    assert kb.show("L612").nodes["L612"].counts == counts

    again = label_tasks(read_tasks(late[4:6], rows=True, kb="k", store=store))
    assert again["label"].to_list() == [first["label"][4], kb.get("L605")[0].pin]
    assert kb.check().ok


def test_other_content_is_refused_and_a_label_is_no_content():
    kb, late, _ = learned("entity")
    scored(late[:5])
    for changed in (pl.col("amount") + 1, pl.col("account") + 1, pl.lit(None).alias("account")):
        with pytest.raises(TaskConflict, match="'L602' already names a row with other content"):
            scored(pl.concat([late[:2], late[2:3].with_columns(changed), late[7:9]]))
    scored(late[2:3].with_columns(label=pl.lit("bad")))
    assert kb.get("L602")[0].known == "bad"

    kb.score({"nodes": [{"id": "L610", "label": "good"}]})
    assert scored(late[10:11])["label"].to_list() == ["good"]


def test_with_the_roles_named_again_a_column_is_read_as_in_training(store):
    loans, _ = bank("entity")
    loans = loans.with_columns(day=pl.format("{}/03/2026", pl.int_range(pl.len()) % 27 + 1))
    label_tasks(read_tasks(loans[:KNOWN], rows=True, link="account", kb="k"))
    label_tasks(read_tasks(loans[624:625].drop("label"), rows=True, link="account", kb="k", store=store))
    assert value(store, "L624", "day") == "2026-03-04"


def test_a_ranking_keeps_its_order():
    _, late, _ = learned("entity", rank="bad")
    first = scored(late[:20])
    both = scored(late[:30])
    assert both["p_bad"].is_sorted(descending=True)
    assert both.filter(pl.col("node").is_in(first["node"].to_list())).equals(first)


def test_a_new_description_takes_the_place_of_the_old(store):
    kb, late, tables = learned("description")
    golden = tables["accounts"].filter(pl.col("plan") == "gold", pl.col("account") >= 300)
    rows = late.join(golden.select("account"), on="account", maintain_order="left")
    basic, node = golden.with_columns(plan=pl.lit("basic")), f"account:{rows['account'][0]}"
    orders = value(store, node, "orders.count")

    before = scored(rows, learn=False)
    assert (scored(rows, tables={"accounts": golden}, learn=False)["p_bad"] - before["p_bad"]).abs().max() < 0.01
    after = scored(rows[1:], tables={"accounts": basic}, learn=False)
    assert (before["p_bad"].mean() > 0.8, after["p_bad"].mean() < 0.3) == (True, True)

    # It lasts, and a few more children do not stand for all.
    scored(rows[:1], tables={"accounts": basic, "orders": tables["orders"][::4]})
    assert (value(store, node, "accounts.plan by account"), value(store, node, "orders.count")) == ("basic", orders)
    assert scored(rows[:1].with_columns(id=pl.lit("next")))["label"].to_list() == ["good"]
    assert kb.check().ok


def test_an_erased_entity_takes_its_rows_along(store):
    (loans, tables), kb = bank("entity"), KnowledgeBase("k")
    loans = loans.with_columns(id=pl.format("{}-of-{}-", "id", "account"))

    def learning(rows):
        return label_tasks(read_tasks(rows, tables=tables, kb="k", **BANK))

    learning(loans[:KNOWN])
    kb.score(loans[KNOWN:].drop("label"))
    own = loans.filter(pl.col("account") == 3)["id"].to_list()
    kb.score({"nodes": [{"id": own[-1], "label": "bad"}]})
    kb.pin({own[0]: "good"})
    district, size = f"district:{tables['accounts']['district'][3]}", len(graph(store).ids)
    assert value(store, district, "accounts.count by district")

    assert kb.erase("account:3") == 3
    assert not any(found.seen for found in kb.get("account:3", *own))
    assert len(graph(store).ids) == size - len(own) - 1
    assert value(store, district, "accounts.count by district") is None
    assert kb.check().ok
    stored = b"".join(path.read_bytes() for path in Path().glob("relax.db*"))
    assert not any(mark in stored for mark in (b"-of-3-", key_of(own[1]).to_bytes(8, "little", signed=True)))

    # Its rows stay out for good, and it comes back only with a new one.
    assert len(learning(loans[1:])) == len(loans[1:].filter(pl.col("account") != 3))
    assert not any(found.seen for found in kb.get("account:3", *own))
    kb.score({"rows": [{"id": "new", "account": 3, "amount": 0.5}]})
    assert [found.seen for found in kb.get("account:3", "new", own[0])] == [True, True, False]


def orders(**keys):
    rows = [{"id": 100 + k, "card": 100 + k // 2, "items": 100 + k, "label": "ab"[k % 2]} for k in range(6)]
    return {"rows": rows, "tables": {"lines": [{"order": 100, "price": 3}]}, "link": ["card", "id=order"], **keys}


def test_an_erased_row_takes_its_children_and_leaves_equal_numbers(store):
    label(orders(kb="k"))
    KnowledgeBase("k").erase("100")
    KnowledgeBase("k").erase("card:102")
    assert graph(store).ids.to_list() == [
        *("101", "102", "103", "card:100", "card:101"),
        *("order:101", "order:102", "order:103"),
    ]
    assert value(store, "102", "items") == "102"


def test_a_waiting_job_loses_them_too():
    [task] = read_tasks(orders())
    blob, _ = blobs.without({}, task.to_bytes(), "card:100")
    blob, _ = blobs.without_rows({}, blob, arrays.text_column(["105", "order:105"]))
    assert [node.id for node in label(TaskArrays.from_bytes(blob)).nodes] == ["102", "103", "104"]
