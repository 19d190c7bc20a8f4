import socket

import click

from controlplane import config
from controlplane.embedded.ports import listen
from controlplane.installation import allow_more_files, join


@click.command(epilog="Example: controlplane web --host 0.0.0.0 --port 8000")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(1, 65535), default=config.DEFAULT_PORT, show_default=True)
@click.option("--socket", "inherited", type=int, hidden=True, help="A listening socket that `up` passes on.")
def command(host: str, port: int, inherited: int | None) -> None:
    """Serve the dashboard and the API.

    Example: controlplane web --host 0.0.0.0 --port 8000
    """
    listener = listen(host, port) if inherited is None else socket.socket(fileno=inherited)
    allow_more_files()
    join(migrated=False)
    import uvicorn
    from django.urls import get_resolver

    from controlplane.migrate import ensure_schema

    ensure_schema()
    from controlplane.asgi import application
    from controlplane.web.feed import feed
    from controlplane.web.memory import collect_in_short_pauses, return_large_blocks
    from sessions.sweeper import Sweeper

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            feed.close()  # or it would wait for streams that never end
            await super().shutdown(sockets)

    get_resolver().url_patterns  # noqa: B018  # Loads the views now, not in the first request.
    collect_in_short_pauses()
    return_large_blocks()
    Sweeper().start()
    if inherited is None:
        click.echo(f"Listening on {host}:{port}")
    options = uvicorn.Config(
        application,
        # Not httptools, which reads headers of any size, and drops a body that comes with an offer of HTTP/2.
        http="h11",
        h11_max_incomplete_event_size=2**16,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=5,
        forwarded_allow_ips=config.trusted_proxies(),
        ws_max_size=2**16,
    )
    Server(options).run([listener])
