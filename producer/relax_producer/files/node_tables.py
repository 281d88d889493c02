"""Known labels and priors from a node table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.model.arrays import NONE, Array
from relax_core.model.assemble import Categories, NodeRows
from relax_producer.files.columns import USUAL, Column
from relax_producer.files.interning import categories
from relax_producer.files.layout import Layout
from relax_producer.files.tables import Table

_LOOKS_MISSING = {"na", "n/a", "nan", "null", "none", "?", "-", "unknown"}


@dataclass
class NodeTable:
    table: Table
    ids: pl.Series
    label: Categories | None
    prior: dict[str, Array]

    def rows(self, node: Array, kept: Array | slice) -> NodeRows:
        label = self.label and Categories(self.label.names, self.label.codes[kept])
        return NodeRows(node, label, {name: values[kept] for name, values in self.prior.items()})


def read_nodes(
    name: str, layout: Layout, labels: Sequence[str] | None, kinds: dict[str, str], say: Callable[[str], None]
) -> NodeTable:
    """`kinds` maps the columns of --link to their kinds of node. Such a column may hold the ids here too."""
    wanted = [
        Column("id", layout.id_column, True, [*kinds, *kinds.values(), *USUAL["id"]]),
        Column("label", layout.label_column),
        Column("known"),
        Column("task", usual=[layout.task_column or ""]),
    ]
    table = Table(name, layout, wanted)
    if not table.named:
        if table.width > 2 and not {"id", "label"} <= table.at.keys():
            table.lacks("id", "Name the columns with --id-column and --label-column")
        table.at = {"id": 0, **({"label": 1} if table.width > 1 else {}), **table.at}
    ids = table.names("id", needed=True)
    if table.named and kinds:
        of = {
            kind
            for column, kind in kinds.items()
            for n in (column, kind)
            if Column("", n).find(table.headers) is not None
        }
        if len(of) > 1 and not layout.id_column:
            raise InputError(
                f"{table.name}: it names several kinds of node. Say whose labels these are with --id-column."
            )
        for column, kind in kinds.items():
            if table.at["id"] in (Column("", column).find(table.headers), Column("", kind).find(table.headers)):
                ids = f"{kind}:" + ids
                break

    label = _known(table, labels, say) if "label" in table else None
    return NodeTable(table, ids, label, _priors(table, labels, label))


def _known(table: Table, labels: Sequence[str] | None, say: Callable[[str], None]) -> Categories:
    column = table.names("label")
    if "known" in table and set((flag := table.text("known").str.to_lowercase()).drop_nulls()) <= {"true", "false"}:
        # This product's own output, whose other labels are guesses.
        say(f"{table.name}: only the labels of rows whose 'known' is true are taken as known.")
        column = column.set((flag != "true").fill_null(True), None)
    found = categories(column)
    spelt: dict[str, str] = {}
    for name in found.names if labels is None else ():
        if (other := spelt.setdefault(name.casefold(), name)) != name:
            fix = "Spell them alike, or list both with --labels."
            table.refuse(column == name, table.at["label"], f"is {{value}}, and elsewhere {other!r}. {fix}")
        if name.casefold() in _LOOKS_MISSING:
            say(f"{table.name}: {name!r} is taken as a label. If it means 'not known', leave those cells empty.")
    if labels is not None:
        fix = "which --labels does not list. Correct it, or add it."
        table.refuse(~column.is_in(list(labels)), table.at["label"], f"is {{value}}, {fix}")
    return found


def _priors(table: Table, labels: Sequence[str] | None, known: Categories | None) -> dict[str, Array]:
    mentioned = list(labels or (known.names if known else ()))
    spelling = {name.casefold(): name for name in mentioned} | {name: name for name in mentioned}
    prior: dict[str, Array] = {}
    for at, header in enumerate(table.headers):
        if header[:2].lower() == "p_" and (name := header[2:].strip()) and at not in table.at.values():
            name = spelling.get(name) or spelling.get(name.casefold(), name)
            if name in prior:
                raise InputError(f"{table.name}: two columns hold the prior of {name!r}. Keep one.")
            prior[name] = table.numbers(at, np.nan)
    if prior and mentioned and labels is None and not prior.keys() & set(mentioned):
        raise InputError(
            f"{table.name}: the column p_{next(iter(prior))} looks like a prior, but of no label that a node has. "
            "Rename it, or list all the labels with --labels."
        )
    if not prior and not known and table.width > 1:
        table.lacks("label", "Name the column of known labels with --label-column")
    return prior


def read_pins(name: str, layout: Layout, labelled: bool, say: Callable[[str], None]) -> dict[str, str]:
    nodes = read_nodes(name, layout, None, {}, say)
    if not nodes.table.named and not layout.no_header:
        nodes.table.lacks("id", "Begin it with the line id,label")
    if not labelled:
        return dict.fromkeys(nodes.ids, "")
    if not nodes.label:
        nodes.table.lacks("label", "Begin it with the line id,label")
    pins: dict[str, str] = {}
    for row, (node, code) in enumerate(zip(nodes.ids, nodes.label.codes.tolist(), strict=True)):
        if code != NONE and pins.setdefault(node, label := nodes.label.names[code]) != label:
            raise InputError(f"{nodes.table.place(row)}: {node!r} is listed twice with different labels. Keep one.")
    return pins
