import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial

import pytest

import controlplane as cp
from controlplane import testing


@cp.step
def read(n):
    return n


@cp.step
async def fetch(n):
    await asyncio.sleep(0)
    return n


@cp.effect
def pay(n):
    return n


@cp.effect(approval=True)
async def gated(n):
    return n


def test_results_match_by_place_whatever_the_timing():
    order = [0, 1, 2]

    @cp.workflow
    def flow():
        turns = [threading.Event() for _ in range(4)]
        turns[0].set()

        def branch(n):
            turns[order.index(n)].wait()
            value = read(n)
            turns[order.index(n) + 1].set()
            return value

        values = cp.parallel(*[partial(branch, n) for n in range(3)])
        cp.wait_for("go")
        return values

    session = testing.start(flow)
    order.reverse()
    session.signal("go")
    assert (session.result, len(session.calls(read))) == ([0, 1, 2], 3)


def test_an_effect_beside_a_sibling_that_pauses_runs_once():
    asked = threading.Event()

    @cp.effect
    def slow():
        return asked.wait()

    def ask():
        try:
            return cp.ask("Go on?")
        finally:
            asked.set()

    session = testing.start(cp.workflow(name="flow")(lambda: cp.parallel(slow, ask)))
    assert [step.status for step in session.steps if step.name == "slow"] == ["done"]
    session.answer("yes")
    assert (session.result, len(session.calls(slow))) == ([True, "yes"], 1)


def test_a_new_effect_waits_for_branches_that_have_not_replayed_yet():
    @cp.workflow
    def flow():
        return cp.parallel(lambda: pay(cp.wait_for("go")), lambda: pay(2), limit=1)

    session = testing.start(flow)
    session.signal("go", 1)
    assert (session.result, session.calls(pay)) == ([1, 2], [{"n": 2}, {"n": 1}])


def test_gathered_gated_calls_all_ask_at_once_and_each_gets_its_own_decision():
    @cp.workflow
    async def flow():
        return await asyncio.gather(gated(1), gated(2), gated(3), fetch(4))

    session = testing.start(flow)
    pauses = {pause.arguments["n"]: pause for pause in session.pauses}
    for n in (3, 1, 2):
        session.decide("approve", {"n": n * 10}, pause=pauses[n])
    assert (session.result, len(session.calls(fetch))) == ([10, 20, 30, 4], 1)


def test_async_waits_branches_and_children():
    @cp.workflow
    async def double(n: int) -> int:
        return 2 * await fetch(n)

    async def both():
        await cp.sleep(60)
        return await fetch(1) + read(1)

    @cp.workflow
    async def flow():
        values = await cp.parallel(both, lambda: fetch(5), lambda: read(6))
        async with asyncio.TaskGroup() as group:
            signalled = group.create_task(cp.wait_for("go"))
        return [*values, signalled.result(), await cp.spawn(double, 4)]

    session = testing.start(flow)
    session.skip()
    session.signal("go", "gone")
    assert session.result == [2, 5, 6, "gone", 8]


def test_a_plain_workflow_may_run_a_loop():
    async def main():
        return await asyncio.gather(fetch(1), fetch(2))

    assert testing.start(cp.workflow(name="flow")(lambda: [asyncio.run(main()), read(3)])).result == [
        [1, 2],
        3,
    ]


def in_pool(carry_context):
    with ThreadPoolExecutor() as pool:
        return pool.submit(*[copy_context().run] * carry_context, read, 1).result()


async def in_tasks():
    async def helper():
        return await fetch(1)

    return await asyncio.gather(helper(), helper())


@pytest.mark.parametrize("body", [partial(in_pool, True), partial(in_pool, False), in_tasks])
def test_other_concurrency_is_refused_with_the_cure(body):
    session = testing.start(cp.workflow(name="flow")(lambda: body()))
    assert "use cp.parallel" in session.pause.message
    assert session.steps == []


def test_a_wait_that_is_not_awaited_lets_no_effect_through():
    @cp.workflow
    async def flow():
        cp.sleep(3600)
        pay(1)

    session = testing.start(flow)
    assert "cp.sleep, which was not awaited" in session.pause.message
    assert session.calls(pay) == []


def test_a_step_that_is_not_awaited_is_an_error():
    @cp.workflow
    async def flow():
        gated(1)

    assert "gated was called but never awaited" in testing.start(flow).pause.message


def test_once_parked_a_branch_runs_nothing_and_its_return_is_ignored():
    @cp.workflow
    def flow():
        try:
            return cp.wait_for("go")
        except BaseException:
            try:
                pay(1)
            except BaseException:
                return "swallowed"

    session = testing.start(flow)
    assert (session.state, session.calls(pay)) == ("waiting", [])
    session.signal("go", "real")
    assert session.result == "real"
