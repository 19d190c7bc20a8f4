"""Workers tell each other which sessions they keep warm, and pass a wake-up on to the one that does.

All of it is a hint. If a notice is lost, whoever has the wake-up claims the session and replays it.
"""

import logging
import threading
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from queue import Empty, SimpleQueue

import psycopg
from django.db import Error, connection

from controlplane.sdk.warm.sessions import WarmSessions

log = logging.getLogger(__name__)
_EVERYONE = "controlplane_warm"
_MOST_KNOWN = 10_000


class Neighbours:
    patience = 0.1  # seconds for an answer; about what the replay of a long session would take

    def __init__(
        self,
        warm: WarmSessions,
        slot: Callable[[], AbstractContextManager[bool]],
        drive: Callable[[str], None],
    ) -> None:
        """`slot` is the broker's, and `drive` acts on a wake-up here."""
        self._warm, self._slot, self._drive = warm, slot, drive
        self._address = f"{_EVERYONE}_{uuid.uuid4().hex}"  # the channel that only this process listens to
        self._keepers: dict[str, str] = {}  # others' addresses by session, oldest first
        self._answers: dict[str, SimpleQueue[bool]] = {}  # by offer
        self._lock = threading.Lock()

    def listen(self, direct: psycopg.Connection) -> None:
        """Notices are then heard whenever this connection runs a statement."""
        direct.add_notify_handler(self._heard)
        direct.execute(f"LISTEN {_EVERYONE}; LISTEN {self._address}")

    def announce(self, session: str) -> None:
        self._tell(_EVERYONE, "keeps", session)

    def pass_on(self, session: str) -> bool:
        """Whether another worker keeps the session warm, and has taken over its wake-up.

        An announcement is good for one offer. So if the other cannot claim it, a repeated wake-up stays here.
        """
        with self._lock:
            if not (keeper := self._keepers.pop(session, None)):
                return False
        offer = uuid.uuid4().hex
        answers = self._answers[offer] = SimpleQueue()
        try:
            return self._tell(keeper, "offers", session, offer) and answers.get(timeout=self.patience)
        except Empty:
            return False
        finally:
            del self._answers[offer]

    def _heard(self, notice: psycopg.Notify) -> None:
        """It must neither wait nor raise, since the heartbeat's thread calls it."""
        match notice.payload.split():
            case [sender, "keeps", session]:
                self._note(session, sender)
            case [sender, "offers", session, offer]:
                with suppress(RuntimeError):  # no thread is to be had
                    threading.Thread(target=self._answer, args=[sender, session, offer], daemon=True).start()
            case [_, "takes" | "declines" as answer, offer] if answers := self._answers.get(offer):
                answers.put(answer == "takes")

    def _note(self, session: str, keeper: str) -> None:
        with self._lock:
            self._keepers.pop(session, None)
            if keeper == self._address:
                return
            self._keepers[session] = keeper
            if len(self._keepers) > _MOST_KNOWN:
                del self._keepers[next(iter(self._keepers))]
        self._warm.drop(session)

    def _answer(self, sender: str, session: str, offer: str) -> None:
        with self._slot() as is_free:
            takes = is_free and session in self._warm
            if self._tell(sender, "takes" if takes else "declines", offer) and takes:
                self._drive(session)

    def _tell(self, channel: str, *words: str) -> bool:
        """By the way of our writes, so that a worker that could claim nothing promises nothing."""
        try:
            with connection.cursor() as cursor:
                cursor.execute(
                    "SELECT set_config('synchronous_commit', 'off', true), pg_notify(%s, %s)",
                    [channel, " ".join([self._address, *words])],
                )
        except Error as error:
            log.debug("Could not reach other workers: %s", error)
            return False
        finally:
            connection.close()
        return True
