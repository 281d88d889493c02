"""A knowledge base as one zip file: a manifest, its contributions in order, and what they do not say."""

import dataclasses
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, BinaryIO

import numpy as np
from pydantic import BaseModel, Field

from relax_core import resources
from relax_core.errors import InputError, StoreError, TooLarge
from relax_core.knowledge.models import states, storage
from relax_core.knowledge.stored import inputs, stated, verdicts
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.draft import Draft, edit
from relax_core.knowledge.stored.head import KeptInput, ListedModel, Window
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import DATED, HASHES, KEPT
from relax_core.knowledge.stored.snapshot import Snapshot, read
from relax_core.knowledge.table.pages import COLUMNS, KIND, A, B, C
from relax_core.knowledge.upkeep import compaction
from relax_core.knowledge.writing.loading import Contents, KeptLabel, load
from relax_core.progress.stages import counted
from relax_core.stores.base import FORMAT, Store
from relax_core.task import codec
from relax_core.task.arrays import Array
from relax_core.task.dated import UNDATED
from relax_core.task.schema import Name, ShortName, checked_name

# The way in which exports are packed shrinks even a run of zeros only 230 times.
_MOST_EXPANSION, _SMALL_BYTES = 250, 2**26
_MEMORY_FOR_ARRAYS, _MEMORY_FOR_JSON = 3, 10  # for each byte, while it is read
_Whole = Annotated[int, Field(ge=-(2**63) + 1, lt=2**63)]


class Manifest(BaseModel):
    format: int
    name: ShortName
    tasks: int
    pins: dict[Name, Name]


class _Rest(BaseModel):
    pin_times: list[_Whole]
    kept: list[tuple[Name, Name, Name, _Whole, _Whole, bool]]
    salt: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
    erased_at: int
    forgotten_before: int = UNDATED
    window: Window | None
    latest: KeptInput | None  # the large task, whose input and result are in the file
    large_has_gone: bool = False
    small: list[tuple[_Whole, _Whole, Annotated[int, Field(ge=0, lt=2**62)], bool]] = []  # as KeptInput
    models: list[ListedModel] = []
    held: str = ""
    rows: bool = False  # whether it holds timed rows
    log: list[verdicts.Verdict] = []  # oldest first
    last_verdict: verdicts.Number = 0  # which may have been erased


class _Archive(zipfile.ZipFile):
    def check_size(self) -> None:
        """By what its directory says, before anything is unpacked."""
        size, packed = (sum(getattr(info, name) for info in self.filelist) for name in ("file_size", "compress_size"))
        if size > max(_MOST_EXPANSION * packed, _SMALL_BYTES):
            raise TooLarge(
                f"it unpacks to {size:,} bytes, over the limit of {_MOST_EXPANSION} times its size, so it is no export "
                "as `relax kb export` writes them."
            )
        for info in self.filelist:
            needed = info.file_size * (_MEMORY_FOR_JSON if info.filename.endswith(".json") else _MEMORY_FOR_ARRAYS)
            if needed > (limit := resources.memory()):
                raise TooLarge(
                    f"a part of it unpacks to {info.file_size:,} bytes, which need {needed / 1e9:.1f} GB of memory, "
                    f"over this process's limit of {limit / 1e9:.1f} GB. Use a larger machine."
                )

    def read(self, name: str | zipfile.ZipInfo, pwd: bytes | None = None) -> bytes:
        """Asking for all of a part would unpack more than its directory entry owns up to."""
        info = name if isinstance(name, zipfile.ZipInfo) else self.getinfo(name)
        with self.open(info) as part:
            return part.read(info.file_size + 1)


# Reads an export of format 1.
Older = Callable[[zipfile.ZipFile, Manifest], Contents]


def export(store: Store, kb: str, stream: BinaryIO) -> Manifest:
    def write(snapshot: Snapshot) -> Manifest:
        head, table, (pinned, times) = snapshot.existing().head, snapshot.table, stated.pins(snapshot)
        manifest, kept = Manifest(format=FORMAT, name=kb, tasks=head.tasks, pins=pinned), table.everything(KEPT)
        nodes, tasks, labels = stated.named(snapshot, kept)
        times_of_kept = (*(-kept[:, A : B + 1]).T.tolist(), (kept[:, C] & DATED > 0).tolist())
        named = [] if tasks is None else zip(nodes, tasks, labels, *times_of_kept, strict=True)
        small = [each for each in inputs.current(snapshot) if each != head.latest]
        rest = _Rest(
            pin_times=times.tolist(),
            kept=list(named),
            salt=head.salt,
            erased_at=head.erased_at,
            forgotten_before=head.forgotten_before,
            window=head.window,
            latest=head.latest and head.latest._replace(record=""),
            large_has_gone=bool(head.latest and not head.latest.record),
            small=[each[:4] for each in small],
            models=list(head.models),
            held=head.held,
            rows=head.rows is not None,
            log=verdicts.listed(snapshot)[::-1],
            last_verdict=verdicts.next_number(snapshot) - 1,
        )
        stream.seek(0)
        stream.truncate()
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("manifest.json", manifest.model_dump_json())
            archive.writestr("rest.json", rest.model_dump_json())
            archive.writestr("hashes", b"".join(table.everything(kind).tobytes() for kind in HASHES))
            if head.latest and head.latest.record:
                archive.writestr("latest", inputs.raw(snapshot, [head.latest])[0])
            for number, each in enumerate(small):
                archive.writestr(f"inputs/{number}", inputs.raw(snapshot, [each])[0])
            for number, listed in enumerate(head.models):
                archive.writestr(f"models/{number}", storage.raw(snapshot, listed))
                if listed.states:
                    archive.writestr(f"states/{number}", states.all_entries(snapshot, listed).tobytes())
            for number, (_, found) in enumerate(snapshot.each(snapshot.entries())):
                archive.writestr(f"contributions/{number}", found.to_bytes())
            if head.rows:
                from relax_core.knowledge.writing.archive_rows import write as write_rows

                write_rows(snapshot, archive)
        return manifest

    return read(store, kb, write)


