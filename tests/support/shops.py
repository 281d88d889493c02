"""Made-up tables of rows, like those of examples/shop."""

import runpy
from datetime import timedelta

from builders import EXAMPLES

_SCRIPT = runpy.run_path(str(EXAMPLES / "make_shop.py"))
START = _SCRIPT["START"]
# How to read the payments, as keywords. Add tables={"cards": cards} for the related table.
ROWS = {"rows": True, "link": ["card", "terminal"], "time_column": "time", "label_column": "chargeback", "delay": "7d"}


def day(number):
    return START + timedelta(days=float(number))


def made_shop(seed=0, days=60, payments_a_day=40, cards=100, terminals=40):
    """Payments (id, time, card, terminal, amount, chargeback: yes or no) and cards (card, days_open, country)."""
    return _SCRIPT["shop"](seed, days, payments_a_day, cards, terminals)
