"""The connection to Redis: scripts, waiting for replicas, and blobs in chunks."""

import hashlib
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import redis
from pydantic_core import to_json

from relax_core.errors import InputError, StoreError, StoreUnavailable
from relax_core.settings import Settings
from relax_core.stores import conditions, messages
from relax_core.stores.address import TIMEOUT, Address
from relax_core.stores.base import FORMAT
from relax_core.stores.faults import translated
from relax_core.stores.keys import KeyNames, escaped

# The scripts that add to what is stored, and those whose writes must be durable before they return.
_ADDING = frozenset(("submit", "stage_blob", "stage", "swap", "append", "complete", "write"))
_DURABLE = frozenset(("submit", "swap", "append", "complete", "drop", "manage", "write"))
_TOUCH = "redis.call('DEL', ARGV[1]) return redis.call('INCR', ARGV[2])"  # With DEL first, a full Redis allows it.
_WAIT_MS = int(800 * TIMEOUT)
_CHUNK = 2**20
_STAGED_SECONDS = 3600
_LUA = files("relax_core.stores") / "lua"


class Staged(NamedTuple):
    """A blob whose later chunks are in Redis, and expire unless a script publishes the first."""

    name: str
    parts: int
    first: bytes


class Server:
    """`migrate` is called when a script meets an older format. The migration's own server has none.

    `patience` is how many seconds it waits for an answer, if not the usual time.
    """

    def __init__(
        self, settings: Settings, migrate: Callable[[Settings], None] | None, patience: float | None = None
    ) -> None:
        if not settings.on_redis:
            raise InputError(
                "the queue needs Redis.",
                "Give its URL with {url} or RELAX_STORE, as in redis://localhost:6379 or redis+sentinel://host/name. "
                "With no server, use {label}.",
            )
        self.settings, self.key, self._migrate = settings, KeyNames(settings.prefix), migrate
        self.address = Address.parse(settings.store).within(patience)
        self._wait_ms = int(800 * (patience or 0))  # for replicas, if not the usual time
        self.redis: Any = self.address.connect()
        self.was_reached = False
        self.last_staged: dict[str, str] = {}  # by lease: see stage.lua
        self._scripts: dict[str, tuple[bytes, str]] = {}
        self._safe_until = 0.0

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            raise self._translate(error) from None

    def call(self, script: str, arguments: dict[str, Any], *payloads: bytes) -> Any:
        """Run lua/SCRIPT.lua, which finds the arguments in `a` and the payloads from ARGV[2]."""
        if script in _ADDING and not arguments.get("force"):
            self.check_safe()
        try:
            reply = self._run(script, arguments, payloads)
        except redis.RedisError as error:
            if not (self._migrate and "OLDER_FORMAT" in str(error)):
                raise self._translate(error) from None
            self._migrate(self.settings)
            return self.call(script, arguments, *payloads)
        self.was_reached = True
        return reply

    def acknowledge(self) -> None:
        """Wait until the replicas have all that is there now. This is for an answer that rests on an earlier write."""
        if self.address.replicas:
            self.call("write", {"force": True})

    def check_writing(self) -> None:
        """Fail now if a commit would."""
        self.call("write", {})

    def check_safe(self) -> None:
        """Fail if Redis is set up to lose data."""
        if time.monotonic() >= self._safe_until:
            with self.errors():
                self._run("check", {"migrating": True}, ())  # No setting helps a server that cannot run our scripts.
                conditions.check_safe(self.redis, self.address, self.settings)
            self._safe_until = time.monotonic() + self.settings.lease_seconds

    def follow_primary(self) -> None:
        """Leave a primary that the Sentinels have replaced, though it still answers."""
        if self.address.primary:
            with self.errors():
                self.redis.connection_pool.get_master_address()

    def _run(self, script: str, arguments: dict[str, Any], payloads: tuple[bytes, ...]) -> Any:
        arguments = arguments if self._migrate else arguments | {"migrating": True}
        present = to_json({name: value for name, value in arguments.items() if value is not None})
        send = self._replicated if self.address.replicas and script in _DURABLE else self.redis.execute_command
        source, digest = self._script(script)
        try:
            return send("EVALSHA", digest, b"0", present, *payloads)
        except redis.exceptions.NoScriptError:
            return send("EVAL", source, b"0", present, *payloads)

    def _replicated(self, *command: Any, wanted: int = 0) -> Any:
        """WAIT only covers its own connection's writes, and a script that is repeated may make none. So one follows."""
        pipeline, wanted = self.redis.pipeline(transaction=False), wanted or self.address.replicas
        pipeline.execute_command(*command)
        pipeline.execute_command("EVAL", _TOUCH, b"0", self.key("nothing"), self.key("clock"))
        *replies, reached = pipeline.wait(wanted, self._wait_ms or _WAIT_MS).execute(raise_on_error=False)
        for error in (reply for reply in (*replies, reached) if isinstance(reply, Exception)):
            raise error
        if reached < wanted:
            self._reconnect()  # It may no longer be the primary.
            raise StoreUnavailable(
                f"Redis at {self.address} has too few replicas: {reached} answered in time, of {wanted} needed. "
                "A change may have been made, but a failover could lose it. It is safe to repeat once they are back."
            )
        return replies[0]

    def _script(self, script: str) -> tuple[bytes, str]:
        if script not in self._scripts:
            text = _source(script)
            parts = [f"local FORMAT = {FORMAT}", self.key.lua(text), *[messages.lua()] * ("message(" in text), text]
            source = "\n".join(parts).encode()
            self._scripts[script] = source, hashlib.sha1(source, usedforsecurity=False).hexdigest()
        return self._scripts[script]

    @contextmanager
    def staging(self, record: bytes, kb: str | None, force: bool = False) -> Iterator[Staged]:
        """Sends all of a blob but its first chunk. Unless a script publishes it meanwhile, it is removed again."""
        view, starts = memoryview(record), range(0, len(record), _CHUNK)
        staged = Staged(uuid.uuid4().hex, len(starts), record[:_CHUNK])
        named = {"record": staged.name, "scope": escaped(kb)}
        try:
            for at in starts[1:]:
                arguments = named | {"part": at // _CHUNK, "ttl": _STAGED_SECONDS, "force": force}
                self.call("stage_blob", arguments, bytes(view[at : at + _CHUNK]))
            yield staged
        finally:
            if staged.parts > 1:
                with suppress(StoreUnavailable):  # Then it expires.
                    self.call("unstage_blob", named)

    def unstage_all(self, kb: str) -> None:
        """Remove the blobs of a knowledge base's jobs that are being sent, or whose sender was killed."""
        with self.errors():
            records = self.redis.smembers(self.key("staged", kb=escaped(kb)))
        for record in records:
            self.call("unstage_blob", {"record": record.decode(), "scope": escaped(kb)})

    def fetch(self, key: str, head: tuple[bytes | None, int] | None = None) -> bytes | None:
        """A blob, or None if it has gone. `head` is its first chunk and their number, if known."""
        with self.errors():
            first, parts = head or self.redis.pipeline(transaction=False).hget(key, 0).hlen(key).execute()
            chunks: list[Any] = [first, *(self.redis.hget(key, part) for part in range(1, parts))]
        return None if None in chunks else b"".join(chunks)

    def scan(self, pattern: str) -> Iterator[list[bytes]]:
        """The keys that match, in batches."""
        cursor = None
        while cursor != 0:
            with self.errors():
                cursor, keys = self.redis.scan(cursor or 0, match=pattern, count=2000)
            yield keys

    def rewrite_files(self) -> None:
        """Have Redis write its files anew, and each replica that the Sentinels know of; and wait for that."""
        try:
            with self.errors():
                conditions.rewrite_files(self.redis)
                replicas = self.address.replicas_known(self.redis)
                if (count := self.redis.info("replication").get("connected_slaves", 0)) > len(replicas):
                    raise StoreError(f"its replicas, {count} of them, have files of their own")
                if replicas:
                    self._replicated("PING", wanted=len(replicas))
                for replica in replicas:
                    with closing(replica.connect()) as client:
                        conditions.rewrite_files(client, snapshot=True)  # Its first sync may have left one.
        except StoreError as error:
            cause = error.message.cause.rstrip(".")
            raise StoreError(
                f"it is gone from Redis's memory, but its files may still hold it ({cause}). "
                "Have the operator run BGREWRITEAOF and BGSAVE on each server."
            ) from None

    def check(self) -> None:
        """Fail now if Redis cannot be reached, or has a newer format."""
        self.call("check", {})

    def close(self) -> None:
        self.redis.close()

    def _translate(self, error: redis.RedisError) -> StoreError:
        if type(found := translated(error, self.address)) is StoreUnavailable:
            self._reconnect()  # After a failover the same address may lead to another server.
        return found

    def _reconnect(self) -> None:
        self.redis.connection_pool.disconnect(inuse_connections=False)


@cache
def _source(script: str) -> str:
    """A script after the libraries that its first line names, as in `-- uses: jobs`."""
    text = (_LUA / f"{script}.lua").read_text(encoding="utf-8")
    first = text.splitlines()[0]
    uses = first.removeprefix("-- uses:").split() if first.startswith("-- uses:") else []
    return "\n".join([*((_LUA / f"lib_{name}.lua").read_text(encoding="utf-8") for name in ("base", *uses)), text])
