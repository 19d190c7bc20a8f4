from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """`fail` means that a guarantee or a function is broken now; `warn`, that one is at risk."""

    level: Literal["ok", "warn", "fail"]
    check: str
    text: str
    cure: str = ""
