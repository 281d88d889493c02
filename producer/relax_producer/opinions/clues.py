"""Clues to a target's label, from how the reviews speak of it: as columns for `auto` to learn from, and as a prior.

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
_MOST_ODDS = 8
_SHARES = {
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
    "had with": (-8, 8),
}
# No target shows these more often than the product's own kind: "this camera", "other cameras".
_MARKS_OF_THE_KIND = {"this": 6, "one of a kind": 1.5}
_WEIGHTS = {
    **_SHARES,
    **{f"most {clue}": (weight, 0) for clue, weight in _MARKS_OF_THE_KIND.items()},
    "in the product's name": (5, 0),
    "never pointed at": (-1, 0),
    "model number": (2, 0),
    "no dictionary word": (1, 0),
    "everyday word": (0, 1),
}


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
        # In "I had trouble with the lid", the target is the lid.
        "had with": word.dep_ in ("dobj", "attr", "ROOT")
        and (verb in ("have", "be") or "no" in before)
        and any(after.lower_ == "with" for after in doc[mention.end : mention.end + 1]),
    }
    return (clue for clue, holds in found.items() if holds)


def columns(product: str, targets: Mapping[str, Target], english: English, words: int) -> dict[str, dict[str, float]]:
    """Each target's clues as numbers. `words` is the length of the reviews."""
    named = {english.key(word) for word in re.findall(r"[^\W_]+", product)}
    clues = {
        key: Counter(clue for use in target.uses for clue in _clues(use, named)) for key, target in targets.items()
    }
    most = {clue: max((found[clue] for found in clues.values()), default=0) for clue in _MARKS_OF_THE_KIND}
    found = {}
    for key, target in targets.items():
        count, parts, seen = len(target.uses), re.findall(r"[^\W_]+", key) or [key], clues[key]
        is_name, is_word = set(parts) <= named, english.in_dictionary(parts[-1])
        expected = 10 ** (zipf_frequency(key, "en") - 9) * words
        surprise = math.log((count + 0.5) / (expected + 0.05))
        found[key] = {
            # Two unseen uses, so that one clue in one use is not certainty.
            **{clue: seen[clue] / (count + 2) for clue in _SHARES},
            **{
                f"most {clue}": (seen[clue] / most[clue]) ** 0.5 if seen[clue] > 1 else 0 for clue in _MARKS_OF_THE_KIND
            },
            "in the product's name": is_name,
            # A common noun that is named often, but never pointed at or bought, is a part.
            "never pointed at": min(count / 10, 3) * (is_word and not (seen["this"] or seen["acquired"] or is_name)),
            "model number": bool(re.fullmatch(r"[a-z]+\d+[a-z]*", parts[-1])),
            "no dictionary word": not is_word,
            # A word that is no commoner here than in English at large is not about the product.
            "everyday word": min(max(2 - 1.2 * surprise, -2), 3) if len(parts) == 1 else -1,
            "opinion word": parts[-1] in english.opinion_words,
            "words": len(parts),
            "frequency": math.log((count + 0.5) / (words + 1)),
            "frequency in English": zipf_frequency(key, "en"),
        }
        # Learners then need to find only where the start is wrong.
        for k, label in enumerate(("entity", "nil")):
            odds = _BASE[k] + sum(weights[k] * found[key][clue] for clue, weights in _WEIGHTS.items())
            found[key][f"start for {label}"] = min(max(odds, -_MOST_ODDS), _MOST_ODDS)
    return {key: {name: round(float(value), 4) for name, value in row.items()} for key, row in found.items()}


def prior(clues: Mapping[str, float]) -> dict[str, float]:
    """The same however many labels were given: learners of past labels have to earn their weight beside it."""
    odds = {label: math.exp(clues.get(f"start for {label}", 0)) for label in ("entity", "aspect", "nil")}
    return {label: round(value / sum(odds.values()), 4) for label, value in odds.items()}
