"""Steps as the pages word them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from django.urls import reverse

from controlplane.contract.values import Corrupt, refers
from controlplane.contract.words import CONVERSATION, FINISHED, UNDO, Kind, Status
from sessions.queries.steps import Latest, ShownStep
from sessions.text.calls import sentence
from sessions.text.wording import brief, words

_OUTCOMES = {
    "ok": "Succeeded",
    "raised": "Ended with an error that the workflow handles",
    "error": "Failed",
    "invalid": "Its result was not accepted",
    "not_applied": "The target did not apply it",
    "deferred": "Was told to try later",
    "timeout": "Timed out",
    "lost": "Its worker was lost",
}
_IN_VIEW = 3
_TITLES: dict[str, str] = {
    Kind.TIMER: "Wait",
    Kind.SIGNAL: "Wait for a signal",
    Kind.SPAWN: "Start child: {}",
    Kind.CHILD: "Wait for child: {}",
}


def _or_why_not(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except Corrupt as error:
        return f"This cannot be read. {error}"


class Step:
    def __init__(self, shown: ShownStep) -> None:
        self._shown, self.row, self.session = shown, shown.row, shown.session
        self.child = shown.child

    @property
    def title(self) -> str:
        name = _TITLES.get(self.row.kind, "{}").format(words(self.row.name))
        return f"Undo: {name}" if self.row.key.startswith(UNDO) else name

    @cached_property
    def arguments(self) -> Any:
        """As sent."""
        return _or_why_not(lambda: self._shown.approved) if self.row.approved else self.requested

    @property
    def requested(self) -> Any:
        return _or_why_not(lambda: self._shown.arguments)

    @cached_property
    def result(self) -> Any:
        return _or_why_not(lambda: self._shown.result)

    @property
    def call(self) -> str:
        """The arguments in a line. A plain step's large ones, such as a conversation, are left packed."""
        if self.row.kind == Kind.STEP and refers(self.row.arguments):
            return ""
        return brief(self.arguments) if self.arguments else ""

    @property
    def particulars(self) -> str:
        """An effect's amount and subject, what a model said, or else the arguments."""
        if self.asks_model:
            return brief(self.said or self.row.facts.get("model", ""))
        is_effect = self.row.kind == Kind.EFFECT
        return (is_effect and sentence(self.row.name, self.arguments).particulars) or self.call

    @property
    def asks_model(self) -> bool:
        return CONVERSATION in self.row.facts

    @property
    def said(self) -> str:
        """The text of a model's reply."""
        text = self.result.get("text") if self.asks_model and isinstance(self.result, dict) else ""
        return text if isinstance(text, str) else ""

    @property
    def url(self) -> str:
        return reverse("step", args=[self.session.id, self.row.position])

    @cached_property
    def partial(self) -> str:
        """What it has written so far."""
        writing = self.session.partial_key == self.row.key and self.row.status not in FINISHED
        return self._shown.reader.partial(self.session.partial) if writing else ""

    @property
    def troubled(self) -> bool:
        return bool(self.error) or self.tries > 1 or self.status in (Status.UNKNOWN, Status.UNVERIFIED)

    @property
    def outcome(self) -> str:
        if self.row.status == Status.RAISED or self.row.kind == Kind.SPAWN or self.result is None:
            return ""
        return brief(self.said or self.result)

    @cached_property
    def status(self) -> str:
        row = self.row
        if row.status in FINISHED or row.status == Status.UNVERIFIED:
            raised = self.result if row.status == Status.RAISED else None
            return "rejected" if isinstance(raised, dict) and raised.get("type") == "Rejected" else row.status
        if self.session.ended:
            return "stopped"
        if row.status == Status.RUNNING and self.session.state != "running":
            return Status.UNKNOWN if row.kind == Kind.EFFECT else "interrupted"
        if row.status == Status.PENDING and "gated" in row.facts and "approved_by" not in row.facts:
            return "needs_approval"
        return row.status

    @cached_property
    def error(self) -> str:
        """The latest, while it stands."""
        if self.row.status == Status.RAISED and isinstance(self.result, dict):
            return str(self.result.get("message") or self.result.get("type", ""))
        failed = [attempt["error"] for attempt in self.row.attempts if attempt.get("error")]
        return self._shown.reader.text(failed[-1]) if failed and self.row.status not in FINISHED else ""

    @property
    def tries(self) -> int:
        return int(self.row.attempts[-1]["number"]) if self.row.attempts else 0

    @property
    def attempts(self) -> list[dict[str, Any]]:
        silent = "It never answered" if self.session.ended else "No answer yet"
        return [
            {
                **attempt,
                "said": _OUTCOMES.get(attempt.get("outcome"), silent),
                "error": self._shown.reader.text(attempt.get("error", "")),
                "took": attempt["ended"] - attempt["started"] if "ended" in attempt else None,
            }
            for attempt in self.row.attempts
        ]

    def facts_of(self, attempt: dict[str, Any]) -> Any:
        return _or_why_not(lambda: self._shown.reader.facts(attempt["facts"]))

    @property
    def until(self) -> float | None:
        return None if self.session.ended else self.row.facts.get("until")

    @property
    def took(self) -> Any:
        return self.row.ended_at - self.row.started_at if self.row.ended_at else None

    @property
    def promise(self) -> str:
        return self._shown.promise or ""

    @property
    def promise_state(self) -> str:
        return self._shown.promise_state

    @property
    def remarks(self) -> list[str]:
        facts, approvers = self.row.facts, self._shown.approvers
        sent = self.row.kind == Kind.EFFECT and self.row.status == Status.DONE
        said = {
            "sent without approval": sent and facts.keys().isdisjoint({"approved_by", "reused", "by"}),
            f"approved by {' and '.join(approvers) or facts.get('approved_by')}": "approved_by" in facts,
            f"edited by {approvers[0]}" if approvers else "edited": self.row.approved
            and "reused" not in facts,
            f"result given by {facts.get('by')}": "by" in facts and self.row.status == Status.DONE,
            "found at the target, not sent again": "found" in facts,
            "reused from the original session": "reused" in facts,
            "verified": "verified" in facts,
        }
        return [remark for remark, holds in said.items() if holds]


def worded(latest: Latest) -> dict[str, Any]:
    """The last few stay in view, and the rest fold."""
    steps = [Step(step) for step in latest.steps]
    folded = steps[:-_IN_VIEW]
    return {
        "steps": steps[-_IN_VIEW:],
        "folded": folded,
        "earlier": len(folded) + latest.earlier,
        "unlisted": latest.earlier,
    }
