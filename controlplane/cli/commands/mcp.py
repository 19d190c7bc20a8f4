import importlib.util

import click

from controlplane.config import InstallationError


@click.command()
@click.option(
    "--register", is_flag=True, help="Only register the workflows, so that sessions can be started."
)
def command(register: bool) -> None:
    """Serve MCP on standard input and output, for Cursor, Claude Code and other agents that own their loop.

    It offers the sessions of the workflows that CONTROLPLANE_TOKEN was made for, at CONTROLPLANE_URL.

    \b
    Examples:
      export CONTROLPLANE_TOKEN=$(controlplane token admin --workflow coding)
      controlplane mcp --register
      claude mcp add controlplane -- controlplane mcp
    """
    from controlplane.handoff.tools import Tools
    from controlplane.remote import Remote

    tools = Tools(Remote(patience=10))
    if register:
        click.echo(f"Registered {', '.join(tools.workflows)}.")
        return
    if importlib.util.find_spec("mcp") is None:
        raise InstallationError("The MCP server needs its extra: pip install 'controlplane[mcp]'.")
    from controlplane.handoff.server import serve

    serve(tools)
