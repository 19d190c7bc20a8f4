"""Actions on many sessions: in batches, past locked rows, and after a crash."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.db.models.functions import Now
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

import controlplane as cp
from audit.models import Event
from controlplane.contract.errors import Conflict
from controlplane.contract.protocol import Claim
from controlplane.sdk.engine import drive
from controlplane.sdk.host import Host
from controlplane.sdk.marking.definitions import workflow_of
from sessions import journal
from sessions.actions import bulk, teams
from sessions.actions.control import cancel
from sessions.actions.fork import fork
from sessions.actions.ownership import hand_over
from sessions.actions.rollback import preview_rollback, rollback
from sessions.actions.signal import signal
from sessions.actions.users import disable_user
from sessions.actors import SYSTEM, Actor
from sessions.lifecycle import jobs, transitions
from sessions.models import Alert, Job, JobItem, Pause, Session, Worker
from sessions.queries.jobs import own_jobs
from sessions.queries.session_lists import Wanted
from sessions.sweeper.duties import escalations, expiry, holds
from sessions.sweeper.duties import jobs as left_jobs
from tests.ownership.team import Team, backdate, events
from tests.sessions.test_cancel import apart, await_blocked
from tests.support.sweeping import sweep
from tests.support.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)
WORLD = []


@cp.effect(undo=lambda what: WORLD.append(f"undo {what}"))
def book(what: str) -> str:
    WORLD.append(what)
    return what


@cp.workflow
def leg(name: str, below: int = 0, again: bool = False) -> None:
    book(f"{name} first")
    for n in range(below):
        cp.spawn(leg, f"{name}.{n}")
    cp.wait_for("go")
    if again:
        cp.restart(name=f"{name} again")
    book(f"{name} second")


@cp.workflow
def trip(legs: int, below: int = 0, again: bool = False) -> None:
    for n in range(legs):
        cp.spawn(leg, str(n), below, again)
    cp.wait_for("go")


@cp.workflow
def relay(again: bool) -> None:
    first, _, _ = [cp.spawn(leg, str(n), again=again) for n in range(3)]
    first.result()


@pytest.fixture
def team(monkeypatch):
    monkeypatch.setattr(jobs, "BATCH", 3)
    WORLD.clear()
    team = Team()
    team.workflow("trip")
    team.workflow("leg")
    team.workflow("relay")
    return team


def work(**which):
    sql = journal.SqlJournal(Worker.objects.create(name="worker").id, patient=False)
    while queued := Session.objects.filter(state="queued", **which).exclude(workflow="refund_ticket").first():
        drive(sql, Claim(str(queued.id), str(uuid.uuid4())), Host([*map(workflow_of, (leg, trip, relay))]))


def on_its_way(team, **input):
    session = team.session("trip", input)
    work()
    return session


def states(**which):
    return set(Session.objects.filter(**which).values_list("state", flat=True))


class Died(BaseException):
    pass


def die(job):
    raise Died


@contextmanager
def dying_after_a_batch():
    with pytest.raises(Died), jobs.watched(die):
        yield


def take_up():
    backdate(Job.objects.all(), "due_at")
    while Job.objects.filter(ended_at=None).exists():
        sweep(left_jobs)


def statements(action, *arguments, **options):
    with CaptureQueriesContext(connection) as captured:
        action(*arguments, **options)
    return len(captured)


def test_a_bulk_action_takes_as_many_statements_for_many_as_for_two_and_audits_each(team, monkeypatch):
    monkeypatch.setattr(jobs, "BATCH", 250)
    few, many = ([team.pause("error").session_id for _ in range(count)] for count in (2, 12))
    for action in ("retry", "pause", "resume", "reassign", "cancel"):
        terms = {"owner": "night" * (action == "reassign"), "note": f"Why I {action}"}
        counts = [statements(bulk.apply, team.lead, action, ids, **terms) for ids in (few, many)]
        assert counts[1] <= counts[0], action
    for id in many:
        noted = [(e.action, e.facts["note"]) for e in Event.objects.filter(chain=id) if "note" in e.facts]
        assert sorted(noted) == [
            ("pause.decided", "Why I resume"),
            ("pause.decided", "Why I retry"),
            ("session.cancel_requested", "Why I cancel"),
            ("session.pause_requested", "Why I pause"),
            ("session.reassigned", "Why I reassign"),
        ]
        decided = {event.facts["pause"] for event in events(Session(id=id), "pause.decided")}
        assert decided == {str(pause.id) for pause in Pause.objects.filter(session=id)}
        assert not journal.load(id).damage
    assert Pause.objects.filter(reason="operator", due_at__gt=Now() + timedelta(seconds=800)).count() == 14
    assert states() == {"cancelled"}
    assert not Job.objects.exists()
    assert not JobItem.objects.exists()


@pytest.mark.parametrize(
    "action", [cancel, rollback, lambda actor, id: preview_rollback(actor, Session.objects.get(id=id))]
)
def test_more_children_take_no_more_statements(team, monkeypatch, action):
    monkeypatch.setattr(jobs, "BATCH", 250)
    few, many = (on_its_way(team, legs=legs) for legs in (2, 8))
    assert statements(action, SYSTEM, many.id) == statements(action, SYSTEM, few.id)


def test_a_hand_over_holds_no_other_session_while_it_waits_for_one(team):
    ids = [team.session().id for _ in range(8)]
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        transitions.lock(ids[1])
        handing = pool.submit(apart, hand_over, "lead", "night")
        await_blocked(1)
        free = Session.objects.select_for_update(skip_locked=True).filter(owner__name="night")
        assert {session.id for session in free} == set(ids) - {ids[1]}
    assert handing.result() == 8
    assert Alert.objects.get().title == "You now own lead's 8 open sessions"


def test_a_cancel_holds_no_child_while_it_waits_for_their_parent(team):
    """Or it would deadlock with the parent's worker, which locks a child to roll it back."""
    parent = team.session("trip", {"legs": 2})
    work()
    children = list(parent.children.values_list("id", flat=True))
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        transitions.lock(parent.id)
        cancelling = pool.submit(apart, bulk.apply, "cancel", children)
        await_blocked(1)
        assert transitions.lock_free_among(children).keys() == set(children)
    assert cancelling.result().changed == 2


