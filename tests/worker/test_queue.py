"""The whole path: producer, worker processes and Redis."""

import json
import socket
import subprocess
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
import yaml

from builders import EXAMPLES, ROOT, classic, overlapping, stored, tally, write
from relax_core.errors import JobActive, TaskConflict
from relax_core.opening import open_store
from relax_core.settings import Settings
from relax_producer import KnowledgeBase
from servers import BIN, environment, free_port, until
from shops import day, made_shop


def test_an_ordered_stream_gives_the_results_of_label(relax, on_redis, workers):
    workers("--concurrency", 2)
    name = write(*(overlapping(k) for k in range(25)), overlapping(3, id="t1"), overlapping(26))
    for flags, status in (([], 2), (["--replace", "--kb", "other"], 0)):
        queued = relax("submit", name, "--ordered", "--wait", *flags, status=status)
        assert queued.out == relax("label", name, "--store", "local.db", *flags, status=status).out


@pytest.mark.server
def test_four_workers_count_500_tasks_submitted_twice_exactly(client, workers):
    started = [workers() for _ in range(4)]
    for worker in started:
        worker.ready()
    tasks = [overlapping(k) for k in range(500)]
    tickets = [client.submit(data) for k, data in enumerate(tasks) for data in (data, tasks[k // 2])][::2]
    tickets += [client.submit(data) for data in tasks[250:]]
    solved = [(data, client.result(ticket, timeout=120).labels) for data, ticket in zip(tasks, tickets, strict=False)]
    with closing(open_store(Settings.load())) as store:
        assert stored(store, [f"n{k}" for k in range(60)]) == tally(solved)
    assert client.overview().totals == {"done": 500}
    assert all("state=done" in worker.log() for worker in started)


def test_workers_learn_and_score_rows_as_the_commands_do(relax, on_redis, workers):
    workers("--concurrency", 2)
    payments, cards = made_shop(days=43, payments_a_day=20)
    cards.write_csv("cards.csv")
    payments.filter(pl.col("time") < day(40)).write_csv("past.csv")
    payments.filter(pl.col("time") >= day(40)).drop("chargeback").write_csv("next.csv")
    Path("changed").mkdir()
    cards.head(20).with_columns(days_open=0).write_csv("changed/cards.csv")
    roles = "--rows --link card --link terminal --time-column time --label-column chargeback --delay 7d"
    learning = ["past.csv", *roles.split(), "--table", "cards.csv", "--kb", "shop"]
    scoring = ["next.csv", "--table", "changed/cards.csv", "--kb", "shop"]
    assert "`relax label`" in relax("submit", "--score", *scoring, status=2).err
    assert relax("submit", *learning, "--wait").out == relax("label", *learning, "--store", "local.db").out
    first = relax("score", *scoring, "--store", "local.db").lines[0]
    for more in ([], [], ["--id", "again"]):
        assert relax("submit", "--score", *scoring, *more, "--wait").lines[0]["nodes"] == first["nodes"]
    assert relax("kb", "show", "shop").lines[0]["tasks"] == 2
    relax("kb", "check", "shop")


def test_status_result_and_watch(relax, on_redis, workers):
    data = classic("a=A b=B", "a-x", id="monday", kb="k", meta={"hour": 3})
    assert relax("submit", write(data)).lines == [{"id": "monday", "kb": "k"}]
    assert relax("status", "monday").lines[0]["state"] == "queued"
    assert "not ended" in relax("result", "monday", status=1).err
    workers()
    assert relax("result", "monday", "--kb", "k", "--wait").labels["x"] == "A"
    assert relax("status", "monday").lines[0]["state"] == "done"
    [event] = relax("watch", "--after", 0, "--timeout", 0).lines
    assert (event["id"], event["kb"], event["state"], event["meta"]) == ("monday", "k", "done", {"hour": 3})
    assert "no job 'tuesday'" in relax("status", "tuesday", status=2).err

    relax("submit", "tasks.jsonl", "--kb", "second")
    assert "--kb" in relax("status", "monday", status=2).err

    again = relax("submit", "tasks.jsonl", "--wait", "--max-iterations", 1)
    assert (again.lines[0]["iterations"], relax("kb", "show", "k").lines[0]["tasks"]) == (1, 1)

    refused = relax("submit", write(classic("a=A", kb="new", labels=None)), "--wait", status=2)
    assert "two labels" in refused.err


def test_standard_input_is_enqueued_line_by_line(on_redis):
    with subprocess.Popen([BIN / "relax", "submit", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for k in range(2):
            process.stdin.write(json.dumps(overlapping(k)).encode() + b"\n")
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["id"] == f"t{k}"
    assert process.returncode == 0


def test_a_queued_job_is_not_overwritten(client):
    client.submit(overlapping(1))
    with pytest.raises(TaskConflict):
        client.submit(overlapping(2, id="t1"))
    with pytest.raises(JobActive):
        client.submit(overlapping(2, id="t1"), replace=True)
    assert client.overview().backlog[0].jobs == 1


def test_nothing_dials_a_default_host(relax):
    assert "RELAX_STORE" in relax("submit", write(overlapping(1)), status=2).err
    assert "redis://" in relax("submit", "tasks.jsonl", "--store", "redis://", status=2).err
    assert "redis://" in relax("label", "tasks.jsonl", "--store", "localhost:6379", status=2).err
    worker = subprocess.run([BIN / "relax-worker"], capture_output=True, text=True)
    assert (worker.returncode, "RELAX_STORE" in worker.stderr) == (2, True)


@pytest.mark.parametrize("command", [["submit", "tasks.jsonl"], ["label", "tasks.jsonl"], ["status"], ["kb", "list"]])
def test_a_closed_port_is_a_clear_error(relax, command):
    write(overlapping(1))
    ran = relax(*command, "--store", f"redis://:hunter2@127.0.0.1:{free_port()}", status=1)
    assert "cannot reach Redis" in ran.err
    assert "hunter2" not in ran.err


def test_a_server_that_never_answers_is_a_clear_error(relax):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"redis://127.0.0.1:{silent.getsockname()[1]}"
        assert "cannot reach Redis" in relax("submit", write(overlapping(1)), "--store", url, status=1).err


@pytest.mark.server
def test_the_compose_files_commands_run_as_plain_processes(own_redis, workers, monkeypatch):
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    assert all(port.startswith("127.0.0.1:") for service in services.values() for port in service.get("ports", []))
    monkeypatch.setenv("RELAX_ALLOW_DATA_LOSS", "false")
    own_redis(*services["redis"]["command"][1:])
    program, *arguments = services["worker"]["command"]
    started = [workers(*arguments, program=[BIN / program]).ready() for _ in range(2)]
    program, *arguments = services["producer"]["command"]
    output = subprocess.check_output([BIN / program, *arguments], cwd=EXAMPLES.parent, timeout=200)
    assert [json.loads(line)["kb"]["tasks"] for line in output.splitlines()] == [0, 1, 2]

    # The server listens on loopback and a free port here.
    command = [word.replace("0.0.0.0", "127.0.0.1") for word in services["serve"]["command"]]
    assert command[:2] == ["relax", "serve"]
    server = workers(*command[1:], "--port", port := free_port(), program=[BIN / "relax"], token="secret")
    until(lambda: "Ctrl-C" in server.log())
    program, *arguments = services["checkout"]["command"]
    given = environment(api=f"http://127.0.0.1:{port}/api", token="secret")
    said = subprocess.check_output([BIN / program, *arguments], cwd=EXAMPLES.parent, env=given, timeout=200, text=True)
    assert "flagged" in said
    until(lambda: len(KnowledgeBase("checkout").models()) > 1)  # No command asked for the second.
    started.append(server)

    program, *arguments = services["worker"]["healthcheck"]["test"][1:]
    assert subprocess.call([BIN / program, *arguments]) == 0
    for worker in started:
        worker.process.terminate()
        assert worker.process.wait(60) == 0
    assert subprocess.call([BIN / program, *arguments]) == 1
    assert not any("appendfsync" in worker.log() for worker in started)
