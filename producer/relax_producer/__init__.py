"""Label graphs in this process with `label`, or through the queue with a `Client`. See docs/reference/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from relax_core.errors import (
    BacklogFull,
    EventGap,
    InputError,
    JobActive,
    JobCancelled,
    JobFailed,
    JobRefused,
    NotFound,
    RelaxError,
    StoreError,
    StoreFull,
    StoreUnavailable,
    StoreUnsafe,
    TaskConflict,
    TooLarge,
    VerdictConflict,
    WaitTimeout,
    WrongState,
)

if TYPE_CHECKING:
    from relax_core.evaluation.backtest import ForwardScore
    from relax_core.evaluation.holdout import Score
    from relax_core.explain.explainer import Explanation
    from relax_core.task.schema import Result, Task
    from relax_producer.api.async_client import AsyncClient
    from relax_producer.api.client import Client, Ticket
    from relax_producer.api.knowledge import KnowledgeBase
    from relax_producer.api.local import label, label_graph, label_tasks
    from relax_producer.api.reader import read_tasks
    from relax_producer.checking import evaluate, explain, write_report
    from relax_producer.objects.graph import Graph
    from relax_producer.opinions.api import label_opinions

# Imported on first use, so that `relax --help` loads none of them.
_HOMES = {
    "relax_core.evaluation.backtest": ["ForwardScore"],
    "relax_core.evaluation.holdout": ["Score"],
    "relax_core.explain.explainer": ["Explanation"],
    "relax_core.task.schema": ["Result", "Task"],
    "relax_producer.api.async_client": ["AsyncClient"],
    "relax_producer.checking": ["evaluate", "explain", "write_report"],
    "relax_producer.api.client": ["Client", "Ticket"],
    "relax_producer.api.knowledge": ["KnowledgeBase"],
    "relax_producer.api.local": ["label", "label_graph", "label_tasks"],
    "relax_producer.objects.graph": ["Graph"],
    "relax_producer.opinions.api": ["label_opinions"],
    "relax_producer.api.reader": ["read_tasks"],
}
__all__ = [
    "AsyncClient", "BacklogFull", "Client", "EventGap", "Explanation", "ForwardScore", "Graph", "InputError",
    "JobActive",
    "JobCancelled", "JobFailed", "JobRefused", "KnowledgeBase", "NotFound", "RelaxError", "Result", "Score",
    "StoreError", "StoreFull", "StoreUnavailable", "StoreUnsafe", "Task", "TaskConflict", "Ticket", "TooLarge",
    "VerdictConflict", "WaitTimeout", "WrongState", "evaluate",
    "explain", "label", "label_graph", "label_opinions", "label_tasks", "read_tasks", "write_report",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
