"""The counts in the reasons for the example shop's rows are those of its file."""

import re
from collections import Counter
from datetime import timedelta

import polars as pl
import pytest

from builders import EXAMPLES
from relax_producer import explain, read_tasks

pytestmark = pytest.mark.usefixtures("few_trees")
TIME = pl.col("time")
SPANS = {"hour": 1 / 24, "day": 1, "7 days": 7, "30 days": 30, "365 days": 365}
ENTITY = r"(Card \d+|Terminal \d+|The pair of \w+ \d+ and \w+ \d+)"


def number(text):
    return 0 if text in ("no", "none") else int(text.replace(",", ""))


def of_entity(earlier, name):
    return earlier.filter(**{link: int(value) for link, value in re.findall(r"(card|terminal) (\d+)", name.lower())})


def of_labels(row, earlier, name, label, hits, last, count):
    known = of_entity(earlier, name).filter(row["time"] > TIME + timedelta(days=7))["chargeback"].drop_nulls()
    return number(hits) == (known.head(number(count)) == label).sum() and (last or number(count) == len(known))


def of_activity(row, earlier, name, count, recent, span):
    times = of_entity(earlier, name)["time"]
    return number(count) == len(times) and (
        not span or number(recent) == (times >= row["time"] - timedelta(days=SPANS[span])).sum()
    )


def of_partners(row, earlier, name, different, link, count):
    own = of_entity(earlier, name)
    return (number(different), number(count)) == (own[link].n_unique(), len(own))


def of_amount(row, earlier, side, percent):
    beyond = earlier["amount"] < row["amount"] if side == "above" else earlier["amount"] > row["amount"]
    return int(percent) == 100 * beyond.sum() // len(earlier)


def of_all_rows(row, earlier, name, count):
    return number(count) == len(of_entity(earlier, name))


CHECKS = {
    rf"{ENTITY} had the chargeback “(\w+)” in (\w+) of its (last )?(\d+) labelled payments?\.": of_labels,
    rf"{ENTITY} had (\w+) earlier payments?(?:, (\d+) of them in the last ([\w ]+))?[,;.].*": of_activity,
    rf"{ENTITY} had (\d+) different values? of (\w+) in its (\d+) earlier payments?.*": of_partners,
    r"Its amount is \S+, (above|below) that of (\d+)% of the earlier payments\.": of_amount,
    rf"(?i).*?{ENTITY}.* (\d+) (?:earlier )?payments?\b.*": of_all_rows,
}


def test_every_count_of_payments_is_that_of_the_file():
    rows = pl.read_csv(EXAMPLES / "shop/payments.csv", try_parse_dates=True).head(3000)
    rows.write_csv("payments.csv")
    roles = {"link": ["card", "terminal"], "time_column": "time", "label_column": "chargeback", "delay": "7d"}
    asked = pl.concat([rows.filter(chargeback="yes").tail(15), rows.tail(15)])
    found, checked = explain(read_tasks("payments.csv", rows=True, rank="yes", **roles), *asked["id"]), Counter()
    for row, why in zip(asked.iter_rows(named=True), found, strict=True):
        earlier = rows.filter(row["time"] > TIME).sort("time", descending=True)
        for text in (reason.text for reason in why.reasons):
            for pattern, check in CHECKS.items():
                if match := re.fullmatch(pattern, text):
                    assert check(row, earlier, *match.groups()), text
                    checked[check] += 1
                    break
            else:
                assert not re.search(r"\d (\w+ )?payments?", text), text
    assert (checked.total() >= 40, len(checked) >= 3) == (True, True), checked
