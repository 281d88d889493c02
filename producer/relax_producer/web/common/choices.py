"""The verdicts that a page offers for a node, and their keys."""

from collections.abc import Sequence
from typing import NamedTuple

from relax_core.explain.review.profile import NodeProfile

_DIGITS, _LIKELIEST = 9, 4


class Choices(NamedTuple):
    suggested: str | None
    others: list[tuple[str, str]]  # a key and a label
    rest: list[str]  # every label, if some have no key
    shown_label: str | None  # what the page says of the node, for the log
    shown_score: float | None


def choices(node: NodeProfile, labels: Sequence[str]) -> Choices:
    newest = node.newest
    suggested = (newest and newest.rank) or (node.pinned and node.pin) or (newest.label if newest else node.label)
    labels = sorted({*labels, *(newest.labels if newest else ())})
    others = [label for label in labels if label != suggested]
    # N only ever rejects what the model says. Where it could also take back a person's word, the key is a digit.
    if suggested and len(others) == 1 and newest and (newest.rank or not (node.pin or newest.known)):
        keys, rest = [("n", others[0])], list[str]()
    elif len(labels) <= _DIGITS:
        # A label keeps its digit from node to node.
        keys, rest = [(str(labels.index(label) + 1), label) for label in others], []
    else:
        others.sort(key=lambda label: -(newest.probabilities.get(label, 0) if newest else 0))
        keys, rest = [(str(k), label) for k, label in enumerate(others[:_LIKELIEST], 1)], labels
    return Choices(suggested, keys, rest, *_shown(node))


def _shown(node: NodeProfile) -> tuple[str | None, float | None]:
    newest = node.newest
    if node.pinned or not newest:
        return node.label, None
    if newest.known or newest.outdated:
        return newest.label if newest.known else None, None
    return (newest.rank, newest.probabilities.get(newest.rank)) if newest.rank else (newest.label, newest.confidence)
