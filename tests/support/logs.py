"""Made-up timed logs with dated labels."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from relax_producer import label_tasks, read_tasks

START = datetime(2026, 3, 1)
DAILY = {"time_column": "time", "every": "day", "kb": "k"}


def day(number):
    return START + timedelta(days=float(number))


def made_log(seed, days=12, nodes=60, rows=50, caught=2, signal=True):
    """With `signal`, a node sends large amounts in the two days before it is confirmed. Nothing else tells it."""
    rng = np.random.default_rng(seed)
    frauds = rng.permutation(nodes)[: caught * days]
    confirmed = dict(zip(frauds.tolist(), (np.arange(len(frauds)) / caught + 1.3).tolist(), strict=True))
    when, (source, target) = np.sort(rng.uniform(0, days, days * rows)), rng.integers(nodes, size=(2, days * rows))
    due = np.array([0 < confirmed.get(node, -9) - at < 2.5 for node, at in zip(source.tolist(), when, strict=True)])
    amount = rng.lognormal(3 + 3 * due * signal, 0.5).round(2)
    log = pl.DataFrame({"source": source, "target": target, "time": list(map(day, when)), "amount": amount})
    cases = {"id": list(confirmed), "label": "fraud", "known_from": list(map(day, confirmed.values()))}
    return log, pl.DataFrame(cases)


def labelled(log, cases, store=None, **keywords):
    return label_tasks(read_tasks(log, nodes=cases, **DAILY | keywords), store=store)


def until(frame, column, number):
    return frame.filter(pl.col(column) < day(number))
