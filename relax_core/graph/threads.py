"""Runs a kernel over blocks of rows. Rows are independent, so the thread count changes no result."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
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
_this_thread = threading.local()
# Of `alone`: how many callers are inside, and what restores BLAS's thread count.
_lock, _inside, _limit = threading.Lock(), 0, ExitStack()


def use(count: int | None) -> None:
    """Set this process's thread count; None means one per core."""
    global _count
    _count = count


def available() -> int:
    """Work that is on the pool already stays on its thread, since waiting for the pool there could hang."""
    return 1 if hasattr(_this_thread, "in_pool") else _count or cores()


@cache
def _pool(count: int, pid: int) -> ThreadPoolExecutor:
    # Keyed by process, since a pool that crossed a fork has no threads and would hang.
    return ThreadPoolExecutor(count, f"relax-{pid}", setattr, (_this_thread, "in_pool", True))


@contextmanager
def alone() -> Iterator[None]:
    """Keeps BLAS to the calling thread. Its own threads would change roundings, and hang after a fork.

    All threads share that setting, so the last to leave restores it.
    """
    global _inside
    with _lock:
        if not _inside:
            _limit.enter_context(_blas().limit(limits=1))
        _inside += 1
    try:
        yield
    finally:
        with _lock:
            _inside -= 1
            if not _inside:
                _limit.close()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def each(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """The function of each item, in order."""
    count = 1 if len(items := list(items)) < 2 else available()
    return list(map(function, items) if count == 1 else _pool(count, os.getpid()).map(function, items))


def in_background(function: Callable[[], T]) -> Callable[[], T]:
    """Starts it on the pool, and gives what waits for its result."""
    if (count := available()) == 1:
        return cache(function)
    return _pool(count, os.getpid()).submit(function).result


def product(values: Any, weights: Array) -> Array:
    """values @ weights, for dense or sparse values. BLAS would round by its own thread count, so it is kept to one."""
    if not isinstance(values, np.ndarray):
        return np.asarray(values @ weights, np.float32)
    if len(values) <= FEW_ROWS and (len(values) - 1) * weights.size <= _FEW_PRODUCTS:
        return _product(np.ascontiguousarray(values, np.float32), np.ascontiguousarray(weights, np.float32))
    with alone():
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
    count = 1 if work < WORTH_SHARING else available()
    if count == 1:
        return [step(0, rows, *arguments)]
    size = -(-rows // (count * _BLOCKS_PER_THREAD))
    pool = _pool(count, os.getpid())
    return list(pool.map(lambda first: step(first, min(first + size, rows), *arguments), range(0, rows, size)))
