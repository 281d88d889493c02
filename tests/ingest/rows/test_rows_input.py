"""Tables whose rows are the nodes: what is read from them, and what is refused."""

import json
import logging
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from row_tasks import PAYMENTS, ROLES, cells, columns, payments, read, shown, stated

from relax_core.task import arrays, mentions
from relax_core.task.task import TaskArrays
from relax_core.task.times import DAY
from relax_producer import InputError, read_tasks
from relax_producer.files.output.writing import write_table

CARDS = pl.DataFrame({"card": [8, 7], "bank": ["b2", "b1"], "age": [30, 41]})
BANKS = pl.DataFrame(
    {"bank": ["b1", "b1", "b2"], "time": ["2026-02-03", "2026-02-01", "2026-02-01"], "loss": [3, 1, 2]}
)
LABELS = pl.DataFrame(
    {"id": [2, 2, 99], "label": ["fraud", "ok", "ok"], "known_from": ["2026-03-20", "2026-03-15", None]}
)
LINKED = {"link": ["card", "bank"], "tables": {"cards": CARDS, "banks": BANKS}, "nodes": LABELS}


def test_rows_are_nodes_by_id_with_their_times_links_and_labels():
    task = read(otherwise="fine")
    assert (task.ids.to_list(), task.order.tolist(), len(task.edges)) == (["10", "2", "3"], [2, 0, 1], 0)
    assert columns(task) == {"card": ["8", "7", "7"], "amount": ["20", "300.25", "1.5"]}
    assert list(map(shown, task.row_data.time)) == ["03-02 09:30", "03-13 10:00", "03-01 08:00"]
    assert stated(task) == [("10", "fraud", None), ("3", "ok", None)]
    assert (task.labels, task.known.tolist()) == (("fine", "fraud", "ok"), [1, -1, 2])
    assert (task.row_data.delay, task.row_data.otherwise) == (DAY, "fine")


def test_a_row_may_have_several_labels_and_a_label_may_be_for_an_earlier_row():
    task = read(nodes=LABELS)
    assert stated(task)[1:3] == [("2", "ok", "03-15 00:00"), ("2", "fraud", "03-20 00:00")]
    assert stated(task)[-1] == ("99", "ok", None)
    assert (task.ids.to_list(), task.known.tolist()) == (["10", "2", "3"], [0, 0, 1])
    assert list(map(shown, task.since)) == [None, "03-20 00:00", None]


def test_a_blocked_row_is_stated_as_such_and_the_column_is_no_evidence():
    own = read(payments(blocked=[False, True, True]))
    assert stated(own) == [("10", "fraud", None), ("2", "blocked", None), ("3", "ok", None)]
    assert own.digest == read(nodes=pl.DataFrame({"id": [2, 3], "blocked": ["Yes", "no"]})).digest
    assert list(columns(own)) == ["card", "amount"]
    later = read(nodes=pl.DataFrame({"id": [2], "blocked": [True], "known_from": ["2026-03-14"]}))
    assert stated(later)[1] == ("2", "blocked", "03-14 00:00")


def test_related_tables_are_sorted_and_a_link_may_be_only_in_them():
    banks, cards = read(**LINKED).row_data.related
    assert (cards.name, cards.time) == ("cards", None)
    assert columns(cards) == {"bank": ["b1", "b2"], "card": ["7", "8"], "age": ["41", "30"]}
    assert columns(banks) == {"bank": ["b1", "b2", "b1"], "loss": ["1", "2", "3"]}
    assert list(map(shown, banks.time)) == ["02-01 00:00", "02-01 00:00", "02-03 00:00"]


@pytest.mark.parametrize("header", ["user", "id", "Payer"])
def test_a_related_table_names_an_entity_by_a_link_its_kind_or_its_own_id(header):
    rows, users = payments(payer=[1, 2, 1], payee=[2, 1, 3]), pl.DataFrame({header: [1, 2], "age": [20, 30]})
    data = read(rows, link=["payer=user", "payee=user"], tables={"users": users}).row_data
    assert [(link.values.name, link.kind) for link in data.links] == [("payee", "user"), ("payer", "user")]
    assert [(link.kind, cells(link.values)) for link in data.related[0].links] == [("user", ["1", "2"])]


def test_children_of_the_rows_are_linked_by_the_rows_own_id():
    items = pl.DataFrame({"id": [3, 3, 2], "price": [1.0, 2.5, 4.0]})
    task = read(link=["card", "id"], tables={"items": items})
    assert columns(task)["id"] == ["10", "2", "3"]
    assert columns(task.row_data.related[0]) == {"id": ["2", "3", "3"], "price": ["4", "1", "2.5"]}
    assert columns(mentions.erased(task, "3").row_data.related[0]) == {"id": ["2"], "price": ["4"]}
    assert [table.count for table in mentions.erased(task, "card:7").row_data.related] == [0]


