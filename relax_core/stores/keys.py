"""Every Redis key, for Python and for Lua.

Each starts with the prefix. `kb` and `job` stand for escaped names, so no user's text can reach
another key.
"""

from functools import lru_cache
from urllib.parse import quote, unquote

PATTERNS = {
    "format": "format",  # string: the format version
    "clock": "clock",  # string: a counter, for sequence numbers
    "nothing": "nothing",  # never exists: see needs_no_room in lib_base.lua
    "migrating": "migrating",  # string: exists while an older format is being brought up to date
    # Knowledge
    "bases": "bases",  # set of the names that have a head
    "head": "base:{kb}:head",  # hash: version and head
    "record": "base:{kb}:record:{record}",  # hash: part → bytes
    "records": "base:{kb}:records",  # hash: record → its bytes
    "bytes": "base:{kb}:bytes",  # string: their sum
    "leases": "base:{kb}:leases",  # sorted set: token by the end of its lease
    "marks": "base:{kb}:marks",  # hash: token → its last staged write
    "reserved": "base:{kb}:reserved",  # hash: reviewer → the end of a reservation, and its item; expiring
    "owners": "base:{kb}:owners",  # set of the leases that have unpublished records
    "unpublished": "base:{kb}:unpublished:{owner}",  # hash whose fields are staged or dead records
    "journal": "base:{kb}:journal",  # hash: its last entry's number and epoch, its clock, and how many are trimmed
    "entries": "base:{kb}:entries",  # hash: number → entry of the journal
    "logs": "base:{kb}:logs",  # hash: key of an entity, a row or a task → its log
    # Jobs
    "job": "job:{job}",  # hash: the record
    "blob": "blob:{record}",  # hash: part → bytes, of a payload or a result
    "staged": "staged:{kb}",  # set of blobs that are being sent
    "index": "index",  # sorted set, by text: "kb KB:ID" and "id ID:KB" for each job
    "expiring": "expiring",  # sorted set: ended job by the time at which its record expires
    "queues": "queues",  # set of names
    "messages": "celery:{queue}",  # list: the Celery queue
    "waiting": "waiting:{queue}",  # sorted set: queued job by time of submission
    "backlog": "backlog:{queue}:{kb}",  # set: those of one knowledge base
    "ready": "ready:{queue}:{kb}",  # sorted set: those of them that may start, by sequence number
    "turns": "turns:{queue}",  # sorted set: knowledge base that has such a job, in round-robin order
    "unwoken": "unwoken",  # hash: queue → since when it has had such a job and no message
    "line": "line:{kb}",  # sorted set: ordered job that has not ended, by sequence number
    "running": "running",  # sorted set: job by the end of its lease
    "taken": "taken:{worker}",  # string: the token and job of a process's last claim, expiring
    "failed": "failed",  # sorted set: job by time
    "totals": "totals",  # hash: kind of ending → count
    "latency": "latency",  # hash: k → jobs done within 4^k ms of submission; sum → their ms
    "swept": "swept",  # string: the time of the last sweep
    "workers": "workers",  # sorted set: worker by the end of its heartbeat
    "unfit": "unfit",  # hash: worker → why it cannot do a job
    "probed": "probed:{probe}",  # string: the answer to a health probe, or a pool process's heartbeat, expiring
    "events": "events",  # stream
    "expired": "expired",  # string: the id of the last event that expired
}


@lru_cache(1024)
def escaped(name: str | None) -> str:
    return quote(name or "", safe="")


def unescaped(text: str) -> str:
    return unquote(text)


def job_name(kb: str | None, job_id: str) -> str:
    return f"{escaped(kb)}:{escaped(job_id)}"


def job_parts(name: str) -> tuple[str | None, str]:
    kb, job_id = name.split(":")
    return unescaped(kb) or None, unescaped(job_id)


class KeyNames:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def __call__(self, kind: str, **parts: str) -> str:
        return f"{self.prefix}:{PATTERNS[kind].format(**parts)}"

    def lua(self, script: str) -> str:
        """The keys that a script uses, as a table of Lua functions: K.record(kb, record)."""
        lines = ["local K = {}"]
        for kind, pattern in PATTERNS.items():
            if f"K.{kind}(" not in script:
                continue
            parts = [piece.split("}")[0] for piece in pattern.split("{")[1:]]
            body = self(kind, **{part: f"' .. {part} .. '" for part in parts})
            lines.append(f"function K.{kind}({', '.join(parts)}) return '{body}' end")
        return "\n".join(lines)
