"""Reasons for timed rows name the known cause, and their figures are those that a reader would count."""

import base64
import gzip
import html
import json
import re
from datetime import timedelta
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from relax_core.explain.rows import topics
from relax_core.explain.rows.reasons import RowReasons
from relax_core.explain.rows.recounting import Tables
from relax_core.explain.rows.sentences import Subject, Terms, Writer
from relax_core.features.histories.encoder import Histories
from relax_core.features.histories.events import Events
from relax_core.task.raw import InputOptions
from relax_producer import KnowledgeBase, explain, read_tasks
from relax_producer.web.report import findings
from shops import day

TIME, DELAY = pl.col("time"), timedelta(days=2)
FLAGS = ["--rows", "--link=card", "--link=terminal", "--time-column=time", "--label-column=chargeback", "--delay=2d"]
OF_LABELS = r"Terminal (\d+) had the chargeback “yes” in (\w+) of its (?:last )?(\d+) labelled payments?\."
OF_AMOUNT = r"The amount, ([\d.]+), is ([\d.]+) times the usual for card (\d+) \(([\d.]+), the median of its (\d+) "


@cache
def shop():
    """With tied times, and the cause of each chargeback."""
    rng, count = np.random.default_rng(0), 3500
    days, card, terminal = (
        np.sort(rng.uniform(0, 70, count)),
        rng.integers(60, size=count),
        rng.integers(30, size=count),
    )
    # One terminal after another is tampered with, for two weeks. Now and then a thief pays far above a card's usual.
    tampered, stolen = (abs(days - 7 * terminal) < 7) & (rng.random(count) < 0.9), rng.random(count) < 0.04
    amount = rng.lognormal(3, 1, 60)[card] * rng.lognormal(0, 0.2, count) * np.where(stolen, 6, 1)
    columns = {"id": np.arange(count).astype(str), "time": list(map(day, days)), "card": card, "terminal": terminal}
    return pl.DataFrame(columns).with_columns(
        TIME.dt.truncate("4h"),
        amount=amount.round(2),
        chargeback=np.where(tampered | stolen, "yes", "no"),
        cause=np.where(stolen, "card", "terminal"),
    )


def write(name, start, end, labelled_until):
    rows = shop().filter(TIME.is_between(day(start), day(end), "left")).drop("cause")
    rows.with_columns(chargeback=pl.when(day(labelled_until) > TIME).then("chargeback")).write_csv(name)


def causes(row, texts, labelled_until):
    """Those that the sentences name, once their figures are counted again."""
    earlier, found = shop().filter(row["time"] > TIME).sort("time", descending=True), []
    for text in texts:
        if match := re.fullmatch(OF_LABELS, text):
            known = earlier.filter(row["time"] > TIME + DELAY, day(labelled_until) > TIME, terminal=row["terminal"])
            hits = (known["chargeback"].head(count := int(match[3])) == "yes").sum()
            assert (int(match[1]), match[2]) == (row["terminal"], str(hits or "none"))
            assert known["time"][count - 1] > known["time"][count] if "last" in text else count == len(known)
            found.append("terminal")
        elif match := re.match(OF_AMOUNT, text):
            amounts = earlier.filter(card=row["card"])["amount"]
            assert (float(match[1]), int(match[3]), int(match[5])) == (row["amount"], row["card"], len(amounts))
            assert float(match[4]) == pytest.approx(amounts.median(), 1e-3)
            assert float(match[2]) == pytest.approx(row["amount"] / amounts.median(), 0.05)
            found.append("card")
    return found


