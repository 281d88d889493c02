"""Marks functions as kernels. numba is slow to load, so that waits until one of them needs it."""

import logging
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, update_wrapper
from types import ModuleType
from typing import Any, TypeVar, cast

from relax_core.compiled.sources import checksum, own_checksum

F = TypeVar("F", bound=Callable[..., Any])

# Rows are padded with zeros to a multiple of this, so one compiled kernel serves any label count.
LANES = 4
# Python may take this many steps in place of light kernels, which is under half the time that loading numba takes.
_steps_left = 50_000
_BYTES_A_STEP = 2**14
# Each is called once, with their names, when this process has had to compile more than a few kernels.
when_compiling: list[Callable[[list[str]], object]] = [lambda _: logging.getLogger("relax").warning(_COMPILING)]
_COMPILING = "compiling the solver for this machine, which takes some seconds. Later runs start at once."
_FEW_MISSES, _misses = 2, list[str]()


def padded(columns: int) -> int:
    return columns + -columns % LANES


def load_compiler() -> ModuleType:
    global _steps_left
    from relax_core.compiled import compiler

    _steps_left = 0
    return compiler


def kernel(function: F) -> F:
    return cast(F, Kernel(function))


def light_kernel(function: F) -> F:
    """A kernel on integers that look-ups use. Python runs it until numba is loaded, or is worth loading."""
    return cast(F, _LightKernel(function))


def inlined(function: F) -> F:
    """For a kernel's helper that makes no array. It then counts no references, which threads would fight over."""
    return cast(F, update_wrapper(_Helper(lambda compiler: compiler.inlined(function), function), function))


class _Deferred:
    """Stands for an object of numba's."""

    made: Any = None

    def __init__(self, make: Callable[[ModuleType], Any], function: Any = None) -> None:
        self._make, self._function = make, function

    def load(self) -> Any:
        if self.made is None:
            # Threads may come here at once. All take the first, or each would compile the kernel for itself.
            vars(self).setdefault("made", self._make(load_compiler()))
        return self.made

    @property
    def _numba_type_(self) -> Any:
        """By which numba knows it inside a kernel."""
        return load_compiler().type_of(self.load())


class Kernel(_Deferred):
    def __init__(self, function: Any) -> None:
        # The cache notices changes only in the kernel's own file. So its name tells of what it takes from others.
        function.__qualname__ += f"_{_borrowed(function.__module__):x}"
        self.name = f"{function.__module__}:{function.__name__}"
        super().__init__(lambda compiler: compiler.kernel(function, partial(_missed, self.name)), function)
        update_wrapper(self, function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return (self.made or self.load())(*arguments, **keywords)


class _LightKernel(Kernel):
    def __call__(self, *arguments: Any) -> Any:
        if _steps_left > 0:
            # Where Python would raise, on a damaged record, the compiled code decides.
            with suppress(_TooLong, OverflowError, IndexError, ValueError):
                return self._interpreted(arguments)
        return (self.made or self.load())(*arguments)

    def _interpreted(self, arguments: tuple[Any, ...]) -> Any:
        """It may be stopped halfway, so it works on copies."""
        import numpy as np  # `relax --help` imports this file.

        arrays = {k: each for k, each in enumerate(arguments) if isinstance(each, np.ndarray)}
        _spend(10 + sum(each.nbytes for each in arrays.values()) // _BYTES_A_STEP)
        copies = [each.copy() if k in arrays else each for k, each in enumerate(arguments)]
        with np.errstate(over="ignore"):
            result = self._function(*copies)
        for k, each in arrays.items():
            if not np.array_equal(each, copies[k]):
                each[...] = copies[k]
        return result


class _Helper(_Deferred):
    """Compiled code has it inlined, so only a light kernel that Python runs comes here."""

    def __call__(self, *arguments: Any) -> Any:
        _spend(1)
        return self._function(*arguments)


def _missed(name: str) -> None:
    _misses.append(name)
    if len(_misses) == _FEW_MISSES + 1:
        for listener in when_compiling:
            listener(_misses)


class _TooLong(Exception):
    pass


def _spend(steps: int) -> None:
    global _steps_left
    if (_steps_left := _steps_left - steps) < 0:
        raise _TooLong


@cache
def _borrowed(module: str) -> int:
    """A checksum of this package, of the numbers that a module has so far, and of the files of its imported kernels."""
    parts: list[object] = [own_checksum()]
    for name, value in sorted(vars(sys.modules[module]).items()):
        if isinstance(value, int | float):
            parts.append((name, value))
        elif isinstance(value, _Deferred) and (home := value.__module__) not in (module, __name__):
            parts += [checksum(str(sys.modules[home].__file__)), _borrowed(home)]
    return zlib.crc32(repr(parts).encode())


def _intrinsic(name: str, in_python: Any = None) -> Any:
    return _Helper(lambda compiler: getattr(compiler.intrinsics, name), in_python)


def _word(data: Any, at: int) -> Any:
    return data[at : at + 8 // data.itemsize].view("i8")


add_4, add_8, add_16, dot, prefetch = map(_intrinsic, ("add_4", "add_8", "add_16", "dot", "prefetch"))
load_word = _intrinsic("load_word", lambda data, at: _word(data, at)[0])
store_word = _intrinsic("store_word", lambda data, at, word: _word(data, at).put(0, word))