def restore(store: Store, stream: BinaryIO, kb: str | None, older: Older) -> Manifest:
    """Import under `kb`, or the name that it had: all of it or nothing. Importing it again changes nothing."""
    with _reading():
        archive = _Archive(stream)
    archive.check_size()
    with _reading():
        described = json.loads(archive.read("manifest.json"))
        codec.check_version(described["format"], FORMAT, "the export")
        manifest = Manifest.model_validate(
            described | ({"name": checked_name(kb, "a knowledge base's name")} if kb is not None else {})
        )
        contents = (older if manifest.format == 1 else _contents)(archive, manifest)
        # All of it is read before any is stored.
        listed = [_line(found) for found in counted(contents.contributions(), "checking tasks", manifest.tasks)]
        if len({line[0] for line in listed}) != len(listed):
            raise ValueError("it has a task twice")

    def plan(draft: Draft) -> None:
        snapshot = draft.snapshot
        if not snapshot.head.segments:
            load(draft, contents, len(listed))
        elif (
            (not contents.rows.is_stored(snapshot) if contents.rows else snapshot.head.tasks != len(listed))
            or stated.pins(snapshot)[0] != contents.pins
            or {_line(found) for _, found in snapshot.each(snapshot.entries())} != set(listed)
        ):
            raise InputError(f"this store already has another {manifest.name!r}.", "Drop that first, or pass {name}.")

    edit(store, manifest.name, plan)
    compaction.after_commit(Snapshot(store, manifest.name))
    return manifest


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, StoreError) as error:
        cause = str(error).splitlines()[0].partition(" Run `")[0].rstrip(".")
        raise InputError(f"it is not a whole export that this release can read ({cause}).") from error


def _line(found: Contribution) -> tuple[str, bytes, int, int]:
    return found.task_id, bytes.fromhex(found.digest), found.time, found.size


def _contents(archive: zipfile.ZipFile, manifest: Manifest) -> Contents:
    def contributions() -> Iterator[Contribution]:
        for number in range(0 if rest.rows else manifest.tasks):
            found = Contribution.from_bytes(archive.read(f"contributions/{number}"))
            yield dataclasses.replace(found, keys=Keys.of(found.ids))

    rest = _Rest.model_validate_json(archive.read("rest.json"))
    numbers = [*(rest.latest or ()), *(value for m in rest.models for value in (*m, *m.first, *m.last))]
    if any(isinstance(number, int) and abs(number) >= 2**63 for number in numbers):
        raise ValueError("a number is out of range")
    hashes = np.unique(np.frombuffer(archive.read("hashes"), np.int64).reshape(-1, COLUMNS), axis=0)
    if len(rest.pin_times) != len(manifest.pins) or not np.isin(hashes[:, KIND], HASHES).all():
        raise ValueError("its parts do not agree")
    places = [0, *(each.number for each in rest.log), rest.last_verdict + 1]
    if places != sorted(set(places)):
        raise ValueError("its verdicts are out of order")
    kept = {f"inputs/{number}": KeptInput(*each) for number, each in enumerate(rest.small)}
    kept |= {"latest": rest.latest} if rest.latest and not rest.large_has_gone else {}
    exported, models = None, [_model(archive, number, listed) for number, listed in enumerate(rest.models)]
    if rest.rows:
        from relax_core.knowledge.writing.archive_rows import Exported

        fitted = [(listed, storage.ModelRecord.from_bytes(record).model) for listed, record, _ in models]
        exported = Exported.read(archive, fitted, manifest.pins, rest.pin_times)
    return Contents(
        rows=exported,
        log=rest.log,
        last_verdict=rest.last_verdict,
        contributions=contributions,
        pins=manifest.pins,
        pin_times=rest.pin_times,
        kept=[KeptLabel(*label) for label in rest.kept],
        hashes=hashes,
        salt=rest.salt,
        erased_at=rest.erased_at,
        forgotten_before=rest.forgotten_before,
        window=rest.window,
        large=rest.latest,
        inputs={each.stamp: (each, archive.read(name)) for name, each in kept.items()},
        models=models,
        held=rest.held if any(listed.name == rest.held for listed in rest.models) else "",
    )


def _model(archive: zipfile.ZipFile, number: int, listed: ListedModel) -> tuple[ListedModel, bytes, Array | None]:
    from relax_core.learn import arrivals  # The solver is slow to load.

    record = archive.read(f"models/{number}")
    model = storage.ModelRecord.from_bytes(record).model
    if len(model.layout.stored) != listed.width or not re.fullmatch("[0-9a-f]{8}", listed.name):
        raise ValueError("a model does not fit its description")
    arrivals.check(model)
    return listed, record, states.checked(archive.read(f"states/{number}"), listed) if listed.states else None
