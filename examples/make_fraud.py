"""Writes the made-up fraud log: python examples/make_fraud.py

Accounts pay each other for 60 days. Now and then one is taken over: for some days it gets small payments from others
like it, and sends large ones. Most are confirmed days later, and a few honest accounts are checked and cleared.
"""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

ACCOUNTS, DAYS, PAYMENTS_A_DAY, ACTIVE_DAYS = 400, 60, 90, 6
START, FOLDER = datetime(2026, 3, 1), Path(__file__).with_name("fraud")

rng = np.random.default_rng(0)
age = rng.gamma(1.5, 400, ACCOUNTS).astype(int) + 1
activity = rng.lognormal(0, 1, ACCOUNTS)
risk = 1 / (age + 100)
taken = rng.choice(ACCOUNTS, 70, replace=False, p=risk / risk.sum())
taken_on = dict(zip(taken.tolist(), rng.integers(0, DAYS, len(taken)).tolist(), strict=True))


def anyone():
    return int(rng.choice(ACCOUNTS, p=activity / activity.sum()))


def payment(day, payer, payee, typical, channels):
    when = START + timedelta(days=day, minutes=int(rng.integers(24 * 60)))
    channel = rng.choice(["card", "app", "transfer"], p=channels)
    return 1000 + payer, 1000 + payee, f"{when:%Y-%m-%d %H:%M}", round(rng.lognormal(np.log(typical), 0.9), 2), channel


rows = []
for day in range(DAYS):
    rows += [payment(day, anyone(), anyone(), 40, [0.6, 0.3, 0.1]) for _ in range(PAYMENTS_A_DAY)]
    active = [account for account, first in taken_on.items() if 0 <= day - first < ACTIVE_DAYS]
    for account in (account for account in active if rng.random() < 0.7):
        if rng.random() < 0.5:
            rows.append(payment(day, int(rng.choice(active)), account, 8, [0.3, 0.5, 0.2]))
        rows.append(payment(day, account, anyone(), 220, [0.2, 0.3, 0.5]))

cases = [(account, "fraud", first + rng.integers(3, 10)) for account, first in taken_on.items() if rng.random() < 0.85]
cases += [(account, "ok", rng.integers(DAYS)) for account in {anyone() for _ in range(25)} - taken_on.keys()]
cases = [
    (1000 + account, label, f"{START + timedelta(days=int(day)):%Y-%m-%d}")
    for account, label, day in cases
    if day < DAYS
]

FOLDER.mkdir(exist_ok=True)
log = pl.DataFrame(rows, ["source", "target", "time", "amount", "channel"], orient="row")
log.filter(pl.col("source") != pl.col("target")).sort("time", "source").write_csv(FOLDER / "log.csv")
countries = rng.choice(["FR", "DE", "ES", "NL"], ACCOUNTS)
pl.DataFrame({"id": 1000 + np.arange(ACCOUNTS), "days_open": age, "country": countries}).write_csv(
    FOLDER / "accounts.csv"
)
pl.DataFrame(cases, ["id", "label", "known_from"], orient="row").sort("known_from", "id").write_csv(
    FOLDER / "cases.csv"
)