@pytest.mark.parametrize("card", [[7.0, 8.0, 7.0], ["7", "8", "7"], ["7.0", " 8", "7"]])
def test_a_link_has_the_same_values_whatever_their_type(card):
    assert read(payments(card=card, id=["3.0", "10", "2"])).digest == read().digest


def test_a_point_that_groups_thousands_is_no_part_of_a_link():
    Path("rows.csv").write_text(payments(card=["1.000", "1.002", "1"]).write_csv(separator=";"))
    assert columns(read("rows.csv"))["card"] == ["1002", "1", "1000"]


def test_a_word_has_one_spelling_whatever_rows_come_with_it():
    rows = payments(brand=["Visa", "VISA", "DE"])
    assert columns(read(rows))["brand"] == ["visa", "DE", "visa"]
    assert columns(read(rows.slice(1, 1)))["brand"] == ["visa"]


def test_an_empty_link_is_no_entity():
    assert columns(read(payments(card=["-", "", "7"]), unknown="-"))["card"] == [None, "7", None]
    assert columns(read(payments(card=["NULL", "n/a", "NA"])))["card"] == [None, "NA", None]
    assert columns(read(payments(card=[float("nan"), 8.0, None])))["card"] == ["8", None, None]


@pytest.mark.parametrize("type", [pl.Int64, pl.UInt64, pl.String])
def test_many_whole_numbers_are_read_as_their_text_would_be(type):
    rng, count = np.random.default_rng(0), arrays.FEW + 200
    ids = np.append(
        np.arange(200), rng.choice(10**6, count - 200, False) * 10 ** rng.integers(0, 12, count - 200) + 201
    )
    ids = rng.permutation(np.unique(ids))
    times = pl.Series(rng.integers(1.6e9, 1.7e9, len(ids)) * 1000).cast(pl.Datetime("ms"))
    rows = pl.DataFrame({"id": ids, "time": times, "card": ids % 120, "label": np.where(ids % 3, "a", "b")})
    rows = rows.with_columns(pl.when(pl.col("card") > 5).then("card"))
    # A space calls for the rules on names, and leaves the same names.
    padded = rows.with_columns(pl.col("id", "card", "time").cast(pl.String) + " ")
    plain = rows.cast({"id": type, "card": type, **({"time": type} if type == pl.String else {})})
    quick, slow = (read(each, time_zone="Asia/Tokyo") for each in (plain, padded))
    assert quick.ids.to_list() == sorted(map(str, ids))
    assert (quick.digest, quick.order.tolist()) == (slow.digest, slow.order.tolist())


def test_a_row_that_is_listed_twice_counts_once():
    twice = read(pl.concat([payments(amount=[None, 2, 3]), payments(amount=[None, 2, 3]).head(2)]))
    assert (twice.digest, twice.order.tolist()) == (read(payments(amount=[None, 2, 3])).digest, [2, 0, 1])


def test_rows_with_no_id_are_numbered_if_nothing_is_remembered():
    assert read(payments(id=None), kb="k", learn=False).ids.to_list() == ["row 1", "row 2", "row 3"]


@pytest.mark.parametrize(
    ("delay", "seconds"),
    [
        ("7d", 604_800),
        ("7D", 604_800),
        ("30m", 1800),
        ("1h 30min", 5400),
        (0, 0),
        ("0s", 0),
        (timedelta(days=2), 172_800),
    ],
)
def test_a_delay_is_a_duration(delay, seconds):
    assert read(delay=delay).row_data.delay == 1000 * seconds


def test_times_are_in_the_users_zone():
    task = read(nodes=LABELS, time_zone="Europe/Paris")
    assert (shown(task.row_data.time[0]), stated(task)[1][2]) == ("03-02 08:30", "03-14 23:00")


def test_columns_are_screened_but_nothing_is_taken_for_a_drawing():
    rows = payments(color=["red", "blue", "red"], email=["a@b.c", "d@e.f", "g@h.i"])
    task = read(rows, tables={"cards": CARDS.with_columns(label=pl.lit("fraud"))})
    assert list(columns(task)) == ["card", "amount", "color"]
    assert list(columns(task.row_data.related[0])) == ["card", "age", "bank"]


@pytest.mark.parametrize(("unlabelled", "is_kept"), [(2, True), (150, False)])
def test_a_column_that_only_labelled_rows_have_is_left_out_unless_that_may_be_chance(unlabelled, is_kept):
    row = pl.int_range(200)
    rows = pl.select(id=row, time=pl.lit("2026-03-01"), card=row % 9, label=pl.when(row >= unlabelled).then(row % 2))
    rows = rows.with_columns(refund=pl.when(pl.col("id") >= 180).then(2.5))
    assert ("refund" in columns(read(rows))) == is_kept


