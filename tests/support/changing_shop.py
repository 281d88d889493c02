"""A made-up stream of payments whose fraud can change its pattern, and whose input can break."""

import numpy as np
import polars as pl

from shops import START

# How to read it, as keywords. Give `reports(payments)` as the nodes.
ROLES = {"rows": True, "link": ["card", "terminal"], "time_column": "time", "delay": "3d", "otherwise": "no"}
_WEEK = np.array([1, 1, 1, 1.1, 1.3, 1.8, 0.5])


def changing_shop(seed=0, days=60, payments_a_day=100, change=None, fraud=0.08):
    """Payments (id, time, card, terminal, amount, channel, country, items, number, opened, fraud), in order of time.

    Until the day `change`, frauds are large payments on the web. From then on they are small ones by phone, of many
    items. All else is steady: the week has a cycle, new cards keep coming, and `number` and `opened` rise.
    """
    rng = np.random.default_rng(seed)
    day = np.arange(days).repeat(rng.poisson(payments_a_day * _WEEK[np.arange(days) % 7] / _WEEK.mean()))
    count, weekend = len(day), day % 7 >= 5
    seconds = np.sort(86_400 * day + (86_400 * rng.beta(4, 3, count)).astype(int))
    is_fraud = rng.random(count) < fraud
    old = is_fraud & (day < (days if change is None else change))
    new = is_fraud & ~old
    amount = rng.lognormal(3.3 + 0.3 * weekend + 2 * old - 1.5 * new, 0.6)
    channel = np.where(rng.random(count) < 0.4 + 0.2 * weekend, "shop", rng.choice(["web", "phone"], count))
    card = (payments_a_day * (day / 10 + 3 * rng.random(count))).astype(int)
    return pl.DataFrame(
        {
            "id": [f"p{k}" for k in range(count)],
            "time": pl.Series(1000 * seconds).cast(pl.Duration("ms")) + START,
            "card": [f"c{k}" for k in card],
            "terminal": [f"t{k}" for k in rng.zipf(1.3, count) % 200],
            "amount": amount.round(2),
            "channel": np.where(old, "web", np.where(new, "phone", channel)),
            "country": rng.choice(["DE", "FR", "NL", "ES", "PL"], count, p=[0.5, 0.25, 0.15, 0.08, 0.02]),
            "items": 1 + rng.poisson(1 + 5 * new),
            "number": 1000 + np.cumsum(rng.integers(1, 4, count)),
            "opened": pl.Series(86_400_000 * (day - rng.integers(0, 30, count))).cast(pl.Duration("ms")) + START,
            "fraud": is_fraud,
        }
    )


def reports(payments, seed=0):
    """The labels of the frauds (id, label, known_from), which each come within the delay."""
    frauds = payments.filter("fraud")
    hours = pl.Series(np.random.default_rng(seed).integers(1, 72, len(frauds)))
    return frauds.select("id", label=pl.lit("yes"), known_from=pl.col("time") + pl.duration(hours=hours))


def between(payments, start, end):
    """The rows and the labels that came then."""
    rows = payments.filter(pl.col("time").is_between(start, end, "left")).drop("fraud")
    return rows, reports(payments).filter(pl.col("known_from").is_between(start, end, "left"))
