"""Rows with no time are one graph, in which a label may depend on an entity or on a table two steps away."""

import polars as pl
import pytest

from builders import learn, task
from relax_producer import InputError, KnowledgeBase, label, label_tasks, read_tasks
from shops import BANK, KNOWN, LOANS, bank


def accuracy(table, loans):
    assert table["node"].to_list() == loans["id"].to_list()
    return (table["label"] == loans["label"])[-(LOANS - KNOWN) :].mean()


@pytest.mark.parametrize("cause", ["entity", "description", "children", "two steps"])
def test_it_finds_the_cause_and_so_does_its_model(cause):
    loans, tables = bank(cause)
    late = loans[KNOWN:]
    given = loans.with_columns(label=pl.when(pl.int_range(LOANS) < KNOWN).then("label"))
    assert accuracy(label_tasks(read_tasks(given, tables=tables, **BANK)), loans) > 0.9

    old = {name: table.filter(pl.col("account") < 300) for name, table in tables.items() if name != "districts"}
    label_tasks(read_tasks(loans[:KNOWN], tables=tables | old, kb="k", **BANK))
    # The model also leans on each district's summary of its accounts' plans, which does not yet have the new accounts.
    least = 0.8 if cause == "description" else 0.9
    assert accuracy(KnowledgeBase("k").score(late.drop("label"), tables=tables), late) > least


def test_the_graph():
    rows = [{"id": "p2", "payer": 1, "payee": 2, "label": "x"}, {"id": "p1", "payer": 2, "label": "y"}]
    users = [{"user": 1, "age": 30, "town": "A"}, {"user": 2, "age": 50, "town": "A"}, {"user": 3, "age": 10}]
    tables = {"users": users, "towns": [{"town": "A", "size": 7}]}
    [found] = read_tasks({"rows": rows, "tables": tables}, link=["payer=user", "payee=user", "user", "town"])
    ids, edges = found.ids.to_list(), found.edges
    assert ids == ["p1", "p2", "town:A", "user:1", "user:2", "user:3"]
    assert {
        (ids[a], ids[b], found.relations[r - 1])
        for a, b, r in zip(edges.source, edges.target, edges.relation, strict=True)
    } == {
        ("p2", "user:1", "payer"),
        ("p2", "user:2", "payee"),
        ("p1", "user:2", "payer"),
        ("town:A", "user:1", "users: town, user"),
        ("town:A", "user:2", "users: town, user"),
    }
    shown = {column.name: list(map(column.shown, range(2, 6))) for column in found.columns.named}
    assert shown["users.age by user"] == [None, "30", "50", "10"]
    assert shown["users.age by town"] == ["40", None, None, None]
    assert shown["towns.size of users.town by user"] == [None, "7", "7", None]
    assert [node.id for node in label(found).nodes] == ["p2", "p1"]
    with pytest.raises(InputError, match="'payer:1' is the id of an entity"):
        label({"rows": [*rows, {"id": "payer:1"}], "link": ["payer"]})


def test_a_knowledge_base_of_such_rows(relax, store):
    (loans, tables), kb = bank("entity"), KnowledgeBase("k")
    late, names = loans[KNOWN:].drop("label"), {"id": "loan", "label": "outcome"}
    flags = ["--rows", "--link", "account", "--id-column", "loan", "--label-column", "outcome"]
    loans[:KNOWN].rename(names).write_csv("loans.csv")
    late.rename(names, strict=False).with_columns(colour=pl.lit("red")).write_csv("late.csv")
    tables["accounts"].write_csv("accounts.csv")
    relax("label", "loans.csv", "--table", "accounts.csv", *flags, "--kb", "k")

    # Describing old accounts again changes nothing.
    [alone] = relax("score", "late.csv", "--kb", "k", "--no-learn").lines
    [first] = relax("score", "late.csv", "--table", "accounts.csv", "--kb", "k").lines
    assert first["nodes"] == alone["nodes"]
    assert ["colour" in note for note in first["notes"]] == [True]
    assert relax("score", "late.csv", "--table", "accounts.csv", "--kb", "k").lines == [first]
    assert {node.id for node in kb.queue(500).nodes} == set(late["id"])
    assert kb.get("account:3")[0].seen

    kb.score({"nodes": [{"loan": "L700", "outcome": "bad"}]})
    assert kb.get("L700")[0].known == "bad"
    kb.use_model(kb.train().name)
    assert kb.score({"rows": [{"loan": "new", "account": 3, "amount": 0.5}]}).labels.keys() == {"new"}
    with pytest.raises(InputError, match="knows a row by it"):
        kb.score({"rows": [{"account": 3}]}, learn=False)
    kb.erase("account:3")
    assert kb.check().ok

    kb.export("k.zip")
    KnowledgeBase.import_("k.zip", "copy")
    with pytest.raises(InputError, match="holds rows with no time, and this task is a graph"):
        learn(store, task("a=bad b=good", "a-b", kb="copy", labels=None))
    with pytest.raises(InputError, match="holds rows with no time"):
        label(
            {"kb": "k", "rows": [{"id": 1, "account": 3, "t": "2026-01-01"}], "link": ["account"], "time_column": "t"}
        )
    learn(store, task("a=A b=B", "a-b", kb="graphs"))
    assert "holds graphs" in relax("label", "loans.csv", *flags, "--kb", "graphs", status=2).err
