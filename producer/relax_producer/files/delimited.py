"""Splits delimited text into cells, and finds its separator and where its data begins. The text is never rewritten."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.model import limits
from relax_producer.files.formulas import unescaped

IsHeader = Callable[[Sequence[str]], bool]

HEAD_LINES = 60
_SEPARATORS = ",\t;| "
_PIECE = 2**18
_COMMENT = re.compile(r"\s*(#+|%+|//)(\s|$)")


class Grid(NamedTuple):
    headers: list[str] | None  # None if no row names the columns
    columns: list[pl.Series]  # the rows under the header, empty ones included
    first_line: int
    unit: str = "line"
    separator: str | None = None  # if there is one, the last column is one too many, to catch shifted rows
    comments: Sequence[str] = ()


class _Start(NamedTuple):
    headers: list[str] | None
    line: int  # where the data begins, from 0
    separator: str


def read_delimited(data: bytes, is_header: IsHeader) -> Grid:
    """`data` is UTF-8."""
    csv.field_size_limit(limits.BYTES)
    head = list(itertools.islice(io.StringIO(data[: 2**22].decode(errors="ignore"), newline=""), HEAD_LINES))
    headers, first, separator = _header(head, is_header) or _no_header(head)
    width = len(headers or _record(head[first:], separator)[0]) + 1
    columns = _columns(data, head[:first], separator, width)
    if b"'" in data:
        columns = list(map(unescaped, columns))
    return Grid(headers, columns, first + 1, "line", separator, head[: first - bool(headers)])


def _columns(data: bytes, above: list[str], separator: str, width: int) -> list[pl.Series]:
    """polars is quick, but reads only what a program wrote. Python's parser also reads what a person typed."""
    start = len("".join(above).encode())
    body = memoryview(data)[start:]
    aligned = (data.find(sign, start) >= 0 for sign in (b"  ", b"\t", b"\n ", b"\r"))
    if separator == " " and (data.startswith(b" ", start) or any(aligned)):
        cells = pl.Series(re.split(r"\r\n?|\n", str(body, "utf-8"))).str.extract_all(r'"[^"]*"|\S+')
        return [cells.list.get(k, null_on_oob=True).str.replace(r'^"(.*)"$', "$1") for k in range(width)]
    regular = data.find(b'"', start) < 0 or _quotes_are_regular(body, separator)
    # A program that quotes always does so regularly. One that writes tabs may not quote at all.
    literal = not regular and separator == "\t" and not re.match(rb'([^\n]*\t)? *"[^"\t\n]*" *[\t\r\n]', body)
    if (regular or literal) and (b"\r" not in data or data.count(b"\r") == data.count(b"\r\n")):
        return pl.read_csv(
            data,
            has_header=False,
            skip_lines=len(above),
            separator=separator,
            quote_char=None if literal else '"',
            schema=dict.fromkeys(map(str, range(width)), pl.String),
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
            raise_if_empty=False,
        ).get_columns()
    lines, quote = io.StringIO(str(body, "utf-8"), newline=""), None if literal else '"'
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, quotechar=quote, strict=True)
    rows, line = [], 0
    try:
        for row in reader:
            rows.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
            line = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"line {len(above) + line + 1} has a quotation mark that is not closed, or text after a closing one. "
            "Put the whole cell in quotation marks, and double those inside it."
        ) from error
    return [pl.Series(values=[row[k] for row in rows], dtype=pl.String) for k in range(width)]


def _quotes_are_regular(data: memoryview, separator: str) -> bool:
    """Whether each quotation mark opens a cell, closes one, or is doubled."""
    text, border, seen = np.frombuffer(data, np.uint8), np.zeros(256, bool), 0
    border[list(f'{separator}"\r\n'.encode())] = True
    for start in range(0, len(text), _PIECE):
        quotes = np.flatnonzero(text[start : start + _PIECE] == ord('"')) + start
        # What stands before an opening mark, and after a closing one. At the text's ends, that is the mark itself.
        quotes[seen % 2 :: 2] -= 1
        quotes[1 - seen % 2 :: 2] += 1
        if not border[text.take(quotes, mode="clip")].all():
            return False
        seen += len(quotes)
    return not seen % 2


def _record(lines: Sequence[str], separator: str) -> tuple[list[str], int]:
    """The first row's cells, and how many lines it takes."""
    if separator == " ":
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', lines[0])], 1
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [" ".join(cell.split()) for cell in next(reader, [])], reader.line_num


def _header(head: list[str], is_header: IsHeader) -> _Start | None:
    """The first line that names the columns, under a separator that the data has too."""
    for at, line in enumerate(head):
        lines = [_COMMENT.sub("", line, count=1) if _COMMENT.match(line) else line, *head[at + 1 :]]
        records = {separator: _record(lines, separator) for separator in _SEPARATORS}
        for separator in sorted(_SEPARATORS, key=lambda s: (s == " ", -len(records[s][0]))):
            cells, taken = records[separator]
            below = [other for other in head[at + taken :] if other.strip() and not _COMMENT.match(other)]
            shared = len(cells) == 1 or not below or any(separator in other for other in below)
            # R's write.table gives the names of the rows no header.
            if below and line[0] == below[0][0] == '"' and len(_record(below, separator)[0]) == len(cells) + 1 > 1:
                cells = ["", *cells] if _record(below, separator)[0][-1] else cells
            # Split at spaces, a title or a sentence may hold the very words.
            if separator == " " and below and len(_record(below, " ")[0]) != len(cells):
                continue
            if shared and is_header(cells):
                return _Start(cells, at + taken, separator)
    return None


def _no_header(head: list[str]) -> _Start:
    lines = [
        (at, line) for at, line in enumerate(head) if line.strip(_SEPARATORS + "\r\n") and not _COMMENT.match(line)
    ]
    if not lines:
        raise InputError("it is empty.")
    sample = "\n".join(line.rstrip("\r\n") for _, line in lines[len(lines) // 2 :])
    try:
        separator = csv.Sniffer().sniff(sample, _SEPARATORS.strip(" ")).delimiter
    except csv.Error:
        separator = max(_SEPARATORS, key=lambda s: (s != " " and s in sample, s == " ", sample.count(s)))
    # A title has one cell. So `#rust,#go` is an edge, and `#edges` is not.
    filled = (at for at, line in lines if sum(map(bool, _record([line], separator)[0])) > 1)
    return _Start(None, next(filled, lines[0][0]), separator)
