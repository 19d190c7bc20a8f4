"""Where alerts go, and whether they arrived. No address is given out with its credentials."""

from datetime import datetime

from django.db.models import Q, QuerySet

from controlplane.contract.words import Channel, Role
from sessions.actors import Actor
from sessions.alerts import channels
from sessions.models import Address, Delivery, User
from sessions.queries import counts
from sessions.queries.listing import Listing
from sessions.queries.scope import about_visible
from sessions.queries.shape import Shape


class AddressDetail(Shape):
    id: int
    user: str | None
    """Null for a shared address, which gets everybody's alerts about the sessions of `team`."""
    team: str | None
    channel: Channel
    label: str
    """The address without the credentials that it may hold."""


def address_detail(address: Address) -> AddressDetail:
    return AddressDetail(
        id=address.id,
        user=address.user.name if address.user else None,
        team=address.team_id,
        channel=Channel(address.channel),
        label=channels.label(address.channel, address.target, address.id),
    )


def addresses(actor: Actor, user: User | None = None) -> list[AddressDetail]:
    """One user's, or all."""
    rows = Address.objects.select_related("user").order_by("id")
    if user:
        actor.require_self_or_admin(user)
        rows = rows.filter(user=user)
    else:
        actor.require(Role.ADMIN)
    return [address_detail(address) for address in rows]


class DeliveryDetail(Shape):
    id: int
    title: str
    link: str
    user: str | None
    to: str
    created_at: datetime
    attempts: int
    sent_at: datetime | None
    due_at: datetime | None
    """The next attempt; null once it is sent or given up."""
    error: str


def deliveries(actor: Actor) -> Listing[DeliveryDetail]:
    """Newest first."""
    rows = _outbox(actor).select_related("alert__user").order_by("-id")
    return Listing(rows, lambda found: [_delivery_detail(delivery) for delivery in found])


def _outbox(actor: Actor) -> QuerySet[Delivery]:
    actor.require(Role.ADMIN)
    visible = about_visible(actor, "alert__session", or_else=Q(alert__session=None))
    return Delivery.objects.filter(visible, alert__isnull=False)


def failed(actor: Actor) -> QuerySet[Delivery]:
    """The alerts whose last attempt failed."""
    return _outbox(actor).filter(sent_at=None).exclude(error="").exclude(alert__topic="test")


def failing(actor: Actor) -> int:
    """How many those are, up to just past what a badge can show."""
    return counts.count(failed, actor)


def _delivery_detail(delivery: Delivery) -> DeliveryDetail:
    alert = delivery.alert
    assert alert is not None
    return DeliveryDetail(
        title=alert.title,
        link=alert.link,
        user=alert.user.name if alert.user else None,
        to=channels.label(delivery.channel, delivery.target, delivery.address_id),
        **{n: getattr(delivery, n) for n in ("id", "created_at", "attempts", "sent_at", "due_at", "error")},
    )
