"""Input past a limit is refused by name, by a process that could not hold it."""

import json
import subprocess
from pathlib import Path

import httpx
import pytest

from builders import task
from oversized import ALL, GRAPHS, REVIEWS, TABLES, content, repeated
from servers import BIN, HttpServer

DATA_CAP, ADDRESS_CAP = "-d 1000000", "-v 4000000"
COMMONEST = ["long string.parquet", "long string.xlsx", "far cell.xlsx", "wide.csv"]


@pytest.fixture
def capped(monkeypatch):
    """The words that start the command under a cap."""
    # Each thread's stack counts against it.
    for variable in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "MALLOC_ARENA_MAX"):
        monkeypatch.setenv(variable, "1")
    return lambda cap: ["sh", "-c", f'ulimit {cap} && exec "$@"', "sh", BIN / "relax"]


def assert_refused(command, words):
    ran = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert (ran.returncode, words in ran.stderr, "Traceback" in ran.stderr) == (2, True, False), ran.stderr[-2000:]


def text(data):
    return json.dumps(data).encode()


MANY_LABELS = [f"L{k}" for k in range(1000)]
CASES = {
    "bytes of JSON": ("a.jsonl.gz", lambda: repeated(b'{"id": "', b"a", 1_100_000_000), "1,073,741,824 bytes"),
    "bytes of a table": ("a.csv.gz", lambda: repeated(b"source,target\n", b"a", 1_100_000_000), "1,073,741,824 bytes"),
    "edges": ("a.csv.gz", lambda: repeated(b"source,target\n", b"a,b\n", 51_000_000), "50,000,000"),
    "nodes": ("a.json.gz", lambda: repeated(b'{"nodes": [', b'{"id":1},', 11_000_000), "10,000,000"),
    "nesting": ("a.json", lambda: b'{"meta": ' + b"[" * 10**6, "nested"),
    "nesting of meta": ("a.json", lambda: b'{"meta": {"a": ' + b"[" * 40 + b"]" * 40 + b"}}", "32 deep"),
    "bytes of meta": ("a.json", lambda: text(task("a", meta={"a": "a" * 70_000})), "65,536"),
    "labels": (
        "a.json",
        lambda: text(task(" ".join(f"{k}={k // 2}" for k in range(2002)), labels=None)),
        "1,001 labels",
    ),
    "cells": ("a.json", lambda: text(task(" ".join(map(str, range(200_001))), labels=MANY_LABELS)), "nodes × labels"),
    "sweeps": ("a.json", lambda: text(task("a", options={"max_iterations": 10**9})), "100000"),
}


@pytest.mark.parametrize("case", CASES)
def test_past_a_limit(case, capped):
    name, made, words = CASES[case]
    Path(name).write_bytes(made())
    assert_refused([*capped(DATA_CAP), "label", name], words)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("label", name) for name in COMMONEST),
        ("label - --nodes", "far cell.xlsx"),
        ("kb pin k --file", "long string.parquet"),
        *(("opinions", name) for name in REVIEWS),
    ],
)
def test_a_small_file_that_expands(capped, command, name):
    Path(name).write_bytes(content(name))
    assert_refused([*capped(ADDRESS_CAP), *command.split(), name], ALL[name][1])


def test_other_ways_to_expand(capped):
    """In one run, since the command goes on after a refusal."""
    names = [name for name in TABLES | GRAPHS if name not in COMMONEST]
    for name in names:
        Path(name).write_bytes(content(name))
    ran = subprocess.run([*capped(ADDRESS_CAP), "label", *names], capture_output=True, text=True, timeout=200)
    said = [line for line in ran.stderr.splitlines() if not line.startswith("relax: compiling ")]
    assert (ran.returncode, len(said)) == (2, len(names)), ran.stderr[-2000:]
    assert [line for name, line in zip(names, said, strict=True) if name not in line or ALL[name][1] not in line] == []


def test_the_server_refuses_them_and_goes_on_serving(capped):
    server = HttpServer("server.log", program=capped(ADDRESS_CAP))
    edges, nodes = ("e.csv", b"source,target\na,b\n"), ("n.csv", b"id,label\na,x\nz,y\n")
    try:
        with httpx.Client(base_url=server.url, trust_env=False, timeout=200) as http:
            for name in [*COMMONEST, "many rows.csv.gz"]:
                field = "nodes" if name.startswith("far") else "edges"
                answer = http.post("/api/jobs", files={"edges": edges, field: (name, content(name))})
                detail = answer.json()["detail"]
                assert (answer.status_code in (413, 422), detail.startswith(name), ALL[name][1] in detail) == (
                    True,
                ) * 3
            answer = http.post("/api/jobs?wait=150&method=classic", files={"edges": edges, "nodes": nodes})
        assert [node["label"] for node in answer.json()["accepted"][0]["result"]["nodes"]] == ["x", "y", "x"]
    finally:
        server.stop()
