"""Limits on what one conversation may spend before a person must agree to more."""

from dataclasses import asdict, dataclass
from math import inf

from controlplane.agents.transcript import Compacted, Reply


@dataclass(frozen=True, kw_only=True)
class Budget:
    """US dollars, tokens in and out, and the model's replies. None is no limit."""

    usd: float | None = None
    tokens: int | None = None
    replies: int | None = 200

    def __post_init__(self) -> None:
        for name, limit in asdict(self).items():
            if limit is not None and (type(limit) not in (int, float) or not limit > 0):
                raise ValueError(f"A budget's `{name}` must be a number above zero, or None.")


class Spending:
    def __init__(self, budget: Budget) -> None:
        self.limits: dict[str, float] = {name: limit or inf for name, limit in asdict(budget).items()}
        self.spent = dict.fromkeys(self.limits, 0.0)
        self.unpriced = ""  # a model whose price is unknown
        self._excused: set[str] = set()  # those that a person has agreed not to count

    def add(self, message: Reply | Compacted) -> None:
        if usage := message.get("usage"):
            self.spent["tokens"] += usage["input"] + usage["output"]
        self.spent["usd"] += message.get("usd", 0)
        if message["role"] == "assistant":
            self.spent["replies"] += 1
            if "usd" not in message and "model" in message and message["model"] not in self._excused:
                self.unpriced = message["model"]

    def objection(self, unit: str) -> str:
        """Why no further call should be made; empty while this limit holds."""
        spent, limit = self.spent[unit], self.limits[unit]
        if spent >= limit:
            used = (
                f"${spent:,.4f} of its ${limit:,g}" if unit == "usd" else f"{spent:,.0f} of its {limit:,.0f}"
            )
            return (
                f"The agent has used {used} {'budget' if unit == 'usd' else unit}. "
                "Raise it to a new limit; with none given, it may use as much again."
            )
        if unit == "usd" and self.unpriced and limit < inf:
            return (
                f"The price of {self.unpriced} is unknown, so the agent's ${limit:,g} budget cannot count "
                "its calls. Give it with Model(price=...), or raise the budget to go on without them."
            )
        return ""

    def raise_to(self, unit: str, limit: float | None) -> None:
        self.limits[unit] = max(self.limits[unit], limit or 2 * self.spent[unit])
        if unit == "usd":
            self._excused.add(self.unpriced)
            self.unpriced = ""
