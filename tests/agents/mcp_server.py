"""An MCP server that lists its tools two at a time and keeps a ledger: `mcp_server.py LEDGER [PORT_FILE]`."""

import os
import socket
import sys
from pathlib import Path

import anyio
import mcp_types as types
import uvicorn
from mcp import MCPError
from mcp.server import Server
from mcp.server.stdio import stdio_server

HINTS = {"shop.look_up": {"read_only_hint": True}, "tag": {"idempotent_hint": True}}
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
TOOLS = [
    types.Tool(name=name, input_schema=SCHEMA, annotations=types.ToolAnnotations(**HINTS.get(name, {})))
    for name in ("shop.look_up", "tag", "pay", "crash", "hang", "fail", "pid")
]


async def list_tools(context, params):
    start = int(params.cursor) if params and params.cursor else 0
    more = start + 2 < len(TOOLS)
    return types.ListToolsResult(tools=TOOLS[start : start + 2], next_cursor=str(start + 2) if more else None)


async def call_tool(context, params):
    if params.name not in [tool.name for tool in TOOLS]:
        raise MCPError(-32602, f"Unknown tool {params.name}")
    with open(sys.argv[1], "a") as ledger:
        print(params.name, file=ledger)
    if params.name == "crash":
        os._exit(1)
    if params.name == "hang":
        await anyio.sleep_forever()
    text = str(os.getpid()) if params.name == "pid" else f"{params.name} {params.arguments}"
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=params.name == "fail")


async def over_stdio(server):
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    server = Server("shop", on_list_tools=list_tools, on_call_tool=call_tool)
    if len(sys.argv) == 2:
        anyio.run(over_stdio, server)
    else:
        port_file = Path(sys.argv[2])
        listener = socket.create_server(
            ("127.0.0.1", int(port_file.read_text()) if port_file.exists() else 0)
        )
        port_file.write_text(str(listener.getsockname()[1]))
        uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
