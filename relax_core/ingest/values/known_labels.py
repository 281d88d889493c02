"""Known labels, from the frames of nodes."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from relax_core.errors import InputError, Message
from relax_core.ingest.frames import markers, names
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.headers import Role
from relax_core.ingest.frames.interning import Categories, joined
from relax_core.ingest.frames.layout import Layout
from relax_core.task import arrays
from relax_core.task.arrays import NONE

_POINT_ZERO = r"(?<=\d)\.0+$"


class LabelColumn(NamedTuple):
    labels: Categories  # for the rows of all the frames, one frame after another
    by_frame: list[Categories | None]


def read_known(
    frames: Sequence[Frame], layout: Layout, listed: Sequence[str] | None, nodes: int, remarks: list[Message]
) -> LabelColumn:
    """A frame whose labels are display names loses that role, if another frame has real ones."""
    found = [labels_in(frame, layout, listed, remarks) if "label" in frame else None for frame in frames]
    display = {k: label for k, label in enumerate(found) if label and not frames[k].chosen and _are_names(label, nodes)}
    display = {k: label for k, label in display.items() if not set(label.names) <= set(listed or ())}
    real = any(label and label.names for k, label in enumerate(found) if k not in display)
    for k, shown in display.items():
        if real:
            found[k] = None
            del frames[k].at["label"]
        elif listed is None and not layout.label_column:
            raise InputError(
                f"{frames[k].name}: {frames[k].headers[frames[k].at['label']]!r} differs on nearly every node "
                f"({', '.join(sorted(shown.names)[:3]):.100}, ...), so it looks like display names.",
                "If these are the known labels, list them all with {labels}, or name this column or attribute with "
                "{label_column}. If another one holds them, name that.",
            )

    known = LabelColumn(joined(found, [len(frame) for frame in frames]), found)
    spelt: dict[str, str] = {}
    alike = "Spell them alike, or list both with {labels}. If they are one number, pass {ids:numbers}."
    for name in dict.fromkeys(name for label in found if label for name in label.names):
        if listed is None and (other := spelt.setdefault(folded(name), name)) != name:
            refuse(frames, known, name, f"and elsewhere {other!r}.", alike)
        if listed is not None and name not in listed:
            fix = "If it means 'not known', pass {unknown}." if markers.is_doubtful(name) else "Correct it, or add it."
            refuse(frames, known, name, f"which is not one of the labels {', '.join(listed):.200}.", fix)
    return known


def folded(label: str) -> str:
    """The same for two labels that are probably one."""
    return re.sub(_POINT_ZERO, "", unicodedata.normalize("NFKC", label).casefold()).removesuffix(".")


def refuse(frames: Sequence[Frame], known: LabelColumn, name: str, fault: str, fix: str) -> None:
    """Raise for the first row that has this label."""
    for frame, label in zip(frames, known.by_frame, strict=True):
        if label and name in label.names:
            frame.refuse(label.codes == label.names.index(name), frame.at["label"], fault, fix, unknown=name)


def labels_in(frame: Frame, layout: Layout, listed: Sequence[str] | None, remarks: list[Message]) -> Categories:
    label = names.categories(frame, frame.at["label"], layout, allowed=listed or ())
    if layout.ids == "numbers":
        label = joined([label._replace(names=[re.sub(_POINT_ZERO, "", name) for name in label.names])], [len(frame)])
    if (at := frame.with_roles([Role("known")], layout).at.get("known")) is None:
        return label
    flag = names.text(frame, at).str.strip_chars().str.to_lowercase()
    if not len(said := set(flag.drop_nulls())) or not said <= {"true", "false"}:
        return label
    # This product's own output, whose other labels are guesses.
    frame.at["known"] = at
    remarks.append(Message(f"{frame.name}: only the labels of rows whose 'known' is true are taken as known."))
    codes = np.where((flag == "true").fill_null(False).to_numpy(), label.codes, NONE)
    used = [label.names[code] for code in arrays.distinct(codes[codes != NONE])]
    return Categories(used, arrays.translate(codes, arrays.positions(label.names, used)))


def _are_names(label: Categories, nodes: int) -> bool:
    """Gephi and others call a node's display name its label."""
    labelled = int(np.count_nonzero(label.codes != NONE))
    return len(label.names) > 0.9 * labelled and (labelled >= 20 or labelled >= max(0.8 * nodes, 4))
