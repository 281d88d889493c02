"""The connection to Redis: timeouts, scripts, blobs in chunks, and errors that hold no password."""

import hashlib
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import redis
from pydantic_core import to_json
from redis.backoff import NoBackoff
from redis.retry import Retry

from relax_core.errors import InputError, StoreError, StoreFull, StoreUnavailable
from relax_core.model import codec
from relax_core.settings import Settings
from relax_core.stores.base import FORMAT
from relax_core.stores.keys import Keys, escaped

TIMEOUT = 2.5  # With start-up, an error then comes within five seconds.
_CHUNK = 2**20
_STAGED_SECONDS = 3600
_LUA = files("relax_core.stores") / "lua"


class Staged(NamedTuple):
    """A blob whose later chunks are in Redis, and expire unless a script publishes the first."""

    name: str
    parts: int
    first: bytes


class Server:
    """`migrate` is called when a script meets an older format. The migration's own server has none."""

    def __init__(self, settings: Settings, migrate: Callable[[Settings], None] | None) -> None:
        if not settings.on_redis:
            raise InputError(
                "the queue needs Redis.",
                "Give its URL with {url} or RELAX_STORE, as in redis://localhost:6379. With no server, use {label}.",
            )
        self.settings, self.key, self._migrate = settings, Keys(settings.prefix), migrate
        self.address = _address(settings.store)
        try:
            # No retries: the client would run a slow script again without saying so.
            self.redis: Any = redis.Redis.from_url(
                settings.store,
                protocol=2,
                socket_timeout=TIMEOUT,
                socket_connect_timeout=TIMEOUT / 2,  # A name may have two addresses.
                retry=Retry(NoBackoff(), 0),
            )
            self.redis.connection_pool.make_connection()
        except (TypeError, ValueError, redis.RedisError):
            raise InputError(f"the URL of {self.address} has an option that is not valid. Check it.") from None
        self._scripts: dict[str, tuple[bytes, str]] = {}

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            raise self._translate(error) from None

    def call(self, script: str, arguments: dict[str, Any], *payloads: bytes) -> Any:
        """Run lua/SCRIPT.lua, which finds the arguments in `a` and the payloads from ARGV[2]."""
        if script not in self._scripts:
            source = f"local FORMAT = {FORMAT}\n{self.key.lua(_source(script))}\n{_source(script)}".encode()
            self._scripts[script] = source, hashlib.sha1(source, usedforsecurity=False).hexdigest()
        source, digest = self._scripts[script]
        arguments = arguments if self._migrate else arguments | {"migrating": True}
        present = to_json({name: value for name, value in arguments.items() if value is not None})
        try:
            try:
                return self.redis.execute_command("EVALSHA", digest, b"0", present, *payloads)
            except redis.exceptions.NoScriptError:
                return self.redis.execute_command("EVAL", source, b"0", present, *payloads)
        except redis.RedisError as error:
            if not (self._migrate and "OLDER_FORMAT" in str(error)):
                raise self._translate(error) from None
        self._migrate(self.settings)
        return self.call(script, arguments, *payloads)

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
        """Have Redis write its append-only file and snapshot anew, and wait for that."""

        def idle() -> dict[str, Any]:
            while True:
                info: dict[str, Any] = self.redis.info("persistence")
                if not any(info.get(f"{kind}_in_progress") for kind in ("aof_rewrite", "rdb_bgsave")):
                    return info
                time.sleep(0.05)

        try:
            with self.errors():
                if idle().get("aof_enabled"):
                    self.redis.bgrewriteaof()
                    _succeeded(idle()["aof_last_bgrewrite_status"])
                if idle().get("rdb_saves") or self.redis.config_get("save").get("save"):
                    self.redis.bgsave()
                    _succeeded(idle()["rdb_last_bgsave_status"])
        except StoreError as error:
            cause = error.message.cause.rstrip(".")
            raise StoreError(
                f"the node is gone from Redis's memory, but its files may still hold it ({cause}). "
                "Have the server's operator run BGREWRITEAOF and BGSAVE."
            ) from None

    def check(self) -> None:
        """Fail now if Redis cannot be reached, or has a newer format."""
        self.call("check", {})

    def close(self) -> None:
        self.redis.close()

    def _translate(self, error: redis.RedisError) -> StoreError:
        text = str(error)
        if "NEWER_FORMAT" in text:
            codec.check_version(int(text.split("NEWER_FORMAT")[1].split()[0]), FORMAT, f"Redis at {self.address}")
        if isinstance(error, redis.OutOfMemoryError) or "OOM command" in text:
            return StoreFull(
                f"Redis at {self.address} is full (maxmemory), and nothing was lost. "
                "Raise maxmemory, or make room with `relax kb forget` or `relax kb drop`."
            )
        if isinstance(error, redis.AuthenticationError):
            return StoreError(
                f"Redis at {self.address} refused the user name or password. Give them as redis://user:password@host."
            )
        passing = isinstance(error, redis.ConnectionError | redis.TimeoutError | redis.ReadOnlyError)
        if passing or any(word in text for word in ("MISCONF", "BUSY Redis", "READONLY", "LOADING")):
            return StoreUnavailable(
                f"cannot reach Redis at {self.address} ({text.rstrip('.')}).",
                "Check that it is running, and that {url} or RELAX_STORE names it.",
            )
        return StoreError(f"Redis at {self.address} answered: {text}")


def _succeeded(status: str) -> None:
    if status != "ok":
        raise StoreError("the server could not write them anew")


def _address(url: str) -> str:
    """The URL without its credentials and options."""
    try:
        parts = urlsplit(url)
        database = parts.path.strip("/") or "0"
        if parts.hostname and database.isdigit() and "@" not in parts.query + parts.fragment:
            return f"{parts.scheme}://{parts.hostname}:{parts.port or 6379}/{database}"
    except ValueError:
        pass  # Its text may quote the password.
    raise InputError(
        "the store's URL must look like redis://[user:password@]host[:port][/database]. "
        "In a password, write / as %2F, ? as %3F and # as %23."
    )


@cache
def _source(script: str) -> str:
    """A script after the libraries that its first line names, as in `-- uses: jobs`."""
    text = (_LUA / f"{script}.lua").read_text(encoding="utf-8")
    first = text.splitlines()[0]
    uses = first.removeprefix("-- uses:").split() if first.startswith("-- uses:") else []
    return "\n".join([*((_LUA / f"lib_{name}.lua").read_text(encoding="utf-8") for name in ("base", *uses)), text])
