"""A mock model hub on loopback. Like the real ones, it redirects each download to a content server.

`python -m tests.support.hub DIRECTORY PORT` serves the files under DIRECTORY at their relative paths.
"""

import sys
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

CONTENT_PREFIX = "/content"
TRUNCATE = "truncate"  # a fault: send half of the body, then close the connection
CORRUPT = "corrupt"  # a fault: send other bytes of the same length


class MockHub(ThreadingHTTPServer):
    """`with MockHub({"/maker/model/resolve/main/file": content}) as hub: ...`

    Each request for content consumes one of `faults`: TRUNCATE, CORRUPT, a status or (status, Retry-After).
    `requests` records the path and the headers of every request.
    """

    def __init__(self, files, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.files, self.faults, self.requests = files, deque(), []
        self.url = self.content_url = f"http://127.0.0.1:{self.server_port}"
        self.supports_ranges = True

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def content_requests(self):
        return [headers for path, headers in self.requests if path.startswith(CONTENT_PREFIX)]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append((self.path, self.headers))
        content = hub.files.get(self.path.removeprefix(CONTENT_PREFIX))
        if content is None:
            return self.send_head(404)
        if not self.path.startswith(CONTENT_PREFIX):
            return self.send_head(302, {"Location": f"{hub.content_url}{CONTENT_PREFIX}{self.path}"})
        fault = hub.faults.popleft() if hub.faults else None
        if isinstance(fault, int):
            return self.send_head(fault)
        if isinstance(fault, tuple):
            return self.send_head(fault[0], {"Retry-After": fault[1]})
        offset = int(self.headers.get("Range", "0").strip("bytes=-")) if hub.supports_ranges else 0
        body = bytes(len(content) - offset) if fault == CORRUPT else content[offset:]
        self.send_head(206 if offset else 200, {"Content-Length": len(body)})
        self.wfile.write(body[: len(body) // 2] if fault == TRUNCATE else body)
        return None

    def send_head(self, status, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": 0} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    root = Path(sys.argv[1])
    files = {f"/{path.relative_to(root).as_posix()}": path.read_bytes() for path in root.rglob("*") if path.is_file()}
    MockHub(files, int(sys.argv[2])).serve_forever()
