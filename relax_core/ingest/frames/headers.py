"""Finds the column that has a role, by its usual names or by the name that the user gave."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from relax_core.errors import InputError

_ENDS = ("", "id", "node", "nodeid", "name")
# In order of preference, and in the form that `plain` gives.
USUAL = {
    "source": [
        *(start + end for start in ("source", "from", "src") for end in _ENDS),
        *("node1", "id1", "u", "sender", "startid"),
    ],
    "target": [
        *(start + end for start in ("target", "to", "dst", "dest", "destination", "tgt") for end in _ENDS),
        *("node2", "id2", "v", "receiver", "recipient", "endid"),
    ],
    "weight": ["weight", "weights", "edgeweight"],
    "relation": ["relation", "relationship", "rel", "edgetype"],
    "id": ["id", "node", "nodeid", "vertex", "name", "nodename"],
    "label": ["label", "knownlabel", "labels"],
}


@lru_cache(4096)
def plain(header: str) -> str:
    """A header without its case, spaces, punctuation or bracketed unit."""
    return re.sub(r"(?<=\w)\s*[(\[].*[)\]]\s*$|[\W_]", "", unicodedata.normalize("NFKC", header).casefold())


@lru_cache(256)
def _plain_names(headers: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(filter(None, map(plain, headers)))


def words(header: str) -> list[str]:
    """The words of `customerId` or `Customer ID`, in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold())


def last_word(header: str) -> list[str]:
    """The word that says what a column is: `code` in "zip code", but none in "lines of code"."""
    found = words(header)
    return [] if {"of", "n", "num", "has", "is"}.intersection(found[:-1]) else found[-1:]


class Role(NamedTuple):
    """A column that a reader wants."""

    name: str
    given: str | None = None  # the header or number that the user gave
    needed: bool = False
    usual: Sequence[str] | None = None  # if not those of its name
    trained: str | None = None  # its header when a model was trained, which is preferred to the usual ones
    ordinary: Collection[str] = ()  # the headers, as `plain` gives them, that had no role then

    @property
    def number(self) -> int | None:
        return int(self.given) - 1 if self.given and self.given.isdecimal() and int(self.given) else None

    def spellings(self, most: int | None = None) -> Sequence[str]:
        """With only the first `most` of its usual names."""
        usual = (USUAL.get(self.name, [self.name]) if self.usual is None else self.usual)[:most]
        usual = [name for name in usual if name not in self.ordinary] if self.ordinary else usual
        return [self.trained, *usual] if self.trained else usual

    def find_all(self, headers: Sequence[str]) -> list[int]:
        """The columns that have its given name, or the best of its usual ones."""
        if self.given and self.given in headers:
            return [at for at, header in enumerate(headers) if header == self.given]
        names = [plain(header) for header in headers]
        wanted = _plain_names((self.given,) if self.given else tuple(self.spellings()))
        best = next((name for name in wanted if name in names), None)
        return [at for at, name in enumerate(names) if name == best]

    def find(self, headers: Sequence[str]) -> int | None:
        if len(found := self.find_all(headers)) > 1:
            one, other = (at + 1 for at in found[:2])
            raise InputError(
                f"two columns are called {headers[found[0]]!r}. Rename one, or give its number: {one} or {other}."
            )
        return found[0] if found else None


def is_header(cells: Sequence[str], wanted: Sequence[Role]) -> bool:
    """Whether a row names every needed column. One that is given by its number may have a usual name."""
    names = {plain(cell) for cell in cells} - {""} | set(cells)
    needed = [role for role in wanted if role.needed]
    by_name = [role for role in needed if role.number is None]
    # With those all given by number, any other column that the user named tells the header.
    if not by_name and any(role.given and role.number is None and role.find_all(cells) for role in wanted):
        return True
    options = ([role.given] if role.given and by_name else role.spellings() for role in by_name or needed)
    # Of several node tables, some may have the usual name for the id.
    if [role.name for role in needed] == ["id"] and names.intersection(needed[0].spellings()):
        return True
    return all(any(name in names or plain(name) in names for name in each) for each in options)
