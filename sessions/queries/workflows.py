"""Workflows, their holds and their webhooks."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Count, QuerySet

from controlplane.contract.errors import NotFound, suggest
from controlplane.contract.values import clean
from controlplane.contract.words import UNFINISHED, Role
from sessions.actors import Actor
from sessions.encryption import unlocked
from sessions.models import Webhook, Workflow
from sessions.queries.counts import rarely
from sessions.queries.scope import visible_sessions, visible_workflows
from sessions.queries.shape import Shape


@dataclass(frozen=True)
class WebhookStatus:
    url: str
    error: str  # why the latest call failed


class WorkflowDetail(Shape):
    name: str
    description: str
    version: str
    input_schema: dict[str, Any]
    team: str | None
    """The team of its new sessions. Null if they are everybody's."""
    owner: str
    escalate_to: list[str]
    sla: float | None
    runbook: str
    done: str
    effects: list[dict[str, Any]]
    exclusive: str
    priority: int
    remote: bool
    held: bool
    registered_at: datetime


def workflow_detail(workflow: Workflow) -> WorkflowDetail:
    fields = {name: getattr(workflow, name) for name in WorkflowDetail.model_fields}
    return WorkflowDetail(**{**fields, "input_schema": workflow.schema, "team": workflow.team or None})


def workflows(actor: Actor) -> list[Workflow]:
    """By name."""
    actor.require(Role.VIEWER)
    return list(visible_workflows(actor).order_by("name"))


def workflow_names(actor: Actor) -> list[str]:
    actor.require(Role.VIEWER)
    return list(visible_workflows(actor).order_by("name").values_list("name", flat=True))


def find_workflow(actor: Actor, name: str) -> Workflow:
    actor.require(Role.VIEWER, agent_of=name)
    visible = visible_workflows(actor)
    if workflow := visible.filter(name=clean(name)).first():
        return workflow
    hint = suggest(name, visible.values_list("name", flat=True))
    raise NotFound(
        f"There is no workflow {name!r:.200}.{hint or ' None is registered: start a worker first.'}"
    )


def held(actor: Actor) -> list[Workflow]:
    """With who holds each, and why."""
    return rarely(_held, actor)


def _held(actor: Actor) -> QuerySet[Workflow]:
    actor.require(Role.VIEWER)
    return visible_workflows(actor).filter(held=True).only("held_by", "held_note").order_by("name")


def open_sessions(actor: Actor, name: str | None = None) -> dict[str, dict[str, int]]:
    """Counts by workflow and state, for one workflow or all."""
    actor.require(Role.VIEWER)
    rows = visible_sessions(actor).filter(state__in=UNFINISHED)
    rows = rows.filter(workflow=name) if name else rows
    counts: dict[str, dict[str, int]] = {}
    for workflow, state, count in (
        rows.values_list("workflow", "state").annotate(Count("id")).order_by("state")
    ):
        counts.setdefault(workflow, {})[state] = count
    return counts


def webhook(actor: Actor, name: str) -> WebhookStatus | None:
    actor.require(Role.ADMIN)
    found = Webhook.objects.filter(workflow=find_workflow(actor, name)).first()
    return WebhookStatus(unlocked(found.url), found.error) if found else None
