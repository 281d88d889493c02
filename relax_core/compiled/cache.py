"""Keeps compiled kernels on disk, and finds them where numba would not.

numba ignores a folder that it cannot write, and code that was compiled for another model of processor. An image is
often run with a read-only root, by another user, and on another machine than built it.
"""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, config, serialize
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from relax_core.compiled.sources import checksum

# Targets that many processors can run, the fastest first: LLVM's name for each, and the features that it needs.
_PORTABLE = {"x86-64-v3": "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave", "generic": ""}


def portable_targets(codegen: Any) -> dict[str, str]:
    """Those that this processor can run."""
    features = {"", *codegen.magic_tuple()[2].split(",")}
    return {name: needed for name, needed in _PORTABLE.items() if features.issuperset(needed.split(","))}


class KernelCache:
    """Reads from any of numba's folders, and writes to the first that it can. With none, each run compiles anew.

    Each signature has a file of its own, which appears whole. numba's index of them would be mixed up by two writers.
    """

    def __init__(self, function: Callable[..., Any], missed: Callable[[], None]) -> None:
        source, self._missed = function.__code__.co_filename, missed
        locators = [caching.UserProvidedCacheLocator] if config.CACHE_DIR else []
        locators += [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
        self._folders = [Path(locator(function, source).get_cache_path()) for locator in locators]
        self._name = f"{Path(source).stem}.{function.__name__}"
        self._stamp = f"{function.__qualname__} {checksum(source)}\n".encode()
        self.cache_path: str | None = None  # where the kernel was found or put

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would load all of its implementations here, which takes 0.3 s. Only compiling needs them.
        rtsys.initialize(context)
        own = context.codegen().magic_tuple()
        for target in (own, *((own[0], *each) for each in portable_targets(context.codegen()).items())):
            for folder in self._folders:
                with suppress(OSError, EOFError, pickle.UnpicklingError):
                    if (data := (folder / self._file(signature, target)).read_bytes()).startswith(self._stamp):
                        self.cache_path = str(folder)
                        return CompileResult._rebuild(context, *pickle.loads(data.removeprefix(self._stamp)))
        self._missed()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        assert not compiled.library.has_dynamic_globals, "a kernel holds an address that only this process has"
        *rest, environments = compiled._reduce()
        data = self._stamp + serialize.dumps((*rest, tuple(map(_without_module, environments))))
        for folder in self._folders:
            with suppress(OSError):
                _write(folder / self._file(signature, compiled.codegen.magic_tuple()), data)
                self.cache_path = str(folder)
                return

    def _file(self, signature: Any, target: tuple[str, ...]) -> str:
        key = repr((str(signature), target, numba.__version__, sys.implementation.cache_tag))
        return f"{self._name}.{hashlib.blake2b(key.encode(), digest_size=8).hexdigest()}.nbc"


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _without_module(environment: Any) -> Any:
    """Loading it would import the part of numba that it is from, whose globals compiled code never reads."""
    if not environment.globals["__name__"].startswith("numba."):
        return environment
    bare = type(environment)({"__name__": "numba"})
    bare.consts[:], bare.env_name = environment.consts, environment.env_name
    return bare
