"""Reads the Redis stream of job endings, alone or as one of a consumer group."""

import socket
from typing import Any

import redis

from relax_core.errors import EventGap
from relax_core.jobs.job import EVENTS_AT_ONCE, Event, Events, events_expired, parse_event_id
from relax_core.stores.server import Server

# An event that a group's consumer has held unacknowledged for this many leases goes to another.
_ABANDONED_LEASES = 5


class RedisEvents(Events):
    def __init__(self, server: Server, after: str | None = None) -> None:
        if after is not None:
            parse_event_id(after)
        server.check()
        self._server, self._key = server, server.key("events")
        with server.errors():
            expired = (server.redis.get(server.key("expired")) or b"0").decode()
            if after is None:
                newest = server.redis.xrevrange(self._key, count=1)
                after = newest[0][0].decode() if newest else expired
        self._after = expired if after == "0" else after

    @property
    def after(self) -> str:
        return self._after

    def read(self, wait: float) -> list[Event]:
        with self._server.errors():
            found = _entries(
                self._server.redis.xread({self._key: self._after}, EVENTS_AT_ONCE, int(wait * 1000) or None)
            )
            self._check_gap(self._after)
        if found:
            self._server.acknowledge()  # An ending that has been seen must not be lost, and then happen again.
            self._after = found[-1][0].decode()
        return [Event.of(*entry) for entry in found]

    def _check_gap(self, seen: str, *how: str) -> None:
        expired = self._server.redis.get(self._server.key("expired"))
        if expired and parse_event_id(seen) < parse_event_id(expired.decode()):
            raise events_expired(seen, expired.decode(), *how)


class GroupEvents(RedisEvents):
    """Each event goes to one consumer of the group, and comes again until it is acknowledged."""

    def __init__(self, server: Server, group: str, consumer: str | None = None, after: str | None = None) -> None:
        super().__init__(server, after or "0")
        self._group, self._consumer = group, consumer or socket.gethostname()
        self._repositioned, self._pending = after is not None, True
        with server.errors():
            try:
                server.redis.xgroup_create(self._key, group, self._after, mkstream=True)
            except redis.ResponseError as error:
                if "BUSYGROUP" not in str(error):
                    raise
                if after is not None:
                    server.redis.xgroup_setid(self._key, group, self._after)

    def read(self, wait: float) -> list[Event]:
        client, how = self._server.redis, "Pass {after:0} once"
        with self._server.errors():
            oldest = client.xpending(self._key, self._group)["min"]
            if oldest and not client.xrange(self._key, oldest, oldest) and not self._repositioned:
                cause = f"the event {oldest.decode()} expired before it was acknowledged."
                raise EventGap(cause, f"{how} to go on from the oldest that is kept.")
            group = next(g for g in client.xinfo_groups(self._key) if g["name"].decode() == self._group)
            self._check_gap(group["last-delivered-id"].decode(), how)

            found = self._take("0", None) if self._pending else []
            self._pending = bool(found)
            if oldest and not found:
                idle = 0 if self._repositioned else int(_ABANDONED_LEASES * self._server.settings.lease_seconds * 1000)
                found = client.xautoclaim(self._key, self._group, self._consumer, idle, count=EVENTS_AT_ONCE)[1]
            self._repositioned = self._repositioned and bool(oldest)
            found = found or self._take(">", int(wait * 1000) or None)
            if gone := [event for event, fields in found if not fields]:
                client.xack(self._key, self._group, *gone)
                if len(gone) == len(found):
                    return self.read(wait)
        if found:
            self._server.acknowledge()
        return [Event.of(event, fields) for event, fields in found if fields]

    def acknowledge(self, event: Event) -> None:
        with self._server.errors():
            self._server.redis.xack(self._key, self._group, event.event)

    def _take(self, start: str, block: int | None) -> list[Any]:
        return _entries(
            self._server.redis.xreadgroup(self._group, self._consumer, {self._key: start}, EVENTS_AT_ONCE, block)
        )


def _entries(reply: Any) -> list[Any]:
    return list(reply[0][1]) if reply else []
