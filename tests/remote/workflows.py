import controlplane as cp
from tests.support.target import send


@cp.effect
def pay(name: str) -> int:
    return send(name)


@cp.effect(timeout=600)
def slow(name: str) -> int:
    return send(name)


@cp.step
def echo(value):
    return value


@cp.workflow
def two_payments(name: str) -> list[int]:
    return [pay(f"{name} first"), pay(f"{name} second")]


@cp.workflow
def quick_then_slow() -> list[int]:
    return [pay("quick"), slow("slow")]


@cp.workflow
def napper() -> str:
    cp.sleep(1.5)
    return cp.spawn(two_payments, "child").result()


ODD = {"nul": "\0", "half": "\ud800", "$": float("inf"), "bytes": b"\xff" * 5000, "long": ["x" * 900] * 9}


@cp.workflow
def odd_values() -> bool:
    first = echo(ODD)
    cp.ask("Go on? \0\ud800")
    return first == echo(ODD) == ODD


ALL = [two_payments, quick_then_slow, napper, odd_values]
NAMES = [workflow.__name__ for workflow in ALL]
