import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# -P keeps the current folder off the path, where a user's audit.py or sessions.py would shadow ours.
CONTROLPLANE = (sys.executable, "-P", "-m", "controlplane")


class Child:
    """A process that does not outlive this one, even if this one is killed with SIGKILL.

    It has a session of its own, so that Ctrl-C reaches only the parent, which stops its children in order.
    """

    def __init__(
        self, command: Sequence[str | Path], *, stop_with: signal.Signals = signal.SIGTERM, **options: Any
    ) -> None:
        self.stop_with = stop_with
        options.setdefault("stdin", subprocess.DEVNULL)
        self.process = subprocess.Popen(command, start_new_session=True, **options)
        self.pid = self.process.pid
        # A shell waits on a pipe from us. If that closes without a word, we are dead.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", f"read done || {{ kill -{stop_with:d} {self.pid}; kill -CONT {self.pid}; }}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def is_alive(self) -> bool:
        if self.process.poll() is None:
            return True
        if self._guard.returncode is None:
            self._guard.communicate(b"\n")
        return False

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def wait(self, timeout: float | None = None) -> int:
        code = self.process.wait(timeout)
        self.is_alive()
        return code

    def kill(self) -> None:
        self.process.kill()
        self.wait()

    def stop(self, grace: float = 30) -> int:
        """Ask it to end, and kill it if it has not after `grace` seconds."""
        self.signal(self.stop_with)
        try:
            return self.wait(grace)
        except subprocess.TimeoutExpired:
            self.kill()
            return self.process.returncode
