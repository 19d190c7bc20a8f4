"""A workflow that makes recorded tool calls. Its changing ones take turns at the three ways to recover."""

import json

import controlplane as cp
from tests.support.target import send

CHANGING = ("modify_", "return_", "exchange_", "cancel_", "transfer_")


def entry(call):
    return json.dumps(call, sort_keys=True)


def find(call):
    if not send(entry(call), look=True):
        raise cp.NotApplied
    return 1


@cp.step
def read(call):
    return send(entry(call))


@cp.effect(idempotent=True)
def keyed(call):
    return send(entry(call), key=cp.idempotency_key())


@cp.effect(reconcile=find, settle=1)
def findable(call):
    return send(entry(call))


@cp.effect
def bare(call):
    return send(entry(call))


@cp.workflow
def conversation(calls: list[dict]):
    for place, call in enumerate(calls):
        tool = (keyed, findable, bare)[place % 3] if call["name"].startswith(CHANGING) else read
        tool(call)
    return len(calls)
