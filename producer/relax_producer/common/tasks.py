"""The forms in which Python callers may give tasks."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from relax_core.ingest.attributes import read_task
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.normalise import normalise
from relax_core.task.schema import Task
from relax_core.task.task import TaskArrays
from relax_producer.common.reporting import InputReporter

_log = logging.getLogger("relax.input")


class HasTask(Protocol):
    """A `Graph`."""

    task: TaskArrays


TaskLike = Task | Mapping[str, Any] | TaskArrays | HasTask


def logged() -> InputReporter:
    return InputReporter(lambda said: _log.info("%s", said.worded()), lambda said: _log.warning("%s", said.worded()))


def as_arrays(task: TaskLike) -> TaskArrays:
    if isinstance(found := getattr(task, "task", task), TaskArrays):
        return found
    graph, header = read_task(task)
    normalised = normalise(graph, (), Layout(), header)
    if _log.isEnabledFor(logging.INFO) or normalised.reading.remarks:
        logged().read("", normalised.reading)
    return normalised.only()


def all_as_arrays(tasks: TaskLike | Iterable[TaskLike]) -> Iterable[TaskArrays]:
    several = isinstance(tasks, Iterable) and not isinstance(tasks, Task | Mapping | str)
    return map(as_arrays, tasks) if several else [as_arrays(tasks)]  # type: ignore[arg-type]
