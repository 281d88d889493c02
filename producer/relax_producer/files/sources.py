"""Opens a file or standard input, gzipped or not."""

import codecs
import gzip
import io
import math
import os
import re
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

from relax_core.errors import InputError, TooLarge
from relax_core.model import limits

FileName = str | os.PathLike[str]
JSON = (".json", ".jsonl", ".ndjson")
TABLES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".parquet")
# An accented letter, a mark of punctuation or another script in UTF-8, which no Windows-1252 text has by chance.
_UTF8_LETTER = re.compile(
    rb"\xef\xbb\xbf|[\xc2-\xc5][\x80-\xbf]|[\xe2-\xf0][\x80-\xbf]{2}|(?:[\xce-\xd9][\x80-\xbf]){2}"
)


class Nameless(str):
    """Stands for the name of an open file that has none on disk, such as an upload. Only `opened` can read it."""

    descriptor: int


def is_file(name: str) -> bool:
    return isinstance(name, Nameless) or Path(name).is_file()


def shown(name: str) -> str:
    return "standard input" if name == "-" else name


def kind(name: str) -> str:
    """The extension that says what a file holds, in lower case and without .gz."""
    return Path(name.lower().removesuffix(".gz")).suffix


@contextmanager
def opened(name: str) -> Iterator[io.BufferedReader]:
    try:
        with ExitStack() as stack:
            stream: io.BufferedReader
            if isinstance(name, Nameless):
                stream = io.BufferedReader(io.FileIO(name.descriptor, closefd=False))
                stream.seek(0)
            elif name == "-":
                # Not sys.stdin.buffer, whose lock a reading thread would hold while Python exits.
                stream = io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False))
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
        source: IO[bytes] = stream if isinstance(stream, io.BufferedReader) and stream.seekable() else spool
        start, size, lines = source.tell(), 0, 0
        while piece := stream.read(2**20):
            size += spool.write(piece) if source is spool else len(piece)
            lines += piece.count(b"\n")
            if size > limits.BYTES:
                raise too_large(shown(name), limits.BYTES)
            if most_lines and lines > most_lines:
                raise InputError(f"{shown(name)}: over the limit of {most_lines:,} rows. Split it.")
        source.seek(start)
        return source.read()


def decoded(data: bytes, encoding: str | None) -> str:
    """The text, unchanged."""
    return as_utf8(data, encoding).decode()


def as_utf8(data: bytes, encoding: str | None) -> bytes:
    import charset_normalizer  # Not needed for JSON, where start-up shows.

    # Left to guess among all encodings, the detector garbles short cp1252 files.
    matches = charset_normalizer.from_bytes(
        data,
        cp_isolation=[encoding] if encoding else ["utf_8", "utf_16", "cp1252"],
        threshold=math.inf,
        enable_fallback=False,
    )
    # Almost any bytes are valid cp1252, so it comes last.
    best = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if not encoding and (best is None or best.encoding == "cp1252") and _UTF8_LETTER.search(data):
        try:
            data.decode()
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            cause = f"line {line} is not UTF-8, though other text in the file is."
            raise InputError(cause, "Correct that line, or name the file's encoding with {encoding}.") from None
    if best is None:
        raise InputError(
            f"it is not {encoding or 'UTF-8, UTF-16 or Windows-1252'} text.", "Say what it is with {encoding}."
        )
    return data.removeprefix(codecs.BOM_UTF8) if best.encoding == "utf_8" else str(best).encode()


def too_large(place: str, most: int) -> TooLarge:
    return TooLarge(f"{place}: over the limit of {most:,} bytes (after decompression). Split it.")
