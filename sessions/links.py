"""The dashboard's paths that alerts lead to."""

from urllib.parse import urlencode
from uuid import UUID


def session(session_id: UUID) -> str:
    return f"/sessions/{session_id}/"


def pause(pause_id: UUID) -> str:
    return f"/pauses/{pause_id}/"


def incident(incident_id: int) -> str:
    return f"/incidents/{incident_id}/"


def sessions(**filters: str) -> str:
    return f"/sessions/?{urlencode(filters)}"


def status(secret: str) -> str:
    return f"/status/{secret}/"
