"""Compiles on a spare core what a first run is about to need. numba keeps to one core in each process.

ahead.json lists the kernels that each kind of task calls, in the order of their first calls. A second process compiles
them into the cache from the last, and so meets the first halfway. An entry that has gone stale only saves no time.
`python tests/list_kernels.py` writes the list.
"""

import gc
import json
import os
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from relax_core.compiled import load_compiler
from relax_core.resources import cores

LIST = Path(__file__).with_name("ahead.json")


def start(missed: Collection[str] = ()) -> None:
    """The kernels that were `missed` so far tell the kind of task. The second process ends with this one, or sooner."""
    if cores() > 1:
        with suppress(OSError):
            _process(*missed)


@cache  # which also keeps the pipe open
def _process(*missed: str) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-P", "-m", __name__, *missed]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def compile_listed(missed: Collection[str]) -> None:
    kinds = json.loads(LIST.read_bytes()).values()
    likeliest = max(kinds, key=lambda calls: len({name for name, *_ in calls}.intersection(missed)))
    for name, *arguments in reversed(likeliest):
        with suppress(Exception):  # The entry is stale.
            (made := pkgutil.resolve_name(name).load()).compile(tuple(map(_type, arguments)))
            if made.stats.cache_path is None:  # No folder can be written, so the first process would gain nothing.
                return


def _type(spelt: Any) -> Any:
    """A number is "int64", an array "uint8 2 C" or "uint8 2 C readonly", and a tuple its class and its members."""
    types = load_compiler().numba.types
    if isinstance(spelt, list):
        return types.BaseTuple.from_types(list(map(_type, spelt[1:])), pkgutil.resolve_name(spelt[0]))
    name, *array = spelt.split()
    number = types.boolean if name == "bool" else getattr(types, name)
    return types.Array(number, int(array[0]), array[1], readonly="readonly" in array) if array else number


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.set_threshold(100_000)
    compile_listed(sys.argv[1:])
    os._exit(0)
