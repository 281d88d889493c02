"""One file for each family of views. Each has a `STAGE`, and a function `views(context)` that yields them.

Files are found by themselves. A family imports a heavy library only once it knows that it will use it.
"""

import pkgutil
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module

from relax_core.learn.stack.context import Context
from relax_core.learn.stack.view import Stage, View

Family = Callable[[Context], Iterable[View | None]]


@cache
def families(stage: Stage) -> list[Family]:
    modules = (import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__))
    return [module.views for module in modules if module.STAGE is stage]
