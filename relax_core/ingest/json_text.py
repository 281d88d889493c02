"""JSON text as Python values that keep all that a task depends on: a number's digits, and each key only once."""

import itertools
import json
from typing import Any

from relax_core.task.schema import Digits


class RepeatedKey(ValueError):
    def __init__(self, key: str) -> None:
        super().__init__(f"the key {key} is given twice; keep one")


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        keys = sorted(key for key, _ in pairs)
        raise RepeatedKey(next(a for a, b in itertools.pairwise(keys) if a == b))
    return found


DECODER = json.JSONDecoder(parse_float=Digits, object_pairs_hook=unique_keys)
