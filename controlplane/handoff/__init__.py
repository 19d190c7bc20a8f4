"""Handing a session to an agent that owns its loop, such as Cursor or Claude Code, over MCP."""
