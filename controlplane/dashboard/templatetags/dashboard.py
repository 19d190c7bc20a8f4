"""The tags and filters that every template has without loading them."""

import secrets
from datetime import UTC, datetime
from functools import cache, lru_cache
from html import escape
from typing import Any

from django import template
from django.templatetags.static import static
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from controlplane.contract.words import Role
from controlplane.dashboard import rendering, rule_words
from controlplane.dashboard.access import may
from controlplane.dashboard.frame import gathered
from sessions.measures.costs import dollars
from sessions.queries.sessions import SessionRow
from sessions.text.wording import brief, duration, visible, words

register = template.Library()
for _function in (rendering.show, rule_words.plainly, brief, words, duration, visible):
    register.filter(_function)
register.simple_tag(rendering.show, name="value")

_TONES = {
    "good": "completed done kept approved alive healthy fine",
    "busy": "running",
    "warn": "paused approval needs_approval question budget repeat stale drift unverified interrupted "
    "held draining needs_a_person",
    "bad": "failed in_doubt unknown error bad_output crash_loop raised rejected broken stalled lost "
    "failing no_worker wrong",
}
_TONE_OF = {word: tone for tone, listed in _TONES.items() for word in listed.split()}
_NAMES = {"unknown": "In doubt", "raised": "Failed", "operator": "Paused by hand"}


@register.filter
@lru_cache
def badge(word: str, tone: str = "") -> SafeString:
    """A state, status or reason as a word with a sign and a colour: good, busy, warn, bad or plain."""
    word = str(word)
    text = _NAMES.get(word) or words(word)
    return format_html('<span class="badge {}">{}</span>', tone or _TONE_OF.get(word, "plain"), text)


@register.filter
def tone(word: str) -> str:
    return _TONE_OF.get(str(word), "plain")


def _time(at: datetime | float | None, style: str) -> str:
    if not at:
        return ""
    return rendering.moment(at if isinstance(at, datetime) else datetime.fromtimestamp(at, UTC), style)


@register.filter
def when(at: datetime | float | None) -> str:
    return _time(at, "clock")


@register.filter
def ago(at: datetime | float | None) -> str:
    return _time(at, "relative")


@register.filter
def deadline(at: datetime | float | None) -> str:
    return _time(at, "deadline")


@register.filter
def short(identity: Any) -> str:
    return str(identity)[:8]


@register.filter
def capped(count: int, most: int = 999) -> str:
    return f"{most:,}+" if count > most else f"{count:,}"


@register.filter
def thousands(count: int) -> str:
    return f"{count:,}"


@register.filter
def price(cost: Any) -> str:
    """Of a `Cost`, or of a model step's facts."""
    facts = cost if isinstance(cost, dict) else vars(cost)
    return dollars(facts.get("usd"), facts.get("unpriced", 0))


@register.filter
def web_link(text: Any) -> str:
    """The text if it is a web address, and so safe as a link's target; else nothing."""
    text = str(text or "").strip()
    return text if text.lower().startswith(("http://", "https://")) and len(text.split()) == 1 else ""


@register.filter
def can(request: Any, role: str) -> bool:
    return hasattr(request, "actor") and may(request, Role(role))


@register.filter
def options(groups: list[tuple[Any, list[dict[str, Any]], int]]) -> SafeString:
    """Of a select. A template takes long over hundreds of people."""
    drawn = [
        f'<option value="{escape(str(one["value"]))}"{" selected" * one["selected"]}>'
        f"{escape(str(one['label']))}</option>"
        for _, group, _ in groups
        for one in group
    ]
    return mark_safe("\n".join(drawn))


@register.simple_tag
def once() -> SafeString:
    """For a form that makes something: see `sessions.actions.once`."""
    return format_html('<input type="hidden" name="once" value="{}" data-keep>', secrets.token_urlsafe())


@register.simple_tag
@cache
def icon(name: str) -> SafeString:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"></use></svg>', static("icons.svg"), name
    )


@register.simple_tag(takes_context=True)
def navigation(context: template.Context) -> dict[str, dict[str, Any]]:
    """The menu's links in order, by the names of their addresses."""
    request = context.get("request")
    links = {}
    for entry in gathered("nav"):
        if request and can(request, entry.role):
            url = reverse(entry.url_name)
            here = request.path.startswith(("/pauses/", "/inbox/") if url == "/" else url)
            count = entry.count(request.actor) if entry.count else 0
            here = here or request.path == url
            links[entry.url_name] = {"entry": entry, "url": url, "here": here, "count": count}
    return links


@register.simple_tag(takes_context=True)
def session_tabs(context: template.Context, session: SessionRow) -> list[tuple[str, str]]:
    tabs = [tab for tab in gathered("tabs") if tab.when(context["request"].actor, session)]
    return [(tab.label, reverse(tab.url_name, args=[session.id])) for tab in tabs]


@register.simple_tag(takes_context=True)
def slot(context: template.Context, name: str, subject: Any = None) -> SafeString:
    """The panels that other pages' modules put here."""
    assert context.template is not None
    drawn = []
    for panel in gathered("panels"):
        if panel.slot == name and (extra := panel.context(context["request"], subject)) is not None:
            with context.push(extra):
                drawn.append(context.template.engine.get_template(panel.template).render(context))
    return mark_safe("".join(drawn))


@register.filter
def lasted(session: SessionRow) -> str:
    return duration(session.ended_at - session.created_at if session.ended_at else None)
