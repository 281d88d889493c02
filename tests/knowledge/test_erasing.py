"""`relax kb erase`: nothing is left, and nothing comes back."""

import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from builders import learn, task, write
from relax_core import run
from relax_core.ingest.attributes import from_json
from relax_core.knowledge.reading import graph
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.keys import key_of
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.learn.inputs.memory import MOST_EXAMPLES, Examples
from relax_core.stores import server
from relax_producer import Client, KnowledgeBase, label, label_tasks, read_tasks
from servers import DURABLE, FAULTY, until

SECRET, DIAGNOSIS = "patient-zero", "a rare complaint"


def meeting(number, **keys):
    data = task(f"{SECRET}=A b=B", "b-x x-y", kb="k", id=f"m{number}") | keys
    data["nodes"] = [data["nodes"][0] | {"note": DIAGNOSIS}, data["nodes"][1], {"id": "x", "note": "well"}]
    return data | {"edges": [*data["edges"], {"source": SECRET, "target": "y"}]}


def traces(folder):
    everything = b"".join(
        path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".jsonl"
    )
    assert b"well" in everything
    marks = SECRET.encode(), DIAGNOSIS.encode(), key_of(SECRET).to_bytes(8, "little", signed=True)
    return [mark for mark in marks if mark in everything]


def test_the_id_its_key_and_its_columns_are_nowhere_in_the_sqlite_file(relax, slicing):
    relax("label", write(*map(meeting, range(3))))
    relax("kb", "pin", "k", SECRET, "A")
    relax("kb", "keep", "k", "--tasks", 2)
    assert len(traces(".")) == 3
    assert relax("kb", "erase", "k", SECRET).lines[0]["tasks"] == 3
    relax("label", "tasks.jsonl")
    assert traces(".") == []


@pytest.mark.server
def test_nor_in_redis_or_its_files_with_jobs_in_every_state(own_redis, workers, monkeypatch):
    redis = own_redis(*DURABLE, "--rdbcompression", "no")
    monkeypatch.setattr(server, "_CHUNK", 300)
    workers(program=FAULTY, lease_seconds=3)
    with Client() as client, Client(queue="idle") as idle:
        for _ in range(30):
            client.result(done := client.submit(meeting(0)))
        queued, cancelled = idle.submit(meeting(1)), idle.submit(meeting(2))
        idle.cancel(cancelled)
        held = meeting(3, learn=False, meta={"fault": "hold", "until": str(Path("flag").resolve())})
        running = client.submit(held)
        until(lambda: client.status(running).progress)
        never_ended = client.server.staging(from_json(meeting(4)).to_bytes(), "k")
        never_ended.__enter__()

        assert KnowledgeBase("k").erase(SECRET) == 1
        assert traces(redis.folder) == []
        Path("flag").touch()
        workers("--queue", "idle")
        for ticket in (done, queued, running, client.submit(meeting(2))):
            assert list(client.result(ticket, timeout=120).labels) == ["b", "x", "y"]
        assert client.status(running).attempts == 1
    assert traces(redis.folder) == []


@pytest.mark.parametrize("again", ["as it was", "other options", "replaced", "only read", "forgotten", "retired"])
def test_an_old_task_does_not_bring_it_back(store, again):
    kb = KnowledgeBase("k")
    label(meeting(0))
    label(task("b=B a=A", kb="k"))
    if again == "retired":
        kb.keep(tasks=1)
    kb.erase(SECRET)
    if again == "forgotten":
        kb.forget("m0")
    keys = {"other options": {"options": {"method": "classic"}}, "only read": {"learn": False}}.get(again, {})
    assert SECRET not in label(meeting(0, **keys), replace=again in ("replaced", "retired")).labels
    assert not kb.get(SECRET)[0].seen
    assert kb.check().ok


def test_nor_does_one_from_an_earlier_time_but_a_later_one_does(store):
    label(meeting(0))
    KnowledgeBase("k").erase(SECRET)
    assert SECRET not in label(meeting(1, time="2020-01-01")).labels
    assert SECRET in label(meeting(2)).labels


def test_nor_does_a_job_that_expired_or_an_export(relax, client, workers):
    workers()
    client.result(client.submit(meeting(0)))
    KnowledgeBase("k").erase(SECRET)
    client.server.redis.delete(client.server.key("job", job="k:m0"))
    assert SECRET not in client.result(client.submit(meeting(0), replace=True)).labels
    relax("kb", "export", "k", "k.zip")
    relax("kb", "import", "k.zip", "--as", "copy")
    assert SECRET not in label(meeting(0, kb="copy"), replace=True).labels


