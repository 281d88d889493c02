"""Edges between a product's targets."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from spacy.tokens import Token

from relax_producer.opinions.clues import is_whole
from relax_producer.opinions.targets import Target

_ALIKE = {label: {label: 0.6} for label in ("entity", "aspect", "nil")}
# Given tables also keep these edges from being borrowed: a phone owns a camera, and a camera does not.
RELATIONS = {
    "and": {"source_given_target": _ALIKE, "target_given_source": _ALIKE},
    "kind of": {"source_given_target": _ALIKE, "target_given_source": {}},
    "owns": {
        "source_given_target": {"aspect": {"entity": 0.45, "aspect": 0.35}},
        "target_given_source": {"entity": {"aspect": 0.6}},
    },
}


def edges(targets: Mapping[str, Target]) -> list[dict[str, Any]]:
    longest: dict[Token, str] = {}
    for key in sorted(targets, key=len):
        longest |= {mention.root: key for mention in targets[key].uses}
    found: Counter[tuple[str, str, str]] = Counter()
    for word, key in longest.items():
        if word.dep_ == "conj" and word.head in longest:
            found[longest[word.head], key, "and"] += 1
        elif word.dep_ == "poss" and word.head in longest:  # the camera's lens
            found[key, longest[word.head], "owns"] += 1
        elif is_whole(word) and word.head.head in longest:  # the lens of the camera
            found[key, longest[word.head.head], "owns"] += 1
    for key in targets:
        if (head := key.rpartition(" ")[2]) != key and head in targets:
            found[key, head, "kind of"] += 2
    return [{"source": a, "target": b, "relation": name, "weight": n} for (a, b, name), n in found.items() if a != b]
