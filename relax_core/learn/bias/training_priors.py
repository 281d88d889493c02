"""Notices priors that a classifier gave for its own training nodes, which would fool the blend.

Such priors look better on the known nodes than they are on the rest. Each hidden node is then
scored with the prior of an unknown node that probably has the same label.
"""

import numpy as np

from relax_core.learn.inputs.probabilities import scaled, sums
from relax_core.task.arrays import Array

NOTE = (
    "the priors are better on the known nodes than on the others, as if a classifier was trained on "
    "them. That was allowed for; out-of-fold priors would do better still."
)
_SIGNIFICANT = 3.0  # standard errors
_MARGIN = 0.02  # a difference too small to matter
# A graph that mends less than this share of the mistakes of guessing errs at random, and not with the priors.
_WEAK_GRAPH = 0.25
_FEWEST, _MOST = 15, 20_000


def leaks_labels(prior: Array, from_graph: Array, hidden: Array, truth: Array, unknown: Array) -> bool:
    """Whether the known nodes' priors are surer than the others, or agree more with the graph."""
    if min(len(hidden), len(unknown)) < _FEWEST:
        return False
    unknown = _sample(unknown)
    guess = prior[hidden].argmax(axis=1), prior[unknown].argmax(axis=1)
    sure = prior[hidden].max(axis=1), prior[unknown].max(axis=1)
    agreement = from_graph[hidden, guess[0]], from_graph[unknown, guess[1]]
    # Honest priors are right about as often as they claim, or less.
    if np.mean(guess[0] == truth) < sure[1].mean() - _MARGIN:
        return False
    return max(_excess(*sure), _excess(*agreement)) > _SIGNIFICANT


def apparent_labels(from_graph: Array, nodes: Array, known: Array, hidden: Array) -> Array:
    """The label that each node would seem to have to a classifier: its own, or the one that the graph gives it.

    A node that lies among another label tends to look like it too, so a good graph and honest priors err on the
    same nodes. Taking them as independent overstates the two together, by about 7 points on Cora.
    """
    guess, shares = from_graph.argmax(axis=1), np.bincount(known[hidden]) / len(hidden)
    better = (np.mean(guess[hidden] == known[hidden]) - shares.max()) / max(1 - shares.max(), 1e-9)
    misled = np.random.default_rng(1).uniform(_WEAK_GRAPH, 1, len(nodes)) < better
    return np.where(misled, guess[nodes], known[nodes])


def stand_ins(prior: Array, from_graph: Array, hidden: Array, truth: Array, unknown: Array, wanted: Array) -> Array:
    """For each wanted label, an unknown node's prior, drawn by the chance that the node has that label."""
    unknown = _sample(unknown)
    guess, graph = prior[unknown].astype(np.float64) + 0.001, from_graph[unknown]
    share = graph.mean(axis=0) + 1e-9

    def joint(power: float) -> Array:
        tempered = scaled(guess**power * share ** (1 - power))
        found: Array = graph * tempered / tempered.mean(axis=0)
        return found

    # If the graph finds hidden labels, how far priors agree with it shows how good they are.
    power = 1.0
    if _excess(from_graph[hidden, truth], share[truth]) > _SIGNIFICANT:
        power = max(np.geomspace(0.05, 4, 25), key=lambda t: np.log(sums(joint(t)) + 1e-12).sum() - np.log(t) ** 2)
    chance, rng = scaled(joint(power) + 1e-12), np.random.default_rng(0)
    drawn = np.empty(len(wanted), np.intp)
    for label in np.unique(wanted):
        drawn[wanted == label] = rng.choice(
            unknown, np.sum(wanted == label), p=chance[:, label] / chance[:, label].sum()
        )
    found: Array = prior[drawn]
    return found


def _sample(nodes: Array) -> Array:
    return nodes[:: -(-len(nodes) // _MOST)]


def _excess(one: Array, other: Array) -> float:
    """By how many standard errors one mean is above the other, past a margin too small to matter."""
    error = np.sqrt(one.var() / len(one) + other.var() / len(other))
    return float((one.mean() - other.mean() - _MARGIN) / (error + 1e-4))
