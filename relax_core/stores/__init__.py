"""Where knowledge bases are kept."""

import re
from pathlib import Path

from relax_core.errors import InputError
from relax_core.settings import Settings
from relax_core.stores.base import Store


def open_store(settings: Settings) -> Store:
    """The store that the settings name. Nothing is opened or made until it is used."""
    # Imported here, so that a laptop's run does not load the Redis client.
    if settings.on_redis:
        from relax_core.stores.redis import RedisStore
        from relax_core.stores.server import Server

        return RedisStore(Server(settings))
    if re.search(r"://|:\d+(/\d*)?$|^redis:", settings.store):
        raise InputError("the store must be a SQLite file, or a URL that starts with redis:// or rediss://.")
    from relax_core.stores.sqlite import SqliteStore

    return SqliteStore(Path(settings.store).expanduser())
