"""Reads and writes a knowledge base's records. They never change, so nothing that is cached here is stale."""

import random
import struct
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from relax_core.errors import Damaged
from relax_core.stores.base import WRITE, Moved, Part, Store
from relax_core.stores.leases import leased

T = TypeVar("T")

# Small enough that a store handles one write in about a millisecond.
PART_BYTES, WRITE_BYTES = 2**18, 2**18
_CACHE_BYTES, _CACHED_ITEM = 2**26, 2**24
# A record of 1 kB takes about 6 kB once decoded. Each is charged more than that, since few small ones are read twice.
_BYTES_AN_ITEM = 2**15
_PAGES_AT_ONCE = 128
_WRITES_WAITING = 128
_NUMBER_OF_PARTS = struct.Struct("<q")
_random = random.SystemRandom()  # Users' seeds and forked workers must not repeat a name.


class _Cache:
    """Drops what has gone unused for longest. Threads share it."""

    def __init__(self) -> None:
        self._items: OrderedDict[str, tuple[Any, int]] = OrderedDict()
        self._bytes, self._turn = 0, threading.Lock()

    def get(self, key: str) -> Any:
        with self._turn:
            if found := self._items.get(key):
                self._items.move_to_end(key)
        return found and found[0]

    def put(self, key: str, value: object, size: int) -> None:
        """`size` is all that the value holds now, in place of what it held before."""
        with self._turn:
            self._bytes -= self._items.pop(key, (None, 0))[1]
            if size <= _CACHED_ITEM:
                self._items[key] = value, size + _BYTES_AN_ITEM
                self._bytes += size + _BYTES_AN_ITEM
            while self._bytes > _CACHE_BYTES:
                self._bytes -= self._items.popitem(last=False)[1][1]

    def clear(self) -> None:
        with self._turn:
            self._items.clear()
            self._bytes = 0


_cache = _Cache()
cached, keep, forget_cached = _cache.get, _cache.put, _cache.clear


def new_number() -> int:
    return _random.getrandbits(63)


def as_parts(name: str, data: bytes) -> Iterator[Part]:
    starts = range(0, len(data), PART_BYTES)
    yield Part(name, 0, _NUMBER_OF_PARTS.pack(len(starts)) + data[:PART_BYTES])
    for number, at in enumerate(starts[1:], 1):
        yield Part(name, number, data[at : at + PART_BYTES])


def joined(first: bytes, part: Callable[[int], bytes]) -> bytes:
    """The reverse, given the first part and a way to fetch each of the others."""
    [count] = _NUMBER_OF_PARTS.unpack_from(first.ljust(_NUMBER_OF_PARTS.size))
    return b"".join([first[_NUMBER_OF_PARTS.size :], *map(part, range(1, count))])


class Records(NamedTuple):
    """Those that one version of a head names."""

    store: Store
    kb: str
    version: str

    def whole(self, names: Sequence[str], decode: Callable[[str, bytes], T]) -> list[T]:
        found = {name: _cache.get(name) for name in names}
        if missing := [name for name in names if found[name] is None]:
            for name, first in zip(missing, self._fetch(dict.fromkeys(missing, (0,))), strict=True):
                data = joined(first, partial(self._part, name))
                found[name] = decode(name, data)
                keep(name, found[name], len(data))
        return [found[name] for name in names]

    def uncached(self, name: str) -> bytes:
        return joined(self._part(name, 0), partial(self._part, name))

    def start(self, name: str, length: Callable[[bytes], int], decode: Callable[[bytes], T]) -> T:
        """Only as much of a record as its first bytes say."""
        if not (found := _cache.get(key := f"{name} start")):
            parts = [self._part(name, 0)[_NUMBER_OF_PARTS.size :]]
            while sum(map(len, parts)) < length(parts[0]):
                parts.append(self._part(name, len(parts)))
            keep(key, found := [decode(b"".join(parts))], length(parts[0]))
        decoded: T = found[0]
        return decoded

    def parts(self, name: str, numbers: Sequence[int]) -> list[bytes]:
        turns = range(0, len(numbers), _PAGES_AT_ONCE)
        return [part for at in turns for part in self._fetch({name: numbers[at : at + _PAGES_AT_ONCE]})]

    def _part(self, name: str, number: int) -> bytes:
        return self._fetch({name: (number,)})[0]

    def _fetch(self, wanted: Mapping[str, Sequence[int]]) -> list[bytes]:
        found = self.store.fetch(self.kb, wanted)
        if None not in found:
            return found  # type: ignore[return-value]
        if self.store.head(self.kb).version != self.version:
            raise Moved
        raise Damaged.record([name for name, numbers in wanted.items() for _ in numbers][found.index(None)])


class _Writer:
    """Makes writes in order, in a thread that starts with the first. None is made after one has failed."""

    def __init__(self) -> None:
        self._thread: ThreadPoolExecutor | None = None
        self._waiting: deque[Future[None]] = deque()

    def add(self, write: Callable[[], None]) -> None:
        def after(previous: Future[None] | None) -> None:
            if previous:
                previous.result()
            write()

        self.wait(_WRITES_WAITING)
        self._thread = self._thread or ThreadPoolExecutor(1, "store writer")
        self._waiting.append(self._thread.submit(after, self._waiting[-1] if self._waiting else None))

    def wait(self, most: int = 0) -> None:
        """Until no more than so many are left. Raises the error of one that has failed, each time that it is called."""
        while self._waiting and (len(self._waiting) > most or self._waiting[0].done()):
            self._waiting[0].result()
            self._waiting.popleft()

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown(cancel_futures=True)


class Staging:
    """Collects the parts of a swap. If they are too many for one write, it stages them under a lease."""

    def __init__(self, store: Store, kb: str, stack: ExitStack, lease: str | None, force: bool) -> None:
        self._store, self._kb, self._stack = store, kb, stack
        self.lease, self.force = lease, force
        self.unsent: list[Part] = []
        self._bytes = 0
        self._writer: _Writer | None = None

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Inside, a thread stages the parts while the caller makes the next. The caller must hold no transaction."""
        self._writer = writer = _Writer()
        try:
            yield
            writer.wait()
        finally:
            self._writer = None
            writer.close()

    def put(self, parts: Iterable[Part]) -> None:
        for part in parts:
            if self._bytes >= WRITE_BYTES:
                self._flush()
            self.unsent.append(part)
            self._bytes += len(part.data) + 1000  # Many small parts take time too.

    def flush_if_slow(self, again: bool) -> None:
        """On a busy knowledge base a long swap would always be overtaken."""
        if (again or self.lease) and self._bytes > WRITE_BYTES // 4:
            self._flush()

    def _flush(self) -> None:
        self.lease = self.lease or self._stack.enter_context(leased(self._store, self._kb, WRITE))
        write = partial(self._store.stage, self._kb, self.lease, self.unsent, self.force)
        self._writer.add(write) if self._writer else write()
        self.unsent, self._bytes = [], 0
