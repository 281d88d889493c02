"""Finds a product's opinion targets, and every mention of each."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from spacy.tokens import Doc, Span, Token
from wordfreq import zipf_frequency

from relax_producer.opinions.grammar.clauses import judging
from relax_producer.opinions.grammar.lexicon import opinions_of
from relax_producer.opinions.grammar.mentions import is_judged_action, is_mention
from relax_producer.opinions.language import English

_LONGEST = 6  # tokens
# A phrase that no opinion word is tied to is still a target if it is named this often.
_OFTEN = 4
# In a few reviews little recurs, so there a topic need only be named once in so many words.
_WORDS_FOR_A_TOPIC = 2000
_SHARE_OF_A_TERM, _SHARE_OF_A_FIXED_PAIR, _MOST_GRADED = 0.15, 0.3, 0.1


@dataclass
class Target:
    key: str
    uses: list[Span] = field(default_factory=list)  # wherever it is spelt; how it is used is a clue to its label
    mentions: list[Span] = field(default_factory=list)  # its uses as a target

    def spelling(self) -> str:
        """The singular if it occurs, else the commonest form."""
        forms = Counter(use.text.lower() for use in self.mentions or self.uses)
        return self.key if self.key in forms or not forms else forms.most_common(1)[0][0]


def find_targets(
    parsed: Iterable[Doc], english: English, given: Iterable[str], expect: Callable[[Token], None] | None = None
) -> tuple[dict[str, Target], int]:
    """Noun phrases that are judged or that recur, and the given keys; and the length of the reviews in tokens.

    `expect` is told of mentions as soon as they are certain, so that work on them need not wait for the last review.
    """
    named: Counter[str] = Counter()
    docs, judged, topics = list[Doc](), set[str](), set[str]()
    for doc in parsed:
        docs.append(doc)
        for word in doc:
            if spans := list(_phrases(word)):
                named.update(phrases := [english.key(span.text) for span in spans])
                # Once a phrase is a target, no other use of it need be looked into.
                if undecided := [key for key in phrases if named[key] < _OFTEN and key not in judged]:
                    if _is_judged(word, english):
                        judged.update(undecided)
                    elif _is_a_topic(word, english):
                        topics.update(undecided)
                if expect and phrases[0] not in undecided and is_mention(spans[0]):
                    expect(spans[0].root)
    named.update(_kinds(docs, english, named))
    given, words = set(given), sum(map(len, docs))
    judged |= {key for key in topics if named[key] * _WORDS_FOR_A_TOPIC >= words}
    targets = {key: Target(key) for key in sorted({key for key, n in named.items() if n >= _OFTEN} | judged | given)}

    starts = {key[:end] for key in targets for end in range(1, len(key) + 1)}
    for doc in docs:
        taken = set()  # "Battery life" is no mention of life.
        texts, spaced = [word.text for word in doc], [word.text_with_ws for word in doc]
        for first in range(len(doc)):
            for end in range(first + 1, min(first + 2 * _LONGEST, len(doc)) + 1):
                text = "".join(spaced[first : end - 1]) + texts[end - 1]
                if target := targets.get(english.key(text)):
                    target.uses.append(use := doc[first:end])
                    if end not in taken and is_mention(use):
                        target.mentions.append(use)
                        taken.update([end] * (named[target.key] >= _OFTEN and _is_a_term(target.key, named)))
                if text.lower() not in starts:
                    break
    return {key: target for key, target in targets.items() if target.mentions or key in given}, words


def distinct(targets: Mapping[str, Target]) -> set[str]:
    """Of those with the very same mentions, the longest: staff who are only ever "desk staff" get one row."""
    by_length = sorted(targets, key=len)
    return set({tuple((each.doc, each.end) for each in targets[key].mentions): key for key in by_length}.values())


def _is_a_term(key: str, named: Counter[str]) -> bool:
    """Whether a phrase is so common that it names a thing of its own, and not one more kind of its last word."""
    return named[key] >= _SHARE_OF_A_TERM * named[key.rpartition(" ")[2]]


def _is_judged(word: Token, english: English) -> bool:
    is_described = word.dep_ == "nsubj" and any(child.dep_ == "acomp" for child in word.head.children)
    return is_described or bool(opinions_of(word, english.opinion_words))


def _is_a_topic(word: Token, english: English) -> bool:
    """Whatever is said of it may be a complaint, in words that no list has: "the lid came off"."""
    first = word.head if word.dep_ == "conj" else word
    if first.dep_ in ("nsubj", "nsubjpass"):
        is_definite = any(child.lower_ in ("the", "its", "their", "our") for child in first.lefts)
        return is_definite or any(child.dep_ in ("acomp", "attr") for child in first.head.children)
    clause = judging(word, english.opinion_words) if first.dep_ == "dobj" else None
    return clause is not None and clause.start > word.i


def _phrases(word: Token) -> Iterator[Span]:
    """A noun, and the compounds that it ends: `quality`, `picture quality`; `Mark 2`; the verb in `easy to use`."""
    doc = word.doc
    if (
        ((word.is_stop or len(word) < 2) and not _hyphen(doc, word.i - 1))
        or not any(map(str.isalpha, word.text))
        or word.like_url
        or _hyphen(doc, word.i + 1)
    ):
        return
    if is_judged_action(word):
        yield doc[word.i : word.i + 1]
    if word.pos_ not in ("NOUN", "PROPN") or not word.text[0].isalnum():
        return
    if word.pos_ == "PROPN" and any(each.i == word.i + 1 and each.is_digit for each in word.rights):
        yield doc[word.i : word.i + 2]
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


def _kinds(docs: Sequence[Doc], english: English, named: Counter[str]) -> Counter[str]:
    """Adjectives with their nouns, where they name a kind of it and do not judge it.

    An unusual adjective does, as in `optical zoom`. So does any that seldom goes with another noun, as in `hot tub`.
    But not if the reviews grade it, or say it of that noun: "very slow service", "the service was slow".
    """
    pairs, graded = Counter[str](), Counter[str]()
    for word in (word for doc in docs for word in doc if word.tag_ == "JJ" and word.is_alpha and not word.is_stop):
        doc, is_before_its_noun = word.doc, word.head.i == word.i + 1 and word.head.pos_ == "NOUN"
        if is_before_its_noun and not _hyphen(doc, word.i - 1):
            key = english.key(doc[word.i : word.i + 2].text)
            (graded if any(child.dep_ == "advmod" for child in word.lefts) else pairs)[key] += 1
        elif (said := word.head if word.dep_ == "conj" else word).dep_ == "acomp":
            graded.update(english.key(f"{word} {noun}") for noun in said.head.lefts if noun.dep_ == "nsubj")
    adjectives = Counter(key.partition(" ")[0] for key in pairs.elements())
    gradable = Counter(key.partition(" ")[0] for key in graded.elements())

    def is_kind(key: str) -> bool:
        adjective, _, noun = key.partition(" ")
        if adjective in english.opinion_words or graded[key] > _MOST_GRADED * pairs[key]:
            return False
        is_fixed = pairs[key] >= _SHARE_OF_A_FIXED_PAIR * max(adjectives[adjective], named[noun])
        is_unusual = zipf_frequency(adjective, "en") < 5 and gradable[adjective] < adjectives[adjective] / 2
        return is_fixed or is_unusual

    return Counter({key: count for key, count in pairs.items() if is_kind(key)})


def _hyphen(doc: Doc, at: int) -> bool:
    """Whether the token joins two words, as in check-in; or two letters, as in A/C."""
    if not 0 < at < len(doc) - 1 or doc[at].whitespace_ or doc[at - 1].whitespace_:
        return False
    return doc[at].text == "-" or (doc[at].text == "/" and len(doc[at - 1]) == len(doc[at + 1]) == 1)
