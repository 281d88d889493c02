"""The cores, memory and open files that this process may use. In a container those are not the host's."""

import gc
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

try:
    import resource
except ImportError:  # as on Windows
    resource = None  # type: ignore[assignment]

_CGROUP = Path("/sys/fs/cgroup")
UNKNOWN = sys.maxsize
_MOST_FILES = 10_240  # macOS refuses more, whatever its hard limit says.


@cache
def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, and v1
        if len(quota := _numbers(names)) == 2 and quota[0] > 0:
            count = min(count, math.ceil(quota[0] / quota[1]))
    return count


def memory() -> int:
    """In bytes, or UNKNOWN where the system does not say."""
    limits = [UNKNOWN, *_numbers(["memory.max"]), *_numbers(["memory/memory.limit_in_bytes"])]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    if resource:
        limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)


def room() -> int:
    """The bytes that data may fill. Of capped address space, libraries take 1 GB, and data about twice its size."""
    capped = resource.getrlimit(resource.RLIMIT_AS)[0] if resource else 0
    return min(memory(), max(capped - 2**30, 0) // 2) if capped > 0 else memory()


def allow_more_files() -> None:
    """Each connection is one, and the usual soft limit of 256 or 1,024 would let a few idle clients use them all."""
    if resource:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < (wanted := min(hard, _MOST_FILES) if hard > 0 else _MOST_FILES):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@contextmanager
def collector_paused() -> Iterator[None]:
    """For making many objects that all stay. The garbage collector would walk them again and again, and free none."""
    if was_enabled := gc.isenabled():  # If another thread has paused it, that one may resume it at any moment.
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _numbers(names: list[str]) -> list[int]:
    """Empty if a file is missing, or says "max"."""
    with suppress(OSError, ValueError):
        return [int(word) for name in names for word in (_CGROUP / name).read_text().split()]
    return []