def test_the_sweeper_finishes_a_hand_over_whose_asker_died(team):
    parents = [team.session("trip", {"legs": 1}) for _ in range(5)]
    with dying_after_a_batch():
        hand_over(team.lead, "lead", "night", note="Quiet so far")
    [progress] = own_jobs(team.lead)
    assert (progress.done, progress.left, progress.ended, own_jobs(team.night)) == (3, 2, False, [])
    work()  # two spawn under their old owner
    take_up()
    assert set(Session.objects.values_list("owner__name", flat=True)) == {"night"}
    assert [[e.actor for e in events(one, "session.reassigned")] for one in parents] == [["lead"]] * 5
    assert Alert.objects.get().title == "You now own lead's 7 open sessions"
    assert (own_jobs(team.lead)[0].ended, Job.objects.get().note) == (True, "")
    backdate(Job.objects.all(), "ended_at", hours=1)
    sweep(left_jobs)
    assert (own_jobs(team.lead), JobItem.objects.count()) == ([], 0)


@pytest.mark.parametrize("pruned", [1, 4])
def test_the_sweeper_finishes_a_job_whose_sessions_were_pruned_meanwhile(team, pruned):
    sessions = [team.session() for _ in range(5)]
    bulk.apply_to_matching(team.lead, "cancel", Wanted(), as_of=timezone.now(), seconds=0)
    for session in sessions[:pruned]:
        session.delete()
    sweep(left_jobs)
    [progress] = own_jobs(team.lead)
    assert (progress.ended, progress.unchanged) == (True, {"The session no longer exists.": pruned})
    assert states() == {"cancelled"}


