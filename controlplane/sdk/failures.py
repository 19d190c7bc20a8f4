"""Errors as stored text, and the errors that a workflow may catch as values that replay."""

import inspect
import os
import re
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from controlplane.sdk.annotations import Misfit, hints_of, rebuild
from controlplane.sdk.errors import ChildFailed, Fail
from sessions.values import Unstorable, clean, dumps

_SECRET = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_ENGINE = str(Path(__file__).parent)
_OURS = (Fail, ChildFailed, TimeoutError)


def scrub(text: str, limit: int) -> str:
    """Text fit to store: without the environment's secrets, and with its middle cut if it is long."""
    for name, value in list(os.environ.items()):
        if len(value) >= 8 and _SECRET.search(name):
            text = text.replace(value, f"[{name}]")
    return clean(text if len(text) <= limit else f"{text[: limit // 2]} … {text[-limit // 2 :]}")


def summary(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = ""
    return scrub(f"{type(error).__name__}: {message}" if message else type(error).__name__, 2000)


def trace(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    if users := [frame for frame in report.stack if not frame.filename.startswith(_ENGINE)]:
        report.stack = traceback.StackSummary.from_list(users)
    return scrub("".join(report.format()), 20_000)


def describe(error: Exception) -> dict[str, Any]:
    builtin = type(error).__module__ == "builtins"
    args: Any = error.__reduce__()[1] if builtin else error.args
    return {
        "type": type(error).__qualname__,
        "module": type(error).__module__,
        "message": scrub(str(error), 2000),
        "args": [_kept(arg) if _plain(arg) else _kept(str(arg)) for arg in args],
        "attributes": {name: _kept(value) for name, value in vars(error).items() if _plain(value)},
    }


def revive(described: dict[str, Any], listed: Sequence[type[Exception]]) -> Exception:
    """The error again. Its class is one that the code lists, or a subclass; its __init__ does not run."""
    named = [kind for kind in _with_subclasses([*listed, *_OURS]) if kind.__qualname__ == described["type"]]
    # The module only decides between namesakes, so that a class may move.
    for kind in sorted(named, key=lambda kind: kind.__module__ != described.get("module")):
        with suppress(Exception):
            args = described["args"]
            error = kind(*args) if kind.__module__ == "builtins" else kind.__new__(kind, *args)
            error.args = error.args or tuple(args)
            vars(error).update(_with_classes(kind, described["attributes"]))
            return error
    raise Misfit(
        f"it raised {described['type']}, which its `raises` does not list or which cannot be rebuilt"
    )


def _with_classes(kind: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    """An attribute is what the class annotates it as, or else its __init__ the parameter of that name."""
    hints = (hints_of(kind.__init__) if inspect.isfunction(kind.__init__) else {}) | hints_of(kind)
    rebuilt = dict(attributes)
    for name in attributes.keys() & hints.keys():
        with suppress(Misfit):
            rebuilt[name] = rebuild(hints[name], attributes[name], name)
    return rebuilt


def _with_subclasses(kinds: Sequence[type[Exception]]) -> Iterator[type[Exception]]:
    yield from kinds
    for kind in kinds:
        yield from _with_subclasses(kind.__subclasses__())


def _plain(value: Any) -> bool:
    try:
        return len(dumps(value)) < 100_000
    except Unstorable:
        return False


def _kept(value: Any) -> Any:
    if isinstance(value, str) and (scrubbed := scrub(value, 100_000)) != clean(value):
        return scrubbed
    return value
