"""A knowledge base as one zip file: a manifest, and its contributions in order."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from pydantic import BaseModel

from relax_core.errors import InputError, StoreError
from relax_core.knowledge.contribution import Contribution
from relax_core.knowledge.inspect import existing
from relax_core.model import codec
from relax_core.model.schema import Name, ShortName, checked_name
from relax_core.stores.base import Change, Moved, Snapshot, Store

FORMAT = 1


class Manifest(BaseModel):
    format: int
    name: ShortName
    tasks: int
    pins: dict[Name, Name]


def export(store: Store, kb: str, stream: BinaryIO) -> Manifest:
    def write(snapshot: Snapshot) -> Manifest:
        manifest = Manifest(format=FORMAT, name=kb, tasks=existing(snapshot, kb).tasks, pins=snapshot.pins())
        stream.seek(0)
        stream.truncate()
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("manifest.json", manifest.model_dump_json())
            for number, entry in enumerate(snapshot.entries()):
                archive.writestr(f"contributions/{number}", snapshot.contribution(entry).to_bytes())
        return manifest

    return store.read(kb, write)


def restore(store: Store, stream: BinaryIO, kb: str | None = None) -> Manifest:
    """Import under `kb`, or the name that it had. An import that was cut short can be run again."""
    try:
        archive = zipfile.ZipFile(stream)
        described = json.loads(archive.read("manifest.json"))
        codec.check_version(described["format"], FORMAT, "the export")
        manifest = Manifest.model_validate(
            described | ({"name": checked_name(kb, "a knowledge base's name")} if kb is not None else {})
        )
        # All of it is read before any is stored.
        listed = [(found.task_id, found.digest, found.time, found.size) for found in _contributions(archive, manifest)]
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, StoreError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"it is not a whole export that this release can read ({cause}).") from error

    name = manifest.name
    entries, pins = store.read(name, lambda snapshot: (snapshot.entries(), snapshot.pins()))
    if [entry[:4] for entry in entries] != listed[: len(entries)] or not pins.items() <= manifest.pins.items():
        raise InputError(f"this store already has another {name!r}.", "Drop that first, or pass {name}.")
    for contribution in _contributions(archive, manifest, len(entries)):
        try:
            store.apply(Change(name, contribution.task_id, None, None, contribution))
        except Moved:
            raise InputError(f"another process wrote to {name!r} during the import. Drop it, and try again.") from None
    store.pin(name, manifest.pins)
    return manifest


def _contributions(archive: zipfile.ZipFile, manifest: Manifest, first: int = 0) -> Iterator[Contribution]:
    for number in range(first, manifest.tasks):
        found = Contribution.from_bytes(archive.read(f"contributions/{number}"))
        if found.rows[:, 2:4].max(initial=0) > len(found.labels):
            raise ValueError("a contribution names a label that it does not have")
        yield found
