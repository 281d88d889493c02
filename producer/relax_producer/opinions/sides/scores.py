"""The model's scores of clauses. They are worked out on other threads, while the reviews are still being parsed."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager

import huggingface_hub as hub
import numpy as np

from relax_core.errors import RelaxError
from relax_core.graph import threads
from relax_core.task.arrays import Array
from relax_producer.opinions.sides.bert import Classifier

# A batch's tokens. Large products are quicker, but small first batches give every core work on a few reviews.
_FEWEST_TOKENS, _MOST_TOKENS = 256, 1024


class Scores:
    """Those of earlier products and runs are reused. They are kept under hashes, so no review's text is."""

    def __init__(self, classifier: Classifier, signs: Array, db: sqlite3.Connection, pool: Executor) -> None:
        self._classifier, self._signs, self._db, self._pool = classifier, signs, db, pool
        self._asked: set[str] = set()
        self._found: dict[str, float] = {}
        self._batch: dict[str, list[int]] = {}
        self._sent: list[tuple[list[str], Future[Array]]] = []

    def ask(self, text: str) -> None:
        if text in self._asked:
            return
        self._asked.add(text)
        with _faults():
            row = self._db.execute("SELECT score FROM scores WHERE clause = ?", [self._key(text)]).fetchone()
        if row:
            self._found[text] = row[0]
            return
        self._batch[text] = self._classifier.tokens(text)
        if sum(map(len, self._batch.values())) >= min(_FEWEST_TOKENS * (1 + len(self._sent) // 2), _MOST_TOKENS):
            self._send()

    def wait(self, progress: Callable[[int, int], None]) -> dict[str, float]:
        """For each text asked about, how sure the model is: above 0 of praise, and below of a complaint."""
        self._send()
        for texts, future in self._sent:
            progress(len(self._found), len(self._asked))
            praise, complaint = (future.result()[:, self._signs == sign].sum(axis=1) for sign in (1, -1))
            found = dict(zip(texts, np.where(praise > complaint, praise, -complaint).tolist(), strict=True))
            with _faults(), self._db:
                rows = [(self._key(text), score) for text, score in found.items()]
                self._db.executemany("INSERT OR IGNORE INTO scores VALUES (?, ?)", rows)
            self._found |= found
        return self._found

    def _send(self) -> None:
        batch, self._batch = self._batch, {}
        if batch:
            self._sent.append((list(batch), self._pool.submit(self._classifier.classify, list(batch.values()))))

    def _key(self, text: str) -> bytes:
        return hashlib.blake2b(text.encode(), digest_size=16, key=self._classifier.digest).digest()


@contextmanager
def scoring(classifier: Classifier, signs: Array) -> Iterator[Scores]:
    """`signs` has 1 for each class of praise, and -1 for each of complaint."""
    with _faults():
        db = sqlite3.connect(hub.cached_assets_path("lifelong-relax") / "scores.db", timeout=60)
    # A pool of its own, or the solver would wait behind the batches.
    with closing(db), threads.alone(), ThreadPoolExecutor(threads.available()) as pool:
        with _faults():
            db.execute("CREATE TABLE IF NOT EXISTS scores (clause BLOB PRIMARY KEY, score REAL NOT NULL) WITHOUT ROWID")
        try:
            yield Scores(classifier, signs, db, pool)
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise RelaxError(
            f"cannot keep the clauses' scores under {hub.constants.HF_ASSETS_CACHE}: {error}. "
            "Remove its folder lifelong-relax, or name another place with HF_ASSETS_CACHE."
        ) from error
