"""Cuts a sentence where its opinion may change, so that "great screen, but the battery died" is judged in two parts."""

import itertools
from collections.abc import Mapping

from spacy.tokens import Span, Token

_CONTRASTS = {"but", "although", "though", "however", "whereas", "except", "while", "yet", "despite", ";"}
_LEFT_OUT = ("however", "although", "despite")
_FINITE = ("VBD", "VBZ", "VBP", "MD")
SUBJECTS = ("nsubj", "nsubjpass", "expl")
_FEWEST_WORDS = 2


def clauses(sentence: Span) -> list[Span]:
    """They cover the sentence. A clause that only completes another, as in "I doubt it works", stays with it."""
    doc, cuts = sentence.doc, [sentence.start]
    found = {*(at for word in sentence for at in _cuts(word)), *_cuts_in_a_list(sentence)}
    starts = sorted(at for at in found if sentence.start < at < sentence.end)
    for at, end in itertools.pairwise([*starts, sentence.end]):
        # "Bright but too small" names nothing new, so it is one opinion.
        if _stands_alone(doc[cuts[-1] : at]) and _stands_alone(doc[at:end]):
            cuts.append(at)
    return [doc[start:end] for start, end in itertools.pairwise([*cuts, sentence.end])]


def clause_of(word: Token) -> Span:
    """A sentence is cut once, however many mentions it has. The cuts are kept with its document."""
    if word.i not in (cuts := word.doc.user_data.setdefault("clauses", {})):
        for clause in clauses(word.sent):
            cuts |= dict.fromkeys(range(clause.start, clause.end), (clause.start, clause.end))
    return Span(word.doc, *cuts[word.i])


def only_narrates(clause: Span, opinion_words: Mapping[str, int]) -> bool:
    """As "I ordered the pizza" does: it tells what the writer did, and no word in it describes or judges."""
    subjects = {word.lower_ for word in clause if word.dep_ in SUBJECTS}
    return bool(subjects and subjects <= {"i", "we"}) and not any(
        word.pos_ in ("ADJ", "ADV")
        or word.dep_ in ("neg", "amod")
        or word.tag_ == "MD"
        or word.lower_ in opinion_words
        or word.lemma_.lower() in opinion_words
        for word in clause
    )


def judging(word: Token, opinion_words: Mapping[str, int]) -> Span | None:
    """The clause that may judge a word: its own, or the next one in "I ordered the pizza. It was cold."."""
    if not only_narrates(own := clause_of(word), opinion_words):
        return own
    while word.dep_ == "conj":
        word = word.head
    if word.dep_ != "dobj" or own.end == len(word.doc):
        return None
    following = clause_of(word.doc[own.end])
    subject = next((each for each in following if each.dep_ in SUBJECTS), None)
    return following if subject is not None and subject.lower_ in ("it", "they", "both") else None


def wording(clause: Span) -> str:
    """What the model reads: without the words and marks that only joined it to its neighbours."""
    words = list(clause)
    while words[1:] and (words[0].is_punct or words[0].pos_ == "CCONJ" or words[0].lower_ in _LEFT_OUT):
        del words[0]
    while words[1:] and words[-1].is_punct and words[-1].text not in ".!?)":
        del words[-1]
    return "".join(word.text_with_ws for word in words).strip()


def _cuts(word: Token) -> list[int]:
    if word.lower_ in _CONTRASTS and word.dep_ in ("cc", "mark", "punct", "prep", "advmod"):
        if word.dep_ == "advmod" and word.lower_ != "however":
            return []  # not yet; it is good, though
        # One that opens the sentence ends where its own clause does.
        if word.dep_ == "mark" or word.lower_ == "despite":
            return [word.i, (word.head if word.dep_ == "mark" else word).right_edge.i + 1]
        return [word.i]
    # "Loved the pasta and hated the wine" has no second subject.
    is_second = word.tag_ in _FINITE and word.dep_ == "conj" and _has(word, "dobj") and _has(word.head, "dobj")
    if word.pos_ not in ("VERB", "AUX") or not (is_second or _has(word, *SUBJECTS)):
        return []
    if word.dep_ == "conj":
        start = word.left_edge.i
        return [start - (start > 0 and word.doc[start - 1].dep_ == "cc")]
    # Two sentences with only a comma between are parsed as one inside the other.
    return [word.right_edge.i + 1] if word.dep_ == "ccomp" and word.i < word.head.i else []


def _cuts_in_a_list(sentence: Span) -> list[int]:
    """In a sentence with no subject, such as "Excellent food, awful service": between described things."""
    if any(word.tag_ in _FINITE and _has(word, *SUBJECTS) for word in sentence):
        return []
    joints = [word.i for word in sentence[1:] if word.lower_ in (",", "and", "&") and word.nbor(-1).text != ","]
    cuts, doc = [sentence.start], sentence.doc
    for at, end in itertools.pairwise([*joints, sentence.end]):
        if _is_described(doc[cuts[-1] : at]) and _is_described(doc[at:end]):
            cuts.append(at)
    return cuts[1:]


def _is_described(part: Span) -> bool:
    has_noun = any(word.pos_ in ("NOUN", "PROPN") for word in part)
    return has_noun and any(word.pos_ == "ADJ" or word.dep_ == "amod" for word in part)


def _has(word: Token, *places: str) -> bool:
    return any(child.dep_ in places for child in word.children)


def _stands_alone(part: Span) -> bool:
    has_topic = any(word.pos_ in ("NOUN", "PROPN") or word.dep_ in SUBJECTS for word in part)
    return has_topic and sum(not (word.is_punct or word.pos_ == "CCONJ") for word in part) >= _FEWEST_WORDS
