"""The forms in which Python callers may give tasks."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from relax_core.ingest.attributes import read_task
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.normalise import normalise
from relax_core.stores.base import Store
from relax_core.task.schema import Task
from relax_core.task.task import TaskArrays
from relax_producer.common.reporting import InputReporter
from relax_producer.common.scoring import TrainedLayouts

_log = logging.getLogger("relax.input")


class HasTask(Protocol):
    """A `Graph`."""

    task: TaskArrays


TaskLike = Task | Mapping[str, Any] | TaskArrays | HasTask


def logged() -> InputReporter:
    return InputReporter(lambda said: _log.info("%s", said.worded()), lambda said: _log.warning("%s", said.worded()))


def as_arrays(task: TaskLike, store: Store | None = None) -> TaskArrays:
    if isinstance(found := getattr(task, "task", task), TaskArrays):
        return found
    graph, header = read_task(task)
    normalised = normalise(graph, (), TrainedLayouts(store, Layout()).for_frames(graph, header), header)
    if _log.isEnabledFor(logging.INFO) or normalised.reading.remarks:
        logged().read("", normalised.reading)
    return normalised.only()


def all_as_arrays(tasks: TaskLike | Iterable[TaskLike], store: Store | None = None) -> Iterable[TaskArrays]:
    several = isinstance(tasks, Iterable) and not isinstance(tasks, Task | Mapping | str)
    return (as_arrays(task, store) for task in (tasks if several else [tasks]))  # type: ignore[arg-type, union-attr]
