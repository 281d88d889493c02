"""How a task's time grows with the age of its knowledge base: after 10,000 past tasks, against after 100.

python benchmarks/ageing.py
"""

import statistics
import tempfile
import time
from contextlib import closing

from common import RedisServer, overlapping
from relax_core.assemble import from_json
from relax_core.knowledge import editing
from relax_core.run import run
from relax_core.settings import Settings
from relax_core.stores import open_store
from relax_core.stores.base import Store
from relax_core.task import TaskArrays

AGES = (100, 10_000)
TIMED = 100


def numbered(number: int, age: int, method: str = "auto") -> TaskArrays:
    """30 nodes out of 1,000 that recur, with 60 edges."""
    return from_json(overlapping(number, pool=1000, size=30, method=method, kb=f"age {age}"))


def measure(name: str, store: Store) -> None:
    for age in AGES:
        for number in range(age):
            run(numbered(number, age), store)
    for first, method in ((10**6, "auto"), (2 * 10**6, "classic")):
        seconds: dict[int, list[float]] = {age: [] for age in AGES}
        # The two take turns, so that noise on the machine falls on both.
        for number in range(first, first + TIMED):
            for age in AGES:
                task, began = numbered(number, age, method), time.perf_counter()
                run(task, store)
                seconds[age].append(time.perf_counter() - began)
                editing.forget(store, f"age {age}", [task.id])
        young, old = (1000 * statistics.median(seconds[age]) for age in AGES)
        print(f"{name:7} {method:8} {young:5.1f} ms, then {old:5.1f} ms: {old / young:.2f} times", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(folder)
        try:
            for name, place in (("SQLite", f"{folder}/relax.db"), ("Redis", server.url)):
                with closing(open_store(Settings.load(store=place))) as store:
                    measure(name, store)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
