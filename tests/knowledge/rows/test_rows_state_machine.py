"""A knowledge base of rows against plain lists of what it was sent, through any order of changes."""

import random
from datetime import UTC, timedelta

import numpy as np
import polars as pl

from relax_core.features.histories.events import Events
from relax_core.features.histories.states import MemoryStates
from relax_core.knowledge.rows import blocks
from relax_core.knowledge.rows.definition import Definition
from relax_core.knowledge.rows.states import StoredStates
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.task.times import milliseconds
from relax_producer import KnowledgeBase
from shops import day
from stored_shop import CUT, KB, ROLES, between, learned, sent, shop, task_of

DELAY, HOUR = timedelta(days=3), timedelta(hours=1)


class Plain:
    """Each thing, with the task that first brought it."""

    def __init__(self):
        past = between(day(-1), CUT)
        self.rows = {row["id"]: (row, "past") for row in past["rows"].to_dicts()}
        self.labels = [(*label, "past") for label in past["labels"].rows()]
        self.logins = dict.fromkeys(past["tables"]["logins"].rows(), "past")
        self.cards, self.answers, self.pins, self.erased = shop()[3], {}, {}, set()
        self.clock = past["rows"]["time"].max()

    def add(self, task, rows, labels, logins):
        left_out = {row["id"] for row in rows if self.is_erased(row)} | self.erased
        for row in (row for row in rows if row["id"] not in left_out):
            self.rows.setdefault(row["id"], (row, task))
            self.clock = max(self.clock, row["time"])
        for row, label, since in labels:
            if row not in left_out and self.stated(row).get(since) != label:
                self.labels.append((row, label, since, task))
        for login in logins:
            if f"card:{login[1]}" not in self.erased:
                self.logins.setdefault(login, task)

    def is_erased(self, row):
        return bool({row["id"], f"card:{row['card']}"} & self.erased)

    def stated(self, row):
        return {since: label for of, label, since, _ in self.labels if of == row}

    def known(self, row):
        stated = self.stated(row)
        return stated[max(stated)] if stated else "no" if self.rows[row][0]["time"] + DELAY <= self.clock else None

    def tasks(self):
        tasks = {task for _, task in self.rows.values()} | {label[-1] for label in self.labels}
        return tasks | set(self.logins.values())

    def forget(self, task):
        self.rows = {name: each for name, each in self.rows.items() if each[1] != task}
        self.labels = [label for label in self.labels if label[-1] != task]
        self.logins = {login: first for login, first in self.logins.items() if first != task}
        self.clock = max(row["time"] for row, _ in self.rows.values())
        self.pins = {row: min(since, self.clock) for row, since in self.pins.items()}
        self.answers = {name: answer for name, answer in self.answers.items() if name in self.rows}

    def erase(self, name):
        self.erased.add(name)
        self.erased |= {row for row, (cells, _) in self.rows.items() if self.is_erased(cells)}
        self.rows = {row: each for row, each in self.rows.items() if row not in self.erased}
        self.labels = [label for label in self.labels if label[0] not in self.erased]
        self.logins = {login: task for login, task in self.logins.items() if f"card:{login[1]}" != name}
        self.pins = {row: pin for row, pin in self.pins.items() if row not in self.erased}
        self.cards = self.cards.filter("card:" + pl.col("card").cast(str) != name)


def frames(rows, labels, logins):
    payments, reports, known_logins, _ = shop()
    return (
        pl.DataFrame(rows, payments.schema),
        pl.DataFrame(labels, reports.schema, orient="row"),
        {"logins": pl.DataFrame(logins, known_logins.schema, orient="row")},
    )


