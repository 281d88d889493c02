"""Made-up tables of rows, like those of examples/shop; and a bank's loans, which have no time."""

import runpy
from datetime import timedelta

import numpy as np
import polars as pl

from builders import EXAMPLES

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
