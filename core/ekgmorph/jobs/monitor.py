"""A process's HTTP port for probes and metrics. It holds no caller's name or data."""

import socket
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ekgmorph.addresses import split_address
from ekgmorph.errors import Error, UnavailableError

# Gives a page's text, or raises an `Error` that says why the answer is 503.
Page = Callable[[], bytes]


def serve_monitor(address: str, pages: Mapping[str, Page]) -> None:
    """On a thread that ends with the process."""
    host, port = split_address(address)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            page = pages.get(self.path.partition("?")[0])
            try:
                status, text = (HTTPStatus.OK, page()) if page else (HTTPStatus.NOT_FOUND, b"")
            except Error as error:
                status, text = HTTPStatus.SERVICE_UNAVAILABLE, f"{error}\n".encode()
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

        def log_message(self, *_: object) -> None:
            """Probes would drown the log."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host.strip("[]"), port), Handler)
    except OSError as error:
        raise UnavailableError(
            f"cannot listen on {address} ({error.strerror}); change --monitor-listen"
        ) from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
