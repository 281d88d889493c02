"""Splits delimited text into cells, and finds its separator and where its data begins."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.task import limits
from relax_producer.files.access.sources import count_lines
from relax_producer.files.output.formulas import unescaped

IsHeader = Callable[[Sequence[str]], bool]

HEAD_LINES = 60
_SEPARATORS = ",\t;| "
_PIECE = 2**18
MARK = r"\s*(#+|%+|//)"
_COMMENT = re.compile(rf"{MARK}(\s|$)")
_MARKED = re.compile(MARK)
_TAG = re.compile(rf"{MARK} *[^\W\d][\w-]*(:\s*|\s+|[,;|])")


class Grid(NamedTuple):
    headers: list[str] | None  # None if no row names the columns
    columns: list[pl.Series]  # the rows under the header, empty ones included
    first_line: int
    unit: str = "line"
    separator: str | None = None  # if there is one, the last column is one too many, to catch shifted rows
    comments: Sequence[str] = ()
    last_lines: Sequence[str] = ()  # as written, which shows whether separators follow a title
    typed: bool = False  # whether the format says where the table ends, and what its columns hold
    numeric: Sequence[int] = ()  # the columns of a workbook whose numbers have become text


class _Start(NamedTuple):
    headers: list[str] | None
    line: int  # where the data begins, from 0
    separator: str
    tag: str = ""  # what stands before the names, if the header is a comment


def read_delimited(data: bytes, is_header: IsHeader) -> Grid:
    """`data` is UTF-8."""
    _check_lines(data)
    csv.field_size_limit(limits.BYTES)
    head = list(itertools.islice(io.StringIO(data[: 2**22].decode(errors="ignore"), newline=""), HEAD_LINES))
    headers, first, separator, tag = _tagged_header(head, is_header) or _header(head, is_header) or _no_header(head)
    width = len(headers or _record(head[first:], separator)[0]) + 1
    lines = count_lines(data)
    limits.check_table(lines, width - 1, lambda: lines + data.count(separator.encode()))
    limits.check_memory(len(data) + lines * (limits.ROW_BYTES + limits.CELL_BYTES * width))
    if tag and not _COMMENT.match(tag):
        data = _without_comments(data, head[:first], tag)
    columns = _columns(data, head[:first], separator, width)
    if b"'" in data:
        columns = list(map(unescaped, columns))
    last_lines = [line.decode(errors="ignore").strip(' "') for line in data[-_PIECE:].splitlines()[-HEAD_LINES:]]
    return Grid(headers, columns, first + 1, "line", separator, head[: first - bool(headers)], last_lines)


def _check_lines(data: bytes) -> None:
    """polars panics on a huge line, before its cells can be measured."""
    most = limits.CELL_LENGTH
    for start in range(0, len(data) - most, most):
        if all(data.find(end, start, start + most + 1) < 0 for end in b"\n\r"):
            raise InputError(f"it has a line over the limit of {most:,} bytes. Shorten it, or check the file's format.")


def _without_comments(data: bytes, above: list[str], tag: str) -> bytes:
    """A file whose header is "#fields a b" has no space after its mark, so "#types" is a comment too. Lines stay."""
    start, header = len("".join(above).encode()), above[-1].strip().encode()

    def emptied(comment: re.Match[bytes]) -> bytes:
        if comment.start() < start:
            return comment[0]
        if comment[0].startswith(tag.encode()) and comment[0].strip() != header:
            line = data.count(b"\n", 0, comment.start()) + 1
            raise InputError(f"line {line} is a header with other columns. Save each table in a file of its own.")
        return b""

    return re.sub(rb"%c(?<=[\r\n].)[^\r\n]*" % header[0], emptied, data)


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
        spare = b"\n" if data.startswith(b"x") else b""  # polars takes "x^" and the like for the start of zlib data.
        return pl.read_csv(
            spare + data,
            has_header=False,
            skip_lines=len(above) + len(spare),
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


def _tagged_header(head: list[str], is_header: IsHeader) -> _Start | None:
    """A comment above the data that has a tag, and then a name for each column: "#fields a b" or "# Columns: a,b"."""
    filled = [(at, line) for at, line in enumerate(head) if line.strip()]
    above = list(itertools.takewhile(lambda numbered: _MARKED.match(numbered[1]), filled))
    rows = [line for _, line in filled if not _MARKED.match(line)]
    unusual = None
    for (at, line), separator in itertools.product(above, _SEPARATORS):
        if not (tag := _TAG.match(line)) or (separator == " " and "\t" in line):
            continue
        cells, colon, spaced = _record([line[tag.end() :]], separator)[0], ":" in tag[0], _COMMENT.match(line)
        if len(cells) < 2 or (rows and max(len(_record([row], separator)[0]) for row in rows) != len(cells)):
            continue
        # With no colon, the word may start a sentence, or the first name, as in "#user id,label".
        if not colon and (spaced if separator == " " else tag[2] == " " and is_header(_record([line], separator)[0])):
            continue
        if is_header(cells) and (rows or at):
            return _Start(cells, at + 1, separator, tag[0])
        # Names that no role has count only in a block of comments, and where they cannot be a sentence.
        plainly = not spaced and (separator != " " or colon) and len(above) > 2
        if plainly and rows and len(cells) > 2 and all(re.match(r"[^\W\d]", cell) for cell in cells):
            unusual = unusual or _Start(cells, at + 1, separator, tag[0])
    return unusual if unusual and not _header(head, is_header) else None


def _header(head: list[str], is_header: IsHeader) -> _Start | None:
    """The first line that names the columns, under a separator that the data has too."""
    for at, line in enumerate(head):
        lines = [_COMMENT.sub("", line, count=1) if _COMMENT.match(line) else line, *head[at + 1 :]]
        records = {separator: _record(lines, separator) for separator in _SEPARATORS}
        for separator in sorted(_SEPARATORS, key=lambda s: (s == " ", -len(records[s][0]))):
            cells, taken = records[separator]
            if len(cells) > 2 * limits.COLUMNS:
                continue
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
        # The sniffer takes the square of a long sample's length.
        separator = csv.Sniffer().sniff(sample if len(sample) < _PIECE else "", _SEPARATORS.strip(" ")).delimiter
    except csv.Error:
        separator = max(_SEPARATORS, key=lambda s: (s != " " and s in sample, s == " ", sample.count(s)))
    records = {at: _record([line], separator)[0] for at, line in lines}
    shortest = min((len(records[at]) for at, line in lines if not _MARKED.match(line)), default=0)
    # A title has one cell, and a count is shorter than the rows. So `#rust,#go` is an edge, and `#edges` is not.
    counts = {at for at, cells in records.items() if len(cells) < shortest and cells[-1].isdecimal()}
    filled = (at for at, cells in records.items() if sum(map(bool, cells)) > 1 and at not in counts)
    return _Start(None, next(filled, lines[0][0]), separator)
