"""Format 1's records, and the steps that are the same for both stores."""

import logging
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager

import numpy as np

from relax_core.errors import StoreFull
from relax_core.features.transferable import as_id
from relax_core.ingest.frames.cells import tidy
from relax_core.jobs.job import Fields
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.draft import edit
from relax_core.knowledge.stored.head import NANOSECONDS
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.upkeep import compaction
from relax_core.knowledge.writing.archive import Manifest
from relax_core.knowledge.writing.loading import Contents, load
from relax_core.learn.inputs.memory import OutOfFold
from relax_core.stores.base import LOCK, Store
from relax_core.stores.leases import leased
from relax_core.task import arrays, codec
from relax_core.task.task import PAYLOAD_VERSION, Edges

log = logging.getLogger("relax.store")
# More than format 2 takes for each node or edge and for each task, while its segments are being merged.
_BYTES_EACH, _BYTES_A_TASK = 130, 2000


def contents(records: Callable[[], Iterable[bytes]], pins: dict[str, str]) -> Contents:
    """From its contributions in their order. Pins had no times, and outranked all that came before."""

    def contributions() -> Iterator[Contribution]:
        return (_contribution(record, place) for place, record in enumerate(records()))

    # Input now loses the spaces around an id, and a pin must go on meeting its node.
    pins = {node if tidy(node) in pins else tidy(node) or node: label for node, label in pins.items()}
    return Contents(contributions, pins, [time.time_ns() // NANOSECONDS] * len(pins))


def export(archive: zipfile.ZipFile, manifest: Manifest) -> Contents:
    return contents(lambda: (archive.read(f"contributions/{k}") for k in range(manifest.tasks)), manifest.pins)


def payload(record: Fields, blob: bytes | None) -> tuple[bytes, str] | None:
    """A job's task in today's version. Results have not changed."""
    if blob is None or "result" in record:
        return None
    header, parts = codec.unpack(blob, PAYLOAD_VERSION)
    added: dict[str, object] = {"first_digest": None, "aliases": [], "doubtful": [], "columns": {}}
    return (
        None if "columns" in header else (codec.pack(added | header, parts, PAYLOAD_VERSION), record.get("error", ""))
    )


def bytes_needed(tasks: int, size: int) -> int:
    return _BYTES_EACH * size + _BYTES_A_TASK * tasks


def check_room(store: str, needed: int, free: int, fix: str) -> None:
    if free < needed:
        raise StoreFull(
            f"{store} has format 1, and bringing it up to date needs {needed / 1e6:,.1f} MB, where "
            f"{max(free, 0) / 1e6:,.1f} MB are free. Nothing was changed. {fix}"
        )


def turn(store: Store) -> AbstractContextManager[str]:
    """One process migrates, and the others wait. The lock is that of a name that no knowledge base can have."""
    return leased(store, f"{arrays.SEPARATOR}migration", LOCK)


def move(store: Store, kb: str, found: Contents, tasks: int) -> None:
    if not store.head(kb).version:
        edit(store, kb, lambda draft: None if draft.snapshot.stored.version else load(draft, found, tasks), force=True)
    compaction.after_edit(store, kb)


def _contribution(record: bytes, place: int) -> Contribution:
    header, columns = codec.unpack(record)
    ids, out_of_fold = arrays.split(columns["ids"].tobytes()), None
    if "trials" in header:
        labels, views = map(tuple, header["trials"])
        out_of_fold = OutOfFold(labels, tuple(map(as_id, views)), columns["tried"], columns["truth"], columns["scores"])
    return Contribution(
        task_id=header["task_id"],
        digest=header["digest"],
        time=header["time"],
        stamp=header["time"] * NANOSECONDS + place,
        ids=ids,
        keys=Keys.of(ids),
        labels=tuple(header["labels"]),
        marks=columns["marks"],
        probability=np.where(columns["marks"][:, 1] == arrays.NONE, np.nan, 1).astype(np.float32),
        edges=Edges.of(columns),
        relations=tuple(header["relations"]),
        tabled=columns["tabled"],
        out_of_fold=out_of_fold,
    ).checked()
