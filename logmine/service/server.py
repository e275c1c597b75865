"""A read-only HTTP server in threads of its own, so that no client can hold the reading up."""

import logging
import re
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, NamedTuple

from waitress.server import create_server

from logmine.errors import LogmineError, SettingError, cause_of

_IDLE_SECONDS = 30
_MOST_CONNECTIONS = 500
# Past this, a worker thread would wait for a slow client. Below it, the reply waits in a temporary file.
_LARGEST_REPLY = 1 << 30


class Reply(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


Routes = Mapping[str, Callable[[], Reply]]


def address_of(text: str) -> tuple[str, int]:
    parts = re.fullmatch(r"(?:(?:\[([\da-fA-F:.]+)\]|([\w.-]*)):)?(\d{1,5})", text)
    if not parts or int(parts[3]) > 65535:
        raise SettingError("--listen takes PORT or HOST:PORT, such as 9464 or 0.0.0.0:9464")
    return parts[1] or parts[2] or "127.0.0.1", int(parts[3])


def _application(routes: Routes) -> Callable[[dict[str, Any], Any], list[bytes]]:
    def answer(request: dict[str, Any], start_response: Any) -> list[bytes]:
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            reply = Reply(b"logmine is read-only\n", status=HTTPStatus.METHOD_NOT_ALLOWED)
        elif route := routes.get(request["PATH_INFO"]):
            reply = route()
        else:
            reply = Reply(f"try {', '.join(routes)}\n".encode(), status=HTTPStatus.NOT_FOUND)
        headers = {
            "Content-Type": reply.content_type,
            "Content-Length": str(len(reply.body)),
            "Allow": "GET, HEAD",
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
        }
        start_response(f"{reply.status.value} {reply.status.phrase}", list(headers.items()))
        return [] if request["REQUEST_METHOD"] == "HEAD" else [reply.body]

    return answer


@contextmanager
def serving(address: tuple[str, int], routes: Routes) -> Iterator[str]:
    """The base URL."""
    host, port = address
    try:
        listener = socket.create_server(address, family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise LogmineError(f"cannot listen on {host}:{port}: {cause_of(error).partition(' (while')[0]}") from None
    logging.getLogger("waitress").setLevel(logging.ERROR)
    server = create_server(
        _application(routes),
        sockets=[listener],
        ident="logmine",
        channel_timeout=_IDLE_SECONDS,
        connection_limit=_MOST_CONNECTIONS,
        max_request_body_size=1 << 16,
        outbuf_high_watermark=_LARGEST_REPLY,
        asyncore_use_poll=True,
    )
    # Its threads are daemons, and end with the process.
    threading.Thread(target=server.run, daemon=True).start()
    yield f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
