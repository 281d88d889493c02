import dataclasses
from functools import cache
from itertools import pairwise
from typing import get_args

import numpy as np
import pytest
from plain_histories import DELAY, LABELS, events_of, label_before, made_tables, plainly

from relax_core.features.histories import sweep
from relax_core.features.histories.definition import Statistic
from relax_core.features.histories.encoder import Histories
from relax_core.features.histories.events import Events, LabelEvents, rows_at
from relax_core.features.histories.labels import label_changes, labels_at
from relax_core.features.histories.states import MemoryStates
from relax_core.task.arrays import NONE
from relax_core.task.columns import Column, Columns
from relax_core.task.dated import UNDATED
from relax_core.task.keys import key_of
from relax_core.task.row_tables import Link, RowTable
from relax_core.task.storable import from_bytes, to_bytes
from relax_core.task.times import DAY

SEEDS = pytest.mark.parametrize("seed", range(3))
NOTHING = np.empty(0, int)


@cache
def made(seed):
    tables = made_tables(seed)
    events = events_of(tables)
    histories = Histories.fit(events, LABELS)
    return tables, events, histories, whole(histories, events)


def whole(histories, events):
    return histories.advance(events, MemoryStates(histories.widths).read, np.arange(events.rows.count))


def in_pieces(histories, events, cuts, order):
    """`order` sorts the times of all events, and that order is cut. Undated rows have the earliest."""
    tables = [events.rows, *events.related]
    times = [np.full(table.count, UNDATED) if table.time is None else table.time for table in tables]
    times.append(events.labels.time)
    owner = np.repeat(np.arange(len(times)), list(map(len, times)))
    within, ordered = np.concatenate([np.arange(len(time)) for time in times]), order(np.concatenate(times))
    states, late = MemoryStates(histories.widths), np.zeros(events.rows.count, bool)
    values = np.empty((events.rows.count, len(histories.features)), np.float32)
    for start, stop in pairwise([0, *cuts(len(ordered)), len(ordered)]):
        some = ordered[start:stop]
        *at, labels = (within[some[owner[some] == k]] for k in range(len(times)))
        rows, *related = map(rows_at, tables, at)
        piece = Events(rows, tuple(related), events.labels.take(labels))
        values[at[0]], late[at[0]], changed = histories.advance(piece, states.read, np.arange(rows.count))
        states.write(changed)
    return values, late, states.everything()


def assert_same_states(found, expected):
    assert found.keys() == expected.keys()
    for part, (keys, states) in expected.items():
        np.testing.assert_array_equal(found[part][0], keys)
        np.testing.assert_allclose(found[part][1], states, rtol=1e-15, atol=1e-9)


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-12)


def cards(days, names=None, labels=()):
    """Rows of one card, or of those named, with labels as (row, day, label)."""
    time = np.array(days, np.int64) * DAY
    links = (Link("card", Column.of_texts("card", "category", names or ["a"] * len(days))),)
    row, day, label = np.array(labels, np.int64).reshape(-1, 3).T
    changes = label_changes(time, row, day * DAY, label, None, NONE)
    return Events(RowTable("", len(days), time, links, Columns()), (), LabelEvents.of(changes, links))


def feature(histories, **about):
    return next(k for k, info in enumerate(histories.features) if about.items() <= vars(info).items())


@SEEDS
def test_histories_equal_a_plain_statement_of_their_definition(seed):
    tables, _, histories, found = made(seed)
    final = [label_before(row, np.inf)[0] for row in tables[""]]
    rates = {label: (final.count(label) + 1) / (len(final) - final.count(None) + len(LABELS)) for label in LABELS}
    lives = {r.info: tally.half_lives for tally in histories.tallies for look in tally.lookups for r in look.readings}
    for k, info in enumerate(histories.features):
        expected = [plainly(info, row, tables, lives.get(info), rates.get(info.label)) for row in tables[""][seed::5]]
        np.testing.assert_allclose(
            found.values[seed::5, k],
            expected,
            rtol=1e-4,
            atol=2e-3 * (info.statistic in ("spread", "deviation")) + 1e-9,
            err_msg=info.id,
        )
    assert not found.late.any()


def test_the_made_up_tables_reach_every_statistic_and_route():
    _, _, histories, found = made(0)
    varied = [
        info for info, values in zip(histories.features, found.values.T, strict=True) if len(np.unique(values)) > 2
    ]
    assert {info.statistic for info in varied} == set(get_args(Statistic))
    assert {(info.via, info.table) for info in varied} >= {("owners", "debts"), ("logins", "devices"), (None, "owners")}
    assert {(info.link, info.role) for info in varied} >= {("payer", "payee"), ("payee+payer", "payer+payee")}
    assert {info.column for info in varied if info.level} == {"way", "note"}
    assert len({info.id for info in histories.features}) == len(histories.features)


