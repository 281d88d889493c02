"""`relax kb check` finds each kind of damage, and `--repair` mends it."""

import numpy as np
import pytest

from builders import learn, overlapping, stored, tally
from relax_core.knowledge.stored import rows
from relax_core.knowledge.stored.contribution import record_name
from relax_core.knowledge.stored.draft import edit
from relax_core.knowledge.stored.keys import key_of
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.records import forget_cached
from relax_producer import KnowledgeBase

POOL = [f"n{k}" for k in range(60)]


@pytest.fixture
def solved(store):
    found = [(data, learn(store, data).labels) for data in map(overlapping, range(40))]
    KnowledgeBase("k").pin({"pinned": "A"})
    return found


def removed(store, name):
    edit(store, "k", lambda draft: draft.dead.append(name))
    forget_cached()


def faults(relax, *flags, status):
    [found] = relax("kb", "check", "k", *flags, status=status).lines
    return {name for name, count in found.items() if count and name not in ("name", "tasks")}


DAMAGE = {
    "a count too many": (lambda draft: draft.add_rows([rows.made(rows.ENDED, [key_of("n1")], 0, 1)]), "wrong_counts"),
    "a link too few": (
        lambda draft: draft.add_rows([rows.negated(draft.snapshot.table.everything(rows.LINK)[:1])]),
        "wrong_counts",
    ),
    "a pin of no label": (lambda draft: draft.add_rows([rows.made(rows.PIN, np.array([5]), 0, 0, 99)]), "wrong_counts"),
    "the number of tasks": (lambda draft: draft.totals.update(tasks=-1), "wrong_counts"),
    "a stray": (lambda draft: draft.put("task-5", b"nothing names this"), "stray_records"),
    "a stray copy": (lambda draft: draft.keep(next(draft.snapshot.each(draft.snapshot.entries()))[1]), "stray_records"),
    "the latest input": (lambda draft: draft.dead.append(draft.snapshot.head.latest.record), "damaged_records"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_that_loses_nothing(relax, store, solved, kind):
    assert faults(relax, status=0) == {"ok"}
    edit(store, "k", DAMAGE[kind][0])
    assert faults(relax, status=1) == {DAMAGE[kind][1]}
    assert faults(relax, "--repair", status=0) == {DAMAGE[kind][1], "repaired"}
    assert faults(relax, status=0) == {"ok"}
    assert stored(store, POOL) == tally(solved)
    assert KnowledgeBase("k").get("pinned")[0].pin == "A"


def test_a_lost_segment_is_made_again_from_the_contributions(relax, store, solved):
    removed(store, Snapshot(store, "k").head.segments[-1].name)
    assert "relax kb check" in relax("kb", "get", "k", "n1", status=1).err
    assert faults(relax, "--repair", status=0) == {"damaged_records", "wrong_counts", "repaired"}
    assert (stored(store, POOL), faults(relax, status=0)) == (tally(solved), {"ok"})


def test_a_lost_contribution_is_said_and_its_counts_are_taken_out(relax, store, solved):
    removed(store, record_name(Snapshot(store, "k").record_of("t0")))
    assert "lost_tasks" in faults(relax, "--repair", status=1)
    assert (stored(store, POOL), faults(relax, status=0)) == (tally(solved[1:]), {"ok"})
