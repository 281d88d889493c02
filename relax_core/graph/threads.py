"""Runs a kernel over blocks of rows. Rows are independent, so the thread count changes no result."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from relax_core.compiled import kernel
from relax_core.resources import cores
from relax_core.task.arrays import FEW_ROWS, Array

T = TypeVar("T")

# Under this many multiplications, handing work to a thread costs more than it saves.
WORTH_SHARING = 1_000_000
_BLOCKS_PER_THREAD = 8
_FEW_PRODUCTS = 200_000  # For so many multiplications, or one row, limiting BLAS takes longer than doing without it.
_count: int | None = None
# Of `process_wide`: how many callers are inside, and what restores each setting.
_lock, _inside, _first = threading.Lock(), 0, dict[object, AbstractContextManager[Any]]()


def use(count: int | None) -> None:
    """Set this process's thread count; None means one per core."""
    global _count
    _count = count


@cache
def _pool(count: int, pid: int) -> ThreadPoolExecutor:
    # Keyed by process, since a pool that crossed a fork has no threads and would hang.
    return ThreadPoolExecutor(count, thread_name_prefix=f"relax-{pid}")


@contextmanager
def process_wide(setting: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
    """For a setting that all threads share. The last to leave restores it, since they leave in any order."""
    global _inside
    with _lock:
        (entered := setting()).__enter__()
        _first.setdefault(setting, entered)
        _inside += 1
    try:
        yield
    finally:
        with _lock:
            _inside -= 1
            while _first and not _inside:
                _first.popitem()[1].__exit__(None, None, None)


@contextmanager
def alone() -> Iterator[None]:
    """Keeps BLAS and OpenMP to the calling thread. Their own threads would change roundings, and hang after a fork."""
    import sklearn  # noqa: F401  Loads the libraries that are to be found.

    with process_wide(_one_thread("blas", True)), _one_thread("openmp", True)():
        yield


@cache
def _one_thread(api: str, with_sklearn: bool = False) -> Callable[[], AbstractContextManager[Any]]:
    """It limits the libraries that are loaded by now, so they are looked for again once scikit-learn is."""
    from threadpoolctl import ThreadpoolController

    return partial(ThreadpoolController().select(user_api=api).limit, limits=1)


def each(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """The function of each item, in order. It must not use the pool itself."""
    count = 1 if len(items := list(items)) < 2 else _count or cores()
    return list(map(function, items) if count == 1 else _pool(count, os.getpid()).map(function, items))


def product(values: Any, weights: Array) -> Array:
    """values @ weights, for dense or sparse values. BLAS would round by its own thread count, so it is kept to one."""
    if not isinstance(values, np.ndarray):
        return np.asarray(values @ weights, np.float32)
    if len(values) <= FEW_ROWS and (len(values) - 1) * weights.size <= _FEW_PRODUCTS:
        return _product(np.ascontiguousarray(values, np.float32), np.ascontiguousarray(weights, np.float32))
    with process_wide(_one_thread("blas")):
        return np.asarray(values @ weights, np.float32)


@kernel
def _product(values: Array, weights: Array) -> Array:
    if values.shape[1] != len(weights):
        raise ValueError("the weights do not fit the inputs")
    found = np.zeros((len(values), weights.shape[1]), np.float32)
    for row in range(len(values)):
        for k in range(len(weights)):
            value = values[row, k]
            for column in range(weights.shape[1] if value else 0):
                found[row, column] += value * weights[k, column]
    return found


def over_rows(step: Callable[..., T], rows: int, work: int, *arguments: Any) -> list[T]:
    """Call step(first, end, *arguments) on blocks that cover the rows."""
    count = 1 if work < WORTH_SHARING else _count or cores()
    if count == 1:
        return [step(0, rows, *arguments)]
    size = -(-rows // (count * _BLOCKS_PER_THREAD))
    pool = _pool(count, os.getpid())
    return list(pool.map(lambda first: step(first, min(first + size, rows), *arguments), range(0, rows, size)))
