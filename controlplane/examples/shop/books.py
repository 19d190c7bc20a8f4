"""The shop's records, in SQLite. The ledger holds every change that the shop really made."""

import json
import sqlite3
import threading
from http import HTTPStatus
from typing import Any

Record = dict[str, Any]

CUSTOMERS = ("Ada Okafor", "Zoë Müller", "Li Wei", "Sam Rivera", "Priya Nair", "Jonas Berg", "Noor Haddad")
COMPLAINTS = (
    ("Desk lamp", 3490, "It arrived with a cracked shade."),
    ("Wool socks", 1250, "They are the wrong size."),
    ("Tea kettle", 4200, "It leaks at the handle."),
    ("Notebook set", 1899, "The parcel never came."),
    ("Bike light", 2475, "It does not hold a charge."),
)
SCHEMA = """
    PRAGMA journal_mode = wal;
    PRAGMA synchronous = normal;
    CREATE TABLE IF NOT EXISTS orders (number INTEGER PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS ledger (
        id INTEGER PRIMARY KEY, kind TEXT NOT NULL, order_id TEXT NOT NULL, key TEXT UNIQUE,
        body TEXT NOT NULL, requests INTEGER NOT NULL DEFAULT 1, at TEXT NOT NULL DEFAULT current_timestamp);
    CREATE INDEX IF NOT EXISTS ledger_by_order ON ledger (order_id);
"""
FIRST_NUMBER = 1001


class Refused(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class Books:
    """Order A-1001 has the one ticket T-1001, and so on."""

    def __init__(self, path: str) -> None:
        self._database = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
        self._database.row_factory = sqlite3.Row
        self._database.executescript(SCHEMA)
        self._lock = threading.RLock()

    def _run(self, statement: str, *parameters: object) -> list[sqlite3.Row]:
        with self._lock:
            return self._database.execute(statement, parameters).fetchall()

    def open_ticket(self, given: Record) -> Record:
        """A new order and a complaint about it. The shop makes up whatever is not given."""
        with self._lock:
            number = self._run("SELECT coalesce(max(number) + 1, ?) FROM orders", FIRST_NUMBER)[0][0]
            item, cents, reason = COMPLAINTS[number % len(COMPLAINTS)]
            made_up = {"customer": CUSTOMERS[number % len(CUSTOMERS)], "item": item, "reason": reason}
            body = made_up | {"cents": cents, "email": f"customer{number}@example.com"} | given
            self._run("INSERT INTO orders VALUES (?, ?)", number, json.dumps(body))
        return self.ticket(f"T-{number}")

    def _sale(self, prefix: str, name: str) -> Record:
        rows = self._run(
            "SELECT body FROM orders WHERE number = ?1 AND ?2 || number = ?3", name[2:], prefix, name
        )
        if not rows:
            noun = "order" if prefix == "A-" else "ticket"
            raise Refused(HTTPStatus.NOT_FOUND, f"There is no {noun} {name!r}.")
        return dict(json.loads(rows[0]["body"]))

    def order(self, order_id: str) -> Record:
        sale = self._sale("A-", order_id)
        signs = {"refund": 1, "reversal": -1}
        refunded = sum(signs[e["kind"]] * e["cents"] for e in self.ledger(order_id) if e["kind"] in signs)
        facts = {name: sale[name] for name in ("customer", "email", "item", "cents")}
        return {"id": order_id, **facts, "refunded_cents": refunded}

    def ticket(self, ticket_id: str) -> Record:
        sale, order_id = self._sale("T-", ticket_id), f"A-{ticket_id[2:]}"
        notes = [_receipt(entry) for entry in self.ledger(order_id) if entry["kind"] == "note"]
        facts = {name: sale[name] for name in ("customer", "reason")}
        return {"id": ticket_id, "order_id": order_id, **facts, "notes": notes}

    def refund(self, refund_id: str) -> Record:
        rows = self._run("SELECT * FROM ledger WHERE id = ? AND kind = 'refund'", refund_id)
        if not rows:
            raise Refused(HTTPStatus.NOT_FOUND, f"There is no refund {refund_id!r}.")
        return _entry(rows[0])

    def enter(self, kind: str, order_id: str, body: Record, key: str | None = None) -> Record:
        """Make a change. Under a key that the shop has seen, answer as before and change nothing."""
        text = json.dumps(body, sort_keys=True)
        rows = self._run(
            """INSERT INTO ledger (kind, order_id, key, body) VALUES (?, ?, ?, ?)
               ON CONFLICT (key) DO UPDATE SET requests = requests + 1
               WHERE (kind, order_id, body) = (excluded.kind, excluded.order_id, excluded.body)
               RETURNING *""",
            *(kind, order_id, key, text),
        )
        if not rows:
            raise Refused(HTTPStatus.CONFLICT, "This idempotency key was used for another request.")
        return _receipt(_entry(rows[0]))

    def ledger(self, order_id: str | None = None) -> list[Record]:
        if order_id is None:
            return [_entry(row) for row in self._run("SELECT * FROM ledger ORDER BY id")]
        return [
            _entry(row) for row in self._run("SELECT * FROM ledger WHERE order_id = ? ORDER BY id", order_id)
        ]


def _entry(row: sqlite3.Row) -> Record:
    entry = dict(row)
    body = json.loads(entry.pop("body"))
    return {**entry, **body}


def _receipt(entry: Record) -> Record:
    return {name: value for name, value in entry.items() if name not in ("kind", "key", "requests", "at")}
