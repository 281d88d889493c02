"""Keeps a scorer for each knowledge base, and loads another when the head has moved."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from relax_core.errors import InputError
from relax_core.knowledge.models.choosing import no_model
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.online.scorer import OtherEpoch, Scorer, WouldWait
from relax_core.stores.base import Moved, Store

T = TypeVar("T")


class ScorerCache:
    """Threads may share it. `settle` joins a knowledge base's journal, and `on_load` is called after each load."""

    def __init__(
        self, store: Store, most: int, settle: Callable[[str], object], on_load: Callable[[], None] = lambda: None
    ) -> None:
        self._store, self._most, self._settle, self._on_load = store, most, settle, on_load
        self.scorers: dict[str, Scorer] = {}
        self._loading: dict[str, threading.Lock] = {}

    def scored(self, kb: str, score: Callable[[Scorer], T], at_once: bool = False) -> tuple[Scorer, T]:
        """Calls `score` until a scorer of the present head has answered. With `at_once`, a load raises WouldWait."""
        scorer, moved = self.scorers.get(kb), None
        while True:
            if scorer is None or moved:
                if at_once:
                    raise WouldWait
                if isinstance(moved, OtherEpoch):
                    self._settle(kb)
                scorer = self.loaded(kb, scorer)
            try:
                return scorer, score(scorer)
            except Moved as error:
                moved = error
            except InputError:
                # It may have been refused for what an earlier head had.
                if self._store.head(kb).version == scorer.snapshot.stored.version:
                    raise
                moved = Moved()

    def loaded(self, kb: str, stale: Scorer | None) -> Scorer:
        """Another thread may have replaced the stale one already."""
        with self._loading.setdefault(kb, threading.Lock()):
            while (scorer := self.scorers.get(kb)) is stale or scorer is None:
                try:
                    with suppress(Moved):
                        self.scorers[kb] = _scorer_of(Snapshot.loaded(self._store, kb), scorer)
                except InputError:
                    self.scorers.pop(kb, None)
                    self._loading.pop(kb, None)
                    raise
        for name in list(self.scorers)[: -self._most]:
            self.scorers.pop(name, None)
        self._on_load()
        return scorer


def _scorer_of(snapshot: Snapshot, earlier: Scorer | None) -> Scorer:
    """Each kind's code is loaded only if it is needed."""
    if not snapshot.head.answering():
        raise no_model(snapshot)
    if snapshot.head.rows:
        from relax_core.online.rows.scorer import RowScorer

        return RowScorer(snapshot, earlier)
    if snapshot.head.untimed_rows:
        return Scorer(snapshot, "")
    from relax_core.online.nodes.scorer import NodeScorer

    return NodeScorer(snapshot, earlier)
