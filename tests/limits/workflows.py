import itertools
from typing import Any

import controlplane as cp
from tests.support.target import send


@cp.step
def make(kind):
    value = []
    if kind == "large":
        return "x" * 17 * 2**20
    if kind == "circular":
        value.append(value)
    for _ in range({"deep": 100_000, "doubling": 60}.get(kind, 0)):
        value = [value] if kind == "deep" else ["x" * 100, value, value]
    return value


@cp.step
def echo(value):
    return value


@cp.step
def call(name):
    return send(name)


@cp.workflow
def takes(value: Any):
    return value


@cp.workflow
def makes(kind: str):
    make(kind)


@cp.workflow
def endless():
    for number in itertools.count():
        echo(number)


@cp.workflow(concurrency=3)
def limited(name: str):
    return call(name)


@cp.workflow
def busy(name: str):
    return call(name)


@cp.workflow
def quiet(name: str):
    return call(name)
