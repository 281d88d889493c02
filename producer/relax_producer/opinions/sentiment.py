"""Which opinion words are said of a word, by the dependency parse."""

from collections.abc import Iterator, Mapping

from spacy.tokens import Token

_NEGATORS = {"no", "not", "never", "hardly", "barely", "without", "neither", "nor", "n't", "dont", "doesnt", "isnt"}


def opinions_of(word: Token, polarity: Mapping[str, int]) -> list[int]:
    """+1 or -1 for each opinion word that is about `word`, after negation."""
    signs = []
    for said in dict.fromkeys(each for first in _said_of(word) for each in _with_conjuncts(first)):
        sign = polarity.get(said.lower_) or polarity.get(said.lemma_.lower(), 0)
        if said.pos_ == "ADJ" and any(child.lower_ == "too" and child.i < said.i for child in said.children):
            sign = -1
        if sign and said.pos_ not in ("ADP", "SCONJ", "INTJ"):  # "Like" is an opinion only as a verb.
            signs.append(-sign if _negated(said) else sign)
    return signs


def _said_of(word: Token) -> Iterator[Token]:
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


def _negated(word: Token) -> bool:
    negations = 0
    while True:
        for child in word.children:
            only = child.i + 1 < len(child.doc) and child.nbor().lower_ in ("only", "just")
            negations += (child.dep_ == "neg" or child.lower_ in _NEGATORS) and not only
        negations += word.dep_ == "pobj" and word.head.lower_ == "without"
        if word.dep_ not in ("amod", "acomp", "attr", "advmod", "dobj", "oprd"):
            # "Could not be better" is praise.
            return negations % 2 == 1 and not (word.lemma_ == "be" and any(c.lower_ == "could" for c in word.children))
        word = word.head
