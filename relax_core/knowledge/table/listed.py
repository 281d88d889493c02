"""How a head lists a segment. It is apart from the segments, so that reading a head loads no kernel."""

from typing import NamedTuple


class Listed(NamedTuple):
    """A segment of the table."""

    name: str
    rows: int
    negative: int  # rows whose count is below 0
    claimed: bool = False  # by the holder of the lock, who is merging it
    data: bytes = b""  # A tiny one is inside the head, which saves each reader a call. It then has no record
