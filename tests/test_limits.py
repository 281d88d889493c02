"""Input past a limit is refused by name, by a process that could not hold it."""

import gzip
import json
import subprocess
from pathlib import Path

import pytest

from builders import task
from servers import BIN

CAP_KB = 1_000_000


def repeated(start, piece, times):
    """A small gzip file that unpacks to start + piece × times."""
    return gzip.compress(start) + gzip.compress(piece * (times // 1000), 1) * 1000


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
def test_past_a_limit(case, monkeypatch):
    name, content, words = CASES[case]
    Path(name).write_bytes(content())
    # Each thread's stack counts against the cap.
    for variable in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.setenv(variable, "1")
    capped = ["sh", "-c", f'ulimit -d {CAP_KB} && exec "$@"', "sh", BIN / "relax", "label", name]
    ran = subprocess.run(capped, capture_output=True, text=True, timeout=200)
    assert (ran.returncode, words in ran.stderr, "Traceback" in ran.stderr) == (2, True, False), ran.stderr
