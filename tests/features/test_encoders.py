"""An encoder gives a row the same numbers alone as among all, and once it has been stored."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn.feature_extraction.text import TfidfVectorizer

from relax_core.features.columns import TEXT_LENGTH, ColumnEncoder, ColumnTypes
from relax_core.features.feature import Block, Feature
from relax_core.features.ranks import Ranks
from relax_core.features.reduction import Reduction
from relax_core.task import storable
from relax_core.task.columns import Column, Columns


def table(rng, rows):
    def gappy(values):
        return [None if rng.random() < 0.2 else value for value in values]

    texts = [" ".join(rng.choice(["Ann", "bob", "café", "42", "x9", "東京"], rng.integers(1, 6))) for _ in range(rows)]
    named = [
        Column("size", "number", np.array(gappy(rng.lognormal(size=rows).round(1)), np.float32)),
        Column("joined", "date", np.array(gappy(rng.uniform(1e9, 2e9, rows)), float)),
        Column.of_texts("team", "category", gappy(rng.choice(["red", "blue", "aB", "Ab"], rows).tolist())),
        Column.of_texts("side", "category", gappy(rng.choice(["red", "green"], rows).tolist())),
        Column.of_texts("about", "text", gappy(texts)),
    ]
    return Columns(tuple(column for column in named if rng.random() < 0.8))


def everything(encoders, columns, rows):
    types, encoder, reduction = encoders
    encoded = encoder.transform(types.parse(columns, rows))
    blocks = [encoded.numbers, encoded.levels, *encoded.texts, reduction.transform(encoded)]
    return Block.side_by_side([block.dense() for block in blocks]).values


def fitted(columns, rows):
    types = ColumnTypes.fit(columns)
    encoder = ColumnEncoder.fit(parsed := types.parse(columns, rows))
    return types, encoder, Reduction.fit(encoder.transform(parsed), 4)


@given(st.integers(0, 10_000), st.integers(12, 60))
def test_a_row_alone_is_as_it_was_among_all(seed, rows):
    columns = table(rng := np.random.default_rng(seed), rows)
    encoders = fitted(columns, rows)
    whole, stored = everything(encoders, columns, rows), storable.from_bytes(storable.to_bytes(encoders))
    for row in rng.integers(rows, size=(3, 1)):
        np.testing.assert_allclose(everything(stored, columns.take(row), 1), whole[row], atol=1e-5)


def test_text_is_scikit_learns_tf_idf():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{k}" for k in rng.zipf(1.5, 8) % 50) for _ in range(80)]
    parsed = ColumnTypes.fit(columns := Columns((Column.of_texts("about", "text", texts),))).parse(columns, 80)
    [block] = ColumnEncoder.fit(parsed).transform(parsed).texts
    peer = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(texts)
    order = [peer.vocabulary_[origin.word] for origin in block.origins()]
    np.testing.assert_allclose(
        block.values.toarray() / TEXT_LENGTH, peer.transform(texts).toarray()[:, order], atol=1e-5
    )


def test_a_sparse_row_takes_work_only_for_the_columns_that_it_uses():
    rng, width = np.random.default_rng(0), 2**20
    columns = rng.integers(width, size=12)[rng.integers(12, size=90)]
    matrix = sparse.csr_array((rng.normal(size=90).astype(np.float32), (np.arange(90) // 3, columns)), (30, width))
    encoders, row = fitted(Columns(matrix=matrix), 30), Columns(matrix=matrix[[7]])
    assert encoders[0].parse(row, 1).texts["features"].keys.tolist() == row.matrix.indices.tolist()
    whole = everything(encoders, Columns(matrix=matrix), 30)
    np.testing.assert_allclose(everything(encoders, row, 1), whole[[7]], atol=1e-5)


def test_numbers_become_normal_scores_in_their_order():
    values = np.random.default_rng(0).lognormal(size=5000)
    features = [Feature("x", None, np.append(values, np.nan)), Feature("same", None, np.ones(5001))]
    *scores, gap = Ranks.fit(features).transform(features, 5001).values.ravel()
    assert gap == 0
    assert scores == pytest.approx(stats.norm.ppf(stats.rankdata(values) / 5001), abs=0.15)
    assert (np.diff(np.array(scores)[values.argsort()]) >= 0).all()


def test_the_encoders_hold_no_text():
    columns = Columns(
        (
            Column.of_texts("team", "category", ["tigers", "lions"] * 9),
            Column.of_texts("about", "text", ["a rare complaint", "quite well"] * 9),
        )
    )
    stored = storable.to_bytes(fitted(columns, 18))
    assert (b"team" in stored, [word for word in (b"tigers", b"complaint") if word in stored]) == (True, [])


@pytest.mark.parametrize("rows", [0, 1, 7, 300, 30_000])
def test_features_that_are_ranked_together_have_the_knots_that_each_has_alone(rows):
    rng = np.random.default_rng(0)
    columns = {
        "normal": rng.normal(size=rows).astype(np.float32),
        "constant": np.ones(rows),
        "ties": rng.integers(3, size=rows).astype(np.uint8),
        "gaps": np.where(rng.random(rows) < 0.5, np.nan, rng.random(rows)),
        "empty": np.full(rows, np.nan),
        "infinite": np.where(np.arange(rows) % 5, rng.random(rows), np.inf),
    }
    features = [Feature(id, None, values) for id, values in columns.items()]
    together, alone = Ranks.fit(features), [Ranks.fit([each]) for each in features]
    assert together.ids == (("normal", "ties", "gaps", "infinite") if rows > 1 else ())
    assert together.knots.tolist() == [knot for each in alone for knot in each.knots]
    assert together.scores.tolist() == [score for each in alone for score in each.scores]
    assert np.isfinite(together.knots).all()
