"""Progress through a long stream. No Django here."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
Progress = Callable[[int], object]


def counted(items: Iterable[T], progress: Progress) -> Iterator[T]:
    """Tells `progress` now and then how many have gone by."""
    for count, item in enumerate(items, 1):
        yield item
        if count % 1000 == 0:
            progress(count)
