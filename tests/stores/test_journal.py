"""The contract of the journal, on SQLite and on Redis."""

import pytest

from relax_core.errors import Damaged
from relax_core.stores.base import Moved, Part, Swap
from relax_core.stores.journal import Append, Write, items_of, packed


@pytest.fixture
def append(store):
    parts = [Part("new", 0, b"--a--"), Part("old", 3, b"ab")]
    store.swap(Swap("k", "", "v", b"{}", parts, None, [], False))

    def append(*writes, joined=0, **more):
        return store.append(Append("k", "v", joined, "e", b"entry\0", writes, **more))

    return append


def log(store, key):
    return store.read_logs("k", "v", [key]).logs[0]


def test_an_append_holds_only_if_its_logs_are_as_they_were_read(store, append):
    assert append(Write(b"\xff", b"one", b"")) == 1
    assert append(Write(b"other", b"x", b""), Write(b"\xff", b"two", b"")) == 0
    assert log(store, b"other") == b""
    first = log(store, b"\xff")
    assert append(Write(b"\xff", b"two", first, packed(items_of(first, 0)))) == 2
    assert append(Write(b"\xff", b"three")) == 3
    assert items_of(log(store, b"\xff"), 1) == [(2, b"two"), (3, b"three")]
    assert store.entries("k", 1, 3) == [b"entry\0"] * 3 and store.head("k").journal == 3


def test_the_clock_is_that_of_the_entries_that_the_head_lacks(store, append):
    for clock in (-(2**50), 1_800_000_000_123, 5):
        append(clock=clock)
    assert store.read_logs("k", "v", [])[:3] == (3, "e", 1_800_000_000_123)
    assert append(clock=5, before=1_800_000_000_123) == 0
    assert append(clock=-5, joined=3) == 4 and store.read_logs("k", "v", []).clock == -5


def test_nothing_is_read_or_written_under_another_head(store, append):
    with pytest.raises(Moved):
        store.read_logs("k", "other", [])
    with pytest.raises(Moved):
        store.append(Append("k", "other", 0, "", b"", []))
    append()
    store.trim("k", "other", 1)
    assert len(store.entries("k", 1, 1)) == 1


def test_the_first_part_that_holds_the_bytes_is_given(store, append):
    parts = [("new", 0), ("old", 3)]
    assert store.read_logs("k", "v", [], [(each, parts, 2) for each in (b"a", b"b", b".")]).pages == [b"a-", b"b", b""]
    with pytest.raises(Damaged):
        store.read_logs("k", "v", [], [(b"a", [("old", 4)], 1)])


def test_trimming_leaves_what_the_head_lacks_and_a_drop_leaves_nothing(store, append):
    for number in range(1, 301):
        append(Write(b"%d" % number, b"x"))
    store.trim("k", "v", 299)
    assert [bool(log(store, b"%d" % number)) for number in range(1, 301)] == [False] * 299 + [True]
    with pytest.raises(Moved):
        store.entries("k", 299, 300)
    append(Write(b"300", b"y"), joined=300)
    assert items_of(log(store, b"300"), 0) == [(301, b"y")]
    store.drop("k")
    store.swap(Swap("k", "", "v", b"{}", [], None, [], False))
    assert store.read_logs("k", "v", [b"300"]) == (0, "", 0, [b""], [])
