"""Adding and changing rules. Operators may tighten; every other change is an admin's."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.db import connection, transaction

from controlplane.contract.errors import Conflict, Forbidden, Invalid, NotFound, suggest
from controlplane.contract.rules.judge import Entry
from controlplane.contract.rules.rule import Condition, Rule, parse
from controlplane.contract.validation import note_text
from controlplane.contract.values import digest
from controlplane.contract.words import MASK, Role
from sessions import models
from sessions.actors import Actor
from sessions.privacy.masking import scrub_recent
from sessions.queries.rules import RuleDetail, find_rule
from sessions.queries.scope import hidden_workflows, in_teams, visible_sessions, visible_workflows
from sessions.rules import book, counting, sheets
from sessions.trail.recording import record

MOST_RULES = 1000
Given = Rule | Mapping[str, Any]


class NameTaken(Conflict):
    pass


@dataclass(frozen=True)
class Saved:
    """A version that `enforce` has yet to put in force."""

    stored: models.Rule
    entry: Entry
    change: str
    note: str
    keeps_totals: bool


# Several changes in one transaction gather here, and whoever makes them then calls `enforce`.
Batch = list[Saved] | None


@transaction.atomic
def add(actor: Actor, given: Given, *, note: str = "", batch: Batch = None) -> models.Rule:
    actor.require_somewhere(Role.OPERATOR)
    rule = _unmasked(parse(given), [])
    require_in(actor, to_put_in_force(rule), rule.team or "")
    _require_fit(actor, rule)
    take_turn()
    stored = models.Rule.objects.create(version=0, **_columns(rule))
    return _save(actor, stored, rule, "added", note, None, batch)


@transaction.atomic
def change(
    actor: Actor, id: int, given: Given, *, seen: int | None = None, note: str = "", batch: Batch = None
) -> models.Rule:
    """Replace a rule. `seen` is the version that the person looked at. A masked value stays as it is."""
    stored, before = _locked(actor, id, seen)
    rule = _unmasked(parse(given), before.when)
    if before.model_copy(update={"mode": "live"}) == rule:
        return make_live(actor, id, note=note, batch=batch)
    actor.require(Role.ADMIN, team=stored.team)
    if (rule.team or "") != stored.team:
        require_in(actor, Role.ADMIN, rule.team or "")
    if rule == before:
        return stored
    _require_fit(actor, rule)
    return _save(actor, stored, rule, "changed", note, before, batch)


@transaction.atomic
def make_live(
    actor: Actor, id: int, *, seen: int | None = None, note: str = "", batch: Batch = None
) -> models.Rule:
    stored, before = _locked(actor, id, seen)
    actor.require(to_put_in_force(before), team=stored.team)
    if before.live:
        return stored
    _require_fit(actor, before)
    return _save(actor, stored, before.model_copy(update={"mode": "live"}), "made_live", note, before, batch)


@transaction.atomic
def revert(actor: Actor, id: int, version: int, *, note: str = "") -> models.Rule:
    """Make an earlier version the latest. It brings back a removed rule."""
    stored, before = _locked(actor, id, removed_too=True)
    actor.require(Role.ADMIN, team=stored.team)
    if (earlier := stored.versions.filter(number=version).first()) is None:
        raise NotFound(f"The rule has no version {version}. Its latest is {stored.version}.")
    rule = parse(earlier.data)
    require_in(actor, Role.ADMIN, rule.team or "")
    if rule == before and not stored.removed:
        return stored
    _require_fit(actor, rule)
    return _save(actor, stored, rule, "reverted", note, None if stored.removed else before)


@transaction.atomic
def remove(actor: Actor, id: int, *, note: str = "", batch: Batch = None) -> models.Rule:
    """Its versions and verdicts stay. Approvals that it asked for stay open."""
    stored, before = _locked(actor, id, removed_too=True)
    actor.require(Role.ADMIN, team=stored.team)
    return stored if stored.removed else _save(actor, stored, before, "removed", note, before, batch)


def take_turn() -> None:
    """One transaction edits rules at a time. Effects do not wait for this lock."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext('controlplane.rule_edits'))")


def require_in(actor: Actor, role: Role, team: str) -> None:
    """As `actor.require`, for a team that someone has typed."""
    if team:
        known = {
            *models.Team.objects.filter(in_teams(actor, "name")).values_list("name", flat=True),
            *visible_workflows(actor).exclude(team="").values_list("team", flat=True),
        }
        if team not in known:
            raise Invalid(f"There is no team {team!r:.200}.{suggest(team, known)}")
    actor.require(role, team=team)


def to_put_in_force(rule: Rule | RuleDetail) -> Role:
    """`approved_by` shows calls to another team, and takes the decision from their own."""
    return Role.ADMIN if rule.then == "allow" or rule.approved_by else Role.OPERATOR


