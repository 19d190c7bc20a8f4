import uuid
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now, Upper

from controlplane.contract.flow import ITS_TURN
from controlplane.contract.words import ENDED, State
from sessions.models._fields import one_of
from sessions.models.people import User
from sessions.models.worker import Worker
from sessions.models.workflow import Workflow

_ENDED = [state.value for state in ENDED]


class Session(models.Model):
    """One run of a workflow.

    Each step updates this row. Those columns (`steps`, `progress_at`, `lease_until`) stay out of every
    index, so that PostgreSQL can update it in place.
    """

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workflow = models.ForeignKey(Workflow, models.PROTECT, related_name="sessions", db_index=False)
    key = models.TextField(null=True)
    state = models.TextField(default=State.QUEUED.value)
    owner = models.ForeignKey(User, models.PROTECT, related_name="sessions", db_index=False)
    team = models.TextField(default="", db_default="", help_text="The one that it started under, for good.")
    started_by = models.TextField()
    starters = ArrayField(
        models.TextField(), default=list, db_default=[], help_text="Who else counts as having started it."
    )
    input = models.TextField(help_text="Encoded keyword arguments.")
    result = models.TextField(null=True, help_text="Encoded.")
    error = models.TextField(default="")
    warning = models.TextField(default="")
    overrides = models.JSONField(default=dict, help_text="Set by operators for steps to read, as `model`.")
    drill = models.BooleanField(default=False)

    parent = models.ForeignKey("self", models.SET_NULL, null=True, related_name="children", db_index=False)
    origin = models.ForeignKey("self", models.SET_NULL, null=True, related_name="forks", db_index=False)
    root = models.UUIDField(help_text="Itself, or its first ancestor through parents and origins.")
    forked_from = models.IntegerField(null=True, help_text="The first step that the fork did not copy.")
    inherited = models.JSONField(default=list, help_text="`protocol.Inherited` entries of a fork.")

    # Restarts. These are no foreign keys, since retention removes a chain's sessions one by one.
    chain = models.UUIDField(null=True, help_text="The first session of its chain, once there is a second.")
    predecessor = models.UUIDField(null=True)
    successor = models.UUIDField(null=True)
    events_before = models.IntegerField(
        default=0, db_default=0, help_text="Its predecessors' events, which also order the chain."
    )

    created_at = models.DateTimeField(db_default=Now())
    start_at = models.DateTimeField(null=True, help_text="It does not begin before this.")
    queued_at = models.DateTimeField(db_default=Now())
    woken_at = models.DateTimeField(db_default=Now(), help_text="When its last wake-up was sent.")
    progress_at = models.DateTimeField(db_default=Now())
    ended_at = models.DateTimeField(null=True)
    erased_at = models.DateTimeField(null=True)
    steps = models.IntegerField(default=0)

    token = models.UUIDField(null=True)
    worker = models.ForeignKey(Worker, models.PROTECT, null=True, related_name="sessions", db_index=False)
    lease_until = models.DateTimeField(null=True)
    crashes = models.IntegerField(default=0, help_text="Workers lost since it last finished a step.")
    interrupted = models.BooleanField(default=False, help_text="An interruption has not yet been resumed.")

    wakeups = models.IntegerField(default=0, help_text="Counts signals, decisions and children's ends.")
    wake_at = models.DateTimeField(null=True)
    waiting_for = models.TextField(default="")
    held = models.BooleanField(default=False, help_text="Stopped by its workflow's switch.")
    pause_requested = models.BooleanField(default=False)
    cancel_requested = models.BooleanField(default=False)
    rollback = models.BooleanField(default=False, help_text="Its effects are being undone, or were.")
    partial_key = models.TextField(default="", help_text="The step whose partial output this is.")
    partial = models.TextField(default="")

    class Meta:
        constraints = [
            one_of("session", "state", State),
            models.UniqueConstraint(fields=["key", "workflow"], condition=~Q(key=None), name="session_key"),
            models.CheckConstraint(
                condition=Q(
                    state="running", token__isnull=False, worker__isnull=False, lease_until__isnull=False
                )
                | (~Q(state="running") & Q(token=None, worker=None, lease_until=None)),
                name="session_is_claimed_while_running",
            ),
            models.CheckConstraint(
                condition=Q(state__in=_ENDED, ended_at__isnull=False)
                | (~Q(state__in=_ENDED) & Q(ended_at=None)),
                name="session_is_dated_once_ended",
            ),
        ]
        indexes = [
            models.Index(fields=["created_at"], name="session_by_age"),
            models.Index(fields=["ended_at"], condition=~Q(ended_at=None), name="session_by_end"),
            models.Index(fields=["state", "created_at"], name="session_by_state"),
            models.Index(fields=["workflow", "created_at"], name="session_by_workflow"),
            models.Index(fields=["owner", "created_at"], name="session_by_owner"),
            models.Index(fields=["team", "created_at"], include=["id"], name="session_by_team"),
            models.Index(fields=["root"], name="session_by_root"),
            models.Index(
                fields=["workflow", "queued_at"], condition=Q(state="queued"), name="session_queued"
            ),
            models.Index(fields=["worker"], condition=~Q(worker=None), name="session_by_worker"),
            models.Index(fields=["wake_at"], condition=~Q(wake_at=None), name="session_timers"),
            models.Index(
                fields=["workflow", "wake_at"], condition=~Q(wake_at=None), name="session_timers_by_workflow"
            ),
            models.Index(fields=["workflow"], condition=Q(held=True), name="session_held"),
            models.Index(fields=["workflow"], condition=Q(waiting_for=ITS_TURN), name="session_in_line"),
            models.Index(fields=["parent"], condition=~Q(parent=None), name="session_by_parent"),
            models.Index(fields=["origin"], condition=~Q(origin=None), name="session_by_origin"),
            models.Index(fields=["root"], condition=~Q(origin=None), name="session_forks"),
            models.Index(fields=["chain", "events_before"], condition=~Q(chain=None), name="session_chains"),
        ]

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    @property
    def own_sensitive(self) -> set[str]:
        """What its workflow has marked at any time since it began. `Masker.of` adds its relatives' fields."""
        dropped = self.workflow.once_sensitive.items()
        since = {name for name, until in dropped if datetime.fromisoformat(until) >= self.created_at}
        return since | set(self.workflow.sensitive)

    @cached_property
    def labelled(self) -> dict[str, str]:
        """Its labels' values by their names. For a list, call `load_labels` first."""
        return labels_of([self.id])[self.id]


