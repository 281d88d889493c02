"""Lets the solves of one evaluation share work. A result is found again only by all that it was made from.

So no hidden label can reach a solve through it: a fit on other labels has another key.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")


class _Kept(NamedTuple):
    value: Any
    share: float
    inputs: Sequence[object]  # those that count by their `id`, which no other object can have while they live


# By kind and then by key, the last used last.
_kept: ContextVar[dict[str, dict[Hashable, _Kept]] | None] = ContextVar("kept", default=None)


@contextmanager
def reusing() -> Iterator[None]:
    """Outside of this, nothing is kept."""
    token = _kept.set(defaultdict(dict))
    try:
        yield
    finally:
        _kept.reset(token)


def reused(kind: str, share: float, make: Callable[[], T], *inputs: object) -> T:
    """`inputs` are all that `make` reads. The result takes this `share` of the room for its kind."""
    if (kinds := _kept.get()) is None or share > 1:
        return make()
    kept, key = kinds[kind], tuple(map(_key, inputs))
    if (found := kept.pop(key, None)) is None:
        by_id = [each for each, part in zip(inputs, key, strict=True) if isinstance(part, int)]
        found, room = _Kept(make(), share, by_id), 1 - share - sum(each.share for each in kept.values())
        while kept and room < 0:
            room += kept.pop(next(iter(kept))).share
    kept[key] = found
    value: T = found.value
    return value


def forget(kind: str) -> None:
    """For results that cannot be asked for again."""
    if kinds := _kept.get():
        kinds.pop(kind, None)


def _key(value: Any) -> Hashable:
    """Arrays and scalars count by their content. Any other object must be the same one, and must never change."""
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, sha256(np.ascontiguousarray(value).data).digest()
    if getattr(value, "format", None) == "csr":
        return value.shape, *map(_key, (value.data, value.indices, value.indptr))
    return (value,) if isinstance(value, int | float | str) else id(value)
