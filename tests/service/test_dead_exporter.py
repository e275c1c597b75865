"""Two clusters share a topic, and one falls silent."""

import httpx
import pytest

from tests.helpers import listening, logmine_with, run, wait_until
from tests.replies import offer, queue
from tests.servers import serving

EXPORTER = logmine_with("logmine.decoding.decoder", "HEARTBEAT_SECONDS", 0.3)
WATCHER = logmine_with("logmine.cluster.cluster", "LONGEST_SILENCE_OF_A_SERVER", 5 * 10**9)


@pytest.mark.parametrize("dying", ["exporter", "marathon"])
def test_the_silent_cluster_is_named_and_the_other_is_not(start, broker, topic, dying):
    up = {"east": True, "west": True}

    def answer(path, query, headers):
        name = path.split("/")[1]
        return (200, queue(offer("n1", "InsufficientCpus", cpus=1), id=f"/{name}")) if up[name] else (503, b"")

    with serving(answer) as url:
        flags = ("--follow", "--interval", 0.1, "--type", "all", "--kafka", broker, "--topic", topic)
        exporters = {name: start(f"{url}/{name}/v2/queue", "--cluster", name, *flags, program=EXPORTER) for name in up}
        _, watcher = listening(start, "why", "--follow", f"kafka://{broker}/{topic}", program=WATCHER)

        def overdue():
            return {
                each["cluster"]: each["is_overdue"] for each in httpx.get(f"{watcher}/why.json").json()["signs_of_life"]
            }

        wait_until(lambda: overdue() == {"east": False, "west": False})
        assert httpx.get(f"{watcher}/healthz").status_code == 200
        up["west"] = False
        if dying == "exporter":
            exporters["west"].kill()
        wait_until(lambda: overdue() == {"east": False, "west": True})
        health = httpx.get(f"{watcher}/healthz")
        assert (health.status_code, "west" in health.text, "east" in health.text) == (503, True, False)
        assert "Marathon in west has shown no sign of life since" in httpx.get(watcher).text
        assert 'logmine_last_sign_of_life_timestamp_seconds{cluster="west"' in httpx.get(f"{watcher}/metrics").text


def test_a_topic_that_is_never_silent_still_shows_signs_of_life(start, broker, topic):
    chatty = logmine_with("logmine.decoding.decoder", "HEARTBEAT_SECONDS", 0)
    with serving(lambda *_: (200, queue(offer("n1", "InsufficientCpus", cpus=1)))) as url:
        flags = ("--follow", "--interval", 0.05, "--type", "all", "--kafka", broker, "--topic", topic)
        for name in ("east", "west"):
            start(f"{url}/v2/queue", "--cluster", name, *flags, program=chatty)
        wait_until(lambda: run(f"kafka://{broker}/{topic}").stdout)
        _, watcher = listening(start, "why", "--follow", f"kafka://{broker}/{topic}")
        wait_until(lambda: len(httpx.get(f"{watcher}/why.json").json()["signs_of_life"]) == 2)
