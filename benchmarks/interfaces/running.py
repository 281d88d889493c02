"""Runs the cases for one checkout and one input. Stores and servers are made when a case first needs them."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx

from cases import FIRST_JOB, KNOWLEDGE, Case
from checkout import ROOT, Checkout, Failed, seconds
from common import BIN, DURABLE, HttpServer, RedisServer, Worker
from inputs import Inputs

_runs = itertools.count()


class Runner(ExitStack):
    def __init__(self, checkout: Checkout, inputs: Inputs, folder: Path) -> None:
        super().__init__()
        self.checkout, self.inputs, self.folder = checkout, inputs, folder
        self._made: dict[str, Any] = {}
        folder.mkdir()

    def command(self, case: Case) -> float:
        store = self._queue() if case.on_queue else "relax.db"
        with self._workspace(case) as (case, folder):
            for line in case.before.splitlines():
                self.checkout.run(line, folder, RELAX_STORE=store)
            if case.text not in ("relax serve", "relax-worker"):
                return self.checkout.run(case.text, folder, RELAX_STORE=store)
            began = time.perf_counter()  # These two are timed until they are ready.
            started = self._worker(store) if case.on_queue else self._server(folder / store)
            taken = time.perf_counter() - began
            started.stop()
            return taken

    def peer(self, case: Case) -> float:
        program = [sys.executable, ROOT / "benchmarks/peer_rows.py"]
        with self._workspace(Case("")) as (_, folder):
            steps = [([*program, step, "yes", "card", "terminal"], folder / place) for place, step in case.peer]
            return [seconds(*step, dict(os.environ)) for step in steps][-1]

    def call(self, case: Case) -> float:
        caller, url = self._once("caller", self._caller), self._queue() if case.on_queue else None
        with self._workspace(case) as (case, folder):
            print(json.dumps([case.text, case.before, str(folder), url]), file=caller.stdin, flush=True)
            answer = json.loads(caller.stdout.readline() or '"the process ended"')
        if isinstance(answer, str):
            raise Failed(answer)
        return answer

    def route(self, case: Case) -> float:
        """Unlike commands and calls, these share a store, so each finds what earlier ones changed."""
        store = self._queue() if case.on_queue else self.folder / "served.db"
        client = self._once(f"server of {store}", lambda: self._client(store))
        for kb in _knowledge_of(case):
            self._once(f"served {kb}", lambda kb=kb: self._import(kb, store))
        case = self._filled(case)
        return [self._request(client, line) for line in (*case.before.splitlines(), case.text)][-1]

    def _request(self, client: httpx.Client, line: str) -> float:
        method, address, *body = line.split(" ", 2)
        sent: dict[str, Any] = {}
        if body and "=@" in body[0]:
            parts = (part.split("=@") for part in body[0].split())
            sent["files"] = [(field, (name, (self.inputs.folder / name).read_bytes())) for field, name in parts]
        elif body:
            sent["json"] = json.loads(body[0])
        began = time.perf_counter()
        answer = client.request(method, address, **sent)
        taken = time.perf_counter() - began
        if answer.is_error or ("wait=" in address and '"state":"done"' not in answer.text):
            raise Failed(f"{answer.status_code} {answer.text[-300:]}")
        return taken

    @contextmanager
    def _workspace(self, case: Case) -> Iterator[tuple[Case, Path]]:
        """A new folder with the input, and a copy of the store that the case names."""
        self.inputs.link_into(folder := self.folder / f"run{next(_runs)}", case.text)
        try:
            for kb in _knowledge_of(case):
                shutil.copyfile(self._stored(kb), folder / "relax.db")
            yield self._filled(case), folder
        finally:
            shutil.rmtree(folder)

    def _filled(self, case: Case) -> Case:
        values = {"{run}": str(next(_runs))} | ({"{model}": self._model()} if "{model}" in case.text else {})
        for mark, value in values.items():
            case = case._replace(text=case.text.replace(mark, value), before=case.before.replace(mark, value))
        return case

    def _once(self, name: str, make: Callable[[], Any]) -> Any:
        """A failure is remembered too, so an earlier version is not asked again for what it lacks."""
        if name not in self._made:
            try:
                self._made[name] = make()
            except Failed as error:
                self._made[name] = error
        if isinstance(self._made[name], Failed):
            raise self._made[name]
        return self._made[name]

    def _prepare(self, lines: list[str], store: Path | str) -> None:
        for line in lines:
            self.checkout.run(line, self.inputs.folder, RELAX_STORE=str(store))

    def _stored(self, kb: str) -> Path:
        self._once(kb, lambda: self._prepare(KNOWLEDGE[kb], self.folder / f"{kb}.db"))
        return self.folder / f"{kb}.db"

    def _import(self, kb: str, store: Path | str) -> None:
        self._prepare([f"relax kb export {kb} {self.folder}/{kb}.zip"], self._stored(kb))
        self._prepare([f"relax kb import {self.folder}/{kb}.zip"], store)

    def _model(self) -> str:
        listing = [BIN / "relax", "kb", "models", "people", "--store", self._stored("people")]
        listed = self._once(
            "models", lambda: subprocess.run(listing, env=self.checkout.environment(), capture_output=True)
        )
        if listed.returncode:
            raise Failed(listed.stderr.decode())
        return json.loads(listed.stdout.splitlines()[0])["name"]

    def _queue(self) -> str:
        def start() -> str:
            redis = RedisServer(self.folder, *DURABLE)
            self.callback(redis.stop)
            self.callback(self._worker(redis.url).stop)
            self._prepare([FIRST_JOB], redis.url)
            return redis.url

        return self._once("queue", start)

    def _program(self, name: str) -> list:
        """Training by itself would take the processor from the next case."""
        return ["env", f"PYTHONPATH={self.checkout.path}", "RELAX_AUTO_TRAIN=false", BIN / name]

    def _worker(self, url: str) -> Worker:
        return Worker(self.folder / f"{next(_runs)}.log", program=self._program("relax-worker"), store=url).ready()

    def _server(self, store: Path | str) -> HttpServer:
        return HttpServer(self.folder / f"{next(_runs)}.log", self._program("relax"), store=store, queue="idle")

    def _client(self, store: Path | str) -> httpx.Client:
        self.callback((server := self._server(store)).stop)
        return self.enter_context(httpx.Client(base_url=server.url, timeout=None, trust_env=False))

    def _caller(self) -> "subprocess.Popen[str]":
        command, pipe = [sys.executable, Path(__file__).with_name("caller.py")], subprocess.PIPE
        how = {"stdin": pipe, "stdout": pipe, "stderr": subprocess.DEVNULL, "text": True}
        return self.enter_context(subprocess.Popen(command, env=self.checkout.environment(), **how))


def _knowledge_of(case: Case) -> list[str]:
    """Those that it needs on SQLite."""
    return [kb for kb in KNOWLEDGE if not case.on_queue and re.search(rf"\b{kb}\b", f"{case.before} {case.text}")]
