"""The tokens of `relax serve`: whose each is, and what it may do."""

import re
from typing import NamedTuple

from relax_core.errors import InputError
from relax_core.settings import Settings

ROLES = ("read", "review", "write")  # Each may do all that those before it may.
_ENTRY = re.compile(rf"([\w.@+-]{{1,64}}):({'|'.join(ROLES)}):(\S+)")


class Token(NamedTuple):
    name: str  # empty for the two that a team shares
    role: str
    secret: bytes

    def may(self, role: str) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


def tokens_of(settings: Settings) -> list[Token]:
    """No refusal quotes a setting, since that may be a secret."""
    named = []
    for place, entry in enumerate(re.findall(r"[^\s,]+", settings.tokens or ""), 1):
        if not (found := _ENTRY.fullmatch(entry)):
            raise InputError(
                f"entry {place} of RELAX_TOKENS is not NAME:ROLE:SECRET. A name has up to 64 letters, digits and "
                "._@+-, and the role is read, review or write."
            )
        named.append(Token(found[1], found[2], found[3].encode()))
    if settings.tokens and not named:
        raise InputError("RELAX_TOKENS lists no token. Write each as NAME:ROLE:SECRET, with commas between.")
    if settings.read_token and (settings.token == settings.read_token or not (settings.token or named)):
        raise InputError("RELAX_READ_TOKEN is for readers only. Set RELAX_TOKEN too, to another value.")
    shared = (("write", settings.token), ("read", settings.read_token))
    tokens = [*named, *(Token("", role, secret.encode()) for role, secret in shared if secret)]
    if len({token.secret for token in tokens}) < len(tokens):
        raise InputError("two tokens have the same secret, so they cannot be told apart. Give each its own.")
    return tokens
