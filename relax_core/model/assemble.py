"""The boundary: checks a task's columns, and puts them in their one sorted form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.model import arrays, limits
from relax_core.model.arrays import NONE, Array
from relax_core.model.schema import Header, Task
from relax_core.model.task import Edges, TaskArrays

_LARGEST_PRIOR = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Categories:
    """A text column: each row is a position in `names`, or NONE."""

    names: Sequence[str]
    codes: Array

    @classmethod
    def of(cls, values: Sequence[str | None]) -> "Categories":
        names = sorted({value for value in values if value is not None})
        return cls(names, arrays.positions(values, names))


@dataclass(frozen=True)
class NodeRows:
    node: Array  # positions in the task's ids; one may be listed twice
    label: Categories | None = None
    prior: Mapping[str, Array] = field(default_factory=dict)  # NaN where left out


@dataclass(frozen=True)
class EdgeRows:
    source: Array
    target: Array
    weight: Array | None = None
    relation: Categories | None = None


def from_json(data: object, overrides: Mapping[str, Any] | None = None, labels_named: bool = False) -> TaskArrays:
    """A task from a `Task`, or from a mapping of the same shape. `labels_named`: the user chose the attribute."""
    task = Task.parse(data, overrides)
    at: dict[str, int] = {}
    listed = [at.setdefault(node["id"], len(at)) for node in task.nodes]
    names = (name for edge in task.edges for name in (edge["source"], edge["target"]))
    ends = np.array([at.setdefault(name, len(at)) for name in names], np.int32)

    priors = [node.get("prior") or {} for node in task.nodes]
    guessed = {label for prior in priors for label in prior}
    limits.check_shape(len(priors), len(guessed))
    nodes = NodeRows(
        np.array(listed, np.int32),
        Categories.of([node.get("label") for node in task.nodes]),
        {label: np.array([prior.get(label, np.nan) for prior in priors]) for label in sorted(guessed)},
    )
    edges = EdgeRows(
        ends[::2],
        ends[1::2],
        np.array([1.0 if (weight := edge.get("weight")) is None else weight for edge in task.edges]),
        Categories.of([edge.get("relation") for edge in task.edges]),
    )
    header = Header.model_construct(**{name: getattr(task, name) for name in Header.model_fields})
    ids = arrays.text_column(list(at))
    if not "".join(at).isascii() and (twins := ids.str.normalize("NFC").is_duplicated()).any():
        raise InputError(f"the id {ids.filter(twins)[0]!r} is written in two Unicode forms that look alike. Use one.")
    if nodes.label and task.labels is None and not labels_named:
        refuse_display_names(nodes.label, len(ids))
    return assemble(header, ids, nodes, edges)


def refuse_display_names(label: Categories, nodes: int, flag: str = "--label-column") -> None:
    """Gephi and others call a node's display name its label."""
    labelled = np.count_nonzero(label.codes != NONE)
    if len(label.names) > 0.9 * labelled and (labelled >= 20 or labelled >= max(0.8 * nodes, 4)):
        raise InputError(
            f"'label' differs on nearly every node ({', '.join(label.names[:3]):.100}, ...), so it looks like display "
            f"names. Name the column or attribute of known labels with {flag}, even if it is this one."
        )


def assemble(header: Header, ids: pl.Series, nodes: NodeRows, edges: EdgeRows) -> TaskArrays:
    """A task from columns. `ids` are distinct, and in the order that results should have."""
    header.check()
    if not len(ids):
        raise InputError("the task has no nodes. Give it nodes or edges.")
    labels = _labels(header, ids, nodes)
    limits.check(len(edges.source), limits.EDGES, "edges")
    limits.check_shape(len(ids), len(labels), len(header.relations))
    by_name = ids.arg_sort()
    rank = arrays.inverse(by_name.to_numpy())
    ordered = ids.gather(by_name).alias("id")
    known, prior = _evidence(labels, ordered, rank[nodes.node], nodes)
    relations, merged = _merge(header, ordered, rank[edges.source], rank[edges.target], edges)
    return TaskArrays("", header, "", ordered, rank, labels, known, prior, relations, merged).identified()


