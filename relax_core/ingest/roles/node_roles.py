"""Finds which columns of the frames of nodes are their ids, known labels and priors."""

import dataclasses
import re
from collections.abc import Collection, Sequence

from relax_core.errors import InputError
from relax_core.ingest.frames import names
from relax_core.ingest.frames.cells import is_plain, tidy
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.headers import USUAL, Role, plain
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.roles import edge_roles, trained_roles
from relax_core.task.raw import Doubt

NAME_THEM = "Name the columns with {id_column} and {label_column}, by header or by number."
NAME_THE_LABEL = "Name the column of known labels with {label_column}."
# These head an attribute as often as the known labels.
_PERHAPS_LABELS = ("class", "category")
_MOST_LABELS = 50
_PRIOR = re.compile(r"(?i)p(?:_|[ .:-]+)(.+)|p\((.+)\)")


def wanted(layout: Layout) -> list[Role]:
    """The columns of a link may hold the ids here too."""
    linked = [name for link in edge_roles.links(layout) for end in link for name in end if not name.isdecimal()]
    roles = [
        Role("id", layout.id_column, True, [*linked, *USUAL["id"]]),
        Role("label", layout.label_column),
        Role("kind", layout.kind_column, usual=()),
        Role("known from", layout.known_from_column, usual=["knownfrom"]),
        Role("task", usual=[layout.task_column or ""]),
    ]
    return trained_roles.preferring(roles, layout)


def find_roles(
    frames: Sequence[Frame], layout: Layout, labels: Sequence[str] | None, defer: bool = False
) -> list[Frame]:
    """With `defer`, a doubt about the known labels is not refused yet, since a model may know them for a column."""
    found = [_with_roles(frame, layout, len(frames) == 1) for frame in frames]
    for role in wanted(layout):
        if role.given and frames and not any(frame.called([role.given]) for frame in frames):
            frames[-1].lacks(role.given)
    if not layout.label_column and not any("label" in frame for frame in found):
        for frame in found:
            _perhaps_label(frame, layout, labels, defer)
    return found


def kind_of(frame: Frame, layout: Layout) -> str | None:
    """The kind of node whose name heads the ids."""
    if not (frame.named and layout.link):
        return None
    headed = {
        end.kind: at
        for link in edge_roles.links(layout)
        for end in link
        for name in end
        if (at := Role("", name).find(frame.headers)) is not None
    }
    if len(headed) > 1 and not frame.called([layout.id_column or ""]):
        raise InputError(f"{frame.name}: it names several kinds of node.", "Say whose rows these are with {id_column}.")
    return next((kind for kind, at in headed.items() if at == frame.at["id"]), None)


def _with_roles(frame: Frame, layout: Layout, alone: bool) -> Frame:
    id_role, label, *others = wanted(layout)
    # Of several tables, some may have the usual name for the id.
    roles = [id_role, id_role._replace(given=None), *others, *([label] if frame.labelled else [])]
    frame = frame.with_roles(roles, layout)
    if not frame.named:
        missing = [role for role in ("id", "label") if role not in frame]
        if len(frame.columns) > 2:
            # A table of features, unless it is the one with the known labels and nobody has said where they are.
            if "id" in missing or (missing and alone):
                frame.lacks(missing[0], NAME_THEM)
            missing = []
        frame.at |= zip(missing, frame.spare(), strict=False)
    if "id" not in frame and plain(frame.headers[0]) in ("", "unnamed0") and _index_holds_ids(frame):
        frame.at["id"] = 0
    if "id" not in frame:
        frame.lacks("id", NAME_THEM)
    return frame


def _index_holds_ids(frame: Frame) -> bool:
    """Row numbers are the ids only if no other column could be."""
    if not names.text(frame, 0).str.contains(r"^\d+$").all():
        return True
    others = (names.text(frame, at) for at in frame.spare()[1:] if is_plain(frame.columns[at]))
    return not any(text.n_unique() == len(frame) and not text.str.contains(r"\d\.\d").any() for text in others)


def _perhaps_label(frame: Frame, layout: Layout, labels: Sequence[str] | None, defer: bool) -> None:
    if frame.keyed or not frame.labelled:
        return
    if (at := frame.with_roles([Role("label", usual=_PERHAPS_LABELS)], layout).at.get("label")) is None:
        return
    frame.at["label"], frame.label_is_guessed = at, True
    if labels and set(names.categories(frame, at, layout).names) <= set(labels):
        return
    settled = frame.called([*layout.ignore, *layout.use])
    for other in frame.spare():
        if other not in settled and _could_be_labels(frame, other):
            these = f"{frame.headers[at]!r} or {frame.headers[other]!r}"
            error = InputError(f"{frame.name}: the known labels could be in {these}.", NAME_THE_LABEL)
            if not defer:
                raise error
            del frame.at["label"]
            frame.doubts = [Doubt("node", frame.headers[at], error.message, about_role=True)]
            return


def _could_be_labels(frame: Frame, at: int) -> bool:
    if not is_plain(frame.columns[at]) or _PRIOR.fullmatch(frame.headers[at]):
        return False
    values = names.text(frame, at).drop_nulls()
    return 0 < values.n_unique() <= min(max(len(values) / 2, 2), _MOST_LABELS)


def with_priors(frame: Frame, layout: Layout, mentioned: Collection[str], closed: bool, defer: bool = False) -> Frame:
    """With each column p_LABEL as a prior. `closed`: the user listed the labels, so there are no others."""
    spelling = {plain(name): name for name in mentioned} | {name: name for name in mentioned}
    spelling = {name.casefold(): name for name in mentioned} | spelling
    reserved, found = frame.called([*layout.ignore, *layout.use]), {}
    for at in frame.spare():
        if at not in reserved and (match := _PRIOR.fullmatch(frame.headers[at])):
            name = tidy(match[1] or match[2])
            found[at] = spelling.get(name) or spelling.get(name.casefold()) or spelling.get(plain(name) or name, name)
    if not found:
        return frame
    if not any(name in mentioned for name in found.values()) and (mentioned or len(found) < 2):
        # "P value" is a column like any other, and p_value might be.
        found = {at: name for at, name in found.items() if frame.headers[at][1] == "_"}
    priors, doubts = dict(frame.priors), list(frame.doubts)
    for at, name in found.items():
        if name not in mentioned and mentioned and (closed or not set(found.values()) & set(mentioned)):
            error = InputError(
                f"{frame.name}: {frame.headers[at]} looks like a prior, but {name!r} is not one of the labels.",
                "If it is a prior, list all the labels with {labels}. If not, pass {use} or {ignore}.",
                use=frame.headers[at],
            )
            if not defer:
                raise error
            doubts.append(Doubt("node", frame.headers[at], error.message, about_role=True))
        elif priors.setdefault(name, at) != at:
            raise InputError(f"{frame.name}: two columns hold the prior of {name!r}. Keep one.")
    return dataclasses.replace(frame, priors=priors, guessed_priors=priors.keys() - frame.priors.keys(), doubts=doubts)