def test_a_task_of_that_node_alone_is_left_empty(store):
    label(only := task(f"{SECRET}=A", kb="k", id="only"))
    KnowledgeBase("k").erase(SECRET)
    assert label(only).labels == label(only | {"options": {"method": "classic"}}, replace=True).labels == {}


def test_it_succeeds_while_jobs_that_hold_the_node_keep_running(client, workers):
    workers("--concurrency", 2)
    tickets = [client.submit(meeting(number, options={"method": "classic"})) for number in range(150)]
    stop = threading.Event()

    def others():
        while not stop.is_set():
            client.result(client.submit(task("a=A b=B", kb="k", id=len(tickets) + np.random.randint(10**9))))

    until(lambda: client.overview().totals.get("done"))
    (thread := threading.Thread(target=others)).start()
    KnowledgeBase("k").erase(SECRET)
    stop.set()
    thread.join()
    assert {SECRET in client.result(ticket, timeout=120).labels for ticket in tickets} == {False}
    assert (KnowledgeBase("k").get(SECRET)[0].seen, KnowledgeBase("k").check().ok) == (False, True)


def test_it_does_not_start_again_because_a_commit_replaced_the_latest_task(store, monkeypatch):
    learn(store, meeting(0))
    rewrite, rewrites = Draft.rewrite, []

    def overtaken(*arguments):
        rewrites.append(rewrite(*arguments))
        assert len(rewrites) == 1
        learn(store, task("a=A b=B", kb="k", id="other"))

    monkeypatch.setattr(Draft, "rewrite", overtaken)
    assert KnowledgeBase("k").erase(SECRET) == 1
    assert graph.newest(Snapshot(store, "k"))[0].id == "other"


def test_examples_are_bounded_and_lose_its_row(store, monkeypatch):
    solve = run.solve

    def with_examples(given, *arguments, **keywords):
        evidence, solution = solve(given, *arguments, **keywords)
        nodes = np.arange(len(given.ids))
        sample = Examples(("length",), nodes, given.ids.str.len_chars().to_numpy()[:, None] * 1.0, np.ones(len(nodes)))
        return evidence, solution._replace(examples=sample)

    def examples(name):
        found = (snapshot := Snapshot(store, "k")).contribution(snapshot.record_of(name))
        return dict(zip(found.ids.gather(found.examples.node), found.examples.values[:, 0], strict=True))

    monkeypatch.setattr(run, "solve", with_examples)
    learn(store, task("a=A b=B " + " ".join(f"n{k}" for k in range(3 * MOST_EXAMPLES)), kb="k", id="wide"))
    learn(store, meeting(0))
    KnowledgeBase("k").erase(SECRET)
    assert MOST_EXAMPLES / 2 < len(examples("wide")) <= MOST_EXAMPLES
    assert examples("m0") == {"b": 1, "x": 1, "y": 1}
    given, result = graph.newest(Snapshot(store, "k"))
    assert given.ids.to_list() == result.ids.to_list() == ["b", "x", "y"]
    assert (len(given.edges), given.columns.named[0].levels.to_list()) == (2, ["well"])


@pytest.mark.parametrize("time", [None, "2020-01-01"])
@pytest.mark.parametrize("stored", [True, False], ids=["held by another task", "held by no other"])
def test_a_task_that_is_being_solved_does_not_bring_it_back(store, monkeypatch, time, stored):
    label(meeting(0) if stored else task("a=A b=B", kb="k"))
    kb, solve = KnowledgeBase("k"), run.solve

    def overtaken(*arguments, **keywords):
        monkeypatch.setattr(run, "solve", solve)
        kb.erase(SECRET)
        return solve(*arguments, **keywords)

    monkeypatch.setattr(run, "solve", overtaken)
    assert list(label(meeting(1, time=time)).labels) == ["b", "x", "y"]
    assert (kb.get(SECRET)[0].seen, kb.show().tasks, kb.check().ok) == (False, 2, True)


def test_nor_does_one_that_commits_in_the_middle_of_the_erasure(store, monkeypatch):
    learn(store, meeting(0))
    rewrite = Draft.rewrite

    def overtaken(*arguments):
        monkeypatch.setattr(Draft, "rewrite", rewrite)
        learn(store, meeting(1, time="2020-01-01"))
        rewrite(*arguments)

    monkeypatch.setattr(Draft, "rewrite", overtaken)
    KnowledgeBase("k").erase(SECRET)
    assert not KnowledgeBase("k").get(SECRET)[0].seen


