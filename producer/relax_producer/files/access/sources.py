"""Opens a file or standard input, gzipped or not."""

import gzip
import io
import os
import re
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

import numpy as np

from relax_core.errors import InputError, TooLarge
from relax_core.progress.line import paused
from relax_core.task import limits

FileName = str | os.PathLike[str]
JSON = (".json", ".jsonl", ".ndjson")
TABLES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".parquet")
_PIECE = 2**20
# A URL, whose slashes a Path has made one; or the settings of a connection to a database.
_ADDRESS = re.compile(r"(?is)(?P<scheme>[a-z][\w+.-]+):(?:/|(?:\w+:)+[/@]).*|.*\b(?:password|pwd|dbname)\s*=.*")
_DATABASES = {"SQLite": rb"SQLite format 3\0", "DuckDB": rb"(?s).{8}DUCK.\0"}
_EXPORT = "Export a table or a query from it as CSV or Parquet; docs/guides/sql.md shows how."


class Nameless(str):
    """Stands for the name of an open file that has none on disk, such as an upload. Only `opened` can read it."""

    descriptor: int


def is_file(name: str) -> bool:
    return isinstance(name, Nameless) or Path(name).is_file()


def is_folder(name: str) -> bool:
    return name not in ("", "-") and Path(name).is_dir()


def shown(name: str) -> str:
    """A file's name for messages. An address may hold a password, so only its scheme is given."""
    if (address := _ADDRESS.fullmatch(name)) and not os.path.exists(name):  # noqa: PTH110 (Path's raises on long names)
        return f"{address['scheme']}://..." if address["scheme"] else "a connection string"
    return "standard input" if name == "-" else name


def refuse_address(name: str) -> None:
    if name != "-" and (place := shown(name)) != name:
        if re.match(r"(?i)(https?|s?ftp|file|s3a?|gs|abfss?|hdfs):", name):
            raise InputError(f"{place}: it is a URL, which is not read. Download the file, and give its path.")
        raise InputError(f"{place}: it is a database URL or connection string, which is not read. {_EXPORT}")


def refuse_database(name: str, start: bytes) -> None:
    for product, signature in _DATABASES.items():
        if re.match(signature, start):
            raise InputError(f"{shown(name)}: it is a {product} database, which is not read. {_EXPORT}")


def kind(name: str) -> str:
    """The extension that says what a file holds, in lower case and without .gz."""
    return Path(name.lower().removesuffix(".gz")).suffix


def stem(name: str) -> str:
    """A file's name without its folder and extensions."""
    return Path(re.sub(r"(?i)\.gz$", "", name)).stem


@contextmanager
def opened(name: str) -> Iterator[io.BufferedReader]:
    refuse_address(name)
    try:
        with ExitStack() as stack:
            stream: io.BufferedReader
            if isinstance(name, Nameless):
                stream = io.BufferedReader(io.FileIO(name.descriptor, closefd=False))
                stream.seek(0)
            elif name == "-":
                # Not sys.stdin.buffer, whose lock a reading thread would hold while Python exits.
                stream = io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False))
                if stream.isatty():
                    stack.enter_context(paused())  # The progress would be drawn over what is being typed.
            else:
                stream = stack.enter_context(Path(name).open("rb"))
            yield (
                cast(io.BufferedReader, gzip.GzipFile(fileobj=stream)) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
            )
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{shown(name)}: the gzip file is cut short or damaged ({error}). Make it again.") from error
    except OSError as error:
        raise InputError(f"{shown(name)}: cannot be read: {error.strerror or error}. Check the path.") from error


def read_whole(name: str, most_lines: int | None = None) -> bytes:
    """A file's bytes. A pipe or a gzip file passes through the disk, so refusing a huge one takes little memory."""
    with opened(name) as stream, tempfile.SpooledTemporaryFile(2**27) as spool:
        refuse_database(name, stream.peek(16))
        source: IO[bytes] = stream if isinstance(stream, io.BufferedReader) and stream.seekable() else spool
        start, size, lines = source.tell(), 0, 0
        while piece := stream.read(_PIECE):
            size, lines = size + len(piece), lines + (count_lines(piece) if most_lines else 0)
            if size > limits.BYTES:
                raise too_large(shown(name), limits.BYTES)
            if most_lines and lines > most_lines:
                raise InputError(f"{shown(name)}: over the limit of {most_lines:,} rows. Split it.")
            if source is spool:
                spool.write(piece)
        check_room(shown(name), size, lines)
        source.seek(start)
        return source.read()


def check_room(place: str, size: int, lines: int = 0) -> None:
    """Input is held as bytes, as text, and as what is parsed from that."""
    try:
        limits.check_memory(3 * size + limits.ROW_BYTES * lines)
    except TooLarge as error:
        raise error.at(place) from None


def count_lines(data: bytes) -> int:
    """With any one kind of line end."""
    text = np.frombuffer(data, np.uint8)  # Several times quicker than bytes.count.
    pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
    return max(sum(int(np.count_nonzero(piece == end)) for piece in pieces) if end in data else 0 for end in b"\n\r")


def too_large(place: str, most: int) -> TooLarge:
    return TooLarge(f"{place}: over the limit of {most:,} bytes (after decompression). Split it.")
