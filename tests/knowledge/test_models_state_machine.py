"""Models and states through any order of commits, training, edits, imports and kills."""

import io
import uuid
from contextlib import suppress

import numpy as np
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from builders import learn
from graphs import ALIKE, Planted
from kills import killed
from relax_core import run, train
from relax_core.errors import InputError, NotFound
from relax_core.knowledge.models import changing, listing, states
from relax_core.knowledge.stored.head import Window
from relax_core.knowledge.stored.keys import key_of
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.upkeep import compaction
from relax_core.knowledge.writing import archive, checking, editing, erasing
from relax_core.migration import first_format
from relax_core.opening import ledger_of
from relax_core.task.task import TaskArrays
from streams import Stream

STREAMS = [Stream(Planted(ALIKE, nodes=130, share=0.55, seed=seed), late=4) for seed in range(2)]
LATE, KILLS = STREAMS[0].late, st.one_of(st.just(10**6), st.integers(0, 12))


class Machine(RuleBasedStateMachine):
    def __init__(self, store):
        super().__init__()
        self.store, self.jobs, self.kb = store, ledger_of(store), uuid.uuid4().hex
        self.tasks, self.erased = set(), set()  # the ids that were ever learned and not forgotten; nodes
        self.taught = {}  # for each model, the tasks that there were when it was fitted
        self.large("first", 0, 10**6)

    def snapshot(self):
        return Snapshot(self.store, self.kb)

    def do(self, work, kill):
        """Work that is killed is not done again, so any of its steps may be the last."""
        before = set(self.snapshot().head.models)
        with suppress(InputError, NotFound):
            killed(self.store, kill, work)
        snapshot = self.snapshot()
        self.tasks |= {found.task_id for _, found in snapshot.each(snapshot.entries())}
        stamps = {(each.name, each.stamp) for each in before}
        self.taught |= {m.name: set(self.tasks) for m in snapshot.head.models if (m.name, m.stamp) not in stamps}

    @rule(id=st.sampled_from(["first", "second"]), content=st.integers(0, 1), kill=KILLS)
    def large(self, id, content, kill):
        data = STREAMS[content].large(id, kb=self.kb, time="2026-01-01")
        self.do(lambda store: learn(store, data, replace=True), kill)

    @rule(node=st.sampled_from(LATE), kill=KILLS)
    def small(self, node, kill):
        data = STREAMS[0].small(node, kb=self.kb, labels=[0, 1, 2], time="2026-01-01")
        unseen = [each.name for each in self.snapshot().head.answering() if data["id"] not in self.taught[each.name]]
        if self.snapshot().record_of(data["id"]) is not None or data["id"] not in self.tasks:
            assert learn(self.store, data | {"learn": False}, replace=True).model == next(iter(unseen), None)
            self.do(lambda store: learn(store, data, replace=True), kill)

    @rule(again=st.booleans(), kill=KILLS)
    def fit(self, again, kill):
        task = TaskArrays.labelling_again(self.kb)
        self.do(lambda store: run.run(task, store) if again else train.train(store, self.kb), kill)

    @precondition(lambda self: self.snapshot().head.models)
    @rule(choose=st.randoms(use_true_random=False))
    def hold(self, choose):
        changing.hold(
            self.store, self.kb, name := choose.choice([None, *(m.name for m in self.snapshot().head.models)])
        )
        assert name in (None, *(each.name for each in self.snapshot().head.answering()[:1]))

    @precondition(lambda self: self.snapshot().head.tasks > 1)
    @rule(choose=st.randoms(use_true_random=False), kill=KILLS)
    def forget(self, choose, kill):
        snapshot = self.snapshot()
        id = snapshot.contribution(choose.choice(snapshot.entries()).record).task_id
        self.do(lambda store: editing.forget(store, self.jobs, self.kb, [id]), kill)
        if self.snapshot().record_of(id) is None:
            self.tasks.remove(id)
            left = {each.name for each in self.snapshot().head.models}
            assert not any(id in self.taught[name] for name in left)

    @rule(node=st.sampled_from([0, 1, *LATE[:2]]), kill=KILLS)
    def erase(self, node, kill):
        for steps in (kill, 10**6):
            self.do(lambda store: erasing.erase(store, self.jobs, self.kb, str(node)), steps)
        self.erased.add(str(node))

    @rule(tasks=st.integers(2, 4))
    def keep(self, tasks):
        editing.keep(self.store, self.kb, Window(tasks=tasks))

    @rule()
    def move(self):
        before = listing.models(self.snapshot())
        archive.export(self.store, old := self.kb, stream := io.BytesIO())
        self.kb = uuid.uuid4().hex
        archive.restore(self.store, stream, self.kb, first_format.export)
        editing.drop(self.store, self.jobs, old)
        assert listing.models(self.snapshot()) == before

    @invariant()
    def holds_nothing_more(self):
        compaction.after_edit(self.store, self.kb)
        self.store.collect(self.kb)
        snapshot, keys = self.snapshot(), np.array([key_of(node) for node in self.erased], np.int64)
        assert checking.check(self.store, self.kb).ok
        for listed in snapshot.head.models:
            assert not len(states.read(snapshot, listed, keys).node)
            assert listed.states or snapshot.head.window

    def teardown(self):
        editing.drop(self.store, self.jobs, self.kb)


def test_models_follow_every_change(store):
    chosen = settings(max_examples=4, stateful_step_count=20, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Machine(store), settings=chosen)
