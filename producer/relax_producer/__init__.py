"""Label graphs in this process with `label`, or through the queue with a `Client`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from relax_core.model.schema import Result, Task
    from relax_producer.async_client import AsyncClient
    from relax_producer.client import Client, Ticket
    from relax_producer.graphs import Graph
    from relax_producer.local import label, label_graph

# Imported on first use, so that `relax --help` loads none of them.
_HOMES = {
    "AsyncClient": "relax_producer.async_client",
    "Client": "relax_producer.client",
    "Graph": "relax_producer.graphs",
    "Result": "relax_core.model.schema",
    "Task": "relax_core.model.schema",
    "Ticket": "relax_producer.client",
    "label": "relax_producer.local",
    "label_graph": "relax_producer.local",
}
__all__ = ["AsyncClient", "Client", "Graph", "Result", "Task", "Ticket", "label", "label_graph"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
