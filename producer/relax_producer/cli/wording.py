"""Words an error or remark for the command line, where an option is a flag."""

import shlex
from typing import Any

from relax_core.errors import Message, RelaxError

_FLAGS = {
    **{role: f"--{role}-column" for role in ("source", "target", "weight", "relation")},
    "url": "--store",
    "name": "--as",
}
_COMMANDS = ("label", "cancel", "retry", "status")


def flag(name: str, value: Any) -> str:
    if name in _COMMANDS:
        return f"`relax {name}`"
    spelt = _FLAGS.get(name) or f"--{name.replace('_', '-')}"
    return spelt if value is None else f"{spelt} {shlex.quote(str(value))}"


def worded(said: str | Message | RelaxError) -> str:
    return said if isinstance(said, str) else (said.message if isinstance(said, RelaxError) else said).worded(flag)


def printable(text: object) -> str:
    """Users' text with its control characters spelt out, so that none can steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
