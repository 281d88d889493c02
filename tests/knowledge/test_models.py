"""Stored models: which takes over, which may answer a task, and what becomes of them in every edit."""

import io
import itertools
import re
import struct
import zipfile
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console

from builders import learn, write
from graphs import ALIKE, UNRELATED, Planted
from kills import killed
from relax_core import run, train
from relax_core.ingest.attributes import from_json
from relax_core.knowledge.models import states, storage
from relax_core.knowledge.stored import head
from relax_core.knowledge.stored.draft import edit
from relax_core.knowledge.stored.keys import key_of
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.writing import erasing
from relax_core.opening import ledger_of
from relax_core.stores.sqlite import SqliteStore
from relax_producer import InputError, KnowledgeBase, label
from relax_producer.cli import terminal
from streams import Stream, answer, words


@pytest.fixture
def kb(store):
    return KnowledgeBase("k")


def plain(seed=0, share=0.3, **keys):
    return Stream(Planted(ALIKE, nodes=400, share=share, seed=seed), late=12, **keys)


def with_columns():
    planted = Planted(np.eye(3) + 0.2, nodes=400, share=0.45)
    return Stream(planted, {"about": words(planted), "size": planted.numbers(1, 1)[:, 0]}, late=12)


def with_other_labels(stream, id, seed, **keys):
    """The same graph, with another sample of its labels."""
    known = np.random.default_rng(seed).random(len(stream.nodes)) < 0.3
    nodes = [{"id": k} | ({"label": int(y)} if known[k] else {}) for k, y in enumerate(stream.planted.truth)]
    return stream.large(id, nodes=nodes[: stream.late.start], **keys)


def statuses(kb):
    return [(model.name, model.status) for model in kb.models()]


def answering(store, stream, **keys):
    return learn(store, stream.small(stream.late[-1], learn=False, **keys)).model


def test_a_task_with_enough_labels_leaves_a_model_and_small_tasks_name_it(relax, store, slicing):
    stream = plain()
    [large, *small] = relax("label", write(stream.large(), *map(stream.small, stream.late))).lines
    [model] = relax("kb", "models", "k").lines
    assert {line["model"] for line in (large, *small)} == {model["name"]}
    assert (model["status"], model["task"], model["known"]) == ("current", "large", stream.planted.known.sum())
    assert model["loss"] < model["base_loss"] / 2
    (narrow := Console(width=80, record=True, file=io.StringIO())).print(terminal.models(KnowledgeBase("k").models()))
    assert {model["name"], model["fitted"][:10], max(model["views"], key=model["views"].get)} <= {
        *narrow.export_text().split()
    }
    assert relax("kb", "check", "k").lines[0]["ok"]
    # Sent again, they count once and get the same answers.
    assert [line["nodes"] for line in relax("label", "tasks.jsonl").lines[1:]] == [line["nodes"] for line in small]


def test_the_queue_gives_the_same(client, workers):
    workers()
    stream, store = with_columns(), SqliteStore(None)
    for data in (stream.large(), *map(stream.small, stream.late[:3])):
        assert client.result(client.submit(data), timeout=180) == learn(store, data)


def test_with_too_few_labels_there_is_no_model(store, kb):
    stream = plain(share=0.08)
    assert (learn(store, stream.large()).model, answering(store, stream), kb.models()) == (None, None, [])
    with pytest.raises(InputError, match="a model needs 50"):
        kb.train()


def test_the_stream_leaves_the_other_nodes_as_they_were(store, kb):
    stream = with_columns()
    learn(store, stream.large())
    before = kb.labels()
    stream.one_by_one(store)
    assert kb.labels().join(before, on="node", how="semi").equals(before)


def test_many_small_tasks_wear_nothing_away():
    stream, store = with_columns(), SqliteStore(None)
    learn(store, stream.large())
    first = stream.one_by_one(store, learn=False)
    for k in range(70):
        node = {"id": f"extra {k}", "about": "w1 w70", "size": 0}
        learn(store, {"kb": "k", "nodes": [node], "edges": [{"source": node["id"], "target": k}]})
    assert stream.one_by_one(store, learn=False) == first
    # Nor what it teaches another graph, which shares no node with it and has no label.
    other = [{"id": f"other {node['id']}", "about": node["about"], "size": node["size"]} for node in stream.nodes]
    found = learn(store, {"kb": "k", "nodes": other})
    assert np.mean([node.label == str(y) for node, y in zip(found.nodes, stream.planted.truth, strict=True)]) > 0.5