def _locked(
    actor: Actor, id: int, seen: int | None = None, *, removed_too: bool = False
) -> tuple[models.Rule, Rule]:
    actor.require_somewhere(Role.OPERATOR)
    take_turn()
    stored = find_rule(actor, id)
    if stored.removed and not removed_too:
        raise Conflict("The rule has been removed. Revert it to bring it back.")
    if seen is not None and seen != stored.version:
        by = stored.versions.get(number=stored.version).by
        raise Conflict(f"{by} has changed this rule meanwhile. Look at version {stored.version}.")
    return stored, parse(stored.data)


def _require_fit(actor: Actor, rule: Rule) -> None:
    if not rule.team and rule.workflow in set(hidden_workflows(actor)):
        raise Forbidden(f"A rule for the workflow {rule.workflow!r} needs a role in that workflow's team.")
    if rule.approved_by and not models.Team.objects.filter(name=rule.approved_by).exists():
        raise Invalid(f"There is no team {rule.approved_by!r} that could approve.")
    if errors := sheets.fit_of(rule, visible_workflows(actor)).errors:
        raise Invalid(" ".join(errors))


def _require_room(rule: Rule, id: int) -> None:
    """Approvers, models and files know a rule by its name."""
    others = models.Rule.objects.filter(removed=False).exclude(id=id)
    if others.filter(team=rule.team or "", data__name=rule.name).exists():
        raise NameTaken(f"Another rule is named “{rule.name}”. Choose another name, or change that rule.")
    if others.count() >= MOST_RULES:
        raise Conflict(f"There can be {MOST_RULES:,} rules. Remove one first.")


def _unmasked(rule: Rule, earlier: list[Condition]) -> Rule:
    def whole(one: Condition) -> Condition:
        if MASK not in (one.value if isinstance(one.value, list) else [one.value]):
            return one
        kept = [old for old in earlier if (old.field, old.op) == (one.field, one.op)]
        if len(kept) != 1:
            raise Invalid(f"The value for {one.field!r} is masked. Give it in full.")
        if one.value == MASK:
            return kept[0]
        return one.model_copy(update={"value": [*kept[0].value, *(v for v in one.value if v != MASK)]})

    return parse(rule.model_copy(update={"when": [whole(one) for one in rule.when]}))


def _columns(rule: Rule) -> dict[str, Any]:
    scope = {"effect": rule.effect, "workflow": rule.workflow or "", "team": rule.team or ""}
    return scope | {"live": rule.live, "data": rule.data()}


def _save(
    actor: Actor,
    stored: models.Rule,
    rule: Rule,
    change: str,
    note: str,
    before: Rule | None,
    batch: Batch = None,
) -> models.Rule:
    note, version = scrub_recent(note_text(note), visible_sessions(actor)), stored.version + 1
    if change != "removed":
        _require_room(rule, stored.id)
    models.Rule.objects.filter(id=stored.id).update(
        version=version, removed=change == "removed", **_columns(rule)
    )
    stored.refresh_from_db()
    entry = book.entry_of(stored)  # PostgreSQL respells numbers, and every process must be able to load it
    stored.versions.create(number=version, data=stored.data, change=change, by=actor.name)
    keeps_totals = not stored.removed and before is not None and counting.counts_alike(before, rule)
    saved = Saved(stored, entry, change, note, keeps_totals)
    if batch is None:
        enforce(actor, [saved])
    else:
        batch.append(saved)
    return stored


def enforce(actor: Actor, batch: list[Saved]) -> None:
    """In the transaction that saved them. From the book's lock until that ends, no effect begins."""
    if not batch:
        return
    anew = [saved for saved in batch if not saved.keeps_totals]
    limited = [saved.entry for saved in anew if not saved.stored.removed]
    recounts = [counting.Recount(entry, entry.rule.limit) for entry in limited if entry.rule.limit]
    book.lock()
    for saved in anew:
        counting.discard(saved.entry.id)
    for recount in recounts:
        recount.store()
    book.outdate()
    for saved in batch:
        _record(actor, saved)


def _record(actor: Actor, saved: Saved) -> None:
    stored, rule = saved.stored, saved.entry.rule
    # Its values may be a customer's, and so stay out of the chain.
    said = {"name": rule.name, "effect": rule.effect, "then": rule.then, "mode": rule.mode}
    content = digest(json.dumps(stored.data, sort_keys=True))
    scope = {"team": stored.team, "workflow": stored.workflow}  # they decide who may read the event
    which = {"rule": stored.id, "version": stored.version, "content": content}
    record(actor, f"rule.{saved.change}", **which, note=saved.note, **said, **scope)
