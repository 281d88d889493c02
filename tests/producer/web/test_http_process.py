"""`relax serve` as a process: the guide's commands, kills, and generated requests."""

import itertools
import json
import re
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from builders import EXAMPLES, ROOT, overlapping, stored, tally
from relax_core.settings import Settings
from relax_producer import KnowledgeBase
from servers import BIN, HttpServer, environment, until


@pytest.fixture
def start(store, workers):
    """Starts a server on the test's store; with Redis, beside one worker."""
    settings, started = Settings.load(), []
    if settings.on_redis:
        workers()

    def server():
        started.append(HttpServer("server.log", store=settings.store, prefix=settings.prefix, lease_seconds=1))
        return started[-1]

    yield server
    for each in started:
        each.stop()


@pytest.mark.server
def test_the_guides_curl_commands_and_then_kills_that_lose_nothing(store, start):
    server = start()
    script = re.search(r"```sh\n(.*?)```", (ROOT / "docs/reference/http.md").read_text(), re.DOTALL)[1]
    settings = environment(api=f"{server.url}/api") | {"no_proxy": "*"}
    said = subprocess.check_output(["sh", "-ec", script], cwd=ROOT, env=settings, text=True)
    assert "wednesday,ledger,payments,false" in said
    assert re.findall(r'^data: .*"id":"(\w+)".*"done"', said, re.MULTILINE) == ["monday", "tuesday", "wednesday"]
    thursday, tables = (json.loads(line) for line in said.splitlines()[-2:])
    assert [node["label"] for node in thursday["accepted"][0]["result"]["nodes"]] == ["accounts", "accounts"]
    assert len(tables["accepted"][0]["result"]["nodes"]) == 12

    jobs, pins, numbers = [], [], itertools.count()

    def send(url):
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as http, suppress(httpx.TransportError):
            for number in numbers:
                if (answer := http.post("/api/jobs", json=overlapping(number))).status_code == 503:
                    return  # It is stopping.
                answer.raise_for_status()
                jobs.append(number)
                http.put(f"/api/kbs/services/pins/p{number}", json={"label": "search"}).raise_for_status()
                pins.append(f"p{number}")

    for ending in (signal.SIGKILL, signal.SIGTERM):
        senders, enough = [threading.Thread(target=send, args=(server.url,)) for _ in range(3)], len(jobs) + 30
        for sender in senders:
            sender.start()
        until(lambda enough=enough: len(jobs) > enough)
        server.signal(ending)
        assert server.process.wait(60) == (0 if ending == signal.SIGTERM else -ending)
        for sender in senders:
            sender.join()
        assert "Traceback" not in server.log()
        server = start()

    with httpx.Client(base_url=server.url, trust_env=False, timeout=150) as http:
        answers = {k: http.get(f"/api/jobs/t{k}/result?wait=120") for k in range(next(numbers))}
    # One that was not acknowledged may have been stored too.
    done = {k: {node["id"]: node["label"] for node in a.json()["nodes"]} for k, a in answers.items() if a.is_success}
    assert set(jobs) <= set(done)
    assert stored(store, [f"n{k}" for k in range(60)]) == tally((overlapping(k), labels) for k, labels in done.items())
    assert {node.pin for node in KnowledgeBase("services").get(*pins)} == {"search"}


def test_generated_requests_get_no_5xx(serve):
    http = serve()
    http.post("/api/jobs?wait=100&ordered=true", content=(EXAMPLES / "services.jsonl").read_bytes()).raise_for_status()
    # Real names, so that requests get past the look-ups; and no endless stream of events.
    Path("schemathesis.toml").write_text('[parameters]\n"path.kb" = "services"\n"query.timeout" = 0\n')
    flags = "--checks not_a_server_error --phases examples,fuzzing --max-examples 8 --seed 1 --generation-database none"
    command = [BIN / "schemathesis", "run", f"{http.base_url}/api/openapi.json", *flags.split()]
    done = subprocess.run(command, capture_output=True, text=True, env=environment() | {"no_proxy": "*"})
    assert done.returncode == 0, done.stdout
    assert int(re.search(r"(\d+) generated", done.stdout)[1]) > 100
