"""Made-up tables of rows, like those of examples/shop; and a bank's loans, which have no time."""

import runpy
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from builders import EXAMPLES
from relax_producer import KnowledgeBase, label_tasks, read_tasks

_SCRIPT = runpy.run_path(str(EXAMPLES / "make_shop.py"))
START = _SCRIPT["START"]
# How to read the payments, as keywords. Add tables={"cards": cards} for the related table.
ROWS = {"rows": True, "link": ["card", "terminal"], "time_column": "time", "label_column": "chargeback", "delay": "7d"}
ACCOUNTS, LOANS, KNOWN = 400, 800, 600
BANK = {"rows": True, "link": ["account", "district"]}


def day(number):
    return START + timedelta(days=float(number))


def made_shop(seed=0, days=60, payments_a_day=40, cards=100, terminals=40):
    """Payments (id, time, card, terminal, amount, chargeback: yes or no) and cards (card, days_open, country)."""
    return _SCRIPT["shop"](seed, days, payments_a_day, cards, terminals)


def bank(cause, seed=0):
    """Loans with their true labels, and the related tables. Only the `cause` says anything of a label."""
    rng, ids = np.random.default_rng(seed), np.arange(ACCOUNTS)
    districts = pl.DataFrame({"district": np.arange(200), "wage": rng.normal(size=200).round(3)})
    accounts = pl.DataFrame({"account": ids, "district": rng.integers(200, size=ACCOUNTS)})
    accounts = accounts.with_columns(plan=rng.choice(["basic", "gold"], ACCOUNTS))
    orders = pl.DataFrame({"account": ids.repeat(4), "sum": rng.random(4 * ACCOUNTS).round(3)})
    bad = {
        "description": accounts["plan"].to_numpy() == "gold",
        "children": orders["sum"].to_numpy().reshape(-1, 4).max(axis=1) > 0.85,
        "two steps": districts["wage"].to_numpy()[accounts["district"]] < 0,
        "entity": rng.random(ACCOUNTS) < 0.5,
    }[cause]
    # Unless the account itself is the cause, the unknown loans are of accounts that have no known one.
    early, late = (ids[:100], ids[:100]) if cause == "entity" else (ids[:300], ids[300:])
    account = np.append(rng.choice(early, KNOWN), rng.choice(late, LOANS - KNOWN))
    loans = pl.DataFrame({"id": [f"L{k}" for k in range(LOANS)], "account": account, "amount": rng.random(LOANS)})
    tables = {"accounts": accounts, "districts": districts, "orders": orders}
    return loans.with_columns(label=np.where(bad[account], "bad", "good")), tables


def learned(name, store, payments, **keywords):
    """A knowledge base that has learned these payments."""
    label_tasks(read_tasks(payments, kb=name, **ROWS | keywords), store=store)
    return KnowledgeBase(name, store)


def as_json(table):
    return table.with_columns(pl.col(pl.Datetime).dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")).to_dicts()


class Replay:
    """The last `count` payments are to be scored. Chargebacks come after 1 to 9 days, and `otherwise` holds after 7."""

    def __init__(self, name, store, payments, count):
        self.rows = payments.tail(count).drop("chargeback")
        arrives = pl.col("time") + pl.duration(days=1 + pl.col("id") % 9)
        frauds = payments.filter(chargeback="yes").select("id", "chargeback", known_from=arrives)
        is_late = pl.col("known_from") >= self.rows["time"].min()
        self.labels = frauds.filter(is_late, pl.col("known_from") <= self.rows["time"].max())
        past = payments.head(-count).drop("chargeback")
        self.kb = learned(name, store, past, nodes=frauds.filter(~is_late), otherwise="no")
        self.model = self.kb.models()[0].name
        self.kb.use_model(self.model)  # The labels might otherwise bring another.
        with TemporaryDirectory() as folder:
            self.kb.export(file := Path(folder, "copy.zip"))
            KnowledgeBase.import_(file, f"{name} batch", store)
        batch = KnowledgeBase(f"{name} batch", store).score(self.rows, nodes=self.labels)
        self.expected = dict(batch.select("node", "p_yes").iter_rows())

    def requests(self):
        dated = [(row["time"], {"rows": [row]}) for row in as_json(self.rows)]
        dated += [(label["known_from"], {"nodes": [label]}) for label in as_json(self.labels)]
        return [body for _, body in sorted(dated, key=lambda pair: pair[0])]

    def largest_gap(self, post):
        """Between the batch's scores and those from `post`, which takes a body and returns the answer."""
        answers = [(body, post(body)) for body in self.requests()]
        nodes = [answer["nodes"][0] for body, answer in answers if "rows" in body]
        assert [node["id"] for node in nodes] == self.rows["id"].cast(str).to_list()
        return max(abs(node["probabilities"]["yes"] - self.expected[node["id"]]) for node in nodes)
