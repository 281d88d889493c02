"""One file for each group of views, which lists them in `VIEWS`. The files are found by themselves.

A view imports a heavy library only once it knows that it will use it.
"""

import pkgutil
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from relax_core.errors import InputError
from relax_core.learn.stack.view import ViewOf


@cache
def every() -> tuple[ViewOf[Any], ...]:
    modules = (import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__))
    return tuple(view for module in modules for view in _views_of(module))


def _views_of(module: ModuleType) -> list[ViewOf[Any]]:
    if not hasattr(module, "VIEWS"):
        raise InputError(f"{module.__file__} lists no views. End it with a line such as `VIEWS = [MyView()]`.")
    return list(module.VIEWS)
