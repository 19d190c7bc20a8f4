"""Workflows in everyday Python, each with the end that it must come to wherever it runs."""

import asyncio
import decimal
import functools
import multiprocessing
import os
import signal
import sys
from contextvars import ContextVar

import pydantic

import controlplane as cp
from tests.support.waiting import wait_until

ENDS = {}


def ends(state, outcome):
    """`outcome` is the result, or a part of the error or of the pause's message."""

    def note(workflow):
        ENDS[workflow.__name__] = (state, outcome)
        return workflow

    return note


# Decorators above ours.


def locked(function):
    @functools.wraps(function)
    def refuse(*args, **kwargs):
        raise cp.Fail("locked")

    return refuse


def bracketed(function):
    def without_wraps():
        return f"[{function()}]"

    without_wraps.__name__ = function.__name__
    return without_wraps


class Shouted:
    def __init__(self, function):
        functools.update_wrapper(self, function)

    def __call__(self, *args, **kwargs):
        return self.__wrapped__(*args, **kwargs).upper()


def run_to_end(function):
    return functools.wraps(function)(lambda: asyncio.run(function()) + "!")


@cp.step
async def echo(text: str) -> str:
    return text


@ends("failed", "locked")
@locked
@cp.workflow
def behind_a_guard():
    return "unguarded"


@ends("completed", "[QUIET]")
@bracketed
@Shouted
@cp.workflow
def behind_two() -> str:
    cp.sleep(0.01)
    return "quiet"


@ends("completed", "hi!")
@run_to_end
@cp.workflow
async def behind_a_plain_wrapper() -> str:
    return await echo("hi")


@Shouted
@cp.workflow
def shouts(text: str) -> str:
    return text


@ends("completed", ["A", "B", "[QUIET]"])
@cp.workflow
def spawns_decorated():
    children = [cp.spawn(shouts, "a"), cp.spawn("shouts", text="b"), cp.spawn(behind_two)]
    return [child.result() for child in children]


# Contexts.

tenant = ContextVar("tenant", default="nobody")


def meddle(*_):
    found = [tenant.get(), decimal.getcontext().prec]
    tenant.set("meddler")
    decimal.getcontext().prec = 3
    return found


async def meddle_async():
    return meddle()


async def meddle_in_executor():
    return await asyncio.get_running_loop().run_in_executor(None, meddle)


plain = cp.step(name="plain", verify=meddle)(meddle)
timed = cp.step(name="timed", timeout=60)(meddle)
awaited = cp.step(meddle_async)
in_executor = cp.step(meddle_in_executor)
DEFAULTS, BODYS = ["nobody", 28], ["body", 9]


@ends("completed", [DEFAULTS, *[BODYS] * 6, DEFAULTS, DEFAULTS, BODYS])
@cp.workflow
def keeps_to_itself():
    seen = [meddle()]
    tenant.set("body")
    decimal.getcontext().prec = 9
    seen += [plain(), timed(), *cp.parallel(meddle, meddle, limit=1), *cp.parallel(awaited, awaited)]
    seen += cp.parallel(in_executor, in_executor, limit=1)
    return [*seen, meddle()]


# Forks.


def exit_code(helper):
    """Not by `join`, which returns early if another thread's `start` collects the helper first."""
    try:
        wait_until(lambda: helper.exitcode is not None, "a helper to end", timeout=30, interval=0.005)
        return helper.exitcode
    finally:
        helper.kill()


@cp.step(retries=0)
def stop_helpers():
    codes = []
    for _ in range(5):
        helper = multiprocessing.get_context("fork").Process(target=signal.pause)
        helper.start()
        helper.terminate()  # at once, while it may still have its parent's handlers
        codes.append(exit_code(helper))
    return codes


@cp.step(retries=0)
def finish_helpers():
    helper = multiprocessing.get_context("fork").Process(target=plain)
    helper.start()
    code = exit_code(helper)
    if (child := os.fork()) == 0:
        sys.exit(7)
    return [code, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]


@ends("completed", [[-signal.SIGTERM] * 5, [0, 7]])
@cp.workflow
def forks():
    return [stop_helpers(), finish_helpers()]


# Errors.


async def throw(error):
    raise error


async def in_group(*awaitables):
    async with asyncio.TaskGroup() as group:
        for awaitable in awaitables:
            group.create_task(awaitable)


@cp.step(retries=0, raises=KeyError)
async def look_in_group(fatal: bool):
    await in_group(in_group(throw(cp.Fail("sold out") if fatal else KeyError("vase"))))


@ends("failed", "sold out")
@cp.workflow
async def fails_in_groups():
    await in_group(in_group(look_in_group(True)), echo("beside"))


class Count(pydantic.BaseModel):
    number: int


@cp.step(retries=0, raises=(pydantic.ValidationError, ExceptionGroup))
def refuse(grouped: bool):
    if grouped:
        raise ExceptionGroup("both", [KeyError("a"), OSError(2, "gone")])
    Count.model_validate({"number": "some"})


@ends("completed", ["vase", "int_parsing", 2])
@cp.workflow
async def catches():
    caught = []
    try:
        await look_in_group(False)
    except KeyError as error:
        caught.append(error.args[0])
    try:
        refuse(False)
    except pydantic.ValidationError as error:
        caught.append(error.errors()[0]["type"])
    try:
        refuse(True)
    except* FileNotFoundError as group:
        caught.append(group.exceptions[0].errno)
    except* KeyError:
        pass
    await cp.sleep(1.1)  # so that the errors are replayed
    return caught


# The shared loop.


async def cancel_all():
    for task in asyncio.all_tasks() - {asyncio.current_task()}:
        task.cancel()


async def stop_loop():
    asyncio.get_running_loop().call_soon(asyncio.get_running_loop().stop)


async def exit_in_callback():
    asyncio.get_running_loop().call_soon(sys.exit, 3)


WRECKS = {
    "exit": (lambda: asyncio.create_task(throw(SystemExit(2))), "SystemExit: 2"),
    "interrupt": (lambda: asyncio.create_task(throw(KeyboardInterrupt())), "KeyboardInterrupt"),
    "own interrupt": (lambda: throw(KeyboardInterrupt()), "KeyboardInterrupt"),
    "callback": (exit_in_callback, "SystemExit: 3"),
    "stop": (stop_loop, "none may stop it"),
    "cancel all": (cancel_all, "cancel only the tasks"),
}


@cp.step(retries=0)
async def wreck(how: str):
    await WRECKS[how][0]()
    await asyncio.Event().wait()


@cp.workflow
async def wrecks(how: str):
    await wreck(how)


@cp.step(retries=0)
async def await_file(path: str):
    async def watch():
        while os.path.exists(path):
            await asyncio.sleep(0.01)

    watching = asyncio.create_task(watch())
    open(path, "w").close()
    await watching
    return await asyncio.to_thread(str, "unharmed")


@cp.workflow
async def stands_by(path: str):
    """Makes the file, and goes on once it has been removed."""
    return await await_file(path)
