"""Slow work names itself here, at next to no cost. Nothing is shown unless a command asks for the line."""

from collections.abc import Iterable, Iterator
from contextlib import ContextDecorator
from typing import Self, TypeVar

T = TypeVar("T")


class Stage(ContextDecorator):
    """A context or a decorator. A `most` of 0 is unknown."""

    def __init__(self, what: str, done: int = 0, most: int = 0) -> None:
        self.what, self.steps = what, (done, most)

    def advance(self, done: int, most: int) -> None:
        self.steps = done, most

    def __enter__(self) -> Self:
        under_way.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        under_way.remove(self)


under_way = [Stage("")]  # The outermost is first, and is the command's own.


def doing(what: str, done: int = 0, most: int = 0) -> None:
    under_way[0] = Stage(what, done, most)


def counted(items: Iterable[T], what: str, most: int) -> Iterator[T]:
    with Stage(what, 0, most) as stage:
        for done, item in enumerate(items, 1):
            yield item
            stage.advance(done, most)
