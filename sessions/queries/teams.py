"""The teams that an actor is in or, for an admin, all."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from django.core.exceptions import ValidationError
from django.db import connection
from django.db.models import Count, QuerySet

from controlplane.contract.words import UNFINISHED, Role
from sessions.actors import Actor
from sessions.models import Incident, Member, Pause, Session, Team, Workflow
from sessions.oversight.teams import find_team
from sessions.queries.counts import rarely
from sessions.queries.scope import in_teams, visible_sessions, visible_workflows
from sessions.queries.shape import Shape

_KINDS: dict[str, tuple[QuerySet[Any], str]] = {
    "session": (Session.objects.all(), "team"),
    "pause": (Pause.objects.all(), "session__team"),
    "incident": (Incident.objects.all(), "team"),
    "workflow": (Workflow.objects.all(), "team"),
}


class MemberDetail(Shape):
    user: str
    role: Role
    """In this team. An admin of the installation is one in every team."""
    own_role: bool
    """The role follows the user's own."""
    active: bool


class TeamDetail(Shape):
    name: str
    on_duty: str | None
    members: list[MemberDetail]
    workflows: list[str]
    open_sessions: int


def teams(actor: Actor) -> list[TeamDetail]:
    """By name."""
    return _details(actor, Team.objects.filter(in_teams(actor, "name")))


def team_detail(actor: Actor, name: str) -> TeamDetail:
    return _details(actor, Team.objects.filter(pk=find_team(actor, name).pk))[0]


def team_names(actor: Actor) -> list[str]:
    actor.require(Role.VIEWER)
    return list(Team.objects.filter(in_teams(actor, "name")).order_by("name").values_list("name", flat=True))


def _details(actor: Actor, rows: QuerySet[Team]) -> list[TeamDetail]:
    actor.require(Role.VIEWER)
    workflows = defaultdict(list)
    for name, team in visible_workflows(actor).filter(team__in=rows).values_list("name", "team"):
        workflows[team].append(name)
    unfinished = visible_sessions(actor).filter(team__in=rows, state__in=UNFINISHED)
    counts = dict(unfinished.values_list("team").annotate(Count("id")))
    members = defaultdict(list)
    listed = Member.objects.filter(team__in=rows).order_by("user__name")
    for row in listed.values_list("team", "role", "user__name", "user__role", "user__is_active"):
        members[row[0]].append(_member(*row[1:]))
    return [
        TeamDetail(
            name=team.name,
            on_duty=team.on_duty.name if team.on_duty else None,
            members=members[team.name],
            workflows=sorted(workflows[team.name]),
            open_sessions=counts.get(team.name, 0),
        )
        for team in rows.select_related("on_duty").order_by("name")
    ]


def member_detail(member: Member) -> MemberDetail:
    return _member(member.role, member.user.name, member.user.role, member.user.is_active)


def _member(given: str | None, user: str, own: str, active: bool) -> MemberDetail:
    role = Role(own if own == Role.ADMIN else given or own)
    return MemberDetail(user=user, role=role, own_role=not given, active=active)


def owned_in(actor: Actor, team: str) -> dict[str, int]:
    """How many of the team's unfinished sessions each owner has."""
    unfinished = visible_sessions(actor).filter(team=team, state__in=UNFINISHED)
    return dict(unfinished.values_list("owner__name").annotate(Count("id")))


def unknown_teams(actor: Actor) -> dict[str, list[str]]:
    """The names that code gives and no team has, each with its workflows. Only admins see any."""
    found: dict[str, list[str]] = {}
    for workflow in rarely(_of_unknown_teams, actor):
        found.setdefault(workflow.team, []).append(workflow.name)
    return found


def _of_unknown_teams(actor: Actor) -> QuerySet[Workflow]:
    actor.require(Role.VIEWER)
    rows = visible_workflows(actor).exclude(team="").exclude(team__in=Team.objects.all())
    return rows.only("team").order_by("team", "name")


def unknown_deciders(actor: Actor) -> dict[str, list[str]]:
    """The names in `approved_by` that no team has, each with its effects. Only admins see any."""
    if not actor.can(Role.ADMIN):
        return {}
    known = set(team_names(actor))
    declared = visible_workflows(actor).values_list("effects", flat=True)
    named = {(one.get("approved_by") or "", one.get("name", "")) for effects in declared for one in effects}
    found: dict[str, list[str]] = {}
    for team, effect in sorted(named):
        if team and team not in known:
            found.setdefault(team, []).append(effect)
    return found


def in_use() -> bool:
    """Whether anything has a team. Until then, nothing is hidden from anybody."""
    with connection.cursor() as cursor:
        return bool(cursor.execute("SELECT WHERE teams_of(NULL) IS NOT NULL").rowcount)


def teams_among(sessions: tuple[str, ...]) -> set[str]:
    """For the server's own use, in choosing whom to tell of a change."""
    return set(Session.objects.filter(id__in=sessions).values_list("team", flat=True))


def team_of(actor: Actor, kind: str, name: object) -> str | None:
    """That of a session, a pause, an incident or a workflow. None if the actor sees no such thing."""
    rows, field = _KINDS[kind]
    with suppress(ValueError, ValidationError):  # it is no id
        found: str | None = rows.filter(in_teams(actor, field), pk=name).values_list(field, flat=True).first()
        return found
    return None
