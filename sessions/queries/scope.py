"""What an actor may see. Every query starts here, so that a new rule on who sees what is written once."""

from uuid import UUID

from django.core.exceptions import EmptyResultSet
from django.db.models import Exists, OuterRef, Q, QuerySet

from controlplane.contract.errors import NotFound
from controlplane.contract.words import Role
from sessions.actors import Actor
from sessions.lifecycle.duties import deciding_for
from sessions.lifecycle.transitions import as_uuid
from sessions.models import Session, Workflow
from sessions.privacy.columns import filled, unless_large


def in_teams(actor: Actor, field: str = "team", role: Role = Role.VIEWER) -> Q:
    """For rows whose `field` holds a team's name or "": those where the actor has `role`."""
    return Q() if actor.teams is None else Q(**{f"{field}__in": actor.teams_with(role)})


def _may_see(actor: Actor, path: str = "") -> Q:
    own = Q() if actor.workflows is None else Q(**{f"{path}workflow__in": actor.workflows})
    return in_teams(actor, f"{path}team") & own


def visible_sessions(actor: Actor) -> QuerySet[Session]:
    """Those of the actor's teams and of none. An agent's token sees of these its own workflows'."""
    return Session.objects.filter(_may_see(actor))


def visible_workflows(actor: Actor) -> QuerySet[Workflow]:
    rows = Workflow.objects.filter(in_teams(actor))
    return rows if actor.workflows is None else rows.filter(name__in=actor.workflows)


def hidden_workflows(actor: Actor) -> QuerySet[Workflow, str]:
    """The names of other teams' workflows, to be left out where no row can be joined."""
    rows = Workflow.objects.none() if actor.teams is None else Workflow.objects.exclude(in_teams(actor))
    return rows.values_list("name", flat=True)


def in_visible(actor: Actor) -> Q:
    """`about_visible` as a join, which is quicker for a few rows whose `session` is a foreign key."""
    return _may_see(actor, "session__")


def sees_all(actor: Actor) -> bool:
    return actor.teams is None and actor.workflows is None


def visibility(actor: Actor) -> str:
    """The same for any two actors who see the same, so that they may share an answer."""
    try:
        seen = [rows(actor).query.sql_with_params() for rows in (visible_sessions, visible_workflows)]
        return repr([seen, deciding_for(actor)])
    except EmptyResultSet:
        return ""


def about_visible(actor: Actor, field: str = "session", *, or_else: Q | None = None) -> Q:
    """For rows whose `field` names a session. It is empty if the actor sees all, pruned sessions too."""
    if sees_all(actor):
        return Q()
    if or_else:  # Under an OR, `IN` would read all the visible sessions for the sake of a few rows.
        return Q(Exists(visible_sessions(actor).filter(id=OuterRef(field)))) | or_else
    return Q(**{f"{field}__in": visible_sessions(actor)})


def find_session(actor: Actor, session_id: UUID | str) -> Session:
    """With its owner and workflow."""
    identity = as_uuid(session_id, "session")
    rows = visible_sessions(actor).select_related("owner", "workflow")
    for session in filled(unless_large(rows, "input", "result").filter(id=identity)):
        return session
    # An agent is told that it is out of scope, if its token's owner may know of the session.
    if other := Session.objects.filter(in_teams(actor), id=identity).first():
        actor.require(Role.VIEWER, agent_of=other.workflow_id)
    raise NotFound(f"There is no session {session_id}. Retention may have removed it.")
