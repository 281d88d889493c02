"""Scores requests in this process, for any knowledge base of a store, and joins what they leave in the background."""

import logging
import random
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from pydantic_core import from_json

from relax_core import joining
from relax_core.errors import InputError, Message, StoreError, StoreUnavailable
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.online import bodies
from relax_core.online.scorer import JOIN_SIZE, AsTask, Body, Scorer, refusals
from relax_core.opening import open_store
from relax_core.run import run
from relax_core.score import trained_layout
from relax_core.settings import Settings
from relax_core.stores.base import Moved, Store
from relax_core.working.joiner import Joiner
from relax_core.working.scorer_cache import ScorerCache

_log = logging.getLogger("relax.store")
_PATIENCE, _SLOW_PATIENCE = 0.5, 2.5  # seconds for the store to answer a request; and one that is slow anyway
_LOOK_SECONDS = 0.25
_JOIN_SECONDS = 5, 10  # Between these, so that servers seldom do the same join.
_REST_SECONDS = 30  # after a join that failed, since each try takes time from the requests
_LONG_JOIN_SECONDS = 0.15
_MOST_BASES = 64


class Scorers:
    """Threads may share it. `joined` is called after each join in the background."""

    def __init__(self, settings: Settings, joined: Callable[[Store, str], None] | None = None) -> None:
        self._settings, self._joined, self._store = settings, joined, open_store(settings, _PATIENCE)
        self._cache = ScorerCache(self._store, _MOST_BASES, self._settle, self._start)
        self._joiner: Joiner | None = None
        self._away: StoreUnavailable | None = None
        self._woken, self._closed, self._starting = threading.Event(), False, threading.Lock()
        self._thread = threading.Thread(target=self._keep_up, name="joins", daemon=True)

    def score(
        self,
        kb: str,
        body: Body,
        at_once: bool = False,
        learn: bool = True,
        worded: Callable[[Message], str] = Message.worded,
    ) -> dict[str, Any]:
        """A result, as in JSON. With `at_once`, WouldWait is raised in place of any slow step."""
        if away := self._away:
            raise StoreUnavailable(*away.message[:2])
        began = time.monotonic()
        try:
            result = self._score(kb, body, at_once, learn)
        except StoreUnavailable as error:
            # Until the store answers again, no other request waits for it.
            if time.monotonic() - began > _PATIENCE / 2:
                self._away = error
                self._start()
            raise
        if "refused" in result:
            result["refused"] = [
                {"where": where, "detail": worded(error.message)} for where, error in result["refused"]
            ]
        return result

    def prepare(self, kb: str) -> None:
        """Loads its model and the kernels, so that the first request need not. Nothing is stored."""
        with suppress(InputError, StoreError, Moved):
            self._cache.loaded(kb, None).warm_up()

    def close(self) -> None:
        self._closed = True
        self._woken.set()
        if self._thread.is_alive():
            self._thread.join(2 * _SLOW_PATIENCE)
        if joiner := self._joiner:
            joiner.close()
        self._store.close()

    def _score(self, kb: str, body: Body, at_once: bool, learn: bool) -> dict[str, Any]:
        scorer, found = self._cache.scored(kb, lambda scorer: scorer.score(body, learn, at_once), at_once)
        if isinstance(found, AsTask):
            return self._as_task(kb, body, learn, found)
        if scorer.should_join:
            self._woken.set()
        return found

    def _settle(self, kb: str) -> None:
        with closing(open_store(self._settings, _SLOW_PATIENCE)) as store:
            joining.settle(store, kb, wait=False)

    def _as_task(self, kb: str, body: Body, learn: bool, found: AsTask) -> dict[str, Any]:
        with closing(open_store(self._settings, _SLOW_PATIENCE)) as store:
            task = found.task or bodies.normalised(kb, body, learn, trained_layout(store, kb, Layout()))
            result: dict[str, Any] = from_json("".join(run(task, store).json()))
            return result | refusals(found.refused)

    def _start(self) -> None:
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()

    def _keep_up(self) -> None:
        due, failed, problem = dict[str, float](), dict[str, float](), ""
        with closing(open_store(self._settings, _SLOW_PATIENCE)) as store:
            while True:
                self._woken.wait(_LOOK_SECONDS)
                self._woken.clear()
                if self._closed:
                    return
                if self._away:
                    with suppress(StoreError):
                        store.head("")
                        store.acknowledge()
                        self._away = None
                for kb, scorer in list(self._cache.scorers.items()):
                    try:
                        if time.monotonic() > failed.get(kb, 0):
                            self._look(store, kb, scorer, due)
                    except (Moved, InputError, StoreUnavailable):
                        continue
                    except Exception as error:  # Nothing else would start this thread again.
                        failed[kb] = time.monotonic() + _REST_SECONDS
                        if problem != (problem := f"{kb}: {error}"):
                            _log.warning("scored rows are waiting in the journal of %s", problem, exc_info=True)

    def _look(self, store: Store, kb: str, scorer: Scorer, due: dict[str, float]) -> None:
        stored = store.head(kb)
        if stored.version == scorer.snapshot.stored.version:
            if (waiting := stored.journal - scorer.snapshot.head.joined) > 0:
                is_old = time.monotonic() > due.setdefault(kb, time.monotonic() + random.uniform(*_JOIN_SECONDS))
                if (scorer.should_join or is_old or waiting > 2 * JOIN_SIZE) and self._join(store, kb):
                    self._renew(store, kb, scorer, due)
                    if self._joined:
                        self._joined(store, kb)
                    return
            scorer.prepare(store)
        else:
            self._renew(store, kb, scorer, due)

    def _join(self, store: Store, kb: str) -> bool:
        """Once a join has been long, the later ones are made apart. One that fails there is tried here."""
        if joiner := self._joiner:
            if (joined := joiner.join_if_due(kb)) is not None or self._closed:
                return bool(joined)
            self._joiner = None
            joiner.close()
        began, joined = time.thread_time(), joining.join_if_due(store, kb)
        if time.thread_time() - began > _LONG_JOIN_SECONDS and not self._closed:
            self._joiner = Joiner(self._settings)
        return joined

    def _renew(self, store: Store, kb: str, stale: Scorer, due: dict[str, float]) -> None:
        due.pop(kb, None)
        self._cache.loaded(kb, stale).prepare(store)
