from uuid import uuid4

from django.db.models.functions import Now

from sessions.actions.tokens import issue_token
from sessions.actions.users import add_user
from sessions.models import Address, Session, Worker
from sessions.sweeper.duties import stalls
from tests.ownership.team import backdate, told


def crowd(team, name):
    """One more of everything that the pages and the API list."""
    user = add_user(team.admin, f"user-{uuid4().hex}", "operator", email="user@example.com")
    sheet = {"description": name, "runbook": name, "done": name, "owner": name, "escalate_to": [name]}
    sheet |= {"labels": ["order"], "sensitive": ["card"]}
    team.workflow(name, **sheet, effects=[{"name": name, "promise": name}])
    for step in ("refund", name):
        team.pause(
            "error",
            team.session(name, {"order": name}, owner=user.name),
            message=name,
            step=step,
            fingerprint=step,
        )
    claim = {
        "worker": Worker.objects.create(name=name, workflows=[name]),
        "token": uuid4(),
        "lease_until": Now(),
    }
    Session.objects.filter(id=team.session().id).update(state="running", **claim)
    Address.objects.create(user=user, channel="email", target="user@example.com")
    issue_token(team.admin, team.lead.user, label=name)
    backdate(Session.objects.all(), "queued_at", "progress_at", hours=1), stalls.run(), told()
