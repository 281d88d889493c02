"""Opens the store that a caller names."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from relax_core.stores.base import Store

StoreName = str | os.PathLike[str] | Store | None


@contextmanager
def opened(store: StoreName, prefix: str | None = None) -> Iterator[Store]:
    """One that is open already stays open."""
    if not isinstance(store, str | os.PathLike | None):
        yield store
        return
    # Imported here, so that `relax --help` loads none of them.
    from relax_core.graph import threads
    from relax_core.opening import open_store
    from relax_core.settings import Settings

    settings = Settings.load(store=None if store is None else os.fspath(store), prefix=prefix)
    threads.use(settings.threads)
    with closing(open_store(settings)) as found:
        yield found
