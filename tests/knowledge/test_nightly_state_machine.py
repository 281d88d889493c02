"""The nightly command beside erasing, forgetting, pins and a window, in any order, against plain dictionaries.

After each step every reader gives the same label, and what was erased or forgotten is in none of the store's files.
"""

import random
from pathlib import Path
from unittest import mock

import polars as pl
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from in_thread import with_a_worker
from logs import DAILY, day
from readers import agreed
from relax_core import run
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.opening import open_store
from relax_core.settings import Settings
from relax_producer import InputError, JobFailed, KnowledgeBase, label, read_tasks
from relax_producer.api.local_client import LocalClient
from servers import DURABLE

ACCOUNTS = [f"account-number-{k}" for k in range(8)]
ANY_ACCOUNT, VERDICT = st.sampled_from(ACCOUNTS[2:]), st.sampled_from(["fraud", "ok"])
CHOICE = st.randoms(use_true_random=False)
OPTIONS = [{}, {"method": "classic"}, {"rank": "fraud"}]


def visitor(number):
    """Only one day has it, so it shows whether that day is in a file."""
    return f"visitor-of-day-{number:02}"


def name(number):
    return f"{day(number):%Y-%m-%d}"


class Nights(RuleBasedStateMachine):
    def __init__(self, folder, client):
        super().__init__()
        self.folder, self.client, self.store = folder, client, open_store(Settings.load())
        self.kb = KnowledgeBase("k", self.store)
        # The user's files. The first two accounts are never erased, so that both labels stay known.
        self.log, self.cases = {}, {ACCOUNTS[0]: ("fraud", 0), ACCOUNTS[1]: ("ok", 0)}
        # What the knowledge base should hold.
        self.stored, self.let_go, self.window, self.erased, self.pins = {}, set(), None, set(), {}
        self.gone = set()  # ids that no file may have
        self.lost_cases = False  # A forgotten day takes with it the cases that it brought, until the next night.

    def add_day(self):
        number, rng = len(self.log), random.Random(len(self.log))
        self.log[number] = [(ACCOUNTS[0], visitor(number)), tuple(ACCOUNTS[:2])]
        self.log[number] += [(other, rng.choice(ACCOUNTS[:2])) for other in rng.sample(ACCOUNTS[2:], 4)]
        return number

    def night(self, log, queued=False, replace=False):
        rows = [(*pair, day(number + 0.5)) for number, pairs in log.items() for pair in pairs]
        cases = [(node, verdict, day(number)) for node, (verdict, number) in self.cases.items()]
        nodes = [
            pl.DataFrame(cases, ["id", "label", "known_from"], orient="row"),
            pl.DataFrame({"id": ACCOUNTS, "referrer": [ACCOUNTS[k // 2 + 2] for k in range(len(ACCOUNTS))]}),
        ]
        edges = pl.DataFrame(rows, ["source", "target", "time"], orient="row")
        tasks = read_tasks(edges, nodes=nodes, use="referrer", **DAILY | self.options)
        for number, task in zip(sorted(log), tasks, strict=True):
            try:
                if queued:
                    result = self.client.result(self.client.submit(task, replace=replace), timeout=120)
                else:
                    result = label(task, store=self.store, replace=replace)
            except (InputError, JobFailed) as error:
                assert "lacks" in str(error)
                result = None
            assert (result is None) == self.expect(number, log[number], replace)
            assert not (result and self.erased.intersection(result.labels))
        self.lost_cases = False

    def edges(self, pairs):
        return {frozenset(pair) for pair in pairs if not self.erased.intersection(pair)}

    def expect(self, number, pairs, replace):
        """Does to the model what the period should do. Returns whether it should be refused."""
        if number in self.stored and not replace:
            old, new = self.edges(self.stored[number]), self.edges(pairs)
            if 2 * len(old - new) > len(old) or 2 * len(pairs) < len(self.stored[number]):
                return True
        is_too_old = self.window and self.stored and number < max(self.stored) - self.window
        if number in self.stored or not (is_too_old or (number in self.let_go and not replace)):
            self.stored[number] = list(pairs)
            self.let_go.discard(number)
            self.slide()
        if replace:
            self.gone.discard(visitor(number))
        return False

    def slide(self):
        for number in [number for number in self.stored if self.window and number < max(self.stored) - self.window]:
            del self.stored[number]
            self.let_go.add(number)

    @initialize(options=st.sampled_from(OPTIONS))
    def first_night(self, options):
        self.options = options
        for _ in range(3):
            self.add_day()
        self.night(self.log)

    @rule(queued=st.booleans())
    def next_night(self, queued):
        self.add_day()
        self.night(self.log, queued)

    @rule(queued=st.booleans())
    def same_night_again(self, queued):
        self.night(self.log)
        with mock.patch.object(run, "solve", None):
            self.night(self.log, queued)

    @rule(choose=CHOICE, whole=st.booleans(), queued=st.booleans())
    def late_row(self, choose, whole, queued):
        number = choose.choice(list(self.log))
        self.log[number].append(late := (ACCOUNTS[1], f"latecomer-{len(self.log[number])}"))
        new = self.add_day()
        self.night(self.log if whole else {number: [late], new: self.log[new]}, queued)

    @rule(choose=CHOICE, queued=st.booleans())
    def corrected_row(self, choose, queued):
        self.log[choose.choice(list(self.log))][-1] = tuple(choose.sample(ACCOUNTS, 2))
        self.night(self.log, queued)

    @rule(node=ANY_ACCOUNT, verdict=st.one_of(st.none(), VERDICT), choose=CHOICE, queued=st.booleans())
    def changed_case(self, node, verdict, choose, queued):
        self.cases[node] = verdict, choose.choice(list(self.log))
        self.cases = {node: case for node, case in self.cases.items() if case[0]}
        self.night(self.log, queued)

    @rule()
    def replace_all(self):
        self.night(self.log, replace=True)

    @precondition(lambda self: len(self.erased) < 3)
    @rule(node=ANY_ACCOUNT, during_a_solve=st.booleans(), queued=st.booleans())
    def erase(self, node, during_a_solve, queued):
        solve = run.solve

        def erasing(*arguments, **keywords):
            run.solve = solve
            KnowledgeBase("k").erase(node)
            return solve(*arguments, **keywords)

        self.erased.add(node)
        self.gone.add(node)
        self.pins.pop(node, None)
        if not during_a_solve:
            self.kb.erase(node)
            return
        self.log[new := self.add_day()].append((node, ACCOUNTS[0]))
        with mock.patch.object(run, "solve", erasing):
            self.night({new: self.log[new]}, queued)

    @precondition(lambda self: len(self.stored) > 1)
    @rule(choose=CHOICE, by_name=st.booleans())
    def forget(self, choose, by_name):
        last = choose.choice(sorted(self.stored)[:-1])
        self.kb.forget(name(last)) if by_name else self.kb.forget(before=f"{name(last + 1)}T00:00Z")
        for number in [last] if by_name else range(last + 1):
            if self.stored.pop(number, None):
                self.gone.add(visitor(number))
            self.let_go.add(number)
        self.lost_cases = True

    @rule(days=st.sampled_from([1, 2, None]))
    def keep(self, days):
        self.kb.keep(days=days, forever=not days)
        self.window = days
        self.slide()

    @rule(node=ANY_ACCOUNT, verdict=VERDICT, again=st.booleans())
    def pin_or_unpin(self, node, verdict, again):
        if self.pins.pop(node, None):
            self.kb.unpin(node)
        elif node not in self.erased:
            self.kb.pin({node: verdict})
            self.pins[node] = verdict
        if again:
            self.kb.label_again()

    @invariant()
    def holds_these_days(self):
        snapshot = Snapshot(self.store, "k")
        found = {
            each.task_id: {frozenset(each.ids.gather(list(pair))) for pair in zip(*ends, strict=True)}
            for _, each in snapshot.each(snapshot.entries())
            for ends in [(each.edges.source.tolist(), each.edges.target.tolist())]
        }
        assert found == {name(number): self.edges(pairs) for number, pairs in self.stored.items()}

    @invariant()
    def every_reader_agrees(self):
        labels = agreed(self.kb, ACCOUNTS)
        assert not self.erased.intersection(labels)
        # Each pin is later than every case.
        assert labels.items() >= self.pins.items()
        for node in self.kb.get(*ACCOUNTS):
            case = None if node.id in self.erased else self.cases.get(node.id, [None])[0]
            assert node.known == case or (self.lost_cases and node.known is None), node.id

    @invariant()
    def no_file_has_what_is_gone(self):
        everything = b"".join(path.read_bytes() for path in self.folder.rglob("*") if path.is_file())
        assert visitor(max(self.stored)).encode() in everything
        assert [node for node in self.gone if node.encode() in everything] == []

    def teardown(self):
        assert self.kb.check().ok
        self.kb.drop()
        self.store.close()


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("redis", marks=pytest.mark.server)])
def test_the_nightly_command_behaves_as_the_model(kind, own_redis):
    folder = own_redis(*DURABLE, "--rdbcompression", "no").folder if kind == "redis" else Path.cwd()
    with (with_a_worker if kind == "redis" else LocalClient)(Settings.load()) as client:
        chosen = settings(max_examples=5, stateful_step_count=14, phases=[Phase.generate])
        run_state_machine_as_test(lambda: Nights(folder, client), settings=chosen)
