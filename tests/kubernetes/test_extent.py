"""What a dump shows of its own time, of its cluster and of the pods that it lacks."""

import json

import pytest

from tests.helpers import run
from tests.kubernetes.dumps import NOW, WEB, event, listed, made, pending, ready, running, stored
from tests.kubernetes.objects import spec_of
from tests.kubernetes.test_lists_again import Api
from tests.servers import serving

BIG = pending(spec_of("16")), stored(spec_of("16"))


def gate(tmp_path, *dumps, limit="10m"):
    paths = [tmp_path / f"{number}.json" for number in range(len(dumps))]
    for path, dump in zip(paths, dumps, strict=True):
        path.write_text(json.dumps(dump if isinstance(dump, dict) else {**listed(), "items": dump}))
    done = run("why", "--json", "--fail-after", limit, *paths)
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize(
    ("heartbeats", "status"),
    [(["10:02"], 0), (["10:08"], 4), (["10:04", "10:08"], 0), (["10:11"], 3), (["08:00"], 4)],
    ids=["young", "may be older", "a second node dates it", "old", "the heartbeat is stale"],
)
def test_heartbeats_date_a_dump_to_within_five_minutes(heartbeats, status, tmp_path):
    nodes = [ready(f"n{number}", at=f"2024-06-01T{at}:00Z") for number, at in enumerate(heartbeats)]
    found, answer = gate(tmp_path, listed(*nodes, *BIG, event("Pulled", "done", at="2024-06-01T10:00:00Z")))
    assert (found, bool(answer["cannot_tell"])) == (status, status == 4)


def with_uid(own, uid, version="1"):
    own["metadata"] |= {"uid": uid, "resourceVersion": version}
    return own


def test_clusters_whose_nodes_have_the_same_names_stay_apart_and_are_named(tmp_path):
    sick, other = (
        listed(with_uid(ready("n1"), "a"), *BIG),
        listed(with_uid(ready("n1", at="2024-06-01T12:00:00Z"), "b")),
    )
    status, answer = gate(tmp_path, sick, other)
    assert (status, answer["apps"][0]["cluster"]) == (3, str(tmp_path / "0.json"))


@pytest.mark.parametrize("is_first", [True, False])
def test_another_clusters_dump_ends_no_wait_that_was_read_from_two_files(is_first, tmp_path):
    own = [[ready("a1")], [BIG[0], running("db-0", "a1", owner=("StatefulSet", "db"))]]
    other = listed(ready("b1", at="2024-06-01T12:00:00Z"), event("Pulled", "done"))
    assert gate(tmp_path, *([other, *own] if is_first else [*own, other]))[0] == 3


def test_of_two_dumps_of_one_time_that_with_the_newer_objects_is_the_later(tmp_path):
    sick = listed(with_uid(ready("n1"), "a", "5"), *BIG, event("Pulled", "done"))
    mended = listed(
        with_uid(ready("n1"), "a", "5"), with_uid(stored(spec_of("16"), 0), "d", "9"), event("Pulled", "done")
    )
    assert [gate(tmp_path, *dumps)[0] for dumps in ((sick, mended), (mended, sick))] == [0, 0]


def test_a_later_list_that_shows_the_workload_whole_ends_its_wait(tmp_path):
    later = running("web-9", "n1", creationTimestamp="2024-06-01T11:05:00Z")
    _, answer = gate(tmp_path, listed(ready("n1"), *BIG), [later, stored(spec_of())])
    assert {app["app_id"]: app["state"] for app in answer["apps"]}[WEB] == "placed"


def static_pod(name, namespace, app):
    return running(name, "n1", owner=("Node", app), namespace=namespace)


@pytest.mark.parametrize(
    ("pods", "doubt"),
    [
        ([static_pod("a", "shop", "db"), static_pod("b", "shop", "etl")], "only the pods in shop"),
        ([static_pod("a", "shop", "db"), static_pod("b", "crm", "db")], "every pod of the input has the label app=db"),
        ([static_pod("a", "shop", "db"), static_pod("b", "crm", "etl")], None),
    ],
)
def test_pods_that_were_picked_are_no_all_clear(pods, doubt, tmp_path):
    status, answer = gate(tmp_path, pods)
    assert (status, [doubt in each for each in answer["cannot_tell"]]) == ((4, [True]) if doubt else (0, []))


def test_a_daemon_set_without_its_pods_is_no_all_clear(tmp_path):
    daemon = made("DaemonSet", "log", spec={"template": {"spec": spec_of()}}, status={"desiredNumberScheduled": 1})
    assert gate(tmp_path, listed(ready("n1", at=NOW), daemon, event("Pulled", "done")))[0] == 4


def test_a_second_live_cluster_clears_nothing_in_the_first(tmp_path):
    sick, healthy = Api(), Api()
    healthy.history.waiting, healthy.history.hosts = {}, ["b0", "b1"]
    with serving(sick) as first, serving(healthy) as second:
        urls = {"a": first, "b": second}
        config = {
            "clusters": [{"name": name, "cluster": {"server": url}} for name, url in urls.items()],
            "contexts": [{"name": name, "context": {"cluster": name}} for name in urls],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        for names in (("kube://a", "kube://b"), ("kube://b", "kube://a")):
            done = run("why", "--json", "--fail-after", "10m", "--kubeconfig", tmp_path / "config", *names)
            app = json.loads(done.stdout)["apps"][0]
            assert (done.returncode, app["cluster"], "--context a " in app["fixes"][0]["command"]) == (
                3,
                "kube://a",
                True,
            )
