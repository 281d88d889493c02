"""Finds a product's opinion targets, and every mention of each."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from spacy.tokens import Doc, Span, Token
from wordfreq import zipf_frequency

from relax_producer.opinions.language import English
from relax_producer.opinions.sentiment import opinions_of

_LONGEST = 6  # tokens
# A phrase that no opinion word is tied to is still a target if it is named this often.
_OFTEN = 4


@dataclass
class Target:
    key: str
    mentions: list[Span] = field(default_factory=list)
    signs: list[int] = field(default_factory=list)  # the balance of opinion in each mention

    def spelling(self) -> str:
        """The singular if it occurs, else the commonest form."""
        forms = Counter(mention.text.lower() for mention in self.mentions)
        return self.key if self.key in forms or not forms else forms.most_common(1)[0][0]

    def example(self) -> str | None:
        """A short sentence, with the prevailing opinion if there is one."""
        side = 1 if sum(map(_sign, self.signs)) >= 0 else -1
        ranked = [
            (-side * _sign(s) - abs(_sign(s)) * 2, abs(len(m.sent) - 12), m.sent.text)
            for m, s in zip(self.mentions, self.signs, strict=True)
        ]
        return min(ranked)[2][:300].strip() if ranked else None


def find_targets(docs: Sequence[Doc], english: English, given: Iterable[str]) -> dict[str, Target]:
    """Noun phrases that opinions are about or that recur, and the given keys."""
    named: Counter[str] = Counter()
    judged: Counter[str] = Counter()
    for doc in docs:
        for word in doc:
            if phrases := [english.key(phrase.text) for phrase in _phrases(word)]:
                opinion = bool(opinions_of(word, english.polarity))
                named.update(phrases if word.pos_ != "VERB" else ())
                judged.update(phrases if opinion else ())
            if _is_kind(word, english):
                named[english.key(doc[word.i : word.i + 2].text)] += 1
    keys = {key for key, count in named.items() if count >= _OFTEN or judged[key]}
    keys |= {key for key, count in judged.items() if count >= _OFTEN}
    targets = {key: Target(key) for key in sorted(keys | set(given))}

    starts = {key[:end] for key in targets for end in range(1, len(key) + 1)}
    for doc in docs:
        for first in range(len(doc)):
            for end in range(first + 1, min(first + 2 * _LONGEST, len(doc)) + 1):
                mention = doc[first:end]
                if target := targets.get(english.key(text := mention.text)):
                    target.mentions.append(mention)
                    target.signs.append(sum(opinions_of(mention.root, english.polarity)))
                if text.lower() not in starts:
                    break
    return targets


def _phrases(word: Token) -> Iterator[Span]:
    """A noun, and the compounds that it ends: `quality`, `picture quality`. Or the verb in `easy to use`."""
    doc = word.doc
    if (
        word.is_stop
        or len(word) < 2
        or not any(map(str.isalpha, word.text))
        or word.like_url
        or _hyphen(doc, word.i + 1)
    ):
        return
    if word.pos_ == "VERB" and word.lemma_ == word.lower_ and word.dep_ in ("xcomp", "ROOT"):
        yield doc[word.i : word.i + 1]
    if word.pos_ not in ("NOUN", "PROPN") or not word.text[0].isalnum():
        return
    first = word.i
    while word.i - first < _LONGEST - 2:
        while first > 1 and _hyphen(doc, first - 1):
            first -= 2
        yield doc[first : word.i + 1]
        before = doc[first - 1]
        if (
            not first
            or before.dep_ != "compound"
            or not first <= before.head.i <= word.i
            or not before.text[0].isalnum()
        ):
            return
        first -= 1


def _is_kind(word: Token, english: English) -> bool:
    """Whether an adjective names a kind of its noun, as in `optical zoom`, and does not judge it."""
    before_noun = word.tag_ == "JJ" and word.head.i == word.i + 1 and word.head.pos_ == "NOUN" and word.is_alpha
    plain = not word.is_stop and word.lower_ not in english.polarity and zipf_frequency(word.lower_, "en") < 5
    return before_noun and plain and not _hyphen(word.doc, word.i - 1)


def _hyphen(doc: Doc, at: int) -> bool:
    """Whether the token joins two words, as in t-mobile."""
    return 0 < at < len(doc) - 1 and doc[at].text == "-" and not doc[at].whitespace_ and not doc[at - 1].whitespace_


def _sign(number: int) -> int:
    return (number > 0) - (number < 0)
