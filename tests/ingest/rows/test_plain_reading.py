"""A request's rows are read in plain Python just as the normaliser reads them, and a bad one is refused alone."""

import json
import random
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import pytest

from relax_core.errors import InputError
from relax_core.ingest.attributes import read_task
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.json_text import DECODER
from relax_core.ingest.normalise import normalise
from relax_core.ingest.online.converting import plain_of, table_of
from relax_core.ingest.online.plain import PlainLabel, PlainRow
from relax_core.ingest.online.rows import RowReader
from relax_core.ingest.rows import tables
from relax_core.ingest.rows.schema import RowSchema
from relax_core.task.dated import UNDATED
from relax_core.task.schema import Digits

NOON, NOON_MS = "2026-05-31T12:00Z", 1_780_228_800_000
NAMES = [7, 8, -1, "7", "007", "a b", "José", "Jose\u0301", "北京", " a", "NA", "NULL", "", "\\N", "#REF!", "x\n", "-"]
NAMES += [Digits("1.10"), 1.1, 7.0, "7.0", "1,004", "4.1E+15", 2**60, True, "2026-05-31 00:00:00", "12:00", [1], "٣.0"]
TIMES = [NOON, "2026-05-31", "2026-05-31 08:00", "2026-05-31T08:00:01.2346", "2026-05-31T08:00:01.999999999Z"]
TIMES += ["2026-05-31T08:00:01+05:30", "2026-05-31 08:00-0800", "2026-05-31T08:00:00.12-03", "2026-03-29 02:30"]
TIMES += ["2025-10-26 02:30:00", "1969-12-31 23:59:59", "1970-01-01", "2026-02-30", "2026-05-31T24:00", "2099-01-01"]
TIMES += ["31/05/2026 08:00", "01/02/2026", "31 May 2026", " 2026-05-31", "", "soon", "-1", 46000, 20260531, 12, 1.5]
TIMES += [1780228800, 1780228800.123, 1780228800123, 1780228800123456, "1780228800", "1.78e9", True]
TIMES += [datetime(2026, 5, 31, 8, 0, 1, 2600), datetime(2026, 5, 31, tzinfo=UTC), date(2026, 5, 31)]
NUMBERS = [0, 1, -1, -1.0, 0.1, -0.0, 1e-50, 1e39, 2**24 + 1, 2**70, True, "12", "1.500", "1,5", "1,500.25", "$3", "5%"]
NUMBERS += ["", "NA", "n/a", "nan", "inf", " 4 ", "many", "true", "1e3", Digits("1.50"), [1, 2], {"a": 1}]
WORDS = [
    "web",
    "Web",
    "WEB.",
    "aB",
    "UK",
    "a1B",
    "in  store",
    " app ",
    "ÉTÉ",
    "ﬁne",
    "İst",
    "ΟΔΟΣ",
    "a-B",
    "",
    "NA",
    "-1",
]
WORDS += [3, 3.0, Digits("3.10"), "3.0", False, "a\tb", "a\u200bb", "😀", ["a", "b"], {"a": 1}, "Thanks, it's here!"]
WORDS += ["so\u00adft \U0001f469\u200d\U0001f4bb", "a\x1fb", "a\u0085b\u00a0", date(2026, 5, 31)]
LABELS = ["ok", "fraud", "fraud", "OK", "Fraud", 1, True, "", "NA", "unknown", "-1", " ok", "#N/A", 1.0]
MESSY = {"id": NAMES, "card": NAMES, "order": NAMES, "time": TIMES, "time (PST)": TIMES, "known_from": TIMES}
MESSY |= {"amount": NUMBERS, "tip": NUMBERS, "Tip": NUMBERS, "price": NUMBERS, "opened": TIMES, "label": LABELS}
MESSY |= {"channel": WORDS, "zip": WORDS, "note": WORDS, "extra": WORDS, "known": [True, False]}
MESSY |= {"blocked": [True, False, "yes", 0, "", "maybe"], "place": [[1, 2.5], [1], "[3, 4]", [None, 1], 5, ["1", "2"]]}
OPTIONS = {
    "usual": {"otherwise": "ok"},
    "markers": {"unknown": ["NA", "-1"], "time_zone": "Europe/Paris", "ids": "exact", "dates": "day-first"},
    "commas": {"decimal": ",", "delay": None, "time_column": "time (PST)", "ids": "numbers"},
    "steps": {"time_unit": "hour"},
}


