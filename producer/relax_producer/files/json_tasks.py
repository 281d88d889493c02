"""Tasks in JSON: one object, a list of them, or one on each line."""

import io
import json
import re
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from relax_core.errors import InputError, TooLarge
from relax_core.ingest.json_text import DECODER
from relax_core.task import limits
from relax_producer.files.access.sources import check_room, opened, refuse_database, shown, too_large

_PIECE = 2**22
_OBJECT_BYTES = 300
_PARSED_BYTES = {"{": _OBJECT_BYTES, "[": 60, ",": 20}
_MOST_BLANK_LINES = 1_000_000
_SPACE = re.compile(r"\s*")
_NOT_DECODED = re.compile("[\udc80-\udcff]")


class JsonStream(NamedTuple):
    stream: io.BufferedReader
    name: str
    most: int  # bytes in a line, or in a document of many lines


def read_json(given: str | JsonStream, encoding: str | None = None) -> Iterator[tuple[str, object]]:
    """(place, value or InputError) for each task, as soon as its line has arrived."""
    if isinstance(given, str):
        with opened(given) as stream:
            refuse_database(given, stream.peek(16))
            yield from read_json(JsonStream(stream, shown(given), limits.BYTES), encoding)
        return
    text = io.TextIOWrapper(given.stream, encoding or json.detect_encoding(given.stream.peek(4)[:4]), "surrogateescape")
    try:
        yield from _values(text, given.name, given.most)
    except UnicodeError as error:
        raise InputError(f"{given.name}: cannot be read as text ({error}). Save it as UTF-8.") from error


def _values(text: io.TextIOWrapper, name: str, most: int) -> Iterator[tuple[str, object]]:
    number, filled, first = 0, 0, True
    while line := _limited(text, f"{name}, line {number + 1}", most, whole=False):
        number += 1
        if line.isspace():
            if number - filled > _MOST_BLANK_LINES:
                raise TooLarge(f"{name}: over the limit of {_MOST_BLANK_LINES:,} empty lines in a row. Remove them.")
            continue
        filled = number
        values = list(_decode(line, name, number))
        if first and values and isinstance(values[-1][1], _Unfinished):
            # Either one document over many lines, or JSON Lines with a bad first line.
            following = _limited(text, f"{name}, line {number + 1}", most, whole=False)
            if len(line.strip()) == 1 or not following.startswith("{") or line.rstrip().endswith(("[", "},")):
                yield from _decode(line + following + _limited(text, name, most, whole=True), name, number)
                return
            number += 1
            values += _decode(following, name, number)
        first = False
        yield from values


class _Unfinished(InputError):
    """The text ends inside a value."""


def _decode(text: str, name: str, line: int) -> Iterator[tuple[str, object]]:
    at = 0
    while (start := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", at, start)
        place = f"{name}, line {line}"
        try:
            if not at and not text.isascii() and (bad := _NOT_DECODED.search(text)):
                wrong = line + text.count("\n", start, bad.start())
                raise InputError(f"{name}, line {wrong}: it is not UTF-8.", "Save it so, or pass {encoding}.")
            if not at and len(text) > 8 * limits.NODES:
                # Counted in the text, since parsing so many would take gigabytes. An edge may have an id too.
                limits.check(text.count('"id"') - text.count('"source"'), limits.NODES, "nodes")
            if not at and not limits.fits(_OBJECT_BYTES * len(text) // 3):
                limits.check_memory(len(text) + sum(size * text.count(sign) for sign, size in _PARSED_BYTES.items()))
            value, at = DECODER.raw_decode(text, start)
        except InputError as error:
            yield place, error if error.message.fix else error.at(place)
            return
        except json.JSONDecodeError as error:
            ended = not text[error.pos :].strip()
            wrong = line + text.count("\n", start, len(text.rstrip()) if ended else error.pos)
            cause = "it ends too soon" if ended else f"{error.msg.removesuffix(' at')} at column {error.colno}"
            yield (
                place,
                (_Unfinished if ended else InputError)(f"{name}, line {wrong}: not valid JSON: {cause}."),
            )
            return
        except (RecursionError, ValueError) as error:
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error).rstrip(".")
            yield place, InputError(f"{place}: {cause}.")
            return
        if isinstance(value, list):
            yield from ((f"{place}, task {k}", item) for k, item in enumerate(value, 1))
        else:
            yield place, value
        line += text.count("\n", start, at)


def _limited(text: io.TextIOWrapper, place: str, most: int, whole: bool) -> str:
    """A line, or all that is left. A long one goes through the disk, so refusing it takes little memory."""
    read, size = text.read if whole else text.readline, min(_PIECE, most // 4 + 1)  # A character has up to 4 bytes.

    def ends(piece: str) -> bool:
        return len(piece) < size or (piece.endswith("\n") and not whole)

    if ends(piece := read(size)):
        return piece
    with tempfile.TemporaryFile() as spool:
        while True:
            spool.write(piece.encode(errors="surrogateescape"))
            if spool.tell() > most:
                raise too_large(place, most)
            if ends(piece):
                check_room(place, spool.tell())
                spool.seek(0)
                return spool.read().decode(errors="surrogateescape")
            piece = read(size)
