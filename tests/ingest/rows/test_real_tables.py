"""Tables of rows as databases, spreadsheets and simulators write them."""

import logging
from datetime import date, datetime
from pathlib import Path

import polars as pl
import pytest
from row_tasks import columns, payments, read, stated

from relax_core.ingest.rows.schema import RowSchema
from relax_core.task.times import DAY
from relax_producer import InputError, read_tasks

CARDS = "7,1.5,red\n8,20,blue\n9,3,red\n"


@pytest.mark.parametrize("units", ["-,-,", ",kg,", "no.,EUR,[name]", "-,m/s2,-"])
def test_a_line_of_units_is_left_out(units, caplog):
    Path("cards.csv").write_text(f"card,limit,colour\n{CARDS}")
    clean = read(tables="cards.csv")
    Path("cards.csv").write_text(f"card,limit,colour\n{units}\n{CARDS}")
    with caplog.at_level(logging.INFO):
        assert read(tables="cards.csv").digest == clean.digest
    assert "cards.csv, line 2: left out a line of units" in caplog.text


@pytest.mark.parametrize("first", ["guest,NA,red", "6,NA,"])
def test_a_first_row_with_a_value_is_data(first):
    Path("cards.csv").write_text(f"card,limit,colour\n{first}\n{CARDS}")
    assert read(tables="cards.csv").row_data.related[0].count == 4


def test_a_row_of_sums_is_refused():
    Path("rows.csv").write_text("id,card,amount,label\n1,7,2,a\n2,7,3,b\nTotal,14,5,\n")
    with pytest.raises(InputError, match="line 4: id is 'Total', so this may be a row of sums"):
        list(read_tasks("rows.csv", rows=True, link="card"))
    assert next(read_tasks("rows.csv", rows=True, link="card", ids="exact")).has("Total")


def test_a_dash_joins_nothing_and_a_word_is_remarked_on(caplog):
    assert columns(read(payments(card=["-", "?", "Unknown"])))["card"] == [None, "Unknown", None]
    assert "'Unknown' is taken as a value of card" in caplog.text


@pytest.mark.parametrize(
    ("own", "related"),
    [
        (date(2026, 3, 1), datetime(2026, 3, 1)),
        ("2026-03-01 00:00:00", date(2026, 3, 1)),
        (datetime(2026, 3, 1, 8), "2026-03-01 08:00:00"),
        (True, "true"),
    ],
)
def test_a_link_is_the_same_in_any_type(own, related):
    task = read(payments(card=[own] * 3), tables={"days": pl.DataFrame({"card": [related], "rain": [2.5]})})
    assert columns(task)["card"] == columns(task.row_data.related[0])["card"] * 3


def test_tags_called_labels_are_evidence_where_labels_come_by_id():
    rows, outcomes = payments(label=None, labels=["bug", "docs", "bug"]), payments().select("id", "label")
    task = read(rows, nodes=outcomes)
    assert (task.labels, columns(task)["labels"]) == (("fraud", "ok"), ["docs", "bug", "bug"])
    assert columns(read(rows, schema=RowSchema.of(task))) == columns(task)


def test_times_that_count_steps():
    rows = payments(time=[0.0, 1.5, 743.0], known_from=[24, 48, None])
    with pytest.raises(InputError, match=r"row 1: known_from is 24.*counts steps.*time_unit='hour'"):
        read(rows)
    task = read(rows, time_unit="hour", time_zone="Asia/Tokyo")
    assert (task.row_data.time * 24 / DAY).tolist() == [1.5, 743, 0]
    assert stated(task) == [("10", "fraud", "01-03 00:00"), ("3", "ok", "01-02 00:00")]
    assert read(rows, schema=RowSchema.of(task)).digest == task.digest
    with pytest.raises(InputError, match="row 1: time is '2026-03-01 08:00:00', which is no count of days"):
        read(time_unit="day")

    log = pl.DataFrame({"source": ["a", "b"], "target": ["b", "c"], "step": [1, 25]})
    periods = read_tasks(log, time_column="step", every="day", time_unit="hour", labels=["x", "y"])
    assert [period.id for period in periods] == ["1970-01-01", "1970-01-02"]
