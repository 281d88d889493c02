"""Notices known labels that are no random sample, such as a list of confirmed cases. They say little of the rest."""

from typing import NamedTuple

import numpy as np

from relax_core.model.arrays import NONE, Array
from relax_core.solver.context import Context
from relax_core.solver.evidence import best_label
from relax_core.solver.features import looks
from relax_core.solver.rows import area_under_curve, softmax

_FEWEST_KNOWN, _FEWEST_UNKNOWN, _MOST_COMPARED, _MOST_COLUMNS = 8, 30, 3000, 16
# How well a regression must tell the known nodes from the others, as an area under the curve: as a rule, and where
# a list of cases is likely anyway. It must also be so many standard errors from chance.
_PLAIN, _SUSPECT, _ERRORS = 0.8, 0.65, 4
# A list of cases is likely if one label has this share. It cannot be ruled out if all the others have fewer nodes
# than this, and less than this share.
_LOPSIDED, _FEW_OTHERS, _FEW_SHARE = 0.8, 8, 0.05
NOTE = "the known labels are plainly no random sample, so they say little of nodes that are unlike them."


class Selection(NamedTuple):
    like_known: Array  # (n,) bool: the nodes that look as much like a known one as most known ones do


def find(context: Context) -> Selection | None:
    """None if the known nodes could be a random sample."""
    folds, counts = context.folds, context.counts
    known, most = folds.known != NONE, counts.max(initial=0)
    if len(folds.hidden) < _FEWEST_KNOWN or len(known) - counts.sum() < max(_FEWEST_UNKNOWN, counts.sum() / 4):
        return None
    others = counts.sum() - most
    if 0 < others < min(_FEW_OTHERS, _FEW_SHARE * counts.sum()) and context.prior is None:
        return Selection(np.zeros(len(known), bool))
    near, compared = _nearness(context), _comparable(context, known)
    # Where only one side of a graph has labels, that side is what the known nodes are a sample of.
    if near[folds.hidden, 0].mean() < 0.1 * near[~known, 0].mean():
        compared &= (near[:, 0] == 0) & (near[:, 1] > 0)
    groups = [nodes[:: 1 + len(nodes) // _MOST_COMPARED] for nodes in (
        folds.hidden[compared[folds.hidden]], np.flatnonzero(compared & ~known))]  # fmt: skip
    if len(groups[0]) < _FEWEST_KNOWN or len(groups[1]) < _FEWEST_UNKNOWN:
        return None

    rows, is_known = np.concatenate(groups), np.repeat([True, False], list(map(len, groups)))
    columns = context.features.encoded.numbers.values[:, :_MOST_COLUMNS] if context.features else near[:, :0]
    inputs = [np.sqrt(near), np.log1p(np.diff(context.graph.start))[:, None], columns]
    weights, held_out = _told_apart(np.hstack([part[rows] for part in inputs]), is_known)
    area, error = (
        area_under_curve(held_out[is_known], held_out[~is_known]),
        np.sqrt(len(rows) / 12 / len(groups[0]) / len(groups[1])),
    )
    is_suspect = most >= _LOPSIDED * counts.sum() or context.evidence.task.header.options.rank is not None
    if area < max(_SUSPECT if is_suspect else _PLAIN, 0.5 + _ERRORS * error):
        return None
    score = np.hstack(inputs) @ weights
    return Selection(score >= np.median(score[groups[0]]))


def temper(selection: Selection, context: Context, p: Array, label: Array) -> None:
    """In place, for the nodes that are unlike the known ones. Their probabilities are flattened.

    Between two labels, or towards one that most known nodes have, the answer would only repeat how the known nodes
    were picked. There such a node goes back to its prior.
    """
    unlike, counts = np.flatnonzero(~selection.like_known & (context.last_known()[: len(p)] == NONE)), context.counts
    p[unlike] = softmax(np.log(p[unlike] + 1e-30) / 2)
    suspect = (counts > counts.sum() / 2) | (np.count_nonzero(counts) == 2 and selection.like_known.any())
    nodes = unlike[np.append(suspect, False)[label[unlike]]]
    p[nodes] = context.evidence.start()[nodes]
    label[nodes] = best_label(p[nodes])


def _nearness(context: Context) -> Array:
    """(n, 2): the share of known nodes one and two steps away, to which no hidden node adds for itself."""
    folds, graph, nodes = context.folds, context.on(context.graph), np.arange(context.evidence.nodes)
    one = looks.mean(graph, context.fixed)
    # Unknown nodes are read from copies that hide some labels too, or they would all seem nearer.
    copy = np.where(folds.copy > 0, folds.copy, 1 + nodes % (folds.count - 1))
    return np.stack([step[nodes, copy] for step in (one, looks.mean(graph, one))], axis=1)


def _comparable(context: Context, known: Array) -> Array:
    """The nodes that could have been known: those with edges, and of the known ones' kinds."""
    compared: Array = context.graph.degree > 0
    if kinds := context.evidence.task.kinds:
        compared &= np.isin(kinds.values, kinds.values[known])
    if (columns := context.evidence.task.columns.named) and (filled := np.any([c.filled() for c in columns], axis=0))[
        known
    ].all():
        compared &= filled
    return compared


def _told_apart(inputs: Array, is_known: Array) -> tuple[Array, Array]:
    """A linear discriminant's weights, and each row's score from one fitted on the other half of the rows."""
    spread = inputs.std(axis=0) + 1e-9
    inputs = (inputs - inputs.mean(axis=0)) / spread

    def fitted(rows: Array) -> Array:
        groups = [inputs[rows & (is_known == side)] for side in (True, False)]
        centred = [group - group.mean(axis=0) for group in groups]
        within = sum(np.einsum("ka,kb->ab", group, group) / len(group) for group in centred) + 0.5 * np.eye(len(spread))
        weights: Array = np.linalg.solve(within, groups[0].mean(axis=0) - groups[1].mean(axis=0))
        return weights

    even = np.arange(len(inputs)) % 2 == 0
    first, second = fitted(even), fitted(~even)
    return (first + second) / spread, np.where(even, inputs @ second, inputs @ first)
