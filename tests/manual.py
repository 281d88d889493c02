"""Follows a page of the manual as a reader would: each block in order, with real processes and a terminal."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from builders import EXAMPLES
from servers import BIN, free_port, until

NOT_RUN = {
    "python3 bootstrap.py example": "It installs from the network. test_example.py runs the example itself.",
    "python3 bootstrap.py test": "It runs these tests.",
    "source .venv/bin/activate": "It belongs to the install.",
    "pip install '.[opinions]'": "It installs from the network.",
    "python -m spacy download en_core_web_sm": "It installs from the network.",
    "docker compose up --build --scale worker=3": "It needs Docker. Another test runs the file's commands.",
    "RELAX_TOKEN=$(openssl rand -hex 32) docker compose up checkout": "It needs Docker too.",
}
# What each server says once it is ready.
READY = {"relax serve": "Ctrl-C", "relax-worker": "ready:", "redis-server": "Ready to accept connections"}
_SERVER = re.compile(rf"^({'|'.join(READY)})(?! --check).*\n\Z", re.MULTILINE)
_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
_WIDTH = 110
_LONGEST_SECONDS = 600  # Only keeps a broken test from hanging.


class Step(NamedTuple):
    language: str
    code: str
    shown: tuple[str, str] | None = None  # The language and text of the output that the page shows.


def steps(page):
    """A `text` or `json` block is the output of the block before it. Any other must be one that can be run."""
    found = []
    for language, text in _FENCED.findall(page):
        if language in ("sh", "python"):
            found.append(Step(language, text))
        else:
            assert language in ("text", "json"), f"this block would not be run:\n{text}"
            assert found and not found[-1].shown, f"no command gives this output:\n{text}"
            found[-1] = found[-1]._replace(shown=(language, text))
    return found


def commands(step):
    return [line.partition("  #")[0].strip() for line in step.code.splitlines()]


def answer(output):
    """Of the last request, which follows any that had to be sent again."""
    return json.loads(output.splitlines()[-1])


def _shape(line):
    """Without its spacing, and without the words that have a digit."""
    return re.sub(r"[\w.%-]*\d[\w.%-]*", "0", " ".join(line.split()))


def _keys(value, path=""):
    if isinstance(value, dict):
        return {found for key, inner in value.items() for found in {f"{path}/{key}"} | _keys(inner, f"{path}/{key}")}
    return {found for inner in value for found in _keys(inner, path)} if isinstance(value, list) else set()


def missing(shown, output):
    """The keys of shown JSON that the output lacks; or, of shown text, the first line and the tables' headers."""
    language, text = shown
    if language == "json":
        return _keys(json.loads(text)) - _keys(answer(output))
    lines = text.splitlines()
    headers = [lines[0], *(lines[k - 1] for k, line in enumerate(lines) if "───" in line)]
    return set(map(_shape, headers)) - set(map(_shape, output.splitlines()))


def _read(terminal):
    said = b""
    with suppress(OSError):  # That is how a terminal ends.
        while piece := os.read(terminal, 65536):
            said += piece
    return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]|\r", "", said.decode())


def _kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Reader(ExitStack):
    """Works in the current folder. A block that ends by starting a server gets a new shell; the others share one."""

    def __init__(self):
        super().__init__()
        shutil.copytree(EXAMPLES, "examples", ignore=shutil.ignore_patterns("relax.db*"))
        # A busy machine may get a 503, after which the manual says to send the request again.
        Path(".curlrc").write_text('retry = 6\nfail-with-body\nsilent\nshow-error\nnoproxy = "*"\n')
        Path(".variables").touch()
        self.outputs = {}
        self.url = None
        self._servers = {}
        self._redis_port = free_port()
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("RELAX_")} | {
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "COLUMNS": str(_WIDTH),
            "CURL_HOME": str(Path.cwd()),
            "HF_ASSETS_CACHE": str(Path("assets").resolve()),
        }

    def follow(self, page):
        for step in steps(page):
            if set(commands(step)) <= NOT_RUN.keys():
                continue
            output = self.outputs[step.code] = self.run(step)
            assert not (step.shown and (lacking := missing(step.shown, output))), f"{lacking} is not in:\n{output}"

    def said(self, words):
        """The output of the one block that has these words."""
        [output] = [output for code, output in self.outputs.items() if words in code]
        return output

    def run(self, step):
        assert self.url or ":8000" not in step.code, "the page has started no server"
        code = step.code.replace("http://127.0.0.1:8000", self.url or "").replace(":6379", f":{self._redis_port}")
        if step.language == "python":
            return self._in_terminal([sys.executable, "-c", code])
        if server := _SERVER.search(code):
            return self._start(server[1], code[: server.start()], server[0].strip())
        # The manual's own variables are in lower case, or are settings.
        keep = "for _name in $(compgen -v | grep -E '^([a-z]|RELAX_)'); do declare -p $_name; done > .variables"
        return self._in_terminal(["bash", "-eu", "-o", "pipefail", "-c", f"source ./.variables\n{code}{keep}"])

    def _spawn(self, command, **streams):
        return subprocess.Popen(
            command, env=self._environment, stdin=subprocess.DEVNULL, start_new_session=True, **streams
        )

    def _in_terminal(self, command):
        """Standard error is kept off the terminal, so that no progress bar is drawn."""
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (50, _WIDTH))
        with Path(".errors").open("w") as errors, ThreadPoolExecutor(1) as pool:
            process = self._spawn(command, stdout=theirs, stderr=errors)
            os.close(theirs)
            reading = pool.submit(_read, ours)
            try:
                process.wait(_LONGEST_SECONDS)
            finally:
                _kill(process)
        os.close(ours)
        output = Path(".errors").read_text() + reading.result()
        assert (process.returncode, "Traceback" in output) == (0, False), f"{command[-1]}\n{output}"
        return output

    def _start(self, program, before, command):
        """On a free port, in the place of an earlier one of its kind."""
        if earlier := self._servers.get(program):
            earlier.send_signal(signal.SIGINT)
            earlier.wait(_LONGEST_SECONDS)
        port = {"relax serve": "--port 0", "redis-server": f"--port {self._redis_port}"}.get(program, "")
        log = Path(f".{program}.log")
        with log.open("w") as stream:
            process = self._spawn(["bash", "-euc", f"{before}exec {command} {port}"], stdout=stream, stderr=stream)
        self._servers[program] = process
        self.callback(_kill, process)
        until(lambda: READY[program] in log.read_text() or process.poll() is not None, _LONGEST_SECONDS)
        assert process.poll() is None, log.read_text()
        if program == "relax serve":
            self.url = re.search(r"http://\S+", log.read_text())[0]
        return log.read_text()
