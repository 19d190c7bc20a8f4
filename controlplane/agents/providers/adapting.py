"""Makes any history acceptable to any provider, without changing how an earlier message was sent.

That stability is what lets prompt caches hit and signed reasoning stay valid.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from controlplane.agents import on_demand, transcript
from controlplane.agents.model import Request, ToolSpec
from controlplane.agents.providers.tool_schemas import as_object
from controlplane.agents.transcript import Call, Message, Part, Reply, Result, User
from controlplane.contract.words import BY_RULE

_FIT_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_FIT_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_OUR_ID = re.compile(r"call\d{5,}")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SORTED = json.JSONEncoder(sort_keys=True, check_circular=False)

_HEADINGS = {
    "error": "Error:",
    "rejected": "Rejected by a person, and not run:",
    "not_run": "Not run:",
    "unknown": "Outcome unknown. This may or may not have happened; check before you repeat it.",
}


class Prefix:
    """The digest of a request so far. Only reasoning needs it, so messages are read when it is asked for."""

    def __init__(self, head: list[Any]) -> None:
        self._hashed = hashlib.sha256(_SORTED.encode(head).encode())
        self.unread: list[Message | bytes] = []

    def digest(self) -> str:
        for part in self.unread:
            self._hashed.update(part if isinstance(part, bytes) else _SORTED.encode(part).encode())
        self.unread.clear()
        return self._hashed.hexdigest()


@dataclass(frozen=True)
class History:
    """Ids and names fit, text is never blank, and each call is followed by exactly one result.

    A reply keeps `native` only where those blocks may be sent.
    """

    system: str
    tools: list[ToolSpec]
    messages: list[User | Reply | Result]
    prefix: Prefix
    native: bool  # False once the model has refused something that it can do without


def alias(name: str) -> str:
    """A name that every provider accepts, and that no other name maps to."""
    if _FIT_NAME.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:6]
    return f"{re.sub(r'[^a-zA-Z0-9_-]', '_', name)[:57]}_{digest}"


def prepare(request: Request) -> History:
    request = on_demand.as_sent(request)
    tools: list[ToolSpec] = [
        {
            **tool,
            "name": alias(tool["name"]),
            "description": tool["description"].strip() or tool["name"],
            "schema": as_object(tool["schema"]),
        }
        for tool in request.tools
    ]
    system = request.system if request.system.strip() else ""
    prefix = Prefix([request.model.id, system, tools])
    messages: list[User | Reply | Result] = []
    ids: dict[str, str] = {}
    taken: set[str] = set()
    for message in _with_every_result(request.messages):
        if message["role"] == "assistant":
            message = _reply(message, request, prefix, ids, taken)
            if not (message["text"] or message["calls"] or "native" in message):
                continue
        elif message["role"] == "tool":
            message = message | {"call": ids[message["call"]], "content": told(message)}
        else:
            message = _user(message)
        messages.append(message)
        prefix.unread.append(message)
    if not messages or messages[0]["role"] != "user":
        messages.insert(0, transcript.user("(The conversation begins.)"))
    last = messages[-1]
    if last["role"] == "assistant" and not (last["stop"] == "continue" and "native" in last):
        messages.append(transcript.user("(Go on.)"))
        # Later requests lack this line, so reasoning that answers it is not sent back.
        prefix.unread.append(b"go on")
    try:
        to_json(messages)  # far quicker than looking at each text
    except PydanticSerializationError:
        messages = _encodable(messages)
    return History(_encodable(system), _encodable(tools), messages, prefix, request.native)


def told(result: Result) -> list[Part]:
    """A result as the model reads it. How it ended is in the text, since not every provider has a flag."""
    status = result["status"]
    if status == "rejected" and any(str(part.get("text")).startswith(BY_RULE) for part in result["content"]):
        status = "not_run"
    lines = [_HEADINGS.get(status, "")]
    if "edited" in result:
        edited = json.dumps(result["edited"], ensure_ascii=False)
        lines.append(f"A person changed this call before approving it. It ran with {edited}.")
    if "promise" in result:
        lines.append(f"The customer was told: {result['promise']}")
    content = _not_blank([*map(transcript.text, lines), *result["content"]])
    return content or [transcript.text("(no output)")]


def merge_roles(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    merged: list[dict[str, Any]] = []
    for message in messages:
        if merged and merged[-1]["role"] == message["role"]:
            merged[-1]["content"] += message["content"]
        elif message["content"]:
            merged.append({"role": message["role"], "content": list(message["content"])})
    return merged


def _with_every_result(messages: Sequence[Message]) -> Iterator[User | Reply | Result]:
    results = {message["call"]: message for message in messages if message["role"] == "tool"}
    for message in messages:
        if message["role"] == "user":
            yield message
        elif message["role"] == "assistant":
            yield message
            for call in message["calls"]:
                yield results.get(call["id"]) or transcript.result(call, "unknown", "No result was recorded.")


def _user(message: User) -> User:
    content = _not_blank(message["content"]) or [transcript.text("(empty message)")]
    if message.get("author") == "operator":
        content = [transcript.text("An instruction from the operator who oversees this session:"), *content]
    return {"role": "user", "content": content}


def _reply(reply: Reply, request: Request, prefix: Prefix, ids: dict[str, str], taken: set[str]) -> Reply:
    own = reply.get("model") == request.model.id
    calls: list[Call] = []
    for call in reply["calls"]:
        sent = call.get("provider_id", "")
        if not own or not _FIT_ID.fullmatch(sent) or _OUR_ID.fullmatch(sent) or sent in taken:
            sent = call["id"] if _OUR_ID.fullmatch(call["id"]) else _hashed(call["id"])
        ids[call["id"]] = sent
        taken.add(sent)
        calls.append({"id": sent, "name": alias(call["name"]), "arguments": call["arguments"]})
    words = reply["text"] if reply["text"].strip() else ""
    fitted: Reply = {"role": "assistant", "text": words, "calls": calls, "stop": reply["stop"]}
    whole = reply["stop"] in ("done", "continue")
    # Claude's reasoning is bound to all that came before it. That of DeepSeek or Gemini is not, and they
    # insist on having it back once tools have been called.
    needed = own and ids and request.model.provider == "openai" and "claude" not in request.model.name.lower()
    native = reply.get("native") if request.native and whole else None
    if native and (needed or native["prefix"] == prefix.digest()):
        fitted["native"] = native
    return fitted


def _hashed(value: str) -> str:
    return hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest()[:9]


def _not_blank(content: list[Part]) -> list[Part]:
    return [part for part in content if part["type"] != "text" or part["text"].strip()]


def _encodable(value: Any) -> Any:
    """Half a surrogate pair can be stored, but not sent as UTF-8."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_encodable(item) for item in value]
    return value
