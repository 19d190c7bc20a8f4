"""Copies of arguments, so that code which changes one in place cannot make it differ from its record."""

import copy
import dataclasses
from collections.abc import Collection
from enum import Enum
from typing import Any

from sessions.values import Record
from sessions.values.codec import fields_of


def copied_arguments(named: dict[str, Any], ignored: Collection[str]) -> dict[str, Any]:
    return {name: value if name in ignored else _copied(value) for name, value in named.items()}


def _copied(value: Any) -> Any:
    """Only what is stored: `deepcopy` would also copy a client that a model holds privately."""
    kind: Any = type(value)
    if kind in (str, int, float, bool) or isinstance(value, Enum):
        return value
    if kind in (dict, Record):
        return kind({key: _copied(item) for key, item in value.items()})
    if kind in (list, tuple):
        return kind(map(_copied, value))
    if kind in (set, bytearray):
        return kind(value)
    if isinstance(value, tuple):  # a named one
        return kind._make(map(_copied, value))
    if (fields := fields_of(value)) is None:
        return value
    twin = copy.copy(value)
    for name, item in fields.items():
        if dataclasses.is_dataclass(kind) or name in vars(twin):
            object.__setattr__(twin, name, _copied(item))
        else:
            twin.__pydantic_extra__[name] = _copied(item)
    return twin