def test_explain_names_the_cause_with_no_knowledge_base(relax):
    write("payments.csv", 0, 70, 64)
    frauds = shop().filter(day(64) <= TIME, chargeback="yes")
    lines = relax("explain", "payments.csv", *frauds["id"], *FLAGS, "--rank", "yes").lines
    named = {"card": [], "terminal": []}
    for row, line in zip(frauds.iter_rows(named=True), lines, strict=True):
        total, p = sum(np.array([*part.values()]) for part in line["parts"].values()), [*line["probabilities"].values()]
        assert np.exp(total) / np.exp(total).sum() == pytest.approx(p, abs=1e-4)
        assert [*line["parts"]] == ["the labels' usual shares", "columns and histories"]
        causes(row, [each["text"] for each in line["reasons"]], 64)
        # Until its first chargeback has come, nothing in the input sets a tampered terminal apart.
        shown = shop().filter(row["time"] > TIME + DELAY, day(64) > TIME, cause="terminal", chargeback="yes")
        if row["cause"] == "card" or row["terminal"] in shown["terminal"]:
            assert line["reasons_for"] == "yes"
            named[row["cause"]].append(causes(row, [line["reasons"][0]["text"]], 64) == [row["cause"]])
    assert all(len(found) >= 4 and np.mean(found) >= 0.9 for found in named.values()), named
    assert not Path("relax.db").exists()


def test_the_first_reason_names_the_column_that_decides_and_not_an_entity_that_is_like_the_rest():
    rng, count = np.random.default_rng(0), 2500
    channel = rng.choice(["web", "app", "till", "phone"], count, p=[0.4, 0.3, 0.25, 0.05])
    distance, days = rng.lognormal(2, 1, count).round(1), np.sort(rng.uniform(0, 70, count))
    causes = {"channel": channel == "phone", "distance": distance > 40}
    is_fraud = rng.random(count) < np.where(causes["channel"] | causes["distance"], 0.9, 0.01)
    columns = {"id": np.arange(count), "time": list(map(day, days)), "channel": channel, "distance": distance}
    columns |= {"card": rng.integers(200, size=count), "terminal": rng.integers(30, size=count)}
    columns |= {"amount": rng.lognormal(3, 1, count).round(2), "label": np.where(is_fraud, "yes", "no")}
    rows = pl.DataFrame(columns).with_columns(label=pl.when(day(58) > TIME).then("label"))
    rows.write_csv("payments.csv")
    tasks = read_tasks("payments.csv", rows=True, link=["card", "terminal"], time_column="time", delay="2d", rank="yes")
    asked = np.flatnonzero((days >= 58) & (causes["channel"] != causes["distance"]))
    firsts = np.array([each.reasons[0].text for each in explain(tasks, *asked)])
    for name, holds in causes.items():
        named = [text.startswith(f"Its {name} is ") for text in firsts[holds[asked]]]
        assert (len(named) >= 10, np.mean(named) >= 0.9) == (True, True), firsts


def test_a_knowledge_base_gives_the_same_reasons_everywhere(relax, serve, monkeypatch):
    write("payments.csv", 0, 64, 64)
    write("today.csv", 64, 70, 64)
    relax("label", "payments.csv", *FLAGS, "--kb", "k", "--rank", "yes")
    kb = KnowledgeBase("k")
    scores = dict(kb.score("today.csv", learn=False).select("node", "p_yes").rows())
    first = max(scores, key=scores.get)
    [explained] = relax("explain", "today.csv", first, "--rows", "--kb", "k").lines
    assert explained["probabilities"]["yes"] == pytest.approx(scores[first], abs=1e-5)

    why = dict(kb.score("today.csv", reasons=True).select("node", "why").rows())
    assert why[first].startswith(f"For yes: {explained['reasons'][0]['text']}")
    assert relax("explain", first, "--kb", "k").lines[0]["reasons"] == explained["reasons"]
    assert kb.queue().nodes[0].id == first
    row, texts = shop().filter(id=first).row(0, named=True), [each.text for each in kb.node(first).reasons]
    assert causes(row, texts[:1], 64) == [row["cause"]]
    assert texts == [each["text"] for each in explained["reasons"]]
    assert [each["text"] for each in relax("kb", "get", "k", first, "--reasons").lines[0]["reasons"]] == texts

    http, entity = serve(), f"terminal:{row['terminal']}"
    for address in ("/kbs/k/queue", f"/kbs/k/nodes/{first}"):
        assert texts[0] in html.unescape(page := http.get(address).text)
        assert (f"/nodes/terminal%3A{row['terminal']}" in page, "Label again" in page) == (True, False)
    own, page = shop().filter(terminal=row["terminal"]), http.get(f"/kbs/k/nodes/{entity}").text
    assert f"Terminal {row['terminal']} has had {len(own)} payments" in page
    assert (own["id"][-1] in page, "verdicts" in page.partition("<article")[2]) == (True, False)

    monkeypatch.setattr(findings, "EXPLAINED", 5)
    relax("report", "today.csv", "--rows", "--kb", "k", "--rank", "yes")
    packed = max(re.findall(r"H4sI[\w+/=]+", Path("report.html").read_text()), key=len)
    assert texts[0] in html.unescape(json.loads(gzip.decompress(base64.b64decode(packed)))["cards"][0])

    kb.pin({first: "no"})
    assert [each.text for each in kb.node(first).reasons][2:] == texts
    assert "keep their first scores" in http.post("/api/kbs/k/label-again").json()["detail"]


