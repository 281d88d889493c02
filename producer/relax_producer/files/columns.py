"""Finds columns by their usual names, or by the names that flags give."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from relax_core.errors import InputError

_ENDS = ("", "id", "node", "nodeid", "name")
# In order of preference, and in the form that `plain` gives.
USUAL = {
    "source": [*(start + end for start in ("source", "from", "src") for end in _ENDS), "node1", "id1", "u", "sender"],
    "target": [
        *(start + end for start in ("target", "to", "dst", "dest", "destination", "tgt") for end in _ENDS),
        *("node2", "id2", "v", "receiver", "recipient"),
    ],
    "weight": ["weight", "weights", "edgeweight"],
    "relation": ["relation", "relationship", "rel", "edgetype"],
    "id": ["id", "node", "nodeid", "vertex", "name", "nodename"],
    "label": ["label", "class", "knownlabel", "category", "labels"],
}


def plain(header: str) -> str:
    """A header without its case, spaces, punctuation or bracketed unit."""
    return re.sub(r"(?<=\w)\s*[(\[].*[)\]]\s*$|[\W_]", "", unicodedata.normalize("NFKC", header).casefold())


@dataclass(frozen=True)
class Column:
    """A column that a reader wants."""

    role: str
    given: str | None = None  # the name from a flag
    needed: bool = False
    usual: Sequence[str] = ()  # if not those of its role

    def find(self, headers: Sequence[str]) -> int | None:
        if self.given in headers:
            return headers.index(self.given)
        names = [plain(header) for header in headers]
        for name in [self.given] if self.given else self.usual or USUAL.get(self.role, [self.role]):
            if plain(name) and names.count(plain(name)) > 1:
                raise InputError(f"two columns are called {name!r}. Rename one.")
            if plain(name) and plain(name) in names:
                return names.index(plain(name))
        return None

    @property
    def number(self) -> int | None:
        return int(self.given) - 1 if self.given and self.given.isdecimal() and int(self.given) else None


def is_header(cells: Sequence[str], wanted: Sequence[Column]) -> bool:
    """Whether a row names every needed column."""
    named = [column for column in wanted if column.needed and column.number is None]
    names = {plain(cell) for cell in cells} | set(cells)
    options = ([c.given] if c.given else c.usual or USUAL.get(c.role, [c.role]) for c in named)
    return bool(named) and all(any(name in names or plain(name) in names - {""} for name in each) for each in options)
