"""With every sort of link and related table, requests give a row the histories and the score that a file would."""

import random
from contextlib import closing
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from relax_core import joining, scorers
from relax_core.knowledge.rows.definition import Definition
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.learn.rows import answering
from relax_core.learn.rows.plain import PlainModel
from relax_core.opening import open_store
from relax_core.run import run
from relax_core.scorers import Scorers
from relax_core.settings import Settings
from relax_producer import KnowledgeBase, read_tasks

ROLES = {"rows": True, "time_column": "time", "delay": "12h", "otherwise": "fine"}
LINKS = ["payer=user", "payee=user", "user", "device", "bank", "id"]
WORDS = ["rent", "gift", "urgent", "invoice", "lunch", "loan", "thanks", "prize", "for", "the", "march", "tickets"]


def hour(number):
    return f"{datetime(2026, 1, 1) + timedelta(hours=number):%FT%T}"


def transfers(chance, start, end):
    """For each hour, what came then: rows, with their children and new users; labels; and logins."""
    for now in range(start, end):
        users = [f"u{k}" for k in range(30 + now // 4)]
        parts = {"rows": [], "nodes": [], "items": [], "logins": [], "users": []}
        for user in users[0 if now == 0 else -1 :] if now % 4 == 0 else ():
            parts["users"].append({"user": user, "bank": f"b{chance.randrange(5)}", "age": chance.randrange(18, 80)})
        for k in range(chance.randrange(6)):
            payer, payee = (chance.choice(users[: chance.choice([3, 999])]) for _ in range(2))
            row = {"id": f"t{now}-{k}", "time": hour(now), "payer": payer, "payee": payee}
            cells = {
                "device": f"d{chance.randrange(25)}",
                "amount": chance.randrange(1, 9000) / 10,
                "channel": chance.choice(["app", "web", "branch"]),
                "memo": " ".join(chance.sample(WORDS, chance.randint(3, 6))),
            }
            parts["rows"].append(row | {name: cell if chance.random() < 0.9 else None for name, cell in cells.items()})
            parts["items"] += [{"id": row["id"], "price": chance.randrange(999)} for _ in range(chance.randrange(3))]
            label = "scam" if cells["amount"] > 700 else "mule" if payee == "u1" else "fine"
            for wait in chance.sample(range(1, 20), chance.choice([1, 1, 2]) * (label != "fine")):
                stated = {"id": row["id"], "label": label, "blocked": not label, "known_from": hour(now + wait)}
                parts["nodes"].append(stated)
                label = chance.choice(["fine", None, "scam"])
        for user in chance.sample(users, chance.randrange(3)):
            login = {"time": hour(now + chance.randrange(3)), "user": user, "device": f"d{chance.randrange(25)}"}
            parts["logins"].append(login | {"outcome": chance.choice(["passed", "failed"]), "tries": now % 7})
        yield parts


def together(hours):
    hours = list(hours)
    return {name: [each for parts in hours for each in parts[name]] for name in hours[0]}


def as_file(store, kb, parts, **keywords):
    frames = {name: pl.DataFrame(each, infer_schema_length=None) for name, each in parts.items() if each}
    rows, nodes = frames.pop("rows"), frames.pop("nodes")
    [task] = read_tasks(rows, nodes=nodes, tables=frames, kb=kb, store=store, **keywords)
    return run(task, store)


def requests(chance, hours):
    """An hour in one request, or in many and in any order. A file's tables with no time hold for all its rows."""
    yield from ({"users": [user]} for user in together(hours)["users"])
    for parts in hours:
        if chance.random() < 0.3:
            yield parts
            continue
        single = [
            {"rows": [row], "items": [e for e in parts["items"] if e["id"] == row["id"]]} for row in parts["rows"]
        ]
        single += [{name: [each]} for name in ("nodes", "logins") for each in parts[name]]
        yield from chance.sample(single, len(single))


@pytest.fixture
def histories(monkeypatch):
    """Those that the model was given, by row: in a file, and in the first request that had the row."""
    in_file, in_request, raw_rows, probabilities = {}, {}, answering.raw_rows, PlainModel.probabilities

    def of_file(task, definition, nodes, values):
        in_file.update(zip(task.ids.gather(nodes), values.copy(), strict=True))
        return raw_rows(task, definition, nodes, values)

    def of_request(model, rows, values):
        in_request.update(zip((row.id for row in rows), values.copy(), strict=True))
        return probabilities(model, rows, values)

    monkeypatch.setattr(answering, "raw_rows", of_file)
    monkeypatch.setattr(PlainModel, "probabilities", of_request)
    return in_file, in_request


@pytest.mark.parametrize("seed", [0, 1])
def test_requests_give_what_the_file_would(seed, histories, monkeypatch):
    monkeypatch.setattr(scorers, "_JOIN_SECONDS", (1e9, 1e9))
    chance, (in_file, in_request), found = random.Random(seed), histories, {}
    past, future = together(transfers(chance, 0, 240)), list(transfers(chance, 240, 280))
    past["banks"] = [{"bank": f"b{k}", "branches": 3**k} for k in range(5)]
    with closing(open_store(Settings.load())) as store, closing(Scorers(Settings.load())) as scorer:
        as_file(store, "file", past, link=LINKS, **ROLES)
        KnowledgeBase("file").export("past.zip")
        KnowledgeBase.import_("past.zip", "requests")
        assert any(each.followed for each in Definition.of(Snapshot(store, "file")).histories.layout.partners)
        whole, sent = as_file(store, "file", together(future), score=True).frame(), []
        for parts in requests(chance, future):
            tables = {name: each for name, each in parts.items() if each}
            body = {name: tables.pop(name) for name in ("rows", "nodes") if name in tables} | {"tables": tables}
            sent += [body] if any(parts.values()) else []
            for body in sent[-1:] + chance.sample(sent, chance.random() < 0.1):
                result = scorer.score("requests", body)
                assert "refused" not in result
                for node in result["nodes"]:
                    assert found.setdefault(node["id"], node) == node and not node["late"]
            snapshot = Snapshot(store, "requests")
            if (waiting := snapshot.stored.journal - snapshot.head.joined) and chance.random() < 0.04:
                joining._join(snapshot, chance.randint(1, waiting))
    assert in_request.keys() == set(whole["node"])
    for row in whole.iter_rows(named=True):
        np.testing.assert_allclose(in_request[row["node"]], in_file[row["node"]], 1e-4, 1e-4, err_msg=row["node"])
        assert found[row["node"]]["probabilities"] == pytest.approx(
            {label: row[f"p_{label}"] for label in ("fine", "mule", "scam")}, abs=1e-4
        )
    known = [KnowledgeBase(kb).labels().select("node", "known").sort("node") for kb in ("file", "requests")]
    assert known[0].equals(known[1]) and KnowledgeBase("requests").check().ok