def test_every_format_gives_the_same_task_in_any_order():
    expected, tables = read(**LINKED).digest, {"rows": payments(), "labels": LABELS, "cards": CARDS, "banks": BANKS}
    for end in (".csv", ".tsv", ".parquet", ".xlsx"):
        for name, table in tables.items():
            with Path(name + end).open("wb") as file:
                write_table(table.reverse(), end, file)
        files = {"tables": [f"cards{end}", f"banks{end}"], "nodes": f"labels{end}"}
        assert read(f"rows{end}", link=["bank", "card"], **files).digest == expected, end
    rows, labels, cards, banks = (table.to_dicts() for table in tables.values())
    frames = {"tables": {"cards": pd.DataFrame(cards), "banks": pd.DataFrame(banks)}, "nodes": pd.DataFrame(labels)}
    assert read(pd.DataFrame(rows), **LINKED | frames).digest == expected
    task = ROLES | {"rows": rows, "nodes": labels, "tables": {"cards": cards, "banks": banks}, "link": LINKED["link"]}
    Path("task.json").write_text(json.dumps(task))
    assert [each.digest for each in read_tasks("task.json", task)] == [expected] * 2
    assert next(read_tasks(task, rows=True, delay="2d")).row_data.delay == 2 * DAY


def test_a_named_index_is_a_column():
    rows, cards = pd.DataFrame(PAYMENTS).set_index(["id", "time"]), pd.DataFrame(CARDS.to_dicts()).set_index("card")
    assert read(rows, tables={"cards": cards}).digest == read(tables={"cards": CARDS}).digest


def test_columns_may_be_given_by_their_numbers_in_the_rows():
    numbers = {"id_column": 1, "time_column": 2, "label_column": 5}
    payments().write_csv("rows.csv")
    CARDS.write_csv("cards.csv")
    assert read("rows.csv", link=3, tables="cards.csv", **numbers).digest == read(tables={"cards": CARDS}).digest
    payments().write_csv("bare.csv", include_header=False)
    with pytest.raises(InputError, match=r"line 1: is '3, 2026.* a header\?"):
        read("bare.csv", link="3=card", **numbers)
    bare = read("bare.csv", link="3=card", no_header=True, **numbers)
    assert columns(bare) == {"column 3": ["8", "7", "7"], "column 4": ["20", "300.25", "1.5"]}


def test_the_digest_covers_all_content():
    changes = [
        {},
        {"delay": "2d"},
        {"otherwise": "ok"},
        {"link": ["card=c", "bank"]},
        {"nodes": LABELS.head(2)},
        {"nodes": LABELS.with_columns(pl.col("known_from").str.replace("15", "16"))},
        {"tables": {"plastic": CARDS, "banks": BANKS}},
        {"tables": {"cards": CARDS.with_columns(age=1), "banks": BANKS}},
        {"tables": {"cards": CARDS, "banks": BANKS.with_columns(time=pl.lit("2026-02-01"))}},
        {"tables": {"cards": CARDS, "banks": pl.concat([BANKS, BANKS.head(1)])}},
        *({"rows": payments(**{name: PAYMENTS[name][::-1]})} for name in ("id", "time", "amount", "label")),
        {"rows": payments(card=[7, 8, 8])},
        {"rows": payments(blocked=[False, False, True])},
    ]
    assert len({read(**LINKED | change).digest for change in changes}) == len(changes)


def test_a_task_of_rows_survives_its_bytes():
    task = read(**LINKED, otherwise="ok")
    again = TaskArrays.from_bytes(task.to_bytes())
    assert again.to_bytes() == task.to_bytes()
    assert (columns(again), stated(again), again.row_data.otherwise) == (columns(task), stated(task), "ok")
    assert list(map(columns, again.row_data.related)) == list(map(columns, task.row_data.related))


def test_a_row_that_is_taken_out_takes_its_labels_and_its_only_entity_along():
    task = read(**LINKED).without("10").without("99")
    assert columns(task) == {"card": ["7", "7"], "amount": ["300.25", "1.5"]}
    assert task.row_data.links[0].values.levels.to_list() == ["7"]
    assert ([row for row, _, _ in stated(task)], len(task.row_data.time)) == (["2", "2", "3"], 2)