def test_the_erasure_of_another_node_does_not_make_a_task_start_again(store, monkeypatch):
    label(meeting(0))
    solve, solves = run.solve, []

    def overtaken(*arguments, **keywords):
        solves.append(KnowledgeBase("k").erase(SECRET))
        return solve(*arguments, **keywords)

    monkeypatch.setattr(run, "solve", overtaken)
    label(task("a=A b=B", "a-x", kb="k"))
    assert solves == [1]


@pytest.fixture(params=["sqlite", pytest.param("redis", marks=pytest.mark.server)])
def folder(request, own_redis):
    """Where the store's files are."""
    return own_redis(*DURABLE, "--rdbcompression", "no").folder if request.param == "redis" else Path.cwd()


def everything(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()).lower()


@pytest.mark.parametrize(
    ("node", "cell"),
    [
        (SECRET, SECRET),
        (SECRET, SECRET.upper()),
        (f"user:{SECRET}", SECRET),
        (SECRET, f"ann; {SECRET}; bob"),
        (SECRET, f"was sent here by ({SECRET}), it seems"),
        ("Zoë van Ryn", "ann, Zoë van Ryn"),
    ],
)
def test_it_goes_from_the_columns_of_other_nodes_and_of_edges_and_stays_out(folder, node, cell):
    def referred(name):
        nodes = [{"id": "x", "referrer": cell}, {"id": "y", "referrer": "somebody-else"}]
        data = task("a=A b=B", "a-x b-y", kb="k", id=name)
        return data | {"nodes": data["nodes"] + nodes, "edges": [edge | {"via": cell} for edge in data["edges"]]}

    label(task("a=A b=B", kb="k") | {"edges": [{"source": "a", "target": node}]})
    label(referred("one"))
    if folder != Path.cwd():
        with Client() as client:
            client.submit(referred("queued"))
    mark = node.removeprefix("user:").lower().encode()
    assert mark in everything(folder)
    KnowledgeBase("k").erase(node)
    assert mark not in everything(folder)
    label(referred("two"))
    assert mark not in everything(folder)
    assert KnowledgeBase("k").node("y").columns["referrer"] == "somebody-else"


@pytest.mark.parametrize("first", [1200, 987_654_000, "user"])
def test_a_plain_id_goes_from_the_columns_that_refer_to_nodes_and_from_no_others(first):
    ids = [first + 1000 * k if first != "user" else name for k, name in enumerate(["card", "ann", "bob", "cy"])]
    nodes = {"id": [f"user:{name}" for name in ids], "label": ["A", "B", None, None], "referrer": [ids[1], *ids[:3]]}
    nodes |= {"channel": ["cash", "card", "cash", "card"], "plan": ["tier 1", "tier 1", "tier 2", "tier 2"]}
    nodes |= {"amount": [1.5, 1200, 3, 4], "cars": [1, 1, 2, 2]}
    edges = pl.DataFrame({"user": ids, "shop": [1, 2, 3, 3]})
    kb, shown = KnowledgeBase("k"), {"kind": "user", "channel": "card", "plan": "tier 1", "amount": "1200", "cars": "1"}
    for name in ("before", "after"):
        label_tasks(
            read_tasks(
                edges[name == "after" :], nodes=pl.DataFrame(nodes), link="user:shop", kb="k", id=name, use="referrer"
            )
        )
        for node in (f"user:{ids[0]}", "shop:1") if name == "before" else ():
            kb.erase(node)
        assert kb.node(f"user:{ids[1]}").columns == shown | {"referrer": None}
        assert kb.node(f"user:{ids[2]}").columns["referrer"] is not None


@pytest.mark.parametrize("how", [("drop",), ("forget", "m0"), ("forget", "--before", "2021-01-01")])
def test_what_is_dropped_or_forgotten_is_in_no_file(relax, folder, how):
    # Enough of them to fill whole pages, which a store frees and does not clear.
    label(task("a=A b=B " + " ".join(f"{SECRET}-{k}" for k in range(600)), kb="k", id="m0", time="2020-01-01"))
    label(task("a=A b=B " + " ".join(f"n{k}" for k in range(20_000)), kb="k"))
    label(task("a=A b=B neighbour", kb="other"))
    assert SECRET.encode() in everything(folder)
    relax("kb", how[0], "k", *how[1:])
    assert (SECRET.encode() in everything(folder), b"neighbour" in everything(folder)) == (False, True)
