"""How far the parse bears out that a clause praises a mention, or complains of it.

A model with no neutral class gives a side to nearly any clause, even one that states a fact or names it in passing.
"""

from collections.abc import Iterator, Mapping
from enum import Enum

from spacy.tokens import Span, Token

from relax_producer.opinions.grammar.clauses import SUBJECTS, clause_of
from relax_producer.opinions.grammar.lexicon import is_negated, opinions_of, sign_of
from relax_producer.opinions.sides.constructions import COSTS, implied, is_wished_for, stated
from relax_producer.opinions.sides.words import words

_SIDES = (1, -1)
_PREDICATES = words("attr acomp oprd ROOT")
_OTHER_CLAUSES = words("advcl ccomp parataxis relcl csubj")
_JUDGES = words("i we everyone everybody nobody one")
_CONDITIONS = words("if unless whether")
_FEARS = words("worried afraid concerned feared fear worry hope hoping")
_TIMES = words("after before until once")
_CONCERNING = words("with of about because")
_DURATIONS = words("second minute hour day week month year")
_HARMLESS_IF_DENIED = words("affect detract bother mind notice need require matter believe wait")
_SHORTFALLS = words("no only hardly barely wish")


class Support(Enum):
    """A mention has none if it is named in passing, or in a question or a condition."""

    INVOLVED = 1  # The clause is about it in words that no list has, or has a word of that side about another.
    OBJECT = 2  # It is the object of a denial or an opinion word: "it does not read my disks".
    WORDED = 3  # The clause is about it, and has a denial or an opinion word of that side.
    DIRECT = 4  # Such a word is said of it: "a flimsy lid".


def certain_side(word: Token, opinion_words: Mapping[str, int]) -> int:
    """1 for praise and -1 for a complaint where the grammar alone tells, and otherwise 0."""
    if is_wished_for(head := _phrase_head(word)):
        return -1
    if _is_supposed(head, clause_of(word)):
        return 0
    return stated(word, opinion_words) or stated(head, opinion_words)


def support(clause: Span, word: Token, opinion_words: Mapping[str, int]) -> dict[int, Support]:
    """For praise, which is 1, and for a complaint, which is -1. A side that it lacks has no support."""
    if clause.start > word.i:  # I ordered the pizza. It was cold.
        word = next(each for each in clause if each.dep_ in SUBJECTS)
    head = _phrase_head(word)
    if _is_supposed(head, clause):
        return {}
    if direct := _sides_said_of(word, opinion_words):
        return {side: Support.DIRECT if side in direct else Support.INVOLVED for side in _SIDES}
    if head.dep_ == "pobj" and head.head.lower_ == "of" and (whole := head.head.head).pos_ in ("NOUN", "NUM", "PRON"):
        if whole.lemma_.lower() in _DURATIONS:  # It died after a week of use.
            return {}
        head = _phrase_head(whole)  # What is said of the hinge of the lid is said of the lid.
    is_topic = _is_the_topic(head)
    is_object = head.dep_ == "dobj" or (head.dep_ == "pobj" and head.head.lower_ in _CONCERNING)
    if not (is_topic or is_object) or _sets_the_scene(head) or any(w.lower_ in ("your", "not") for w in head.lefts):
        return {}
    sides = _sides_of([each for each in _statement(head) if each in clause], opinion_words) - {0}
    if is_topic:
        is_a_modifier = word.dep_ in ("compound", "nmod")  # "Wifi filtering" is not the wifi.
        return {side: Support.WORDED if side in sides and not is_a_modifier else Support.INVOLVED for side in _SIDES}
    bearing = _sides_of(list(_bearing_on(head)), opinion_words) if sides else ()
    return {side: Support.OBJECT if side in bearing else Support.INVOLVED for side in sides}


def _bearing_on(word: Token) -> Iterator[Token]:
    """Of an object: the words that describe it, and its verb with what denies or qualifies that."""
    yield from (each for each in word.subtree if each.i < word.i)
    above = word.head.head if word.dep_ == "pobj" else word.head
    while True:
        yield above
        yield from (child for child in above.children if child.dep_ in ("neg", "advmod", "acomp"))
        if above.dep_ != "xcomp":
            return
        above = above.head


