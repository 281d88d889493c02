"""Runs a kernel over blocks of rows. Rows are independent, so the thread count changes no result."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

import numpy as np

from relax_core.resources import cores
from relax_core.task.arrays import Array

T = TypeVar("T")

# Under this many multiplications, handing work to a thread costs more than it saves.
WORTH_SHARING = 1_000_000
_BLOCKS_PER_THREAD = 8
_FEW_ROWS = 4  # For these, limiting BLAS would take longer than doing without it.
_count: int | None = None


def use(count: int | None) -> None:
    """Set this process's thread count; None means one per core."""
    global _count
    _count = count


@cache
def _pool(count: int, pid: int) -> ThreadPoolExecutor:
    # Keyed by process, since a pool that crossed a fork has no threads and would hang.
    return ThreadPoolExecutor(count, thread_name_prefix=f"relax-{pid}")


def alone() -> AbstractContextManager[Any]:
    """Keeps BLAS and OpenMP to the calling thread. Their own threads would change roundings, and hang after a fork."""
    limit: AbstractContextManager[Any] = _libraries().limit(limits=1)
    return limit


@cache
def _libraries() -> Any:
    import sklearn  # noqa: F401  Loads the libraries that are to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def each(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """The function of each item, in order. It must not use the pool itself."""
    count = 1 if len(items := list(items)) < 2 else _count or cores()
    return list(map(function, items) if count == 1 else _pool(count, os.getpid()).map(function, items))


def product(values: Any, weights: Array) -> Array:
    """values @ weights, for dense or sparse values. BLAS would round by its own thread count, so it is kept to one."""
    if not isinstance(values, np.ndarray):
        return np.asarray(values @ weights, np.float32)
    if len(values) <= _FEW_ROWS:
        return np.asarray(np.einsum("nd,dl->nl", values, weights), np.float32)
    with _blas().limit(limits=1):
        return np.asarray(values @ weights, np.float32)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def over_rows(kernel: Callable[..., T], rows: int, work: int, *arguments: Any) -> list[T]:
    """Call kernel(first, end, *arguments) on blocks that cover the rows."""
    count = 1 if work < WORTH_SHARING else _count or cores()
    if count == 1:
        return [kernel(0, rows, *arguments)]
    step = -(-rows // (count * _BLOCKS_PER_THREAD))
    pool = _pool(count, os.getpid())
    return list(pool.map(lambda first: kernel(first, min(first + step, rows), *arguments), range(0, rows, step)))
