"""A loopback stand-in for a Lambda function URL: each request runs the handler in a new process."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RUNTIME = """
import importlib, json, sys, time, types

module, _, name = sys.argv[1].rpartition(".")
handler = getattr(importlib.import_module(module), name)
ends = time.monotonic() + float(sys.argv[2])
context = types.SimpleNamespace(get_remaining_time_in_millis=lambda: int((ends - time.monotonic()) * 1000))
answer = handler(json.load(sys.stdin), context)
assert not {"django", "psycopg", "celery"} & sys.modules.keys()
print(json.dumps(answer))
"""


class FunctionUrl(ThreadingHTTPServer):
    def __init__(self, handler, environment, seconds=60):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.command = [sys.executable, "-c", RUNTIME, handler, str(seconds)]
        self.environment, self.seconds = environment, seconds
        self.processes, self.statuses = [], []
        self.throttles = 0
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def invoke(self, event):
        if self.throttles:
            self.throttles -= 1
            return 429
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.processes.append(process := subprocess.Popen(self.command, env=self.environment, **pipes))
        try:
            output, _ = process.communicate(json.dumps(event), self.seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()
        return 502 if process.returncode else json.loads(output)["statusCode"]

    def kill(self):
        for process in self.processes:
            process.kill()

    def __exit__(self, *error):
        self.shutdown()
        self.kill()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        headers = {name.lower(): value for name, value in self.headers.items()}
        status = self.server.invoke({"headers": headers, "body": body, "isBase64Encoded": False})
        self.server.statuses.append(status)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *arguments):
        pass
