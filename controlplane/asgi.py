"""The web application: pages and API over HTTP, live updates over WebSockets."""

import os

from channels.routing import ProtocolTypeRouter, URLRouter
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "controlplane.settings")
http = get_asgi_application()

# These need Django's apps, which the line above loads.
from channels.auth import AuthMiddlewareStack  # noqa: E402

from controlplane.dashboard.sockets import websocket_urlpatterns  # noqa: E402
from controlplane.health import Probes  # noqa: E402
from controlplane.origins import SameOriginOnly  # noqa: E402

application = ProtocolTypeRouter(
    {"http": Probes(http), "websocket": SameOriginOnly(AuthMiddlewareStack(URLRouter(websocket_urlpatterns)))}
)
