"""Pauses: one, a session's, and all that are open."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias
from uuid import UUID

from django.db.models import Q, QuerySet

from controlplane.contract.duties import Standing
from controlplane.contract.errors import NotFound
from controlplane.contract.values import clean
from controlplane.contract.values.cuts import ON_ITS_PAGE
from controlplane.contract.words import Reason, Role
from sessions.actors import Actor
from sessions.lifecycle import duties
from sessions.lifecycle.pauses import edition
from sessions.lifecycle.transitions import as_uuid
from sessions.models import Pause
from sessions.privacy.columns import LARGE, filled, size_of, stored, unless_large
from sessions.privacy.pauses import Call, call_of, sentence_of
from sessions.privacy.reader import Reader
from sessions.queries.listing import Listing, chosen
from sessions.queries.scope import about_visible, in_visible
from sessions.queries.session_lists import Wanted, matching
from sessions.queries.sessions import PAYLOADS, ShownSession, readers_of
from sessions.text.calls import Sentence

PauseRow: TypeAlias = Pause
_MAY_BE_LARGE = ("message", "arguments", "details", "value")
_ABOUT_THE_CALL = ("because", "promise", "preview")


@dataclass(frozen=True)
class ShownPause:
    """What may hold a secret is read here, masked. `row` is for the rest."""

    row: Pause
    reader: Reader
    whole: bool = True  # False for one whose team decides it, and who may see nothing else of its session

    def previewed(self, room: int = ON_ITS_PAGE) -> "ShownPause":
        """With large values cut short."""
        return replace(self, reader=self.reader.previewing(room))

    @property
    def in_full(self) -> "ShownPause":
        return replace(self, reader=self.reader.in_full)

    @property
    def session(self) -> ShownSession:
        return ShownSession(self.row.session, self.reader)

    @property
    def message(self) -> str:
        return self.reader.text(stored(self.row, "message") or "")

    @property
    def note(self) -> str:
        return self.reader.text(self.row.note)

    @property
    def arguments(self) -> Any:
        return self.reader.column(self.row, "arguments", place=f"{self.row.id}/arguments")

    @cached_property
    def details(self) -> Any:
        details = self.reader.mask(self._details)
        return details if self.whole else {k: v for k, v in (details or {}).items() if k in _ABOUT_THE_CALL}

    @property
    def value(self) -> Any:
        return self.reader.column(self.row, "value")

    @cached_property
    def call(self) -> Any:
        """The arguments as they would be sent."""
        return self.reader.mask(call_of(self.row, self.reader).sent)

    @property
    def sentence(self) -> Sentence:
        return sentence_of(self.row, self.reader)

    @property
    def large(self) -> bool:
        return size_of(self.row, "arguments") + size_of(self.row, "value") > LARGE

    @property
    def first_time(self) -> bool:
        """Of a possible repeat: this very call is known not to have happened."""
        return self.row.reason == Reason.REPEAT and self._detail("happened") is False

    @property
    def useful_choices(self) -> list[str]:
        """Without a look-up, `check_again` is accepted but can only ask the same again."""
        idle = "check_again" if self._detail("look_up") is False else None
        return [choice for choice in self.row.choices if choice != idle]

    @property
    def edition(self) -> str:
        return edition(Pause(value=stored(self.row, "value")))

    @property
    def _details(self) -> Any:
        return self.reader.unmasked(self.row, "details", place=f"{self.row.id}/details")

    def _detail(self, name: str) -> Any:
        return (self._details or {}).get(name)


def call_to_edit(actor: Actor, pause: ShownPause) -> Call:
    """Unmasked, so that an edit keeps the values that its form hid. Never show it."""
    require_operator(actor, pause.row)
    return call_of(pause.row, pause.reader)


def require_operator(actor: Actor, pause: Pause) -> None:
    """In its session's team, or in one that decides it."""
    if not duties.is_called_on(actor, pause):
        actor.require(Role.OPERATOR, team=pause.session.team)


def standing_of(actor: Actor, pause: Pause) -> Standing | None:
    """None for one who can only look at it."""
    is_operator = actor.can(Role.OPERATOR, pause.session.team) or duties.is_called_on(actor, pause)
    return duties.standing(actor, pause) if is_operator else None


def lightly(rows: QuerySet[Pause]) -> QuerySet[Pause]:
    """Large values are fetched only when they are read. Pass the rows through `shown_pauses`."""
    rows = rows.select_related("session__owner", "session__workflow", "acknowledged_by")
    return unless_large(rows, *_MAY_BE_LARGE).defer(*(f"session__{name}" for name in PAYLOADS))


def pause_rows(actor: Actor) -> QuerySet[Pause]:
    """For other queries to build on. It has those that the actor's teams decide, in any session."""
    teams = duties.deciding_for(actor)
    return Pause.objects.filter(in_visible(actor) | (Q(teams__overlap=teams) if teams else Q()))


def shown_pauses(actor: Actor, rows: list[Pause]) -> list[ShownPause]:
    readers = readers_of([pause.session for pause in filled(rows)])
    return [ShownPause(pause, readers[pause.session_id], actor.sees(pause.session.team)) for pause in rows]


def show_pause(actor: Actor, pause_id: UUID | str) -> ShownPause:
    actor.require(Role.VIEWER)
    rows = lightly(pause_rows(actor))
    for pause in shown_pauses(actor, list(rows.filter(id=as_uuid(pause_id, "pause")))):
        return pause
    raise NotFound(f"There is no pause {pause_id}. Retention may have removed its session.")


def pauses_of(actor: Actor, session: ShownSession, *, by_step: bool = False) -> Listing[ShownPause]:
    """Its open ones, oldest first unless `by_step`."""
    rows = session.row.pauses.filter(about_visible(actor), closed_at=None)
    rows = rows.order_by("position") if by_step else rows.order_by("opened_at", "position")
    return Listing(
        unless_large(rows.select_related("acknowledged_by"), *_MAY_BE_LARGE),
        lambda found: [ShownPause(row, session.reader) for row in filled(found)],
    )


def list_pauses(
    actor: Actor, *, reason: Sequence[str] = (), workflow: str = "", owner: str = ""
) -> Listing[ShownPause]:
    """The open ones, oldest first."""
    actor.require(Role.VIEWER)
    wanted = Q(session__in=matching(actor, Wanted(workflow=workflow, owner=owner)))
    if teams := duties.deciding_for(actor):
        given = {"session__workflow": workflow, "session__owner__name__iexact": owner}
        wanted |= Q(teams__overlap=teams, **{name: clean(value) for name, value in given.items() if value})
    rows = Pause.objects.filter(wanted, closed_at=None)
    if reasons := chosen(Reason, reason):
        rows = rows.filter(reason__in=reasons)
    return Listing(lightly(rows).order_by("opened_at", "id"), partial(shown_pauses, actor))
