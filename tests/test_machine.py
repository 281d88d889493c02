"""Limits of the machine, and the compiled kernels' cache."""

import gc
import inspect
import json
import os
import pkgutil
import resource
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from builders import task, write
from relax_core import resources
from relax_core.compiled import _Deferred, ahead
from relax_core.ingest.attributes import from_json
from servers import BIN, HttpServer


@pytest.mark.parametrize(
    ("files", "limited"),
    [
        ({"cpu.max": "50000 100000", "memory.max": "1000"}, True),
        ({"cpu/cpu.cfs_quota_us": "9", "cpu/cpu.cfs_period_us": "9", "memory/memory.limit_in_bytes": "1000"}, True),
        ({"cpu.max": "max 100000", "memory.max": "max"}, False),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, False),
    ],
)
def test_a_containers_quotas_are_used(tmp_path, monkeypatch, files, limited):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(resources, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (resources.cores.__wrapped__(), resources.memory() == 1000) == (1 if limited else 64, limited)


def test_a_task_too_large_for_memory_is_refused_with_the_figures():
    known = " ".join(f"n{k}=L{k % 1000}" for k in range(5000))
    name = write(task(known, " ".join(f"n{k}-n{k + 1}" for k in range(80_000)), labels=None))
    done = subprocess.run(
        [BIN / "relax", "label", name],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9,) * 2),
    )
    assert "1,000 labels need at least" in done.stderr and "may use 4.0 GB" in done.stderr
    assert done.returncode == 2


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-B", "-c", code], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


# Runs `relax` without what Windows lacks. asyncio and subprocess come first, since there they take another path.
WITHOUT_POSIX = """
import asyncio, os, signal, subprocess, sys

sys.modules.update(dict.fromkeys("resource fcntl pwd grp termios tty pty readline".split()))
for name in "sysconf fork register_at_fork sched_getaffinity getuid geteuid killpg fchmod pread O_TMPFILE".split():
    delattr(os, name)
for name in "SIGUSR1 SIGUSR2 SIGHUP SIGKILL SIGALRM SIGPIPE SIGQUIT SIGCHLD setitimer alarm pthread_sigmask".split():
    delattr(signal, name)

from relax_core import run
from relax_producer.cli.main import main

run._BASE_BYTES = 0  # so that a small task too asks how much memory there is
main()
"""


def test_labelling_and_serving_need_nothing_that_only_posix_has():
    program, data = (sys.executable, "-c", WITHOUT_POSIX), task("a=A b=B", "a-x b-y", kb="k")
    done = subprocess.run([*program, "label", write(data), "-o", "out.csv"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ",x,A," in Path("out.csv").read_text()
    server = HttpServer("server.log", program=program)
    try:
        files = {"edges": ("t.json", json.dumps(task("a=A b=B", "b-z", kb="k")))}
        with httpx.Client(base_url=server.url, trust_env=False, timeout=150) as http:
            assert http.post("/api/jobs?wait=120", files=files).status_code == 200
            assert http.get("/kbs/k/nodes/z").is_success
        server.process.terminate()
        assert server.process.wait(60) == 0
    finally:
        server.stop()


def test_the_server_takes_more_connections_than_the_usual_limit_on_open_files():
    lowered = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 1024))"
    server = HttpServer(
        "server.log", program=(sys.executable, "-c", f"{lowered}; from relax_producer.cli.main import main; main()")
    )
    with ExitStack() as stack:
        stack.callback(server.stop)
        for _ in range(100):
            stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)))
        assert httpx.get(f"{server.url}/api/health", trust_env=False, timeout=30).is_success


OUTER = """
from helper import step
from relax_core.compiled import kernel

@kernel
def outer():
    return step()
"""
HELPER = "from relax_core.compiled import inlined\n\n@inlined\ndef step():\n    return {}\n"
RUN = "from outer import outer; print(outer(), len(outer.made.stats.cache_hits))"


@pytest.fixture
def outer():
    Path("outer.py").write_text(OUTER)
    Path("helper.py").write_text(HELPER.format(7))


def test_a_kernel_is_compiled_again_when_only_what_it_inlines_has_changed():
    Path("outer.py").write_text(OUTER)
    for answer, cached in ((1, 0), (1, 1), (2, 0)):
        Path("helper.py").write_text(HELPER.format(answer))
        assert python(RUN) == f"{answer} {cached}"


def test_a_kernel_whose_file_is_cut_short_is_compiled_again(outer):
    assert python(RUN, NUMBA_CACHE_DIR="kernels") == "7 0"
    [file] = Path("kernels").rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:500])
    assert python(RUN, NUMBA_CACHE_DIR="kernels") == "7 0"


def test_where_no_folder_can_be_written_a_kernel_runs_and_compiling_ahead_stops(outer):
    Path("__pycache__").touch()  # A file is in the way even of root.
    Path("ahead.json").write_text(json.dumps({"mine": [["unneeded:kernel"], ["outer:outer"]]}))
    Path("unneeded.py").write_text("print('imported')")
    nowhere = str(Path("__pycache__/x").resolve())
    settings = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), nowhere)
    code = "from relax_core.compiled import ahead as a; a.LIST = a.Path('ahead.json'); a.compile_listed([])"
    assert python(f"{code}; from outer import outer as f; print(f(), f.made.stats.cache_path)", **settings) == "7 None"


