"""What an answer takes from a pasted description."""

import subprocess

import pytest
import yaml

import logmine
from logmine.schedulers.kubernetes.kinds import DUMP_COMMAND
from tests.helpers import run
from tests.kubernetes.dumps import listed, ready, running

HEAD = """Name:             web-0
Namespace:        shop
Status:           Pending
Containers:
  main:
    Image:  example/app
    Requests:
      cpu:  1
Volumes:
  settings:
    Type:       ConfigMap (a volume populated by a ConfigMap)
    Name:       settings
  data:
    Type:       PersistentVolumeClaim (a reference to a PersistentVolumeClaim in the same namespace)
    ClaimName:  data-web-0
Node-Selectors:   pool=gpu
Events:
  Type     Reason            Age   From               Message
  ----     ------            ----  ----               -------
"""
REFUSED = "  Warning  FailedScheduling  9m    default-scheduler  0/3 nodes are available: "
SELECTOR = REFUSED + "3 node(s) didn't match Pod's node affinity/selector.\n"
UNBOUND = REFUSED + "pod has unbound immediate PersistentVolumeClaims.\n"
NO_TYPE = (
    "  Warning  FailedScheduling  8m  karpenter  Failed to schedule pod, no instance type fits (all are too small)\n"
)
AT_LIMIT = (
    "  Normal   NotTriggerScaleUp  8m  cluster-autoscaler  pod didn't trigger scale-up: 1 max node group size reached\n"
)


def answer(paste):
    return run("why", stdin=paste.encode()).stdout.decode()


@pytest.mark.parametrize("trim", [False, True])
@pytest.mark.parametrize(
    ("rows", "named"),
    [
        (SELECTOR, "its nodeSelector is pool=gpu"),
        (SELECTOR + NO_TYPE, "Karpenter adds no node for it: no instance type fits (all are too small)"),
        (UNBOUND, "it uses the claim data-web-0"),
        (SELECTOR + AT_LIMIT, "cluster-autoscaler adds no node for it: 1 max node group size reached"),
    ],
)
def test_the_answer_names_what_the_paste_holds(rows, named, trim):
    paste = HEAD + rows
    if trim:
        paste = "".join(f"{line.strip()}\n" for line in paste.splitlines())
    assert named in " ".join(answer(paste).split())


def test_requests_of_the_whole_pod_count(tmp_path):
    whole = "Resources:\n  Requests:\n    cpu:  3\nContainers:"
    (tmp_path / "paste").write_text(HEAD.replace("Containers:", whole) + SELECTOR)
    assert logmine.explain(logmine.parse(tmp_path / "paste", types="all")).apps[0].needs.cpus == 3


def test_the_suggested_command_can_be_pasted_into_a_shell():
    lines = answer(HEAD + SELECTOR).partition("For the rest:\n")[2].partition("\n\n")[0]
    script = f'kubectl() {{ echo kubectl "$@"; }}; logmine() {{ cat; }}\n{lines}'
    assert (
        subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout == f"{DUMP_COMMAND}\n"
    )


def test_a_table_of_pods_gets_a_hint():
    assert "add -o json" in " ".join(
        answer("NAME    READY   STATUS    RESTARTS   AGE\nweb-0   0/1     Pending   0   9m\n").split()
    )


def test_a_list_in_yaml_that_is_cut_off_is_an_error():
    dump = listed(ready("n1"), running("web-0", "n1"))
    whole = yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": dump["items"]})
    assert run("why", stdin=whole.encode()).returncode == 0
    done = run("why", stdin=whole.removesuffix("kind: List\n").encode())
    assert done.returncode == 1
    assert "cut off" in done.stderr
