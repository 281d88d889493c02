"""What a service or an operator relies on: asyncio, back pressure, queues, prefixes, metrics and TLS."""

import asyncio
import json
import subprocess
import urllib.request

import psutil
import pytest

from builders import overlapping, write
from relax_core.errors import BacklogFull, JobCancelled, WaitTimeout
from relax_producer import AsyncClient, Client
from servers import BIN, free_port, until


def test_the_asyncio_client(on_redis, workers):
    async def scenario():
        async with AsyncClient(backlog=3) as client:
            tickets = await asyncio.gather(*(client.submit(overlapping(k)) for k in range(3)))
            with pytest.raises(BacklogFull):
                await client.submit(overlapping(3), timeout=0.05)
            with pytest.raises(WaitTimeout):
                await client.result(tickets[0], timeout=0.05)
            await client.cancel(tickets[0])
            with pytest.raises(JobCancelled):
                await client.result(tickets[0])
            await client.retry(tickets[0])
            workers()
            tickets.append(await client.submit(overlapping(3), timeout=120))
            results = await asyncio.gather(*(client.result(ticket, timeout=120) for ticket in tickets))
            assert [result.id for result in results] == ["t0", "t1", "t2", "t3"]
            assert [event.state async for event in client.watch("0", timeout=0)] == ["cancelled"] + ["done"] * 4

    asyncio.run(scenario())


def test_submit_holds_back_at_the_backlogs_limit(client, workers, monkeypatch):
    monkeypatch.setenv("RELAX_BACKLOG", "4")
    with open(write(*map(overlapping, range(30)))) as lines:  # noqa: PTH123
        producer = subprocess.Popen([BIN / "relax", "submit", "-"], stdin=lines, stdout=subprocess.PIPE)
    assert [json.loads(producer.stdout.readline())["id"] for _ in range(4)] == ["t0", "t1", "t2", "t3"]
    with pytest.raises(subprocess.TimeoutExpired):
        producer.wait(0.5)
    assert client.overview().backlog[0].jobs == 4
    workers()
    assert len(producer.stdout.readlines()) == 26
    assert producer.wait() == 0


def test_queues_and_prefixes_keep_work_apart(relax, client, workers):
    assert "no worker serves" in relax("submit", write(overlapping(0)), "--queue", "backfill").err
    with Client(queue="live", prefix=client.server.settings.prefix + "2") as stranger:
        elsewhere = stranger.submit(overlapping(2))
        worker = workers("--queue", "live")
        relax("submit", write(overlapping(1)), "--queue", "live", "--wait")
        assert stranger.status(elsewhere).state == "queued"
    [state] = relax("status").lines
    assert [(queue["queue"], queue["jobs"]) for queue in state["backlog"]] == [("backfill", 1), ("live", 0)]
    assert state["backlog"][0]["oldest_seconds"] > 0
    assert until(lambda: [line for line in worker.log().splitlines() if "job=" in line])[0].count("k:t1") == 1
    assert not [c for c in psutil.Process(worker.process.pid).net_connections() if c.status == "LISTEN"]


def test_metrics_are_served_on_loopback(client, workers):
    port = free_port()
    worker = workers("--metrics-port", port)
    client.result(client.submit(overlapping(0)), timeout=120)
    text = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
    figures = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    for name in ('jobs_ended_total{state="done"}', "job_seconds_count", "store_up", 'kb_tasks{kb="k"}'):
        assert figures[f"relax_{name}"] == "1.0"
    assert float(figures['relax_kb_bytes{kb="k"}']) > 500
    assert figures['relax_kb_unfinished_commits{kb="k"}'] == "0.0"
    assert figures['relax_kb_journal_entries{kb="k"}'] == "0.0"
    until(lambda: b"relax_kb_drifting_columns{" in urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read())
    listening = [c.laddr for c in psutil.Process(worker.process.pid).net_connections() if c.status == "LISTEN"]
    assert listening == [("127.0.0.1", port)]


@pytest.mark.server
def test_tls_and_a_password_work_and_the_password_is_never_shown(relax, own_redis, workers, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    url = f"rediss://:hunter%2F2@127.0.0.1:{port}/0?ssl_ca_certs={certificate}"
    tls = ["--port", 0, "--tls-port", port, "--tls-key-file", key, "--tls-cert-file", certificate]
    server = own_redis(*tls, "--tls-auth-clients", "no", "--requirepass", "hunter/2", port=port, url=url)
    worker = workers()
    assert relax("submit", write(overlapping(0)), "--wait").lines[0]["id"] == "t0"

    messages = [
        relax("status", "--store", url.replace("%2F2", "3"), status=1).err,
        relax("status", "--store", url.split("?")[0], status=1).err,
        relax("status", "--store", url.replace("%2F", "/"), status=2).err,
        relax("kb", "list", "--store", url.replace("rediss", "resid"), status=2).err,
    ]
    assert [
        word in text for word, text in zip(["password", "certificate", "%2F", "redis://"], messages, strict=True)
    ] == [True] * 4
    server.stop()
    until(lambda: "Cannot connect" in worker.log())
    assert "hunter" not in worker.log() + "".join(messages)
