"""Child sessions."""

from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from typing import Any, Generic, ParamSpec, TypeVar, overload

from controlplane.contract import protocol
from controlplane.contract.errors import Invalid
from controlplane.contract.values import dumps, loads, same
from controlplane.contract.values.notes import plain, warn
from controlplane.contract.words import ENDED, Kind, Reason, State, Status
from controlplane.sdk import gates, repeats
from controlplane.sdk.attempt import key_of
from controlplane.sdk.branch import Branch, current_branch
from controlplane.sdk.call import Call, shown
from controlplane.sdk.dispatch import later
from controlplane.sdk.errors import ChildFailed, UsageError
from controlplane.sdk.marking.definitions import Workflow, checked_name, definition_of
from controlplane.sdk.raised import failures
from controlplane.sdk.run import Run
from controlplane.sdk.typed.annotations import Misfit, accept, rebuild, unambiguous
from controlplane.sdk.typed.rebuilding import first_noted

P = ParamSpec("P")
T = TypeVar("T")


class _Awaited(Call):
    """The wait for a child's result, which a person may give in its place."""

    verify: Callable[[Any], object] | None = None

    def objection(self, value: Any) -> str:
        if self.verify is None:
            return ""
        try:
            if not self.verify(value):
                return "it did not pass its check"
        except Exception as error:
            return failures.summary(error)
        self.facts["verified"] = True
        return ""


class Child(Generic[T]):
    """A session that `cp.spawn` started."""

    def __init__(self, spawn: Call, id: str, returns: Any) -> None:
        self.id = id
        self.result_key, self._name, self._returns = f"{spawn.key}/result", spawn.name, returns

    def result(self, *, verify: Callable[[T], object] | None = None) -> T:
        """Wait for its result. Raises ChildFailed; or with `verify`, pauses on a failure or a bad result."""
        return self._wait(self._branch(), verify)

    def wait(self, *, verify: Callable[[T], object] | None = None) -> Coroutine[Any, Any, T]:
        """`result`, for async code. Awaiting the child itself does the same."""
        branch = self._branch()
        waiting: Coroutine[Any, Any, T] = later(branch, self._name, lambda: self._wait(branch, verify))
        return waiting

    def __await__(self) -> Generator[Any, None, T]:
        return self.wait().__await__()

    def _branch(self) -> Branch:
        branch = current_branch("A child's result")
        return branch.park() if branch.parked or branch.run.over else branch

    def _wait(self, branch: Branch, verify: Callable[[T], object] | None) -> T:
        with branch.run.lock:  # its key is not counted on a branch, so several may wait for one child
            call = _Awaited(branch, self.result_key, self._name, Kind.CHILD, {})
            call.returns, call.verify = self._returns, verify
            value: T = call.perform(lambda _: self._advance(call))
            return value

    def _advance(self, call: _Awaited) -> None:
        if (decision := call.decision()) and decision.choice == "supply":
            return call.supply(decision)
        child = await_end(call, self.id)
        if child.state != State.COMPLETED:
            fate = "was cancelled." if child.state == State.CANCELLED else f"failed: {child.error}"
            problem = f"The child session {self._name} ({self.id}) {fate}"
            if call.verify:
                call.ask(Reason.BAD_OUTPUT, problem, {})
            return call.fail(ChildFailed(problem))
        value = loads(child.result)
        if objection := self._objection(call, value):
            message = f"What the child session {self._name} returned was not accepted: {objection}."
            call.ask(Reason.BAD_OUTPUT, message, {"output": shown(value)})
        return call.write(Status.DONE)

    def _objection(self, call: Call, value: Any) -> str:
        try:
            with suppress(Misfit):
                value = rebuild(self._returns, value, "result")
            value = call.keep(plain(value))
            if first_noted(value, "result"):
                warn(f"A result of {self._name} arrives as a dict, since no annotation names its class.")
        except Exception as error:
            return failures.summary(error)
        return call.objection(value)


def _children(run: Run) -> dict[str, protocol.Child]:
    """By id. The list is replaced when a warm session wakes, and grows when a fork reuses a child."""
    children = run.snapshot.children
    found: dict[str, protocol.Child]
    listed, count, found = run.locals.get(__name__, (None, 0, {}))
    if listed is not children or count != len(children):
        found = {child.id: child for child in reversed(children)}
        run.locals[__name__] = children, len(children), found
    return found


def await_end(call: Call, child_id: str, *, rolled_back: bool = False) -> protocol.Child:
    """The child, once it has ended. Its end wakes this session.

    A rollback that was cancelled before this call is ordered again. One that is cancelled after it is over.
    """
    call.facts["child"] = child_id
    child = _children(call.run).get(child_id)
    if child and child.state in ENDED:
        is_over = not call.new if child_id in call.run.snapshot.not_undone else child.rollback
        if is_over or not rolled_back:
            return child
    if call.new:
        order = protocol.Child(child_id, call.name, rollback=True) if rolled_back else None
        call.write(Status.PENDING, begin=True, child=order)
    return call.branch.park(f"the child session {call.name}")


@overload
def spawn(
    workflow: Callable[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs
) -> Child[T]: ...
@overload
def spawn(workflow: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Child[T]: ...
@overload
def spawn(workflow: str, /, **kwargs: Any) -> Child[Any]: ...
def spawn(workflow: Any, /, *args: Any, **kwargs: Any) -> Child[Any]:
    """Start a workflow as a session of its own, once. Give its name if other workers have its code."""
    branch = current_branch("cp.spawn")
    if isinstance(definition := definition_of(workflow), Workflow):
        name, returns = definition.name, definition.signature.returns
        arguments = definition.signature.name(args, kwargs)
    elif isinstance(workflow, str) and not args:
        name, returns, arguments = checked_name(workflow, "A workflow's name"), Any, kwargs
    else:
        raise UsageError(
            "cp.spawn takes a @cp.workflow function, or a workflow's name and keyword arguments."
        )
    call = Call(branch, branch.take(f"cp.spawn:{name}"), name, Kind.SPAWN, arguments)
    return Child(call, call.perform(lambda _: _start(call, definition, arguments)), returns)


def input_of(call: Call, workflow: object, arguments: dict[str, Any]) -> str:
    """Unlike the call's record, it has all that the new session needs to get its arguments back."""
    if call.checkpoint.arguments != call.requested:
        recorded = call.run.store.unpack(call.checkpoint.arguments)
        if not same(recorded, call.run.store.unpack(call.requested)):
            return dumps(recorded)
    if isinstance(workflow, Workflow):
        annotation = workflow.signature.annotation
        arguments = {name: unambiguous(annotation(name), value, accept) for name, value in arguments.items()}
    return dumps(arguments)


def _start(call: Call, workflow: object, given: dict[str, Any]) -> None:
    gates.require_no_drift(call)
    for copy in call.run.workspaces:
        if dumps(str(copy.folder))[:-1] in dumps(given):  # a path in it, at any depth
            raise UsageError(
                f"{call.name} cannot share its parent's workspace. Pass it the contents that it needs."
            )
    repeats.keep_question_current(call)
    if not repeats.is_reused(call, call.decision()):
        call.facts["child"] = child_id = key_of(call.run.claim.session, call.key)
        arguments = input_of(call, workflow, given)
        try:
            call.complete(child_id, begin=True, child=protocol.Child(child_id, call.name, arguments))
        except Invalid as refusal:
            raise UsageError(str(refusal)) from None
