"""How a task's time grows with the age of its knowledge base: after 10,000 past tasks, against after 100.
Then how its size grows with a window.

python benchmarks/ageing.py
"""

import os
import statistics
import tempfile
import time

from common import RedisServer, overlapping
from relax_core.ingest.attributes import from_json
from relax_core.knowledge.reading.inspect import summarise
from relax_core.knowledge.stored.head import Window
from relax_core.knowledge.writing import editing
from relax_core.opening import ledger_of, open_store
from relax_core.run import run
from relax_core.settings import Settings
from relax_core.stores.base import Store
from relax_core.task.task import TaskArrays

AGES = (100, 10_000)
TIMED, WINDOW = 100, 500


def numbered(number: int, method: str) -> TaskArrays:
    """30 nodes out of 1,000 that recur, with 60 edges."""
    return from_json(overlapping(number, pool=1000, size=30, method=method))


def measure(name: str, stores: list[Store]) -> None:
    for age, store in zip(AGES, stores, strict=True):
        for number in range(age):
            # Both methods leave the same kinds of count, and classic fills the store sooner.
            run(numbered(number, "classic" if number < age - 20 else "auto"), store)
    os.sync()  # Else the filling's writes would be flushed during the timing.
    for first, method in ((10**6, "auto"), (2 * 10**6, "classic")):
        seconds: list[list[float]] = [[], []]
        # The two take turns, so that noise on the machine falls on both.
        for number in range(first, first + TIMED):
            for store, times in zip(stores, seconds, strict=True):
                task, began = numbered(number, method), time.perf_counter()
                run(task, store)
                times.append(time.perf_counter() - began)
                editing.forget(store, ledger_of(store), "k", [task.id])
        young, old = (1000 * statistics.median(times) for times in seconds)
        print(f"{name:7} {method:8} {young:5.1f} ms, then {old:5.1f} ms: {old / young:.2f} times", flush=True)


def with_window(name: str, store: Store) -> None:
    sizes, times = [], []
    for number in range(AGES[-1]):
        task, began = numbered(number, "classic"), time.perf_counter()
        run(task, store)
        times.append(time.perf_counter() - began)
        if not number:
            editing.keep(store, "k", Window(tasks=WINDOW))
        sizes.append(summarise(store)[0].bytes / 1e6)
    # Merges make the size rise and fall, so each figure is the most in a thousand tasks.
    early, late = max(sizes[1000:2000]), max(sizes[-1000:])
    rate = 1000 * statistics.mean(times[1000:])
    print(f"{name:7} window   {early:5.2f} MB, then {late:5.2f} MB: {late / early:.2f} times; {rate:.1f} ms a task")


def opened(place: str, name: str) -> Store:
    return open_store(Settings.load(store=place.format(name), prefix=name, allow_data_loss=True))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(folder)
        try:
            for name, place in (("SQLite", folder + "/{}.db"), ("Redis", server.url)):
                measure(name, [opened(place, str(age)) for age in AGES])
                with_window(name, opened(place, "window"))
        finally:
            server.stop()


if __name__ == "__main__":
    main()
