"""Clients that go, fall silent or do not read; and a stream of events through an outage of the store."""

import json
import socket
import sys
import time
import traceback
from contextlib import ExitStack, suppress

import polars as pl
import pytest

from builders import overlapping, task
from relax_producer import KnowledgeBase, label
from relax_producer.web.api import submitting
from relax_producer.web.common import service
from servers import DURABLE, until

SMALL = task("a=A b=B", "a-x b-y")
LINE = json.dumps(SMALL | {"id": "first"}).encode() + b"\n"
FORM = b'--b\r\nContent-Disposition: form-data; name="edges"; filename="e.csv"\r\n\r\nsource,target\na,b\n'
PATIENCE = 30  # It only keeps a broken test from hanging.


@pytest.fixture
def send():
    """Opens a connection to the test's server, and sends these bytes."""
    with ExitStack() as stack:

        def start(http, data):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", http.base_url.port), PATIENCE))
            connection.sendall(data)
            return connection

        yield start


def request(line, body=b"", kind="application/json", missing=0):
    head = f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\nContent-Length: {len(body) + missing}"
    return f"{head}\r\n\r\n".encode() + body


def all_of(connection):
    """What the server sends before it closes the connection."""
    received = b""
    with suppress(ConnectionResetError):
        while piece := connection.recv(2**20):
            received += piece
    return received


def is_answered(http):
    sent = [{"json": SMALL}, {"content": iter([LINE[:9], LINE[9:]])}, {"files": {"edges": ("e.json", LINE)}}]
    return all(http.post("/api/jobs", **each, timeout=PATIENCE).status_code == 202 for each in sent)


WAITS = {
    "state": request("GET /api/jobs/t0?wait=3600"),
    "result": request("GET /api/jobs/t0/result?wait=3600"),
    "submission": request("POST /api/jobs?wait=3600", json.dumps(overlapping(0)).encode()),
    "label again": request("POST /api/kbs/other/label-again?wait=3600"),
}


@pytest.mark.server
@pytest.mark.parametrize("wait", WAITS)
def test_waits_hold_up_no_submission_and_end_when_their_clients_go(on_redis, serve, send, wait):
    label(SMALL | {"kb": "other"})
    http = serve(working=False)
    http.post("/api/jobs", json=overlapping(0)).raise_for_status()
    waiting = [send(http, WAITS[wait]) for _ in range(260)]
    assert is_answered(http)
    for connection in waiting:
        connection.close()
    assert is_answered(http)

    def commands():
        return on_redis.client.info("stats")["total_commands_processed"]

    def is_left_alone():
        before = commands()
        time.sleep(0.3)  # A wait looks at least every quarter of a second.
        return commands() - before < 3

    until(is_left_alone, PATIENCE)


UPLOADS = {
    "no byte": request("POST /api/jobs", missing=9),
    "json": request("POST /api/jobs", b'{"nodes": [', missing=9),
    "lines": request("POST /api/jobs", LINE + b"{", "application/x-ndjson", missing=9),
    "form": request("POST /api/jobs", FORM, "multipart/form-data; boundary=b", missing=9),
    "pin": request("PUT /api/kbs/k/pins/x", b'{"label": ', missing=9),
}


def test_silent_uploads_give_way_to_submissions(on_redis, serve, send, monkeypatch):
    monkeypatch.setenv("RELAX_IDLE_SECONDS", "3600")
    http = serve(working=False)
    for kind in ("no byte", "form", "json", "lines"):
        for _ in range(256 if kind == "json" else 30):
            send(http, UPLOADS[kind])
    assert is_answered(http)


def test_a_silent_client_times_out_wherever_it_stops(serve, send, monkeypatch):
    monkeypatch.setenv("RELAX_IDLE_SECONDS", "0.5")
    http = serve()
    uploads = {kind: send(http, data) for kind, data in UPLOADS.items()}
    unfinished = [send(http, data) for data in (b"", b"GET /api/he", request("GET /api/health") + b"GET /")]
    answers = {kind: all_of(connection) for kind, connection in uploads.items()}
    assert {answer[:12] for answer in answers.values()} == {b"HTTP/1.1 408"}
    assert b'"accepted":[{"id":"first"' in answers["lines"]
    assert [all_of(connection)[:12] for connection in unfinished] == [b"", b"", b"HTTP/1.1 200"]


def test_headers_that_never_end_time_out_though_they_keep_coming(serve, send, monkeypatch):
    monkeypatch.setenv("RELAX_IDLE_SECONDS", "0.5")
    connection = send(serve(), b"GET /api/health HTTP/1.1\r\nLong: ")
    with pytest.raises(ConnectionError):
        until(lambda: connection.sendall(b"x"), PATIENCE)


