"""A proxy on loopback that makes some requests to the S3 server fail, in each way that real storage does."""

import collections
import contextlib
import http.client
import http.server
import random
import socket
import threading

FAULTS = ("500", "503", "dropped", "reply lost", "cut short")
_ERROR = b"<Error><Code>InternalError</Code><Message>Please try again.</Message></Error>"


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.choose(self)
        self.server.counts[fault] += 1
        if fault in ("500", "503"):
            return self.reply(int(fault), [("Content-Length", len(_ERROR))], _ERROR)
        self.close_connection = fault is not None
        if fault == "dropped":
            return None
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
            response = upstream.getresponse()
            data = response.read()
        headers = [(k, v) for k, v in response.getheaders() if k.lower() != "transfer-encoding"]
        if response.getheader("Content-Length") is None:
            headers.append(("Content-Length", len(data)))
        if fault == "reply lost":
            return None
        return self.reply(response.status, headers, data[: len(data) // 2] if fault else data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def reply(self, status, headers, data):
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    def log_message(self, *arguments):
        pass


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = socket.SOMAXCONN

    def handle_error(self, *arguments):
        """A client that was killed leaves its connections broken."""


def at_random(share):
    chance = random.Random(0)
    return lambda request: chance.choice(FAULTS) if chance.random() < share else None


@contextlib.contextmanager
def failing(endpoint, choose):
    """`choose` gives a request's fault, or None. The server's `counts` says how many met each."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.upstream, server.choose, server.counts = int(endpoint.rpartition(":")[2]), choose, collections.Counter()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
