"""How numba compiles kernels."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core.registry import cpu_target

from relax_core.compiled import intrinsics as intrinsics
from relax_core.compiled.cache import KernelCache

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any], missed: Callable[[], None]) -> Any:
    """`missed` is called before each signature is compiled."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled._cache = KernelCache(function, missed)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    return numba.njit(forceinline=True, _nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function)


def type_of(made: Any) -> Any:
    return cpu_target.typing_context.resolve_value_type(made)
