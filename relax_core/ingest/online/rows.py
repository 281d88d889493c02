"""Reads a task of a few timed rows in JSON, by the schema of a model."""

from collections.abc import Mapping
from typing import Any

from relax_core.ingest.attributes import read_task
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.normalise import normalise
from relax_core.ingest.online import bodies
from relax_core.ingest.online.converting import plain_of
from relax_core.ingest.rows.schema import RowSchema
from relax_core.task.plain import PlainTask

_MOST_BYTES_AT_ONCE = 2**13


class RowReader:
    def __init__(self, schema: RowSchema) -> None:
        self._layout = Layout(schema=schema)

    def read(self, kb: str, body: bytes | Mapping[str, Any], at_once: bool = False) -> PlainTask | None:
        if isinstance(body, bytes):
            if at_once and len(body) > _MOST_BYTES_AT_ONCE:
                return None
            bodies.quickly(body)
            body = bodies.exactly(body)
        frames, header = read_task(body, {"kb": kb, "options": {"score": True}}, of_rows=True)
        return plain_of(normalise(frames, (), self._layout, header).only())
