"""Compares the known nodes with the others, by what no view has to be fitted for."""

from typing import NamedTuple

import numpy as np

from relax_core.learn.inputs.probabilities import area_under_curve
from relax_core.learn.stack.blend import FEWEST_TO_FIT
from relax_core.learn.stack.context import Context
from relax_core.task.arrays import NONE, Array

ERRORS = 3  # A difference is significant from so many standard errors.
FEWEST_UNKNOWN = 30
_MOST_NODES, _MOST_COLUMNS, _MOST_EDGES = 3000, 16, 200_000  # These only bound the work.
_NO_OVERLAP = 0.99  # as an area under the curve
# Suspects' ties to the cases, as a multiple of the unknown nodes' and of the cases' own.
_OVER_UNKNOWN, _OVER_CASES = 2, 1.25
# Plain heterophily is a correlation of -1/2 along one edge. The check spans three.
_HETEROPHILY = (-1 / 2) ** 3


class Comparison(NamedTuple):
    """A classifier two-sample test. Its figures are areas under the curve: 0.5 if the two groups look alike."""

    known: Array  # some of the hidden nodes
    unknown: Array  # some of the nodes that could have been known, and are not
    area: float = 0.5  # by their degrees, columns and nearness to known nodes; 0.5 unless that is significant
    by_columns: float = 0.5


def comparison_of(context: Context) -> Comparison:
    """With no nodes, if there are too few to compare."""
    return context.shared("comparison", lambda: _compare(context), keep=True)


