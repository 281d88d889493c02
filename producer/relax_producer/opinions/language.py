"""The parser, and what is known of English words."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, groupby
from typing import cast

import spacy
from spacy.pipeline import Lemmatizer
from spacy.tokens import Doc
from thinc.api import use_ops

from relax_core.errors import InputError
from relax_core.graph.sweep import Progress, unwatched

_PIECE = re.compile(r".{1,20000}(?:[.!?]\s|$)|.{20000}", re.DOTALL)
_LETTERS_AT_ONCE = 12_000


class English:
    def __init__(self, model: str, opinion_words: Mapping[str, int]) -> None:
        self.opinion_words = opinion_words
        try:
            with use_ops("numpy", use_blis=False):  # NumPy's products are up to three times as quick as spaCy's own.
                self._nlp = spacy.load(model, exclude=["ner", "senter"])
            self._lemmatizer = cast(Lemmatizer, self._nlp.get_pipe("lemmatizer"))
        except (OSError, KeyError, ValueError) as error:
            raise InputError(
                f"cannot load the spaCy model {model!r}.",
                "Get it with `python -m spacy download en_core_web_sm`, or name its folder with {model}.",
            ) from error
        index = self._lemmatizer.lookups.get_table("lemma_index")
        for part in ("noun", "verb", "adj", "adv"):
            index[part] = frozenset(index[part])  # The lemmatizer would search a list for each new word.
        self._nouns = index["noun"]
        self._words = self._nouns.union(index["verb"], index["adj"], index["adv"])
        self.key = lru_cache(2**16)(self._key)

    def parse(self, reviews: Sequence[str], progress: Progress = unwatched) -> Iterator[Doc]:
        # In pieces, since the parser's memory grows with a text's length.
        pieces = [piece for review in reviews for piece in _PIECE.findall(review)]
        ends = list(accumulate(map(len, pieces)))
        for _, places in groupby(range(len(pieces)), lambda k: ends[k] // _LETTERS_AT_ONCE):
            batch = list(places)
            progress(batch[0], len(pieces))
            yield from self._nlp.pipe((pieces[k] for k in batch), batch_size=len(batch))

    def _key(self, phrase: str) -> str:
        """A phrase in lower case and in the singular: the id of its node."""
        start, last = re.findall(r"^(.*?)(\w*)$", " ".join(phrase.lower().split()))[0]
        return str(start + self._singular(last))

    def in_dictionary(self, word: str) -> bool:
        return word in self._words or self._nlp.vocab[word].is_stop

    def _singular(self, word: str) -> str:
        if len(word) < 3 or not word.endswith(("s", "men", "children")) or word.endswith(("ss", "us", "is")):
            return word
        token = Doc(self._nlp.vocab, [word], pos=["NOUN"], morphs=["Number=Plur"])[0]
        found: str = self._lemmatizer.rule_lemmatize(token)[0]
        return word if word in self._nouns and found not in self._nouns else found
