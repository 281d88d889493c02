"""Kernels on sorted rows, and on pages of them.

A page holds rows of one kind. It starts with each column's least value (8 bytes each), its width in bytes (1 each)
and the number of rows (2). Each row then has each column less that least value, so any row can be read in place.
A range is two bounds on a row's first three columns: the lower is inside it, and the upper is not.
"""

import numpy as np

from relax_core.compiled import inlined, kernel, light_kernel, load_word, store_word
from relax_core.task.arrays import Array

KIND, KEY, A, B, C, COUNT = range(6)
COLUMNS, BOUND = 6, 3
LOWEST, HIGHEST = -(2**63), 2**63 - 1
PAGE_ROWS = 256
_WIDTHS = 8 * COLUMNS
_HEADER = _WIDTHS + 8
_PADDING = 8  # Values are read and written as whole words.


@kernel
def encode(rows: Array, last: bool) -> tuple[Array, Array, Array, int]:
    """The pages' bytes, where each starts, their first bounds, and the rows used.

    Unless these are the `last` rows, a page that they would not fill is left for the next.
    """
    firsts, pages, used = np.empty(len(rows) + 1, np.int64), 0, 0
    while used < len(rows):
        end = used + 1
        while end < len(rows) and end - used < PAGE_ROWS and rows[end, KIND] == rows[used, KIND]:
            end += 1
        if end == len(rows) and not last:
            break
        firsts[pages], pages, used = used, pages + 1, end
    firsts[pages] = used

    data = np.zeros(used * 8 * COLUMNS + pages * (_HEADER + _PADDING), np.uint8)
    starts, fences = np.zeros(pages + 1, np.int64), np.empty((pages, BOUND), np.int64)
    for page in range(pages):
        start, first, end = starts[page], firsts[page], firsts[page + 1]
        layout = (end - first) << 48
        for column in range(COLUMNS):
            least = most = rows[first, column]
            for row in range(first, end):
                least, most = min(least, rows[row, column]), max(most, rows[row, column])
            width = 0
            while width < 8 and (most - least) >> (8 * width):
                width += 1
            store_word(data, start + 8 * column, least)
            layout |= width << (8 * column)
        store_word(data, start + _WIDTHS, layout)
        at = start + _HEADER
        for row in range(first, end):
            for column in range(COLUMNS):
                store_word(data, at, rows[row, column] - load_word(data, start + 8 * column))
                at += _width(layout, column)
        starts[page + 1] = at + _PADDING
        for column in range(BOUND):
            fences[page, column] = rows[first, column]
    return data[: starts[pages]], starts, fences, used


@light_kernel
def is_whole(data: Array, starts: Array) -> bool:
    """Whether each page is as long as it says. The other kernels would read past the end of one that is not."""
    for page in range(len(starts) - 1):
        start, end = starts[page], starts[page + 1]
        if start < 0 or end > len(data) or end - start < _HEADER:
            return False
        layout = load_word(data, start + _WIDTHS)
        if not 0 < layout >> 48 <= PAGE_ROWS or end - start != _HEADER + (layout >> 48) * _stride(layout) + _PADDING:
            return False
    return True


