"""Opens the store that a caller names."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from relax_core.stores.base import Store

if TYPE_CHECKING:
    from relax_core.settings import Settings

StoreName = str | os.PathLike[str] | Store | None


@contextmanager
def opened(store: StoreName, prefix: str | None = None) -> Iterator[Store]:
    """One that is open already stays open."""
    if not isinstance(store, str | os.PathLike | None):
        yield store
        return
    from relax_core.opening import open_store  # Imported here, as below, so that `relax --help` loads none of them.

    with closing(open_store(settings_of(store, prefix))) as found:
        yield found


def settings_of(store: str | os.PathLike[str] | None, prefix: str | None) -> "Settings":
    """Their thread count is put to use."""
    from relax_core.graph import threads
    from relax_core.settings import Settings

    settings = Settings.load(store=None if store is None else os.fspath(store), prefix=prefix)
    threads.use(settings.threads)
    return settings
