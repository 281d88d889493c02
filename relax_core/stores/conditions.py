"""Checks a Redis server's eviction and persistence settings, and rewrites its files, with administrative commands."""

import time
from contextlib import suppress
from typing import Any

import redis

from relax_core.errors import StoreError, StoreUnsafe
from relax_core.retrying import pauses
from relax_core.settings import Settings
from relax_core.stores.address import Address


def memory(client: Any) -> dict[str, Any]:
    """What INFO says of it, and `maxmemory`, which is 0 if there is no limit or Redis does not say."""
    found = _memory(client)
    return found | {"maxmemory": int(found.get("maxmemory", 0))}


def check_safe(client: Any, address: Address, settings: Settings) -> None:
    """Refuse a server that would lose what it is given. RELAX_ settings count only where Redis does not say."""
    found = _memory(client)
    if (policy := found.get("maxmemory_policy")) is None and not settings.no_eviction:
        raise StoreUnsafe(
            f"Redis at {address} does not tell this user whether it deletes keys when it is full. See that its "
            "eviction policy (maxmemory-policy) is noeviction, and say so with RELAX_NO_EVICTION=true."
        )
    # A service that hides its limit still has one.
    if policy not in (None, "noeviction") and int(found.get("maxmemory", 1)):
        raise StoreUnsafe(
            f"Redis at {address} would delete jobs and knowledge when it is full. "
            "Set its maxmemory-policy to noeviction."
        )
    if address.replicas or settings.allow_data_loss:
        return
    otherwise = (
        "Or, if it has a replica, end its URL with ?replicas=1; or, if the data may be lost, "
        "set RELAX_ALLOW_DATA_LOSS=true."
    )
    if (has_file := _has_append_only_file(client)) is None and not settings.append_only:
        raise StoreUnsafe(
            f"Redis at {address} does not tell this user whether it keeps an append-only file, without which a crash "
            f"loses data. See that it has appendonly yes, and say so with RELAX_APPEND_ONLY=true. {otherwise}"
        )
    if has_file is False:
        raise StoreUnsafe(
            f"Redis at {address} keeps no append-only file, so a crash would lose jobs and knowledge. Turn that on "
            "with `redis-cli config set appendonly yes`, and from then on start it with `--appendonly yes "
            f"--appendfsync always`. {otherwise}"
        )


def durability_warnings(client: Any, address: Address) -> list[str]:
    """What a crash or a failover could still lose, as far as Redis says."""
    found = []
    if _info(client, "replication").get("connected_slaves") and not address.replicas:
        found.append("Redis has replicas, and a failover loses recent jobs unless its URL ends with ?replicas=1.")
    if _has_append_only_file(client) is False or _config(client, "appendfsync").get("appendfsync") not in (
        None,
        "always",
    ):
        found.append("unless Redis has appendonly yes and appendfsync always, its crash loses recent jobs.")
    return found


def rewrite_files(client: Any, snapshot: bool = False) -> None:
    """Have Redis write its append-only file and snapshot anew, and wait for that."""

    def idle() -> dict[str, Any]:
        for pause in pauses(None):
            time.sleep(pause)
            info: dict[str, Any] = client.info("persistence")
            if not any(info.get(f"{kind}_in_progress") for kind in ("aof_rewrite", "rdb_bgsave")):
                break
        return info

    statuses = []
    # A file is taken to be there unless Redis says that it is not.
    if idle().get("aof_enabled", True):
        client.bgrewriteaof()
        statuses.append(idle().get("aof_last_bgrewrite_status"))
    if idle().get("rdb_saves") or snapshot or client.config_get("save").get("save", True):
        client.bgsave()
        statuses.append(idle().get("rdb_last_bgsave_status"))
    if set(statuses) - {"ok"}:
        raise StoreError("the server does not say that it wrote them anew")


def _memory(client: Any) -> dict[str, Any]:
    found = _info(client, "memory")
    return found if {"maxmemory", "maxmemory_policy"} <= found.keys() else _config(client, "maxmemory*") | found


def _has_append_only_file(client: Any) -> bool | None:
    if (enabled := _info(client, "persistence").get("aof_enabled")) is not None:
        return bool(enabled)
    return {"yes": True, "no": False}.get(_config(client, "appendonly").get("appendonly", ""))


def _info(client: Any, section: str) -> dict[str, Any]:
    """Empty if this user may not ask. A hosted service may also leave out any field, here and in `_config`."""
    with suppress(redis.ResponseError):
        return dict(client.info(section))
    return {}


def _config(client: Any, pattern: str) -> dict[str, Any]:
    with suppress(redis.ResponseError):
        return {name.replace("-", "_"): value for name, value in client.config_get(pattern).items()}
    return {}
