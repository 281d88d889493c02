"""Finds which columns of the rows, the related tables and the tables of labels have a role."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from relax_core.errors import InputError
from relax_core.ingest.frames import names
from relax_core.ingest.frames.cells import is_plain
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.headers import USUAL, Role, plain
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.roles.node_roles import NAME_THE_LABEL, NAME_THEM
from relax_core.ingest.rows.heading import headed
from relax_core.ingest.values.column_types import holds_codes
from relax_core.ingest.values.reading import listed

LINK = "link"
# A column has these roles by its header alone.
BY_HEADER = ("id", "rowid", "label", "knownlabel", "labels", "knownfrom", "blocked")
_IDS = ("id", "rowid")
_SAMPLE, _MOST_SUGGESTED = 100_000, 6
# A column with fewer values than this is a category, unless its header says that it holds codes.
_FEWEST_ENTITIES = 20


class LinkColumn(NamedTuple):
    column: str
    kind: str


class Table(NamedTuple):
    """The rows themselves, whose name is empty, or a related table."""

    name: str
    frame: Frame
    links: tuple[LinkColumn, ...]  # sorted. A later input may lack some

    def position(self, link: LinkColumn) -> int | None:
        return self.frame.at.get(_role(link))


def links_of(layout: Layout) -> list[LinkColumn]:
    found = dict[str, LinkColumn]()
    for given in layout.link:
        column, equals, kind = (part.strip() for part in (given.rpartition("=") if "=" in given else (given, "", "")))
        link = LinkColumn(column, kind if equals else column)
        if not all(link) or ":" in link.kind:
            raise InputError(
                f"the link {given!r:.80} is not COLUMN or COLUMN=KIND, with no colon in the kind.",
                "With {rows}, give each column a link of its own, as in {link:card} or {link:payer=user}.",
            )
        if found.setdefault(plain(column) or column, link).kind != link.kind:
            raise InputError(f"the column {column!r} is linked twice, as different kinds.", "Keep one {link} for it.")
    return list(found.values())


def wanted(layout: Layout) -> list[Role]:
    """What tells the header of any of these tables from the lines above it."""
    given = (layout.id_column, layout.time_column, layout.label_column)
    any_of = [*filter(None, given), *(name for link in links_of(layout) for name in link), *_IDS, "node", "label"]
    usual = [] if layout.no_header else [name for name in any_of if not name.isdecimal()]
    return [Role("any", needed=True, usual=usual)]


def by_header(links: Sequence[LinkColumn], rows: Frame) -> list[LinkColumn]:
    """A column's number is one of the rows', and means nothing in another table."""

    def header(name: str) -> str:
        return next((rows.headers[at] for at in rows.called([name])), name) if name.isdecimal() else name

    return [LinkColumn(header(name), header(kind) if kind == name else kind) for name, kind in links]


def of_rows(frame: Frame, layout: Layout, links: Sequence[LinkColumn], labels_come_by_id: bool) -> Table:
    """With those of the links that it has."""
    frame = headed(frame)
    links = by_header(links, frame)
    roles = [Role("id", layout.id_column, usual=_IDS), Role("time", layout.time_column, usual=())]
    roles += [roles[0]._replace(given=None)] if layout.schema else []
    label, *others = _label_roles(layout)
    if labels_come_by_id:  # A ticket's `labels` are then its tags.
        label = label._replace(usual=[name for name in label.spellings() if name != "labels"])
    return _linked("", frame.with_roles([*roles, label, *others], layout), links)


def of_related(name: str, frame: Frame, layout: Layout, links: Sequence[LinkColumn]) -> Table:
    """It may also name an entity by its kind; or, if it is named for the kind, by `id`."""
    frame = headed(frame).with_roles([Role("time", layout.time_column, usual=())], layout)
    found = _linked(name, frame, links)
    for kind in sorted({link.kind for link in links} - {link.kind for link in found.links}):
        is_about = plain(name) in _plurals(plain(kind).removesuffix("id"))
        for column in [kind, *["id"] * is_about]:
            if (at := Role("", column).find(frame.headers)) is not None and at in found.frame.spare():
                found = _linked(name, frame, [*found.links, LinkColumn(frame.headers[at], kind)])
                break
    return found


def of_labels(frame: Frame, layout: Layout) -> Frame:
    layout = dataclasses.replace(layout, use=())  # No column of it is evidence.
    id_role = Role("id", layout.id_column, usual=[*_IDS, *USUAL["id"]])
    frame = headed(frame).with_roles([id_role, id_role._replace(given=None), *_label_roles(layout)], layout)
    frame = frame.with_roles([role._replace(given=None) for role in _label_roles(layout)], layout)
    if not frame.named and len(frame.columns) == 2:
        frame.at |= zip([role for role in ("id", "label") if role not in frame], frame.spare(), strict=False)
    if "id" not in frame:
        frame.lacks("id", NAME_THEM)
    if "label" in frame or "blocked" in frame:
        return frame
    if not frame.keyed:
        frame.lacks("label", f"{NAME_THE_LABEL} With {{rows}}, a table of other columns goes in {{table}}.")
    if frame.spare():  # JSON may leave out a label that is empty, but these would be lost without a word.
        frame.lacks("label", 'With rows, each of the nodes is an id and its label. A row itself goes in "rows".')
    return frame


def notes_on_unused(keys: Sequence[str]) -> list[str]:
    """For those of the labels in JSON, where a mistyped `known_from` would change when they count."""
    return [f"nodes: it does not use {listed(keys)}. A label has id, label, known_from and blocked."] if keys else []


def has_only_labels(rows: Table) -> bool:
    frame = rows.frame.with_roles([Role("label")], Layout())
    return not rows.links and "time" not in frame and ("label" in frame or "blocked" in frame)


def check_links(rows: Table, related: Sequence[Table], links: Sequence[LinkColumn]) -> None:
    """Refuse a link that is nowhere, and a table that no chain of links joins to the rows."""
    if not links:
        raise _no_link(rows.frame)
    tables = [rows, *related]
    for link in links:
        if not any(table.frame.called([link.column]) for table in tables):
            rows.frame.lacks(link.column, "Check {link}.")
    if not rows.links:
        rows.frame.lacks(links[0].column, "Name at least one of its own columns with {link}.")
    reached = {link.kind for link in rows.links}
    for table in list(related) * len(related):
        if reached & (kinds := {link.kind for link in table.links}):
            reached |= kinds
    for table in related:
        if not reached & {link.kind for link in table.links}:
            raise InputError(
                f"{table.frame.name}: no link joins it to the rows. It has: {listed(table.frame.headers)}.",
                "Name a column that it shares with them, or with another table, with {link}. If their headers "
                "differ, give both one kind, as in {link:buyer=user} and {link:user_id=user}.",
            )


def _role(link: LinkColumn) -> str:
    return f"{LINK} {link.column}"


def _label_roles(layout: Layout) -> list[Role]:
    return [
        Role("label", layout.label_column),
        Role("known from", layout.known_from_column, usual=["knownfrom"]),
        Role("blocked"),
    ]


def _linked(name: str, frame: Frame, links: Sequence[LinkColumn]) -> Table:
    at, found = dict(frame.at), list[LinkColumn]()
    for link in links:
        if (column := frame.with_roles([Role(LINK, link.column)], Layout()).at.get(LINK)) is None:
            continue
        for role in ("time", "label", "known from", "blocked"):
            if at.get(role) == column:
                cause = f"{frame.name}: {frame.headers[column]} has the role {role!r}, so it cannot be a link."
                raise InputError(cause, "Check {link}.")
        found.append(link)
        at[_role(link)] = column
    return Table(name, dataclasses.replace(frame, at=at), tuple(sorted(found)))


def _plurals(word: str) -> tuple[str, ...]:
    return word, f"{word}s", f"{word}es", f"{word[:-1]}ies"


def _no_link(frame: Frame) -> InputError:
    cause = f"{frame.name}: no column is named as a link, so the rows share nothing."
    if not (found := _recurring(frame)):
        return InputError(cause, "Name each column of cards, users, devices or the like with {link}.")
    flags: Mapping[str, str] = {"link": found[0]}
    cause += f" These look like ids whose values recur: {listed(found)}."
    return InputError(cause, "Name each one that rows have in common with its own link, as in {link}.", **flags)


def _recurring(frame: Frame) -> list[str]:
    """The columns that look like ids and whose values recur: first those named as ids, then the most varied."""
    found = []
    for at in frame.spare():
        column, coded = frame.columns[at].head(_SAMPLE), holds_codes(frame.headers[at])
        if not is_plain(column) or column.dtype.is_temporal():
            continue
        values = names.text(dataclasses.replace(frame, columns=[column]), 0).drop_nulls()
        # Amounts have decimals, times have colons, and prose has spaces.
        if not coded and values.str.contains(r"^-?\d*[.,]\d*[1-9]\d*$|\d:\d\d|^\d{4}-\d\d-\d\d$| .* ").any():
            continue
        if (2 if coded else min(_FEWEST_ENTITIES, max(len(values) // 10, 3))) <= values.n_unique() < len(values):
            found.append((not coded, -values.n_unique(), frame.headers[at]))
    return [header for _, _, header in sorted(found)[:_MOST_SUGGESTED]]