def test_a_hand_over_gives_nothing_to_one_who_was_disabled_meanwhile(team):
    for _ in range(8):
        team.session()
    with dying_after_a_batch():
        hand_over(team.lead, "lead", "night")
    disable_user(team.admin, "night", successor="manager")
    take_up()
    assert set(Session.objects.values_list("owner__name", flat=True)) == {"manager", "admin"}


def test_disabling_an_owner_moves_more_than_a_batch(team):
    for _ in range(8):
        team.session()
    disable_user(team.admin, "lead", successor="night")
    assert Session.objects.filter(owner__name="night").count() == 8


def test_an_interrupted_cancel_reaches_children_that_restarted_or_spawned_meanwhile(team):
    root = on_its_way(team, legs=5, again=True)
    with dying_after_a_batch():
        cancel(team.lead, root.id)
    for action in (rollback, lambda actor, id: fork(actor, id, 1)):
        with pytest.raises(Conflict, match="still being cancelled"):
            action(team.lead, root.id)
    for child in root.children.filter(ended_at=None):
        signal(SYSTEM, child.id, "go")
    work()
    assert states(predecessor__isnull=False) == {"waiting"}
    take_up()
    assert states(successor=None) == {"cancelled"}


def test_a_second_cancel_answers_only_when_no_descendant_can_go_on(team):
    root = on_its_way(team, legs=4, below=1)
    with dying_after_a_batch():
        cancel(team.lead, root.id)
    cancel(team.night, root.id)
    assert states() == {"cancelled"}
    take_up()
    assert Event.objects.filter(action="session.cancelled").count() == 9


def test_after_a_rollback_has_answered_no_descendant_begins_an_effect(team):
    root = on_its_way(team, legs=2, below=2)
    for waiting in Session.objects.filter(workflow="leg"):
        signal(SYSTEM, waiting.id, "go")
    before = list(WORLD)
    rollback(team.lead, root.id)
    work(workflow="leg")
    assert before == WORLD
    work()
    undone = [f"undo {name} first" for name in ("1.1", "1.0", "1", "0.1", "0.0", "0")]
    assert WORLD[len(before) :] == undone
    assert set(Session.objects.values_list("state", "rollback")) == {("cancelled", True)}


def test_a_shared_child_stops_only_with_the_rollback_of_the_last_fork_that_needs_it(team):
    origin = on_its_way(team, legs=1)
    forks = [fork(team.lead, origin.id, 2) for _ in range(2)]
    work()
    for session in (origin, forks[0]):
        rollback(team.lead, session.id)
        work()
        assert states(workflow="leg") == {"waiting"}
    rollback(team.lead, forks[1].id)
    assert states(workflow="leg") == {"cancelled"}
    work()
    assert WORLD == ["0 first", "undo 0 first"]


def test_a_bulk_action_follows_a_restart(team):
    first = team.session("leg", {"name": "a", "again": True})
    signal(SYSTEM, first.id, "go")
    work()
    for action, state in (("pause", "paused"), ("resume", "queued"), ("cancel", "cancelled")):
        assert bulk.apply(team.lead, action, [first.id]).done == [str(first.id)]
        assert states(predecessor=first.id) == {state}


@pytest.mark.parametrize("again", [False, True])
def test_a_parent_that_waits_for_one_child_is_not_woken_by_the_others(team, again):
    parent = team.session("relay", {"again": again})
    work()
    for child in parent.children.order_by("-created_at"):
        assert states(id=parent.id) == {"waiting"}
        for _ in range(1 + again):
            signal(SYSTEM, child.id, "go")
            work(workflow="leg")
    work()
    assert states() == {"completed"}
    assert len(events(parent, "session.claimed")) == 2
    assert not any(journal.load(child.id).damage for child in parent.children.all())


