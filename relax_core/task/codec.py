"""Versioned binary records: a small JSON header, then raw arrays. Nothing is pickled."""

import json
import math
import struct
from collections.abc import Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np
from pydantic_core import to_json

from relax_core.errors import Damaged, StoreError
from relax_core.task.arrays import Array

_MAGIC = b"RLAX"
_PREFIX = struct.Struct("<4sII")
_PADDING = [bytes(-size % 8) for size in range(8)]
_WORTH_A_VIEW = 4096  # bytes. Fewer are quicker to copy
_spelt = lru_cache(64)(attrgetter("str"))


def pack(header: Mapping[str, Any], arrays: Mapping[str, Array | bytes | None], version: int = 1) -> bytes:
    return b"".join(pieces(header, arrays, version))


def pieces(
    header: Mapping[str, Any], arrays: Mapping[str, Array | bytes | None], version: int
) -> list[bytes | memoryview]:
    """Those that `pack` joins."""
    layout: dict[str, tuple[str, tuple[int, ...]]] = {}
    parts: list[bytes | memoryview] = []
    for name, value in arrays.items():
        if isinstance(value, bytes):
            layout[name] = "|u1", (size := len(value),)
            parts += value, _PADDING[size % 8]
        elif value is not None:
            layout[name], size = (_spelt(value.dtype), value.shape), value.nbytes
            parts += value.tobytes() if size < _WORTH_A_VIEW else np.ascontiguousarray(value).data, _PADDING[size % 8]
    head = to_json([header, layout])
    head += b" " * (-(_PREFIX.size + len(head)) % 8)
    return [_PREFIX.pack(_MAGIC, version, len(head)), head, *parts]


def is_record(data: bytes) -> bool:
    return data.startswith(_MAGIC)


def unpack(record: bytes | memoryview, newest: int = 1) -> tuple[dict[str, Any], dict[str, Array]]:
    try:
        magic, version, length = _PREFIX.unpack_from(record)
        if magic != _MAGIC:
            raise ValueError("it has another format")
        check_version(version, newest, "a stored record")
        at = _PREFIX.size + length
        header, layout = json.loads(bytes(record[_PREFIX.size : at]))
        # Kernels are compiled for writable arrays; a read-only one would compile them again.
        buffer, arrays = bytearray(record), {}
        for name, (dtype, shape) in layout.items():
            array = np.frombuffer(buffer, dtype, math.prod(shape), at)
            arrays[name] = array if len(shape) == 1 else array.reshape(shape)
            at += array.nbytes + -array.nbytes % 8
    except (struct.error, ValueError, TypeError, AttributeError, OverflowError) as error:
        raise Damaged.record(str(error)) from error
    return header, arrays


def check_version(found: int, known: int, what: str) -> None:
    if found > known:
        raise StoreError(
            f"{what} has format version {found}, and this release reads up to {known}. Upgrade lifelong-relax."
        )