def payment(k, options):
    day = f"2026-03-{1 + k % 28:02} 0{k % 9}:30:00"
    time = k if "time_unit" in options else day
    row = {"id": k, options.get("time_column", "time"): time, "card": k % 5, "opened": day, "place": [k, k / 7]}
    row |= {"amount": f"{k},25" if "decimal" in options else k + 0.25, "tip": k % 3 or None, "zip": f"0{k % 4}"}
    row |= {"channel": ["web", "app", None][k % 3], "note": f"parcel {k} came late again"}
    return row | {"label": ["ok", "fraud"][k % 2], "known_from": time}


def schema_of(options):
    rows = [payment(k, options) for k in range(40)]
    items = [{"order": k // 2, "price": k + 0.5} for k in range(80)]
    roles = {"link": ["card", "id=order", "order"], "time_column": "time", "delay": "1d"} | options
    body = {"rows": rows, "tables": {"items": items}, "link": roles.pop("link")}
    frames, header = read_task(body)
    return RowSchema.of(normalise(frames, (), Layout(rows=True, **roles), header).only())


@pytest.fixture(scope="module")
def reader():
    return RowReader(schema_of({}))


def messy_body(rng, options):
    def messed(item):
        for key in rng.choices([*item, *item, "extra", "blocked", "Tip", "known"], k=rng.choice([0, 1, 1, 1, 2])):
            if (chance := rng.random()) < 0.1:
                item.pop(key, None)
            else:
                item[key] = None if chance < 0.15 else rng.choice(MESSY[key])
        return item

    rows = [payment(rng.randrange(4), options) for _ in range(rng.choice([0, 1, 1, 1, 1, 2]))]
    body = {"rows": list(map(messed, rows))}
    if rng.random() < 0.2 or not rows:
        label = {key: value for key, value in payment(1, options).items() if key in ("id", "label", "known_from")}
        body[rng.choice(["nodes"] if rows else ["nodes", "rows"])] = [messed(dict(label)) for _ in range(2)]
    if rng.random() < 0.2:
        body["tables"] = {rng.choice(["items", "Items"]): [messed({"order": 1, "price": 2 - k}) for k in range(2)]}
    return body | rng.choice([{}, {}, {}, {"learn": False}, {"id": Digits("1.10"), "meta": {"a": 1}}])


def as_bytes(body):
    """With the digits that json.dumps would drop."""
    text = json.dumps(body, ensure_ascii=False, default=str)
    return text.replace("1.1,", "1.10,").replace("3.1,", "3.10,").encode()


def normalised(schema, body):
    frames, header = read_task(body, {"kb": "shop", "options": {"score": True}}, of_rows=True)
    return normalise(frames, (), Layout(schema=schema), header).only()


def content(task):
    return task._replace(header=task.header.model_dump())


def comparisons(options, seed, count):
    """For each body that needs no normaliser: what was read, and what the normaliser reads or why it refuses."""
    rng, reader = random.Random(seed), RowReader(schema := schema_of(options))
    row = payment(1, options)
    each_cell = [{"rows": [row | {key: cell}]} for key in row if key != "tip" for cell in MESSY[key]]
    for k, body in enumerate([*each_cell, *(messy_body(rng, options) for _ in range(count))]):
        given = as_bytes(body) if k % 3 else body
        with suppress(InputError):
            if found := reader.read("shop", given, at_once=True):
                try:
                    wanted = content(plain_of(normalised(schema, DECODER.decode(given.decode()) if k % 3 else body)))
                except InputError as error:
                    wanted = error
                yield body, content(found), wanted


def agree(body, found, wanted):
    if not isinstance(wanted, InputError):
        return found == wanted
    # The normaliser takes a column of times in one form and unit. Row by row, each has its own.
    is_mixed = "which is not a date" in str(wanted) and max(len(body["rows"]), len(body.get("nodes", ()))) > 1
    return is_mixed or bool(found.refused)


@pytest.mark.parametrize("name", OPTIONS)
def test_messy_cells_are_read_as_the_normaliser_reads_them(name):
    compared = list(comparisons(OPTIONS[name], seed=0, count=80))
    assert len(compared) > 100
    assert [each for each in compared if not agree(*each)] == []


def test_the_usual_cells_need_no_normaliser(reader):
    row = {
        "id": "p1",
        "time": NOON,
        "card": 7,
        "amount": 0.1,
        "channel": "Web",
        "zip": 3,
        "note": " Très  bien",
        "x": 1,
    }
    body = {"rows": [row], "nodes": [{"id": 3, "label": "fraud", "known_from": NOON_MS}, {"id": 4, "blocked": True}]}
    body["tables"] = {"items": [{"order": "p1", "price": "2.5"}]}
    task = reader.read("shop", json.dumps(body).encode(), at_once=True)
    cells = {"amount": 0.10000000149011612, "channel": "web", "zip": "3", "note": "Très bien"}
    assert task.rows == [PlainRow("p1", NOON_MS, {"card": "7", "id": "p1"}, cells)]
    assert task.related == {"items": [PlainRow("", None, {"order": "p1"}, {"price": 2.5})]}
    assert task.labels == [PlainLabel("3", NOON_MS, "fraud"), PlainLabel("4", UNDATED, None)]
    assert task.notes == [
        "the rows: the model was trained with opened, place, which is missing.",
        "the rows: the model was not trained with x, and does not use it.",
    ]
    assert (task.header.kb, task.header.options.score, task.header.learn) == ("shop", True, True)


def test_an_id_keeps_its_digits(reader):
    body = b'{"id": 2.50, "rows": [{"id": 1.10, "time": "2026-05-31"}, {"id": 1.1, "time": "2026-05-31"}]}'
    task = reader.read("shop", body, at_once=True)
    assert (task.header.id, [row.id for row in task.rows]) == ("2.50", ["1.10", "1.1"])


def test_what_is_slow_to_read_is_not_read_at_once(reader):
    unusual, many = [{"id": 1, "time": "31 May 2026"}], [{"id": k, "time": NOON} for k in range(500)]
    for rows in (unusual, many):
        for body in ({"rows": rows}, json.dumps({"rows": rows}).encode()):
            assert reader.read("shop", body, at_once=True) is None
            assert len(reader.read("shop", body).rows) == len(rows)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"time": None}, "time is missing"),
        ({"time": "soon"}, "not a date or a time"),
        ({"time": f"{datetime.now(UTC) + timedelta(days=3):%Y-%m-%d %H:%M}"}, "more than two days from now"),
        ({"card": "x" * 10_001}, "over the limit"),
        ({"card": "\ud800"}, "valid Unicode"),
        ({"label": "x" * 1001}, "over the limit"),
        ({"amount": 10**5000}, "digits"),
        ({"known_from": "later"}, "not a date or a time"),
    ],
)
def test_a_bad_row_is_refused_with_its_label_and_its_children(reader, bad, cause):
    rows = [{"id": k, "time": "31 May 2026" if k % 2 else NOON, "amount": k, "label": "ok"} for k in range(5)]
    rows[3] |= bad
    nodes = [{"id": k, "label": "fraud", "known_from": NOON} for k in ("3.0", 9)]
    items = [{"order": k, "price": k} for k in (2, 3)]
    task = reader.read("shop", {"rows": rows, "nodes": nodes, "tables": {"items": items}})
    [(where, error)] = task.refused
    assert where == "row 4" and str(error).startswith("row 4: ") and cause in str(error) and "row 1" not in str(error)
    good = {"rows": rows[:3] + rows[4:], "nodes": nodes[1:], "tables": {"items": items[:1]}}
    assert content(task)[:-1] == content(reader.read("shop", good))[:-1]
    with pytest.raises(InputError, match=cause):
        reader.read("shop", {"rows": rows[3:4]})


