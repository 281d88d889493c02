"""Cuts a sentence where its opinion may change, so that "great screen, but the battery died" is judged in two parts."""

import itertools

from spacy.tokens import Span, Token

_CONTRASTS = {"but", "although", "though", "however", "whereas", "except", "while", "yet", ";"}
_SUBJECTS = ("nsubj", "nsubjpass", "expl")
_FEWEST_WORDS = 2


def clauses(sentence: Span) -> list[Span]:
    """They cover the sentence. A clause that only completes another, as in "I doubt it works", stays with it."""
    doc, cuts = sentence.doc, [sentence.start]
    starts = sorted({at for word in sentence for at in _cuts(word) if sentence.start < at < sentence.end})
    for at, end in itertools.pairwise([*starts, sentence.end]):
        # "Bright but too small" names nothing new, so it is one opinion.
        if _stands_alone(doc[cuts[-1] : at]) and _stands_alone(doc[at:end]):
            cuts.append(at)
    return [doc[start:end] for start, end in itertools.pairwise([*cuts, sentence.end])]


def wording(clause: Span) -> str:
    """What the model reads: without the words and marks that only joined it to its neighbours."""
    words = list(clause)
    while words[1:] and (words[0].is_punct or words[0].pos_ == "CCONJ" or words[0].lower_ in ("however", "although")):
        del words[0]
    while words[1:] and words[-1].is_punct and words[-1].text not in ".!?)":
        del words[-1]
    return "".join(word.text_with_ws for word in words).strip()


def _cuts(word: Token) -> list[int]:
    if word.lower_ in _CONTRASTS and word.dep_ in ("cc", "mark", "punct", "prep", "advmod"):
        if word.dep_ == "advmod" and word.lower_ != "however":
            return []  # not yet; it is good, though
        # One that opens the sentence ends where its own clause does.
        return [word.i, word.head.right_edge.i + 1] if word.dep_ == "mark" else [word.i]
    if word.pos_ not in ("VERB", "AUX") or not any(child.dep_ in _SUBJECTS for child in word.children):
        return []
    if word.dep_ == "conj":
        start = word.left_edge.i
        return [start - (start > 0 and word.doc[start - 1].dep_ == "cc")]
    # Two sentences with only a comma between are parsed as one inside the other.
    return [word.right_edge.i + 1] if word.dep_ == "ccomp" and word.i < word.head.i else []


def _stands_alone(part: Span) -> bool:
    has_topic = any(word.pos_ in ("NOUN", "PROPN") or word.dep_ in _SUBJECTS for word in part)
    return has_topic and sum(not (word.is_punct or word.pos_ == "CCONJ") for word in part) >= _FEWEST_WORDS
