"""Tells when compiled code is stale. A file's time would not do, since an image's layers round it."""

import zlib
from functools import cache
from pathlib import Path


@cache
def checksum(file: str) -> int:
    return zlib.crc32(Path(file).read_bytes())


@cache
def own_checksum() -> int:
    """Of the files that decide how every kernel is compiled and stored."""
    names = ("compiler.py", "intrinsics.py", "cache.py")
    return zlib.crc32(b"".join(Path(__file__).with_name(name).read_bytes() for name in names))
