"""HTTP servers on loopback that answer as Marathon and YuniKorn do."""

import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@contextmanager
def serving(answer, certificate=None):
    """The base URL. `answer(path, query, headers)` gives a status and a body, or None for 404."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            status, body = answer(url.path, dict(parse_qsl(url.query)), self.headers) or (404, b"Not found")
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            certificate.configure_cert(context := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Yunikorn:
    """Keeps its last `room` event records, and gives them out `page` at a time."""

    def __init__(self, dump=None, room=100, page=3, old=False):
        self.dump = dump or {"applications": [], "nodes": [{"nodesInfo": []}], "queues": [{"queuename": "root"}]}
        self.room, self.page, self.old = room, page, old
        self.instance, self.records, self.polls = "first", [], 0

    def restart(self):
        self.instance, self.records = "second", []

    def _batch(self, start, count):
        records, lowest = self.records, max(len(self.records) - self.room, 0)
        page = records[start : start + min(count, self.page)] if start >= lowest else []
        # After a wrap, records from elsewhere in the buffer can follow the newest.
        strays = records[lowest : lowest + 2] if lowest and page and start + len(page) == len(records) else []
        bounds = {"LowestID": lowest, "HighestID": max(len(records) - 1, 0)}
        return {"InstanceUUID": self.instance, **bounds, "EventRecords": page + strays or None}

    def __call__(self, path, query, headers):
        routes = {"/ws/v1/partitions": [{"name": "default"}], "/ws/v1/fullstatedump": self.dump}
        if not self.old:
            self.polls += path.endswith("/queues")
            routes |= {
                "/ws/v1/events/batch": self._batch(int(query.get("start", 0)), int(query.get("count", 10_000))),
                "/ws/v1/events/stream": "".join(f"{json.dumps(each)}\n" for each in self.records).encode(),
                "/ws/v1/partition/default/applications/active": self.dump["applications"],
                "/ws/v1/partition/default/applications/rejected": [],
                "/ws/v1/partition/default/nodes": self.dump["nodes"][0]["nodesInfo"],
                "/ws/v1/partition/default/queues": self.dump["queues"][0],
            }
        return (200, routes[path]) if path in routes else None
