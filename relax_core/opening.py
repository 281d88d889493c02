"""Opens the store that the settings name. Nothing is opened, made or migrated until it is used.

The imports are inside, so that a laptop's run does not load the Redis client, nor a producer the migrations.
"""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING

from relax_core.errors import InputError
from relax_core.settings import Settings
from relax_core.stores.base import Store
from relax_core.stores.sqlite import SqliteStore

if TYPE_CHECKING:
    from relax_core.jobs.ledger import Ledger
    from relax_core.stores.server import Server


def open_store(settings: Settings, patience: float | None = None) -> Store:
    """With `patience`, a store that has not answered after so many seconds is taken to be away."""
    if settings.on_redis:
        from relax_core.stores.redis import RedisStore

        return RedisStore(open_server(settings, patience))
    return open_file(settings, patience)


def open_file(settings: Settings, patience: float | None = None) -> SqliteStore:
    if re.search(r"://|:\d+(/\d*)?$|^redis:", settings.store):
        raise InputError(
            "the store must be a SQLite file, or a URL that starts with redis://, rediss:// or redis+sentinel://."
        )
    return SqliteStore(Path(settings.store).expanduser(), _migrate_file, patience or math.inf)


def open_server(settings: Settings, patience: float | None = None) -> "Server":
    from relax_core.stores.server import Server

    return Server(settings, _migrate_server, patience)


def ledger_of(store: Store) -> "Ledger":
    if isinstance(store, SqliteStore):
        from relax_core.jobs.sqlite import SqliteLedger

        return SqliteLedger(store, Settings.load())
    from relax_core.jobs.redis import RedisLedger
    from relax_core.stores.redis import RedisStore

    assert isinstance(store, RedisStore)
    return RedisLedger(store.server)


def _migrate_file(path: Path) -> None:
    from relax_core.migration.sqlite import migrate

    migrate(path)


def _migrate_server(settings: Settings) -> None:
    from relax_core.migration.redis import migrate

    migrate(settings)
