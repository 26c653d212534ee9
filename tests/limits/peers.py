"""A provider or an endpoint on loopback that answers as a test says."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def peer(answer):
    """`answer(request, body)` gives a status, headers and the pieces of a body. Yields the address."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            status, headers, pieces = answer(self, self.rfile.read(int(self.headers["content-length"] or 0)))
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                for piece in pieces:
                    self.wfile.write(piece)

        do_GET = do_POST = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
