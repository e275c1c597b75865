"""A real Alertmanager on loopback, and the receiver to which it sends its notifications."""

import json
import shutil
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.brokers import free_port
from tests.helpers import wait_until

PROGRAM = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
needs_alertmanager = pytest.mark.skipif(not PROGRAM, reason="needs Debian's prometheus-alertmanager package")


class Alertmanager:
    def __init__(self, directory):
        # Every alert of every notification, in order.
        self.notified = notified = []

        class Receiver(BaseHTTPRequestHandler):
            def do_POST(self):
                notified.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"])
                self.send_response(200)
                self.end_headers()

            def log_message(self, *args):
                pass

        self._receiver = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
        threading.Thread(target=self._receiver.serve_forever, args=[0.02], daemon=True).start()
        hook = {"url": f"http://127.0.0.1:{self._receiver.server_port}/", "send_resolved": True}
        config = {
            # An alert with no end of its own would be resolved almost at once.
            "global": {"resolve_timeout": "1s"},
            "route": {"receiver": "test", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "test", "webhook_configs": [hook]}],
        }
        (directory / "alertmanager.yml").write_text(json.dumps(config))
        address = f"127.0.0.1:{free_port()}"
        self.url, self._process = f"http://{address}", None
        self._flags = [
            f"--config.file={directory}/alertmanager.yml",
            f"--storage.path={directory}/data",
            f"--web.listen-address={address}",
            "--cluster.listen-address=",
        ]

    def start(self):
        def is_ready():
            with suppress(httpx.TransportError):
                return httpx.get(f"{self.url}/-/ready").is_success

        self._process = subprocess.Popen([PROGRAM, *self._flags], stderr=subprocess.DEVNULL)
        wait_until(is_ready)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def close(self):
        self.stop()
        self._receiver.shutdown()
        self._receiver.server_close()

    def firing(self, **labels):
        return [
            each for each in httpx.get(f"{self.url}/api/v2/alerts").json() if labels.items() <= each["labels"].items()
        ]

    def heard(self, status, **labels):
        return [each for each in self.notified if each["status"] == status and labels.items() <= each["labels"].items()]
