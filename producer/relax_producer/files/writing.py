"""Writes results to a file, which appears only when it is whole."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from relax_core.errors import InputError, RelaxError
from relax_core.result import ResultArrays

Write = Callable[[ResultArrays], None]


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the path's place on success, unless nothing was written."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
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


@contextmanager
def result_file(path: Path) -> Iterator[Write]:
    kind = path.suffix.lower()
    if kind not in (".jsonl", ".json", ".csv"):
        raise InputError(f"{path}: the extension picks the format. Use .jsonl or .csv.")
    with whole_file(path) as stream:
        if kind != ".csv":
            yield lambda result: stream.writelines(piece.encode() for piece in result.json())
            return
        frames: list[pl.DataFrame] = []
        yield lambda result: frames.append(result.frame().select(pl.lit(result.summary.id).alias("task"), pl.all()))
        if frames:
            pl.concat(frames, how="diagonal").write_csv(stream)
