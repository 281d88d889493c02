"""Later rows are read as those of training were, with no option about roles."""

from pathlib import Path

import polars as pl
import pytest
from row_tasks import columns, payments, read, shown, stated

from relax_core.ingest.rows.schema import RowSchema
from relax_core.task import arrays
from relax_producer import InputError

CARDS = pl.DataFrame({"card": [8, 7], "grade": ["007", "012"]})


def schema_of(*rows, **keywords):
    return RowSchema.model_validate_json(RowSchema.of(read(*rows, **keywords)).model_dump_json())


def test_the_same_input_gives_the_same_task_and_the_schema_holds_no_value():
    rows = payments(note=["left at door", "ring the bell", "call me first"]).rename({"id": "ref", "label": "outcome"})
    roles = {"id_column": "ref", "label_column": "outcome", "otherwise": "ok", "time_zone": "Asia/Tokyo"}
    schema = schema_of(rows, tables={"cards": CARDS}, **roles)
    again = read(rows, tables={"Cards": CARDS}, schema=schema)
    assert (again.digest, again.notes) == (read(rows, tables={"cards": CARDS}, **roles).digest, ())
    assert not any(value in schema.model_dump_json() for value in ("door", "007", "300.25", "fraud"))


def test_one_row_has_the_types_and_notations_of_training():
    Path("old.csv").write_text(
        "id;time;card;price;code;blocked;label\n"
        "1;13/03/2026 08:00;7;1.200,50;007;often;ok\n2;14/03/2026 09:00;7;-1;007;never;bad\n"
    )
    Path("new.csv").write_text("ID;Time;Card;Price;code;blocked\n3;01/04/2026 10:00;7.0;1.500;12;often\n")
    task = read("new.csv", schema=schema_of("old.csv", use="blocked"))
    assert columns(task) == {"card": ["7"], "blocked": ["often"], "code": ["12"], "price": ["1500"]}
    assert [column.type for column in task.columns.named] == ["category", "category", "number"]
    assert (shown(task.row_data.time[0]), task.notes) == ("04-01 10:00", ())


def test_many_rows_are_read_as_each_would_be_alone():
    row = pl.int_range(arrays.FEW + 3)
    rows = pl.select(
        id=row + 10_000,
        time=pl.lit("2026-03-01"),
        card=row % 7,
        amount=pl.when(row == 1).then(pl.lit("lots")).otherwise((row / 4).cast(pl.String)),
        shop=pl.when(row == 0).then(pl.lit("NORTH")).otherwise(pl.lit("north")),
        weight=row / 8,
    )
    schema = schema_of(payments(shop=["north", "south", "north"], weight=[1.5, 2.5, 3.5]))
    whole, few = (read(each, schema=schema) for each in (rows, rows.head(3)))
    assert {name: found[:3] for name, found in columns(whole).items()} == columns(few)
    assert columns(few)["amount"] == ["0", None, "0.5"]
    note = "the rows: the column amount has 1 value that could not be read as in training, taken as empty."
    assert whole.notes == few.notes == (note,)


def test_what_is_missing_or_new_is_noted():
    schema = schema_of(payments(till=[1, 2, 1], email=["a@b.c"] * 3), link=["card", "till"], tables={"cards": CARDS})
    task = read(payments(amount=None, tip=[1, 2, 3], email=["a@b.c"] * 3), schema=schema)
    assert (columns(task), task.row_data.related) == ({"card": ["8", "7", "7"], "till": [None] * 3}, ())
    assert task.notes == (
        "the rows: the link till is missing, and is taken as empty.",
        "the rows: the model was trained with amount, which is missing.",
        "the rows: the model was not trained with tip, and does not use it.",
    )


@pytest.mark.parametrize(
    "given",
    [
        pl.DataFrame({"id": [5], "outcome": ["ok"]}),
        pl.DataFrame({"id": [5], "label": ["ok"]}),
        {"nodes": [{"id": 5, "label": "ok"}]},
        {"rows": [], "nodes": [{"id": 5.0, "outcome": "ok"}], "tables": {"cards": []}},
    ],
)
def test_labels_may_come_alone(given):
    schema = schema_of(payments().rename({"label": "outcome"}), label_column="outcome", tables={"cards": CARDS})
    task = read(given, schema=schema, kb="k")
    assert (len(task.ids), len(task.row_data.time), stated(task), task.notes) == (0, 0, [("5", "ok", None)], ())
    assert columns(task) == {"card": []}


def test_a_related_table_may_come_alone():
    task = read(
        payments().clear(), tables={"cards": CARDS.with_columns(grade=12)}, schema=schema_of(tables={"cards": CARDS})
    )
    assert columns(task.row_data.related[0]) == {"card": ["7", "8"], "grade": ["12", "12"]}


@pytest.mark.parametrize(
    ("rows", "keywords", "message"),
    [
        (payments(time=None), {}, "no column 'time'"),
        (payments(id=None), {"kb": "k"}, "no column 'id'"),
        (None, {"tables": {"visits_today": CARDS}}, "no other table 'visits_today'. Its tables are: visits"),
        (None, {"tables": {"visits": CARDS}}, "visits: it has no column 'time'"),
        (None, {"tables": {"visits": payments(card=None)}}, "visits: it has no column 'card'"),
        (None, {"link": "amount"}, "no link 'amount', only card"),
    ],
)
def test_what_the_model_cannot_do_without_is_refused(rows, keywords, message):
    schema = schema_of(tables={"visits": payments(label=None)})
    with pytest.raises(InputError, match=message):
        read(rows, schema=schema, **keywords)
