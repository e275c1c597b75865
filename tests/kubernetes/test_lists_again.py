"""A new list from the API server ends the wait of a pod that it would have shown."""

import json
import shutil
from contextlib import contextmanager
from datetime import timedelta

import pytest

from tests.helpers import ROOT, json_lines, run, wait_until, whole_lines
from tests.servers import serving
from tests.simulator.histories import KubernetesHistory

WEB = "default/deployment/web"


class Api:
    """Serves a history's objects. Every watch has expired, so a follower lists again."""

    def __init__(self, only_namespace=False):
        self.history, self._only_namespace = KubernetesHistory(1), only_namespace
        self.history.waiting = {WEB: (self.history.now - timedelta(hours=1), "too_big")}

    def __call__(self, path, query, headers):
        resource, is_narrowed = path.rpartition("/")[2], "/namespaces/default/" in path
        if self._only_namespace and resource != "nodes" and not is_narrowed:
            return 403, {"kind": "Status"}
        if "watch" in query:
            return 200, json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": 410}}).encode() + b"\n"
        items = [each for each in self.history.objects() if f"{each['kind'].lower()}s" == resource]
        if is_narrowed:
            items = [each for each in items if each["metadata"]["namespace"] == "default"]
        return 200, {"metadata": {"resourceVersion": "1"}, "items": items}


@contextmanager
def reaching(api, folder):
    with serving(api) as url:
        config = {
            "current-context": "prod",
            "clusters": [{"name": "prod", "cluster": {"server": url}}],
            "contexts": [{"name": "prod", "context": {"cluster": "prod"}}],
        }
        (folder / "config").write_text(json.dumps(config))
        yield {"KUBECONFIG": str(folder / "config")}


@pytest.mark.parametrize("only_namespace", [False, True])
def test_a_pod_that_is_deleted_between_two_watches_is_dequeued(only_namespace, start, tmp_path):
    api, output = Api(only_namespace), tmp_path / "events"
    with reaching(api, tmp_path) as env:
        start("--follow", "--type", "queued,dequeued", "-o", output, "kube://", env=env)
        wait_until(lambda: whole_lines(output))
        api.history.waiting = {}
        wait_until(lambda: len(whole_lines(output)) > 1)
    assert [(event["type"], event["app_id"]) for event in whole_lines(output)] == [("queued", WEB), ("dequeued", WEB)]


def test_a_state_of_release_1_2_resumes(tmp_path):
    """It was saved while the pod of `web` waited."""
    api, state = Api(), shutil.copy(ROOT / "tests/stored/state-2-kubernetes.json", tmp_path / "state")
    with reaching(api, tmp_path) as env:
        flags = ("--type", "queued,dequeued,placed", "--state", state, "kube://")
        assert run(*flags, env=env).stdout == b""
        api.history.waiting = {}
        assert [(each["type"], each["app_id"]) for each in json_lines(run(*flags, env=env).stdout)] == [
            ("dequeued", WEB)
        ]