def _sides_said_of(word: Token, opinion_words: Mapping[str, int]) -> set[int]:
    if side := implied(_phrase_head(word), opinion_words):
        return {side}
    verb = word.head
    subjects = {each.lower_ for each in verb.lefts if each.dep_ in SUBJECTS}
    if verb.lower_ == "like" and word.dep_ == "pobj" and verb.i and _is_a_judge_liking(verb):
        return {1}
    # Only a judge's verb, or advice, is an opinion of its object.
    is_judged = subjects & _JUDGES or (not subjects and verb.dep_ == "ROOT")
    is_handled = word.dep_ == "pobj" and verb.head.tag_ == "VBG"  # messing about with it
    if (word.dep_ == "dobj" and not is_judged) or is_handled:
        opinion_words = {each.lower_: opinion_words.get(each.lower_, 0) for each in word.subtree}
    signs = set(opinions_of(word, opinion_words))
    # "A longer cord would have been great" tells what it lacks.
    is_wished = word.dep_ == "nsubj" and verb.lemma_ == "be" and any(each.lower_ == "would" for each in verb.lefts)
    return {-1} if is_wished and signs == {1} else signs


def _is_a_judge_liking(like: Token) -> bool:
    """The parser takes the verb of "I especially like the lid" for a preposition."""
    before = [each.lower_ for each in like.doc[like.sent.start : like.i] if each.pos_ != "ADV"]
    return bool(before) and before[-1] in ("i", "we")


def _sides_of(statement: list[Token], opinion_words: Mapping[str, int]) -> set[int]:
    """A denial, as in "it does not shut", is a complaint, unless what it denies is a fault."""
    statement = [word for word in statement if not any(each.lower_ == "around" for each in word.rights)]  # mess around
    faults = [word for word in statement if opinion_words.get(word.lemma_.lower(), 0) < 0]
    sides = {sign_of(word, opinion_words) for word in statement if word not in faults}
    sides |= {1 if is_negated(word) else -1 for word in faults}
    denied = [word.head for word in statement if word.dep_ == "neg" or word.lower_ in _SHORTFALLS]
    if not faults and not all(map(_is_harmless_if_denied, denied)):
        sides.add(-1)
    return sides


def _is_harmless_if_denied(verb: Token) -> bool:
    """ "I never read it" tells what the writer chose, but "I could not read it" is a complaint."""
    before = [*verb.lefts, *(verb.head.lefts if verb.dep_ == "conj" else ())]
    is_a_choice = any(each.lower_ == "i" for each in before) and not any(each.tag_ == "MD" for each in verb.lefts)
    return verb.lemma_.lower() in _HARMLESS_IF_DENIED or (is_a_choice and verb.lemma_ not in ("be", "get", "receive"))


def _is_the_topic(word: Token) -> bool:
    if word.dep_ == "pobj" and word.head.lower_ == "for":  # good for the price
        return word.lemma_.lower() in COSTS and [each.lower_ for each in word.lefts] == ["the"]
    if word.dep_ == "pobj" and word.head.lower_ in ("on", "in"):  # The hinge on the lid broke.
        part = _phrase_head(word.head.head)
        return part.dep_ in SUBJECTS or part.dep_ == "csubj"
    if word.dep_ == "dobj":  # It has a slow motor.
        return word.head.lemma_ == "have" and any(child.dep_ == "amod" for child in word.lefts)
    return word.dep_ in SUBJECTS or word.dep_ in _PREDICATES or word.pos_ == "VERB"


def _phrase_head(word: Token) -> Token:
    while word.dep_ in ("conj", "appos", "compound", "nmod") and word.head.pos_ in ("NOUN", "PROPN"):
        word = word.head
    return word


def _is_supposed(word: Token, clause: Span) -> bool:
    """A question, a condition, a guess or a fear claims nothing."""
    if any(each.lower_ in ("may", "might") for each in _verb_above(word).lefts):
        return True
    if any(above.dep_ == "ccomp" and above.head.lower_ in _FEARS for above in word.ancestors):
        return True
    return clause[-1].text == "?" or any(
        child.dep_ == "mark" and child.lower_ in _CONDITIONS for above in word.ancestors for child in above.lefts
    )


def _sets_the_scene(word: Token) -> bool:
    """It only says when or what for: "after I loaded the songs", "to find the manual"."""
    verb = _verb_above(word)
    if verb.dep_ == "pcomp":
        return verb.head.lower_ in _TIMES
    return verb.dep_ == "advcl" and any(each.lower_ in _TIMES or each.lower_ in ("to", "when") for each in verb.lefts)


def _verb_above(word: Token) -> Token:
    path = (word, *word.ancestors)
    return next((above for above in path if above.pos_ in ("VERB", "AUX")), path[-1])


def _statement(word: Token) -> Iterator[Token]:
    """The words under the nearest verb above it and any that this completes, less the other clauses among them."""
    verb = _verb_above(word)
    while verb.dep_ in ("xcomp", "acomp"):
        verb = verb.head
    pending = [verb]
    while pending:
        yield (each := pending.pop())
        pending += [c for c in each.children if c.dep_ not in _OTHER_CLAUSES or word in (each, c) or c == word.head]
