"""The table of counted rows, against a Counter."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relax_core import compiled
from relax_core.errors import Damaged
from relax_core.knowledge.stored import rows
from relax_core.knowledge.table import segments
from relax_core.knowledge.table.pages import HIGHEST, LOWEST
from relax_core.knowledge.table.reading import LsmTree, ranges, total
from relax_core.knowledge.table.records import Records, forget_cached, new_number
from relax_core.knowledge.table.segments import NO_ROWS, Segment
from relax_core.stores.base import Swap
from relax_core.stores.sqlite import SqliteStore
from relax_core.task import arrays

EXTREMES = np.array([LOWEST, LOWEST + 1, -1, 0, 1, 255, 256, 2**32, HIGHEST - 1])


def as_rows(counts):
    return np.array([(*row, count) for row, count in sorted(counts.items()) if count], np.int64).reshape(-1, 6)


def stored(store, found):
    """As a paged segment, written in uneven chunks."""
    parts, name = [], f"{new_number()}"
    segments.write_paged(name, np.array_split(found, 7), parts.extend)
    store.swap(Swap("k", store.head("k").version, name, b"{}", parts, None, [], False))
    return Records(store, "k", name).whole([name], Segment.from_bytes)[0]


@given(st.integers(0, 10**6), st.sampled_from([0, 3, 300, 3000]), st.sampled_from([1, 2, 40, 600, 10**9]))
def test_a_table_is_the_sum_of_its_segments(seed, size, most):
    rng, store, expected, made = np.random.default_rng(seed), SqliteStore(None), Counter(), []
    keys = np.unique(np.append(rng.integers(LOWEST, HIGHEST, rng.choice([1, 400])), EXTREMES[: rng.integers(9)]))
    for number in range(4):
        columns = rng.integers(1, 4, size), rng.choice(keys, size), rng.choice(EXTREMES, size)
        counts = Counter(map(tuple, np.column_stack([*columns, *rng.integers(-9, 9, (2, size))]).tolist()))
        # Whole runs of rows are taken out again, as a window does to the oldest.
        counts.subtract(dict(sorted(expected.items())[: rng.integers(size + 1)]))
        expected.update(counts)
        made.append(stored(store, as_rows(counts)) if number % 2 else Segment.of([as_rows(counts)]))
    table, whole = LsmTree(tuple(made), Records(store, "k", "")), as_rows(expected)

    assert np.array_equal(np.concatenate([NO_ROWS, *table.scan()]), whole)
    assert np.array_equal(table.everything(2), whole[whole[:, 0] == 2])
    assert np.array_equal(total([each.everything(table.source) for each in made]), whole)
    asked = keys[rng.random(len(keys)) < 0.5]
    first = [whole[(whole[:, 0] == kind) & (whole[:, 1] == key)][:most] for kind in (1, 3) for key in asked]
    found = table.rows(np.concatenate([ranges(1, asked), ranges(3, asked)]), most)
    assert np.array_equal(found, np.concatenate([NO_ROWS, *first]))
    third = whole[(whole[:, 0] == 2) & np.isin(whole[:, 1], asked) & (whole[:, 2] == 255)]
    assert np.array_equal(table.rows(ranges(2, asked, np.full(len(asked), 255))), third)


@pytest.mark.parametrize(("seed", "size", "most"), [(0, 3, 1), (1, 300, 2), (2, 300, 40), (3, 900, 10**9)])
def test_python_gives_what_a_light_kernel_gives_even_if_it_is_stopped_halfway(monkeypatch, seed, size, most):
    call, finished, steps = compiled._LightKernel.__call__, Counter(), itertools.cycle([11, 50_000, 200])

    def both(kernel, *arguments):
        copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        expected = kernel.load()(*copies)
        monkeypatch.setattr(compiled, "_steps_left", next(steps))
        found = call(kernel, *arguments)
        finished[compiled._steps_left >= 0] += 1
        assert all(map(np.array_equal, (found, *arguments), (expected, *copies)))
        return found

    monkeypatch.setattr(compiled._LightKernel, "__call__", both)
    test_a_table_is_the_sum_of_its_segments.hypothesis.inner_test(seed, size, most)
    assert finished[True] and finished[False]


def test_a_look_up_reads_the_same_few_pages_of_a_hub_whatever_its_size(monkeypatch):
    store, fetched = SqliteStore(None), []
    table = LsmTree((stored(store, rows.made(1, np.zeros(200_000, int), np.arange(200_000))),), Records(store, "k", ""))
    fetch = store.fetch
    monkeypatch.setattr(store, "fetch", lambda *wanted: fetched.extend(found := fetch(*wanted)) or found)
    assert table.rows(ranges(1, [0]), 10)[:, 2].tolist() == list(range(10))
    assert table.rows(ranges(1, [0], np.array([150_000])))[:, 2].tolist() == [150_000]
    assert len(fetched) == 2


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\x00\x1f"), min_size=1), min_size=1))
def test_names_come_back_as_they_were(texts):
    keys = np.arange(len(texts))[::-1].copy()
    assert rows.names(rows.of_names(1, keys, arrays.text_column(texts), keys + 1)).to_list() == texts[::-1]


@pytest.mark.parametrize("cut", [3, 20, -1, -60])
def test_a_segment_that_is_cut_short_is_not_read(cut):
    forget_cached()
    with pytest.raises(Damaged):
        Segment.from_bytes("name", Segment.of([rows.made(1, np.arange(50))]).to_bytes()[:cut])
