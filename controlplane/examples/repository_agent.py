"""An agent that works in the git repository at REPOSITORY, through mcp-server-git.

It needs `pip install 'controlplane[mcp]' mcp-server-git`, and a key as the refund agent does.
"""

import os
import subprocess
import sys
from pathlib import Path

import controlplane as cp
from controlplane.agents import MCPServer
from controlplane.examples import models

REPOSITORY = str(Path(os.environ.get("REPOSITORY", ".")).resolve())


def find_commit(message: str) -> str:
    """The server takes no idempotency key, so after a crash the newest commit's message has to tell."""
    command = ["git", "-C", REPOSITORY, "log", "--max-count=1", "--format=%H %B"]
    commit, _, body = subprocess.check_output(command, text=True).partition(" ")
    if body.strip() != message.strip():
        raise cp.NotApplied
    return f"Changes committed successfully with hash {commit}"


git = MCPServer(
    "git",
    [sys.executable, "-m", "mcp_server_git", "--repository", REPOSITORY],
    trusted=True,  # so that what it marks as read-only runs as a plain step
    only=["git_status", "git_diff_unstaged", "git_diff_staged", "git_log", "git_add", "git_commit"],
    approval=["git_commit"],
    reconcile={"git_commit": find_commit},
)
first, *others = models.from_environment()
agent = cp.Agent(
    first,
    fallback=others,
    system=f"You look after the git repository at {REPOSITORY}. Give each commit a message of its own.",
    tools=[git],
    parallel=False,
)


@cp.workflow(concurrency=1)
def repository_agent(task: str = "Review the uncommitted changes, and commit them.") -> str:
    """Have a model do a task in the repository."""
    return agent.run(task)
