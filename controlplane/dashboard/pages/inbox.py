from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from controlplane.dashboard.access import Request, requires
from controlplane.dashboard.frame import Nav
from sessions.words import Role


@requires(Role.VIEWER)
def inbox(request: Request) -> HttpResponse:
    return render(request, "base.html")


urlpatterns = [path("", inbox, name="inbox"), path("pauses/<uuid:pause_id>/", inbox, name="pause")]
nav = [Nav("Inbox", "inbox", 10, "inbox")]