def send(store, plain, chance, step):
    """Rows of about now, some late and some sent before; and labels for any of them, of any date, often another."""
    start = plain.clock + HOUR * chance.choice([-48, -8, 0, 0, 4, 24])
    some = between(start, start + HOUR * chance.choice([4, 12, 48]))
    rows = [row for row in some["rows"].to_dicts() if chance.random() < 0.8]
    near = between(plain.clock - 2 * DELAY, plain.clock + DELAY)["rows"].select("id", "time").rows()[::12]
    dates = {(row, time + 24 * HOUR * chance.randint(0, 5)) for row, time in chance.sample(near, 6)}
    labels = [(row, chance.choice(["yes", "no"]), since) for row, since in sorted(dates)]
    logins = between(start, start + 2 * DELAY)["tables"]["logins"].rows()[::2]
    learn = chance.random() < 0.85
    result = sent(store, *frames(rows, labels, logins), id=f"task {step}", learn=learn).frame()
    assert set(result["node"]) == {row["id"] for row in rows if not plain.is_erased(row)}
    for row, answer in result.select("node", "p_yes").rows():
        assert plain.answers.get(row, answer) == answer
        plain.answers |= {row: answer} if learn else {}
    if learn:
        plain.add(f"task {step}", rows, labels, logins)


def forget(store, plain, chance, step):
    if tasks := sorted(plain.tasks() - {"past"}):
        KnowledgeBase(KB).forget(task := chance.choice(tasks))
        plain.forget(task)


def erase(store, plain, chance, step):
    row, _ = plain.rows[chance.choice(list(plain.rows)[-40:])]
    KnowledgeBase(KB).erase(name := chance.choice([row["id"], f"card:{row['card']}"]))
    plain.erase(name)


def pin(store, plain, chance, step):
    if plain.pins and chance.random() < 0.4:
        KnowledgeBase(KB).unpin(plain.pins.popitem()[0])
    else:
        plain.pins[row := chance.choice(list(plain.rows)[-40:])] = plain.clock
        KnowledgeBase(KB).pin({row: "yes"})


def move(store, plain, chance, step):
    KnowledgeBase(KB).export("moved.zip")
    KnowledgeBase(KB).drop()
    KnowledgeBase.import_("moved.zip")


def compare(store, plain):
    table = KnowledgeBase(KB).labels()
    assert dict(table.select("node", "known").rows()) == {row: plain.known(row) for row in plain.rows}
    assert set(table.filter(pin="yes", label="yes")["node"]) == plain.pins.keys() & plain.rows.keys()
    logged = {verdict.id: verdict.label for verdict in reversed(KnowledgeBase(KB).log())}
    assert ({row for row in logged if logged[row]}, logged.keys() & plain.erased) == (plain.pins.keys(), set())
    assert KnowledgeBase(KB).show().tasks == len(plain.tasks())

    # The stored states, against those of one input that has everything.
    labels = [(row, label, since) for row in plain.rows for since, label in plain.stated(row).items()]
    labels = [(row, label, since) for row, label, since in labels if row not in plain.pins or since < plain.pins[row]]
    labels += [(row, "yes", since) for row, since in plain.pins.items() if row in plain.rows]
    rows, labels, tables = frames([row for row, _ in plain.rows.values()], labels, list(plain.logins))
    whole = task_of(store, rows, labels, tables | {"cards": plain.cards}, link=ROLES["link"])
    snapshot, clock = Snapshot(store, KB), milliseconds(plain.clock.replace(tzinfo=plain.clock.tzinfo or UTC))
    histories = Definition.of(snapshot).histories
    events, stored = Events.of(whole, histories.labels).split(clock)[0], StoredStates(snapshot, histories.widths)
    for part, (keys, wanted) in histories.advance(events, MemoryStates(histories.widths).read, []).changed.items():
        both = (histories.comparable(part, each, clock) for each in (stored.read(part, keys), wanted))
        np.testing.assert_allclose(*both, rtol=1e-12, atol=1e-6)


def test_any_order_of_changes(store, slicing, request, monkeypatch):
    monkeypatch.setattr(blocks, "MOST_ROWS", 4096 if "one piece" in request.node.name else 25)
    learned(store)
    plain, chance = Plain(), random.Random(request.node.name)
    for step in range(16):
        chance.choices([send, forget, erase, pin, move], [12, 2, 1, 2, 0.5])[0](store, plain, chance, step)
        if step % 4 == 3:
            compare(store, plain)
    assert KnowledgeBase(KB).check().ok