def test_threads_that_load_a_kernel_at_once_get_the_same():
    both = threading.Barrier(2, timeout=120)
    deferred = _Deferred(lambda _: [both.wait()])
    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(lambda _: deferred.load(), range(2))
    assert one is other


# Root may write anywhere, so the folder is closed to this process by a hook.
READ_ONLY = """
import os, sys

def refuse(event, arguments):
    if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        raise PermissionError

sys.addaudithook(refuse)
"""


@pytest.mark.parametrize("folder", ["", "kernels"])
def test_a_kernel_is_taken_from_a_folder_that_cannot_be_written(outer, folder):
    assert python(RUN, NUMBA_CACHE_DIR=folder) == "7 0"
    os.utime("outer.py", (0, 0))  # An image's layers do not keep the exact time.
    assert python(READ_ONLY + RUN, NUMBA_CACHE_DIR=folder) == "7 1"


def test_a_kernel_that_was_compiled_for_a_family_of_processors_serves_those_that_can_run_it(outer):
    from numba.core.registry import cpu_target

    host, features = cpu_target.target_context.codegen().magic_tuple()[1:]
    if "+avx2" in features:
        newer = "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
        assert python(RUN, NUMBA_CPU_NAME="x86-64-v3", NUMBA_CPU_FEATURES=newer) == "7 0"
        assert python(RUN) == "7 1"
    assert python(RUN, NUMBA_CPU_NAME="generic") == "7 0"
    assert python(RUN, NUMBA_CPU_NAME=host, NUMBA_CPU_FEATURES=features.replace("+avx", "-avx")) == "7 1"


def test_a_process_that_compiles_says_so_once_and_the_next_says_nothing():
    kernels = "".join(f"@kernel\ndef add_{k}(x):\n    return x + {k}\n" for k in range(4))
    Path("sums.py").write_text(f"from relax_core.compiled import kernel\n{kernels}")
    code = "import sys; sys.stderr = sys.stdout; from sums import *; print(add_0(add_1(add_2(add_3(0)))))"
    assert [line.split()[0] for line in python(code).splitlines()] == ["compiling", "6"]
    assert python(code) == "6"


def test_what_was_compiled_ahead_serves_a_call_with_those_types():
    Path("sums.py").write_text("from relax_core.compiled import kernel\n@kernel\ndef add(x, y): return x[0, 0] + y[1]")
    call = ["sums:add", "float32 2 C readonly", ["builtins:tuple", "bool", "float64"]]
    Path("ahead.json").write_text(json.dumps({"other": [["sums:other"]], "mine": [call, ["sums:gone"]]}))
    python("from relax_core.compiled import ahead as a; a.LIST = a.Path('ahead.json'); a.compile_listed(['sums:gone'])")
    code = "import numpy, sums; (x := numpy.ones((2, 2), 'f4')).flags.writeable = False"
    assert python(f"{code}; print(sums.add(x, (True, 0.5)), len(sums.add.made.stats.cache_hits))") == "1.5 1"


def test_the_process_that_compiles_ahead_ends_with_its_parent(monkeypatch):
    Path("numba.py").write_text("import time; time.sleep(600)")  # So its work would never end.
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(Path.cwd()), *sys.path]))
    process = ahead._process.__wrapped__()
    try:
        process.stdin.close()
        assert process.wait(60) == 0
    finally:
        process.kill()


def test_most_of_the_kernels_that_are_compiled_ahead_still_exist():
    """If not, run tests/list_kernels.py."""
    calls, fitting = [call for kind in json.loads(ahead.LIST.read_text()).values() for call in kind], 0
    for name, *arguments in calls:
        with suppress(ImportError, AttributeError):
            fitting += len(inspect.signature(pkgutil.resolve_name(name)).parameters) == len(arguments)
    assert fitting > len(calls) / 2


NOT_COMPILED = """
import importlib, pkgutil, sys
import relax_core
from relax_core.compiled import Kernel
from relax_core.warm_up import warm_up

warm_up()
modules = [importlib.import_module(found.name) for found in pkgutil.walk_packages(relax_core.__path__, "relax_core.")]
kernels = {f for module in modules for f in vars(module).values() if isinstance(f, Kernel)}
print(len(kernels) > 10, sorted(f.__name__ for f in kernels if not f.load().signatures))
"""


def test_the_warm_up_compiles_every_kernel():
    assert python(NOT_COMPILED) == "True []"


@pytest.mark.parametrize("edges", [[], [{"source": "a", "target": "a"}]])
def test_a_task_with_no_edges_needs_no_kernel_for_read_only_arrays(edges):
    found = from_json({"labels": ["A", "B"], "nodes": [{"id": "a"}], "edges": edges})
    assert all(column.flags.writeable for column in found.edges.columns().values())


@pytest.mark.parametrize("was_enabled", [True, False])
def test_pausing_the_collector_leaves_it_as_it_was_even_after_an_error(was_enabled):
    (gc.enable if was_enabled else gc.disable)()
    try:
        with pytest.raises(KeyError), resources.collector_paused():
            assert not gc.isenabled()
            raise KeyError
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()


def test_the_collector_resumes_if_one_pause_ends_just_as_another_begins(monkeypatch):
    with ExitStack() as first:
        first.enter_context(resources.collector_paused())
        with monkeypatch.context() as patch:
            patch.setattr(gc, "isenabled", lambda: bool(first.close()))
            first.enter_context(resources.collector_paused())
    assert gc.isenabled()
