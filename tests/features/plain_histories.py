"""Made-up tables of every form, and a plain, slow statement of what each feature of their histories is."""

import math
import zlib

import numpy as np

from relax_core.features.histories.events import Events, LabelEvents
from relax_core.features.histories.labels import label_changes
from relax_core.task.arrays import NONE
from relax_core.task.columns import Column, Columns
from relax_core.task.row_tables import Link, RowTable
from relax_core.task.times import DAY

LABELS, DELAY = ("fraud", "ok", "refund"), 2 * DAY
KINDS = {"payer": "user", "payee": "user", "shop": "shop", "user": "user", "device": "device", "owner": "owner"}
TYPES = {"amount": "number", "tries": "number", "due": "date", "made": "date", "way": "category", "note": "text"}
LEADS_TO = {"logins": ("user", "device"), "owners": ("shop", "owner")}


def made_tables(seed, rows=90):
    """Lists of rows by table. Times tie and begin before 1970, cells are missing, and labels change."""
    rng = np.random.default_rng(seed)

    def one(values):
        return None if rng.random() < 0.1 else values[rng.integers(len(values))]

    def day():
        return int(rng.integers(-9, 21)) * DAY

    users, shops, devices, owners = list("abcde"), list("st"), list("0123456789+-"), list("wxyz")
    numbers, ways, notes = [-3.5, 0, 1, 2.25, 40], ["card", "cash"], ["Lost card", "card gift", "a gift, thanks"]
    payments = [
        {"time": day(), "payer": one(users), "payee": one(users), "shop": one(shops), "amount": one(numbers)}
        | {"way": one(ways), "note": one(notes), "due": one([0, 9 * DAY / 1000])}
        for _ in range(rows)
    ]
    for row in payments:
        days = sorted(rng.choice(6, rng.integers(3), replace=False).tolist())
        row["labels"] = [(row["time"] + days * DAY, one(LABELS)) for days in days]
    return {
        "": payments,
        "debts": [{"time": day(), "owner": one(owners), "amount": one(numbers)} for _ in range(30)],
        "devices": [{"device": name, "made": one([-1e6, -3e7]), "way": one(ways)} for name in devices[1:]],
        "logins": [
            {"time": day(), "user": one(users), "device": one(devices), "tries": one(numbers)} for _ in range(70)
        ],
        "owners": [{"shop": one(shops), "owner": one(owners), "amount": one(numbers)} for _ in range(6)],
    }


def events_of(tables):
    rows, *related = (_table(name, listed) for name, listed in tables.items())
    stated = [
        (k, since, NONE if label is None else LABELS.index(label))
        for k, row in enumerate(tables[""])
        for since, label in row["labels"]
    ]
    changes = label_changes(rows.time, *np.array(stated).T, DELAY, LABELS.index("ok"))
    return Events(rows, tuple(related), LabelEvents.of(changes, rows.links))


def _table(name, rows):
    def column(name, type):
        cells = [row[name] for row in rows]
        if type in ("category", "text"):
            return Column.of_texts(name, type, cells)
        return Column(name, type, np.array(cells, np.float32 if type == "number" else float))

    links = tuple(Link(KINDS[name], column(name, "category")) for name in rows[0] if name in KINDS)
    columns = Columns(tuple(column(name, TYPES[name]) for name in rows[0] if name in TYPES))
    time = np.array([row["time"] for row in rows]) if "time" in rows[0] else None
    return RowTable(name, len(rows), time, links, columns)


def label_before(row, time):
    """The label that a row had just before a time, and since when."""
    stated = row["labels"]
    if not any(since <= row["time"] + DELAY for since, _ in stated):
        stated = [(row["time"] + DELAY, "ok"), *stated]
    found = None, None
    for since, label in stated:
        if since < time and label != found[0]:
            found = label, since
    return found


