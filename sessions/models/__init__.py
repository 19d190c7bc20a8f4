from sessions.models.checkpoint import Blob, Checkpoint, LateResult
from sessions.models.interruption import Incident, Interruption, Outage
from sessions.models.pause import Pause
from sessions.models.people import SignInCode, Token, User
from sessions.models.session import Label, Session, Signal
from sessions.models.worker import Worker
from sessions.models.workflow import Workflow
from sessions.plugins import import_all

import_all(__name__)

__all__ = [
    "Blob",
    "Checkpoint",
    "Incident",
    "Interruption",
    "Label",
    "LateResult",
    "Outage",
    "Pause",
    "Session",
    "SignInCode",
    "Signal",
    "Token",
    "User",
    "Worker",
    "Workflow",
]
