"""Reads a Redis URL, once, for every connection: ours and Celery's. No error here holds any of its text."""

import re
import ssl
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from relax_core.errors import InputError

TIMEOUT = 2.5  # With start-up, an error then comes within five seconds.
_FORM = (
    "the store's URL must look like redis://[user:password@]host[:port][/database], or "
    "redis+sentinel://[user:password@]host[:port],.../name[/database]. "
    "In a password, write / as %2F, ? as %3F and # as %23."
)
_OPTIONS = "It takes db, username, password, replicas, sentinel_username, sentinel_password, and those of redis-py."
_CREDENTIALS = ("username", "password")
_TIMEOUTS = ("socket_timeout", "socket_connect_timeout")
_FOR_KOMBU = (*_TIMEOUTS, "socket_keepalive", "health_check_interval", "client_name")  # the options that it shares


@dataclass(frozen=True, repr=False)
class Address:
    hosts: tuple[tuple[str, int], ...]  # the server; or its Sentinels
    primary: str | None  # the name by which the Sentinels know it
    db: int
    credentials: dict[str, str]
    sentinel_credentials: dict[str, str]
    tls: dict[str, Any] | None
    options: dict[str, Any]  # more keywords of redis-py
    replicas: int  # that must have a write before it is acknowledged

    @classmethod
    def parse(cls, url: str) -> "Address":
        try:
            return cls._parse(url)
        except (ValueError, LookupError):
            raise InputError(_FORM) from None

    @classmethod
    def _parse(cls, url: str) -> "Address":
        scheme, rest = url.split("://", 1)
        place, path, query = re.fullmatch(r"([^/?#]*)([^?#@]*)(?:\?([^#]*))?|(?s:.*)", rest).groups("")  # type: ignore[union-attr]
        login, _, listed = place.rpartition("@")
        steps, is_sentinel = [step for step in path.split("/") if step], "sentinel" in scheme
        primary = steps.pop(0) if is_sentinel else None
        hosts = [urlsplit(f"//{host}") for host in (listed.split(",") if is_sentinel else [listed])]
        # An @ after a ? is a password's, unless it is in the value of an option.
        if len(steps) > 1 or not all(host.hostname for host in hosts) or re.search("(^|&)[^=&]*@", query):
            raise ValueError
        options = parse_url(f"redis://{login}@host?{query}")  # type: ignore[no-untyped-call]
        del options["host"]
        db, replicas = int(options.pop("db", steps[0] if steps else 0)), int(options.pop("replicas", is_sentinel))
        if min(db, replicas) < 0:
            raise ValueError
        tls = {name: options.pop(name) for name in list(options) if name.startswith("ssl_")}
        if tls and not scheme.startswith("rediss"):
            raise InputError("the store's URL has options for TLS, so it must start with rediss.")
        return cls(
            hosts=tuple((host.hostname or "", host.port or (26379 if is_sentinel else 6379)) for host in hosts),
            primary=primary,
            db=db,
            credentials={name: options.pop(name) for name in _CREDENTIALS if name in options},
            sentinel_credentials={n: options.pop(f"sentinel_{n}") for n in _CREDENTIALS if f"sentinel_{n}" in options},
            # Left to itself, Kombu would not check the server's certificate.
            tls={"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True} | tls
            if scheme.startswith("rediss")
            else None,
            options=options,
            replicas=replicas,
        )

    def __str__(self) -> str:
        scheme = "redis" + "s" * (self.tls is not None) + "+sentinel" * bool(self.primary)
        return f"{scheme}://{','.join(self._places())}/{f'{self.primary}/' if self.primary else ''}{self.db}"

    def within(self, seconds: float | None) -> "Address":
        """With this timeout, unless the URL has its own."""
        return replace(self, options=dict.fromkeys(_TIMEOUTS, seconds) | self.options) if seconds else self

    def connect(self) -> Any:
        """A client that threads may share. It connects on first use."""
        keywords = {
            "socket_timeout": TIMEOUT,
            "socket_connect_timeout": TIMEOUT / 2,  # A name may have two addresses.
            "max_connections": 2**16,  # one for each thread that is using it
            **self.options,
            **self.credentials,
            **self._tls(),
            "db": self.db,
            "protocol": 2,
            "retry": Retry(NoBackoff(), 0),  # The client would run a slow script again without saying so.
        }
        try:
            if self.primary:
                sentinels = redis.Sentinel(self.hosts, sentinel_kwargs=self._sentinel_keywords())
                client = sentinels.master_for(self.primary, **keywords)
            else:
                kind = redis.SSLConnection if keywords.pop("ssl", False) else redis.Connection
                host, port = self.hosts[0]
                client = redis.Redis.from_pool(redis.ConnectionPool(kind, host=host, port=port, **keywords))
            client.connection_pool.make_connection()
        except (TypeError, ValueError, redis.RedisError):
            raise InputError(f"the URL of {self} has an option that is not valid. {_OPTIONS}") from None
        return client

    def replicas_known(self, client: Any) -> list["Address"]:
        """The replicas that the Sentinels know of, up or down. `client` is one that `connect` gave."""
        found: set[tuple[str, int]] = set()
        for sentinel in client.connection_pool.sentinel_manager.sentinels if self.primary else ():
            with suppress(redis.ConnectionError, redis.TimeoutError):
                found.update((replica["ip"], replica["port"]) for replica in sentinel.sentinel_slaves(self.primary))
        return [replace(self, hosts=(host,), primary=None) for host in sorted(found)]

    def for_celery(self) -> dict[str, Any]:
        """The settings by which Kombu reaches the same database."""
        login = ":".join(quote(self.credentials.get(name, ""), safe="") for name in _CREDENTIALS)
        scheme, login = "sentinel" if self.primary else "redis", f"{login}@" * bool(self.credentials)
        options = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT, "socket_keepalive": True}
        options |= {name: self.options[name] for name in _FOR_KOMBU if name in self.options}
        sentinel = {"master_name": self.primary, "sentinel_kwargs": self._sentinel_keywords()} if self.primary else {}
        return {
            "broker_url": ";".join(f"{scheme}://{login}{place}/{self.db}" for place in self._places()),
            "broker_use_ssl": self.tls or False,
            "broker_transport_options": options | sentinel,
        }

    def _places(self) -> list[str]:
        return [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in self.hosts]

    def _tls(self) -> dict[str, Any]:
        return {} if self.tls is None else {"ssl": True, **self.tls}

    def _sentinel_keywords(self) -> dict[str, Any]:
        timeouts = {name: self.options.get(name, TIMEOUT) / 4 for name in _TIMEOUTS}  # There are others to ask.
        return {**timeouts, **self.sentinel_credentials, **self._tls(), "protocol": 2}
