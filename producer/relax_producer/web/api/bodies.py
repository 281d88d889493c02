"""A request's body as the readers of files take it: a stream of JSON, or uploaded files."""

import io
import re
import uuid
from typing import Any, NamedTuple

import anyio
from starlette.datastructures import FormData, UploadFile
from starlette.requests import ClientDisconnect

from relax_core.errors import InputError
from relax_producer.files.access.sources import Nameless, stem
from relax_producer.files.reading import same_name
from relax_producer.web.common.caller import Caller

_EXTENSION = re.compile(r"(\.[A-Za-z0-9]{1,10})?(\.gz)?\Z", re.IGNORECASE)


class Body(io.RawIOBase):
    """Read from a thread, as it arrives. While nobody reads, the server takes no more, which holds the sender back."""

    def __init__(self, caller: Caller) -> None:
        self._caller, self._unread, self._is_last = caller, memoryview(b""), False

    async def fetch(self) -> None:
        """The next piece. Most bodies have only one, and then no thread has to call back."""
        self._caller.check_server()
        if (message := await self._caller.receive())["type"] == "http.disconnect":
            raise ClientDisconnect
        self._unread, self._is_last = memoryview(message.get("body", b"")), not message.get("more_body")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (self._unread or self._is_last):
            anyio.from_thread.run(self.fetch)
        count = min(len(buffer), len(self._unread))
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count


class Uploads(NamedTuple):
    graphs: list[str]  # or tables of rows
    nodes: list[str]
    tables: dict[str, str]  # the related tables of rows, by name
    names: dict[str, str]  # what the sender called each

    def as_sent(self, text: str) -> str:
        for path, name in self.names.items():
            text = text.replace(path, name)
        return text


def uploads_of(form: FormData) -> Uploads:
    """They are read where the form's parser put them, in files with no name, which not even a kill leaves behind."""
    found = Uploads([], [], {}, {})
    for field, upload in form.multi_items():
        # As text, `rows` is the option.
        if field != "rows" and isinstance(upload, UploadFile) != (field in ("edges", "nodes", "table")):
            cause = f"the field {field!r:.60} must {'not ' * isinstance(upload, UploadFile)}be a file."
            fix = (
                "Upload edges and nodes, as with curl -F edges=@log.csv -F nodes=@cases.csv; or rows, table and nodes."
            )
            raise InputError(f"{cause} {fix}")
        if isinstance(upload, UploadFile):
            name = (upload.filename or field)[-200:]
            # Of the name that a sender gives, only the extension reaches a path.
            file = Nameless(f"{uuid.uuid4().hex}{next(_EXTENSION.finditer(name))[0]}")
            file.descriptor = upload.file.fileno()
            upload.file.flush()
            if field != "table":
                (found.nodes if field == "nodes" else found.graphs).append(file)
            elif found.tables.setdefault(stem(name), file) is not file:
                raise same_name(stem(name))
            found.names[file] = name
    if not found.graphs:
        raise InputError("there is no file called edges or rows. Upload one, as with curl -F edges=@log.csv.")
    return found
