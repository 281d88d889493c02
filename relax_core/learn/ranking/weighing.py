"""Fits the weights of a ranking's views: on today's hidden verdicts, and on who was confirmed after past tasks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from relax_core.learn.ranking import outcomes
from relax_core.learn.ranking.cases import CLEARED, CONFIRMED, Cases
from relax_core.learn.stack import blend
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.fitting import minimise
from relax_core.task.arrays import Array

# How far each fit may move a weight, as a variance. In the second, the weights add up to 1.
_BY_VERDICTS, _BY_OUTCOMES = 0.1, 0.01
FREE_SLOPE = 4.0  # the same, for a slope that the outcomes are to decide
# A weight keeps this share of its default, so that its view still decides where nothing else does.
_LEAST_SHARE = 0.01
_MOST_UNKNOWN, _LEAST_SPREAD = 2000, 0.1
# Cases that a queue found look like whatever put them in it. So against the unknown nodes they count as so many in all.
_FOUND = 20


class Contrast(NamedTuple):
    """Cases, and other nodes that they are to be told from."""

    scores: Array  # (rows, views)
    hit: Array  # bool. It has both values
    weight: Array


def regression(contrasts: Sequence[Contrast], default: Array, variance: float) -> Array:
    """Logistic, with weights that are shrunk towards `default`; and then an intercept for each contrast."""
    scores, hit, weight = map(np.concatenate, zip(*contrasts, strict=True))
    which = np.repeat(np.eye(len(contrasts)), [len(each.hit) for each in contrasts], axis=0)
    inputs = np.zeros((len(hit), len(default) + len(contrasts), 2), np.float32)
    inputs[:, :, 1] = np.hstack([scores, which])
    odds = [
        np.log(each.weight[each.hit].sum() / each.weight[~each.hit].sum()) - np.mean(each.scores @ default)
        for each in contrasts
    ]
    precision = np.diag([1 / variance] * len(default) + [1e-3] * len(odds))
    lowest = np.append(_LEAST_SHARE * default, [-np.inf] * len(odds))
    return minimise(inputs, hit, weight, np.append(default, odds), precision, lowest).parameters


def slope_and_shift(score: Array, hit: Array, weight: Array, variance: float) -> list[float]:
    """Platt scaling, with a slope that is shrunk towards 1."""
    return list(regression([Contrast(score[:, None], hit, weight)], np.ones(1), variance).tolist())


def some_unknown(cases: Cases) -> Array:
    unknown = np.flatnonzero(cases.open)
    return unknown[:: 1 + len(unknown) // _MOST_UNKNOWN]


def by_verdicts(context: Context) -> Array:
    """By how the views so far tell hidden confirmed nodes from unknown ones, and from hidden cleared ones."""
    cases, default = Cases.of(context), context.default_weights
    confirmed, cleared = cases.hidden(CONFIRMED), cases.hidden(CLEARED)
    if len(confirmed) < blend.FEWEST_TO_FIT or not (len(default) and cases.open.any()):
        return default

    def against(others: Array, weight: float) -> Contrast:
        nodes = np.append(confirmed, others)
        scores = np.column_stack([each.values[nodes, cases.label] for each in context.earlier.values()])
        return Contrast(scores, cases.verdict[nodes] == CONFIRMED, np.full(len(nodes), weight))

    contrasts = [against(some_unknown(cases), min(_FOUND / len(confirmed), 1.0) if len(cleared) else 1.0)]
    contrasts += [against(cleared, 1.0)] if len(cleared) else []
    return regression(contrasts, default, _BY_VERDICTS)[: len(default)]


def by_outcomes(context: Context) -> Array:
    """By how the views' stored scores told who would be confirmed. The weights add up to 1."""
    default = context.default_weights / (context.default_weights.sum() or 1)
    if not (len(default) and (examples := context.memory.examples) and (past := outcomes.past_outcomes(context))):
        return default
    scores = examples.values(list(map(outcomes.score_id, context.earlier)), past.rows)
    # A task that lacked most of the weight would credit the other views with all of it.
    rows = ~np.isnan(scores) @ default > 0.5
    if not 0 < past.hit[rows].sum() < rows.sum():
        return default
    # The evidence is only as strong as the number of confirmed nodes.
    weight = past.weight[rows] * past.confirmed / past.weight[past.hit].sum()
    scores, hit = np.nan_to_num(scores[rows]), past.hit[rows]
    # The blend's scale is fitted first, or every weight would rise to make up for it.
    scale = max(slope_and_shift(scores @ default, hit, weight, FREE_SLOPE)[0], 1.0)
    # Standardised, so that a view on a small scale is turned down as soon as any other.
    spread = np.maximum(scores.std(axis=0), _LEAST_SPREAD)
    weights = regression([Contrast(scale * scores / spread, hit, weight)], default * spread, _BY_OUTCOMES)[:-1] / spread
    return np.asarray(weights / weights.sum())
