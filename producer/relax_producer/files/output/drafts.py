"""A file that appears only when it is whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from relax_core.errors import InputError, RelaxError

OPEN_DRAFTS: set[Path] = set()  # for Ctrl-C to remove
_OPEN_FILES = Path("/proc/self/fd")


@contextmanager
def whole_file(path: Path, named: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the path's place on success, unless nothing was written.

    Where the system allows, the draft has no name until it is whole, so that not even a kill leaves it behind.
    `named` is for a library that must open it by `stream.name`.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Name another.")
    target = path.resolve()
    # Not hidden, so that whoever finds one after a kill can tell what it is.
    draft = target.with_name(f"{target.name[:40]}.{uuid.uuid4().hex}.part")
    OPEN_DRAFTS.add(draft)
    try:
        nameless = None if named else _nameless_file(target.parent)
        stream = nameless or draft.open("wb")
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}. Check the path.") from error
    try:
        with stream:
            if target.exists():
                (_OPEN_FILES / str(stream.fileno()) if nameless else draft).chmod(target.stat().st_mode)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            if (size := os.fstat(stream.fileno()).st_size) and nameless:
                # Only with a src_dir_fd does Python follow the link. An absolute path makes no other use of it.
                os.link(_OPEN_FILES / str(stream.fileno()), draft, src_dir_fd=stream.fileno())
        if size:
            draft.replace(target)
    except OSError as error:
        raise RelaxError(f"{path}: cannot be written: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)
        OPEN_DRAFTS.discard(draft)


def _nameless_file(folder: Path) -> BinaryIO | None:
    """One that can be given a name later. Only Linux has those, and not on every file system."""
    if hasattr(os, "O_TMPFILE") and _OPEN_FILES.is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None
