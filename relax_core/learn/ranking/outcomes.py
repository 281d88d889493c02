"""Past nodes' features before they were confirmed or not. Only the knowledge base knows both."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from relax_core.features.feature import Feature
from relax_core.learn.inputs.examples import KNOWN
from relax_core.learn.inputs.memory import PastExamples
from relax_core.learn.ranking.cases import Cases
from relax_core.learn.stack.context import Context
from relax_core.task.arrays import NONE, Array

# An example is positive if it was confirmed within so many tasks; more, where confirmations are slower than that.
_SOON, _USUAL_DELAY = 3, 75  # the second is a percentile
_FADING = 0.9  # for each third of that
_FEWEST_CONFIRMED = 5
_MOST_NEGATIVES, _CLEARED_WEIGHT = 3000, 3.0
_SUMMED = {"least": np.fmin, "greatest": np.fmax}


class Outcomes(NamedTuple):
    """Past examples that had no label then."""

    rows: Array  # of the examples
    hit: Array  # bool: confirmed soon afterwards
    weight: Array
    confirmed: int  # distinct nodes among the hits
    horizon: int  # in tasks: how soon a hit was confirmed, at the latest


def were_unknown(examples: PastExamples) -> Array:
    return np.asarray((examples.values([KNOWN])[:, 0] == 0) & ((examples.label == NONE) | (examples.delay > 0)))


def outcomes(examples: PastExamples | None, label: int) -> Outcomes | None:
    if examples is None:
        return None
    unknown = were_unknown(examples)
    later = unknown & (examples.label == label)
    # Each node's last example before its label says how long confirming takes.
    _, last = np.unique(examples.node[later], return_index=True)
    if len(last) < _FEWEST_CONFIRMED:
        return None
    soon = max(_SOON, float(np.percentile(examples.delay[later][last], _USUAL_DELAY)))
    hit = later & (examples.delay <= soon)
    weight = _FADING ** (examples.age * _SOON / soon) / examples.share
    # A recent example may only be waiting for its label.
    weight *= np.where(examples.label == NONE, np.minimum(examples.age / soon, 1), 1)
    weight *= np.where((examples.label != NONE) & (examples.label != label), _CLEARED_WEIGHT, 1)
    # A node is a hit in each of its last few tasks, and must count once.
    _, which, times = np.unique(examples.node[hit], return_inverse=True, return_counts=True)
    weight[hit] /= times[which]
    negatives = np.flatnonzero(unknown & ~hit)
    # Drawn by their weights, which then need not differ as much.
    chance = (
        np.minimum(weight[negatives] * _MOST_NEGATIVES / weight[negatives].sum(), 1)
        if len(negatives) > _MOST_NEGATIVES
        else np.ones(len(negatives))
    )
    drawn = np.random.default_rng(0).random(len(negatives)) < chance
    weight[negatives] /= chance
    rows = np.concatenate([np.flatnonzero(hit), negatives[drawn]])
    confirmed, horizon = len(times), int(examples.delay[hit].max())
    return Outcomes(rows, hit[rows], weight[rows], confirmed, horizon) if drawn.any() else None


def so_far(inputs: Sequence[Feature], examples: PastExamples | None) -> Iterator[Feature]:
    """Each summary of a node's edges over all its tasks, carried on from its last example."""
    today = [found for found in inputs if found.origin and found.origin.of == "edges"]
    if not today:
        return
    before = np.full((len(today[0].values), len(today)), np.nan, np.float32)
    if examples is not None:
        nodes, last = np.unique(examples.node, return_index=True)
        here = nodes < len(before)
        before[nodes[here]] = examples.values([f"{found.id}_so_far" for found in today])[last[here]]
    for found, earlier in zip(today, before.T, strict=True):
        combine = _SUMMED.get(found.id.split("_")[0], lambda a, b: (np.fmin(a, b) + np.fmax(a, b)) / 2)
        yield Feature(f"{found.id}_so_far", found.origin, combine(found.values, earlier))


def features(context: Context) -> list[Feature]:
    """Those that a ranking's examples keep."""

    def made() -> list[Feature]:
        cases, own = Cases.of(context), context.transferable
        return [*own, *so_far(own, context.memory.examples), *cases.walks(), *cases.surroundings(context)]

    return context.shared("ranking features", made, keep=True)


def score_id(view: str) -> str:
    """Of the feature in which an example keeps a view's score. That was made before its label came, so has no leak."""
    return f"rank_by_{view}"


def past_outcomes(context: Context) -> Outcomes | None:
    return context.shared("outcomes", lambda: outcomes(context.memory.examples, Cases.of(context).label), keep=True)