@pytest.mark.parametrize(
    "start",
    [b"GET /", b"GET / HTTP/1.1\r\nA: ", b"POST /api/jobs HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nA: "],
)
def test_headers_that_never_end_are_cut_off_at_a_size(serve, send, monkeypatch, start):
    monkeypatch.setenv("RELAX_IDLE_SECONDS", "3600")
    connection = send(serve(), start)
    with pytest.raises(ConnectionError):
        connection.sendall(b"x" * 2**26)


def test_a_long_address_is_read(serve, send):
    label(task("a=A b=B", "a-x", kb="k"))
    KnowledgeBase("k").pin({"€" * 10_000: "B"})
    answer = send(serve(), request(f"GET /api/kbs/k/nodes/{'%E2%82%AC' * 10_000}?reasons=false"))
    assert answer.recv(12) == b"HTTP/1.1 200"


def test_an_offer_of_another_protocol_is_ignored(serve):
    http, offer = serve(), {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}
    for body in (LINE, iter([LINE[:9], LINE[9:]]), LINE):
        assert http.post("/api/jobs", content=body, headers=offer).json()["accepted"][0]["id"] == "first"


def test_a_client_that_takes_none_of_its_answer_is_dropped(serve, send, monkeypatch):
    monkeypatch.setenv("RELAX_IDLE_SECONDS", "0.5")
    monkeypatch.setattr(KnowledgeBase, "labels", lambda _: pl.DataFrame({"node": ["x" * 2**20] * 64}))
    connection = send(serve(), request("GET /api/kbs/k/labels"))
    with pytest.raises(ConnectionError):
        until(lambda: connection.sendall(b"\n"), PATIENCE)


def test_a_client_that_waits_or_sends_slowly_is_not_taken_for_silent(on_redis, serve, monkeypatch):
    monkeypatch.setenv("RELAX_IDLE_SECONDS", "1")
    http = serve(working=False)

    def slowly():
        for piece in (LINE, *[b"\n"] * 30):
            yield piece
            time.sleep(0.05)

    receipt = http.post("/api/jobs?wait=1.5", content=slowly()).raise_for_status().json()
    assert receipt["accepted"] == [{"id": "first", "kb": None, "state": "queued"}]


def test_a_stream_that_is_held_back_ends_if_its_client_goes_or_its_thread_is_needed(on_redis, serve, send, monkeypatch):
    monkeypatch.setattr(service, "_LONG_REQUESTS", 1)
    http = serve(working=False, backlog=1)

    def held_back(first):
        lines = "".join(json.dumps(overlapping(k)) + "\n" for k in (first, first + 1)).encode()
        connection = send(http, request("POST /api/jobs", lines, "application/x-ndjson", missing=9))
        until(lambda: http.get(f"/api/jobs/t{first}", timeout=PATIENCE).is_success, PATIENCE)
        return connection

    def is_reading():
        stacks = map(traceback.extract_stack, sys._current_frames().values())
        return any(frame.filename == submitting.__file__ for stack in stacks for frame in stack)

    held_back(0).close()
    until(lambda: not is_reading(), PATIENCE)
    http.post("/api/jobs/t0/cancel").raise_for_status()
    in_the_way = held_back(2)
    assert http.get("/api/jobs/t1").status_code == 404
    send(http, UPLOADS["json"])
    assert in_the_way.recv(12) == b"HTTP/1.1 429"


LISTEN = """name => {
  const source = new EventSource("/api/events"), seen = window[name] = {source, jobs: [], faults: 0};
  source.onmessage = event => seen.jobs.push(JSON.parse(event.data).id);
  source.onerror = () => seen.faults++;
}"""


@pytest.mark.server
def test_a_browsers_stream_of_events_outlives_the_store_and_misses_nothing(own_redis, serve, page):
    redis = own_redis(*DURABLE)
    http = serve(working=False)

    def end(number):
        http.post("/api/jobs", json=overlapping(number)).raise_for_status()
        http.post(f"/api/jobs/t{number}/cancel").raise_for_status()

    def shows(expression):
        return until(lambda: page.evaluate(expression), PATIENCE)

    page.goto(f"{http.base_url}/static/style.css")
    page.evaluate(LISTEN, "early")
    shows("early.source.readyState")
    end(0)
    shows("early.jobs.length")
    redis.stop()
    page.evaluate(LISTEN, "late")
    shows("early.faults && late.faults")
    assert page.evaluate("[early.source.readyState, late.source.readyState]") == [1, 1]
    assert "event: error" in http.get("/api/events?timeout=0").raise_for_status().text
    redis.start()
    end(1)
    end(2)
    shows("early.jobs.includes('t2') && late.jobs.includes('t2')")
    assert page.evaluate("[early.jobs, late.jobs]") == [["t0", "t1", "t2"], ["t1", "t2"]]
    page.faults[:] = [fault for fault in page.faults if "404" not in fault]  # The browser asks for an icon.
