"""Alerts by email, through the server in CONTROLPLANE_SMTP_URL."""

import smtplib
import ssl
from email.message import EmailMessage
from email.utils import formatdate
from urllib.parse import SplitResult, unquote, urlsplit

from django.conf import settings

from sessions.alerts.webhook import TIMEOUT, Undelivered

_PORTS = {"smtp": 587, "smtps": 465, "smtp+plain": 25}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def send(to: str, key: str, subject: str, text: str) -> None:
    server = _server()
    sender = settings.EMAIL_FROM or f"controlplane@{urlsplit(settings.PUBLIC_URL).hostname}"
    message = EmailMessage()
    message["From"], message["To"] = sender, to
    # A mail reader would decode "=?...?=" in a subject, and show other text than was written.
    message["Subject"] = subject.replace("=?", "= ?")
    message["Date"], message["Message-ID"] = formatdate(), f"<{key}@controlplane>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(text, cte="quoted-printable")
    try:
        with _connect(server) as smtp:
            if server.scheme == "smtp" and server.hostname not in _LOOPBACK:
                smtp.starttls(context=ssl.create_default_context())
            if server.username:
                smtp.login(unquote(server.username), unquote(server.password or ""))
            smtp.send_message(message)
    except smtplib.SMTPAuthenticationError:
        raise Undelivered("The mail server refused the user and password in CONTROLPLANE_SMTP_URL.") from None
    except smtplib.SMTPRecipientsRefused:
        raise Undelivered("The mail server refused the address.") from None
    except smtplib.SMTPResponseException as error:
        raise Undelivered(f"The mail server answered with code {error.smtp_code}.") from None
    except OSError as error:
        raise Undelivered(f"The mail server could not be used: {error}") from None


def _server() -> SplitResult:
    if not settings.SMTP_URL:
        raise Undelivered("No mail server is set. Set CONTROLPLANE_SMTP_URL for web and worker processes.")
    try:
        server: SplitResult = urlsplit(settings.SMTP_URL)
        if server.scheme in _PORTS and server.hostname and server.port != 0:
            return server
    except ValueError:
        pass
    raise Undelivered("CONTROLPLANE_SMTP_URL must look like smtp://USER:PASSWORD@HOST:587.")


def _connect(server: SplitResult) -> smtplib.SMTP:
    host, port = server.hostname or "", server.port or _PORTS[server.scheme]
    if server.scheme == "smtps":
        return smtplib.SMTP_SSL(host, port, timeout=TIMEOUT, context=ssl.create_default_context())
    return smtplib.SMTP(host, port, timeout=TIMEOUT)
