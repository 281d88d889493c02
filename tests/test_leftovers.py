"""A kill leaves nothing of a user's data in the temporary folder, or in a draft."""

import socket
from urllib.parse import urlsplit

import httpx
import pytest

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
