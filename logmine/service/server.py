"""A read-only HTTP server in threads of its own, so that no client can hold the reading up."""

import ipaddress
import re
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple

from logmine.errors import LogmineError, SettingError, cause_of

_IDLE_SECONDS = 30
# Past this, the oldest connection makes way. So clients that never read block nobody, and hold little.
_MOST_CONNECTIONS = 32


class Reply(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK
    # The seconds since its content was worked out.
    age: int = 0


Routes = Mapping[str, Callable[[], Reply]]


def address_of(text: str) -> tuple[str, int]:
    parts = re.fullmatch(r"(?:(?:\[([\da-fA-F:.]+)\]|([\w.-]*)):)?(\d{1,5})", text)
    if not parts or int(parts[3]) > 65535:
        raise SettingError("--listen takes PORT or HOST:PORT, such as 9464 or 0.0.0.0:9464")
    return parts[1] or parts[2] or "127.0.0.1", int(parts[3])


def _is_own_name(host: str) -> bool:
    """Return whether a Host header names this machine.

    A web page can make its own name lead to loopback, and would then be let in as if it ran here.
    """
    name = re.sub(r":\d*$", "", host).strip("[]").lower().rstrip(".")
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return name in ("", "localhost", socket.gethostname().lower()) or name.endswith(".localhost")


class _Handler(BaseHTTPRequestHandler):
    server: "_Server"
    timeout = _IDLE_SECONDS

    def _reply(self) -> Reply:
        routes = self.server.routes
        if self.server.is_loopback and not _is_own_name(self.headers.get("Host", "")):
            return Reply(b"ask for localhost, or for this address\n", status=HTTPStatus.FORBIDDEN)
        if self.command not in ("GET", "HEAD"):
            return Reply(b"logmine is read-only\n", status=HTTPStatus.METHOD_NOT_ALLOWED)
        if route := routes.get(self.path.partition("?")[0]):
            return route()
        return Reply(f"try {', '.join(routes)}\n".encode(), status=HTTPStatus.NOT_FOUND)

    def do_GET(self) -> None:
        reply = self._reply()
        self.send_response_only(reply.status)
        headers = {
            "Content-Type": reply.content_type,
            "Content-Length": str(len(reply.body)),
            "Age": str(reply.age),
            "Allow": "GET, HEAD",
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
        }
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else reply.body)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_GET

    def log_message(self, *_: Any) -> None:
        """Log no request."""


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 1024

    def __init__(self, address: tuple[str, int], routes: Routes) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, _Handler)
        self.routes = routes
        self.is_loopback = ipaddress.ip_address(self.socket.getsockname()[0]).is_loopback
        self._connections: list[socket.socket] = []

    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections = [*(each for each in self._connections if each.fileno() >= 0), request]
        if len(self._connections) > _MOST_CONNECTIONS:
            with suppress(OSError):
                self._connections.pop(0).shutdown(socket.SHUT_RDWR)
        super().process_request(request, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


@contextmanager
def serving(address: tuple[str, int], routes: Routes) -> Iterator[str]:
    """Serve the routes, and yield the base URL."""
    host, port = address
    try:
        server = _Server(address, routes)
    except OSError as error:
        raise LogmineError(f"cannot listen on {host}:{port}: {cause_of(error).partition(' (while')[0]}") from None
    # Its threads are daemons, and end with the process.
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://{f'[{host}]' if ':' in host else host}:{server.socket.getsockname()[1]}"
