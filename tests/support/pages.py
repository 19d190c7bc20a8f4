"""Reading the dashboard in this process, without a browser."""

import html
import re

from django.test import Client
from django.urls import URLResolver, get_resolver
from django.utils.html import strip_tags


def signed_in(user):
    client = Client()
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    return client


def text_of(response):
    return " ".join(html.unescape(strip_tags(response.text.replace("><", "> <"))).split())


def pages(patterns=None, prefix="/"):
    """The route of everything in the URL conf but the API's operations."""
    for entry in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(entry.pattern)
        if not isinstance(entry, URLResolver):
            yield re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", route)
        elif route != "/api/v1/":
            yield from pages(entry.url_patterns, route)


def address(route, **subjects):
    """A route with its gaps filled: each by its name, else by the segment before it, else with 1."""

    def fill(gap):
        return f"{gap[1]}/{subjects.get(gap[2], subjects.get(gap[1], 1))}"

    return re.sub(r"([\w-]*)/\{(\w+)\}", fill, route)
