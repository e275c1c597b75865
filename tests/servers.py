"""HTTP servers on loopback that answer as Marathon and YuniKorn do."""

import json
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class _Server(ThreadingHTTPServer):
    # With the default of 5, one of kube://'s seven connections would wait a second for its turn.
    request_queue_size = 64


@contextmanager
def serving(answer, certificate=None, client_authority=None):
    """The base URL. `answer(path, query, headers)` gives a status, a body and perhaps headers, or None for 404.

    The name in a client certificate of `client_authority` is among the headers, as Client-Name.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            if client_authority and (peer := self.connection.getpeercert()):
                self.headers["Client-Name"] = dict(part[0] for part in peer["subject"])["commonName"]
            status, body, *more = answer(url.path, dict(parse_qsl(url.query)), self.headers) or (404, b"Not found")
            self.send_response(status)
            for name, value in dict(*more).items():
                self.send_header(name, value)
            self.end_headers()
            with suppress(OSError):
                for chunk in () if self.command == "HEAD" else body if isinstance(body, Iterator) else [body]:
                    self.wfile.write(chunk if isinstance(chunk, bytes) else json.dumps(chunk).encode())

        do_HEAD = do_GET

        def log_message(self, *args):
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        if certificate:
            certificate.configure_cert(context := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH))
            if client_authority:
                client_authority.configure_trust(context)
                context.verify_mode = ssl.CERT_OPTIONAL
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


_LISTS = {"Rejected": "rejected", "Failed": "completed", "Completed": "completed"}


class Yunikorn:
    """Keeps its last `room` event records, in a ring, and caps a request's count at `page`."""

    def __init__(self, dump=None, room=100, page=3, old=False):
        self.dump = dump or {"applications": [], "nodes": [{"nodesInfo": []}], "queues": [{"queuename": "root"}]}
        self.room, self.page, self.old = room, page, old
        self.instance, self.records, self.polls = "first", [], 0

    def restart(self):
        self.instance, self.records = "second", []

    def _batch(self, start, count):
        records, lowest = self.records, max(len(self.records) - self.room, 0)
        count = min(count, self.page, self.room)
        page = records[start : start + count] if start >= lowest else []
        # A page that stops short of the ring's end is followed by all that has been written at its start.
        head, position = len(records) % self.room, start % self.room
        strays = records[len(records) - head :] if page and lowest and head <= position < self.room - count else []
        bounds = {"LowestID": lowest, "HighestID": max(len(records) - 1, 0)}
        return {"InstanceUUID": self.instance, **bounds, "EventRecords": page + strays or None}

    def _stream(self, count):
        """It replays only what is asked for, and a busy one never ends."""
        for record in self.records[max(len(self.records) - count, 0) :]:
            yield json.dumps(record).encode() + b"\n"
        while True:
            yield b'{"type":5,"timestampNano":1}\n'
            time.sleep(0.05)

    def __call__(self, path, query, headers):
        routes = {"/ws/v1/partitions": [{"name": "default"}], "/ws/v1/fullstatedump": self.dump}
        if not self.old:
            self.polls += path.endswith("/queues")
            routes |= {
                "/ws/v1/events/batch": self._batch(int(query.get("start", 0)), int(query.get("count", 10_000))),
                "/ws/v1/events/stream": self._stream(int(query.get("count", 0))),
                **{
                    f"/ws/v1/partition/default/applications/{name}": [
                        each
                        for each in self.dump["applications"]
                        if _LISTS.get(each.get("applicationState"), "active") == name
                    ]
                    for name in ("active", "rejected", "completed")
                },
                "/ws/v1/partition/default/nodes": self.dump["nodes"][0]["nodesInfo"],
                "/ws/v1/partition/default/queues": self.dump["queues"][0],
            }
        return (200, routes[path]) if path in routes else None
