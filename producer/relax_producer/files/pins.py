"""A table of pins."""

from collections.abc import Callable

from relax_core.errors import InputError, Message
from relax_core.model.arrays import NONE
from relax_core.model.input import known_labels, markers, node_roles
from relax_core.model.input.ids import IdColumn, read_ids
from relax_core.model.input.layout import Layout
from relax_producer.files.tables import read_frame

_HEADER = "Begin it with the line id,label."


def read_pins(name: str, layout: Layout, labelled: bool, say: Callable[[Message], None]) -> dict[str, str]:
    frame, remarks = read_frame(name, layout, node_roles.wanted(layout)), list[Message]()
    if not frame.named:
        frame.lacks("id", _HEADER)
    [frame] = node_roles.find_roles([frame], layout, None)
    found = read_ids([IdColumn(frame, frame.at["id"])], [], layout, remarks)
    ids = found.distinct.gather(found.nodes[0])
    if not labelled:
        return dict.fromkeys(ids, "")
    if "label" not in frame:
        frame.lacks("label", _HEADER)
    frame.chosen = True
    labels = known_labels.read_known([frame], layout, None, len(ids), remarks).labels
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