def test_the_sweeper_passes_over_a_locked_session(team):
    def due():
        pause = team.pause()
        Pause.objects.filter(id=pause.id).update(expires_at=Now())
        Session.objects.filter(id=pause.session_id).update(held=True)
        return pause

    def sweep_apart():
        for duty in (escalations, holds, expiry):
            sweep(duty)
        connection.close()

    locked, free = due(), due()
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        transitions.lock(locked.session_id)
        pool.submit(sweep_apart).result(timeout=30)
    for pause, expected in ((locked, ("", [], True)), (free, ("expired", ["lead"], False))):
        assert Pause.objects.values_list("choice", "told", "session__held").get(id=pause.id) == expected


def test_acting_on_all_that_match_keeps_to_the_filter_the_moment_and_the_askers_teams(team):
    ours = [team.session() for _ in range(4)]
    for name, role in (("hidden", None), ("watched", "viewer")):
        teams.add_team(SYSTEM, name)
        if role:
            teams.set_member(SYSTEM, name, "night", role)
        Session.objects.filter(id=team.session().id).update(team=name)
    team.session(owner="admin")
    night, as_of = Actor.of(team.night.user), timezone.now()
    team.session()
    progress = bulk.apply_to_matching(night, "pause", Wanted(owner="lead"), as_of=as_of, seconds=0)
    assert (progress.ended, progress.left) == (False, 4)
    sweep(left_jobs)
    take_up()
    assert set(Session.objects.filter(state="paused")) == set(ours)
    [progress] = own_jobs(night)
    refusal = "This needs the operator role in the team watched, and night has the viewer role."
    assert (progress.changed, progress.unchanged) == (4, {refusal: 1})


def test_the_dashboard_acts_on_all_that_match_past_the_limit_of_ticks(team, client, monkeypatch):
    monkeypatch.setattr(bulk, "MOST", 2)
    for owner in ["lead"] * 5 + ["admin"]:
        team.session(owner=owner)
    client.force_login(team.lead.user)
    assert 'href="/sessions/all/?owner=lead"' in client.get("/sessions/?owner=lead&page=1").text
    page = client.get("/sessions/all/?owner=lead").text
    assert "Pause 5" in page and "already ended" not in page
    team.end(team.session(owner="night"))
    assert "1 of them has already ended" in " ".join(client.get("/sessions/all/?owner=night").text.split())
    assert "Pause 0" not in client.get("/sessions/all/?q=nothing").text
    team.session()
    sent = {"action": "pause", "as_of": re.search(r'name="as_of" value="([^"]+)"', page)[1]}
    assert client.post("/sessions/all/?owner=lead", sent | {"action": "reassign"}).status_code == 422
    assert "Paused 5 sessions." in client.post("/sessions/all/?owner=lead", sent, follow=True).text
    assert Session.objects.filter(state="paused").count() == 5
    assert client.post("/sessions/all/?since=soon", sent | {"action": "cancel"}).status_code == 302
    assert "cancelled" not in states()
    with dying_after_a_batch():
        hand_over(team.lead, "lead", "night")
    assert "Handing over: 3 done, 3 to go." in client.get("/sessions/").text


@pytest.mark.long
def test_a_web_process_finishes_the_cancel_of_a_command_that_was_killed(team, installation):
    root = on_its_way(team, legs=3, below=1)
    with transaction.atomic():
        transitions.lock(root.children.first().id)
        command = installation.start("cancel", root.id, "--as", "lead", "--note", "Called off")
        await_blocked(1)
        command.kill()
    assert states() == {"cancelled", "waiting"}
    installation.web()
    wait_until(lambda: states() == {"cancelled"}, "the rest to be cancelled")
    asked = Event.objects.filter(action="session.cancel_requested")
    assert [(event.actor, event.facts["note"]) for event in asked] == [("lead", "Called off")] * 7
