"""Agents that run elsewhere: the same decorators over HTTP. Importing this loads no Django."""

from controlplane.remote.agent import Remote
from controlplane.remote.aws_lambda import lambda_handler
from controlplane.remote.client import Unreachable
from controlplane.remote.wakeups import BadSignature

__all__ = ["BadSignature", "Remote", "Unreachable", "lambda_handler"]
