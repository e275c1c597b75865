"""The metrics, the alerts and the dashboard, on a real Prometheus."""

import json
import shutil
import socket
import subprocess
from collections import Counter
from contextlib import contextmanager, suppress

import httpx
import pytest
import yaml

from logmine.model.reasons import in_order
from tests.helpers import SAMPLES, listening, wait_until
from tests.simulator import simulate
from tests.simulator.envelopes import render

pytestmark = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")), reason="needs Debian's prometheus package"
)
SHIPPED = SAMPLES / "prometheus"


@contextmanager
def prometheus(target, directory):
    """A function that runs a query."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    [job] = yaml.safe_load((SHIPPED / "scrape.yml").read_text())["scrape_configs"]
    labels = {"app": "logmine", "cluster": "monitoring"}
    job |= {"scrape_interval": "500ms", "static_configs": [{"targets": [target], "labels": labels}]}
    (directory / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
    flags = [
        f"--config.file={directory}/config.yml",
        f"--storage.tsdb.path={directory}/data",
        f"--web.listen-address={address}",
    ]

    def query(expression):
        with suppress(httpx.TransportError):
            reply = httpx.get(f"http://{address}/api/v1/query", params={"query": expression})
            assert reply.status_code in (200, 503), reply.text
            return reply.json()["data"]["result"] if reply.is_success else []
        return []

    with subprocess.Popen(["prometheus", *flags], stderr=subprocess.DEVNULL) as process:
        try:
            yield query
        finally:
            process.kill()


def test_prometheus_reads_the_true_counts_and_runs_every_query_of_the_dashboard(start, tmp_path):
    marathon = simulate("1.9.109", seed=4)
    (tmp_path / "log").write_bytes(render(marathon.entries))
    _, url = listening(start, "why", "--follow", tmp_path / "log", "--cluster", "prod")
    with prometheus(url.removeprefix("http://"), tmp_path) as query:

        def values(metric, *labels):
            return {tuple(map(each["metric"].get, labels)): float(each["value"][1]) for each in query(metric)}

        waiting = wait_until(lambda: values("logmine_app_waiting_instances", "cluster", "app"))
        assert waiting == {("prod", app.id): app.missing for app in marathon.waiting}
        true = Counter(("prod", truth.app, in_order(truth.outcome.reasons)[0]) for truth in marathon.truth)
        assert values("logmine_rejections_total", "cluster", "app", "reason") == true
        for panel in json.loads((SHIPPED / "grafana-dashboard.json").read_text())["panels"]:
            expression = panel["targets"][0]["expr"].replace("$cluster", ".*").replace("$__rate_interval", "1m")
            assert wait_until(lambda expression=expression: query(expression)), panel["title"]
    subprocess.run(["promtool", "check", "metrics"], input=httpx.get(f"{url}/metrics").content, check=True)


def test_each_alert_fires_and_clears():
    subprocess.run(["promtool", "test", "rules", SHIPPED / "alerts_test.yml"], check=True)
