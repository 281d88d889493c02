"""A job's one blob: its payload until it is done, and then its result."""

from collections.abc import Callable

from relax_core.jobs.records import Fields
from relax_core.model.result import ResultArrays
from relax_core.model.task import TaskArrays

# Gives a job's new blob and error, or None to leave it.
Rewrite = Callable[[Fields, bytes | None], tuple[bytes, str] | None]


def name(record: Fields) -> str:
    return record.get("result") or record["payload"]


def holds(record: Fields, blob: bytes | None, node: str) -> bool:
    return blob is not None and node.encode() in blob and _opened(record, blob).has(node)


def without(record: Fields, blob: bytes | None, node: str) -> tuple[bytes, str] | None:
    if blob is None or not (found := _opened(record, blob)).has(node):
        return None
    return found.without(node).to_bytes(), record.get("error", "").replace(repr(node), "(erased)")


def _opened(record: Fields, blob: bytes) -> ResultArrays | TaskArrays:
    return ResultArrays.from_bytes(blob) if "result" in record else TaskArrays.from_bytes(blob)
