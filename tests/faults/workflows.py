import os
import signal
import threading
import time

import controlplane as cp
from tests.support.target import send


def find(name):
    if not send(name, look=True):
        raise cp.NotApplied
    return 1


@cp.step
def read(name):
    return send(name)


@cp.effect(idempotent=True)
def keyed(name):
    return send(name, key=cp.idempotency_key())


@cp.effect(reconcile=find, settle=0.3)
def findable(name):
    return send(name)


@cp.effect
def bare(name):
    return send(name)


@cp.effect(approval=True, timeout=0.3)
def gated(name):
    return send(name)


@cp.effect(approval=True)
def approved(name):
    return send(name)


@cp.step
def die():
    os.kill(os.getpid(), signal.SIGKILL)


@cp.step
def fork():
    if not os.fork():
        time.sleep(600)
        os._exit(0)


@cp.step
def echo(value):
    return value


@cp.effect
def locking(name):
    send(name)
    return {"parts": [threading.Lock()]}


@cp.step(retries=0)
def complain(text):
    raise ValueError(text)


CALLS = {
    call.__name__: call for call in (read, keyed, findable, bare, gated, approved, locking, echo, complain)
}
CALLS |= {"sleep": cp.sleep, "wait_for": cp.wait_for, "ask": cp.ask, "die": die, "fork": fork}


@cp.workflow
def script(calls: list):
    """Each call is a name and its arguments."""
    return [CALLS[name](*arguments) for name, *arguments in calls]


@cp.workflow
def together(calls: list):
    return cp.parallel(*[lambda call=call: script([call])[0] for call in calls])


@cp.step
def order(name) -> int if os.environ.get("ORDERS_ARE_NUMBERS") else dict:
    return {"name": name}


@cp.step
def tagged(name):
    send(name)
    return name


@cp.workflow
def staggered(names: list):
    """Each branch has two steps, so that the order of the checkpoints follows the timing."""
    return cp.parallel(*[lambda name=name: [tagged(name), tagged(f"after {name}")] for name in names])


@cp.workflow
def ordered():
    return [order("A"), cp.wait_for("go")]


@cp.workflow
def parent(calls: list):
    return cp.spawn(script, calls).result()


@cp.workflow
def insist():
    answers = []
    while "good" not in answers:
        answers.append(cp.ask("Well?"))
    return answers


@cp.workflow
def same_context(steps: int, context: str):
    for _ in range(steps):
        echo({"context": context})
