"""Send what is due in the outbox."""

import time

from sessions.alerts.sending import AT_ONCE, send_due

EVERY = 0.0
APART = True
_BUDGET = 2.0


def run() -> None:
    until = time.monotonic() + _BUDGET
    while send_due() == AT_ONCE and time.monotonic() < until:
        pass
