from audit.models import Event
from sessions.actions.sign_in import issue_sign_in_code, set_password
from sessions.actions.users import add_user
from sessions.actors import SYSTEM


def test_sign_ins_are_recorded_and_a_mistyped_name_is_not(db, client):
    olga = add_user(SYSTEM, "olga", "operator")
    set_password(SYSTEM, olga, "a long pass phrase")
    for name, password in [("a long pass phrase", "x"), ("olga", "wrong"), ("olga", "a long pass phrase")]:
        client.post("/sign-in/", {"name": name, "password": password})
    client.post("/sign-out/")
    client.get(f"/sign-in/link/{issue_sign_in_code(SYSTEM, olga)}/")

    events = Event.objects.filter(action__startswith="user.sign").order_by("number")
    assert [(event.actor, event.action, event.facts) for event in events] == [
        ("system", "user.sign_in_refused", {"user": "olga"}),
        ("olga", "user.signed_in", {"by": "password"}),
        ("olga", "user.signed_out", {}),
        ("olga", "user.signed_in", {"by": "link"}),
    ]
