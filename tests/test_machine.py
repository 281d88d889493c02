"""Limits of the machine, and the compiled kernels' cache."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from builders import task, write
from relax_core import resources
from servers import BIN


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


OUTER = """
from helper import step
from relax_core.compiled import kernel

@kernel
def outer():
    return step()
"""
HELPER = "from relax_core.compiled import inlined\n\n@inlined\ndef step():\n    return {}\n"


def test_a_kernel_is_compiled_again_when_only_what_it_inlines_has_changed():
    Path("outer.py").write_text(OUTER)
    for answer, cached in ((1, 0), (1, 1), (2, 0)):
        Path("helper.py").write_text(HELPER.format(answer))
        assert python("from outer import outer; print(outer(), len(outer.stats.cache_hits))") == f"{answer} {cached}"


def test_a_kernel_runs_where_no_folder_can_be_written():
    Path("outer.py").write_text(OUTER)
    Path("helper.py").write_text(HELPER.format(7))
    Path("__pycache__").touch()  # A file is in the way even of root.
    nowhere = str(Path("__pycache__/x").resolve())
    settings = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), nowhere)
    assert python("from outer import outer; print(outer(), outer.stats.cache_path)", **settings) == "7 None"


NOT_COMPILED = """
import importlib, pkgutil, sys
from numba.extending import is_jitted
import relax_core
from relax_core.warm_up import warm_up

warm_up()
modules = [importlib.import_module(found.name) for found in pkgutil.walk_packages(relax_core.__path__, "relax_core.")]
kernels = {f for module in modules for f in vars(module).values() if is_jitted(f) and f.targetoptions.get("nogil")}
print(len(kernels) > 10, sorted(f.__name__ for f in kernels if not f.signatures))
"""


def test_the_warm_up_compiles_every_kernel():
    assert python(NOT_COMPILED) == "True []"
