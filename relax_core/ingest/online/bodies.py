"""Parses the body of a request."""

import codecs
import json
import math
import re
from collections.abc import Mapping
from typing import Any

import pydantic_core

from relax_core.errors import InputError
from relax_core.ingest.attributes import read_task
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.json_text import RepeatedKey, unique_keys
from relax_core.ingest.normalise import normalise
from relax_core.task import limits
from relax_core.task.schema import Digits
from relax_core.task.task import TaskArrays

_END_OF_KEY = re.compile(rb'"\s*:')
_NOT_FINITE = re.compile(rb'": ?(NaN|-?Infinity)\b')  # as Python writes them
_PARSED_BYTES = 100  # at most, for each byte of text


def quickly(body: bytes) -> Any:
    """Its floats have lost their digits, and of a key that is repeated, the last stands."""
    limits.check_memory(_PARSED_BYTES * len(body))
    try:
        return pydantic_core.from_json(body.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        cause = str(error).replace("recursion limit exceeded", "it is nested too deeply")
        fix = "Write null in place of NaN or Infinity." if _NOT_FINITE.search(body) else ""
        raise InputError(f"the body is not valid JSON: {cause}.", fix) from None


def has_at_most(body: bytes, keys: int) -> bool:
    """If so, and so many keys were parsed, none was repeated."""
    return len(_END_OF_KEY.findall(body)) <= keys


def exactly(body: bytes) -> Any:
    """As a file is read. Call it only on what `quickly` has parsed, which has checked the nesting and the Unicode."""
    try:
        return _DECODER.decode(body.decode("utf-8-sig"))
    except RepeatedKey as error:
        raise InputError(f"{error}.") from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"the body is not valid JSON: {error}.") from None


def parsed(body: bytes | Mapping[str, Any]) -> Any:
    """With both the checks of `quickly` and the digits of `exactly`."""
    if not isinstance(body, bytes):
        return body
    quickly(body)
    return exactly(body)


def normalised(kb: str, body: bytes | Mapping[str, Any], learn: bool, layout: Layout) -> TaskArrays:
    """As a task to be scored. `layout` is the one that the model was trained with."""
    overrides = {"kb": kb, "options": {"score": True}} | ({} if learn else {"learn": False})
    frames, header = read_task(parsed(body), overrides, of_rows=layout.schema is not None)
    return normalise(frames, (), layout, header).only()


def _finite(text: str) -> Digits:
    if math.isinf(number := Digits(text)):
        raise InputError(f"the number {text:.40} is too large.")
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, object_pairs_hook=unique_keys)
