"""A job's one blob: its payload until it is done, and then its result."""

from collections.abc import Callable

from relax_core.jobs.job import Fields
from relax_core.task import mentions
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays

# Gives a job's new blob and error, or None to leave it.
Rewrite = Callable[[Fields, bytes | None], tuple[bytes, str] | None]


def name(record: Fields) -> str:
    return record.get("result") or record["payload"]


def without(record: Fields, blob: bytes | None, node: str) -> tuple[bytes, str] | None:
    found: ResultArrays | TaskArrays
    left: ResultArrays | TaskArrays
    error = record.get("error", "").replace(repr(node), "(erased)")
    if blob and "result" not in record:
        left = mentions.erased(found := TaskArrays.from_bytes(blob), node)
        if found.raw and "refused" in record:
            error = "its reason may have quoted a cell of a node that has been erased. Retry the job to see it again."
    elif blob and node.encode() in blob:
        left = (found := ResultArrays.from_bytes(blob)).without(node)
    else:
        return None
    return None if left is found else (left.to_bytes(), error)
