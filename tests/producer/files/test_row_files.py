"""Tables of rows from the command line, and as uploads."""

import gzip
from contextlib import closing
from pathlib import Path

import polars as pl

from relax_core.knowledge.rows import blocks
from relax_core.knowledge.stored.snapshot import read
from relax_core.opening import open_store
from relax_core.settings import Settings
from shops import made_shop

FLAGS = "--rows --link card --link terminal --time-column time --label-column chargeback --delay 7d --otherwise no"


def test_a_command_an_upload_and_json_give_the_same_result(relax, serve):
    payments, cards = made_shop(days=20, payments_a_day=20)
    frauds = payments.filter(pl.col("chargeback") == "yes").select("id", "chargeback")
    payments = payments.drop("chargeback")
    Path("payments.csv").write_text("Payments of the shop\n\n" + payments.write_csv())
    Path("cards.csv.gz").write_bytes(gzip.compress(cards.write_csv().encode()))
    frauds.write_parquet("frauds.parquet")
    ran = relax("label", "payments.csv", "--table", "cards.csv.gz", "--nodes", "frauds.parquet", *FLAGS.split())
    assert "cards.csv.gz: a description of each card" in ran.err
    assert list(ran.nodes) == payments["id"].cast(str).to_list()

    http, roles = serve(), {"link": ["card", "terminal"], "time_column": "time", "label_column": "chargeback"}
    roles |= {"delay": "7d", "otherwise": "no"}
    names = {"rows": "payments.csv", "table": "cards.csv.gz", "nodes": "frauds.parquet"}
    files = {field: (name, Path(name).read_bytes()) for field, name in names.items()}
    receipt = http.post("/api/jobs?wait=100", files=files, data=roles).raise_for_status().json()
    assert [job["result"] for job in receipt["accepted"]] == ran.lines
    assert any(note.startswith("cards.csv.gz: a description") for note in receipt["notes"])

    task = {
        "rows": payments.cast({"time": str}).to_dicts(),
        "nodes": frauds.to_dicts(),
        "tables": {"cards": cards.to_dicts()},
    }
    receipt = http.post("/api/jobs?wait=100", json=task | roles).raise_for_status().json()
    assert [job["result"] for job in receipt["accepted"]] == ran.lines


def test_a_later_day_is_learned_with_the_types_that_the_knowledge_base_has(relax):
    payments, _ = made_shop(days=20, payments_a_day=20)
    payments = payments.with_columns(store_id=pl.col("id") % 4, grade=pl.format("0{}", pl.col("id") % 3))
    payments.head(-2).write_csv("past.csv")
    payments.tail(2).with_columns(grade=12, tip=1.5).write_csv("day.csv")
    learned = relax("label", "past.csv", "--kb", "k", *FLAGS.split())
    day = relax("label", "day.csv", "--kb", "k", *FLAGS.split())
    assert "numbers: amount, tip; categories: store_id, grade." in day.err
    payments.tail(1).select("id", chargeback=pl.lit("yes")).write_csv("late.csv")
    assert "read 0 rows and 1 label" in relax("label", "late.csv", "--kb", "k", *FLAGS.split()).err
    assert relax("label", "past.csv", "--kb", "k", *FLAGS.split()).lines[0]["id"] == learned.lines[0]["id"]


def test_a_rows_children_are_erased_with_it(relax):
    payments, _ = made_shop(days=20, payments_a_day=20)
    payments.write_csv("payments.csv")
    gift = pl.when(pl.col("id") == payments["id"][5]).then(pl.lit("x-ray-specs")).otherwise(pl.lit("socks"))
    payments.select("id", gift=gift).write_csv("items.csv")
    relax("label", "payments.csv", "--table", "items.csv", "--link", "id", "--kb", "k", *FLAGS.split())

    def gifts():
        with closing(open_store(Settings.load())) as store:
            snapshot = read(store, "k", lambda snapshot: snapshot)
            [block] = blocks.read(snapshot, blocks.records_of(snapshot))
        return block.batch.related[0].columns.named[0].levels.to_list()

    assert gifts() == ["socks", "x-ray-specs"]
    relax("kb", "erase", "k", payments["id"][5])
    assert gifts() == ["socks"]


def test_a_fault_names_its_line_and_the_flag(relax):
    Path("rows.csv").write_text('id,card_id,note,label\n1,7,"two\nlines",a\n2,7,,b\n1,8,,a\n')
    assert "--link card_id" in relax("label", "rows.csv", "--rows", status=2).err
    assert (
        "line 5: id is '1', as in an earlier row"
        in relax("label", "rows.csv", "--rows", "--link", "card_id", status=2).err
    )
    ran = relax("label", "x.csv", "--rows", "--link", "card_id", "--table", "rows.csv", "-o", "rows.csv", status=2)
    assert "would overwrite an input" in ran.err
