"""POST /kbs/{kb}/score, and the clients' `score`."""

import asyncio
import gc
import json
import os
import pickle
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from builders import learn
from graphs import ALIKE, Planted
from relax_core.scorers import Scorers
from relax_core.settings import Settings
from relax_producer import AsyncClient, Client, KnowledgeBase, Result, StoreUnavailable, Task
from relax_producer.api.local_client import LocalClient
from relax_producer.web.server import listening
from servers import BIN, environment, until
from shops import Replay, as_json, day, learned, made_shop
from streams import Stream, answer

SCORE = "/api/kbs/shop/score"
PAYMENTS = made_shop()[0]


def paid(number, **cells):
    return {"id": number, "time": f"{day(61):%F}T12:00:{number:02}Z", "card": 7, "terminal": 9, "amount": 80} | cells


def is_remembered(number):
    return KnowledgeBase("shop").get(number)[0].seen


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    learned("shop", folder / "relax.db", PAYMENTS).export(folder / "shop.zip")
    return folder / "shop.zip"


@pytest.fixture
def shop(exported):
    """Puts it in the store that the settings name by then."""
    return lambda name="shop": KnowledgeBase.import_(exported, name)


def test_rows_and_labels_one_by_one_get_the_scores_of_the_batch(store, serve):
    replay, http = Replay("shop", store, PAYMENTS, 400), serve(working=False)
    assert len(replay.labels) > 10
    assert max(replay.expected.values()) > 0.5
    assert replay.largest_gap(lambda body: http.post(SCORE, json=body).raise_for_status().json()) < 1e-4
    assert replay.kb.check().ok


def test_every_form_of_the_request_gives_one_answer(shop, serve):
    for name in ("shop", "a/b", ".."):
        shop(name)
    http, body = serve(), {"rows": [paid(1)]}
    paths = [f"{SCORE}?learn=0", "/api/kbs/a%2Fb/score", "/api/kbs/-/score?kb=..", f"{SCORE}?learn=false"]
    answers = [http.post(path, json=body) for path in paths]
    assert not is_remembered(1)
    text = json.dumps(body).encode()
    answers += [http.post(SCORE, content=each) for each in (text, iter([text[:9], text[9:]]), text + b" " * 10**5)]
    [first, *others] = (Result.model_validate_json(each.raise_for_status().content).nodes for each in answers)
    assert others == [first] * 6
    assert is_remembered(1)
    assert {each.headers["cache-control"] for each in answers} == {"no-store"}


def test_what_is_bad_is_refused_by_itself_and_stores_nothing(shop, serve):
    shop()
    http = serve(max_body=5000)
    some = http.post(SCORE, json={"rows": [paid(1), paid(2, time="soon")]}).raise_for_status().json()
    assert ([node["id"] for node in some["nodes"]], [each["where"] for each in some["refused"]]) == (
        ["1"],
        ["row 2"],
    )
    refusals = [
        (SCORE, {"json": {"rows": [paid(2, time="soon")]}}, 422),
        (SCORE, {"content": b'{"rows": ['}, 422),
        (SCORE, {"json": {"rows": [paid(1, amount=81)]}}, 409),
        (SCORE, {"json": {"rows": [paid(2)] * 100}}, 413),
        (SCORE, {"json": {"rows": [paid(2)]}, "headers": {"Origin": "https://other.example"}}, 403),
        (f"{SCORE}?lern=false", {"json": {"rows": [paid(2)]}}, 422),
        ("/api/kbs/other/score", {"json": {"rows": [paid(2)]}}, 404),
    ]
    answers = [http.post(path, **sent) for path, sent, _ in refusals]
    assert [each.status_code for each in answers] == [status for *_, status in refusals]
    assert all(each.json()["detail"] for each in answers)
    assert not is_remembered(2)


