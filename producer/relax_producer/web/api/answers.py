"""Answers that may be large. They are written whole before they are sent, so an error is never half a file."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated, Any, Literal
from urllib.parse import quote

import polars as pl
from fastapi import Depends, HTTPException, Query, Request
from fastapi.responses import Response, StreamingResponse

from relax_core.task.result import ResultArrays
from relax_producer.files.output.writing import with_task, write_table
from relax_producer.web.api.negotiation import preferred
from relax_producer.web.common.errors import headers_of

JSON = "application/json"
FormatName = Literal["json", "csv", "tsv", "xlsx", "parquet"]
_TYPES: dict[FormatName, str] = {
    "json": JSON,
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "parquet": "application/vnd.apache.parquet",
}
AS_TABLE: dict[int | str, dict[str, Any]] = {200: {"content": {kind: {} for kind in _TYPES.values() if kind != JSON}}}
_IN_MEMORY = 2**20


async def _format(
    request: Request, format: Annotated[FormatName | None, Query(description="By default from Accept, or JSON.")] = None
) -> FormatName:
    if format:
        return format
    names = {kind: name for name, kind in _TYPES.items()}
    if not (kind := preferred(",".join(request.headers.getlist("accept")), list(names))):
        raise HTTPException(406, f"Accept rules out every format. There are: {', '.join(names)}.")
    return names[kind]


Format = Annotated[FormatName, Depends(_format)]


def spooled(write: Callable[[IO[bytes]], int | None], kind: str, headers: dict[str, str] | None = None) -> Response:
    """`write` may return a status."""
    spool = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115  It is closed once it has been sent.
    status, size = write(spool) or 200, spool.seek(0, 2)
    spool.seek(0)

    def pieces() -> Iterator[bytes]:
        with spool:
            yield from iter(lambda: spool.read(_IN_MEMORY), b"")

    headers = {**(headers or {}), **headers_of(status), "Content-Length": str(size)}
    if size <= _IN_MEMORY:
        return Response(b"".join(pieces()), status, headers, kind)
    return StreamingResponse(pieces(), status, headers, kind)


def table(frame: pl.DataFrame, format: FormatName, name: str) -> Response:
    if format == "json":
        return spooled(lambda stream: frame.write_json(stream), JSON)  # type: ignore[call-overload]
    # curl -OJ reads only the plain name, which must be ASCII.
    names = name, unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    full, plain = (re.sub(r"[^\w.]+", "-", each)[:100].strip(".-") or "labels" for each in names)
    disposition = f"attachment; filename=\"{plain}.{format}\"; filename*=UTF-8''{quote(full)}.{format}"
    headers = {"Content-Disposition": disposition}
    return spooled(lambda stream: write_table(frame, f".{format}", stream), _TYPES[format], headers)


def result(found: ResultArrays, format: FormatName) -> Response:
    if format == "json":
        return spooled(lambda stream: stream.writelines(piece.encode() for piece in found.json()), JSON)
    return table(with_task(found), format, found.summary.id)
