"""Migrates a Redis. From format 1, the new keys are written beside the old ones, which go last. Jobs stay in place."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

from relax_core.errors import Damaged, StoreError, StoreUnsafe
from relax_core.jobs.redis import RedisLedger
from relax_core.migration import first_format
from relax_core.progress.stages import Stage
from relax_core.settings import Settings
from relax_core.stores import conditions
from relax_core.stores.base import FORMAT
from relax_core.stores.keys import job_parts, unescaped
from relax_core.stores.redis import RedisStore
from relax_core.stores.server import Server

_BATCH = 500


@Stage("bringing the store up to date")
def migrate(settings: Settings) -> None:
    with closing(store := RedisStore(server := Server(settings, None))), server.errors(), first_format.turn(store):
        client = server.redis
        kbs = [name.decode() for name in client.smembers(f"{settings.prefix}:kbs")]
        if (version := int(client.get(server.key("format")) or FORMAT)) < FORMAT:
            if version == 1:
                _check_safe(server)
                _check_room(server, kbs)
            _begin(server, version)
        if client.get(server.key("migrating")) == b"1":
            _from_first_format(store, kbs)
        client.unlink(server.key("migrating"))


def _from_first_format(store: RedisStore, kbs: list[str]) -> None:
    server, client, prefix = store.server, store.server.redis, store.server.settings.prefix
    for kb in kbs:
        pins = client.hscan_iter(f"{prefix}:kb:{kb}:pins", count=_BATCH)
        found = first_format.contents(partial(_records, server, kb), {n.decode(): y.decode() for n, y in pins})
        first_format.move(store, unescaped(kb), found, client.zcard(f"{prefix}:kb:{kb}:order"))
    _move_jobs(server)
    client.unlink(f"{prefix}:kbs", *(f"{prefix}:sent:{queue}" for queue in _queues(server)))
    for keys in server.scan(f"{prefix}:kb:*"):
        if keys:
            client.unlink(*keys)


def _check_safe(server: Server) -> None:
    try:
        server.check_safe()
    except StoreUnsafe as unsafe:
        raise unsafe.at("the store has an older format, and cannot be brought up to date") from None


def _check_room(server: Server, kbs: list[str]) -> None:
    client, prefix, memory = server.redis, server.settings.prefix, conditions.memory(server.redis)
    if "used_memory" in memory and (limit := memory["maxmemory"]):
        entries = (entry for kb in kbs for _, entry in client.hscan_iter(f"{prefix}:kb:{kb}:entries", count=_BATCH))
        sizes = [int(entry.split()[2]) for entry in entries]
        needed, free = first_format.bytes_needed(len(sizes), sum(sizes)), limit - memory["used_memory"]
        first_format.check_room(f"Redis at {server.address}", needed, free, "Raise maxmemory until it is done.")


def _begin(server: Server, version: int) -> None:
    if workers := server.call("begin_migration", {}):
        raise StoreError(
            f"Redis at {server.address} has format {version}, and workers of the earlier release still use it "
            f"({b', '.join(workers).decode():.300}). Stop them, and run this again. Nothing was changed."
        )
    first_format.log.warning("bringing Redis at %s up to format %d.", server.address, FORMAT)


def _records(server: Server, kb: str) -> Iterator[bytes]:
    under, first = f"{server.settings.prefix}:kb:{kb}", 0
    while task_ids := server.redis.zrange(f"{under}:order", first, first + _BATCH - 1):
        first += _BATCH
        for entry in server.redis.hmget(f"{under}:entries", task_ids):
            if (record := server.fetch(key := f"{under}:record:{entry.split()[3].decode()}")) is None:
                raise Damaged(f"{key} is missing from Redis, so it cannot be brought up to date. Restore a backup.")
            yield record


def _queues(server: Server) -> list[str]:
    return [queue.decode() for queue in server.redis.smembers(server.key("queues"))]


def _move_jobs(server: Server) -> None:
    ledger, start = RedisLedger(server), server.key("job", job="")
    # Its messages named jobs. Each job that is ready gets a new one below.
    for queue in _queues(server):
        server.redis.unlink(server.key("messages", queue=queue))
    for keys in server.scan(f"{start}*"):
        for name in (key.decode().removeprefix(start) for key in keys):
            queue = (server.redis.hget(start + name, "queue") or b"").decode()
            ticket = server.redis.zscore(f"{server.settings.prefix}:sent:{queue}", name)
            if server.call("manage", {"name": name, "action": "index", "ticket": ticket}) not in (None, b"done"):
                kb, job_id = job_parts(name)
                ledger.rewrite(job_id, kb, first_format.payload)
