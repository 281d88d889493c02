"""Whether a mention is praise or a complaint, by the grammar and a pretrained model's reading of its clause."""

import hashlib
import math
import re
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import huggingface_hub as hub
import numpy as np
from huggingface_hub.errors import RemoteEntryNotFoundError
from spacy.tokens import Span, Token

from relax_core.errors import InputError, RelaxError
from relax_producer.opinions.grammar.clauses import judging, wording
from relax_producer.opinions.sides import bert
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


class ModelPolarity:
    def __init__(self, name: str, opinion_words: Mapping[str, int], say: Callable[[str], None]) -> None:
        self._opinion_words, self._review_words = opinion_words, for_reviews(opinion_words)
        folder = Path(name).expanduser() if Path(name).expanduser().is_dir() else _fetched(name, say)
        try:
            self._classifier = bert.Classifier(folder)
            self._signs = np.array(_signs(self._classifier.classes))
            next(self._classifier.classify(["a"]))  # Weights under other names would show only later.
        except Exception as error:  # The libraries that read its files raise plain exceptions.
            raise InputError(f"cannot run the sentiment model {name!r}: {error}.", _OTHER_WAYS) from error

    def __call__(self, mentions: Sequence[Span], progress: Progress) -> list[float]:
        """For each, how sure it is: above 0 for praise, below for a complaint, and 0 if it is neither."""
        found = [float(certain_side(mention.root, self._review_words)) for mention in mentions]
        # The model is the slow part, so it reads only the clauses whose score could count.
        doubtful: dict[int, tuple[str, float, float]] = {}
        for at, mention in enumerate(mentions):
            if not found[at] and (clause := judging(mention.root, self._opinion_words)):
                praise, complaint = (self._needed(clause, mention.root, side) for side in (1, -1))
                if min(praise, complaint) < math.inf:
                    doubtful[at] = wording(clause), praise, complaint
        scores = self._scores(list(dict.fromkeys(text for text, *_ in doubtful.values())), progress)
        for at, (text, praise, complaint) in doubtful.items():
            if not -complaint <= scores[text] <= praise:
                found[at] = scores[text]
        return found

    def _needed(self, clause: Span, word: Token, side: int) -> float:
        """How sure the model must be of that side."""
        found = support(clause, word, side, self._review_words)
        if found is Support.NONE:
            return math.inf
        return _SURE[found] if self._signs.all() else _SURE_WITH_NEUTRAL

    def _scores(self, texts: list[str], progress: Progress) -> dict[str, float]:
        """Those of earlier products and runs are reused. They are kept under hashes, so no review's text is."""
        keys = {
            text: hashlib.blake2b(text.encode(), digest_size=16, key=self._classifier.digest).digest() for text in texts
        }
        with _kept_scores() as db:
            query = "SELECT score FROM scores WHERE clause = ?"
            scores = {text: row[0] for text in texts if (row := db.execute(query, [keys[text]]).fetchone())}
            new = [text for text in texts if text not in scores]
            for rows, p in self._classifier.classify(new):
                praise, complaint = (p[:, self._signs == sign].sum(axis=1) for sign in (1, -1))
                found = dict(
                    zip((new[k] for k in rows), np.where(praise > complaint, praise, -complaint).tolist(), strict=True)
                )
                with db:
                    db.executemany(
                        "INSERT OR IGNORE INTO scores VALUES (?, ?)", [(keys[t], s) for t, s in found.items()]
                    )
                scores |= found
                progress(len(scores), len(texts))
        return scores


@contextmanager
def _kept_scores() -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(hub.cached_assets_path("lifelong-relax") / "scores.db", timeout=60)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS scores (clause BLOB PRIMARY KEY, score REAL NOT NULL) WITHOUT ROWID")
            yield db
    except (OSError, sqlite3.Error) as error:
        raise RelaxError(
            f"cannot keep the clauses' scores under {hub.constants.HF_ASSETS_CACHE}: {error}. "
            "Remove its folder lifelong-relax, or name another place with HF_ASSETS_CACHE."
        ) from error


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
