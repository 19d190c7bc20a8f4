"""Users, their tokens, and how many sessions each owns."""

from datetime import datetime
from typing import TypeAlias

from django.db.models import Count

from controlplane.contract.words import UNFINISHED, Role
from sessions.actors import Actor
from sessions.lifecycle.members import able_in, on_duty
from sessions.models import Member, OidcIdentity, User, Workflow
from sessions.oversight import users
from sessions.queries.scope import in_teams, visible_sessions, visible_workflows
from sessions.queries.shape import Shape

Person: TypeAlias = User


class UserDetail(Shape):
    name: str
    role: Role
    email: str | None
    """Null unless the caller is an admin or this user."""
    active: bool


class TokenDetail(Shape):
    id: int
    label: str
    workflows: list[str] | None
    created_at: datetime
    expires_at: datetime | None
    used_at: datetime | None
    revoked_at: datetime | None
    on_behalf: bool


def find_person(actor: Actor, name: str, *, disabled_too: bool = False) -> Person:
    actor.require(Role.VIEWER)
    return users.find_any_user(name) if disabled_too else users.find_user(name)


def everybody(actor: Actor) -> list[Person]:
    """By name, the disabled ones too. `addressed` is how many addresses each has for alerts."""
    actor.require(Role.VIEWER)
    return list(User.objects.annotate(addressed=Count("addresses")).order_by("name"))


def everybodys_name(actor: Actor) -> list[str]:
    actor.require(Role.VIEWER)
    return list(User.objects.order_by("name").values_list("name", flat=True))


def user_detail(actor: Actor, user: Person) -> UserDetail:
    email = user.email if actor.can(Role.ADMIN) or actor.user == user else None
    return UserDetail(name=user.name, role=Role(user.role), email=email, active=user.is_active)


def possible_owners(actor: Actor, team: str | None = None) -> list[str]:
    """For this team's sessions or, if none is given, for some that the actor sees."""
    actor.require(Role.VIEWER, team=team or "")
    able = able_in(team or "")
    if team is None:
        raised = Member.objects.filter(in_teams(actor), role__in=(Role.OPERATOR, Role.ADMIN))
        able |= User.objects.filter(is_active=True, id__in=raised.values("user"))
    return list(able.order_by("name").values_list("name", flat=True))


def default_owner(actor: Actor, workflow: Workflow) -> str:
    """Who is meant to own a session that the actor starts without naming anyone."""
    duty = on_duty(workflow.team)
    return workflow.owner or (duty.name if duty else actor.name)


def owned(actor: Actor) -> dict[str, int]:
    """How many unfinished sessions each owner has."""
    actor.require(Role.VIEWER)
    unfinished = visible_sessions(actor).filter(state__in=UNFINISHED)
    return dict(unfinished.values_list("owner__name").annotate(Count("id")))


def where_named(actor: Actor, user: Person) -> str:
    """A warning of the workflows that count on this user; nothing if none does."""
    actor.require(Role.VIEWER)
    rows = visible_workflows(actor).order_by("name").values_list("name", "owner", "escalate_to")
    folded, places = user.name.lower(), []
    if owns := [name for name, owner, _ in rows if owner.lower() == folded]:
        places.append(f"as the owner of {', '.join(owns)}")
    if backs := [name for name, _, path in rows if folded in map(str.lower, path)]:
        places.append(f"on the escalation path of {', '.join(backs)}")
    if not places:
        return ""
    return (
        f"{user.name} is named {', and '.join(places)}. Name someone else in the workflow's code: "
        "a successor gets neither its new sessions nor its escalations."
    )


def tokens_of(actor: Actor, user: Person) -> list[TokenDetail]:
    """Oldest first, the revoked ones too."""
    actor.require_self_or_admin(user)
    return [TokenDetail(**row) for row in user.tokens.order_by("id").values(*TokenDetail.model_fields)]


def is_connected(actor: Actor, user: User, issuer: str) -> bool:
    """Whether an account at that identity provider signs in as this user."""
    actor.require_self_or_admin(user)
    return OidcIdentity.objects.filter(user=user, issuer=issuer).exists()
