from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from controlplane.dashboard.access import Request, requires
from controlplane.dashboard.frame import Tab
from controlplane.dashboard.subjects import find_session
from sessions.words import Role


@requires(Role.VIEWER)
def session(request: Request, session_id: UUID) -> HttpResponse:
    return render(request, "sessions/frame.html", {"session": find_session(session_id)})


urlpatterns = [
    path("sessions/", session, name="sessions"),
    path("sessions/<uuid:session_id>/", session, name="session"),
]
tabs = [Tab("Overview", "session", 0)]
