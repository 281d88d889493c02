"""Fitted objects as a record of the codec. Only arrays, JSON values and the classes marked here can be in one."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from relax_core.errors import Damaged
from relax_core.task import codec
from relax_core.task.arrays import Array

T = TypeVar("T", bound=type)

D = TypeVar("D")
_ARRAY, _DICT = "array", "dict"
_classes: dict[str, type] = {}
_ids: dict[type, str] = {}


def storable(id: str) -> Callable[[T], T]:
    """Marks a dataclass. Its id and the names of its fields are part of the stored format."""

    def mark(cls: T) -> T:
        _classes[id], _ids[cls] = cls, id
        return cls

    return mark


def to_bytes(value: object) -> bytes:
    arrays: dict[str, Array] = {}

    def flat(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = value
            return {_ARRAY: name}
        if type(value) in _ids:
            return {_ids[type(value)]: {name: flat(field) for name, field in _fields(value).items()}}
        if isinstance(value, dict):
            return {_DICT: {name: flat(item) for name, item in value.items()}}
        if isinstance(value, list | tuple):
            return list(map(flat, value))
        if value is None or isinstance(value, str | int | float | np.generic):
            return value.item() if isinstance(value, np.generic) else value
        raise TypeError(f"a model cannot hold a {type(value).__name__}. Use arrays, or a dataclass marked @storable.")

    return codec.pack({"value": flat(value)}, arrays)


def from_bytes(record: bytes) -> Any:
    """Lists come back as tuples."""
    header, arrays = codec.unpack(record)

    def restored(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(restored, value))
        if not isinstance(value, dict):
            return value
        [(kind, content)] = value.items()
        if kind == _ARRAY:
            return arrays[content]
        fields = {name: restored(field) for name, field in content.items()}
        return fields if kind == _DICT else _classes[kind](**fields)

    try:
        return restored(header["value"])
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise Damaged.record("a model") from error


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy, with `change` applied to each marked object in it."""
    if type(value) in _ids:
        return change(dataclasses.replace(value, **mapped(_fields(value), change)))
    if isinstance(value, dict):
        return {name: mapped(item, change) for name, item in value.items()}
    return tuple(mapped(item, change) for item in value) if isinstance(value, list | tuple) else value


def replaced(value: D, **fields: Any) -> D:
    """As `dataclasses.replace` for a class with no `__post_init__`, but much quicker. Nothing cached is copied."""
    found, own, names = object.__new__(type(value)), vars(value), value.__dataclass_fields__  # type: ignore[attr-defined]
    object.__setattr__(found, "__dict__", (own if len(own) == len(names) else {k: own[k] for k in names}) | fields)
    return found


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
