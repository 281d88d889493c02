"""What a node's values have in common with those of other nodes, whose outcome is there to count.

For a label, those others are the known nodes. For a ranking they are the ranked ones, and the outcome is a high place.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays

MOST_COLUMNS = 200
HIGH = 0.1  # the share of a ranking that counts as high
_COMPARED, _EDGE_COLUMNS, _WORDS_EACH = 5000, 10, 300
# A number is compared with this share of the others, the nearest to it in rank.
_NEAR = 0.1
_FEWEST, _LEAST_ERRORS = 3, 2
_WORD = r"\w{2,}"


class Likeness(NamedTuple):
    column: Column
    value: str  # as shown; of a text, one word
    alike: int  # the others that have this value, or a near one
    hits: int  # those of them that have the outcome
    errors: float  # standard errors from the share among all; negative if under it
    below: float  # of a number: the share of the others that are lower, with half of those that are equal


class ColumnEvidence:
    def __init__(self, task: TaskArrays, result: ResultArrays) -> None:
        self._task, self._result = task, result

    @cached_property
    def shown(self) -> list[Column]:
        """The node's own columns, and then the means of its edges' numbers."""
        task, n = self._task, len(self._task.ids)
        columns = [*filter(None, [task.kinds]), *task.columns.named[:MOST_COLUMNS]]
        if rows := task.edge_columns:
            ends = np.append(task.edges.source[rows.edge], task.edges.target[rows.edge])
            for column in [each for each in rows.columns.named if each.type == "number"][:_EDGE_COLUMNS]:
                filled, values = np.tile(column.filled(), 2), np.tile(column.values, 2)
                count = np.bincount(ends[filled], minlength=n)
                mean = np.bincount(ends[filled], values[filled], n) / np.where(count, count, np.nan)
                columns.append(Column(f"mean {column.name}", "number", _rounded(mean)))
        return columns

    def of(self, node: int, label: int) -> list[Likeness]:
        """Those that chance does not explain, at most one for each column, and the strongest first."""
        others = self._others
        if not len(others) or not self.shown:
            return []
        ranked = self._result.ordered_only
        hit = np.arange(len(others)) < HIGH * len(others) if ranked else self._result.label[others] == label
        found, base = [], float(hit.mean())
        for k, column in enumerate(self.shown):
            for value, rows, below in self._alike(k, node):
                rows = rows[others[rows] != node]
                if len(rows) >= _FEWEST:
                    hits = int(hit[rows].sum())
                    found.append(Likeness(column, value, len(rows), hits, _errors(hits, len(rows), base), below))
        least = max(_LEAST_ERRORS, np.sqrt(2 * np.log(len(found) or 1)))  # The best of many tries is high by chance.
        best: dict[str, Likeness] = {}
        for each in sorted(found, key=lambda each: -abs(each.errors)):
            if abs(each.errors) >= least:
                best.setdefault(each.column.name, each)
        return list(best.values())

    def _alike(self, k: int, node: int) -> Iterator[tuple[str, Array, float]]:
        column = self.shown[k]
        if (shown := column.shown(node)) is None:
            return
        if column.type == "text":
            having = self._having[k]
            words = _words(pl.Series([shown])).to_list()[0][:_WORDS_EACH]
            yield from ((word, having[word], 0.0) for word in words if word in having)
            return
        ordered, order = self._sorted[k]
        first, end = (int(ordered.searchsorted(column.values[node], side)) for side in ("left", "right"))
        below, near = (first + end) / 2 / max(len(ordered), 1), max(int(_NEAR * len(ordered)), 2 * _FEWEST)
        if column.type != "category" and end - first < near <= len(ordered) / 2:
            first = int(np.clip((first + end - near) // 2, 0, len(ordered) - near))
            end = first + near
        yield shown, order[first:end], below

    @cached_property
    def _others(self) -> Array:
        result = self._result
        if result.ordered_only:
            # All that are unknown, since `order` may have been cut short; but only of the kinds that it lists.
            score = result.probabilities[:, result.labels.index(result.summary.rank or "")]
            kinds = self._task.kinds
            nodes = np.flatnonzero(
                (result.label == NONE) & (not kinds or np.isin(kinds.values, kinds.values[result.order]))
            )
            nodes = nodes[np.argsort(-score[nodes], kind="stable")]
        else:
            nodes = np.flatnonzero(result.known)
        return nodes[:: 1 + len(nodes) // _COMPARED]

    @cached_property
    def _sorted(self) -> list[tuple[Array, Array]]:
        """For each column, the others' values in order without the gaps, and whose they are."""
        found = []
        for column in self.shown:
            values, rows = column.values[self._others], np.flatnonzero(column.filled()[self._others])
            # Equal values in an order that says nothing, or a window that cuts them would favour the highly ranked.
            rows = np.random.default_rng(0).permutation(rows)
            rows = rows[np.argsort(values[rows], kind="stable")]
            found.append((values[rows], rows))
        return found

    @cached_property
    def _having(self) -> dict[int, dict[str, Array]]:
        """For each column of text and each word, the others that have it."""
        found = {}
        for k, column in enumerate(self.shown):
            if column.type == "text" and column.levels is not None:
                rows = self._sorted[k][1]
                words = _words(column.levels.gather(column.values[self._others[rows]]))
                pairs = pl.DataFrame({"row": rows, "word": words}).explode("word").drop_nulls()
                found[k] = {word: np.array(some) for word, some in pairs.group_by("word").agg("row").iter_rows()}
        return found


def _words(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().str.extract_all(_WORD).list.unique(maintain_order=True)


def _rounded(values: Array) -> Array:
    return pl.Series(values).round_sig_figs(4).cast(pl.Float32).to_numpy()


def _errors(hits: int, count: int, base: float) -> float:
    """From the likelihood ratio, since the usual formula overrates a rare outcome in a small group."""
    share = hits / count
    ratio = sum(p * np.log(p / q) for p, q in ((share, base), (1 - share, 1 - base)) if p and q)
    return float(np.sign(share - base) * np.sqrt(2 * count * max(ratio, 0)))
