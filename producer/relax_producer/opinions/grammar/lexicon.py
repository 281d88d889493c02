"""Lists of opinion words, and which of those words are said of another, by the dependency parse."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from spacy.tokens import Span, Token
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from relax_core.errors import InputError
from relax_producer.files.access.decoding import decoded
from relax_producer.files.access.sources import read_whole

_NEGATORS = {"no", "not", "never", "hardly", "barely", "without", "neither", "n't", "dont", "doesnt", "isnt"}
_NOBODY = {"nobody", "none", "noone"}


def lexicon_polarity(
    words: Mapping[str, int], mentions: Sequence[Span], progress: Callable[[int, int], None]
) -> list[float]:
    """For each mention, the balance of the opinion words that are said of it."""
    return [sum(opinions_of(mention.root, words)) for mention in mentions]


def opinions_of(word: Token, polarity: Mapping[str, int]) -> list[int]:
    """+1 or -1 for each opinion word that is about `word`, after negation."""
    words = dict.fromkeys(each for first in said_of(word) for each in _with_conjuncts(first))
    return [sign for said in words if (sign := sign_of(said, polarity))]


def sign_of(said: Token, polarity: Mapping[str, int]) -> int:
    """+1 or -1 for an opinion word, after negation, and 0 for any other word."""
    sign = polarity.get(said.lower_) or polarity.get(said.lemma_.lower(), 0)
    if said.pos_ == "ADJ" and any(child.lower_ == "too" and child.i < said.i for child in said.children):
        sign = -1
    if not sign or said.pos_ in ("ADP", "SCONJ", "INTJ"):  # "Like" is an opinion only as a verb.
        return 0
    return -sign if is_negated(said) else sign


def said_of(word: Token) -> Iterator[Token]:
    yield from (child for child in word.children if child.dep_ == "amod")
    for clause in (child for child in word.children if child.dep_ == "relcl"):
        yield from _predicate(clause)
    while word.dep_ == "conj" and word.head.pos_ in ("NOUN", "PROPN"):
        word = word.head
    if word.dep_ in ("nsubj", "nsubjpass"):
        yield from _predicate(word.head)
    elif word.dep_ == "dobj":
        yield word.head
    elif word.dep_ == "pobj" and word.head.lower_ in ("with", "of", "about", "by"):
        yield word.head.head
    elif word.dep_ == "xcomp" and word.pos_ == "VERB":  # easy to use
        yield word.head
        yield from (child for child in word.head.children if child.dep_ == "acomp")
    elif word.pos_ == "VERB":  # works well
        yield from (child for child in word.children if child.dep_ in ("advmod", "acomp"))


def _predicate(verb: Token) -> Iterator[Token]:
    yield verb
    for child in verb.children:
        if child.dep_ in ("acomp", "advmod", "attr", "oprd"):
            yield child
        if child.dep_ == "attr" or (child.dep_ == "dobj" and verb.lemma_ in ("have", "make", "take")):
            yield from (adjective for adjective in child.children if adjective.dep_ == "amod")


def _with_conjuncts(word: Token) -> Iterator[Token]:
    """`great and cheap`, but not `is great and the lens is bad`, which has its own subject."""
    yield word
    for child in word.children:
        if child.dep_ == "conj" and child.pos_ == "ADJ" and not any(c.dep_ == "nsubj" for c in child.children):
            yield from _with_conjuncts(child)


def is_negated(said: Token) -> bool:
    word, negations = said, int(_is_played_down(said))
    while True:
        for child in word.children:
            negations += child.dep_ == "nsubj" and (
                child.lower_ in _NOBODY or (child.text.lower() == "one" and child.left_edge.lower_ == "no")
            )
            only = child.i + 1 < len(child.doc) and child.nbor().lower_ in ("only", "just")
            negations += (child.dep_ == "neg" or child.lower_ in _NEGATORS) and not only
        negations += word.dep_ == "conj" and any(child.lower_ == "nor" for child in word.head.children)
        negations += word.dep_ == "pobj" and word.head.lower_ == "without"
        if word.dep_ not in ("amod", "acomp", "attr", "advmod", "dobj", "oprd"):
            # "Could be better" is a complaint, and "could not be better" is praise.
            wished = word.lemma_ == "be" and any(child.lower_ in ("could", "should") for child in word.children)
            return (negations + (wished and said.tag_ in ("JJR", "RBR"))) % 2 == 1
        word = word.head


def _is_played_down(word: Token) -> bool:
    """As in "few problems" or "nothing to criticize"; but not "a few problems"."""
    if word.tag_ == "VB" and word.dep_ in ("relcl", "acl", "xcomp", "advcl"):
        return any(each.lower_ in ("nothing", "little") and each.dep_ in ("attr", "dobj") for each in word.ancestors)
    before = {each.lower_ for each in word.subtree if each.i < word.i}
    return word.tag_ == "NNS" and bool(before & {"few", "fewer", "less", "zero"}) and "a" not in before


def vader() -> dict[str, int]:
    scores = SentimentIntensityAnalyzer().lexicon
    return {word: 1 if score > 0 else -1 for word, score in scores.items() if abs(score) >= 0.5}


def read_lexicon(name: str) -> dict[str, int]:
    """A folder with positive.txt and negative.txt, or a file with a word and a signed score on each line."""
    if name.lower() == "vader" and not Path(name).exists():
        return vader()

    def lines(path: Path) -> list[str]:
        text = decoded(read_whole(str(path)), None).lower()
        return [line.strip() for line in text.splitlines() if line.strip() and not line.startswith((";", "#"))]

    if Path(name).is_dir():
        signs = {"positive.txt": 1, "negative.txt": -1}
        return {word: sign for file, sign in signs.items() for word in lines(Path(name, file))}
    polarity = {}
    for number, line in enumerate(lines(Path(name))):
        if found := re.match(r'"?(.+?)"?\s*[,;\t ]\s*"?([+-]?\d*[.,]?\d+)', line):
            score = float(found[2].replace(",", "."))
            polarity[found[1]] = (score > 0) - (score < 0)
        elif number:
            raise InputError(f"{name}: {line!r:.80} is not a word and a score, as in: flimsy,-1")
    if not polarity:
        raise InputError(f"{name}: there is no word in it. Write a word and a score on each line, as in: flimsy,-1")
    return polarity
