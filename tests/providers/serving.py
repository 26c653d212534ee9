import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from payments_worker.transport.messages import Request


@contextmanager
def served(handle):
    """A double behind a local port, for the real transport. Gives its address."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            said = handle(Request(self.command, self.path, self.headers, body))
            self.send_response_only(said.status)
            self.end_headers()
            self.wfile.write(said.body)

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