@pytest.mark.parametrize("time", [NOON, "31 May 2026"])
def test_of_two_rows_with_one_id_the_first_stands(reader, time):
    rows = [{"id": 1, "time": time, "amount": k, "label": name} for k, name in ((1, "ok"), (1, "ok"), (2, "fraud"))]
    task = reader.read("shop", {"rows": rows, "nodes": [{"id": 1, "label": "fraud"}, {"id": 2, "label": "OK"}]})
    assert [row.cells for row in task.rows] == [{"amount": 1.0}] and task.labels == [("1", UNDATED, "ok")]
    assert [each.where for each in task.refused] == ["row 3", "node 1", "node 2"]


def test_other_bad_objects_are_refused_alone(reader):
    rows = [{"time": NOON}, 5, {"id": 1, "time": NOON}]
    task = reader.read("shop", {"rows": rows, "nodes": [{"label": "ok"}], "tables": {"items": [{"order": "#REF!"}]}})
    assert [each.where for each in task.refused] == ["row 1", "row 2", "node 1", "table items, row 1"]
    assert [row.id for row in task.rows] == ["1"] and not task.labels and not task.related


def test_rows_with_no_id_keep_their_numbers(reader):
    task = reader.read("shop", {"rows": [{"time": time} for time in ("soon", NOON, "1 May 2026")], "learn": False})
    assert [row.id for row in task.rows] == ["row 2", "row 3"]


