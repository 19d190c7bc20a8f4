"""Forget wrong passwords, sign-in links and browsers' sign-ins once they no longer count."""

from django.contrib.sessions.backends.db import SessionStore
from django.db.models.functions import Now

from sessions.actions.sign_in import WINDOW
from sessions.models import PasswordAttempt, SignInCode

EVERY = 300.0


def run() -> None:
    PasswordAttempt.objects.filter(at__lt=Now() - WINDOW).delete()
    SignInCode.objects.filter(expires_at__lt=Now()).delete()
    SessionStore.clear_expired()
