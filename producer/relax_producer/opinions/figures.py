"""A target's counts, and the sentences behind each, the clearest first."""

from collections.abc import Mapping, Sequence
from functools import partial

from spacy.tokens import Span, Token

from relax_producer.opinions.grammar.clauses import clause_of, judging
from relax_producer.opinions.grammar.lexicon import opinions_of, sign_of

_EXAMPLE_WORDS, _EXAMPLE_LENGTH, _LONGEST_WORD = 12, 300, 30
Scored = Sequence[tuple[Span, float]]  # mentions, each with its polarity


def figures_of(scored: Scored, opinion_words: Mapping[str, int]) -> tuple[object, ...]:
    """The table's columns from `mentions` on. A sentence counts once, and for neither side if it takes both."""
    sentences: dict[Token, list[tuple[Span, float]]] = {}
    for mention, score in sorted(scored, key=partial(_unclearness, opinion_words)):
        sentences.setdefault(mention.root.sent[0], []).append((mention, score))
    sides: dict[int, list[str]] = {1: [], -1: [], 0: []}
    for found in sentences.values():
        side = any(score > 0 for _, score in found) - any(score < 0 for _, score in found)
        sides[side].append(_quoted(found[0][0], opinion_words))
    positive, negative, neutral = (next(iter(quotes), None) for quotes in sides.values())
    prevailing = negative if len(sides[-1]) > len(sides[1]) else positive or neutral
    lines = ("\n".join(quotes) or None for quotes in sides.values())
    return len(sentences), len(sides[1]), len(sides[-1]), prevailing, positive, negative, *lines


def _unclearness(opinion_words: Mapping[str, int], scored: tuple[Span, float]) -> tuple[object, ...]:
    """How many things stand in a reader's way; then whether the model has doubts, and the length."""
    mention, score = scored
    word, sentence = mention.root, mention.root.sent
    faults = (
        bool(score) and any(sign_of(each, opinion_words) * score < 0 for each in sentence),  # a word of the other side
        not score or sum(opinions_of(word, opinion_words)) * score <= 0,  # none of its own that is said of the target
        word.dep_ not in ("nsubj", "nsubjpass", "ROOT"),
        len(clause_of(word)) < len(sentence),
        len(sentence) > 2 * _EXAMPLE_WORDS,
    )
    return not score, sum(faults), abs(score) < 0.999, abs(len(sentence) - _EXAMPLE_WORDS), sentence.text


def _quoted(mention: Span, opinion_words: Mapping[str, int]) -> str:
    """Its sentence, and the next if that judges it. Of a long one, the part around the mention."""
    last = (judging(mention.root, opinion_words) or mention)[-1].sent
    whole = mention.doc[mention.sent.start : last.end]
    text, at = whole.text, mention.start_char - whole.start_char
    if len(text) <= _EXAMPLE_LENGTH:
        return text
    first = max(min(at - _EXAMPLE_LENGTH // 2, len(text) - _EXAMPLE_LENGTH), 0)
    start, end = text.rfind(" ", max(first - _LONGEST_WORD, 0), first) + 1 or first, first + _EXAMPLE_LENGTH
    part = text[start:] if end >= len(text) else text[start:end].rsplit(" ", 1)[0] + "…"
    return "…" * bool(start) + part
