"""A loopback stand-in for the bridge of Cursor's SDK, written from the .proto files and types that it ships.

No traffic of the real service was available to check it against.
"""

import json
import struct
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.support.providers import KEY, Fail, Say, Seen

_TOKEN = "bridge-token"
_CODES = {401: "unauthenticated", 429: "resource_exhausted", 503: "unavailable"}


class Bridge(ThreadingHTTPServer):
    """`answer(seen)` is as for Providers. A Say with `breaks="error"` is a run that fails."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = lambda seen: "Hello"
        self.requests, self.agents, self.cancelled, self.callback = [], {}, set(), None
        self.env = {
            "CURSOR_SDK_BRIDGE_URL": f"http://127.0.0.1:{self.server_port}",
            "CURSOR_SDK_BRIDGE_TOKEN": _TOKEN,
            "CURSOR_API_KEY": KEY,
        }
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        raw, bridge = self.rfile.read(int(self.headers["Content-Length"])), self.server
        method = self.path.rpartition("/")[2]
        if self.headers["Authorization"] != f"Bearer {_TOKEN}":
            return self._refuse(Fail(401, "Wrong bridge token"))
        if method == "Send":
            with suppress(ConnectionError, httpx.TransportError):  # workers get killed
                self._run(json.loads(raw[5:]))
            return None
        request = json.loads(raw)
        match method:
            case "SetToolCallback":
                bridge.callback = request
            case "CreateAgent":
                options = request["options"]
                if options.get("apiKey") != KEY:
                    return self._refuse(Fail(401, f"Invalid key {options.get('apiKey')}"))
                bridge.agents[agent := options.get("agentId") or str(uuid.uuid4())] = options
                return self._reply(200, {"agentId": agent})
            case "CancelRun":
                bridge.cancelled.add(request["runId"])
            case "CloseAgent":
                del bridge.agents[request["agentId"]]
            case _:
                return self._reply(404, {"code": "unimplemented", "message": method})
        return self._reply(200, {})

    def _run(self, request):
        bridge, ids = self.server, {"agentId": request["agentId"], "runId": str(uuid.uuid4())}
        options = bridge.agents[request["agentId"]]
        built_in = options.get("tools", {"names": ["shell", "edit", "mcp"]}).get("names", [])
        custom = options["local"].get("customTools", {}) if "mcp" in built_in else {}
        lines = [json.loads(line) for line in request["message"]["text"].split("\n") if line.startswith("{")]
        seen = Seen("cursor", options["model"]["id"], request["message"], True)
        seen.tools = [*(name for name in built_in if name != "mcp"), *custom]
        seen.turn = sum(line["role"] == "assistant" for line in lines)
        seen.results = [line["text"] for line in lines if line["role"] == "tool"]
        bridge.requests.append(seen)
        say = bridge.answer(seen)
        if isinstance(say, Fail):
            return self._refuse(say)
        say = Say(say) if isinstance(say, str) else say
        self.send_response(200)
        self.send_header("Content-Type", "application/connect+json")
        self.end_headers()
        self._message("status", ids | {"status": "RUNNING"})
        self._message("assistant", ids | {"message": {"content": [{"type": "text", "text": say.text}]}})
        if say.hold:
            say.hold.wait(120)
        for call, name, arguments in say.uses(seen.turn):
            if name in custom and ids["runId"] not in bridge.cancelled:
                self._call_back(ids | {"toolName": name, "args": arguments, "toolCallId": call})
        status = "CANCELLED" if ids["runId"] in bridge.cancelled else "ERROR" if say.breaks else "FINISHED"
        ended = ids | {"status": f"RUN_LIFECYCLE_STATUS_{status}"}
        usage = {"inputTokens": str(seen.tokens), "outputTokens": "20"}
        self._frame({"result": ended | {"result": ended | {"result": say.text, "usage": usage}}})
        self._frame({"done": ids})
        return self._frame({}, flags=2)

    def _call_back(self, call):
        callback = self.server.callback
        httpx.post(
            f"{callback['url']}sdk.v1.SdkCustomToolCallbackService/CallCustomTool",
            json=call,
            headers={"Authorization": f"Bearer {callback['authToken']}", "Connect-Protocol-Version": "1"},
            timeout=120,
            trust_env=False,
        )

    def _message(self, kind, fields):
        self._frame({"sdkMessage": {"type": kind, "message": {"type": kind, **fields}}})

    def _frame(self, message, flags=0):
        data = json.dumps(message).encode()
        self.wfile.write(struct.pack(">BI", flags, len(data)) + data)

    def _refuse(self, fail):
        self._reply(fail.status, {"code": _CODES[fail.status], "message": fail.message})

    def _reply(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