def test_a_model_that_does_not_beat_guessing_does_not_take_over(store, kb):
    stream = plain()
    good = learn(store, stream.large()).model
    garbled = Stream(Planted(UNRELATED, nodes=400, share=0.5, seed=1)).large("garbled")
    for item in (*garbled["nodes"], *garbled["edges"]):
        item.update({key: f"g{item[key]}" for key in ("id", "source", "target") if key in item})
    bad = learn(store, garbled).model
    assert statuses(kb) == [(bad, "rejected"), (good, "current")]
    assert "guessing" in kb.models()[0].rejected
    assert answering(store, stream) == good


def test_nor_one_that_is_clearly_worse_than_the_current_one(store, kb):
    planted = Planted(np.eye(3) + 0.3, nodes=600, share=0.3)
    stream = Stream(planted, {f"x{k}": x for k, x in enumerate(planted.numbers(4, 3).T)}, planted.edges(8), late=12)
    good = learn(store, stream.large()).model
    without_columns = learn(store, with_other_labels(stream, "bare", 1)).model
    assert statuses(kb) == [(without_columns, "rejected"), (good, "current")]
    assert (kb.models()[0].rejected, kb.models()[0].loss_over_it > 0) == (f"it is clearly worse than {good}", True)


def test_dated_labels_judge_it_by_the_newest():
    """The graph told the older labels, and says nothing of the newer."""
    planted, kb = Planted(ALIKE, nodes=1500, share=0.5), KnowledgeBase("k")
    data = planted.task(kb="k")
    for k, node in enumerate(node for node in data["nodes"] if "label" in node):
        node |= (
            {"known_from": "2026-02-01", "label": k // 3 % 3} if k % 3 == 0 or k < 30 else {"known_from": "2026-01-01"}
        )
    label(data)
    assert [(model.status, model.held_out < model.known / 2) for model in kb.models()] == [("rejected", True)]


def test_only_the_last_few_are_kept_and_a_held_one_answers_until_it_is_released(relax, store, kb):
    stream = plain()
    first = learn(store, stream.large()).model
    relax("kb", "use-model", "k", first)
    later = [learn(store, with_other_labels(stream, f"again {k}", k)).model for k in range(1, 5)]
    assert statuses(kb) == [*((name, "spare") for name in later[:0:-1]), (first, "held")]
    assert answering(store, stream) == first
    relax("kb", "use-model", "k", "--release")
    assert answering(store, stream) == later[-1]
    assert sum(name.startswith(("model-", "states-")) for name in store.records("k")) == 8
    kb.export("k.zip")
    KnowledgeBase.import_("k.zip", "copy")
    assert KnowledgeBase("copy").models() == kb.models()
    assert "has no model 'nonesuch'" in relax("kb", "use-model", "k", "nonesuch", status=2).err
    assert "--release" in relax("kb", "use-model", "k", status=2).err


def test_train_covers_the_small_tasks_and_the_pins_and_changes_no_label(relax, store, kb):
    stream = plain(share=0.08)
    learn(store, stream.large())
    stream.one_by_one(store)
    kb.pin({k: int(y) for k, y in enumerate(stream.planted.truth) if k % 4 == 0})
    before = kb.labels()
    [model] = relax("kb", "train", "k").lines
    assert (model["status"], model["nodes"], model["known"] > 100, kb.labels().equals(before)) == (
        "current",
        400,
        True,
        True,
    )
    late = stream.late[1]
    found = learn(store, {"kb": "k", "edges": [{"source": "newest", "target": late}]})
    assert (found.model, found.labels["newest"], found.notes) == (model["name"], str(stream.planted.truth[late]), [])


def test_labelling_again_fits_a_model_too(store, kb):
    stream = plain()
    learn(store, stream.large())
    for late in (stream.late[:0], stream.late[:2]):
        [learn(store, stream.small(node)) for node in late]
        kb.pin({k: int(stream.planted.truth[k]) for k in range(len(late), 200, 7)})
        assert kb.label_again().summary.model == kb.models()[0].name == answering(store, stream)
    assert len(kb.models()) == 3


def test_a_task_uses_no_model_that_has_learned_from_it_or_from_its_future(store, kb):
    stream = plain()
    march = learn(store, stream.large(time="2026-03-01")).model
    node = stream.late[0]
    first = learn(store, stream.small(node, time="2026-03-02"))
    trained = kb.train().name
    assert (answering(store, stream), learn(store, stream.small(node, time="2026-03-02"))) == (trained, first)
    may = learn(store, with_other_labels(stream, "may", 1, time="2026-05-01")).model
    times = ("2026-02-01", "2026-03-01T12:00", "2026-04-01", "2026-06-01")
    assert [answering(store, stream, time=time, labels=[0, 1, 2]) for time in times] == [None, march, trained, may]


def test_nor_a_state_from_its_future(store):
    stream, node = plain(), plain().late[0]
    learn(store, stream.large(time="2026-03-01"))
    learn(store, stream.small(node, time="2026-03-09"))
    follower = {"kb": "k", "learn": False, "edges": [{"source": "follower", "target": node}]}
    before, after = (
        learn(store, follower | {"time": time}).labels["follower"] for time in ("2026-03-05", "2026-03-10")
    )
    assert (before, after) == (None, str(stream.planted.truth[node]))


def test_forget_withdraws_what_the_task_trained_and_goes_back_or_trains_anew(store, kb, slicing):
    stream = plain()
    first = learn(store, stream.large()).model
    learn(store, with_other_labels(stream, "second", 1))
    kb.forget("second")
    assert (statuses(kb), answering(store, stream)) == ([(first, "current")], first)

    third = learn(store, with_other_labels(stream, "third", 2)).model
    kb.use_model(third)
    kb.forget("large")  # The third had its edges and labels to learn from.
    [(new, status)] = statuses(kb)
    assert (new not in (first, third), status, answering(store, stream)) == (True, "current", new)
    kb.forget("third")
    assert [name for name in store.records("k") if name.startswith(("model-", "states-"))] == []


def test_forget_reaches_a_small_task_that_was_trained_on_and_then_replaced(store, kb):
    stream = plain()
    first = learn(store, stream.large()).model
    learn(store, small := stream.small(stream.late[0]))
    trained = kb.train().name
    learn(store, small | {"edges": small["edges"][1:]}, replace=True)
    kb.forget(small["id"])
    assert (trained != first, [model.name for model in kb.models()][-1:]) == (True, [first])
    assert trained not in dict(statuses(kb))


def test_a_model_that_was_fitted_while_a_task_was_forgotten_is_fitted_again(store, kb):
    stream = plain()
    learn(store, stream.large())
    learn(store, stream.small(stream.late[0]))
    waiting = [f"t{stream.late[0]}"]
    assert train.train(store, "k", lambda *_: waiting and kb.forget(waiting.pop())).nodes == stream.late.start


def test_a_replaced_task_takes_its_model_with_it(store, kb):
    stream = plain()
    learn(store, stream.large())
    learn(store, plain(share=0.05).large(), replace=True)
    assert kb.models() == []


def test_erase_takes_a_nodes_state_and_the_hash_of_its_id_out_of_every_model():
    stream, kb, secret = with_columns(), KnowledgeBase("k"), "patient-zero"
    data = stream.large()
    data["nodes"] = [node | {"doctor": secret if node["id"] % 3 else "dr-who"} for node in data["nodes"]]
    data["nodes"].append({"id": secret, "about": "a rare complaint", "label": 0})
    data["edges"] = [*data["edges"], *({"source": secret, "target": k} for k in range(40))]
    label(data)
    label({"kb": "k", "nodes": [{"id": "late-one", "about": "w3 w5"}], "edges": [{"source": "late-one", "target": 0}]})
    kb.train()

    def traces():
        kb.export("k.zip")
        with zipfile.ZipFile("k.zip") as archive:
            models = b"".join(archive.read(name) for name in archive.namelist() if name.startswith("models/"))
        assert secret.encode() not in models and b"complaint" not in models
        marks = [key_of(name).to_bytes(8, "little", signed=True) for name in (secret, "late-one")]
        stored = b"".join(path.read_bytes() for path in Path().glob("relax.db*"))
        return [mark in stored for mark in (*marks, zlib.crc32(secret.encode()).to_bytes(4, "little"))]

    assert traces() == [True] * 3
    kb.erase(secret)
    kb.erase("late-one")
    assert traces() == [False] * 3
    assert (len(kb.models()), kb.check().ok) == (2, True)
    assert stream.accuracy([answer(label(stream.small(node)), node) for node in stream.late]) > 0.7
    assert label({"kb": "k", "edges": [{"source": "late-one", "target": "z"}]}).labels["z"] is None


def test_a_window_drops_states_and_no_model(store, kb):
    stream = with_columns()
    model = learn(store, stream.large()).model
    kb.keep(tasks=3)
    late = stream.one_by_one(store)
    assert ([(each.name, each.has_states) for each in kb.models()], stream.accuracy(late) > 0.6) == (
        [(model, False)],
        True,
    )
    assert not any(name.startswith("states-") for name in store.records("k"))
    assert kb.check().ok


def test_an_export_answers_exactly_as_the_original(store, kb, slicing):
    stream = with_columns()
    kb_model = learn(store, stream.large()).model
    learn(store, stream.small(stream.late[0]))
    kb.train()
    kb.use_model(kb_model)
    kb.export("k.zip")
    KnowledgeBase.import_("k.zip", "k", "copy.db")
    copy, follower = KnowledgeBase("k", "copy.db"), {"kb": "k", "edges": [{"source": "z", "target": stream.late[0]}]}
    assert (copy.models(), copy.check().ok) == (kb.models(), True)
    for data in (*map(stream.small, stream.late[1:4]), follower):
        assert label(data, store="copy.db") == label(data)


@pytest.mark.parametrize("record", ["record", "states"])
def test_check_finds_a_damaged_model_and_repair_withdraws_it(store, kb, record):
    learn(store, plain().large())
    edit(store, "k", lambda draft: draft.dead.append(getattr(Snapshot(store, "k").head.models[0], record)))
    store.collect("k")
    assert kb.check().damaged_records == 1
    kb.check(repair=True)
    assert (kb.models(), kb.check().ok, kb.train().status) == ([], True, "current")


@pytest.mark.parametrize("work", ["label", "train"])
def test_a_kill_at_any_write_leaves_a_whole_model_or_none(store, kb, slicing, work):
    stream = plain()
    task = from_json(stream.large())
    if work == "train":
        run.run(task, store)
        learn(store, stream.small(stream.late[0]))
    do = {"label": lambda dying: run.run(task, dying), "train": lambda dying: train.train(dying, "k")}[work]
    for steps in itertools.count(step=3):
        if not killed(store, steps, do):
            break
        if Snapshot(store, "k").head.tasks:
            assert (kb.check().ok, answering(store, stream)) == (True, kb.models()[0].name)
    assert (steps > 0, len(kb.models())) == (True, 1 + (work == "train"))


def test_a_replaced_task_takes_the_models_from_labelling_it_again_too(store, kb):
    stream = plain()
    learn(store, stream.large())
    for start in (0, 1):
        kb.pin({k: int(stream.planted.truth[k]) for k in range(start, 200, 7)})
        kb.label_again()
    assert len(kb.models()) == 3
    new = learn(store, with_other_labels(stream, "large", 1), replace=True).model
    assert statuses(kb) == [(new, "current")]


def test_a_replaced_tasks_new_model_is_not_held_against_the_one_that_goes(store, kb):
    """As when a column turns out to have given the labels away."""
    planted = Planted(np.eye(3) + 0.3, nodes=600, share=0.3)
    stream = Stream(planted, {f"x{k}": x for k, x in enumerate(planted.numbers(4, 3).T)}, planted.edges(8), late=12)
    learn(store, stream.large())
    honest = learn(store, with_other_labels(stream, "large", 1), replace=True).model
    assert statuses(kb) == [(honest, "current")]


def during_training(store, work):
    waiting = [work]
    return train.train(store, "k", lambda *_: waiting and waiting.pop()())


def test_a_model_that_was_fitted_while_its_task_was_replaced_is_fitted_again(store, kb):
    stream = plain()
    learn(store, stream.large())
    corrected = with_other_labels(stream, "large", 1)
    during_training(store, lambda: learn(store, corrected, replace=True))
    assert {model.known for model in kb.models()} == {sum("label" in node for node in corrected["nodes"])}


def test_a_slow_training_does_not_displace_the_model_of_a_later_graph(store, kb):
    stream = plain()
    learn(store, stream.large())
    learn(store, stream.small(stream.late[0]))
    trained = during_training(store, lambda: learn(store, with_other_labels(stream, "later", 1)))
    assert (trained.task, trained.status) == ("large", "spare")
    assert [model.task for model in kb.models() if model.status == "current"] == ["later"]


def test_a_task_with_labels_enough_beside_the_current_model_does_not_fall_back_on_an_older(store, kb):
    learn(store, Planted(ALIKE, nodes=2500, share=0.3).task(kb="k"))
    for id, nodes in (("second", 400), ("third", 130)):
        learn(store, Planted(ALIKE, nodes=nodes, share=0.6).task(kb="k", id=id))
    assert [model.task for model in kb.models()][:2] == ["third", "second"]


def test_a_batch_of_new_nodes_with_a_few_labels_does_not_displace_the_large_tasks_model(store, kb):
    planted = Planted(np.eye(3) + 0.2, nodes=700, share=0.4)
    stream = Stream(planted, priors=planted.priors(1), late=120)
    model, batch = learn(store, stream.large()).model, stream.small(*stream.late)
    for node in batch["nodes"][:55]:
        node["label"] = int(planted.truth[node["id"]])
    assert (learn(store, batch).model, statuses(kb), kb.queue().task) == (model, [(model, "current")], "large")


def test_a_small_task_that_may_use_no_model_says_why(store):
    stream = plain()
    learn(store, stream.large())
    for keys, why in (({"time": "2020-01-01"}, "after its time"), ({"options": {"rank": 1}}, "another `rank`")):
        found = learn(store, stream.small(stream.late[0], learn=False, labels=[0, 1, 2], **keys))
        assert (found.model, any(why in note for note in found.notes)) == (None, True)
    assert learn(store, stream.large()).notes == []


def test_forget_reaches_the_model_of_a_task_that_has_left_the_window_and_left_no_label(store, kb):
    stream = plain(share=0)
    learn(store, stream.large(labels=[0, 1, 2]))
    kb.pin({k: int(y) for k, y in enumerate(stream.planted.truth) if k % 4 == 0}, new_label=True)
    kb.train()
    kb.keep(tasks=1)
    learn(store, stream.small(stream.late[0]))
    assert [model.task for model in kb.models()] == ["large"]
    assert (kb.forget("large"), kb.models()) == (1, [])


def test_under_a_window_a_trained_model_keeps_its_states_until_its_last_task_has_left(store, kb):
    stream = plain()
    learn(store, stream.large())
    learn(store, stream.small(first := stream.late[0]))
    kb.keep(tasks=2)
    kb.train()
    learn(store, stream.small(stream.late[1]))
    follower = {"kb": "k", "learn": False, "edges": [{"source": "follower", "target": first}]}
    assert learn(store, follower).labels["follower"] == str(stream.planted.truth[first])
    learn(store, stream.small(stream.late[2]))
    assert [model.has_states for model in kb.models()] == [False, False]


def test_a_model_that_is_fitted_in_the_middle_of_an_erasure_has_no_hash_of_the_id(store, kb):
    stream, secret = plain(), "patient-zero"
    data = stream.large()
    data["nodes"] = [node | {"doctor": secret if node["id"] % 3 else "dr-who"} for node in data["nodes"]]
    learn(store, data)
    learn(store, stream.small(stream.late[0]))
    edit(store, "k", lambda draft: erasing._begin(draft, secret, []))
    kb.train()
    snapshot, mark = Snapshot(store, "k"), zlib.crc32(secret.encode()).to_bytes(4, "little")
    assert [mark in storage.raw(snapshot, listed) for listed in snapshot.head.models] == [True, False]


def test_a_nodes_newest_state_is_read_whole_on_a_host_whose_clock_is_behind(store, monkeypatch):
    stream = with_columns()
    learn(store, stream.large())
    edit(store, "k", lambda draft: draft.set(clock=2**62))
    monkeypatch.setattr(head, "new_number", lambda: 0)
    node = stream.late[0]
    for id, size in (("first", -3), ("second", 3)):
        learn(store, stream.small(node, id=id) | {"nodes": [stream.nodes[node] | {"size": size}]})
    snapshot = Snapshot(store, "k")
    found = states.read(snapshot, snapshot.head.models[0], np.array([key_of(str(node))]))
    assert np.array_equal(found.values, snapshot.contribution(snapshot.record_of("second")).states.values)


def with_header(record, change, start=0):
    """A record of the codec, with another header."""
    magic, version, length = struct.unpack_from("<4sII", record, start)
    text = change(record[start + 12 : start + 12 + length])
    text += b" " * (-(12 + len(text)) % 8)
    return record[:start] + struct.pack("<4sII", magic, version, len(text)) + text + record[start + 12 + length :]


@pytest.mark.parametrize(
    ("part", "pattern", "new"),
    [
        ("rest.json", rb'("models":\[\["\w+",\d+,)', rb"\g<1>9999"),
        ("rest.json", rb'("latest":\[\d+,)', rb"\g<1>9999"),
        ("models/0", rb'"answer":3', b'"answer":1000000000'),
        ("models/0", rb'"rank":null', b'"rank":[]'),
        ("models/0", rb'("0":\["[^"]+",\[)', rb"\g<1>99999999999999999999"),
        ("contributions/1", rb'"model":"', b'"model":"ffffffffff'),
        ("contributions/1", rb'("states":\["<u2",\[1),\d+', rb"\1"),
    ],
)
def test_an_export_whose_models_or_states_were_tampered_with_is_refused(part, pattern, new):
    stream, change = plain(), partial(re.sub, pattern, new)
    label(stream.large())
    label(stream.small(stream.late[0]))
    KnowledgeBase("k").export("k.zip")
    with zipfile.ZipFile("k.zip") as old, zipfile.ZipFile("changed.zip", "w") as changed:
        for name in old.namelist():
            data = old.read(name)
            if name == part:
                data = change(data) if name == "rest.json" else with_header(data, change, data.index(b"RLAX"))
            changed.writestr(name, data)
    with pytest.raises(InputError, match="not a whole export"):
        KnowledgeBase.import_("changed.zip", "copy")


@pytest.mark.parametrize("small_tasks", [0, 1])
def test_a_model_that_is_fitted_while_an_erasure_ends_has_no_state_of_the_node(store, kb, small_tasks):
    stream = plain()
    learn(store, stream.large())
    [learn(store, stream.small(node)) for node in stream.late[:small_tasks]]
    edit(store, "k", lambda draft: erasing._begin(draft, "7", []))
    during_training(store, lambda: edit(store, "k", lambda draft: erasing._take_out(draft, ledger_of(store), "7")))
    snapshot, keys = Snapshot(store, "k"), np.array([key_of("7"), key_of("8")])
    assert {tuple(states.read(snapshot, listed, keys).node) for listed in snapshot.head.models} == {(1,)}


def test_a_batch_of_new_nodes_without_columns_extends_the_graph_however_large(store, kb):
    stream = plain()
    first = learn(store, stream.large())
    batch = learn(store, {"kb": "k", "edges": [{"source": f"new {k}", "target": k} for k in range(200)]})
    assert np.mean([batch.labels[f"new {k}"] == first.labels[str(k)] for k in range(200)]) > 0.85
    assert {node.task for node in kb.get(*range(200))} == {"large"}
    assert kb.train().nodes == stream.late.start + 200


def test_a_dated_task_before_all_that_was_learned_is_told_so(store):
    learn(store, (stream := plain()).large())
    with pytest.raises(InputError, match="has learned is from after its time"):
        learn(store, stream.small(stream.late[0], time="2020-01-01"))


def test_erase_takes_the_number_in_an_id_out_of_the_words(store, kb):
    data = plain().large()
    data["nodes"] = [
        node | {"about": f"was sent by cust-{48213 + node['id'] % 2} on day {node['id']}"} for node in data["nodes"]
    ]
    learn(store, data)

    def words_held():
        record = storage.raw(snapshot := Snapshot(store, "k"), snapshot.head.models[0])
        return [zlib.crc32(word).to_bytes(4, "little") in record for word in (b"48213", b"48214", b"cust")]

    assert words_held() == [True, True, True]
    kb.erase("cust-48213")
    assert words_held() == [False, True, True]
