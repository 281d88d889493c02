"""What a Redis server must be like, and what only its operator's commands can tell or do."""

import time
from contextlib import suppress
from typing import Any

import redis

from relax_core.errors import StoreError, StoreUnsafe
from relax_core.retrying import pauses
from relax_core.stores.address import Address


def memory(client: Any) -> dict[str, Any]:
    """Its limit and policy, and what is used. Empty if this user may not ask."""
    with suppress(redis.ResponseError):
        return dict(client.info("memory"))
    with suppress(redis.ResponseError):
        return {name.replace("-", "_"): value for name, value in client.config_get("maxmemory*").items()}
    return {}


def check_eviction(client: Any, address: Address, vouched: bool) -> None:
    if "maxmemory_policy" not in (found := memory(client)) and not vouched:
        raise StoreUnsafe(
            f"this user may not ask Redis at {address} whether it deletes keys when it is full. Allow it INFO; "
            "or see that maxmemory-policy is noeviction, and say so with RELAX_NO_EVICTION=true."
        )
    if int(found.get("maxmemory", 0)) and found["maxmemory_policy"] != "noeviction":
        raise StoreUnsafe(
            f"Redis at {address} would delete jobs and knowledge when it is full. "
            "Set its maxmemory-policy to noeviction."
        )


def cautions(client: Any, address: Address) -> list[str]:
    """What a crash or a failover could lose, as far as this user may ask."""
    found = []
    with suppress(redis.ResponseError):
        if client.info("replication").get("connected_slaves") and not address.replicas:
            found.append("Redis has replicas, and a failover loses recent jobs unless its URL ends with ?replicas=1.")
        if (
            not client.info("persistence").get("aof_enabled")
            or client.config_get("appendfsync")["appendfsync"] != "always"
        ):
            found += ["unless Redis has appendonly yes and appendfsync always, its crash loses recent jobs."]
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
    if idle().get("aof_enabled"):
        client.bgrewriteaof()
        statuses.append(idle()["aof_last_bgrewrite_status"])
    if idle().get("rdb_saves") or snapshot or client.config_get("save").get("save"):
        client.bgsave()
        statuses.append(idle()["rdb_last_bgsave_status"])
    if set(statuses) - {"ok"}:
        raise StoreError("the server could not write them anew")
