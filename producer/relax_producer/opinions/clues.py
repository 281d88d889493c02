"""A target's prior, from how the reviews speak of it.

Each clue adds to a label's log odds, in proportion to the share of the target's mentions that show it.
The word lists here hold grammar and verbs. None holds a noun.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from spacy.tokens import Span, Token
from wordfreq import zipf_frequency

from relax_producer.opinions.language import English
from relax_producer.opinions.targets import Target

_ACQUIRING = {"buy", "purchase", "own", "order", "return", "recommend", "receive", "choose", "sell"}
_HAVING = {"have", "include", "offer", "feature", "provide", "lack", "come", "support"}
_ANIMATE = {"say", "tell", "think", "want", "buy", "love", "like", "complain", "ask", "know", "recommend", "give"}
_ONE_OF_A_KIND = {"other", "another", "previous", "old", "new", "first", "second", "best"}

# (entity, nil), each against aspect.
_BASE = (-2.49, -1.0)  # Not round, or a sum of round weights could tie with aspect.
_WEIGHTS = {
    "this": (14, 0),
    "what it is": (6, 0),
    "acquired": (8, 0),
    "has parts": (6, 0),
    "name": (3, -1),
    "one of a kind": (6, 1),
    "my": (2, 2),
    "its": (-6, -5),
    "had": (-3, -2),
    "described": (0, -4),
    "acts": (0, 6),
    "indefinite": (0, 2),
    "adverbial": (-2, 5),
    "not a noun": (-3, -1),
}
# No target shows these more often than the product's own kind: "this camera", "other cameras".
_MARKS_OF_THE_KIND = {"this": 6, "one of a kind": 1.5}


def is_whole(word: Token) -> bool:
    """Whether it stands where `camera` does in `the lens of the camera`."""
    of = word.dep_ == "pobj" and word.head.lower_ == "of" and word.head.head.pos_ == "NOUN"
    return of and any(child.lower_ in ("the", "this", "my") for child in word.lefts)


def _clues(mention: Span, named: set[str]) -> Iterator[str]:
    word, doc = mention.root, mention.doc
    before = {child.lower_ for child in word.lefts if child.i < mention.start}
    verb = word.head.lemma_.lower()
    definite = bool(before & {"the", "this", "my"})
    found = {
        "this": "this" in before and word.dep_ != "npadvmod",
        "what it is": word.dep_ == "attr" and any(c.lower_ in {"it", "this", *named} for c in word.head.lefts),
        "acquired": word.dep_ == "dobj" and verb in _ACQUIRING,
        "has parts": word.dep_ == "poss" or is_whole(word) or (word.dep_ == "nsubj" and verb in _HAVING),
        "name": not word.is_sent_start and word.pos_ == "PROPN" and not doc[max(mention.start - 1, 0)].is_upper,
        "one of a kind": bool(before & _ONE_OF_A_KIND),
        "my": bool(before & {"my", "our", "your"}),
        "its": any(child.dep_ == "poss" and child.lower_ not in ("my", "our", "your") for child in word.lefts),
        "had": word.dep_ == "dobj"
        and verb in _HAVING
        and any(c.dep_ == "nsubj" and c.lower_ not in ("i", "we", "you") for c in word.head.lefts),
        "described": word.dep_ == "nsubj" and any(child.dep_ == "acomp" for child in word.head.children),
        "acts": word.dep_ == "nsubj" and verb in _ANIMATE,
        "indefinite": word.pos_ in ("NOUN", "NUM") and word.dep_ != "compound" and not definite,
        "adverbial": word.dep_ == "npadvmod" or word.pos_ in ("NUM", "PRON", "ADP"),
        "not a noun": word.pos_ in ("VERB", "ADJ"),
    }
    return (clue for clue, holds in found.items() if holds)


def priors(product: str, targets: Mapping[str, Target], english: English, words: int) -> dict[str, dict[str, float]]:
    """`words` is the length of the reviews."""
    named = {english.key(word) for word in re.findall(r"[^\W_]+", product)}
    clues = {
        key: Counter(clue for m in target.mentions for clue in _clues(m, named)) for key, target in targets.items()
    }
    most = {clue: max((found[clue] for found in clues.values()), default=0) for clue in _MARKS_OF_THE_KIND}
    found = {}
    for key, target in targets.items():
        count, parts = len(target.mentions), re.findall(r"[^\W_]+", key) or [key]
        # Two unseen mentions, so that one clue in one mention is not certainty.
        entity, nil = (_BASE[k] + sum(_WEIGHTS[c][k] * n for c, n in clues[key].items()) / (count + 2) for k in (0, 1))
        if set(parts) <= named:
            entity += 5
        entity += sum(w * (clues[key][c] / most[c]) ** 0.5 for c, w in _MARKS_OF_THE_KIND.items() if clues[key][c] > 1)
        # A common noun that is named often, but never pointed at or bought, is a part.
        if english.in_dictionary(parts[-1]) and not (
            clues[key]["this"] or clues[key]["acquired"] or set(parts) <= named
        ):
            entity -= min(count / 10, 3)
        entity += 2 * bool(re.fullmatch(r"[a-z]+\d+[a-z]*", parts[-1])) + (not english.in_dictionary(parts[-1]))
        # A word that is no commoner here than in English at large is not about the product.
        expected = 10 ** (zipf_frequency(key, "en") - 9) * words
        nil += min(max(2 - 1.2 * math.log((count + 0.5) / (expected + 0.05)), -2), 3) if len(parts) == 1 else -1
        odds = {"entity": math.exp(min(entity, 8)), "aspect": 1.0, "nil": math.exp(nil)}
        found[key] = {label: round(value / sum(odds.values()), 4) for label, value in odds.items()}
    return found
