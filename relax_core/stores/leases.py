"""A lease that a thread renews for as long as its holder works."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from relax_core.errors import StoreError
from relax_core.retrying import retried
from relax_core.stores import base
from relax_core.stores.base import Store

_RENEWALS = 5


class Locked(Exception):
    """Another process has the lock."""


@contextmanager
def leased(store: Store, kb: str, kind: str, wait: bool = True) -> Iterator[str]:
    """Yields the token. At the end, whatever it staged and did not publish is removed."""
    token, ended = f"{kind}-{uuid.uuid4().hex}", threading.Event()

    def take() -> None:
        if not store.lease(kb, token):
            raise Locked

    retried(take, lambda error: isinstance(error, Locked), None if wait else 0)

    def renew() -> None:
        while not ended.wait(base.LEASE_SECONDS / _RENEWALS):
            with suppress(StoreError):
                store.renew(kb, token)

    thread = threading.Thread(target=renew, name="store lease", daemon=True)
    thread.start()
    try:
        yield token
    finally:
        ended.set()
        thread.join()
        with suppress(StoreError):  # Then it expires, and the next writer collects.
            store.release(kb, token)
            store.collect(kb)
