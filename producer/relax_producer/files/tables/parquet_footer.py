"""How large a Parquet file is once decoded, from its footer. polars does not say, and pyarrow may not be installed.

The footer is in Thrift's compact protocol, and the numbers of its fields are those of parquet.thrift.
"""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

from relax_core.errors import InputError
from relax_core.task import limits

MAGIC = b"PAR1"
_DELTA_BYTE_ARRAY = 7
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)


class Size(NamedTuple):
    rows: int
    values: int  # each item of a list is one
    pages: int  # bytes after decompression
    text: int  # bytes of strings, with each repeated one counted. Older writers do not record it.
    prefixed: int  # column chunks that store only what a string adds to the one before it; `text` counts only that


def size_of(data: bytes) -> Size:
    if not (data.startswith(MAGIC) and data.endswith(MAGIC)):
        raise InputError("it cannot be read as Parquet: it is cut short, encrypted or of another format.")
    try:
        fields = _fields(io.BytesIO(data[-8 - int.from_bytes(data[-8:-4], "little") : -8]))
        schema = next(value for number, value in fields if number == 2)
        fixed_lengths = [element.get(2, 0) for element in schema[1:] if not element.get(5)]
        limits.check_width(len(fixed_lengths))
        groups = dict(fields)[4]
        values = pages = text = prefixed = 0
        for group in groups:
            for length, chunk in zip(fixed_lengths, group[1], strict=True):
                count, unpacked, statistics = chunk[3][5], chunk[3][6], chunk[3].get(16, {})
                values, pages = values + count, pages + unpacked
                text += statistics.get(1, 0) + (count * length if length > limits.CELL_BYTES else 0)
                prefixed += _DELTA_BYTE_ARRAY in chunk[3][2]
        return Size(sum(group[3] for group in groups), values, pages, text, prefixed)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError, StopIteration) as error:
        raise InputError("it cannot be read as Parquet: its footer is damaged.", "Write it again.") from error


def _fields(stream: io.BytesIO) -> Iterator[tuple[int, Any]]:
    number = 0
    while header := stream.read(1)[0]:
        number = number + (header >> 4) if header >> 4 else _value(stream, _I16)
        yield number, header & 15 == _TRUE if header & 15 in (_TRUE, _FALSE) else _value(stream, header & 15)


def _value(stream: io.BytesIO, kind: int) -> Any:
    if kind in (_I16, _I32, _I64):
        zigzag = _varint(stream)
        return zigzag >> 1 ^ -(zigzag & 1)
    if kind == _STRUCT:
        return dict(_fields(stream))
    if kind in (_LIST, _SET):
        length, kind = divmod(stream.read(1)[0], 16)
        return [_value(stream, kind) for _ in range(_varint(stream) if length == 15 else length)]
    if kind == _BINARY:
        return stream.read(_varint(stream))
    return stream.read({_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind])[0]  # None of these is needed.


def _varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        value |= (byte & 127) << shift
        if byte < 128:
            return value
    raise ValueError("a number is too long")
