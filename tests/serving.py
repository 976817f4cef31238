"""An OpenAI-compatible server on loopback, whose behaviour a test sets."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-not-a-real-key-123"


def says(text):
    return json.dumps({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, json.dumps({"data": [{"id": name} for name in self.server.models]}))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.behave(self, request)

    def reply(self, status, body, promised=None, **headers):
        self.server.headers.append(self.headers)
        self.send_response(status)
        for name, value in {"Content-Length": promised or len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    def trickle(self):
        self.reply(200, "", promised=1000)
        for _ in range(30):
            time.sleep(0.1)
            self.wfile.write(b" ")

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.models, server.url = [], ["mine"], f"http://127.0.0.1:{server.server_port}/v1"
        server.headers = []
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def judging(server, pick, reasoning="Let me see."):
    """`pick` is given all that a judge was shown and the options in their order."""

    def behave(handler, request):
        form = request.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("properties", {})
        shown = "\n".join(message["content"] for message in request["messages"])
        said = json.dumps({"choice": pick(shown, form["choice"]["enum"])}) if "choice" in form else reasoning
        handler.reply(200, says(said))

    server.behave = behave
