"""The 64-bit key by which a node or an entity is stored."""

from hashlib import blake2b


def key_of(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=12).digest()[:8], "little", signed=True)