def test_with_one_label_it_counts_among_all_the_rows(relax):
    rows = shop().drop("cause").with_columns(chargeback=pl.when(day(64) > TIME, chargeback="yes").then("chargeback"))
    rows.write_csv("payments.csv")
    row = shop().filter(day(64) > TIME, terminal=9, cause="terminal").row(-1, named=True)
    earlier = rows.filter(row["time"] > TIME, terminal=9)
    hits = earlier.filter(row["time"] > TIME + DELAY)["chargeback"].count()
    [line] = relax("explain", "payments.csv", row["id"], *FLAGS, "--rank", "yes").lines
    expected = f"Terminal 9 had the chargeback “yes” in {hits} of its {len(earlier)} payments."
    assert expected in [each["text"] for each in line["reasons"]]


def test_with_nothing_to_learn_from_there_are_no_reasons(relax):
    shop().head(30).drop("cause").with_columns(chargeback=pl.lit(None, str)).write_csv("payments.csv")
    flags, first = [*FLAGS, "--labels", "yes,no"], shop()["id"][29]
    assert relax("explain", "payments.csv", first, *flags).lines[0]["reasons"] == []
    relax("label", "payments.csv", *flags, "--kb", "k")
    assert [each.text for each in KnowledgeBase("k").node(first).reasons] == ["No model has scored it."]
    relax("report", "payments.csv", *flags)


def test_every_topic_has_a_sentence():
    def at(hour):
        return day(hour / 24).isoformat()

    rows = [
        {"id": 1, "t": at(0), "payer": "a", "payee": "b", "sum": 10.5, "way": "web"},
        {"id": 2, "t": at(30), "payer": "a", "payee": "c", "sum": 20.5, "way": "web"},
        {"id": 3, "t": at(47), "payer": "a", "payee": "b", "sum": 60.5, "way": "app"},
        {"id": 4, "t": at(50), "payer": "a", "payee": "b", "sum": 123.0, "way": "app"},
        {"id": 5, "t": at(50), "payer": "a", "way": "web"},
        {"id": 6, "t": at(50), "payer": "d", "payee": "a", "sum": -1.5},
    ]
    # The label of 1 is taken back, and that of 3 comes too late for 4.
    stated = [(1, "bad", 1), (1, "ok", 40), (2, "bad", 31), (3, "ok", 50), (5, "ok", 60)]
    tables = {
        "users": [{"user": "a", "town": "x", "born": "1990-01-02"}, {"user": "b", "town": "y", "born": "1980-05-06"}],
        "towns": [{"town": "x", "size": 7.5}, {"town": "y", "size": 9.5}],
        "logins": [{"user": "a", "t": at(hour), "tries": tries} for hour, tries in ((1, 1.5), (49, 4.5), (50, 9.5))],
    }
    given = {
        "rows": rows,
        "tables": tables,
        "nodes": [{"id": k, "label": y, "known_from": at(t)} for k, y, t in stated],
    }
    [task] = read_tasks(given, rows=True, link=["payer=user", "payee=user", "user", "town"], time_column="t")
    histories = Histories.fit(Events.of(task, task.labels), task.labels)
    writer = Writer(Tables(task, task.labels), Terms("transfers"))
    every = [*topics.of_histories(histories), *(topics.Topic("column", name) for name in ("sum", "way"))]
    said = [{writer.of_row(topic, node, 0, True) for topic in every} for node in range(len(rows))]
    assert {
        "User a (as payer) had the label “bad” in 1 of its 2 labelled transfers.",
        "User a (as payer) had 3 earlier transfers, 2 of them in the last day; the latest was 3 hours before.",
        "User a (as payee) had no earlier transfers.",
        "The sum, 123, is 6 times the usual for user a (as payer) (20.5, the median of its 3 earlier transfers).",
        "User a (as payer) had the way “web” in 2 of its 3 earlier transfers.",
        "User a (as payer) had 2 different values of payee in its 3 earlier transfers, and b was among them.",
        "Payer a had a mean tries of 3 in its 2 earlier logins (from 1.5 to 4.5).",
        "Payee b has the born 1980-05-06 in users.",
        "Town x (linked to payer a in users) has the size 7.5 in towns.",
        "Its sum is 123, above that of 100% of the earlier transfers.",
    } - said[3] == set()
    assert {"Its payee is empty.", "Its sum is empty."} <= said[4]
    assert "Payer d has no town in users." in said[5]


