"""Known labels, priors and features, as frames of nodes.

An argument is matched to the nodes by name where it has names, and by position where it has none.
"""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.frames.cells import as_text, is_gap, text_of
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.headers import USUAL, Role
from relax_core.ingest.frames.layout import Layout
from relax_core.task import arrays
from relax_producer.common.frames import frame_of, is_pandas, named_frame, names_of, own_columns
from relax_producer.objects.edges import listed

# Up to this width, or past this share of cells that are not 0, each of a matrix's columns is one of its own.
_NARROW, _DENSE = 256, 0.25
_NEEDS_ORDER = "Give the nodes in that order with {nodes}."


class Argument(NamedTuple):
    frame: Frame
    ids: Any  # in the user's own types
    labels: Any = ()


class Matcher:
    def __init__(self, order: list[Hashable] | None, layout: Layout) -> None:
        self._order, self._layout = order, layout

    def known(self, known: Any, labels: Collection[str]) -> Argument:
        """`labels` are those that the user listed."""
        if hasattr(known, "columns"):
            given = self._table(known, "known", USUAL["id"])
            frame, spare = given.frame, given.frame.spare()
            if len(spare) == 1 and not self._layout.label_column:
                frame.at["label"] = spare[0]
            frame.chosen = "label" in frame
            return given._replace(labels=own_columns(known))
        # By its name, the same column is known among the edges or the features.
        header = name if isinstance(name := getattr(known, "name", None), str) and name not in ("", "id") else "label"
        if hasattr(known, "items"):
            ids, values = (self._index(known, "known"), listed(known)) if is_pandas(known) else _unzipped(known)
        elif self._are_pairs(known := listed(known)):
            ids, values = _unzipped(dict(known))
        else:
            values = _flat(known)
            ids = self._in_order("known", len(values))
            values = [None if not is_gap(v) and v == -1 and "-1" not in labels else v for v in values]
        frame = named_frame("known", ["id", header], [names_of(ids), names_of(values)])
        frame.at, frame.chosen = {"id": 0, "label": 1}, True
        return Argument(frame, ids, [None, values])

    def priors(self, priors: Any, classes: list[Hashable] | None) -> Argument:
        if hasattr(priors, "columns"):
            given = self._table(priors, "priors", USUAL["id"][:4])
            spare = given.frame.spare()
            headers = [header for at, header in enumerate(priors.columns) if at in spare]
            classes = _classes(headers, classes, _is_default(priors.columns))
        else:
            rows = _numbers(priors, "priors")
            given, spare = self._matrix(rows, "priors"), list(range(rows.shape[-1]))
        if classes is None or len(spare) != len(classes) or len(set(map(text_of, classes))) < len(classes):
            raise InputError(f"priors has {len(spare)} columns.", "Name each of them once, with {classes}.")
        given.frame.priors, given.frame.labelled = dict(zip(map(text_of, classes), spare, strict=True)), False
        return given._replace(labels=classes)

    def features(self, features: Any) -> Argument:
        if hasattr(features, "columns"):
            given = self._table(features, "features", USUAL["id"][:4])
        else:
            from scipy import sparse

            matrix: Any = sparse.csr_array(features) if sparse.issparse(features) else _numbers(features, "features")
            rows, width = matrix.shape
            filled = matrix.count_nonzero() if sparse.issparse(matrix) else np.count_nonzero(matrix)
            if width <= _NARROW or filled > _DENSE * rows * width:
                given = self._matrix(matrix.toarray() if sparse.issparse(matrix) else matrix, "features")
            else:
                given = self._matrix(np.empty((rows, 0)), "features")
                given.frame.matrix = matrix = sparse.csr_array(matrix, dtype=np.float32, copy=True)
                matrix.sum_duplicates()
                matrix.data = np.nan_to_num(matrix.data)
        given.frame.labelled = False
        return given

    def _are_pairs(self, values: list[Any]) -> bool:
        """As `graph.nodes(data="team")` gives them. A label may be a tuple too, but not one that starts with a node."""
        if not values or not all(isinstance(value, tuple) and len(value) == 2 for value in values):
            return False
        nodes = {node for node, _ in values}
        return len(nodes) == len(values) and (self._order is None or nodes <= set(self._order))

    def _matrix(self, rows: np.ndarray, name: str) -> Argument:
        ids = self._in_order(name, len(rows))
        columns = [pl.Series(rows[:, k], nan_to_null=True) for k in range(rows.shape[1])]
        frame = named_frame(name, [*map(str, range(len(columns))), "id"], [*columns, names_of(ids)])
        frame.at = {"id": len(columns)}
        return Argument(frame, ids)

    def _table(self, table: Any, name: str, usual: Sequence[str]) -> Argument:
        """By its column of ids; else by its index; else by position."""
        frame = frame_of(table, name)
        # A link's own column may hold the ids.
        linked = [name for link in self._layout.link for end in link.split(":") for name in end.split("=")]
        role = Role("id", self._layout.id_column, usual=[*linked, *usual])
        if "id" in (frame := frame.with_roles([role, role._replace(given=None)], self._layout)):
            return Argument(frame, own_columns(table)[frame.at["id"]])
        ids = self._index(table, name) if is_pandas(table) else self._in_order(name, len(table))
        frame.at["id"] = len(frame.columns)
        frame.headers, frame.columns = [*frame.headers, "its index"], [*frame.columns, names_of(ids)]
        return Argument(frame, ids)

    def _index(self, data: Any, name: str) -> list[Hashable]:
        ids = listed(data.index)
        if self._order is None or not _is_default(data.index):
            return ids
        found = arrays.locate(as_text(names_of(ids)), arrays.text_column(list(map(text_of, self._order))))
        if (found != arrays.NONE).all():
            return ids
        if len(ids) == len(self._order) and data.ndim == 2:
            return self._order  # pandas made this index up.
        raise InputError(
            f"{name} is read by its index, which has {ids[int(found.argmin())]!r}, and there is no such node. "
            "To go by position, pass a list or an array."
        )

    def _in_order(self, name: str, length: int) -> list[Hashable]:
        if self._order is None:
            raise InputError(f"{name} has {length:,} rows, and a frame of edges gives nodes no order.", _NEEDS_ORDER)
        if length != len(self._order):
            raise InputError(f"{name} has {length:,} rows, and there are {len(self._order):,} nodes.")
        return self._order


