"""What has been scored is kept, and the rest can be read, whatever is wrong with the journal or the store."""

import sqlite3
from contextlib import closing

import pytest

from relax_core import joining, scorers
from relax_core.errors import Damaged, StoreError
from relax_core.knowledge.stored.draft import drafting
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.run import run
from relax_core.scorers import Scorers
from relax_core.settings import Settings
from relax_core.stores.base import LOCK, Moved
from relax_core.stores.leases import leased
from relax_core.stores.sqlite import SqliteStore
from relax_producer import KnowledgeBase, read_tasks
from servers import until
from shops import day
from stored_shop import KB, learned


@pytest.fixture
def score(store, monkeypatch):
    """Sends each row in a request of its own. Only readers join them."""
    monkeypatch.setattr(scorers, "_JOIN_SECONDS", (1e9, 1e9))
    learned(store)

    def send(*ids, days=41, **body):
        for id in ids:
            made.score(KB, {"rows": [{"id": id, "time": f"{day(days):%F %T}", "card": 7, "terminal": 3}]} | body)

    with closing(Scorers(Settings.load())) as made:
        yield send


def seen(ids):
    return "".join(node.id for node in KnowledgeBase(KB).get(*ids) if node.seen)


def put_entry(store, number, data):
    """With None, it is removed."""
    if isinstance(store, SqliteStore):
        with closing(sqlite3.connect(store.database.path)) as db, db:
            db.execute("DELETE FROM journal_entries WHERE number = ?", (number,))
            if data:
                db.execute("INSERT INTO journal_entries VALUES (?, ?, ?)", (KB, number, data))
    else:
        redis, key = store.server.redis, store.server.key("entries", kb=KB)
        redis.hset(key, number, data) if data else redis.hdel(key, number)


def test_repairing_gives_up_only_the_entries_that_cannot_be_joined(store, score):
    score(*"abcdefgh")
    of_no_table = b'[1, [], [], {"unknown": [["", 1, {}, {}]]}, [], []]'
    for number, data in {2: None, 4: b"[1,", 5: b"null", 7: of_no_table}.items():
        put_entry(store, number, data)
    with pytest.raises(Damaged, match="kb check"):
        seen("a")
    kb = KnowledgeBase(KB)
    assert not kb.check().ok
    found = kb.check(repair=True)
    assert found.repaired and found.lost_tasks == 4 and seen("abcdefgh") == "acfh"
    score(*"abcdefgh")
    assert seen("abcdefgh") == "abcdefgh" and kb.check().ok


def test_a_join_that_fails_is_not_tried_again_at_once(store, monkeypatch, caplog):
    learned(store)
    tries, join = [], joining.join_if_due
    monkeypatch.setattr(scorers, "_JOIN_SECONDS", (-1, -1))
    monkeypatch.setattr(joining, "_plan", lambda *_: int("no number"))
    monkeypatch.setattr(joining, "join_if_due", lambda *given: tries.append(given) or join(*given))
    with closing(Scorers(Settings.load())) as made:
        made.score(KB, {"nodes": [{"id": "a", "label": "yes"}]})
        for _ in range(4):
            made._woken.set()
            until(lambda: not made._woken.is_set())
    assert len(tries) == 1 and "kb check" in caplog.text


def test_repairing_gives_up_a_graphs_entry(store):
    kb, nodes = KnowledgeBase(KB), [{"id": k, "label": "ab"[k % 2]} for k in range(80)]
    edges = [{"source": k, "target": (k + step) % 80} for k in range(80) for step in (2, 4)]
    [task] = read_tasks({"kb": KB, "nodes": [*nodes, {"id": 80}], "edges": [*edges, {"source": 80, "target": 0}]})
    run(task, store)
    kb.train()
    with kb:
        for name in "xy":
            kb.score({"edges": [{"source": name, "target": 1}]})
    put_entry(store, 1, store.entries(KB, 1, 1)[0][:40])
    assert kb.check(repair=True).lost_tasks == 1 and seen("xy") == "y" and kb.check().ok


def test_repairing_mends_the_record_that_a_join_needs_and_keeps_the_entries(store, score):
    score(*"ab")
    snapshot = Snapshot(store, KB)
    with drafting(snapshot) as draft:
        draft.dead.append(snapshot.of_rows.layers[0].record)
        draft.commit()
    kb = KnowledgeBase(KB)
    assert not kb.check().ok
    found = kb.check(repair=True)
    assert found.repaired and not found.lost_tasks and seen("ab") == "ab" and kb.check().ok


def test_a_user_who_may_not_write_reads_what_is_joined_but_cannot_erase(store, score, monkeypatch, caplog):
    score("a")
    assert seen("a")
    score("b")

    def refuse(*_):
        raise StoreError("no writing.")

    with monkeypatch.context() as patched:
        patched.setattr(type(store), "swap", refuse)
        assert seen("ab") == "a" and "leaves out" in caplog.text
        with pytest.raises(StoreError):
            joining.purge(store, KB)
        with pytest.raises(StoreError):
            KnowledgeBase(KB).export("part.zip")
    assert seen("ab") == "ab"


def test_a_look_up_does_not_wait_for_a_long_edit(store, score):
    score("a")
    with leased(store, KB, LOCK):
        assert seen("a") == ""
    assert seen("a") == "a"


def test_the_window_holds_when_only_readers_join(score):
    KnowledgeBase(KB).keep(days=50)
    score("a")
    score("b", days=200)
    assert seen("ab") == "b"


def test_forgetting_leaves_nothing_in_the_journal_and_frees_the_name(store, score, monkeypatch):
    score("a")
    with monkeypatch.context() as patched:  # as if the server was killed just after its join
        patched.setattr(type(store), "trim", lambda *_: None)
        [node] = KnowledgeBase(KB).get("a")
    KnowledgeBase(KB).forget(node.task, "past")
    with pytest.raises(Moved):
        store.entries(KB, 1, 1)
    assert Snapshot(store, KB).head.rows is None


def test_a_label_that_no_model_has_is_told_from_a_block(score):
    kb = KnowledgeBase(KB)
    score("a", "b", nodes=[{"id": "b", "blocked": True}])
    kb.pin({"a": "refund"}, new_label=True)
    score("b", nodes=[{"id": "b", "label": "refund"}])
    assert kb.get("b")[0].known == "refund"


def test_after_a_long_join_a_process_makes_the_next_and_may_die(store, monkeypatch):
    monkeypatch.setattr(scorers, "_JOIN_SECONDS", (0, 0))
    monkeypatch.setattr(scorers, "_LONG_JOIN_SECONDS", 0)
    learned(store)
    here, join = [], joining.join_if_due
    monkeypatch.setattr(joining, "join_if_due", lambda *given: here.append(1) or join(*given))
    with closing(Scorers(Settings.load())) as made:
        for number, expected in enumerate([1, 1, 2], 1):
            made.score(KB, {"rows": [{"id": f"n{number}", "time": f"{day(41):%F %T}", "card": 7}]})
            until(lambda number=number: made._cache.scorers[KB].snapshot.head.joined == number)
            assert len(here) == expected
            monkeypatch.setattr(scorers, "_LONG_JOIN_SECONDS", 99)
            if number == 2:
                made._joiner._process.kill()
    assert KnowledgeBase(KB).check().ok
