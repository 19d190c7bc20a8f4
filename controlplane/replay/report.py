"""What a replay found."""

from dataclasses import dataclass, field
from typing import Any, Literal

Layer = Literal["code", "prompt", "memory", "tool", "model"]
Verdict = Literal["same", "differs", "added", "missing", "unfinished", "not_reached"]
DIFFERENT = ("differs", "added", "missing")


@dataclass
class Change:
    path: str
    old: Any
    new: Any


@dataclass
class Finding:
    """Whose doing a difference is. Where the evidence does not single out a layer, there is none."""

    layer: Layer | None
    evidence: list[str]


@dataclass
class Comparison:
    """One call, or the session's end. Values are masked, and cut short if they are long."""

    step: int
    name: str
    kind: str
    verdict: Verdict = "same"
    ran: bool = False  # it was really run again
    old: dict[str, Any] = field(default_factory=dict)  # of arguments, result and error
    new: dict[str, Any] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    layer: Layer | None = None
    evidence: list[str] = field(default_factory=list)
    breaks: bool = False  # an unfinished session would pause here

    def differ(self, finding: Finding, verdict: Verdict = "differs", *, breaks: bool = False) -> None:
        if self.verdict not in DIFFERENT:
            self.verdict, self.layer = verdict, finding.layer
        self.evidence += finding.evidence
        self.breaks |= breaks

    @property
    def different(self) -> bool:
        return self.verdict in DIFFERENT

    @property
    def where(self) -> str:
        return "the end" if self.kind == "end" else f"step {self.step} ({self.name})"


@dataclass
class ReplayReport:
    session: str
    workflow: str
    live: bool
    from_step: int
    to_step: int
    same: bool
    summary: str
    first_difference: Comparison | None
    steps: list[Comparison]

    def __str__(self) -> str:
        if not (first := self.first_difference):
            return self.summary
        changes = [f"{c.path}: {c.old!r} is now {c.new!r}" for c in first.changes]
        return "\n  ".join([self.summary, *first.evidence, *changes])
