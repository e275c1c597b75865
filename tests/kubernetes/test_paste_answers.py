"""What an answer takes from a pasted description."""

import json
import subprocess

import pytest
import yaml

import logmine
from logmine.schedulers.kubernetes.kinds import DUMP_COMMAND
from tests.helpers import run
from tests.kubernetes.dumps import listed, pending, ready, running
from tests.kubernetes.objects import spec_of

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


DEPLOYMENT = """Name:                   web
Namespace:              shop
Replicas:               3 desired | 1 updated | 3 total | 2 available | 1 unavailable
Pod Template:
  Labels:  app=web
Conditions:
  Type             Status  Reason
  ----             ------  ------
  ReplicaFailure   True    FailedCreate
NewReplicaSet:     web-5f6d7c8b9 (1/2 replicas created)
Events:            <none>
"""
CLAIM = """Name:          data
Namespace:     shop
StorageClass:  fast
Status:        Pending
Access Modes:
Events:
  Type     Reason              Age   From                         Message
  ----     ------              ----  ----                         -------
  Warning  ProvisioningFailed  9s    persistentvolume-controller  storageclass.storage.k8s.io "fast" not found
"""


@pytest.mark.parametrize(
    ("paste", "words"),
    [
        (DEPLOYMENT, "2 available, 1 unavailable); kubectl describe rs web-5f6d7c8b9 -n shop says why"),
        (DEPLOYMENT.replace("True ", "False"), "shop/deployment/web lacks pods (it has 3 desired, 1 updated"),
        (CLAIM, 'the claim shop/data is Pending (“storageclass.storage.k8s.io "fast" not found”)'),
    ],
)
def test_the_description_of_a_deployment_or_a_claim_is_read(paste, words):
    done = run("why", "--fail-after", "1m", stdin=paste.encode())
    assert (done.returncode, words in " ".join(done.stdout.decode().split())) == (4, True), done.stdout


EVENTS = """LAST SEEN   TYPE      REASON             OBJECT                    MESSAGE
9m          Warning   FailedScheduling   pod/web-5f6d7c8b9-x2x2x   0/1 nodes are available: 1 Insufficient cpu.
"""
IN_SHOP = json.dumps(listed(pending(spec_of(), name="web-5f6d7c8b9-x2x2x"))).replace('"default"', '"shop"')


@pytest.mark.parametrize(
    ("texts", "namespace", "warns"),
    [
        ([EVENTS], "default", True),
        (["$ kubectl get events -n shop\n" + EVENTS], "shop", False),
        ([EVENTS, IN_SHOP], "shop", True),
        ([IN_SHOP, EVENTS], "shop", True),
    ],
)
def test_events_that_name_no_namespace(texts, namespace, warns, tmp_path):
    paths = [tmp_path / str(number) for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    done = run("why", "--json", *paths)
    waiting = [app["app_id"] for app in json.loads(done.stdout)["apps"] if app["state"] == "waiting"]
    assert (waiting, "name no namespace" in done.stderr) == ([f"{namespace}/deployment/web"], warns)


NOT_CREATED = (
    'shop  9m  Warning  FailedCreate  replicaset/web-5f6d7c8b9  Error creating: pods "web-x" is forbidden: '
    "exceeded quota: q, requested: pods=1, used: pods=1, limited: pods=1\n"
)


@pytest.mark.parametrize(
    ("paste", "words"), [("0/1 nodes are available: 1 Insufficient cpu.\n", "waiting"), (NOT_CREATED, "waiting ≥ 9m")]
)
def test_a_paste_gets_no_advice_that_is_for_saved_events(paste, words):
    assert words in answer(paste) and "--type all" not in answer(paste)