def plainly(info, row, tables, half_lives, base_rate):
    """A feature of a row. `half_lives` are all those of its history."""
    now = row["time"]

    def rows_of(table, roles, entities):
        before = [other for other in tables[table] if other.get("time", -math.inf) < now]
        return [other for other in before if tuple(other[role] for role in roles) in entities]

    entities = {tuple(row[link] for link in info.link.split("+"))}
    if None in next(iter(entities)):
        return math.nan
    if info.via is not None:
        near, far = LEADS_TO[info.via]
        steps = [other for other in rows_of(info.via, [near], entities) if other[far] is not None]
        if not (entities := {(other[far],) for other in _latest(steps)}):
            return math.nan
    rows = rows_of(info.table, info.role.split("+"), entities)
    if info.statistic in ("distinct", "met"):
        return _of_partners(info, row, rows)
    if info.of_labels:
        return _of_labels(info, now, [label_before(other, now) for other in rows], half_lives, base_rate)
    return _of_rows(info, row, rows, half_lives)


def _latest(rows):
    last = max((row.get("time", 0) for row in rows), default=0)
    return [row for row in rows if row.get("time", 0) == last]


def _of_partners(info, row, rows):
    ages = {}
    for other in rows:
        if other[info.column] is not None:
            age = (row["time"] - other.get("time", -(2**50))) / DAY
            ages[other[info.column]] = min(age, ages.get(other[info.column], math.inf))
    if info.statistic == "met":
        own = [name for name in row if KINDS.get(name) == KINDS[info.column] and name != info.link]
        return ages.get(row[info.column if info.column in own else own[0]], math.nan) if own else math.nan
    return sum(0.5 ** (age / info.half_life) if info.half_life else 1 for age in sorted(ages.values())[:8])


def _of_labels(info, now, labels, half_lives, base_rate):
    def count(wanted, half_life):
        found = sum(0.5 ** ((now - since) / DAY / half_life) for label, since in labels if label and label in wanted)
        return found if found >= 1e-9 else 0

    labelled, own = count(LABELS, info.half_life), count([info.label], info.half_life)
    if info.statistic == "count":
        return labelled if info.label is None else own
    if info.statistic == "shrunk":
        return (own + 2 * base_rate) / (labelled + 2)
    if info.statistic == "mean":
        return own / labelled if labelled else math.nan
    assert info.statistic == "label_age"
    slower = half_lives[half_lives.index(info.half_life) + 1]
    return math.log2(count([info.label], slower) / own) / (1 / info.half_life - 1 / slower) if own else math.nan


def _number(info, row):
    cell, type = row[info.column], TYPES[info.column]
    if info.level is not None:
        words = cell.lower().replace(",", "").split() if type == "text" else [cell]
        return info.level in [zlib.crc32(word.encode()) for word in words]
    return len(cell) if type == "text" else (cell * 1000 - row.get("time", 0)) / DAY if type == "date" else cell


def _of_rows(info, row, rows, half_lives):
    now = row["time"]

    def weighed(half_life):
        """Each row's weight and number."""
        within = rows if half_life else _latest(rows)
        return [
            (
                0.5 ** ((now - other["time"]) / DAY / half_life) if half_life else 1,
                _number(info, other) if info.column else 1,
            )
            for other in within
            if info.column is None or other[info.column] is not None
        ]

    def mean(pairs):
        return sum(w * x for w, x in pairs) / sum(w for w, _ in pairs) if pairs else math.nan

    def over(a, b):
        return a / b if b else math.nan

    if info.statistic in ("recency", "tenure"):
        ages = [(now - other["time"]) / DAY for other in rows]
        return (min if info.statistic == "recency" else max)(ages, default=math.nan)
    if info.statistic in ("lowest", "highest"):
        cells = [other[info.column] for other in rows if other[info.column] is not None]
        return (min if info.statistic == "lowest" else max)(cells, default=math.nan)
    pairs = weighed(info.half_life)
    usual = mean(pairs)
    spread = math.sqrt(mean([(w, (x - usual) ** 2) for w, x in pairs]))
    own = math.nan if TYPES.get(info.column) != "number" or row.get(info.column) is None else row[info.column]
    return {
        "count": lambda: sum(w for w, _ in pairs),
        "sum": lambda: sum(w * x for w, x in pairs),
        "mean": lambda: usual,
        "age": lambda: now / DAY - usual,
        "spread": lambda: spread,
        "trend": lambda: over(usual, mean(weighed(half_lives[-1]))),
        "ratio": lambda: over(own, usual),
        "deviation": lambda: over(own - usual, spread + 0.05 * abs(usual)),
    }[info.statistic]()