def test_a_newcomers_slips_get_advice_that_a_request_to_score_can_follow(shop, serve):
    shop()
    http, wrap = serve(working=False), 'Put rows in {"rows": [...]}, and labels in {"nodes": [...]}.'
    no_id, no_time = ({key: cell for key, cell in paid(1).items() if key != lacking} for lacking in ("id", "time"))
    slips = [
        (paid(1), wrap),
        ([paid(1)], wrap),
        ({"labels": [{"id": 1, "label": "yes"}]}, wrap),
        ({"nodes": [paid(1)]}, 'A row itself goes in "rows".'),
        ({"nodes": [{"id": 1, "outcome": "yes"}]}, 'A row itself goes in "rows".'),
        ({"rows": [no_id]}, "Give each row an id."),
        ({"rows": [no_time]}, "Give each row its time."),
        ({"rows": [paid(1, time=None)]}, "time is missing."),
        ({"rows": [paid(1, time="01/02/2026")]}, "the month first. Write dates as 2026-05-31."),
        ({"rows": [paid(1, amount=float("nan"))]}, "Write null in place of NaN or Infinity."),
        ({"rows": [paid(1)], "link": "amount"}, "Leave out `link`, since the model knows its links."),
    ]
    said = [http.post(SCORE, content=json.dumps(body)).json()["detail"] for body, _ in slips]
    assert [text[-len(end) :] for text, (_, end) in zip(said, slips, strict=True)] == [end for _, end in slips]
    [refused] = http.post(SCORE, json={"rows": [paid(1), paid(2, time="01/02/2026")]}).json()["refused"]
    assert refused["detail"].endswith("first. Write dates as 2026-05-31.")
    # The second has a form that only the normaliser reads.
    for row in (no_id, no_id | {"amount": {"a": 1}}):
        assert http.post(f"{SCORE}?learn=false", json={"rows": [row]}).json()["nodes"][0]["id"] == "row 1"


def test_a_label_that_may_not_count_as_it_was_meant_gets_a_note(shop):
    shop()
    with KnowledgeBase("shop") as kb:
        kb.score({"rows": [paid(1)]})
        for id in (1, PAYMENTS["id"][0], " 1"):  # in the journal, joined, and in a form for the normaliser
            assert kb.score({"nodes": [{"id": id, "label": "yes", "why": None}]}, learn=False).notes == []
            [note] = kb.score({"nodes": [{"id": id, "label": "yes", "known_at": "2026-06-01"}]}, learn=False).notes
            assert "does not use known_at" in note
        [note] = kb.score({"nodes": [{"id": 1, "label": "yes"}, {"id": 2, "label": "yes"}]}).notes
        assert "1 id that no stored row has" in note
        kb.score({"rows": [paid(2)]})
        assert kb.get(2)[0].known == "yes"


def test_other_labels_in_a_body_do_not_rename_the_models(shop):
    shop()
    with KnowledgeBase("shop") as kb:
        plain, other = (kb.score({"rows": [paid(1)]} | each, learn=False) for each in ({}, {"labels": ["a", "b"]}))
    assert other.nodes[0].probabilities == pytest.approx(plain.nodes[0].probabilities, abs=1e-5)


def test_a_read_token_scores_only_without_learning(shop, serve):
    shop()
    http, body = serve(token="write", read_token="look"), {"rows": [paid(1)], "learn": True}
    asked = [("", SCORE), ("look", SCORE), ("look", f"{SCORE}?learn=1"), ("look", "/api/jobs/a/score")]
    asked += [("look", f"{SCORE}?learn=false"), ("look", f"{SCORE}?learn=0")]
    statuses = [http.post(path, json=body, auth=("", token)).status_code for token, path in asked]
    assert (statuses, is_remembered(1)) == ([401, 403, 403, 403, 200, 200], False)


@pytest.mark.server
def test_a_store_that_is_frozen_or_gone_gives_503_until_it_is_back(own_redis, shop, serve):
    redis = own_redis()
    shop()
    http = serve(working=False)

    def score(number):
        return http.post(SCORE, json={"rows": [paid(number)]}, timeout=30)  # The limit only ends a broken test.

    score(0).raise_for_status()
    redis.process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(score, range(1, 41)))
    assert {(each.status_code, each.headers["retry-after"]) for each in answers} == {(503, "1")}
    redis.process.send_signal(signal.SIGCONT)
    until(lambda: score(1).is_success)
    assert KnowledgeBase("shop").check().ok
    redis.stop()
    assert score(41).status_code == 503


