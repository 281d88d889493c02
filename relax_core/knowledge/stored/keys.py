"""Ids as numbers. A hash needs no agreement between writers, so no commit waits for another."""

import itertools
from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.graph import threads
from relax_core.knowledge.stored import id_bytes
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.keys import key_of as key_of

_AT_ONCE = 2**18
_DIGEST = 12  # bytes


class Keys(NamedTuple):
    key: Array  # (n,) int64
    check: Array  # (n,) int32: more of the hash, by which two ids with one key are noticed and refused

    @classmethod
    def of(cls, ids: pl.Series) -> Self:
        if len(ids) <= arrays.WORTH_A_KERNEL:
            words = _hashed(_encoded(ids), _DIGEST).view([("key", "<i8"), ("check", "<i4")])
            return cls(words["key"].copy(), words["check"].copy())
        # With hashlib, most of the time goes on Python's calls.
        words, texts = np.empty((len(ids), 2), np.uint64), id_bytes.laid_out(arrays.join(ids))
        threads.over_rows(id_bytes.digests, len(ids), threads.WORTH_SHARING, *texts, _DIGEST, words)
        return cls(words[:, 0].astype(np.int64), words[:, 1].astype(np.int32))

    def take(self, rows: Array) -> Self:
        return type(self)(self.key[rows], self.check[rows])


def salted(ids: pl.Series, salt: str) -> Array:
    """What is kept of an erased id. No table made beforehand, or for another knowledge base, gives the id back."""
    return _hashed(_encoded(ids), 8, salt.encode()).view("<i8")


def salted_one(text: str, salt: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8, key=salt.encode()).digest(), "little", signed=True)


def shared_key(node: str) -> InputError:
    return InputError(f"the id {node!r:.200} has the same 64-bit hash as another id, which is very rare. Rename it.")


def _encoded(ids: pl.Series) -> Iterable[bytes]:
    if len(ids) > _AT_ONCE:  # Each takes some 50 bytes as an object.
        return itertools.chain.from_iterable(_encoded(ids[at : at + _AT_ONCE]) for at in range(0, len(ids), _AT_ONCE))
    return arrays.join(ids).split(arrays.SEPARATOR.encode()) if len(ids) else []


def _hashed(texts: Iterable[bytes], size: int, salt: bytes = b"") -> Array:
    start = blake2b(digest_size=size, key=salt).copy  # Copying a hash is quicker than making one.
    digests = bytearray()
    for text in texts:
        (made := start()).update(text)
        digests += made.digest()
    return np.frombuffer(digests, np.uint8)


def distinct_keys(ids: pl.Series) -> Keys:
    """Of distinct ids. Two that share a key are refused."""
    keys = Keys.of(ids)
    ordered = np.sort(keys.key)
    for key in ordered[1:][ordered[1:] == ordered[:-1]]:
        raise shared_key(ids[int(np.argmax(keys.key == key))])
    return keys
