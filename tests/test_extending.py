"""A cause takes one row and one branch, and a filter one file and its place in a list. Every answer then has them."""

import json
import shutil
import urllib.request
from datetime import timedelta

import pytest

from logmine.model.causes import WaitCause
from tests.helpers import ROOT, listening, run, wait_until
from tests.simulator.histories import KubernetesHistory

WEB = "default/deployment/web"


@pytest.fixture
def source(tmp_path):
    """A copy of the source."""
    shutil.copytree(ROOT / "logmine", tmp_path / "logmine")
    return tmp_path / "logmine"


def insert(path, new, before):
    text = path.read_text()
    assert text.count(before) == 1
    path.write_text(text.replace(before, new + before))


def dump(folder, **spec):
    """Saves a cluster of Windows nodes with room, on which a pod with this spec is pending."""
    history = KubernetesHistory(1)
    history.waiting = {WEB: (history.now - timedelta(hours=1), "constraint")}
    items = history.objects()
    for each in items:
        if each["kind"] == "Node":
            each["metadata"]["labels"] |= {"pool": "moon", "kubernetes.io/os": "windows"}
        elif each["metadata"]["name"].startswith("web"):
            each["spec"].get("template", each)["spec"].update(spec)
    (folder / "cluster.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}) + "\n")
    return folder / "cluster.json"


def assert_shown_everywhere(source, start, path, cause, words):
    options = {"env": {"PYTHONPATH": str(source.parent)}, "cwd": source.parent}
    page = source.parent / "page.html"
    app = json.loads(run("why", "--json", "--html", page, path, **options).stdout)["apps"][0]
    assert (app["app_id"], app["cause"], words in app["verdict"]) == (WEB, cause, True)
    assert words in page.read_text()
    assert json.loads(run("report", "--json", path, **options).stdout)["causes"][0]["cause"] == cause
    _, url = listening(start, "why", "--follow", path, **options)
    line = f'logmine_app_waiting_instances{{app="{WEB}",cause="{cause}",cluster=""}} 1.0'
    wait_until(lambda: line in urllib.request.urlopen(f"{url}/metrics").read().decode(), 20)
    assert words not in run("why", "--json", path).stdout.decode()


def test_a_new_cause(source, start, tmp_path):
    insert(source / "model/causes.py", '    IN_REVIEW = "in_review", "It waits for a review"\n', "    OTHER = ")
    branch = '    if "example.com/review" in evidence.gates:\n        return Finding(WaitCause.IN_REVIEW)\n'
    insert(source / "cluster/classify.py", branch, "    if evidence.gates:\n")
    path = dump(tmp_path, schedulingGates=[{"name": "example.com/review"}])
    assert_shown_everywhere(source, start, path, "in_review", "It waits for a review")


def test_a_new_kubernetes_filter(source, start, tmp_path):
    filters = source / "schedulers/kubernetes/filters"
    shutil.copy(ROOT / "tests/placement/new_filter.py", filters / "pod_os.py")
    insert(filters / "__init__.py", "from logmine.schedulers.kubernetes.filters.pod_os import PodOs\n", "\nFILTERS")
    insert(filters / "__init__.py", "    PodOs(),\n", "    NodePorts(),\n")
    path = dump(tmp_path, tolerations=[{"key": "linux-only", "operator": "Exists"}])
    assert_shown_everywhere(source, start, path, "constraint", "its need for linux rules out n0, n1 and n2")


def test_the_manual_has_a_row_for_every_cause():
    rows = [line for line in (ROOT / "docs/why.md").read_text().splitlines() if line.startswith("| `")]
    described = " ".join(row.split("|")[1] for row in rows)
    assert [cause.key for cause in WaitCause if f"`{cause.key}`" not in described] == []