def test_a_store_that_is_away_is_waited_for_outside_the_event_loop(serve, monkeypatch):
    calls, is_asked, is_back = [], threading.Event(), threading.Event()

    def score(_, kb, body, at_once, *others):
        calls.append(at_once)
        if len(calls) == 1:
            raise StoreUnavailable("it is away.")
        is_asked.set()
        return {"back": is_back.wait(30)}

    monkeypatch.setattr(Scorers, "score", score)
    http = serve()
    assert http.post(SCORE).status_code == 503
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(http.post, SCORE)
        is_asked.wait(30)
        assert http.get("/static/style.css").is_success
        is_back.set()
    assert (waiting.result().json(), http.post(SCORE).status_code, calls) == ({"back": True}, 200, [True, False, True])


def test_the_models_are_loaded_at_the_start(shop, monkeypatch):
    shop()
    monkeypatch.setattr(gc, "freeze", lambda: None)
    with listening(Settings.load(), "127.0.0.1", 0) as server:
        server.warm_up()
        body = {"rows": as_json(PAYMENTS.tail(1).drop("chargeback").with_columns(id=1))}
        assert server.service.client.scorers.score("shop", body, at_once=True)["nodes"]


def test_a_graphs_node_gets_the_answer_of_a_task(store, serve):
    stream = Stream(Planted(ALIKE, nodes=400, share=0.3), late=2)
    learn(store, stream.large())
    task = stream.small(node := stream.late[0])
    expected, http = answer(learn(store, task | {"learn": False}), node), serve(working=False)
    first, again = (http.post("/api/kbs/k/score", json=task).raise_for_status().json() for _ in range(2))
    assert answer(Result(**first), node).probabilities == pytest.approx(expected.probabilities, abs=1e-4)
    assert (again["nodes"], KnowledgeBase("k").seen(node).label) == (first["nodes"], expected.label)
    other, rows = (http.post("/api/kbs/k/score", json=each) for each in (task | {"edges": []}, {"rows": [paid(1)]}))
    assert other.json()["detail"].endswith("other content. Give it another id.")
    assert "trained on a graph" in rows.json()["detail"]


def test_the_clients_give_the_answer_of_a_file(store, shop):
    shop()
    settings, rows = Settings.load(), PAYMENTS.tail(1).drop("chargeback").with_columns(id=1, time=day(61))
    expected, body = KnowledgeBase("shop").score(rows, learn=False)["p_yes"][0], {"rows": as_json(rows)}

    async def awaited():
        async with AsyncClient() as client:
            return await client.score("shop", body, learn=False)

    with closing(Client() if settings.on_redis else LocalClient(settings)) as client, KnowledgeBase("shop") as kb:
        results = [client.score("shop", Task(**body), learn=False), kb.score(body, learn=False)]
        results += [asyncio.run(awaited())] if settings.on_redis else []
        assert not is_remembered(1)
        results += [pickle.loads(pickle.dumps(kb)).score(body), client.score("shop", body)]
    assert [each.nodes[0].probabilities["yes"] for each in results] == pytest.approx([expected] * len(results), 1e-4)
    assert is_remembered(1)


def test_a_knowledge_base_keeps_its_scorers_until_it_is_closed_and_a_fork_has_its_own(shop, monkeypatch):
    shop()
    before, kb = set(threading.enumerate()), KnowledgeBase("shop")
    closed, close = [], Scorers.close
    monkeypatch.setattr(Scorers, "close", lambda self: (closed.append(self), close(self)))
    for number in (1, 2):
        kb.score({"rows": [paid(number)]})
    with monkeypatch.context() as forked:
        forked.setattr(os, "getpid", lambda: 1)
        kb.close()
        assert closed == []
        kb.score({"rows": [paid(3)]})
        kb.close()
    del kb
    assert len(set(closed)) == 2
    assert all(map(is_remembered, (1, 2, 3)))
    until(lambda: set(threading.enumerate()) <= before)


def test_generated_requests_get_no_5xx(shop, serve):
    shop()
    Path("schemathesis.toml").write_text('[parameters]\n"path.kb" = "shop"\n"query.kb" = "shop"\n"query.wait" = 0\n')
    flags = "--checks not_a_server_error,response_schema_conformance --phases examples,fuzzing --max-examples 40"
    flags += " --seed 1 --generation-database none --include-path-regex /(score|train|model)$"
    command = [BIN / "schemathesis", "run", f"{serve().base_url}/api/openapi.json", *flags.split()]
    done = subprocess.run(command, capture_output=True, text=True, env=environment() | {"no_proxy": "*"})
    assert done.returncode == 0, done.stdout
    assert is_remembered(9)  # The example's row.