@pytest.mark.parametrize("odd", [{"a": 1}, "\ud800", [[1]]])
def test_a_cell_that_cannot_be_read_costs_no_other_row_its_value(reader, odd):
    rows = [{"id": k, "time": NOON, "amount": cell, "channel": cell} for k, cell in enumerate([odd, 2])]
    assert [row.cells for row in reader.read("shop", {"rows": rows}).rows] == [{}, {"amount": 2.0, "channel": "2"}]


@pytest.mark.parametrize(
    "body",
    [
        *(b"", b"{", b"[]", b"null", b"\xff", b"[" * 100_000, b'{"rows": 1}', b'{"rows": [], "rows": []}'),
        *(b'{"tables": {"other": []}}', b'{"tables": 1}', b'{"learn": 0}', b'{"row": []}', b'{"id": ""}'),
        *(b'{"options": {"precision": 0.5}}', b'{"edges": [{"source": 1, "target": 2}]}', b'{"rows": [{}]}'),
        *(
            b'{"rows": [{"id": 1, "time": "2026-05-31", "amount": %s}]}' % cell
            for cell in (b"NaN", b"1e999", b"9" * 5000, b'"\\ud800"', b'1, "amount" : 2', b"[" * 99 + b"]" * 99)
        ),
    ],
    ids=lambda body: repr(body[-30:]),
)
def test_a_bad_body_is_refused_whole(reader, body):
    with pytest.raises(InputError):
        reader.read("shop", body)


def test_plain_rows_become_the_tables_that_they_came_from():
    rows, schema = [payment(k, {}) for k in range(9)], schema_of({})
    items = [{"order": k % 3, "price": 9 - k} for k in range(5)]
    task = normalised(schema, {"rows": rows, "tables": {"items": items}})
    plain, data = plain_of(task), task.row_data
    own = tables.RowTable("", len(rows), data.time, data.links, task.columns)
    related = tables.in_order(table_of("items", plain.related["items"], schema.related["items"]))
    for made, wanted in ((table_of("", plain.rows, schema.rows), own), (related, data.related[0])):
        assert made.described() == wanted.described()
        assert [(name, bytes(part)) for name, part in made.parts("")] == [(n, bytes(p)) for n, p in wanted.parts("")]
