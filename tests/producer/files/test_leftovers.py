"""A kill leaves nothing of a user's data in the temporary folder, or in a draft."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from builders import task, write
from relax_producer.files.output.drafts import whole_file
from servers import HttpServer, until


@pytest.fixture
def scratch(tmp_path_factory, monkeypatch):
    """The temporary folder of the processes that the test starts."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.mark.server
def test_a_server_that_is_killed_during_uploads_leaves_no_file(client, scratch):
    server = HttpServer("server.log", store=client.settings.store, prefix=client.settings.prefix, backlog=1)
    log = "day,source,target\n" + "2025-01-01,a,x\n2025-01-02,b,x\n" * 50_000
    files = {"edges": ("log.csv", log), "nodes": ("known.csv", "id,label\na,A\nb,B\n")}
    sent = httpx.Request("POST", f"{server.url}/api/jobs?task_column=day&kb=k", files=files)
    head = b"POST %s HTTP/1.1\r\n%s\r\n" % (sent.url.raw_path, b"".join(b"%s: %s\r\n" % h for h in sent.headers.raw))
    address = "127.0.0.1", urlsplit(server.url).port
    try:
        with socket.create_connection(address) as unfinished, socket.create_connection(address) as held_back:
            unfinished.sendall(head + sent.read()[:-100])
            held_back.sendall(head + sent.read())
            until(lambda: httpx.get(f"{server.url}/api/jobs/2025-01-01", trust_env=False).is_success)
            server.stop()
    finally:
        server.stop()
    assert list(scratch.rglob("*")) == []


# Dies just as the first thing is to be synced or packed, which is well into the writing.
KILLED = """
import os, signal, zipfile
from relax_producer.cli.main import main

os.fsync = zipfile.ZipFile._open_to_write = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
main()
"""


@pytest.mark.parametrize("output", ["out.jsonl", "out.xlsx"])
def test_a_command_that_is_killed_as_it_writes_leaves_no_draft(scratch, output):
    name = write(task("a=A b=B", "a-x"))
    done = subprocess.run([sys.executable, "-c", KILLED, "label", name, "-o", output], capture_output=True)
    assert (done.returncode, b"read 3 nodes" in done.stderr) == (-signal.SIGKILL, True), done.stderr
    assert [path.name for path in (*Path().iterdir(), *scratch.iterdir())] == [str(name)]


@pytest.mark.parametrize("has_nameless_files", [True, False])
def test_a_draft_takes_the_place_and_the_mode_of_the_file(monkeypatch, has_nameless_files):
    if not has_nameless_files:
        monkeypatch.delattr(os, "O_TMPFILE")
    (path := Path("out.csv")).touch(0o640)
    with whole_file(path) as stream:
        stream.write(b"new")
    assert (list(Path().iterdir()), path.read_bytes(), path.stat().st_mode & 0o777) == ([path], b"new", 0o640)
