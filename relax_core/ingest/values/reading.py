"""How an input was read, as data and in sentences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from relax_core.errors import Message
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.values.screening import Screened
from relax_core.task.columns import ColumnType
from relax_core.task.raw import Doubt

_MOST_NAMED = 30
_PLURALS = {"number": "numbers", "date": "dates", "category": "categories", "text": "text"}


@dataclass(frozen=True)
class FrameReading:
    name: str
    roles: dict[str, str]  # the header of each role's column
    priors: list[str]  # the labels that have one
    columns: dict[str, ColumnType]
    left_out: dict[str, Message]  # with the reason
    has_header: bool
    with_gaps: list[str]
    purpose: str = ""  # what a table of a task of rows is for

    @classmethod
    def of(cls, frame: Frame, screened: Screened) -> "FrameReading":
        roles = {role: frame.headers[at] for role, at in sorted(frame.at.items(), key=lambda item: item[1])}
        unclear = {doubt.header for doubt in screened.doubts}
        columns = {column.name: column.type for column in screened.columns if column.name not in unclear}
        if frame.matrix is not None:
            columns[f"a sparse matrix of {frame.matrix.shape[1]:,} columns"] = "number"
        return cls(frame.name, roles, list(frame.priors), columns, screened.left_out, frame.named, screened.with_gaps)

    def messages(self) -> Iterator[Message]:
        parts = [", ".join(f"{role} = {header}" for role, header in self.roles.items())]
        parts += [f"priors for {listed(self.priors)}"] if self.priors else []
        for type, plural in _PLURALS.items():
            if names := [name for name, found in self.columns.items() if found == type]:
                parts.append(f"{plural}: {listed(names)}")
        purpose = f"{self.purpose}; " if self.purpose else ""
        yield Message(f"{self.name}: {purpose}{'' if self.has_header else 'no header; '}{'; '.join(parts)}.")
        by_reason: dict[str, list[str]] = defaultdict(list)
        for name, reason in self.left_out.items():
            if reason.fix:
                yield reason._replace(cause=f"{self.name}: left out {name}. {reason.cause}", fix=f"{reason.fix}.")
            else:
                by_reason[reason.cause].append(name)
        if by_reason:
            reasons = "; ".join(f"{listed(names)} ({reason})" for reason, names in by_reason.items())
            yield Message(f"{self.name}: left out {reasons}.")


@dataclass
class Reading:
    nodes: int = 0
    edges: int = 0  # as listed, before repeated ones are added up
    known: int = 0
    labels: Sequence[str] = ()
    tasks: int = 1
    directed: bool = True
    timing: str | None = None  # only for rows: when their labels count
    frames: list[FrameReading] = field(default_factory=list)
    remarks: list[Message] = field(default_factory=list)  # on what may be a mistake
    doubts: list[Doubt] = field(default_factory=list)

    def counts(self) -> str:
        if self.timing is not None:
            labels = f"{counted(self.known, 'label')} ({listed(self.labels, 10)})" if self.known else "no label"
            return f"{counted(self.nodes, 'row')} and {labels}. {self.timing}".rstrip()
        edges = counted(self.edges, "edge" if self.directed else "undirected edge")
        tasks = f" in {self.tasks:,} tasks" if self.tasks > 1 else ""
        known = f"{self.known:,} known, as {listed(sorted(self.labels), 10)}" if self.known else "no label is known"
        return f"{counted(self.nodes, 'node')} and {edges}{tasks}; {known}."

    def details(self) -> list[Message]:
        return [*(message for frame in self.frames for message in frame.messages()), *self.remarks]

    def __str__(self) -> str:
        return "\n".join([self.counts(), *(message.worded() for message in self.details())])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str], most: int = _MOST_NAMED) -> str:
    shown = [f"{name:.60}" for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")
