"""The verdicts that a page offers for a node, and their keys."""

from collections.abc import Sequence
from typing import NamedTuple

from relax_core.explain.review.profile import NodeProfile

_DIGITS, _LIKELIEST = 9, 4


class Choices(NamedTuple):
    suggested: str | None
    others: list[tuple[str, str]]  # a key and a label
    rest: list[str]  # every label, if some have no key


def choices(node: NodeProfile, labels: Sequence[str]) -> Choices:
    newest = node.newest
    suggested = (newest and newest.rank) or (node.pinned and node.pin) or (newest.label if newest else node.label)
    labels = sorted({*labels, *(newest.labels if newest else ())})
    others = [label for label in labels if label != suggested]
    if suggested and len(others) == 1:
        return Choices(suggested, [("n", others[0])], [])
    if len(labels) <= _DIGITS:
        # A label keeps its digit from node to node.
        return Choices(suggested, [(str(labels.index(label) + 1), label) for label in others], [])
    others.sort(key=lambda label: -(newest.probabilities.get(label, 0) if newest else 0))
    return Choices(suggested, [(str(k), label) for k, label in enumerate(others[:_LIKELIEST], 1)], labels)
