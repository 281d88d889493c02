"""Keeps compiled kernels on disk, and finds them where numba would not.

numba ignores a folder that it cannot write, and code that was compiled for another model of processor. An image is
often run with a read-only root, by another user, and on another machine than built it.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from numba.core import caching, config
from numba.core.runtime import rtsys

# Targets that many processors can run, the fastest first: LLVM's name for each, and the features that it needs.
_PORTABLE = {"x86-64-v3": "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave", "generic": ""}


def portable_targets(codegen: Any) -> dict[str, str]:
    """Those that this processor can run."""
    features = {"", *codegen.magic_tuple()[2].split(",")}
    return {name: needed for name, needed in _PORTABLE.items() if features.issuperset(needed.split(","))}


@cache
def checksum(file: str) -> int:
    return zlib.crc32(Path(file).read_bytes())


def _cache_in(folder: Any) -> Any:
    """numba's cache for one kind of folder, whether or not that can be written."""

    class Locator(folder):  # type: ignore[misc]
        @classmethod
        def from_function(cls, function: Callable[..., Any], file: str) -> Any:
            return cls(function, file)

        def get_source_stamp(self) -> int:
            return checksum(self._py_file)  # Older versions go by the file's time, which an image's layers round.

    class Files(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (Locator,)

        def reduce(self, compiled: Any) -> tuple[Any, ...]:
            *rest, environments = super().reduce(compiled)
            return *rest, tuple(map(_without_module, environments))

    return type("Cache", (caching.FunctionCache,), {"_impl_class": Files})


def _without_module(environment: Any) -> Any:
    """Loading it would import the part of numba that it is from, whose globals compiled code never reads."""
    if not environment.globals["__name__"].startswith("numba."):
        return environment
    bare = type(environment)({"__name__": "numba"})
    bare.consts[:], bare.env_name = environment.consts, environment.env_name
    return bare


_FOLDERS = [_cache_in(caching.UserProvidedCacheLocator)] if config.CACHE_DIR else []
_FOLDERS += [_cache_in(caching.InTreeCacheLocator), _cache_in(caching.UserWideCacheLocator)]


class KernelCache:
    """Reads from any of numba's folders, and writes to the first that it can. With none, each run compiles anew."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._caches = [folder(function) for folder in _FOLDERS]
        self.cache_path: str | None = None  # where the kernel was found or put

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would load all of its implementations here, which takes 0.3 s. Only compiling needs them.
        rtsys.initialize(context)
        own = context.codegen().magic_tuple()
        for target in (own, *((own[0], *each) for each in portable_targets(context.codegen()).items())):
            codegen = SimpleNamespace(magic_tuple=lambda target=target: target)
            for each in self._caches:
                with suppress(OSError):
                    if found := each._cache_file.load(each._index_key(signature, codegen)):
                        self.cache_path = each.cache_path
                        return each._impl.rebuild(context, found)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        for each in self._caches:
            with suppress(OSError):
                each._impl.locator.ensure_cache_path()
                each.save_overload(signature, compiled)
                self.cache_path = each.cache_path
                return