class Label(models.Model):
    """An argument by which people find a session: an order, a customer."""

    pk = models.CompositePrimaryKey("session", "name")
    session = models.ForeignKey(Session, models.CASCADE, related_name="labels", db_index=False)
    name = models.TextField()
    value = models.TextField()

    class Meta:
        indexes = [models.Index(Upper("value"), name="label_by_value")]


def labels_of(sessions: Iterable[uuid.UUID]) -> dict[uuid.UUID, dict[str, str]]:
    found: dict[uuid.UUID, dict[str, str]] = defaultdict(dict)
    rows = Label.objects.filter(session__in=sessions).values_list("session", "name", "value")
    for session, name, value in rows:
        found[session][name] = value
    return found


def load_labels(sessions: Iterable[Session]) -> list[Session]:
    """In one query. `prefetch_related` would also build one for each session, which takes far longer."""
    sessions = list(sessions)
    found = labels_of({session.id for session in sessions})
    for session in sessions:
        session.labelled = found[session.id]
    return sessions


class Signal(models.Model):
    session = models.ForeignKey(Session, models.CASCADE, related_name="signals", db_index=False)
    name = models.TextField()
    value = models.TextField(help_text="Encoded.")
    key = models.TextField(null=True)
    sent_by = models.TextField()
    sent_at = models.DateTimeField(db_default=Now())
    taken_by = models.IntegerField(null=True, help_text="The position of the step that took it.")
    chain = models.UUIDField(null=True, help_text="Set by a restart, so that its key holds for the chain.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "key"], name="signal_key")]
        indexes = [models.Index(fields=["chain", "key"], condition=~Q(chain=None), name="signal_chain_key")]
