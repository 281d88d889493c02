"""The parser, and what is known of English words."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import cast

import spacy
from spacy.pipeline import Lemmatizer
from spacy.tokens import Doc

from relax_core.errors import InputError

_PIECE = re.compile(r".{1,20000}(?:[.!?]\s|$)|.{20000}", re.DOTALL)


class English:
    def __init__(self, model: str, opinion_words: Mapping[str, int]) -> None:
        self.opinion_words = opinion_words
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
