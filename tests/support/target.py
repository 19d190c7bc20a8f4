"""A loopback target with its own ledger, whose requests a test can hold. Workers reach it with `send`."""

import json
import os
import threading
import urllib.request
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import wait_until

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def send(name, *, key=None, look=False):
    """Apply `name` at the target, once for each `key`; or with `look`, only ask how often it was applied."""
    body = json.dumps({"name": name, "key": key, "look": look, "pid": os.getpid()}).encode()
    with _opener.open(os.environ["TARGET_URL"], body) as response:
        return json.load(response)


class Target(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.ledger = Counter()
        self.callers = defaultdict(list)  # the process behind each request, by name
        self.on_applied = lambda request: None
        self.keys, self.gates, self.lock = set(), {}, threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def hold(self, name):
        """Apply requests of this name, but keep back the answers until `release`."""
        self.gates[name] = threading.Event()

    def release(self, name):
        self.gates.pop(name).set()

    def await_call(self, name, nth=1):
        """The id of the process that made it."""
        wait_until(lambda: len(self.callers[name]) >= nth, f"request {nth} of {name}", interval=0.01)
        return self.callers[name][nth - 1]

    def handle_error(self, request, client_address):
        """Callers get killed."""

    def close(self):
        for name in list(self.gates):
            self.release(name)
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        target = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        name, key = request["name"], request["key"]
        if not request["look"]:
            with target.lock:
                if key is None or key not in target.keys:
                    target.ledger[name] += 1
                target.keys.add(key)
                gate = target.gates.get(name)
                target.callers[name].append(request["pid"])
            target.on_applied(request)
            if gate:
                gate.wait()
        body = json.dumps(target.ledger[name]).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
