"""Tells how much of a list is as it was, changes made in place included, without encoding it again."""

import operator
from array import array
from itertools import compress as select
from itertools import count
from typing import Any

from controlplane.contract.values.objects import copied

try:
    from _controlplane_speedups import untouched
except ImportError:  # installed without a C compiler
    untouched = None

_DICT, _LIST = 1, 3  # native/speedups.c says what an outline is


class Copies:
    """Deep copies of a list's leading items. They share its strings, so comparing is mostly by identity."""

    def __init__(self) -> None:
        self._items: list[Any] = []  # they hold whatever the outline has the address of
        self._outline = array("Q")
        self._starts: list[int] = []  # of each item in the outline

    def catch_up(self, items: list[Any]) -> None:
        """Copies those past the ones that it has."""
        for item in map(copied, items[len(self._items) :]):
            self._items.append(item)
            if untouched:
                self._starts.append(len(self._outline))
                _draw(item, self._outline)

    def keep(self, length: int) -> None:
        if length < len(self._starts):
            del self._outline[self._starts[length] :]
        del self._items[length:], self._starts[length:]

    def common(self, items: list[Any]) -> int:
        same: int = untouched(items, self._outline) if untouched else 0
        if same == len(self._items):
            return same
        if same <= len(self._items) // 2:  # slicing off the rest would cost more than it saves
            return common(items, self._items)
        return same + common(items[same:], self._items[same:])


def common(first: list[Any], second: list[Any]) -> int:
    """How many leading items are equal."""
    try:
        if not first or not second or first[0] != second[0]:
            return 0
        if _begins_with(first, second):
            return len(second)
        return next(select(count(), map(operator.ne, first, second)), min(len(first), len(second)))
    except Exception:  # a stranger's __eq__; encoding will name the object
        return 0


def _begins_with(items: list[Any], known: list[Any]) -> bool:
    """`known` borrows the new items, since a slice of the others would touch each of them twice more."""
    length = len(known)
    known += items[length:]
    try:
        return items == known
    finally:
        del known[length:]


def _draw(value: Any, outline: "array[int]") -> None:
    kind = type(value)
    if kind is dict:
        outline.extend((len(value) << 2 | _DICT, 0))
        for key, item in value.items():
            outline.append(id(key))
            _draw(item, outline)
    elif kind is list:
        outline.append(len(value) << 2 | _LIST)
        for item in value:
            _draw(item, outline)
    else:
        outline.append(id(value))
