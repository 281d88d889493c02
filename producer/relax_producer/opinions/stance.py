"""How far the parse bears out that a clause praises a mention, or complains of it.

A model with no neutral class gives a side to nearly any clause, even one that states a fact or names it in passing.
"""

from collections.abc import Iterator, Mapping
from enum import Enum

from spacy.tokens import Span, Token

from relax_producer.opinions.lexicon import is_negated, opinions_of, sign_of

_SUBJECTS = ("nsubj", "nsubjpass")
_PREDICATES = ("attr", "acomp", "oprd", "ROOT")
_OTHER_CLAUSES = ("advcl", "ccomp", "parataxis", "relcl", "csubj")
_JUDGES = {"i", "we", "everyone", "everybody", "nobody", "one"}
_CONDITIONS = ("if", "unless", "whether")
_CONCERNING = ("with", "of", "about", "in", "because")
# Reviews name a fault with these, and a general list of opinion words lacks them.
_FAULTS = {"issue", "drawback", "downside", "downfall", "malfunction", "bug", "glitch", "junk", "nightmare", "wish"}
_SHORTFALLS = ("no", "only", "hardly", "barely")
_REPAIRS = {"replace", "repair", "reinstall", "exchange"}


class Support(Enum):
    NONE = 0  # It is named in passing, or in a question or a condition.
    INVOLVED = 1  # It is an object, as in "it wiped my disk"; or what is said of it seems to take the other side.
    TOPIC = 2  # The clause is about it, in words that no list has: "the lid fell off".
    WORDED = 3  # The clause is about it, and has a denial or an opinion word of that side.
    DIRECT = 4  # Such a word is said of it: "a flimsy lid".


def support(clause: Span, word: Token, side: int, opinion_words: Mapping[str, int]) -> Support:
    """`side` is 1 for praise and -1 for a complaint."""
    if clause.start > word.i:  # I ordered the pizza. It was cold.
        word = next(each for each in clause if each.dep_ in (*_SUBJECTS, "expl"))
    head = _phrase_head(word)
    if _is_supposed(head, clause):
        return Support.NONE
    if direct := _sides_said_of(word, opinion_words):
        return Support.DIRECT if side in direct else Support.INVOLVED
    sides = _sides_of([each for each in _statement(head) if each in clause], opinion_words)
    is_described = any(child.dep_ == "amod" and child.tag_ == "JJ" for child in head.children)
    if _is_the_topic(head):
        return Support.WORDED if side in sides else Support.TOPIC
    if head.dep_ == "dobj" or (head.dep_ == "pobj" and head.head.lower_ in _CONCERNING):
        return Support.TOPIC if side in sides and (is_described or head.dep_ == "pobj") else Support.INVOLVED
    return Support.NONE


def _sides_said_of(word: Token, opinion_words: Mapping[str, int]) -> set[int]:
    verb = word.head
    if word.dep_ in ("dobj", "nsubjpass") and verb.lemma_.lower() in _REPAIRS:
        is_done = verb.tag_ in ("VBD", "VBN") or verb.head.lower_ == "had"
        if is_done and not (is_negated(verb) or any(child.tag_ == "MD" for child in verb.lefts)):
            return {-1}
    # The list has verbs such as "play" and "drop". Only a judge's verb, or advice, is an opinion of its object.
    subjects = {each.lower_ for each in verb.lefts if each.dep_ in _SUBJECTS}
    if word.dep_ == "dobj" and not (subjects & _JUDGES or (not subjects and verb.dep_ == "ROOT")):
        opinion_words = {each.lower_: opinion_words.get(each.lower_, 0) for each in word.subtree}
    signs = set(opinions_of(word, opinion_words))
    # "A longer cord would have been great" tells what it lacks.
    is_wished = word.dep_ == "nsubj" and verb.lemma_ == "be" and any(each.lower_ == "would" for each in verb.lefts)
    return {-1} if is_wished and signs == {1} else signs


def _sides_of(words: list[Token], opinion_words: Mapping[str, int]) -> set[int]:
    """A denial, as in "it does not shut", is a complaint, unless what it denies is a fault."""
    faults = [word for word in words if word.lemma_.lower() in _FAULTS or opinion_words.get(word.lemma_.lower(), 0) < 0]
    sides = {sign_of(word, opinion_words) for word in words} | {1 if is_negated(word) else -1 for word in faults}
    if not faults and any(word.dep_ == "neg" or word.lower_ in _SHORTFALLS for word in words):
        sides.add(-1)
    return sides


def _is_the_topic(word: Token) -> bool:
    if word.dep_ == "pobj" and word.head.lower_ in ("of", "on", "in"):  # The hinge of the lid broke.
        return (part := word.head.head).pos_ == "NOUN" and _phrase_head(part).dep_ in _SUBJECTS
    return word.dep_ in (*_SUBJECTS, *_PREDICATES) or word.pos_ == "VERB"


def _phrase_head(word: Token) -> Token:
    while word.dep_ in ("conj", "appos", "compound", "nmod") and word.head.pos_ in ("NOUN", "PROPN"):
        word = word.head
    return word


def _is_supposed(word: Token, clause: Span) -> bool:
    """A question or a condition claims nothing."""
    return clause[-1].text == "?" or any(
        child.dep_ == "mark" and child.lower_ in _CONDITIONS for above in word.ancestors for child in above.lefts
    )


def _statement(word: Token) -> Iterator[Token]:
    """The words under the nearest verb above it, less the other clauses that hang from them."""
    pending = [next((above for above in word.ancestors if above.pos_ in ("VERB", "AUX")), word.sent.root)]
    while pending:
        yield (each := pending.pop())
        pending += [child for child in each.children if child.dep_ not in _OTHER_CLAUSES or each == word]
