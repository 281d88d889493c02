"""Classifies Redis's errors. A transient one is a StoreUnavailable, and is worth retrying; any other is permanent."""

import re

import redis

from relax_core.errors import StoreError, StoreFull, StoreUnavailable
from relax_core.stores.address import Address
from relax_core.stores.base import FORMAT
from relax_core.task import codec

_TRANSIENT_TYPES = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, redis.exceptions.MasterDownError)
# As the server's codes, which a script may have put inside its own message.
_TRANSIENT = re.compile(r"\b(MISCONF|BUSY|READONLY|LOADING|NOREPLICAS|MASTERDOWN|UNBLOCKED)\b")
# How servers say that they spread keys over shards, or want a script's keys named before it runs.
_SHARDED_TYPES = (redis.exceptions.AskError, redis.exceptions.ClusterDownError, redis.exceptions.ClusterCrossSlotError)
_SHARDED = re.compile(r"cluster (node|mode|is down)|same slot|undeclared key|without any input keys")


def translated(error: Exception, address: Address) -> StoreError:
    text = str(error)
    if "NEWER_FORMAT" in text:
        codec.check_version(int(text.split("NEWER_FORMAT")[1].split()[0]), FORMAT, f"Redis at {address}")
    if isinstance(error, redis.OutOfMemoryError) or "OOM command" in text:
        return StoreFull(
            f"Redis at {address} is full (maxmemory), and nothing was lost. "
            "Raise maxmemory, or make room with `relax kb forget` or `relax kb drop`."
        )
    if isinstance(error, redis.AuthenticationError):
        return StoreError(f"Redis at {address} refused the user name or password. Give them as ://user:password@host.")
    if isinstance(error, redis.ReadOnlyError) or "read only replica" in text:
        return StoreUnavailable(f"Redis at {address} is a replica. Unless it is failing over, name the primary.")
    if re.match("unknown command .?EVAL", text):
        return StoreError(f"{address} runs no scripts. If it is a Sentinel, write redis+sentinel://host:port/name.")
    if isinstance(error, redis.sentinel.MasterNotFoundError):
        # Its own text lists the clients, with their settings.
        advice = "its name, unless it is failing over"
        if "AuthenticationError" in text:
            advice = "sentinel_password in the URL"
        elif "CERTIFICATE_VERIFY_FAILED" in text:
            advice = "that the Sentinels' certificates are trusted (ssl_ca_certs), and have the names in the URL"
        return StoreUnavailable(f"cannot reach Redis at {address}: no Sentinel names a primary for it. Check {advice}.")
    if address.primary and (mismatch := re.search("IP address mismatch, certificate is not valid for ('.*?')", text)):
        return StoreUnavailable(
            f"cannot reach Redis at {address}: the Sentinels give the address {mismatch[1]}, which the server's "
            "certificate does not list. Have them give names: set `sentinel resolve-hostnames yes` and `sentinel "
            "announce-hostnames yes`, monitor the primary by name, and give each server its name as "
            "replica-announce-ip. Or add the addresses to the certificates."
        )
    if isinstance(error, (OSError, *_TRANSIENT_TYPES)) or _TRANSIENT.search(text):
        return StoreUnavailable(
            f"cannot reach Redis at {address} ({text.rstrip('.')}).",
            "Check that it is running, and that {url} or RELAX_STORE names it.",
        )
    if isinstance(error, _SHARDED_TYPES) or _SHARDED.search(text):
        return StoreError(
            f"the server at {address} does not let scripts use undeclared keys, which this store needs. Redis "
            "Cluster, ElastiCache Serverless and Dragonfly are like that. Use one Redis or Valkey server with cluster "
            f"mode off, with replicas and Sentinels if it must fail over. It answered: {text:.200}"
        )
    return StoreError(f"Redis at {address} answered: {text}")
