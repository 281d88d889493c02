"""The tests for drift, on made-up streams that are handed to them as a knowledge base would."""

from datetime import UTC, timedelta

import numpy as np
import polars as pl
import pytest

from changing_shop import changing_shop
from relax_core.quality import drift
from relax_core.quality.periods import Extract, Read, Sample, draws
from relax_core.task.times import DAY, milliseconds
from shops import day

TIME = pl.col("time")
BREAK, NEVER = day(40.55), day(999)


def at(number):
    return milliseconds(day(number).replace(tzinfo=UTC))


def as_sample(frame, links=("card", "terminal")):
    columns = {"time": TIME.dt.epoch("ms"), "draw": draws(np.arange(len(frame)))}
    for name, kind in frame.drop("id", "time", "fraud", strict=False).schema.items():
        values = pl.col(name).dt.epoch("s") if kind.is_temporal() else pl.col(name)
        kind = (
            "link" if name in links else "date" if kind.is_temporal() else "number" if kind.is_numeric() else "category"
        )
        columns[f"{kind}:{name}"] = values
    return frame.select(**columns)


def found(rows, trained, now, **related):
    """Days count from the start of the stream. The model has the labels of all but its last three."""
    tables = {name: as_sample(each).filter(at(now) > TIME) for name, each in {"": rows, **related}.items()}

    def read(start, length):
        within = {
            name: each.slice(a := each["time"].search_sorted(start), each["time"].search_sorted(start + length) - a)
            for name, each in tables.items()
        }
        samples = {name: Sample.joined([Sample(each)]) for name, each in within.items() if len(each)}
        return Read(start, Extract(len(within[""]), None, samples), np.empty(0), 1, 1)

    return drift.of_rows([read], (tables[""]["time"][0], tables[""]["time"][-1]), at(trained), 3 * DAY)


def named(*arguments, **related):
    return {(each.table, each.column, each.change) for each in found(*arguments, **related) if not each.learned}


def broken(rows, column, value, start=BREAK, end=NEVER):
    return rows.with_columns(pl.when(TIME.is_between(start, end)).then(value).otherwise(column).alias(column))


@pytest.mark.parametrize(("volume", "seeds"), [(3, 4), (20, 4), (200, 3), (5000, 1)])
def test_a_steady_stream_raises_nothing(volume, seeds):
    for seed in range(seeds):
        rows = changing_shop(seed, 70, volume).with_columns(hour=TIME.dt.hour(), weekday=TIME.dt.weekday())
        rows = rows.with_columns(month=TIME.dt.month(), visits=pl.int_range(pl.len()).over("terminal"))
        logins = rows.select("time", "card", "items").filter(TIME.dt.weekday() < 6)
        for trained, now in [(10, 33.3 + seed), (30, 69 - seed / 3), (60, 61.6 + seed)]:
            assert found(rows, trained, now, logins=logins) == [], (seed, trained, now)


FAULTS = {
    "cents": ("amount", pl.col("amount") * 100, "shifted", "roughly 100 times more"),
    "hundreds": ("amount", pl.col("amount") / 100, "shifted", "roughly 100 times less"),
    "gone": ("country", None, "missing", "in 100% of rows, against 0%"),
    "link": ("card", None, "missing", "the link 'card'"),
    "spelling": ("channel", pl.col("channel").str.to_uppercase(), "new values", "such as 'SHOP'"),
    "one value": ("country", pl.lit("PL"), "shifted", "100% of rows have 'PL'"),
    "counter begun again": ("number", pl.int_range(pl.len()) % 50, "shifted", "median"),
}


@pytest.mark.parametrize("volume", [10, 200, 3000])
def test_each_fault_is_named_within_sixty_rows_and_with_its_start(volume):
    rows = changing_shop(1, 50, volume)
    first = rows["time"].search_sorted(BREAK)
    for fault, (column, value, change, words) in FAULTS.items():
        # Of a day with over 2,000 rows, only a sample is kept.
        [one] = found(broken(rows, column, value)[: first + max(60, volume // 20)], 30, 50)
        assert (one.column, one.change, one.learned) == (column, change, False), fault
        assert abs(rows["time"].search_sorted(one.since.replace(tzinfo=None)) - first) <= 8, fault
        assert words in one.sentence and f"{one.since:%Y-%m-%d %H:%M}" in one.sentence


def test_a_new_value_in_a_fifth_of_the_rows_is_named():
    rows = broken(changing_shop(2, 50, 200), "country", pl.col("country").replace("FR", "fr-FR"))
    assert named(rows, 30, 42) == {("", "country", "new values")}


def test_a_related_table_that_stops_is_named_and_one_that_comes_each_night_is_not():
    rows = changing_shop(3, 50)
    logins = rows.select("time", "card", "items")
    assert named(rows, 30, 40.99, logins=logins.filter(day(40) > TIME)) == set()
    [one] = found(rows, 30, 42, logins=logins.filter(day(40) > TIME))
    assert (one.table, one.change, one.since.date()) == ("logins", "stopped", day(39).date())
    assert [each.learned for each in found(rows, 49, 50, logins=logins.filter(day(40) > TIME))] == [True]
    assert named(rows, 30, 42, logins=broken(logins, "items", None)) == {("logins", "items", "missing")}


def test_a_warning_ends_when_the_fault_is_mended_and_comes_again_with_the_next():
    mended = broken(changing_shop(4, 50), "amount", pl.col("amount") * 100, end=day(44))
    assert (named(mended, 30, 44), named(mended, 30, 44.6)) == ({("", "amount", "shifted")}, set())
    [one] = found(broken(mended, "amount", pl.col("amount") * 100, start=day(48)), 30, 49)
    assert abs(one.since.replace(tzinfo=None) - day(48)) < timedelta(hours=12)


def test_a_warning_ends_once_a_model_has_had_labels_of_the_changed_rows():
    rows = broken(broken(changing_shop(5, 100), "amount", pl.col("amount") * 100), "country", None)
    assert [[each.learned for each in found(rows, trained, 50)] for trained in (43, 48)] == [[False] * 2, [True] * 2]
    assert found(rows, 90, 99) == []
    assert ["or earlier" in each.sentence for each in found(rows, 30, 99)] == [True] * 2