def test_a_count_that_leaves_out_gaps_says_so():
    sums = [10.5, None, 20.5, 62.0]
    rows = [{"id": k, "t": day(k).isoformat(), "card": "a", "sum": each, "label": "ok"} for k, each in enumerate(sums)]
    [task] = read_tasks({"rows": rows}, rows=True, link="card", time_column="t", delay="1d")
    writer, of_card = Writer(Tables(task, task.labels), Terms()), ("sum", ("card",), "", ("card",))
    every = [topics.Topic("comparison", *of_card), topics.Topic("values", *of_card), topics.Topic("column", "sum")]
    assert [writer.of_row(topic, 3, 0, True) for topic in every] == [
        "The sum, 62, is 4 times the usual for card a (15.5, the median of its 2 earlier rows with a value).",
        "Card a had a mean sum of 15.5 in its 2 earlier rows with a value (from 10.5 to 20.5).",
        "Its sum is 62, above that of 100% of the earlier rows with a value.",
    ]


def test_of_many_values_it_names_the_one_that_stands_out():
    """Most of the garage's claims are for dents and were paid, as everywhere. Only it has whiplash and fraud."""
    own, others = [("dent", "paid")] * 6 + [("whiplash", "fraud")] * 4, [("dent", "paid")] * 27 + [("hail", "void")] * 3
    rows = [
        {"id": k, "t": day(k).isoformat(), "garage": "a" if k < 10 else "b", "harm": harm, "label": label}
        for k, (harm, label) in enumerate(own + others)
    ]
    [task] = read_tasks({"rows": rows}, rows=True, link="garage", time_column="t", delay="1d")
    reasons = RowReasons(task, None, Terms())
    known = np.array([reasons.labels.index(rows[int(id)]["label"]) for id in task.ids])
    assert "had the label “fraud” in 4 of" in reasons.of_entity("garage:a", known).sentences[1]

    rows[-1]["garage"] = "a"
    [task] = read_tasks({"rows": rows}, rows=True, link="garage", time_column="t", delay="1d")
    topic = topics.Topic("values", "harm", ("garage",), roles=("garage",))
    said = Writer(Tables(task, task.labels), Terms()).of_row(topic, task.ids.index_of("39"), 0, True)
    assert said == "Garage a had the harm “whiplash” in 4 of its 10 earlier rows."


@pytest.mark.parametrize(
    ("file", "one"),
    [
        ("Claims", "claim"),
        ("policies", "policy"),
        ("matches", "match"),
        ("addresses", "address"),
        ("purchases", "purchase"),
        ("2026_policies", "row"),
        ("status", "row"),
    ],
)
def test_one_row_is_called_after_its_file(file, one):
    assert Subject("", None, Terms.of(InputOptions(rows_name=file)).rows).counted(1) == f"1 {one}"
