"""A target's counts, and an example of each side."""

from collections.abc import Mapping, Sequence

from spacy.tokens import Span

from relax_producer.opinions.clauses import clause_of, judging

_EXAMPLE_WORDS, _EXAMPLE_LENGTH, _LONGEST_WORD = 12, 300, 30
Scored = Sequence[tuple[Span, float]]  # mentions, each with its polarity


def figures_of(scored: Scored, opinion_words: Mapping[str, int]) -> tuple[object, ...]:
    """The table's columns from `mentions` on."""
    praise, complaints = ([(each, score) for each, score in scored if side * score > 0] for side in (1, -1))

    def example(side: Scored) -> str | None:
        return _quoted(min(side, key=_fault)[0], opinion_words) if side else None

    positive, negative = example(praise), example(complaints)
    prevailing = negative if len(complaints) > len(praise) else positive or example(scored)
    return len(scored), len(praise), len(complaints), prevailing, positive, negative


def _fault(scored: tuple[Span, float]) -> tuple[object, ...]:
    """The best example has one clause, since another might hold the other side. It is clear, and short."""
    mention, score = scored
    words = len(mention.sent)
    return len(clause_of(mention.root)) < words, abs(score) < 0.99, abs(words - _EXAMPLE_WORDS), mention.sent.text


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
