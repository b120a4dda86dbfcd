"""A webhook receiver on loopback, which verifies messages with the Standard Webhooks reference library."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import standardwebhooks

from tests.support.api import wait_until


class ReceivedRequest(NamedTuple):
    path: str
    headers: dict
    body: bytes


class Receiver:
    """Answers with `status` and `response_headers`. While `status` is None, it does not answer."""

    def __init__(self, status=204, **response_headers):
        self.status, self.requests, self.secret = status, [], None
        self._closed = threading.Event()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                status, body = receiver.status, self.rfile.read(int(self.headers.get("content-length", 0)))
                receiver.requests.append(ReceivedRequest(self.path, dict(self.headers), body))
                if status is None:
                    receiver._closed.wait()
                    return
                with suppress(ConnectionError):
                    self.send_response(status)
                    for name, value in response_headers.items():
                        self.send_header(name.replace("_", "-"), value)
                    self.end_headers()

            def log_message(self, *_):
                pass

        server_class = type("Server", (ThreadingHTTPServer,), {"request_queue_size": 128})
        self._server = server_class(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def wait_for_messages(self, count):
        """Wait for `count` requests, and return the verified message of each request so far."""
        wait_until(lambda: len(self.requests) >= count)
        verifier = standardwebhooks.Webhook(self.secret)
        return [verifier.verify(request.body, request.headers) for request in self.requests]
