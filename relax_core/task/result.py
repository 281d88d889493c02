"""A result as arrays, and its forms as a table, as JSON and as a model."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from relax_core.resources import collector_paused
from relax_core.task import arrays, codec
from relax_core.task.arrays import NONE, Array
from relax_core.task.schema import Header, Result, Summary
from relax_core.task.storable import replaced
from relax_core.task.task import renumbered

_CELLS_AT_ONCE = 600_000
_MARGIN = "lead of "  # as stored


@dataclass(frozen=True)
class ResultArrays:
    summary: Summary
    ids: pl.Series  # (n,) text
    order: Array  # the nodes to show, in the order to show them
    labels: tuple[str, ...]
    label: Array  # (n,) int16: a position in labels, or NONE
    known: Array  # (n,) bool
    probabilities: Array  # (n, labels) float32
    calibrated: bool  # whether a label's probability is the chance that it is right
    ordered_only: bool = False  # whether it is a ranking with no labels. Unless `calibrated`, only its order counts
    reused: bool = False  # whether this process had it from the knowledge base, unsolved; not stored
    margins: Mapping[str, Array] = field(
        default_factory=dict
    )  # by source: (n,) float16, what it adds for the best label
    skipped: bool = False  # whether it stands for a period that was not solved, and so has no nodes
    # Only a knowledge base of timed rows gives these.
    late: Array | None = None  # (n,) bool: whether the row came after a later event of one of its entities
    flagged: Array | None = None  # (n,) int8: 1, 0 or NONE, by the threshold of the model that first scored the row
    why: pl.Series | None = None  # (n,) text: the reasons, if they were asked for; not stored

    @classmethod
    def of_skipped(cls, summary: Summary) -> Self:
        order, label, known = (np.empty(0, kind) for kind in (np.int32, np.int16, bool))
        return cls(
            summary, arrays.text_column([]), order, (), label, known, np.empty((0, 0), np.float32), False, skipped=True
        )

    def top(self, count: int | None) -> Self:
        return self if count is None else dataclasses.replace(self, order=self.order[:count])

    def ranked_by(self, label: str | None) -> Self:
        """Its unknown nodes, the likeliest to have that label first."""
        if label is None:
            return self
        order = np.flatnonzero(~self.known).astype(np.int32)
        order = order[np.argsort(-self.probabilities[order, self.labels.index(label)], kind="stable")]
        return dataclasses.replace(self, summary=self.summary.model_copy(update={"rank": label}), order=order)

    def again(self, header: Header, notes: Sequence[str] = ()) -> Self:
        """A copy for a task that may have other `meta`, or be in a copy of the knowledge base."""
        if (used := self.summary.kb) and used.name != header.kb:
            used = used.model_copy(update={"name": header.kb})
        changes = {"meta": header.meta, "kb": used, "notes": [*self.summary.notes, *notes]}
        return replaced(self, summary=self.summary.model_copy(update=changes))

    def frame(self, rows: slice = slice(None)) -> pl.DataFrame:
        """The columns node, label, known and confidence, p_LABEL for each label, and perhaps flagged, late, why."""
        shown = self.order[rows]
        label, p = self.label[shown], self.probabilities.take(shown, axis=0)
        rated = (label != NONE) & self.calibrated
        confidence = np.full(len(shown), np.nan, np.float32)
        confidence[rated] = p[rated, label[rated]]
        names = arrays.text_column([None, *self.labels])
        columns = [
            arrays.take(self.ids, shown).alias("node"),
            arrays.take(names, label + 1).alias("label"),
            pl.Series("known", self.known[shown]),
            pl.Series("confidence", confidence, nan_to_null=True),
        ]
        columns += [pl.Series(f"p_{name}", p[:, k]) for k, name in enumerate(self.labels)]
        if (threshold := self.summary.threshold) and self.flagged is not None:
            columns.append(pl.Series("flagged", [False, True, None]).gather(self.flagged[shown] % 3))
        elif threshold and (flags := threshold.flags(p, self.labels)) is not None:
            columns.append(pl.Series("flagged", flags))
        elif threshold:
            columns.append(pl.Series("flagged", [None], pl.Boolean).new_from_index(0, len(shown)))
        columns += [] if self.late is None else [pl.Series("late", self.late[shown])]
        return pl.DataFrame(columns + ([] if self.why is None else [self.why.gather(shown).alias("why")]))

    def json(self) -> Iterator[str]:
        """One line of JSON, in pieces."""
        yield json.dumps(self._head(), ensure_ascii=False, separators=(",", ":"))[:-1] + ',"nodes":['
        for start in range(0, len(self.order), step := _CELLS_AT_ONCE // (len(self.labels) + 4)):
            columns = self.frame(slice(start, start + step)).get_columns()
            columns, marks = columns[: 4 + len(self.labels)], columns[4 + len(self.labels) :]
            # Series, not expressions, since polars reads a name such as ^a$ as a pattern.
            shares = pl.DataFrame([p.alias(name) for p, name in zip(columns[4:], self.labels, strict=True)])
            by_label = shares.to_struct() if self.labels else pl.Series([{}] * len(columns[0]), dtype=pl.Struct([]))
            nodes = pl.DataFrame([columns[0].alias("id"), *columns[1:4], by_label.alias("probabilities"), *marks])
            yield ("," if start else "") + nodes.write_json()[1:-1]
        yield "]}\n"

    def plain(self, rows: Sequence[Sequence[float]]) -> dict[str, Any]:
        """What `json` has for a graph, as Python's values, with these `rows` of probabilities. It suits a few nodes."""
        ids, labels, nodes = self.ids.to_list(), self.labels, []
        label, known = self.label.tolist(), self.known.tolist()
        for node in self.order.tolist():
            has_label = (at := label[node]) != NONE
            nodes.append(
                {
                    "id": ids[node],
                    "label": labels[at] if has_label else None,
                    "known": known[node],
                    "confidence": rows[node][at] if has_label and self.calibrated else None,
                    "probabilities": dict(zip(labels, rows[node], strict=False)),
                }
            )
        return self._head() | {"nodes": nodes}

    def _head(self) -> dict[str, Any]:
        optional = ("meta", "notes", "rank", "model", "threshold")
        return {
            k: value for k, value in self.summary.model_dump().items() if k not in optional or value not in (None, [])
        }

    def model(self) -> Result:
        with collector_paused():
            return Result.model_validate_json("".join(self.json()))

    def without(self, ids: pl.Series) -> Self:
        """It is the same object if it has none of them."""
        gone = self.ids.is_in(ids.implode()).to_numpy()
        return self.keeping(~gone) if gone.any() else self

    def keeping(self, kept: Array) -> Self:
        """With only the nodes of a mask."""
        return dataclasses.replace(
            self,
            ids=self.ids.filter(kept),
            order=renumbered(self.order, kept),
            label=self.label[kept],
            known=self.known[kept],
            probabilities=self.probabilities[kept],
            margins={source: margin[kept] for source, margin in self.margins.items()},
            late=None if self.late is None else self.late[kept],
            flagged=None if self.flagged is None else self.flagged[kept],
            why=None if self.why is None else self.why.filter(kept),
        )

    def to_bytes(self) -> bytes:
        header = {"summary": self.summary.model_dump(), "labels": self.labels, "calibrated": self.calibrated}
        header |= {"ordered only": True} if self.ordered_only else {}
        header |= {"skipped": True} if self.skipped else {}
        columns = {
            name: getattr(self, name) for name in ("order", "label", "known", "probabilities", "late", "flagged")
        }
        columns |= {_MARGIN + source: margin for source, margin in self.margins.items()}
        return codec.pack(header, {"ids": arrays.join(self.ids), **columns})

    @classmethod
    def from_bytes(cls, record: bytes) -> Self:
        header, columns = codec.unpack(record)
        return cls(
            summary=Summary.model_validate(header["summary"]),
            ids=arrays.split(columns.pop("ids").tobytes()),
            labels=tuple(header["labels"]),
            calibrated=header["calibrated"],
            ordered_only="ordered only" in header,
            reused=False,
            skipped="skipped" in header,
            margins={
                name.removeprefix(_MARGIN): columns.pop(name) for name in list(columns) if name.startswith(_MARGIN)
            },
            why=None,
            **columns,
        )
