"""The four measures, as counts of the sessions' verdicts."""

from dataclasses import dataclass
from typing import Any

from sessions.measures.breakdown import Breakdown, break_down, share
from sessions.measures.scope import Scope
from sessions.measures.verdicts import CONDITIONS, VERDICTS

MEASURES = {
    "resumed": "Resumed without data loss",
    "checkpoint_preserved": "Checkpoint preserved",
    "same_owner": "Same owner",
    "completed_after": "Completed after interruption",
}
_COUNTS = (
    "interrupted",
    "resumed",
    "repaired",
    "checkpoint_preserved",
    "no_promise",
    "same_owner",
    "completed_after",
)
_TOTALS = ", ".join(f"count(*) FILTER (WHERE {CONDITIONS[name]}) AS {name}" for name in _COUNTS)


@dataclass(frozen=True)
class Resumes:
    """Counts of sessions. Each rate is a share of `interrupted`, from 0 to 1, and null if that is 0."""

    interrupted: int
    resumed: int
    repaired: int
    checkpoint_preserved: int
    no_promise: int
    same_owner: int
    completed_after: int
    resume_rate: float | None
    checkpoint_preserved_rate: float | None
    same_owner_rate: float | None
    completed_after_rate: float | None
    median_seconds_to_resume: float | None
    p95_seconds_to_resume: float | None


def resumes(scope: Scope, by: str | None = None) -> Breakdown[Resumes]:
    totals = f"{_TOTALS}, percentile_cont(ARRAY[0.5, 0.95]) WITHIN GROUP (ORDER BY seconds) AS seconds"
    return break_down(scope, VERDICTS, "onset", totals, _resumes, by)


def _resumes(seconds: list[float] | None, **counts: Any) -> Resumes:
    of = counts["interrupted"]
    return Resumes(
        **counts,
        resume_rate=share(counts["resumed"], of),
        checkpoint_preserved_rate=share(counts["checkpoint_preserved"], of),
        same_owner_rate=share(counts["same_owner"], of),
        completed_after_rate=share(counts["completed_after"], of),
        median_seconds_to_resume=round(seconds[0], 3) if seconds else None,
        p95_seconds_to_resume=round(seconds[1], 3) if seconds else None,
    )
