"""A workflow's recovery sheet: what an installation is told of it."""

import inspect
from typing import Any

from controlplane.contract.values import jsonable
from controlplane.sdk.marking.definitions import Effect, Step, Workflow, definition_of
from controlplane.sdk.marking.reach import reachable
from controlplane.sdk.typed.annotations import schema_of


def describe(workflow: Workflow) -> dict[str, Any]:
    return {
        "name": workflow.name,
        "description": inspect.getdoc(workflow.function) or "",
        "version": workflow.version,
        "team": workflow.team,
        "owner": workflow.owner,
        "escalate_to": list(workflow.escalate_to),
        "sla": workflow.sla,
        "runbook": inspect.cleandoc(workflow.runbook),
        "done": inspect.cleandoc(workflow.done),
        "labels": list(workflow.labels),
        "sensitive": list(workflow.sensitive),
        "concurrency": workflow.concurrency,
        "exclusive": workflow.exclusive,
        "priority": workflow.priority,
        "schedule": workflow.schedule and workflow.schedule.describe(),
        "input_schema": workflow.signature.schema,
        "effects": [describe_effect(effect) for effect in workflow.effects()],
        "results": _results(workflow),
    }


def _results(workflow: Workflow) -> dict[str, dict[str, Any]]:
    named = map(definition_of, reachable(workflow.function, stop=definition_of))
    found: dict[str, dict[str, Any]] = {}
    for definition in (workflow, *(step for step in named if type(step) is Step)):
        schema = schema_of(definition.signature.returns)
        found[definition.name] = schema if found.get(definition.name, schema) == schema else {}  # namesakes
    return found


def describe_effect(effect: Effect) -> dict[str, Any]:
    return {
        "name": effect.name,
        "idempotent": effect.idempotent,
        "reconcile": _name(effect.reconcile),
        "approval": "sometimes" if callable(effect.approval) else "always" if effect.approval else None,
        "undo": _name(effect.undo),
        "promise": _name(effect.promise),
        "timeout": effect.timeout,
        "link": _name(effect.link),
        "waivable": effect.waivable,
        "starter_may_approve": effect.starter_may_approve,
        "approved_by": effect.approved_by,
        "parameters": jsonable(effect.signature.schema, cleaned=True),
        "ignored": sorted(effect.signature.ignored),
    }


def _name(option: Any) -> str | None:
    if option is None or isinstance(option, str):
        return option
    name = getattr(option, "__name__", "")
    return name if name.isidentifier() else "a function"  # a lambda's name says nothing
