"""A file that appears only when it is whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from relax_core.errors import InputError, RelaxError

OPEN_DRAFTS: set[Path] = set()  # for Ctrl-C to remove


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the path's place on success, unless nothing was written."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Name another.")
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    OPEN_DRAFTS.add(draft)
    try:
        stream = draft.open("wb")
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}. Check the path.") from error
    try:
        with stream:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if draft.stat().st_size:
            draft.replace(target)
    except OSError as error:
        raise RelaxError(f"{path}: cannot be written: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)
        OPEN_DRAFTS.discard(draft)