def _is_default(index: Any) -> bool:
    return type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)


def _unzipped(known: Any) -> tuple[list[Hashable], list[Any]]:
    return list(known.keys()), list(known.values())


def _flat(known: Any) -> list[Any]:
    values = listed(known)
    if values and all(isinstance(value, list) for value in values):
        if {len(value) for value in values} != {1}:
            raise InputError(f"known has {len(values[0])} values for a node, and must have one label, or none.")
        return [value[0] for value in values]
    return values


def _numbers(values: Any, name: str) -> np.ndarray:
    try:
        found = np.asarray(values)
        found = found if found.dtype.kind == "f" else found.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a frame, or a matrix of numbers ({error}).") from error
    if found.ndim not in (1, 2):
        raise InputError(f"{name} has the shape {found.shape}, and must have a row for each node.")
    return found.reshape(len(found), -1)


def _classes(headers: list[Hashable], classes: list[Hashable] | None, unnamed: bool) -> list[Hashable] | None:
    """The label of each column of a frame of priors."""
    bare = [header[2:] if isinstance(header, str) and header.startswith("p_") else header for header in headers]
    if classes is None or unnamed:
        return classes or (None if unnamed else bare)
    by_name = {text_of(label): label for label in classes}
    named = [text_of(header) in by_name for header in bare]
    if any(named) and not all(named):
        raise InputError(f"the columns of priors ({', '.join(map(str, headers)):.200}) are not the classes.")
    return [by_name[text_of(header)] for header in bare] if all(named) else classes
