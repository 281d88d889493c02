"""Picks a media type by the header Accept, as RFC 9110 has it."""

import re
from collections.abc import Sequence

_QUALITY = re.compile(r";\s*q\s*=\s*([01](?:\.\d*)?|\.\d+)\s*(?:;|$)")


def preferred(accept: str, offered: Sequence[str]) -> str | None:
    """The one of the highest quality; among equals, the most exactly named, then the first. None if all are ruled out.

    >>> preferred("application/json;q=0.5, text/*, text/csv;q=0", ["application/json", "text/csv", "text/plain"])
    'text/plain'
    """
    qualities = {}
    for item in accept.lower().split(","):
        quality = _QUALITY.search(item)
        qualities[item.partition(";")[0].strip()] = float(quality[1]) if quality else 1.0

    def rank(kind: str) -> tuple[float, int]:
        ranges = enumerate((kind, f"{kind.partition('/')[0]}/*", "*/*"))
        # One that the header does not cover is a last resort, which only q=0 rules out.
        return next(((qualities[name], -breadth) for breadth, name in ranges if name in qualities), (1e-9, 0))

    best = max(offered, key=rank)
    return best if rank(best)[0] else None
