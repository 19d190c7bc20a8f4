"""What a function's code names, found without running it."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType
from typing import Any

_LARGEST_COLLECTION = 200


def reachable(function: Callable[..., Any], stop: Callable[[Any], object]) -> Iterator[Any]:
    """The things that `stop` picks among what `function` names, and what the rest name in turn."""
    home = getattr(function, "__module__", "").partition(".")[0]
    seen, waiting = {id(function): function}, _named_by(function, home)
    while waiting:
        thing = waiting.pop()
        if id(thing) not in seen:
            seen[id(thing)] = thing
            if stop(thing):
                yield thing
            else:
                waiting += _named_by(thing, home)


def _named_by(thing: Any, home: str) -> list[Any]:
    kind = type(thing)  # not isinstance, which would wake a lazy proxy
    if kind is FunctionType:
        library = "/lib/python" in thing.__code__.co_filename and not (thing.__module__ or "").startswith(
            home
        )
        return [] if library else _named_in_code(thing)
    if kind is partial:
        return [thing.func]
    if kind in (list, tuple, dict) and len(thing) <= _LARGEST_COLLECTION:
        return list(thing.values() if kind is dict else thing)
    return [inspect.getattr_static(thing, "tools", None)]  # an agent's


def _named_in_code(function: FunctionType) -> list[Any]:
    names = set(_names(function.__code__))
    named = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            named.append(cell.cell_contents)
    members = [inspect.getattr_static(holder, name, None) for holder in named for name in names]
    return named + [member for member in members if type(member) is FunctionType]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
