"""Users, their tokens and their one-time sign-in links."""

import re
import secrets
from datetime import timedelta

from django.db import IntegrityError, connection, transaction
from django.utils import timezone

from sessions.actors import ENGINE, SYSTEM, Actor
from sessions.errors import Conflict, Forbidden, Invalid, NotFound, suggest
from sessions.models import SignInCode, Token, User
from sessions.trail.recording import record
from sessions.validation import email_address, identifier, note_text
from sessions.values import clean, digest
from sessions.words import Role

_NAME = re.compile(r"\w[\w.@+-]{0,149}")
SIGN_IN_CODE_LIFE = timedelta(hours=24)
# Every request asks this, and through the ORM it took half of a small request's time.
_BEARER = """
    SELECT t.id, t.workflows, t.used_at > now() - interval '1 minute', u.id, u.name, u.role, u.is_active
    FROM agent_sessions_token t JOIN agent_sessions_user u ON u.id = t.user_id
    WHERE t.digest = %s AND t.revoked_at IS NULL AND u.is_active
      AND (t.expires_at IS NULL OR t.expires_at > statement_timestamp())
"""
_BEARERS_FIELDS = ["id", "name", "role", "is_active"]


def find_user(name: str) -> User:
    """An active user, by name in any letter case."""
    user = User.objects.filter(name__iexact=clean(name).strip()).first()
    if user is None:
        known = User.objects.filter(is_active=True).values_list("name", flat=True)
        raise NotFound(f"There is no user {name!r:.160}.{suggest(name, known)}")
    if not user.is_active:
        raise Conflict(f"The user {user.name} is disabled.")
    return user


def parse_role(role: str) -> Role:
    try:
        return Role(role.strip().lower())
    except ValueError:
        raise Invalid(f"There is no role {role!r:.60}.{suggest(role, Role)}") from None


@transaction.atomic
def add_user(actor: Actor, name: str, role: str, *, email: str = "") -> User:
    actor.require(Role.ADMIN)
    name = name.strip()
    if not _NAME.fullmatch(name) or name.lower() in (ENGINE.name, SYSTEM.name):
        raise Invalid(
            f"{name!r:.160} cannot be a user's name: use up to 150 letters, digits and . @ + - _, "
            "and neither 'engine' nor 'system'."
        )
    user = User(name=name, role=parse_role(role), email=email_address(email))
    user.set_unusable_password()
    try:
        user.save()
    except IntegrityError:
        raise Conflict(f"There is already a user {name}.") from None
    record(actor, "user.added", user=name, role=user.role)
    return user


def ensure_admin() -> User:
    """The oldest active admin, who is made if there is none. This is also the fallback owner."""
    admins = User.objects.filter(role=Role.ADMIN, is_active=True).order_by("id")
    try:
        return admins.first() or add_user(SYSTEM, "admin", Role.ADMIN)
    except Conflict:
        if admin := admins.first():  # another process made it just now
            return admin
        raise


def _require_self_or_admin(actor: Actor, user: User) -> None:
    actor.require(Role.VIEWER if actor.user == user else Role.ADMIN)


@transaction.atomic
def issue_token(
    actor: Actor,
    user: User,
    *,
    label: str = "",
    life: timedelta | None = None,
    workflows: list[str] | None = None,
) -> str:
    """A new bearer token, shown this once. With `workflows` it is an agent's token for those alone."""
    _require_self_or_admin(actor, user)
    scope = None if workflows is None else [identifier(name, "workflow's name") for name in workflows]
    secret = f"cp_{secrets.token_urlsafe(32)}"
    if life is not None and life <= timedelta():
        raise Invalid("A token must last for some time. Leave its life out for one that never expires.")
    expires = timezone.now() + life if life else None
    token = Token.objects.create(
        user=user, digest=digest(secret), label=note_text(label), workflows=scope, expires_at=expires
    )
    record(actor, "token.issued", user=user.name, token=token.id, workflows=scope, expires=expires)
    return secret


@transaction.atomic
def revoke_token(actor: Actor, token_id: int) -> None:
    token = Token.objects.filter(id=token_id).select_related("user").first()
    if token is None:
        raise NotFound(f"There is no token {token_id}.")
    _require_self_or_admin(actor, token.user)
    if Token.objects.filter(id=token_id, revoked_at=None).update(revoked_at=timezone.now()):
        record(actor, "token.revoked", user=token.user.name, token=token.id)


def authenticate(secret: str) -> Actor | None:
    """The actor behind a bearer token that is still good."""
    with connection.cursor() as cursor:
        found = cursor.execute(_BEARER, [digest(clean(secret))]).fetchone()
    if found is None:
        return None
    token, workflows, used_lately, *user = found
    if not used_lately:
        Token.objects.filter(id=token).update(used_at=timezone.now())
    return Actor.of(User.from_db(connection.alias, _BEARERS_FIELDS, user), workflows)


@transaction.atomic
def issue_sign_in_code(actor: Actor, user: User) -> str:
    _require_self_or_admin(actor, user)
    code = secrets.token_urlsafe(24)
    SignInCode.objects.create(digest=digest(code), user=user, expires_at=timezone.now() + SIGN_IN_CODE_LIFE)
    record(actor, "user.link_issued", user=user.name)
    return code


@transaction.atomic
def redeem_sign_in_code(code: str) -> User:
    good = SignInCode.objects.filter(expires_at__gt=timezone.now(), user__is_active=True)
    found = good.select_for_update(of=["self"]).filter(digest=digest(clean(code))).first()
    if found is None:
        raise Forbidden("This sign-in link has been used or has expired.")
    user = found.user
    found.delete()
    return user
