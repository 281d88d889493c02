"""Each view's default weight: what the blend shrinks towards, and uses when too few labels are known to check it.

A view that is not listed starts from 0, and gets only the weight that its out-of-fold scores earn.
"""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

import numpy as np

from relax_core.learn.stack.view import View
from relax_core.task.arrays import Array

# When every node has a prior or telling columns, the label-only views keep this share of their weight.
_BESIDE_GUESSES = 0.15
# When past edges are trusted, today's graph keeps this share, since those graphs hold today's edges too.
_BESIDE_PAST_EDGES = 0.1
# Past edges keep this share beside guesses, since memory has many more known labels than one task.
_PAST_BESIDE_GUESSES = 0.5
# Counts keep this share where past edges carry the same known labels, and nothing was guessed.
_COUNTS_BESIDE_EDGES = 0.08
# So many of a task's own known labels halve the default of what other graphs teach. They can then check it.
_HALVED_BY = 30


class Default(NamedTuple):
    weight: float
    factors: tuple[str, ...]  # of `factors` below, each from 0 to 1
    reason: str


_TODAY, _PAST = ("no guesses", "no past edges"), ("memory", "few guesses")
DEFAULTS = {
    "graph: spread": Default(0.25, _TODAY, "Sharp near known nodes, but it favours large labels."),
    "graph: spread further": Default(0.15, _TODAY, "Reaches nodes far from any known one, but blurs."),
    "graph: even": Default(0.7, _TODAY, "The steadiest with few known labels: large labels cannot swallow small ones."),
    "no graph: degree": Default(0.2, ("no guesses",), "A weak hint on most graphs."),
    "learned tables: spread": Default(0, (), "Noise unless neighbours differ, which only known labels can show."),
    "given tables: anchored": Default(1, (), "The user stated these tables."),
    "prior: own": Default(0.7, (), "Under 1, since classifiers are apt to be too sure."),
    "neighbours' priors: spread": Default(0.4, (), "Many guesses, but not independent ones."),
    "columns: own": Default(0.5, (), "As a prior, but the views below repeat some of it."),
    "columns: words": Default(0.05, (), "Far too sure of itself; the regression says most of it."),
    "neighbours' columns: kernel": Default(0.1, (), "As hops, and the only curved model for many labels and columns."),
    "neighbours' columns: guesses": Default(0.3, (), "As neighbours' priors."),
    "neighbours' columns: hops": Default(0.1, (), "Has many inputs, so it needs many known labels."),
    "neighbours' columns: smoothed": Default(0.2, (), "Learns from few labels where neighbours are alike."),
    "links: rows": Default(0.1, (), "Adds to spreading on dense graphs only."),
    "trees: forest": Default(0.25, (), "The best single view on most tables, and steady."),
    "trees: boosting": Default(0.1, (), "Sharper than the forest, and noisier."),
    "trees: own columns": Default(0.1, (), "Finds thresholds that are lost among all the other inputs."),
    **{
        f"{source}: {name}": Default(share * weight, _PAST, reason)
        for source, share, reason in (
            ("past edges", 0.7, "As on today's graph; all past edges say more than the latest."),
            ("recent edges", 0.3, "As on today's graph; they follow a graph that changes."),
        )
        for name, weight in (("spread further", 0.15), ("even", 0.7))
    },
    "past graphs: regression": Default(0.6, ("few known",), "Carries over to a graph whose numbers have shifted."),
    "past graphs: forest": Default(0.4, ("few known",), "Finds thresholds, but cannot go beyond what it has seen."),
    "counts: all": Default(0.65, ("memory", "guesses"), "Only counts remember priors; edges say the rest better."),
    "counts: recent": Default(0.65, ("memory", "guesses"), "The same, for nodes that change."),
    "counts of neighbours: spread": Default(0.4, ("memory", "guesses"), "As neighbours' priors."),
}


def factors(guessed: float, trust: float, past_edges: bool, known: int) -> dict[str, float]:
    """`guessed` is the share of nodes with a prior or telling columns, and `trust` how far memory agrees with today."""
    no_guesses = 1 - (1 - _BESIDE_GUESSES) * guessed
    return {
        "no guesses": no_guesses,
        "few guesses": max(no_guesses, _PAST_BESIDE_GUESSES),
        "guesses": 1 - (1 - _COUNTS_BESIDE_EDGES) * no_guesses * past_edges,
        "no past edges": 1 - (1 - _BESIDE_PAST_EDGES) * trust * past_edges,
        "memory": trust,
        "few known": _HALVED_BY / (_HALVED_BY + known),
    }


def default_weights(views: Mapping[str, View], situation: Mapping[str, float]) -> Array:
    def weight(view: View) -> float:
        default = DEFAULTS.get(view.name, Default(0, (), ""))
        return default.weight * view.reliability * prod(situation[name] for name in default.factors)

    return np.array([weight(view) for view in views.values()])