def _labels(header: Header, ids: pl.Series, nodes: NodeRows) -> tuple[str, ...]:
    in_tables = {
        label: name
        for name, relation in header.relations.items()
        for table in (relation.source_given_target, relation.target_given_source)
        for given, row in table.items()
        for label in (given, *row)
    }
    known = nodes.label.names if nodes.label else []
    mentioned = {*known, *nodes.prior, *in_tables}
    if header.labels is None:
        return tuple(sorted(mentioned))
    for label in sorted(mentioned - set(header.labels)):
        if nodes.label and label in known:
            place = f"node {ids[int(nodes.node[nodes.label.codes == known.index(label)][0])]!r} has"
        elif label in nodes.prior:
            place = f"the prior of node {ids[int(nodes.node[np.isnan(nodes.prior[label]).argmin()])]!r} has"
        else:
            place = f"relation {in_tables[label]!r} has"
        raise InputError(
            f"{place} the label {label!r}, which is not one of {', '.join(header.labels):.200}. "
            "Correct it, or add it to the labels."
        )
    if len(set(header.labels)) < len(header.labels):
        twice = next(label for label in header.labels if header.labels.count(label) > 1)
        raise InputError(f"the label {twice!r} is listed twice. List it once.")
    return tuple(sorted(header.labels))


def _evidence(labels: tuple[str, ...], ids: pl.Series, node: Array, rows: NodeRows) -> tuple[Array, Array | None]:
    def refuse(bad: Array, fault: str) -> None:
        if bad.any():
            raise InputError(f"node {ids[int(node[bad.argmax()])]!r} {fault}")

    known = np.full(len(ids), NONE, np.int16)
    if rows.label:
        codes = arrays.translate(rows.label.codes, arrays.positions(rows.label.names, labels))
        given = codes != NONE
        known[node[given]] = codes[given]
        refuse(given & (known[node] != codes), "is listed twice with different labels. Keep one.")
    if not rows.prior:
        return known, None
    prior = np.full((len(ids), len(labels)), np.nan, np.float32)
    for label, values in rows.prior.items():
        refuse((values < 0) | (values > _LARGEST_PRIOR), f"has a prior for {label!r} that is not a probability.")
        column, given = prior[:, labels.index(label)], ~np.isnan(values)
        column[node[given]] = values[given]
        differs = column[node] != values.astype(np.float32)
        refuse(given & differs, "is listed twice with different priors. Keep one.")
    return known, None if np.isnan(prior).all() else prior


def _merge(
    header: Header, ids: pl.Series, source: Array, target: Array, rows: EdgeRows
) -> tuple[tuple[str, ...], Edges]:
    def place(at: int) -> str:
        return f"edge {ids[int(source[at])]!r} - {ids[int(target[at])]!r}"

    weight = np.ones(len(source)) if rows.weight is None else rows.weight.astype(np.float64, copy=False)
    if (bad := ~(np.isfinite(weight) & (weight >= 0))).any():
        at = int(bad.argmax())
        raise InputError(f"{place(at)}: the weight must be finite and not negative (got {weight[at]}).")

    relations = tuple(sorted(rows.relation.names)) if rows.relation else ()
    limits.check(len(relations), limits.RELATIONS, "relations")
    # 24 bits hold a node and 15 a relation, so one sort orders and merges the edges.
    keys = np.minimum(source, target).astype(np.int64) << 39 | np.maximum(source, target).astype(np.int64) << 15
    if rows.relation and relations:
        code = arrays.translate(rows.relation.codes, arrays.positions(rows.relation.names, relations)) + 1
        for name in sorted(set(relations) - set(header.relations)) if header.relations else ():
            raise InputError(
                f"{place(int((code == relations.index(name) + 1).argmax()))} has the relation {name!r}, which "
                f"is not in 'relations'. Correct it, or add {name!r}: {{}} for the default table."
            )
        directed = source.astype(np.int64) << 39 | target.astype(np.int64) << 15 | code
        keys = np.where(code > 0, directed, keys)
    if not (keep := (source != target) & (weight > 0)).all():
        keys, weight = keys[keep], weight[keep]
    with np.errstate(over="ignore"):
        if not np.isfinite(2 * weight.sum()):
            raise InputError("the weights are too large to add up. Scale them down.")
    keys, weight = arrays.sum_by_key(keys, weight)
    ends = (keys >> 39).astype(np.int32), (keys >> 15 & 0xFFFFFF).astype(np.int32)
    return relations, Edges(*ends, weight, (keys & 0x7FFF).astype(np.int16))
