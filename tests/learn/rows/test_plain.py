"""A plain row has the slots and the probabilities that it has in a batch."""

import dataclasses

import numpy as np
import polars as pl
import pytest

from relax_core.features import reduction, terms
from relax_core.features.feature import Block
from relax_core.features.histories.events import Events
from relax_core.features.histories.slots import PlainSlots, Slots
from relax_core.features.histories.states import ALWAYS, LONG_AGO, MemoryStates
from relax_core.features.rows import RawRows
from relax_core.ingest.online.converting import plain_of, table_of
from relax_core.ingest.rows.schema import RowSchema
from relax_core.learn import views
from relax_core.learn.objectives import rows as objective
from relax_core.learn.rows import plain
from relax_core.learn.rows.answering import probabilities_of
from relax_core.learn.rows.learning import learn
from relax_core.learn.rows.plain import PlainModel
from relax_core.learn.stack.scores import Scores
from relax_core.learn.views.rows import Regression, Shares
from relax_core.task import storable
from relax_core.task.columns import Column
from relax_producer import read_tasks

COUNT, DAY = 500, 86_400_000
WORDS = ["Late", "parcel", "thanks", "été", "ДОМ", "東京", "a_b", "it's", "no.", *(f"w{k}" for k in range(60))]


class Fitted:
    """With `levels` towns, and perhaps texts."""

    def __init__(self, levels, texts):
        rng = np.random.default_rng(0)
        label, time = rng.integers(3, size=COUNT), 1_700_000_000_000 + np.sort(rng.integers(60 * DAY, size=COUNT))

        def gaps(values):
            return pl.Series(values).set(pl.Series(rng.random(COUNT) < 0.1), None)

        columns = {"id": range(COUNT), "time": time, "shop": rng.integers(9, size=COUNT), "label": label}
        columns |= {"amount": gaps(rng.normal(label)), "opened": gaps(time - rng.integers(99 * DAY, size=COUNT))}
        columns |= {name: gaps([f"{name}{k}" for k in rng.integers(levels, size=COUNT) + label]) for name in "ab"}
        columns |= {name: gaps([" ".join(rng.choice(WORDS[k:], 12)) for k in label]) for name in texts}
        rows = pl.DataFrame(columns).with_columns(pl.col("time", "opened").cast(pl.Datetime("ms")))
        shops = {"shop": range(9), "size": [None, *range(8)], "since": [f"2020-01-0{k + 1}" for k in range(9)]}
        roles = {"link": ["shop"], "time_column": "time", "delay": "1d", "tables": {"shops": pl.DataFrame(shops)}}
        [self.task] = read_tasks(rows, rows=True, **roles)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(objective, "_LEAST_WEIGHT", -1)  # so that every view is in the model
            patch.setattr(reduction, "_MOST_INPUTS", 40)  # so that some words have no axes
            learned = learn(self.task, self.task.choices())
        self.model = storable.from_bytes(storable.to_bytes(learned.solution.trained.model))
        self.histories, self.plain, self.schema = learned.histories, plain_of(self.task), RowSchema.of(self.task)
        events, states = Events.of(self.task, self.model.labels), MemoryStates(self.histories.widths)
        self.values = self.histories.advance(events, states.read, np.arange(COUNT)).values[self.task.order]
        unseen = {"a": "new", "amount": 2.0**100} | dict.fromkeys(texts, "nothing known")
        self.rows = [*self.plain.rows[:-2], *(self.plain.rows[-1]._replace(cells=each) for each in ({}, unseen))]

    def batch(self, model):
        table = table_of("", self.rows, self.schema.rows)
        return probabilities_of(model, RawRows(table.columns, table.time, Block.plain(self.values)))


@pytest.fixture(scope="module")
def wide():
    return Fitted(50, ["note", "title"])


@pytest.fixture(scope="module")
def narrow():
    return Fitted(3, [])


@pytest.mark.parametrize(("name", "view_count"), [("wide", 6), ("narrow", 5)])
def test_rows_score_as_in_a_batch_without_going_its_way(request, monkeypatch, name, view_count):
    fitted = request.getfixturevalue(name)
    assert len(fitted.model.predictors) == view_count
    monkeypatch.delattr(plain, "probabilities_of")
    for model in (fitted.model, fitted.model.without(["parcel", "a1"])):
        scorer = PlainModel(model, fitted.histories)
        alone = [scorer.probabilities([row], fitted.values[k : k + 1])[0] for k, row in enumerate(fitted.rows)]
        np.testing.assert_allclose(alone, fitted.batch(model), atol=1e-5)
        together = scorer.probabilities(fitted.rows, fitted.values)
        assert together.dtype == np.float32
        np.testing.assert_allclose(together, alone, atol=1e-6)
    assert scorer.probabilities([], fitted.values[:0]).shape == (0, 3)


class Unfitted(Shares):
    id, needs_fit = "custom.unfitted", False

    def predict(self, context, predictor):
        return Scores(context.inputs.centred.values[:, :3].copy())


class Halved(Regression):
    def inputs(self, context):
        return Block.plain(context.inputs.centred.values / 2)


@pytest.mark.parametrize("own", [Unfitted(), Halved()])
def test_a_view_of_ones_own_counts(narrow, monkeypatch, own):
    before, others = narrow.batch(narrow.model), [view for view in views.every() if view.id != own.id]
    monkeypatch.setattr(views, "every", lambda: (*others, own))
    found = PlainModel(narrow.model, narrow.histories).probabilities(narrow.rows, narrow.values)
    np.testing.assert_allclose(found, narrow.batch(narrow.model), atol=1e-5)
    assert abs(found - before).max() > 1e-3


def test_an_encoder_that_points_outside_its_numbers_is_refused(narrow):
    encoder = narrow.model.encoders["rows"]
    for change in ({"kept": encoder.kept[1:]}, {"kept": -1 - encoder.kept}, {"gaps": np.array([len(encoder.kept)])}):
        with pytest.raises(ValueError, match="do not fit"):
            dataclasses.replace(encoder, **change)
    with pytest.raises(ValueError, match="numbers or more"):
        PlainModel(narrow.model, narrow.histories).probabilities(narrow.rows, narrow.values[:, :1])


def test_a_row_has_the_slots_that_it_has_in_a_table(wide):
    sources = [source for source in wide.histories.layout.sources if not source.labels]
    assert {column.type for source in sources for column in source.columns} == {"number", "date", "category", "text"}
    assert {source.dated for source in sources} == {True, False}
    for source in sources:
        rows = wide.plain.related[source.table] if source.table else wide.rows
        table = table_of(source.table, rows, wide.schema.table(source.table))
        time = table.time + LONG_AGO if source.dated else np.full(len(rows), ALWAYS)
        found = list(map(PlainSlots(source).of, rows))
        np.testing.assert_array_equal(found, Slots(source, table).at(np.arange(len(rows)), time))


def test_one_text_has_the_words_that_it_has_in_a_column():
    texts = [f"A{chr(code)}b" for code in (*range(0x500), *range(0x2000, 0x2100), *range(0x1F2F0, 0x1F660))]
    column = Column.of_texts("note", "text", [*texts, "ΟΔΟΣ 東京へ ok"])
    counts = terms.WordCounts.of(column)
    for k, text in enumerate(column.levels):
        used = counts.counts.indices[counts.counts.indptr[k] : counts.counts.indptr[k + 1]]
        assert set(terms.words_in(text)) == {counts.words[at] for at in used}, text
