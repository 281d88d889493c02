"""The cores and the memory that this process may use. In a container those are not the host's."""

import math
import os
import resource
from contextlib import suppress
from functools import cache
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


@cache
def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, and v1
        if len(quota := _numbers(names)) == 2 and quota[0] > 0:
            count = min(count, math.ceil(quota[0] / quota[1]))
    return count


def memory() -> int:
    """In bytes."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    limits += [*_numbers(["memory.max"]), *_numbers(["memory/memory.limit_in_bytes"])]
    return min(limit for limit in limits if limit > 0)


def _numbers(names: list[str]) -> list[int]:
    """Empty if a file is missing, or says "max"."""
    with suppress(OSError, ValueError):
        return [int(word) for name in names for word in (_CGROUP / name).read_text().split()]
    return []
