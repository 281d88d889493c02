"""What scoring.py sends, and to whom: made-up requests, a lean client, and the peers' processes."""

import itertools
import json
import socket
import subprocess
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

NEIGHBOURS = 20


class Connection:
    """Keeps its connection, and sends a request in one write. An HTTP library would cost as much as the server."""

    def __init__(self, url: str, path: str) -> None:
        self._socket = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), 120)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n".encode()

    def send(self, body: bytes) -> None:
        self._socket.sendall(b"%bContent-Length: %d\r\n\r\n%b" % (self._head, len(body), body))

    def receive(self) -> tuple[int, bytes]:
        data = self._more()
        while b"\r\n\r\n" not in data:
            data += self._more()
        head, _, body = data.partition(b"\r\n\r\n")
        length = int(head.partition(b"content-length: ")[2].partition(b"\r")[0])
        while len(body) < length:
            body += self._more()
        return int(head[9:12]), body

    def answer(self) -> bytes:
        status, body = self.receive()
        assert status < 300, body
        return body

    def post(self, body: bytes) -> bytes:
        self.send(body)
        return self.answer()

    def timed(self, body: bytes) -> float:
        began = time.perf_counter()
        self.post(body)
        return time.perf_counter() - began

    def _more(self) -> bytes:
        if not (data := self._socket.recv(2**16)):
            raise ConnectionError("the server closed the connection")
        return data


class Peer:
    """A script of this folder, which takes a Redis URL and a listening socket."""

    def __init__(self, python: str, script: str, redis: str, *more: object) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            command = [python, Path(__file__).with_name(script), redis, listener.fileno(), *more]
            self.process = subprocess.Popen(list(map(str, command)), pass_fds=[listener.fileno()])
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


def rows(start: datetime, cards: int, terminals: int) -> Iterator[bytes]:
    """A payment a second, with a card and a terminal drawn evenly from all."""
    rng = np.random.default_rng(0)
    for k in itertools.count():
        row = {"id": 10**8 + k, "time": f"{start + timedelta(seconds=k):%Y-%m-%dT%H:%M:%SZ}"}
        row |= {"card": int(1 + rng.integers(cards)), "terminal": int(1 + rng.integers(terminals))}
        yield json.dumps({"rows": [row | {"amount": round(rng.lognormal(3.4, 0.9), 2)}]}).encode()


def graph(count: int) -> dict[str, object]:
    """Four labels; most edges lie within one, a column hints at it, and a fifth of the nodes are known."""
    rng, ids = np.random.default_rng(0), np.arange(count)
    x, known = ids % 4 + rng.normal(size=count), rng.random(count) < 0.2
    sources = ids.repeat(NEIGHBOURS // 2)
    targets = _near(rng, sources, count)
    return {
        "nodes": [{"id": k, "label": "ABCD"[k % 4] if known[k] else None, "x": x[k]} for k in range(count)],
        "edges": [{"source": a, "target": b} for a, b in zip(sources.tolist(), targets.tolist(), strict=True)],
    }


def nodes(count: int) -> Iterator[bytes]:
    """New nodes for that graph, each with its edges."""
    rng = np.random.default_rng(1)
    for k in itertools.count(10**8):
        targets = list(dict.fromkeys(_near(rng, np.full(3 * NEIGHBOURS, k), count).tolist()))[:NEIGHBOURS]
        node, edges = {"id": k, "x": round(k % 4 + rng.normal(), 3)}, [{"source": k, "target": b} for b in targets]
        yield json.dumps({"id": str(k), "nodes": [node], "edges": edges}).encode()


def _near(rng: np.random.Generator, sources: np.ndarray, count: int) -> np.ndarray:
    within = 4 * rng.integers(count // 4, size=len(sources)) + sources % 4
    return np.where(rng.random(len(sources)) < 0.5, within, rng.integers(count, size=len(sources)))
