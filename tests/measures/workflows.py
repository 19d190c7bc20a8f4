"""Each call is a name and its arguments. A step named `flaky` fails until its name is at the target."""

import controlplane as cp
from tests.support.target import send


@cp.step(promise="We are looking into it")
def promise():
    return 1


@cp.step
def read(name):
    return send(name)


@cp.effect
def pay(name):
    return send(name)


@cp.step(retries=0)
def flaky(name):
    if not send(name, look=True):
        raise ConnectionError(name)
    return 1


@cp.step(backoff=0.01)
def blip(name):
    if send(name) == 1:
        raise ConnectionError(name)


@cp.step
def give_up():
    raise cp.Fail("No such order")


CALLS = {call.__name__: call for call in (promise, read, pay, flaky, blip, give_up)}
CALLS |= {"ask": cp.ask, "sleep": cp.sleep, "spawn": lambda *calls: cp.spawn(ticket, list(calls)).result()}


@cp.workflow(owner="lead")
def ticket(calls: list):
    return [CALLS[name](*arguments) for name, *arguments in calls]