@pytest.mark.parametrize(("seed", "step"), [(0, 1), (1, 3), (2, 7), (0, 40), (1, 100)])
def test_pieces_and_single_events_give_the_figures_of_the_whole(seed, step):
    _, events, histories, expected = made(seed)
    rng = np.random.default_rng(seed)
    values, late, states = in_pieces(
        histories,
        events,
        lambda count: range(step, count, step),
        lambda time: np.lexsort((rng.random(len(time)), time)),
    )
    assert_same(values, expected.values)
    assert_same_states(states, expected.changed)
    assert not late.any()


@SEEDS
def test_states_end_the_same_in_any_order(seed):
    _, events, histories, expected = made(seed)
    rng = np.random.default_rng(seed)
    _, late, states = in_pieces(histories, events, lambda count: range(9, count, 9), lambda t: rng.permutation(len(t)))
    assert_same_states(states, expected.changed)
    assert late.any()


@SEEDS
def test_shuffled_rows_change_nothing(seed):
    tables, _, histories, expected = made(seed)
    orders = {name: np.random.default_rng(seed).permutation(len(rows)) for name, rows in tables.items()}
    events = events_of({name: [tables[name][k] for k in order] for name, order in orders.items()})
    assert Histories.fit(events, LABELS) == histories
    assert_same(whole(histories, events).values, expected.values[orders[""]])


@pytest.mark.parametrize("batch", [1, 5])
def test_batches_and_the_choice_of_asked_rows_change_nothing(monkeypatch, batch):
    _, events, histories, expected = made(0)
    monkeypatch.setattr(sweep, "BATCH", batch)
    asked = np.random.default_rng(0).integers(events.rows.count, size=40)
    found = histories.advance(events, MemoryStates(histories.widths).read, asked)
    assert_same(found.values, expected.values[asked])
    assert_same_states(found.changed, expected.changed)


def test_a_split_keeps_its_own_moment_and_all_that_is_undated():
    _, events, histories, expected = made(0)
    before, after = events.split(5 * DAY)
    assert before.rows.time.max() == before.labels.time.max() == 5 * DAY < after.rows.time.min()
    states = MemoryStates(histories.widths)
    states.write(histories.advance(before, states.read, NOTHING).changed)
    found = histories.advance(after, states.read, np.arange(after.rows.count))
    assert_same(found.values, expected.values[events.rows.time > 5 * DAY])


def test_a_late_row_is_scored_on_the_history_as_it_stands():
    histories = Histories.fit(first := cards([0, 1, 2, 9], list("aaab")), ())
    states = MemoryStates(histories.widths)
    states.write(whole(histories, first).changed)
    found = histories.advance(cards([1, 1], list("ac")), states.read, np.arange(2))
    assert found.late.tolist() == [True, False]
    assert found.values[:, feature(histories, statistic="count", half_life=1)].tolist() == [1.75, 0]
    assert found.changed["card"][0].tolist() == sorted([key_of("card:a"), key_of("card:c")])


@pytest.mark.parametrize("batch", [1, 3, sweep.BATCH])
def test_late_rows_of_one_moment_each_get_what_they_would_have_got_first(monkeypatch, batch):
    """So they see neither each other, nor themselves, nor the labels of that moment."""
    histories = Histories.fit(first := cards([0, 2, 9], labels=[(0, 0, 0), (1, 2, 1)]), LABELS)
    states = MemoryStates(histories.widths)
    states.write(whole(histories, first).changed)
    alone = histories.advance(cards([5]), states.read, np.arange(1)).values
    monkeypatch.setattr(sweep, "BATCH", batch)
    found = histories.advance(cards([5] * 8, labels=[(k, 5, 0) for k in range(8)]), states.read, np.arange(8))
    assert found.late.all()
    assert_same(found.values, alone.repeat(8, axis=0))