def _compare(context: Context) -> Comparison:
    folds = context.folds
    nothing = Comparison(folds.hidden[:0], folds.hidden[:0])
    if len(folds.hidden) < FEWEST_TO_FIT or not has_many_unknown(context):
        return nothing
    near, is_known = _nearness(context, context.fixed), folds.known != NONE
    compared = _could_be_known(context, is_known, near)
    known, unknown = (
        nodes[:: 1 + len(nodes) // _MOST_NODES]
        for nodes in (folds.hidden[compared[folds.hidden]], np.flatnonzero(compared & ~is_known))
    )
    if len(known) < FEWEST_TO_FIT or len(unknown) < FEWEST_UNKNOWN:
        return nothing
    rows, features = np.append(known, unknown), context.features
    columns = features.encoded.numbers.values[rows, :_MOST_COLUMNS] if features else np.empty((len(rows), 0))
    inputs = np.column_stack([np.sqrt(near[rows]), np.log1p(context.graph.count[rows]), columns])
    return Comparison(known, unknown, _told_apart(inputs, len(known)), _told_apart(columns, len(known)))


def has_many_unknown(context: Context) -> bool:
    """A few unknown nodes among many known ones are taken to be like them."""
    known = int(context.counts.sum())
    return context.evidence.nodes - known >= max(FEWEST_UNKNOWN, known / 4)


def significant_area(scores: Array, others: Array, tests: int = 1) -> float:
    """The area under the curve if the scores are significantly above the others, and else 0.5."""
    area, errors = area_under_curve(scores, others), np.sqrt(ERRORS**2 + 2 * np.log(tests))  # about Bonferroni's
    return area if area - 0.5 >= errors * np.sqrt((1 / len(scores) + 1 / len(others)) / 12) else 0.5


def has_suspects(context: Context, comparison: Comparison, label: int) -> bool:
    """Whether the known nodes without this label were picked for their ties to it, as a review queue picks them.

    Such ties teach the views that a node without any is a case. Suspects are far nearer to the label than the unknown
    nodes are. A cluster of known nodes does not explain that if they are nearer to it than the cases are, or than they
    are to other known nodes. Nor does heterophily, unless it also holds among the unknown nodes.
    """
    known, unknown = comparison.known, comparison.unknown
    cases, cleared = (known[(context.folds.known[known] == label) == side] for side in (True, False))
    if min(len(cases), len(cleared)) < 2:
        return False
    to_label, to_known = _nearness(context, context.seeds[:, :, label]), _nearness(context, context.fixed)
    excess = to_label - to_known * to_label[unknown].sum(axis=0) / (to_known[unknown].sum(axis=0) + 1e-9)
    error = np.sqrt(sum(excess[nodes].var(axis=0) / len(nodes) for nodes in (cleared, unknown)))
    of_cleared, of_cases, of_unknown = (to_label[nodes].mean(axis=0) for nodes in (cleared, cases, unknown))
    picked = (of_cleared > _OVER_CASES * of_cases) | (excess[cleared].mean(axis=0) > ERRORS * error + 1e-6)
    at_one_step, at_two = picked & (of_cleared > _OVER_UNKNOWN * of_unknown)
    return bool(at_two or (at_one_step and not _may_be_heterophily(context, excess[:, 0])))


def is_dense_core(context: Context) -> bool:
    """Whether the known nodes of every label have more neighbours than the other nodes, and none is like those.

    No mix of the labels explains that, and by their degrees the other nodes would all pass for the least linked label.
    """
    comparison, degree = comparison_of(context), context.graph.count
    truth, unknown = context.folds.known[comparison.known], degree[comparison.unknown]
    groups = [degree[comparison.known[truth == label]] for label in np.unique(truth)]
    areas = [significant_area(group, unknown) for group in groups if len(group) >= FEWEST_TO_FIT]
    return comparison.area >= _NO_OVERLAP and len(areas) > 1 and min(areas) > 0.5


def _nearness(context: Context, marked: Array) -> Array:
    """(n, 2): the share of the (n, folds) marked nodes one and two steps away. No hidden node counts for itself."""
    folds, graph, nodes = context.folds, context.graph, np.arange(context.evidence.nodes)
    one = graph.mean_of(marked)
    # Unknown nodes are read from copies that hide some labels too, or they would all seem nearer.
    copy = np.where(folds.copy > 0, folds.copy, 1 + nodes % (folds.count - 1))
    return np.stack([step[nodes, copy] for step in (one, graph.mean_of(one))], axis=1)


def _could_be_known(context: Context, is_known: Array, near: Array) -> Array:
    """The nodes that have edges, and are of the known ones' kinds."""
    found: Array = context.graph.graph.degree > 0
    if kinds := context.task.kinds:
        found &= np.isin(kinds.values, kinds.values[is_known])
    if columns := context.task.columns.named:
        filled = np.any([column.filled() for column in columns], axis=0)
        found &= filled | ~filled[is_known].all()
    # Where only one side of a bipartite graph has labels, that side is what the known nodes are a sample of.
    if (others := found & ~is_known).any() and near[context.folds.hidden, 0].mean() < 0.1 * near[others, 0].mean():
        found &= (near[:, 0] == 0) & (near[:, 1] > 0)
    return found


def _told_apart(inputs: Array, first: int) -> float:
    """How well a linear discriminant tells the first rows from the rest. Each half of the rows is held out in turn."""
    inputs, row = (inputs - inputs.mean(axis=0)) / (inputs.std(axis=0) + 1e-9), np.arange(len(inputs))

    def fitted(rows: Array) -> Array:
        groups = inputs[rows & (row < first)], inputs[rows & (row >= first)]
        centred = [group - group.mean(axis=0) for group in groups]
        within = sum(np.einsum("ka,kb->ab", group, group) / len(group) for group in centred)
        difference = groups[0].mean(axis=0) - groups[1].mean(axis=0)
        return np.asarray(np.linalg.solve(within + 0.5 * np.eye(len(difference)), difference))

    even = row % 2 == 0
    held_out = np.where(even, inputs @ fitted(~even), inputs @ fitted(even))
    return significant_area(held_out[:first], held_out[first:])


def _may_be_heterophily(context: Context, excess: Array) -> bool:
    """Whether linked unknown nodes, which no selection touched, are near different labels; or too few are linked."""
    edges, some = context.edges, slice(None, None, 1 + len(context.edges) // _MOST_EDGES)
    ends = np.stack([edges.source[some], edges.target[some]])
    sides = np.sign(excess[ends[:, (context.folds.known[ends] == NONE).all(axis=0) & (ends[0] != ends[1])]])
    if (sides := sides[:, sides.all(axis=0)]).shape[1] < FEWEST_UNKNOWN:
        return True
    return bool((sides - sides.mean()).prod(axis=0).mean() < _HETEROPHILY * sides.var())
