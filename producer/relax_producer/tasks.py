"""The forms in which Python callers may give a task."""

from collections.abc import Mapping
from typing import Any

from relax_core.model.assemble import from_json
from relax_core.model.schema import Task
from relax_core.model.task import TaskArrays

TaskLike = Task | Mapping[str, Any] | TaskArrays


def as_arrays(task: TaskLike) -> TaskArrays:
    return task if isinstance(task, TaskArrays) else from_json(task)
