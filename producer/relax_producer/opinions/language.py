"""The parser and the opinion lexicon."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import cast

import spacy
from spacy.pipeline import Lemmatizer
from spacy.tokens import Doc
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from relax_core.errors import InputError
from relax_producer.files.sources import decoded, read_whole

_PIECE = re.compile(r".{1,20000}(?:[.!?]\s|$)|.{20000}", re.DOTALL)


class English:
    def __init__(self, model: str, lexicon: str | None) -> None:
        self.polarity = _read_lexicon(lexicon) if lexicon else _vader()
        try:
            self._nlp = spacy.load(model, exclude=["ner"])
            self._lemmatizer = cast(Lemmatizer, self._nlp.get_pipe("lemmatizer"))
        except (OSError, KeyError, ValueError) as error:
            raise InputError(
                f"cannot load the spaCy model {model!r}.",
                "Get it with `python -m spacy download en_core_web_sm`, or name its folder with {model}.",
            ) from error
        index = self._lemmatizer.lookups.get_table("lemma_index")
        self._nouns = frozenset(index["noun"])
        self._words = self._nouns.union(index["verb"], index["adj"], index["adv"])
        self.singular = cache(self._singular)

    def parse(self, reviews: Sequence[str]) -> Iterator[Doc]:
        # In pieces, since the parser's memory grows with a text's length.
        yield from self._nlp.pipe((piece for review in reviews for piece in _PIECE.findall(review)), batch_size=32)

    def key(self, phrase: str) -> str:
        """A phrase in lower case and in the singular: the id of its node."""
        start, last = re.findall(r"^(.*?)(\w*)$", " ".join(phrase.lower().split()))[0]
        return str(start + self.singular(last))

    def in_dictionary(self, word: str) -> bool:
        return word in self._words or self._nlp.vocab[word].is_stop

    def _singular(self, word: str) -> str:
        if len(word) < 3 or not word.endswith(("s", "men", "children")) or word.endswith(("ss", "us", "is")):
            return word
        token = Doc(self._nlp.vocab, [word], pos=["NOUN"], morphs=["Number=Plur"])[0]
        found: str = self._lemmatizer.rule_lemmatize(token)[0]
        return word if word in self._nouns and found not in self._nouns else found


def _vader() -> dict[str, int]:
    scores = SentimentIntensityAnalyzer().lexicon
    return {word: 1 if score > 0 else -1 for word, score in scores.items() if abs(score) >= 0.5}


def _read_lexicon(name: str) -> dict[str, int]:
    """A folder with positive.txt and negative.txt, or a file with a word and a signed score on each line."""

    def lines(path: Path) -> list[str]:
        text = decoded(read_whole(str(path)), None).lower()
        return [line.strip() for line in text.splitlines() if line.strip() and not line.startswith((";", "#"))]

    if Path(name).is_dir():
        signs = {"positive.txt": 1, "negative.txt": -1}
        return {word: sign for file, sign in signs.items() for word in lines(Path(name, file))}
    polarity = {}
    for number, line in enumerate(lines(Path(name))):
        if found := re.match(r'"?(.+?)"?\s*[,;\t ]\s*"?([+-]?\d*[.,]?\d+)', line):
            score = float(found[2].replace(",", "."))
            polarity[found[1]] = (score > 0) - (score < 0)
        elif number:
            raise InputError(f"{name}: {line!r:.80} is not a word and a score, as in: flimsy,-1")
    if not polarity:
        raise InputError(f"{name}: there is no word in it. Write a word and a score on each line, as in: flimsy,-1")
    return polarity
