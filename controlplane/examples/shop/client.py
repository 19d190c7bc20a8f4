"""The shop's back door, for demos, drills and tests. Workflows use its HTTP interface themselves."""

import sys
from pathlib import Path
from typing import Any

import httpx

from controlplane.examples.shop.books import Record


def command(port: int, ledger: Path | str = ":memory:") -> list[str]:
    """What starts the shop as a process."""
    module = "controlplane.examples.shop"
    return [sys.executable, "-P", "-m", module, f"--port={port}", f"--ledger={ledger}", "--quiet"]


class ShopClient:
    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=30)

    def is_open(self) -> bool:
        try:
            self.ledger("none")
        except httpx.TransportError:
            return False
        return True

    def open_ticket(self, **given: Any) -> Record:
        """A new order and its ticket. `given` may set customer, email, item, cents and reason."""
        return dict(self.http.post("/tickets", json=given).raise_for_status().json())

    def stall(self, kind: str, order_id: str, seconds: float = 30) -> None:
        """The next change of this kind to this order is made at once, and answered only after `seconds`."""
        stall = {"kind": kind, "order_id": order_id, "seconds": seconds}
        self.http.post("/stalls", json=stall).raise_for_status()

    def ledger(self, order_id: str | None = None, kind: str | None = None) -> list[Record]:
        answer = self.http.get("/ledger", params={} if order_id is None else {"order_id": order_id})
        return [entry for entry in answer.raise_for_status().json() if kind in (None, entry["kind"])]
