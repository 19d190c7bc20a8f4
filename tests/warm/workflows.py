from pathlib import Path

import controlplane as cp


@cp.workflow
def long_chat(tally: str):
    with Path(tally).open("a") as file:
        file.write("x")
    for _ in range(50):
        cp.uuid()
    heard = []
    while (said := cp.wait_for("message")) is not None:
        heard.append(said)
    return heard


def release(line: str) -> None:
    ledger, _, n = line.rpartition(" ")
    with Path(ledger).open("a") as file:
        print(n, cp.idempotency_key(), file=file)


@cp.effect(idempotent=True, undo=cp.effect(idempotent=True)(release))
def reserve(ledger: str, n: int) -> str:
    return f"{ledger} {n}"


@cp.workflow
def seat(ledger: str, n: int):
    reserve(ledger, n)


@cp.workflow
def party(ledger: str, seats: int):
    for child in [cp.spawn(seat, ledger, n) for n in range(seats)]:
        child.result()
