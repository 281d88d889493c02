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
    return blob is not None and node.encode() in blob and _opened(record, blob).ids.index_of(node) is not None


def without(record: Fields, blob: bytes | None, node: str) -> tuple[bytes, str] | None:
    if blob is None or (at := (found := _opened(record, blob)).ids.index_of(node)) is None:
        return None
    return found.without(at).to_bytes(), record.get("error", "").replace(repr(node), "(erased)")


def _opened(record: Fields, blob: bytes) -> ResultArrays | TaskArrays:
    return ResultArrays.from_bytes(blob) if "result" in record else TaskArrays.from_bytes(blob)