@light_kernel
def missing(starts: Array, fences: Array, bounds: Array, most: int) -> Array:
    """The pages that `extract` would read and that are not in hand, which their start of -1 says."""
    pages, count, low, seen = np.empty(len(fences), np.int64), 0, 0, 0
    for k in range(0, len(bounds) if len(fences) else 0, 2):
        low = _first_not_below(fences, low, bounds, k)
        high = max(min(_first_not_below(fences, low, bounds, k + 1), low + most // PAGE_ROWS + 1), 1)
        for page in range(max(low - 1, seen), high):
            pages[count] = page
            count += starts[page] < 0
        seen = max(seen, high)
    return pages[:count]


@light_kernel
def extract(data: Array, starts: Array, fences: Array, bounds: Array, most: int) -> Array:
    """The first `most` rows of each range. The ranges are sorted, and do not overlap.

    A range that has more is narrowed to those, in place, since no other segment's later rows can be among the first.
    """
    spans, found, total = np.empty((len(bounds) // 2, 4), np.int64), 0, 0
    page = row = 0
    for k in range(0, len(bounds) if len(fences) else 0, 2):
        page, row = _seek(data, starts, fences, page, row, bounds, k)
        spans[found, 0], spans[found, 1], count = page, row, 0
        while count < most:
            first = row
            if page + 1 == len(fences) or _compare(fences, page + 1, bounds, k + 1, BOUND) >= 0:
                page, row = _seek(data, starts, fences, page, row, bounds, k + 1)
                count += row - first
                break
            row = load_word(data, starts[page] + _WIDTHS) >> 48
            count += row - first
            if count < most:
                page, row = page + 1, 0
        if count:
            spans[found, 2], spans[found, 3] = min(count, most), k + 1
            found, total = found + 1, total + min(count, most)

    rows, made = np.empty((total, COLUMNS), np.int64), 0
    flat = rows.reshape(-1)
    for span in range(found):
        page, row, end = spans[span, 0], spans[span, 1], made + spans[span, 2]
        while made < end:
            start = starts[page]
            layout = load_word(data, start + _WIDTHS)
            stride, count = _stride(layout), min((layout >> 48) - row, end - made)
            at = start + _HEADER + row * stride
            for column in range(COLUMNS):
                least, mask = load_word(data, start + 8 * column), _mask(layout, column)
                for k in range(count):
                    store_word(flat, (made + k) * COLUMNS + column, least + (load_word(data, at + k * stride) & mask))
                at += _width(layout, column)
            page, row, made = page + 1, 0, made + count
        if spans[span, 2] == most and rows[made - 1, A] < HIGHEST:
            upper = spans[span, 3]
            bounds[upper, KIND], bounds[upper, KEY] = rows[made - 1, KIND], rows[made - 1, KEY]
            bounds[upper, A] = rows[made - 1, A] + 1
    return rows


@light_kernel
def merge(one: Array, other: Array) -> Array:
    """The sum of two lists of sorted, distinct rows. A row whose count comes to 0 stays."""
    rows = np.empty((len(one) + len(other), COLUMNS), np.int64)
    left, right, flat = one.reshape(-1), other.reshape(-1), rows.reshape(-1)
    i = j = made = 0
    while i < len(left) or j < len(right):
        order = -1 if j == len(right) else 1 if i == len(left) else 0
        for column in range(0 if order else COUNT):
            mine, theirs = load_word(left, i + column), load_word(right, j + column)
            if mine != theirs:
                order = -1 if mine < theirs else 1
                break
        if order > 0:
            _copy(right, j, flat, made)
        else:
            _copy(left, i, flat, made)
        if order == 0:
            store_word(flat, made + COUNT, load_word(left, i + COUNT) + load_word(right, j + COUNT))
        i, j, made = i + COLUMNS * (order <= 0), j + COLUMNS * (order >= 0), made + COLUMNS
    return rows[: made // COLUMNS]


@light_kernel
def keep_leading(rows: Array, bounds: Array, taken: int, most: int) -> int:
    """Moves to the front each range's first `most` rows whose count is not 0, and returns how many there are.

    The rows are the sum of at most `taken` from each segment, so only a range's first `taken` have their whole
    counts. Returns -1 if those are too few.
    """
    flat, at, made = rows.reshape(-1), 0, 0
    for k in range(1, len(bounds), 2):
        seen = kept = 0
        while at < len(rows) and _compare(rows, at, bounds, k, BOUND) < 0:
            if rows[at, COUNT] and seen < taken and kept < most:
                if made < at:
                    _copy(flat, at * COLUMNS, flat, made * COLUMNS)
                made, kept = made + 1, kept + 1
            at, seen = at + 1, seen + 1
        if seen >= taken and kept < most:
            return -1
    return made


@inlined
def _copy(source: Array, at: int, target: Array, to: int) -> None:
    for column in range(COLUMNS):
        store_word(target, to + column, load_word(source, at + column))


@inlined
def _width(layout: int, column: int) -> int:
    return layout >> (8 * column) & 15


@inlined
def _stride(layout: int) -> int:
    total = 0
    for column in range(COLUMNS):
        total += _width(layout, column)
    return total


@inlined
def _mask(layout: int, column: int) -> int:
    half = 4 * min(_width(layout, column), 8)  # One shift by 64 would be no shift at all.
    return ~(-1 << half << half)


@inlined
def _compare(one: Array, i: int, other: Array, j: int, columns: int) -> int:
    for column in range(columns):
        if one[i, column] != other[j, column]:
            return -1 if one[i, column] < other[j, column] else 1
    return 0


@inlined
def _first_not_below(fences: Array, low: int, bounds: Array, k: int) -> int:
    high = len(fences)
    if low == high or _compare(fences, low, bounds, k, BOUND) >= 0:
        return low
    while low < high:
        middle = (low + high) // 2
        if _compare(fences, middle, bounds, k, BOUND) < 0:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _is_below(data: Array, start: int, at: int, layout: int, bounds: Array, k: int) -> bool:
    for column in range(BOUND):
        value = load_word(data, start + 8 * column) + (load_word(data, at) & _mask(layout, column))
        if value != bounds[k, column]:
            return bool(value < bounds[k, column])
        at += _width(layout, column)
    return False


@inlined
def _seek(data: Array, starts: Array, fences: Array, page: int, low: int, bounds: Array, k: int) -> tuple[int, int]:
    """The page and row of the first row that is not below a bound, from a given place on."""
    later = _first_not_below(fences, page + 1, bounds, k) - 1
    if later > page:
        page, low = later, 0
    start = starts[page]
    layout = load_word(data, start + _WIDTHS)
    high, stride, middle = layout >> 48, _stride(layout), low  # The answer is often the place itself.
    while low < high:
        if _is_below(data, start, start + _HEADER + middle * stride, layout, bounds, k):
            low = middle + 1
        else:
            high = middle
        middle = (low + high) // 2
    return page, low
