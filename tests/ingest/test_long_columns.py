"""What is done with a long column of ids, against plain Python."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

from relax_core.ingest.frames.interning import in_order_of_use
from relax_core.task import arrays, hashing

PIECES = ["", "a", "b", "\0", "é", "😀", "0", "abcdefgh", "a long piece that no round gets past"]


@pytest.mark.parametrize("prefix", ["", "https://example.org/é"])
def test_texts_sort_as_in_python(prefix):
    rng = np.random.default_rng(0)
    texts = [prefix + "".join(PIECES[k] for k in rng.integers(len(PIECES), size=k % 7)) for k in range(20_000)]
    order = arrays.sorting(arrays.text_column(texts))
    assert sorted(order) == list(range(len(texts)))
    assert [texts[k] for k in order] == sorted(texts)


def test_values_are_numbered_as_they_first_appear_across_pieces_and_growth(monkeypatch):
    monkeypatch.setattr(hashing, "_AT_ONCE", 333)
    monkeypatch.setattr(hashing, "_FIRST_WORDS", 8)
    values = [f"n{k}" for k in np.random.default_rng(0).integers(2000, size=5000)]
    distinct, codes = hashing.numbered(pl.Series(values))
    assert distinct.to_list() == list(dict.fromkeys(values))
    assert distinct.gather(codes).to_list() == values


def test_many_nodes_are_put_in_order_of_use_as_few_are(monkeypatch):
    node, source, target = np.random.default_rng(0).integers(900, size=(3, 300), dtype=np.int32)
    few = in_order_of_use(node, source, target, last=7)
    monkeypatch.setattr(arrays, "WORTH_A_KERNEL", 0)
    assert [part.tolist() for part in in_order_of_use(node, source, target, last=7)] == [part.tolist() for part in few]


def test_many_ids_come_back_from_their_bytes():
    ids = [f"é{k}" for k in range(30_000)]
    assert arrays.split(arrays.join(arrays.text_column(ids))).equals(arrays.text_column(ids), check_names=True)


def test_repeated_keys_are_counted():
    keys = np.random.default_rng(0).integers(200, size=500)
    distinct, counts = arrays.sum_by_key(keys, np.ones(len(keys)))
    assert list(zip(distinct, counts, strict=True)) == sorted(Counter(keys).items())
