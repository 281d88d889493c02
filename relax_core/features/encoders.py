"""The encoders of one fit, by id."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")


class Encoders:
    """Each is fitted when it is first asked for, unless a stored model has brought it."""

    def __init__(self, stored: Mapping[str, Any] | None = None) -> None:
        self.fitted = dict(stored or {})

    def get(self, id: str, fit: Callable[[], T]) -> T:
        if id not in self.fitted:
            self.fitted[id] = fit()
        found: T = self.fitted[id]
        return found
