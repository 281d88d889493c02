"""Commits, edits, pins, the window, the current graph, imports and kills, against plain dictionaries."""

import copy
import io
import uuid
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from builders import learn, listed, overlapping, stored, tally
from kills import killed
from readers import agreed
from relax_core.knowledge.reading import current, graph
from relax_core.knowledge.stored import inputs
from relax_core.knowledge.stored.head import Window
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.upkeep import compaction
from relax_core.knowledge.writing import archive, checking, editing, erasing, pins
from relax_core.migration import first_format
from relax_core.opening import ledger_of
from relax_producer import KnowledgeBase

POOL = [f"n{k}" for k in range(10)]
START = datetime(2020, 1, 1, tzinfo=UTC)
TIMES_SMALLER = 3  # in place of ten, so that a large task can be quick
EVIDENCE = st.sampled_from([{"prior": {"B": 0.6}}, {"prior": {"C": 0.6}}, {"label": "A"}])
NODES, KILLS = st.sampled_from(POOL), st.one_of(st.just(10**6), st.integers(0, 16))


def without(data, nodes):
    edges = [edge for edge in data["edges"] if not nodes.intersection(edge.values())]
    listed = [node for node in data["nodes"] if node["id"] not in nodes]
    alone = names_in(data) - nodes - names_in({"nodes": listed, "edges": edges})
    return data | {"nodes": [*listed, *({"id": name} for name in sorted(alone))], "edges": edges}


def names_in(data):
    return {node["id"] for node in data["nodes"]}.union(*(edge.values() for edge in data["edges"]))


def pairs_in(data):
    return {frozenset(edge.values()) for edge in data["edges"]}


def size_of(data):
    return len(names_in(data)) + len(pairs_in(data))


@dataclass
class Model:
    tasks: dict = field(default_factory=dict)  # id → ((day, commit), task, final labels)
    pins: dict = field(default_factory=dict)
    kept: dict = field(default_factory=dict)  # node → ((day, commit), label, task id)
    erased: set = field(default_factory=set)
    window: Window | None = None
    large: tuple | None = None  # ((day, commit), size): where the current graph starts, even if that task has gone
    members: set = field(default_factory=set)  # the (day, commit) of each task whose input was kept

    def graph(self):
        return [name for name in self.in_order() if self.large and self.large[0] <= self.tasks[name][0] in self.members]

    def commit(self, name, when, data, final):
        size, old = size_of(data), self.tasks[name][0] if name in self.tasks else None
        others = {other: found for other, found in self.tasks.items() if other != name}
        start = self.large[0] if self.large else (99,)
        if self.large and old != start and (when > start or self.graph()):
            is_kept, is_small = when > start, when > start and TIMES_SMALLER * size < self.large[1]
        else:
            is_kept, is_small = not any(when < each[0] < start for each in others.values()), False
        if is_small and data["options"]["method"] == "auto":
            had = {node for node in POOL if any(self.counts(node, *each) for each in others.values() if each[0] < when)}
            had |= {node for node, (then, _, _) in self.kept.items() if then < when}
            named = had & set().union(*pairs_in(data)) - {node["id"] for node in data["nodes"]}
            data, final = data | {"only named": named}, final | dict.fromkeys(named)
        self.tasks[name] = when, data, final
        self.members |= {when} if is_kept else set()
        if is_kept and not is_small:
            self.large = when, size
        elif not is_kept and old:
            self.take_back([old])

    @staticmethod
    def counts(node, when, data, final):
        return node in final and node not in data.get("only named", ())

    def take_back(self, whens):
        if self.large and self.large[0] in whens:
            self.large = self.large[0], sum(size_of(self.tasks[name][1]) for name in self.graph())
        if not self.graph():
            self.large = None

    def in_order(self):
        return sorted(self.tasks, key=lambda name: self.tasks[name][0])

    def is_too_old(self, name, day):
        days = [when[0] for when, _, _ in self.tasks.values()]
        if name in self.tasks or not (self.window and days):
            return False
        if self.window.days:
            return day < max(days) - self.window.days
        return len(days) >= self.window.tasks and day < min(days)

    def slide(self):
        if not (self.window and (order := self.in_order())):
            return
        start = self.tasks[order[-1]][0][0] - (self.window.days or 0)
        old = [name for name in order if self.tasks[name][0][0] < start]
        for name in old if self.window.days else order[: -self.window.tasks]:
            when, data, _ = self.tasks.pop(name)
            for node in (node for node in data["nodes"] if "label" in node):
                self.kept[node["id"]] = max((when, node["label"], name), self.kept.get(node["id"], ()))

    def forget(self, names):
        whens = [when for name, (when, _, _) in self.tasks.items() if name in names]
        whens += [when for when, _, name in self.kept.values() if name in names]
        self.tasks = {name: found for name, found in self.tasks.items() if name not in names}
        self.kept = {node: found for node, found in self.kept.items() if found[2] not in names}
        self.take_back(whens)

    def erase(self, node):
        for name, (when, data, final) in self.tasks.items():
            self.tasks[name] = when, without(data, {node}), {other: y for other, y in final.items() if other != node}
        self.pins.pop(node, None)
        self.kept.pop(node, None)
        self.erased.add(node)  # Every task here has a time, and it is before the erasure.

    def view(self):
        counts = tally((data, final) for _, data, final in self.tasks.values())
        counts |= Counter((node, node, f"k{label}") for node, (_, label, _) in self.kept.items())
        today = {}
        for node in POOL:
            kept = [self.kept[node]] if node in self.kept else []
            final = [(when, final[node], name) for name, (when, _, final) in self.tasks.items() if node in final]
            given = [
                (when, each["label"], name)
                for name, (when, data, _) in self.tasks.items()
                for each in data["nodes"]
                if each["id"] == node and "label" in each
            ]
            last = max([each for each in final if each[1]] + kept or final, key=lambda each: each[0], default=None)
            last = (None, self.pins[node], None) if node in self.pins else last
            if last:
                today[node] = (*last[1:], *max(given + kept, default=(None, None, None))[1:], self.pins.get(node))
        members = [self.tasks[name][1] for name in self.graph()]
        whole = self.graph(), set().union(*map(names_in, members)), set().union(*map(pairs_in, members))
        return self.in_order(), counts, today, whole


