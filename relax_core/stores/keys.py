"""Every Redis key, for Python and for Lua.

Each starts with the prefix. `kb` and `job` stand for escaped names, so no user's text can reach
another key, and a node's id always comes last.
"""

from urllib.parse import quote, unquote

PATTERNS = {
    "format": "format",  # string: the format version
    "clock": "clock",  # string: a counter for tickets, places and versions
    "nothing": "nothing",  # never exists
    # Knowledge
    "kbs": "kbs",  # set of names
    "under": "kb:{kb}:",  # what each key of one knowledge base starts with
    "version": "kb:{kb}:version",  # string: changes with every change
    "lock": "kb:{kb}:lease",  # string: the holder's token, expiring
    "pending": "kb:{kb}:pending",  # hash: +record or -record → rows folded so far; or drop
    "entries": "kb:{kb}:entries",  # hash: task id → "digest time size record"
    "order": "kb:{kb}:order",  # sorted set: task id by place
    "contribution": "kb:{kb}:record:{record}",  # hash: part → bytes
    "labels": "kb:{kb}:labels",  # hash: label → mentions
    "pins": "kb:{kb}:pins",  # hash: node → label
    "node": "kb:{kb}:node:{node}",  # hash: kind and label → count
    "pairs": "kb:{kb}:pairs:{node}",  # hash: later node → "\0label\x1flabel\x1fcount" for each pair of labels
    "links": "kb:{kb}:links:{node}",  # sorted set: neighbour by the number of links
    # Jobs
    "job": "job:{job}",  # hash: the record
    "blob": "blob:{record}",  # hash: part → bytes, of a payload or a result
    "queues": "queues",  # set of names
    "messages": "celery:{queue}",  # list: the Celery queue
    "waiting": "waiting:{queue}",  # sorted set: queued job by time of submission
    "sent": "sent:{queue}",  # sorted set: queued job by the ticket of its message
    "line": "line:{kb}",  # sorted set: unended ordered job by place
    "running": "running",  # sorted set: job by the end of its lease
    "failed": "failed",  # sorted set: job by time
    "totals": "totals",  # hash: kind of ending → count
    "latency": "latency",  # hash: k → jobs done within 4^k ms of submission; sum → their ms
    "swept": "swept",  # string: the time of the last sweep
    "workers": "workers",  # sorted set: worker by the end of its heartbeat
    "events": "events",  # stream
    "expired": "expired",  # string: the id of the last event that expired
}


def escaped(name: str | None) -> str:
    return quote(name or "", safe="")


def unescaped(text: str) -> str:
    return unquote(text)


def job_name(kb: str | None, job_id: str) -> str:
    return f"{escaped(kb)}:{escaped(job_id)}"


def job_parts(name: str) -> tuple[str | None, str]:
    kb, job_id = name.split(":")
    return unescaped(kb) or None, unescaped(job_id)


class Keys:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def __call__(self, kind: str, **parts: str) -> str:
        return f"{self.prefix}:{PATTERNS[kind].format(**parts)}"

    def lua(self, script: str) -> str:
        """The keys that a script uses, as a table of Lua functions: K.node(kb, node)."""
        lines = ["local K = {}"]
        for kind, pattern in PATTERNS.items():
            if f"K.{kind}(" not in script:
                continue
            parts = [piece.split("}")[0] for piece in pattern.split("{")[1:]]
            body = self(kind, **{part: f"' .. {part} .. '" for part in parts})
            lines.append(f"function K.{kind}({', '.join(parts)}) return '{body}' end")
        return "\n".join(lines)
