"""Every error that the product raises on purpose. Each holds its cause, and what to do next, as data."""

import copy
import re
from collections.abc import Callable, Collection, Mapping
from string import Formatter
from typing import Any, NamedTuple, Self

# Writes an option, with its value or None, as one layer's users would: a flag, a keyword or a field.
Spelling = Callable[[str, Any], str]

_SWITCHES = ("replace", "rows", "no_header", "new_label", "forever", "repair")
_METHODS = {"label": "label()", "cancel": "Client.cancel", "retry": "Client.retry", "status": "Client.overview"}


def keyword(name: str, value: Any) -> str:
    """An option as a Python caller gives it."""
    value = True if name in _SWITCHES else value
    name = "tables" if name == "table" else name
    return _METHODS.get(name) or f"{name}={'' if value is None else repr(value)}"


class Message(NamedTuple):
    """A cause, and a fix in which {name} stands for an option. Users' text goes in `cause` or `values`, never in `fix`.

    >>> Message("it is ambiguous.", "Pass {decimal}.", {"decimal": ","}).worded()
    "it is ambiguous. Pass decimal=','."
    """

    cause: str
    fix: str = ""
    values: Mapping[str, Any] = {}

    def worded(self, spell: Spelling = keyword) -> str:
        # {name:text} is that option with a fixed value.
        parts = (
            text + (spell(name, fixed or self.values.get(name)) if name else "")
            for text, name, fixed, _ in Formatter().parse(self.fix)
        )
        return f"{self.cause} {''.join(parts)}".rstrip()

    def offering(self, options: Collection[str]) -> "Message":
        """Without the ways out that need any other option.

        >>> Message("it is ambiguous.", "Pass {decimal}, or write it plainly. See {store}.").offering([]).worded()
        'it is ambiguous. Write it plainly.'
        """
        kept = []
        for sentence in re.split(r"(?<=\.) (?=[A-Z])", self.fix):
            ways = sentence.removesuffix(".").split(", or ")
            if text := ", or ".join(way for way in ways if set(Message("", way).options) <= set(options)):
                kept.append(f"{text[0].upper()}{text[1:]}.")
        return self._replace(fix=" ".join(kept))

    @property
    def options(self) -> list[str]:
        """The options that the fix names."""
        return list(dict.fromkeys(name for _, name, _, _ in Formatter().parse(self.fix) if name))


class RelaxError(Exception):
    """`message` has the cause and the fix apart. As text, the fix names Python's keywords."""

    exit_status = 1

    def __init__(self, cause: str = "", fix: str = "", /, **values: Any) -> None:
        super().__init__(cause)
        self.message = Message(cause, fix, values)

    def __str__(self) -> str:
        return self.message.worded()

    def at(self, place: str) -> Self:
        """The same error, saying where it is, unless it does already."""
        if not place or self.message.cause.startswith((f"{place}:", f"{place},")):
            return self
        placed = copy.copy(self)
        placed.message = self.message._replace(cause=f"{place}: {self.message.cause}")
        return placed


class InputError(RelaxError, ValueError):
    """Bad input or usage. Nothing was stored."""

    exit_status = 2


class NotFound(InputError):
    """No such job, task, node or knowledge base."""


class TaskConflict(InputError):
    """The id already names other content."""

    @classmethod
    def about(cls, task_id: str) -> "TaskConflict":
        return cls(
            f"the id {task_id!r} already names a task with other content.",
            "Pass {replace} to put this one in its place, or give it another id.",
        )

    @classmethod
    def about_row(cls, row_id: str) -> "TaskConflict":
        return cls(
            f"the id {row_id!r:.200} already names a row with other content. Give the new row another id, or take the "
            "old one's whole task out with `relax kb forget`. A label is no part of a row's content, and may change."
        )


class VerdictConflict(InputError):
    """The node's latest verdict is not the one that a write expected to replace."""


class JobActive(InputError):
    """The request has to wait until a job has ended."""


class WrongState(InputError):
    """The job is past being cancelled, or retried."""


class StoreError(RelaxError):
    """The store cannot be used."""


class Damaged(StoreError):
    """A stored record is missing, or cannot be read."""

    @classmethod
    def record(cls, name: str) -> Self:
        return cls(f"a stored record is missing or damaged ({name}). Run `relax kb check`, or restore a backup.")


class StoreUnavailable(StoreError):
    """The store did not answer. The same call may work later."""


class StoreFull(StoreUnavailable):
    """The store has no room."""


class StoreUnsafe(StoreUnavailable):
    """The store is set up to lose data, so nothing is written to it."""


class TooLarge(InputError):
    """The task cannot fit in this process's memory or in the store, or has too many bytes."""


class BacklogFull(RelaxError):
    """Too many jobs are waiting in the queue."""


class JobFailed(RelaxError):
    """The job ended without a result."""


class JobRefused(JobFailed):
    """The worker found a fault in the task itself."""

    exit_status = 2


class JobCancelled(JobFailed):
    pass


class WaitTimeout(RelaxError, TimeoutError):
    """The job has not ended yet. It is still in the queue."""


class EventGap(RelaxError):
    """Events that a consumer had not seen have expired."""


class LeaseLost(RelaxError):
    """The job was cancelled, or now belongs to another worker."""

    @classmethod
    def of_job(cls) -> Self:
        return cls("the job was cancelled, or given to another worker")