def as_it_is(found):
    return found


class Machine(RuleBasedStateMachine):
    def __init__(self, store):
        super().__init__()
        self.store, self.jobs, self.kb, self.model, self.commits = store, ledger_of(store), uuid.uuid4().hex, Model(), 0

    def view(self):
        snapshot, today = Snapshot(self.store, self.kb), {}
        if self.kb in listed(self.store):
            facts = ("label", "task", "known", "known_task", "pin")
            today = {n.id: tuple(getattr(n, name) for name in facts) for n in current.get(snapshot, POOL) if n.seen}
            assert {row[0]: row[1:] for row in current.labels(snapshot).select("node", *facts).rows()} == today
        order = [snapshot.contribution(entry.record).task_id for entry in snapshot.entries()]
        whole = [], set(), set()
        if inputs.are_kept(snapshot):
            found = graph.cached(snapshot, as_it_is)
            ends = (found.task.ids.gather(end) for end in (found.task.edges.source, found.task.edges.target))
            whole = (
                [each.id for each in found.members],
                set(found.task.ids),
                set(map(frozenset, zip(*ends, strict=True))),
            )
        return order, stored(self.store, POOL, self.kb), today, whole

    def do(self, work, change, kill, slides=False):
        """If it is killed, it has happened or it has not; and doing it again finishes it."""
        before = copy.deepcopy(self.model)
        change(self.model)
        states = [before.view(), self.model.view()]
        if slides:
            self.model.slide()
        if killed(self.store, kill, work):
            assert self.view() in [*states, self.model.view()]
            work(self.store)

    @rule(number=st.integers(0, 5), seed=st.integers(0, 99), day=st.integers(0, 6), auto=st.booleans(), kill=KILLS)
    def commit_or_replace(self, number, seed, day, auto, kill):
        time, name = (START + timedelta(days=day)).isoformat(), f"t{number}"
        data = overlapping(seed, pool=10, size=6, method="auto" if auto else "classic", kb=self.kb, id=name, time=time)
        if len(without(data, self.model.erased)["nodes"]) >= 2:
            self.commit(name, day, data, kill)

    @precondition(lambda self: self.model.tasks)
    @rule(number=st.integers(4, 9), node=NODES, other=NODES, later=st.integers(0, 1), given=EVIDENCE, kill=KILLS)
    def commit_a_small_task(self, number, node, other, later, given, kill):
        day, name = max(when[0] for when, _, _ in self.model.tasks.values()) + later, f"t{number}"
        data = overlapping(0, method="auto", kb=self.kb, id=name, time=(START + timedelta(days=day)).isoformat())
        data |= {"nodes": [{"id": node} | given], "edges": [{"source": node, "target": other}]}
        if node != other and not self.model.erased & {node, other}:
            self.commit(name, day, data, kill)

    def commit(self, name, day, data, kill):
        final = learn(self.store, data | {"learn": False}).labels
        self.commits += 1

        def change(model):
            if not model.is_too_old(name, day):
                model.commit(name, (day, self.commits), without(data, model.erased), final)

        def work(store):
            # After a kill that came too late to stop it, only the upkeep is left to do.
            if store is self.store and self.head().clock > before:
                return compaction.after_edit(store, self.kb)
            assert learn(store, data, replace=True).labels == final
            return None

        before = self.head().clock
        self.do(work, change, kill, slides=True)

    @precondition(lambda self: self.model.tasks)
    @rule(choose=st.randoms(use_true_random=False), kill=KILLS)
    def forget(self, choose, kill):
        names = sorted({*self.model.tasks, *(name for _, _, name in self.model.kept.values())})
        names = choose.sample(names, choose.randint(1, min(len(names), 3)))

        def work(store):
            if store is not self.store or self.view() != self.model.view() or self.head().unfinished:
                editing.forget(store, self.jobs, self.kb, names)

        self.do(work, lambda model: model.forget(names), kill)

    def head(self):
        return Snapshot(self.store, self.kb).head

    @precondition(lambda self: self.model.tasks and len(self.model.erased) < 3)
    @rule(node=NODES, kill=KILLS)
    def erase(self, node, kill):
        self.do(lambda store: erasing.erase(store, self.jobs, self.kb, node), lambda model: model.erase(node), kill)

    @rule(given=st.dictionaries(NODES, st.sampled_from("ABC"), min_size=1, max_size=3), kill=KILLS)
    def pin(self, given, kill):
        self.do(lambda store: pins.pin(store, self.kb, given, new_label=True), lambda m: m.pins.update(given), kill)

    @precondition(lambda self: self.model.pins)
    @rule()
    def unpin(self):
        pins.unpin(self.store, self.kb, [self.model.pins.popitem()[0]])

    @precondition(lambda self: self.model.tasks)
    @rule(window=st.sampled_from([Window(tasks=1), Window(tasks=2), Window(days=2), None]), kill=KILLS)
    def keep(self, window, kill):
        self.do(lambda store: editing.keep(store, self.kb, window), lambda m: setattr(m, "window", window), kill, True)

    @precondition(lambda self: self.model.tasks)
    @rule(kill=KILLS)
    def move(self, kill):
        archive.export(self.store, old := self.kb, stream := io.BytesIO())
        self.kb, whole, self.model = uuid.uuid4().hex, self.model, Model()
        self.do(
            lambda store: archive.restore(store, stream, self.kb, first_format.export),
            lambda model: vars(model).update(vars(whole)),
            kill,
        )
        if killed(self.store, kill % 5, lambda store: editing.drop(store, self.jobs, old)) and self.store.size(old):
            editing.drop(self.store, self.jobs, old)
        assert (old in self.store.names(), self.store.size(old)) == (False, 0)

    @invariant()
    def agrees(self):
        assert self.view() == self.model.view()
        if self.kb in listed(self.store):
            agreed(KnowledgeBase(self.kb, self.store), POOL)

    def teardown(self):
        if self.store.head(self.kb).version:
            self.store.collect(self.kb)
            found = checking.check(self.store, self.kb)
            assert (found.ok, found.abandoned, found.tasks) == (True, False, len(self.model.tasks))
            editing.drop(self.store, self.jobs, self.kb)


def test_a_knowledge_base_behaves_as_the_model(store, slicing, monkeypatch):
    monkeypatch.setattr(inputs, "_TIMES_SMALLER", TIMES_SMALLER)
    chosen = settings(max_examples=8, stateful_step_count=25, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Machine(store), settings=chosen)
