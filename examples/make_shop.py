"""Writes the made-up shop: python examples/make_shop.py

Cards pay at terminals for 90 days. Now and then a terminal is tampered with, and for four weeks most payments there
end in a chargeback. Or a card is stolen, and for two weeks half of its payments are the thief's, which are far above
its usual. New cards are stolen more often. A payment's outcome is known a week after it.
"""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

START, DELAY = datetime(2026, 3, 2), timedelta(days=7)
TAMPERED_DAYS, STOLEN_DAYS = 28, 14


def shop(seed=0, days=90, payments_a_day=70, cards=200, terminals=80):
    """The payments in order of time, each with its outcome, and the cards."""
    rng, count = np.random.default_rng(seed), days * payments_a_day
    days_open, usual, activity = rng.gamma(1.5, 400, cards) + 1, rng.lognormal(3.4, 0.8, cards), rng.gamma(3, 1, cards)
    day = np.sort(rng.uniform(0, days, count))
    card, terminal = rng.choice(cards, count, p=activity / activity.sum()), rng.integers(terminals, size=count)

    def during(entity, daily_chance, length):
        """For each payment, whether it falls in its entity's bad spell."""
        first = rng.uniform(-length, days, len(daily_chance))
        first[rng.random(len(first)) > daily_chance * (days + length)] = np.inf
        return (day >= first[entity]) & (day < first[entity] + length)

    tampered = during(terminal, np.full(terminals, 0.0012), TAMPERED_DAYS) & (rng.random(count) < 0.85)
    stolen = during(card, 2 / (days_open + 100), STOLEN_DAYS) & (rng.random(count) < 0.5)
    payments = pl.DataFrame(
        {
            "id": 10_001 + np.arange(count),
            "time": (np.datetime64(START) + (day * 24 * 60).astype("timedelta64[m]")).astype("datetime64[us]"),
            "card": card + 1,
            "terminal": terminal + 1,
            "amount": (usual[card] * rng.lognormal(0, 0.35, count) * np.where(stolen, 6, 1)).round(2),
            "chargeback": pl.Series(["no", "yes"]).gather((tampered | stolen).astype(np.uint8)),
        }
    )
    country = pl.Series(["FR", "DE", "ES", "NL"]).gather(rng.integers(4, size=cards))
    return payments, pl.DataFrame(
        {"card": 1 + np.arange(cards), "days_open": days_open.astype(int), "country": country}
    )


def main():
    payments, cards = shop(days=91)
    time, today, folder = pl.col("time"), START + timedelta(days=90), Path(__file__).with_name("shop")
    arrived_today = payments.filter((time + DELAY).is_between(today, today + timedelta(days=1), "left"))
    tables = {
        "payments": payments.filter(time < today).with_columns(
            chargeback=pl.when(time + DELAY < today).then("chargeback")
        ),
        "cards": cards,
        "today": payments.filter(time >= today).drop("chargeback"),
        "outcomes": arrived_today.select("id", "chargeback", known_from=time + DELAY),
    }
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv", datetime_format="%Y-%m-%d %H:%M")


if __name__ == "__main__":
    main()
