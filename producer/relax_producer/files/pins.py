"""A table of pins."""

import re
from collections.abc import Callable

from relax_core.errors import InputError, Message
from relax_core.ingest.frames import markers
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.ids.numbering import IdColumn, read_ids
from relax_core.ingest.roles import node_roles
from relax_core.ingest.values import known_labels
from relax_core.task.arrays import NONE
from relax_producer.files.tables.formats import read_frame

_HEADER = "Begin it with the line id,label."
_CORRECT_IT = "Correct the file: one table, headed id,label, with each id spelt in one way."
_OPTIONS = {"unknown", "encoding"}


def read_pins(name: str, layout: Layout, labelled: bool, say: Callable[[Message], None]) -> dict[str, str]:
    try:
        return _read(name, layout, labelled, say)
    except InputError as error:
        # The rules are those of a node table, whose advice may name options that pinning lacks.
        cause, fix, values = error.message
        kept = [part for part in re.split(r"(?<=\.) ", fix) if set(Message("", part).options) <= _OPTIONS]
        error.message = Message(cause, " ".join(kept) if kept else _CORRECT_IT, values)
        raise


def _read(name: str, layout: Layout, labelled: bool, say: Callable[[Message], None]) -> dict[str, str]:
    frame = read_frame(name, layout, node_roles.wanted(layout))
    remarks = list(frame.remarks)
    if not frame.named:
        frame.lacks("id", _HEADER)
    [frame] = node_roles.find_roles([frame], layout, None)
    found = read_ids([IdColumn(frame, frame.at["id"])], [], layout, remarks)
    ids = found.distinct.gather(found.nodes[0])
    if not labelled:
        return dict.fromkeys(ids, "")
    if "label" not in frame:
        frame.lacks("label", _HEADER)
    labels = known_labels.labels_in(frame, layout, None, remarks)  # The knowledge base says which are new.
    for label in markers.unsettled(list(filter(markers.is_doubtful, labels.names)), labels.names):
        remarks.append(
            Message(
                f"{frame.name}: {label!r} is taken as a label.", "If it is none, pass {unknown}.", {"unknown": label}
            )
        )
    for remark in remarks:
        say(remark)
    pins: dict[str, str] = {}
    for row, (node, code) in enumerate(zip(ids, labels.codes.tolist(), strict=True)):
        if code != NONE and pins.setdefault(node, label := labels.names[code]) != label:
            raise InputError(f"{frame.place(row)}: {node!r} is listed twice with different labels. Keep one.")
    return pins
