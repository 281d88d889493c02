import numpy as np
import polars as pl
import pytest

from relax_core.learn.rows.leaks import leak_notes
from relax_core.learn.rows.outcomes import outcomes_of
from relax_producer import label, read_tasks
from shops import ROWS, day, made_shop

PAYMENTS = made_shop(days=60, payments_a_day=80)[0]
FRAUD, SETTLED = (PAYMENTS["chargeback"] == "yes").to_numpy(), (PAYMENTS["time"] < day(53)).to_numpy()
DRAW, NOISE = np.random.default_rng(0).random(len(FRAUD)), np.random.default_rng(1).normal(size=len(FRAUD))


def notes(values, only_frauds=False):
    shown = SETTLED & FRAUD if only_frauds else SETTLED
    rows = PAYMENTS.with_columns(
        pl.when(pl.Series(shown)).then("chargeback"), extra=pl.Series(values, nan_to_null=True)
    )
    [task] = read_tasks(rows, **ROWS, otherwise="no" if only_frauds else None, use="extra")
    # Reading leaves out a column that is filled for no unlabelled row at all, unless it is asked for.
    return leak_notes(task, task.labels, outcomes_of(task, task.labels).known)


def only(rows):
    return np.where(rows, NOISE, np.nan)


@pytest.mark.parametrize("only_frauds", [False, True])
@pytest.mark.parametrize(
    ("values", "sign"),
    [
        (only(FRAUD & SETTLED & (DRAW < 0.4)), "filled almost only for rows that are 'yes'"),
        (only(~FRAUD), "empty almost only for rows that are 'yes'"),
        (only(SETTLED & (DRAW < 0.5)), "filled almost only for rows that have a label"),
        (np.where(FRAUD & (DRAW < 0.95), "refunded", "paid"), "alone tells"),
        (NOISE + 12 * FRAUD, "alone tells"),
    ],
)
def test_a_column_that_was_filled_in_afterwards_is_named(values, sign, only_frauds):
    [note] = notes(values, only_frauds)
    assert note.startswith("extra may have been filled in after the outcome")
    assert sign in note


@pytest.mark.parametrize("only_frauds", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        NOISE + 3 * FRAUD,  # a good score: its AUROC is 98%
        np.where(FRAUD & (DRAW < 0.3), 1000, NOISE),  # a rule that is never wrong, and finds a part
        only(np.where(FRAUD, 0.8, 0.01) > DRAW),  # an alarm that is mostly right
        only(DRAW < 0.5),
        only(DRAW < 0.005),
    ],
)
def test_an_honest_column_is_not(values, only_frauds):
    assert notes(values, only_frauds) == []


def of_tables(link=ROWS["link"], **tables):
    rows = PAYMENTS.with_columns(pl.when(pl.Series(SETTLED)).then("chargeback"), order=pl.col("id") + 10**6)
    [task] = read_tasks(rows, **ROWS | {"link": link}, tables=tables)
    return leak_notes(task, task.labels, outcomes_of(task, task.labels).known)


def test_a_column_of_a_related_table_is_named_though_its_entities_have_honest_rows_too():
    cards = PAYMENTS.filter(SETTLED).group_by("card").agg(blocked=(pl.col("chargeback") == "yes").any(), uses=pl.len())
    [note] = of_tables(cards=cards.sort("card"))
    assert note.startswith("cards.blocked may have been filled in after the outcome")
    assert of_tables(cards=made_shop(days=60, payments_a_day=80)[1]) == []


def test_a_table_that_has_only_the_rows_that_went_wrong_is_named_unless_it_is_dated():
    refunds = PAYMENTS.filter(FRAUD & SETTLED).select("time", order=pl.col("id") + 10**6, refunded="amount")
    [note] = of_tables(["card", "order"], refunds=refunds.drop("time"))
    assert note.startswith("the table refunds may have been filled in after the outcome")
    assert of_tables(["card", "order"], refunds=refunds) == []


def test_labelling_names_it_in_a_note():
    [task] = read_tasks(PAYMENTS.with_columns(refund=pl.Series(FRAUD * 9.5)).head(1500), **ROWS)
    assert any(note.startswith("refund may have been filled in") for note in label(task).notes)