def test_states_in_memory_are_the_last_written_and_change_no_array_of_the_caller():
    rng, under = np.random.default_rng(0), lambda _, keys: -keys[:, None].repeat(2, axis=1) * 1.0
    states, expected, given = MemoryStates({"card": 2}, under), {}, []
    for _ in range(12):
        keys = np.unique(rng.integers(60, size=9))
        states.write({"card": (keys, written := rng.random((len(keys), 2)))})
        expected |= dict(zip(keys.tolist(), written.tolist(), strict=True))
        assert states.read("card", np.arange(60)).tolist() == [expected.get(key, [-key, -key]) for key in range(60)]
        keys, held = states.everything()["card"]
        assert list(zip(keys.tolist(), held.tolist(), strict=True)) == sorted(expected.items())
        given += [(each, each.copy()) for each in (written, held)]
    assert all(np.array_equal(each, copy) for each, copy in given)


def test_labels_that_are_taken_back_leave_no_share():
    days = list(range(300))
    stated = [(day, day, day % 2) for day in days]
    blocked = [(day, 300 + day % 7, NONE) for day in days]
    histories = Histories.fit(cards(days, labels=stated), LABELS[:2])
    found = whole(histories, cards([*days, 310], labels=stated + blocked)).values[-1]
    np.testing.assert_array_equal(found, whole(histories, cards([*days, 310])).values[-1])
    assert np.isnan(found[feature(histories, statistic="mean", of_labels=True)])


def test_with_many_labels_each_has_its_share():
    labels = tuple(f"{k:02}" for k in range(40))
    events = cards(range(3), labels=[(0, 0, 39), (1, 1, 7)])
    histories = Histories.fit(events, labels)
    shares = whole(histories, events).values[2, [feature(histories, statistic="mean", label=name) for name in labels]]
    assert {labels[k]: shares[k] for k in np.flatnonzero(shares)} == pytest.approx({"07": 2 / 3, "39": 1 / 3})


def test_a_wide_table_has_a_bounded_history():
    events = cards(range(9))
    columns = Columns(tuple(Column(f"x{k}", "number", np.arange(9, dtype=np.float32)) for k in range(500)))
    histories = Histories.fit(events._replace(rows=dataclasses.replace(events.rows, columns=columns)), ())
    assert 32 < len(histories.features) < 300


def test_a_link_that_never_recurs_only_finds_the_children_of_its_row():
    names = [str(k) for k in range(1000)]
    events = cards(range(1000), names)
    links = (Link("card", Column.of_texts("card", "category", [*names, "7"])),)
    histories = Histories.fit(
        events := events._replace(related=(RowTable("items", 1001, None, links, Columns()),)), LABELS
    )
    assert [(info.table, info.statistic) for info in histories.features] == [("items", "count")]
    assert whole(histories, events).values[:, 0].tolist() == [1 + (name == "7") for name in names]


def test_missing_tables_links_and_columns_are_gaps():
    tables, events, histories, _ = made(0)
    bare = RowTable("", events.rows.count, events.rows.time, events.rows.links[:1], Columns())
    found = whole(histories, Events(bare, (), events.labels._replace(links=events.labels.links[:1])))
    emptied = [row | dict.fromkeys(["payee", "shop", "amount", "way", "note", "due"]) for row in tables[""]]
    assert_same(found.values, whole(histories, events_of({"": emptied})).values)


@pytest.mark.parametrize("days", [[], [3], [3, 3]])
def test_rows_with_no_gap_between_them_can_be_fitted(days):
    histories = Histories.fit(events := cards(days), LABELS)
    assert whole(histories, events).values[:, feature(histories, statistic="count")].tolist() == [0] * len(days)


def test_a_stored_definition_is_the_same_and_holds_no_cell():
    _, events, histories, expected = made(0)
    restored = from_bytes(to_bytes(histories))
    assert restored == histories
    assert_same(whole(restored, events).values, expected.values)
    assert "cash" not in repr(histories) and "gift" not in repr(histories)


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ([], "....11111"),
        ([(UNDATED, 0)], "....00000"),
        ([(0, 0)], "..0000000"),
        ([(4, 0)], "....00000"),
        ([(6, 0)], "....11000"),
        ([(3, NONE)], "........."),
        ([(6, NONE)], "....11..."),
        ([(7, 1), (3, 0), (5, 0)], "...000011"),
        ([(1, 0), (0, 1)], "..0000000"),
        ([(3, 1), (3, 0)], "...111111"),
    ],
)
def test_each_day_has_the_latest_label_of_a_row_from_day_2(stated, expected):
    since, label = (
        np.array([(day if day == UNDATED else day * DAY, label) for day, label in stated], int).reshape(-1, 2).T
    )
    changes = label_changes(np.array([2 * DAY]), np.zeros(len(stated), int), since, label, DELAY, 1)
    assert "".join("01."[labels_at(changes, 1, day * DAY)[0]] for day in range(9)) == expected
