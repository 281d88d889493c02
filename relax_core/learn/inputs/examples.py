"""Draws the examples that a task leaves for later ones."""

import zlib
from collections.abc import Sequence

import numpy as np

from relax_core.features.feature import Feature, matrix
from relax_core.learn.inputs.evidence import Evidence
from relax_core.learn.inputs.memory import MOST_EXAMPLE_CELLS, MOST_EXAMPLES, Examples
from relax_core.task.arrays import Array

KNOWN = "known_then"  # a feature of stored examples only: 1 if the node had a label already
_MOST_PRIORS = 64  # More would leave little room for examples.


def prior_ids(labels: Sequence[str]) -> list[str]:
    return [f"prior_then_of_{zlib.crc32(label.encode()):x}" for label in labels]


def prior_features(evidence: Evidence) -> list[Feature]:
    """The priors, so that a later task can check what a learner adds to them."""
    if evidence.prior is None or len(evidence.labels) > _MOST_PRIORS:
        return []
    priors = np.where(evidence.has_prior, evidence.prior.T, np.float32("nan"))
    return [Feature(id, None, values) for id, values in zip(prior_ids(evidence.labels), priors, strict=True)]


def sampled(features: Sequence[Feature], known: Array, wanted: Array) -> Examples:
    """Up to half of the sample is of the `wanted` nodes, which would be rare in a sample of all."""
    room, rng = min(MOST_EXAMPLES, MOST_EXAMPLE_CELLS // (len(features) + 1)), np.random.default_rng(0)
    first, rest = np.flatnonzero(wanted), np.flatnonzero(~wanted)
    sizes = [min(len(first), max(room // 2, room - len(rest)))]
    sizes.append(min(len(rest), room - sizes[0]))
    node = np.concatenate([rng.permutation(nodes)[:size] for nodes, size in zip((first, rest), sizes, strict=True)])
    share = np.repeat([size / max(len(nodes), 1) for nodes, size in zip((first, rest), sizes, strict=True)], sizes)
    values = np.column_stack([matrix(features, node), known[node]]).astype(np.float32)
    return Examples((*(each.id for each in features), KNOWN), node.astype(np.int32), values, share.astype(np.float32))
