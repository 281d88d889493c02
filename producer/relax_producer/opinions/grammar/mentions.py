"""Tells a word's uses as a target from its other uses."""

from spacy.tokens import Span, Token

_NOUNS = ("NOUN", "PROPN")
_MANNERS = ("well", "fine", "great", "better", "worse", "fast", "faster", "slow", "slower")
# Whatever the tagger says, a word in one of these places is used as a noun.
_PLACES_OF_NOUNS = ("nsubj", "nsubjpass", "dobj", "pobj")


def is_mention(phrase: Span) -> bool:
    """ "The light is great" mentions `light`, and "it is light" or "they light the hall" does not.

    Nor does "the light switch", which is about the switch; but a name still counts there, as in "a Canon camera".
    """
    word = phrase.root
    if word.dep_ in ("compound", "nmod", "amod", "npadvmod") and word.head.i > word.i and word.head.pos_ != "VERB":
        return word.pos_ == "PROPN" and word.head.pos_ == "NOUN"
    if word.pos_ == "VERB":
        return is_judged_action(word) or _is_judged_in_manner(word)
    return word.pos_ in _NOUNS or word.dep_ in _PLACES_OF_NOUNS


def _is_judged_in_manner(verb: Token) -> bool:
    """ "It sounds great" judges the sound, and "it runs smoothly" how it runs."""
    is_personal = any(each.dep_ == "nsubj" and each.lower_ in ("i", "we", "you", "he", "she") for each in verb.lefts)
    if is_personal or verb.dep_ not in ("ROOT", "conj", "ccomp") or any(each.dep_ == "dobj" for each in verb.rights):
        return False
    return any(
        each.dep_ == "acomp" or (each.dep_ == "advmod" and (each.lower_ in _MANNERS or each.lower_.endswith("ly")))
        for each in verb.rights
    )


def is_judged_action(word: Token) -> bool:
    """As in "easy to use" or "it is hard to clean", where what is done to the product is what is judged."""
    if word.tag_ != "VB" or word.dep_ not in ("xcomp", "advcl") or word.i < 2 or word.nbor(-1).lower_ != "to":
        return False
    return word.nbor(-2).pos_ == "ADJ" and not any(child.dep_ in ("dobj", "ccomp", "xcomp") for child in word.children)
