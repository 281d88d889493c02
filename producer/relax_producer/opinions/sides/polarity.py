"""Whether a mention is praise or a complaint, by the grammar and a pretrained model's reading of its clause."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub as hub
import numpy as np
from huggingface_hub.errors import RemoteEntryNotFoundError
from spacy.tokens import Span, Token

from relax_core.errors import InputError
from relax_core.progress.line import paused
from relax_producer.opinions.grammar.clauses import judging, wording
from relax_producer.opinions.sides import bert
from relax_producer.opinions.sides.scores import Scores, scoring
from relax_producer.opinions.sides.stance import Support, certain_side, support
from relax_producer.opinions.sides.words import for_reviews

DEFAULT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
# A model of two classes has no way to say "neither" but to be unsure, so the less the parse bears it out, the surer
# it must be. One with a neutral class needs only a majority.
_SURE = {Support.DIRECT: 0.95, Support.WORDED: 0.99, Support.OBJECT: 0.999, Support.INVOLVED: 0.9995}
_SURE_WITH_NEUTRAL = 0.6
_OTHER_WAYS = (
    "Name a model of the Hugging Face hub, or a folder that has one, with {sentiment_model}; "
    "or use a word list, with {lexicon:vader}."
)
Progress = Callable[[int, int], None]


class SentimentModel:
    def __init__(self, name: str, opinion_words: Mapping[str, int], say: Callable[[str], None]) -> None:
        self._opinion_words, self._review_words = opinion_words, for_reviews(opinion_words)
        folder = Path(name).expanduser() if Path(name).expanduser().is_dir() else _fetched(name, say)
        try:
            self._classifier = bert.Classifier(folder)
            self._signs = np.array(_signs(self._classifier.classes))
            # Weights under other names would show only later.
            self._classifier.classify([self._classifier.tokens("a")])
        except Exception as error:  # The libraries that read its files raise plain exceptions.
            raise InputError(f"cannot run the sentiment model {name!r}: {error}.", _OTHER_WAYS) from error

    @contextmanager
    def reading(self) -> Iterator["ModelPolarity"]:
        """For one product."""
        sure = _SURE if self._signs.all() else dict.fromkeys(_SURE, _SURE_WITH_NEUTRAL)
        with scoring(self._classifier, self._signs) as scores:
            yield ModelPolarity(scores, sure, self._opinion_words, self._review_words)


class ModelPolarity:
    def __init__(
        self,
        scores: Scores,
        sure: Mapping[Support, float],
        opinion_words: Mapping[str, int],
        review_words: Mapping[str, int],
    ) -> None:
        self._scores, self._sure, self._opinion_words, self._review_words = scores, sure, opinion_words, review_words
        self._sides: dict[Token, int] = {}
        self._doubtful: dict[Token, tuple[str, float, float]] = {}

    def expect(self, word: Token) -> None:
        """Starts on the head of a mention. The model is the slow part, so it reads only clauses that could count."""
        if word in self._sides:
            return
        self._sides[word] = certain_side(word, self._review_words)
        clause = None if self._sides[word] else judging(word, self._opinion_words)
        if clause and (found := support(clause, word, self._review_words)):
            praise, complaint = (self._sure[found[side]] if side in found else math.inf for side in (1, -1))
            self._doubtful[word] = (text := wording(clause)), praise, complaint
            self._scores.ask(text)

    def __call__(self, mentions: Sequence[Span], progress: Progress) -> list[float]:
        """For each, how sure it is: above 0 for praise, below for a complaint, and 0 if it is neither."""
        for word in (words := [mention.root for mention in mentions]):
            self.expect(word)
        scores, found = self._scores.wait(progress), dict[Token, float]()
        for word, (text, praise, complaint) in self._doubtful.items():
            if not -complaint <= scores[text] <= praise:
                found[word] = scores[text]
        return [found.get(word, self._sides[word]) for word in words]


def _fetched(name: str, say: Callable[[str], None]) -> Path:
    """Once it is in the hub's cache on this machine, the network is not used."""
    try:
        for tokenizer in bert.TOKENIZERS:
            found = [hub.try_to_load_from_cache(name, file) for file in (*tokenizer, *bert.FILES)]
            if all(isinstance(path, str) for path in found):
                return Path(str(found[0])).parent
        hub.utils.validate_repo_id(name)  # type: ignore[attr-defined]
        say(f"downloading the sentiment model {name} from the Hugging Face hub. This happens once.")
        try:
            return _downloaded(name, bert.TOKENIZERS[0])
        except RemoteEntryNotFoundError:
            return _downloaded(name, bert.TOKENIZERS[1])
    except Exception as error:  # It may come from the hub's client, its HTTP library or the disk.
        cause = str(error).strip().splitlines()[0].split(". ")[0].rstrip(".")
        raise InputError(
            f"cannot get the sentiment model {name!r}, which is no folder: {cause}.", _OTHER_WAYS
        ) from error


def _downloaded(name: str, tokenizer: Sequence[str]) -> Path:
    with paused():  # The hub draws its own bars.
        paths = [hub.hf_hub_download(name, file) for file in (*tokenizer, *bert.FILES)]
    return Path(paths[0]).parent


def _signs(classes: Sequence[str]) -> list[int]:
    """From names such as NEGATIVE, neutral or "4 stars"."""
    signs = []
    for name in map(str.lower, classes):
        stars = re.match(r"([1-5]) star", name)
        signs.append(int(np.sign(int(stars[1]) - 3)) if stars else ("pos" in name) - ("neg" in name))
    if not {1, -1} <= set(signs):
        raise ValueError(f"its classes are {', '.join(classes):.100}, and not positive and negative, or stars")
    return signs
