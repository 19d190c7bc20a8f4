"""What the decorators know of a step, an effect and a workflow."""

import inspect
import re
import string
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import FunctionType, MethodType
from typing import Any, ClassVar

from controlplane.sdk.errors import UsageError
from controlplane.sdk.reach import reachable
from controlplane.sdk.signature import Signature
from sessions.values import clean, digest
from sessions.words import Kind

MAX_NAME = 200
Text = str | Callable[..., str] | None


def checked_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME or not name.isprintable():
        raise UsageError(f"{what} must be 1 to {MAX_NAME} printable characters, not {name!r:.60}.")
    return name


def _takes_one(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError):
        return False
    return True


@dataclass(eq=False, kw_only=True)
class Definition:
    function: Callable[..., Any]
    name: str
    ignore: Sequence[str] = ()
    signature: Signature = field(init=False)

    def __post_init__(self) -> None:
        checked_name(self.name, "A name")
        if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
            raise UsageError(f"{self.name} is a generator, whose results cannot be stored. Return a list.")
        self.signature = Signature(self.function, self.ignore)

    @cached_property
    def version(self) -> str:
        try:
            source = inspect.getsource(self.function)
        except (OSError, TypeError):
            code = getattr(self.function, "__code__", None)
            source = repr((code.co_code, code.co_names)) if code else self.name
        return digest(clean(source))[:8]


@dataclass(eq=False, kw_only=True)
class Step(Definition):
    kind: ClassVar[Kind] = Kind.STEP
    retries: int = 3
    backoff: float = 0.5
    timeout: float | None = None
    verify: Callable[[Any], Any] | None = None
    raises: tuple[type[Exception], ...] = ()
    promise: Text = None
    fresh_for: float | None = None
    compare: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if type(self.retries) is not int or self.retries < 0:
            raise UsageError(f"`retries` of {self.name} must be a whole number, zero or more.")
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in self.raises):
            raise UsageError(f"`raises` of {self.name} must list exception classes.")
        self._check_functions("verify", "compare")
        self._check_template("promise")

    def _check_functions(self, *options: str) -> None:
        for option in options:
            if getattr(self, option) is not None and not callable(getattr(self, option)):
                raise UsageError(f"`{option}` of {self.name} must be a function.")

    def _check_template(self, option: str) -> None:
        if not isinstance(template := getattr(self, option), str):
            return self._check_functions(option)
        try:
            fields = [parts[1] for parts in string.Formatter().parse(template) if parts[1] is not None]
        except ValueError as error:
            raise UsageError(f"`{option}` of {self.name} is not a valid template: {error}.") from None
        for name in (re.split(r"[.\[]", written)[0] for written in fields):
            if name not in self.signature.recorded and not self.signature.takes_any:
                raise UsageError(
                    f"`{option}` of {self.name} uses {{{name}}}, which is not one of its arguments."
                )
        return None


@dataclass(eq=False, kw_only=True)
class Effect(Step):
    kind: ClassVar[Kind] = Kind.EFFECT
    idempotent: float | None = None  # for how long the target remembers a key
    reconcile: Callable[..., Any] | None = None
    settle: float = 30.0
    approval: bool | Callable[..., Any] = False
    approvers: int = 1
    approval_expires: float | None = None
    undo: Callable[[Any], Any] | None = None
    link: Text = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_functions("reconcile", "undo")
        self._check_template("link")
        if self.undo is not None and not _takes_one(self.undo):
            raise UsageError(f"`undo` of {self.name} must take one argument: the effect's result.")
        if not isinstance(self.approval, bool) and not callable(self.approval):
            raise UsageError(f"`approval` of {self.name} must be True, False or a function.")
        if type(self.approvers) is not int or self.approvers < 1:
            raise UsageError(f"`approvers` of {self.name} must be a whole number, one or more.")
        if (self.approvers > 1 or self.approval_expires is not None) and not self.approval:
            raise UsageError(f"`approvers` and `approval_expires` of {self.name} need `approval` too.")
        EFFECTS.add(self)


@dataclass(eq=False, kw_only=True)
class Workflow(Definition):
    owner: str = ""
    escalate_to: Sequence[str] = ()
    sla: float | None = None
    runbook: str = ""
    done: str = ""
    labels: Sequence[str] = ()
    sensitive: Sequence[str] = ()
    concurrency: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.concurrency is not None and (type(self.concurrency) is not int or self.concurrency < 1):
            raise UsageError(f"`concurrency` of {self.name} must be a whole number, one or more.")
        if not self.signature.takes_any and (unknown := set(self.labels) - set(self.signature.recorded)):
            raise UsageError(
                f"`labels` of {self.name} names {min(unknown)!r}, which is not one of its arguments."
            )
        WORKFLOWS.append(weakref.ref(self, WORKFLOWS.remove))

    def effects(self) -> list[Effect]:
        """Those that its code names, directly or through the functions, agents and lists that it names."""
        found = {effect.name: effect for effect in self._reachable_effects()}
        return [found[name] for name in sorted(found)]

    def find_effect(self, name: str, version: str | None) -> Effect | None:
        """The definition behind a recorded effect, without running the workflow. None if it is ambiguous."""
        named = {effect for effect in self._reachable_effects() if effect.name == name}
        named = named or {effect for effect in list(EFFECTS) if effect.name == name}
        if len(named) > 1:
            named = {effect for effect in named if effect.version == version}
        return named.pop() if len(named) == 1 else None

    def _reachable_effects(self) -> list[Effect]:
        definitions = map(definition_of, reachable(self.function, stop=definition_of))
        return [effect for effect in definitions if isinstance(effect, Effect)]


EFFECTS: "weakref.WeakSet[Effect]" = weakref.WeakSet()
WORKFLOWS: list["weakref.ref[Workflow]"] = []


def defined_workflows() -> list[Workflow]:
    return [workflow for reference in list(WORKFLOWS) if (workflow := reference())]


def definition_of(function: object) -> Definition | None:
    found = getattr(function, "definition", None) if type(function) in (FunctionType, MethodType) else None
    return found if isinstance(found, Definition) else None


def workflow_of(function: object) -> Workflow:
    if isinstance(definition := definition_of(function), Workflow):
        return definition
    raise UsageError(f"{getattr(function, '__name__', function)!r:.80} is not marked with @cp.workflow.")
