"""Holds an xlsx sheet to the limits before it is read.

The reader makes a cell for each place in a sheet's range, and a copy of a shared string for each use of it.
"""

import itertools
import re
from functools import cached_property

from relax_core.errors import InputError
from relax_core.task import limits
from relax_producer.files.access.sources import too_large

_OPEN = rb"<(?:[\w.-]++:)?+"
_STRING = re.compile(_OPEN + rb"si[\s>/]")
_ROW_OR_CELL = re.compile(_OPEN + rb"(row|c)(?=[\s>/])([^<>]*+)>(?:\s*+" + _OPEN + rb"(v|is|f)\b[^<>]*+>\s*+(\d*))?")
_PLACE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{0,9})(\d{1,20})""")
_PLAIN_CELL = re.compile(rb'<c r="[A-Z]{1,3}(\d)(\d{0,6})"')
_SHARED = re.compile(rb"""\st\s*=\s*["']s["']""")
_CELL_BYTES = 48  # beside those of the table


class SharedStrings:
    """Their sizes in bytes, with any markup inside them."""

    def __init__(self, part: bytes) -> None:
        self._part = part
        self.at_most = max(map(len, part.split(b"<si>")))

    @cached_property
    def sizes(self) -> list[int]:
        starts = [*(found.start() for found in _STRING.finditer(self._part)), len(self._part)]
        return [end - start - len("<si><t></t></si>") for start, end in itertools.pairwise(starts)]


def check_sheet(sheet: bytes, strings: SharedStrings) -> None:
    if _is_plainly_small(sheet, strings.at_most):
        return
    sizes, row, column, written, text = strings.sizes, 0, 0, 0, 0
    rows, first, last = 0, limits.COLUMN_CELLS, 0
    for found in _ROW_OR_CELL.finditer(sheet):
        tag, attributes, content, digits = found.groups()
        place = _PLACE.search(attributes)
        if tag == b"row":
            row, column = int(place[2]) if place else row + 1, 0
            continue
        column = _number(place[1]) if place else column + 1
        if content:  # A cell that has only a style is not in the range.
            rows, first, last = max(rows, int(place[2]) if place else row), min(first, column), max(last, column)
            written += 1
            if digits and _SHARED.search(attributes) and int(digits) < len(sizes):
                text += sizes[int(digits)]
        if text > limits.BYTES:
            raise too_large("the text in a sheet's cells", limits.BYTES)
    limits.check_text(text)
    columns = max(last - first + 1, 0)
    try:
        limits.check_table(rows, columns, lambda: written)
    except InputError as error:
        raise error.at(f"a sheet has cells as far as row {rows:,} and column {last:,}") from None
    limits.check_memory(3 * text + _CELL_BYTES * rows * columns)


def _is_plainly_small(sheet: bytes, longest: int) -> bool:
    """A bound that takes far less time than a walk over the cells."""
    last = _PLAIN_CELL.match(sheet, max(sheet.rfind(b'<c r="'), 0))
    if not last or re.search(rb":c[\s>/]", sheet):
        return False
    # The letters of each cell, if it is written as usual and its row is not far below the last one's.
    leading, more = int(last[1]), len(last[2])
    letters = re.findall(rb'<c(?: r="([A-Z]{1,3})[0-%d]?\d{0,%d}"|[\s>/])' % (leading, more), sheet)
    if b"" in (distinct := set(letters)):
        return False
    cells, rows, columns = len(letters), (leading + 1) * 10**more, max(map(_number, distinct))
    text = cells * longest
    within = (
        columns <= limits.COLUMNS and rows * columns <= max(limits.SPARSE_CELLS, 10 * cells) and text <= limits.BYTES
    )
    return within and limits.fits(3 * text + _CELL_BYTES * rows * columns)


def _number(letters: bytes) -> int:
    """Of a column: A is 1, and AA is 27."""
    number = 0
    for letter in letters.upper():
        number = 26 * number + letter - ord("@")
    return number