def test_the_run_says_what_role_each_table_has(caplog):
    visits = pl.DataFrame({"card": [1, 1], "day": ["2026-01-01", "2026-01-02"]})
    with caplog.at_level(logging.INFO, "relax.input"):
        read(**LINKED | {"tables": LINKED["tables"] | {"visits": visits}}, otherwise="ok")
    assert caplog.messages[:6] == [
        "rows: read 3 rows and 5 labels (fraud, ok). A label with no date counts 1 day after its row. "
        "A row that has none by then is ok, unless it was blocked.",
        "rows: the rows to label; id = id, time = time, label = label, links = card; numbers: amount.",
        "nodes: labels by id; id = id, label = label, known from = known_from.",
        "banks: a history of each bank, in 3 rows; time = time, links = bank; numbers: loss.",
        "cards: a description of each card, in 2 rows; links = bank and card; numbers: age.",
        "visits: the children of each card, in 2 rows with no time; links = card; dates: day.",
    ]
    assert "visits: no value of card is in another table" in caplog.messages[6]
    assert "visits: it has dates in day but lacks the time column" in caplog.messages[7]


_SOON = f"{datetime.now(UTC) + timedelta(days=3):%Y-%m-%d %H:%M:%S}"
_MANY = pl.select(id=(k := pl.int_range(300)), device=k % 70, shop_id=k % 5, amount=k % 50 / 7, size=k % 3, label=k % 2)


@pytest.mark.parametrize(
    ("rows", "keywords", "message"),
    [
        (_MANY, {"link": [], "time_column": None, "delay": None}, r"recur: shop_id, device\. .*link='shop_id'"),
        (None, {"delay": None}, r"row 1: label is 'ok', a label with no date.*delay='0'"),
        (payments(known_from=["2026-03-05", None, None]), {"delay": None}, "row 2: label is 'fraud', a label with no"),
        (payments(id=None), {"kb": "k"}, "no column 'id'.*remembered"),
        (payments(id=None), {"nodes": LABELS}, "no column 'id'.*Labels find"),
        (payments(id=[1, None, 2]), {}, "row 2: id is empty"),
        (payments(id=[3, 10, 3]), {}, "row 3: id is 3, as in an earlier row, which differs from it in its time"),
        (payments(id=[3, 1, 3], time=["2026-03-01"] * 3, amount=[1, 2, None]), {}, "differs from it in amount"),
        (payments(time=["2026-03-01 08:00:00", _SOON, _SOON]), {}, "row 2: time .* more than two days from now"),
        (payments(time=["2026-03-01", None, "2026-03-01"]), {}, "row 2: time is empty"),
        (payments(time=None), {}, "no column 'time'"),
        (payments(card=[1e17, 1.0, 2.0]), {}, "lost its last digits"),
        (payments(blocked=["no", "maybe", "no"]), {}, "row 2: blocked is 'maybe', and must be true or false"),
        (payments(label=["ok", "NA", "fraud"]), {}, "'NA', which may mean that the label is not known"),
        (payments(label=["0.0", "1.0", None]), {"otherwise": 0}, "and otherwise is '0'"),
        (payments(label=None), {}, "no column 'label'"),
        (payments().clear(), {}, "it has no rows"),
        (None, {"nodes": pl.DataFrame({"id": [3], "label": ["fraud"]})}, "'3' is listed twice with different labels"),
        (payments(label=None), {"nodes": LABELS.tail(1)}, "none of its ids, such as '99', is that of a row"),
        (None, {"nodes": CARDS.rename({"card": "id"})}, "no column 'label'.*goes in tables="),
        (None, {"link": ["card", "crad"]}, "no column 'crad'"),
        (None, {"link": ["card:time"]}, "not COLUMN or COLUMN=KIND"),
        (None, {"link": ["card", "label"]}, "label has the role 'label', so it cannot be a link"),
        (None, {"link": ["card", "bank"], "tables": {"banks": BANKS}}, "banks: no link joins it to the rows"),
        (None, {"tables": ["a/cards.csv", "b/cards.parquet"]}, "two related tables are called 'cards'"),
        (None, {"ignore": "amout"}, "no column 'amout'"),
        (None, {"delay": "7"}, "no length of time"),
        (None, {"delay": "1M"}, "no length of time"),
        (None, {"delay": "-1d"}, "no length of time"),
        (None, {"delay": None, "otherwise": "ok"}, "how long a row waits"),
        (None, {"otherwise": "fine", "labels": ["ok", "fraud"]}, "'fine' is not one of the labels"),
        (None, {"time_column": None}, "the rows have none"),
        (None, {"every": "day"}, "Leave out every="),
        (None, {"rows": False}, "pass rows=True"),
        (None, {"rows": False, "time_column": None, "delay": None, "tables": {"c": CARDS}}, "belongs to rows"),
        ({"rows": [], "edges": [{"source": 1, "target": 2}]}, {}, "has no edges"),
        ({"rows": [{}]}, {}, "no attribute 'card'"),
        ({"rows": [{"id": 1}, 2]}, {}, "row 2: it should be a valid object"),
    ],
)
def test_a_fault_is_refused_with_its_place_and_its_fix(rows, keywords, message):
    with pytest.raises(InputError, match=message):
        list(read_tasks(payments() if rows is None else rows, **ROLES | keywords))
