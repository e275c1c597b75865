"""Nodes, forecasts, the start of a pod, drains and the owners of fixes."""

import json

import pytest

import logmine
from tests.helpers import json_lines, run
from tests.kubernetes.dumps import (
    NOW,
    THEN,
    WEB,
    drain,
    event,
    fit,
    gate,
    listed,
    made,
    pending,
    ready,
    running,
    stored,
    why,
)
from tests.kubernetes.objects import HOST, REQUIRED, ZONE, deployment, spec_of, term

NODES = ready("n1"), ready("n2")
FULL = [running(f"db-{name}", name, spec_of("3"), ("StatefulSet", "db")) for name in ("n1", "n2")]
STUCK = (*NODES, *FULL, pending(spec_of("2")))


def down(name):
    own = ready(name, taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}])
    own["status"]["conditions"] = [
        {"type": "Ready", "status": "Unknown", "lastTransitionTime": THEN, "lastHeartbeatTime": THEN}
    ]
    return own


def test_a_node_that_is_down_is_the_cause_if_it_has_room():
    app = why(*STUCK, down("n3"), stored(spec_of("2")))
    assert app.cause == "node_unhealthy"
    assert app.verdict.startswith("A node is unwell: n3 is down or out of reach, since 2024-06-01 10:00:00 UTC;")
    status, answer = gate(*NODES, down("n3"), running("web-1", "n3"), stored(spec_of()))
    assert (status, answer["cannot_tell"]) == (4, [f"{WEB} has pods on a node that is down (n3)"])


def test_a_new_node_first_gives_room_to_its_daemons():
    daemons = [running(f"log-{name}", name, spec_of("1"), ("DaemonSet", "log")) for name in ("n1", "n2")]
    pods = [pending(spec_of("2"), name=f"web-{number}") for number in range(4)]
    app = why(*NODES, *FULL, *daemons, *pods, stored(spec_of("2"), 4))
    assert [fix.changes[0].to for fix in app.fixes if fix.changes[0].what == "hosts"] == [4]


@pytest.mark.parametrize(
    ("asked", "held", "reason", "places"), [("1", "3", None, 1), ("3", "1", None, 1), ("99", "1", "Infeasible", 3)]
)
def test_a_pod_that_is_being_resized_holds_the_larger_amount(asked, held, reason, places):
    status = {
        "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": held}}}],
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
    }
    old = running("db-0", "n1", spec_of(asked), ("StatefulSet", "db"), status)
    assert fit(deployment(spec_of("1"), 4), ready("n1"), old).apps[0].places == places


def test_a_watch_tells_of_a_change_without_placing_the_pod_again():
    changes = [
        {"type": "MODIFIED", "object": running("db-0", "n1", spec_of(cpu), ("StatefulSet", "db"))} for cpu in "114"
    ]
    watch = "\n".join(map(json.dumps, [listed(ready("n1")), *changes])).encode()
    types = [each["type"] for each in json_lines(run("--type", "all", stdin=watch).stdout)]
    assert types[-3:] == ["notice", "placed", "object"]
    assert logmine.fit(watch, definition=deployment(spec_of())).apps[0].places == 0


def test_room_that_is_kept_for_a_nominated_pod_is_not_free():
    nominated = pending(spec_of("4", priority=9), name="top-0", owner=("StatefulSet", "top"), nominatedNodeName="n1")
    assert fit(deployment(spec_of()), ready("n1"), nominated).apps[0].places == 0
    app = why(ready("n1"), FULL[0], nominated, name="default/statefulset/top")
    assert (app.forecast.expect, app.fixes) == ("preempting", [])


@pytest.mark.parametrize(("team", "places"), [("a", 0), ("b", 1)])
def test_a_selector_of_namespaces_goes_by_their_labels(team, places):
    apart = {"podAntiAffinity": {REQUIRED: [term("web", HOST, namespaceSelector={"matchLabels": {"team": "a"}})]}}
    other = running("db-0", "n1", spec_of(affinity=apart), ("StatefulSet", "db"))
    [app] = fit(
        deployment(spec_of()), ready("n1"), other, made("Namespace", "default", {"labels": {"team": team}})
    ).apps
    assert (app.places, app.unchecked) == (places, ())


@pytest.mark.parametrize(
    ("said", "expect", "words"),
    [
        (
            event("TriggeredScaleUp", "pod triggered scale-up: [{pool 2->3 (max: 5)}]"),
            "node_coming",
            "{pool 2->3 (max: 5)}",
        ),
        (
            event("TriggeredScaleUp", "pod triggered scale-up: [{pool 2->3 (max: 5)}]", at=THEN),
            "no_node_coming",
            "none has come",
        ),
        (
            event("NotTriggerScaleUp", "pod didn't trigger scale-up: 1 max node group size reached"),
            "no_node_coming",
            "max node group",
        ),
        (
            event("Nominated", "Pod should schedule on: nodeclaim/general-x", sender="karpenter"),
            "node_coming",
            "nodeclaim/general-x",
        ),
        (
            event("FailedScheduling", "all instance types exceed limits", sender="karpenter"),
            "no_node_coming",
            "Karpenter adds no node",
        ),
    ],
)
def test_an_autoscalers_word_is_a_forecast_and_changes_no_cause(said, expect, words):
    app = why(*STUCK, stored(spec_of("2")), said)
    assert (app.forecast.expect, words in app.verdict, app.cause, app.rejections) == (expect, True, "fragmented", 1)
    assert app.fixes[0].changes[0].what == "cpus"
    assert ("may start without this" in (app.fixes[0].caution or "")) == (expect == "node_coming")


def test_a_pod_that_is_being_deleted_will_make_room():
    going = running("db-n1", "n1", spec_of("3"), ("StatefulSet", "db"), deletionTimestamp=NOW)
    forecast = why(*NODES, going, FULL[1], pending(spec_of("2")), stored(spec_of("2"))).forecast
    assert (forecast.expect, forecast.detail.startswith("default/db-n1 on n1 is being deleted")) == (
        "room_coming",
        True,
    )


@pytest.mark.parametrize(("policy", "places"), [("PreemptLowerPriority", 2), ("Never", 0)])
def test_fit_counts_what_preemption_allows_and_names_who_would_go(policy, places):
    small = running("small", "n1", spec_of("500m"), ("Job", "small"))
    top = made("PriorityClass", "top", value=9, preemptionPolicy=policy)
    answer = fit(deployment(spec_of("3", priorityClassName="top"), 2), *NODES, *FULL, small, top)
    [app] = answer.apps
    assert (app.places, answer.all_fit) == (places, False)
    assert ("default/db-n1 and default/db-n2" in " ".join(app.notes)) == ("Preemption" in app.unchecked) == bool(places)


def creating(*messages):
    status = {
        "phase": "Pending",
        "containerStatuses": [{"name": "main", "state": {"waiting": {"reason": "ContainerCreating"}}}],
    }
    return (*NODES, running("web-0", "n1", status=status), stored(spec_of()), *messages)


@pytest.mark.parametrize(
    ("said", "words"),
    [
        (
            [event("FailedMount", 'MountVolume.SetUp failed for volume "tls" : secret "cert" not found')],
            'secret "cert" not found',
        ),
        ([event("FailedAttachVolume", 'Multi-Attach error for volume "pv"')], "a volume that cannot be attached"),
        ([event("FailedCreatePodSandBox", "Failed to create pod sandbox: no IP addresses")], "its sandbox"),
        ([], "still in ContainerCreating"),
    ],
)
def test_a_pod_that_has_a_node_and_does_not_start_waits(said, words):
    status, answer = gate(*creating(*said))
    app = answer["apps"][0]
    assert (status, app["cause"], app["waited_seconds"], words in app["verdict"]) == (3, "not_starting", 3600, True)
    [wait] = logmine.report(listed(*creating(*said)), apps=WEB).waits
    assert (wait.cause, wait.seconds) == ("not_starting", 3600)


def test_a_mounts_password_reaches_no_output_and_an_old_failure_is_no_wait():
    said = event("FailedMount", "mount failed with password=hunter2: exit 32\nMounting arguments: -o pass=hunter2")
    assert b"hunter2" not in run("--type", "all", stdin=json.dumps(listed(*creating(said))).encode()).stdout
    assert gate(*NODES, running("web-0", "n1"), stored(spec_of()), said)[0] == 0


@pytest.mark.parametrize(
    ("state", "is_ready", "ended", "status"),
    [
        ("state", False, THEN, 4),
        ("lastState", False, THEN, 4),
        ("lastState", True, NOW, 4),
        ("lastState", True, THEN, 0),
    ],
)
def test_a_crash_loop_is_seen_between_its_back_offs(state, is_ready, ended, status):
    own = {
        "name": "main",
        "restartCount": 40,
        "ready": is_ready,
        state: {"terminated": {"exitCode": 1, "finishedAt": ended}},
    }
    found, answer = gate(*NODES, running("web-0", "n1", status={"containerStatuses": [own]}), stored(spec_of()))
    assert (found, answer["apps"][0]["cause"] == "crash_loop") == (status, bool(status))


@pytest.mark.parametrize(
    ("keys", "words"), [({"schedulerName": "batch"}, "the scheduler batch"), ({}, "kube-scheduler")]
)
def test_a_pod_that_nothing_has_picked_up(keys, words):
    app = why(*NODES, pending(spec_of(**keys), said=None), stored(spec_of(**keys)))
    assert (app.cause, words in app.verdict) == ("scheduler_absent", True)


def budget(allowed, name="keep"):
    status = {"disruptionsAllowed": allowed, "currentHealthy": 1, "desiredHealthy": 1 - allowed}
    return made("PodDisruptionBudget", name, spec={"selector": {"matchLabels": {"app": "web"}}}, status=status)


@pytest.mark.parametrize(
    ("budgets", "words"),
    [([], None), ([budget(1)], None), ([budget(0)], "default/keep"), ([budget(1), budget(1, "more")], "keep and more")],
)
def test_a_drain_respects_disruption_budgets(budgets, words):
    answer = drain(*NODES, running("web-1", "n1"), *budgets)
    assert answer.all_fit if words is None else words in answer.apps[0].immovable


def test_a_drain_from_a_dump_that_may_lack_the_budgets_is_no_all_clear_and_a_failure_minds_none():
    assert "DisruptionBudget" in drain(*NODES, running("web-1", "n1"), complete=False).apps[0].unchecked
    assert logmine.capacity(listed(*NODES, running("web-1", "n1"), budget(0))).clusters[0].losses == []


def owned_by(kind, name):
    return {"ownerReferences": [{"kind": kind, "name": name, "controller": True}]}


@pytest.mark.parametrize(
    ("metadata", "manager"),
    [
        ({}, None),
        ({"annotations": {"meta.helm.sh/release-name": "shop"}}, "the Helm release shop"),
        (
            {"annotations": {"argocd.argoproj.io/tracking-id": "prod:apps/Deployment:default/web"}},
            "the Argo CD application prod",
        ),
        (owned_by("Prometheus", "main"), "the Prometheus main"),
    ],
)
def test_a_fix_says_what_would_undo_it(metadata, manager):
    assert why(*STUCK, stored(spec_of("2"), metadata=metadata)).fixes[0].managed_by == manager


def test_a_fix_goes_to_the_real_owner_and_never_to_a_guessed_one():
    replicas = made("ReplicaSet", "web-5f6d7c8b9", owned_by("Rollout", "web"))
    assert why(*STUCK, replicas, name="default/rollout/web").fixes[0].command is None
    assert why(*STUCK).fixes[0].command is None
    dated = pending(spec_of("2"), owner=("Job", "migrate-20240601"))
    assert "make the job anew" in why(*NODES, *FULL, dated, name="default/job/migrate-20240601").fixes[0].how


def test_a_command_has_its_follow_up():
    assert (
        why(*STUCK, stored(spec_of("2"), paused=True))
        .fixes[0]
        .command.endswith("&& kubectl rollout resume deployment/web -n default")
    )
    stuck = pending(spec_of("2"), owner=("StatefulSet", "web"))
    app = why(*NODES, *FULL, stuck, stored(spec_of("2"), kind="StatefulSet"), name="default/statefulset/web")
    assert app.fixes[0].command.endswith("&& kubectl delete pod web-0 -n default --ignore-not-found --wait=false")


@pytest.mark.parametrize(
    "flags",
    [
        ("--app", "web"),
        ("--app", "deploy/web"),
        ("--app", "web-0"),
        ("-n", "default", "pod/web-0"),
        ("-n", "default", "web"),
        ("-A", "deployments.apps/web"),
    ],
)
def test_a_workload_is_found_as_kubectl_names_it(flags):
    status, answer = gate(*STUCK, stored(spec_of("2")), flags=flags)
    assert (status, [app["app_id"] for app in answer["apps"]]) == (3, [WEB])


def test_a_namespace_chooses_what_is_shown_and_only_what_waits_is_printed():
    items = (*STUCK, stored(spec_of("2")), made("Namespace", "empty"), event("Pulled", "done"))
    assert [gate(*items, flags=("-n", name))[0] for name in ("default", "kube-system", "empty", "typo")] == [3, 0, 0, 4]
    printed = run("-q", "why", stdin=json.dumps(listed(*items)).encode()).stdout.decode()
    assert "kubectl patch deployment/web" in printed and "statefulset/db" not in printed


@pytest.mark.parametrize(("policy", "places"), [("Ignore", 0), ("Honor", 1)])
def test_a_drained_zone_still_counts_for_a_spread_unless_that_honours_taints(policy, places):
    spread = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "topology.kubernetes.io/zone"}
    spread |= {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": policy}
    spec = spec_of(topologySpreadConstraints=[spread])
    items = [each for n in (1, 2) for each in (ready(f"n{n}", zone=f"z{n}"), running(f"web-{n}", f"n{n}", spec))]
    [app] = drain(*items).apps
    assert (app.places, "delete the drained nodes" in (app.remedy or "")) == (places, not places)
    [new] = fit(deployment(spec, 2), ready("n1", zone="z1"), ready("n2", zone="z2"), without="n1").apps
    assert new.places == 1 + places


def test_deleting_the_drained_nodes_is_named_only_for_as_many_as_have_room():
    items = [ready("n1", "4", "a"), ready("n2", "3", "b")]
    for name in ("web", "api"):
        spec = spec_of("1", topologySpreadConstraints=[term(name, ZONE, maxSkew=1, whenUnsatisfiable="DoNotSchedule")])
        items += [running(f"{name}-{on}", on, spec, ("ReplicaSet", name)) for on in ("n1", "n2")]
    assert sorted(bool(app.remedy) for app in drain(*items).apps) == [False, True]


@pytest.mark.parametrize(("usable", "unchecked"), [(1, ("OfferOrder",)), (3, ())])
def test_a_drain_doubts_an_app_whose_only_node_a_shunned_pod_may_reach_first(usable, unchecked):
    nodes = [ready(f"n{number}", "8") for number in range(1, usable + 2)]
    for each in nodes:
        each["metadata"]["labels"]["pool"] = "x"
    apart = {"podAntiAffinity": {REQUIRED: [term("cache", HOST)]}}
    web = running("web-0", "n1", spec_of("2", affinity=apart, nodeSelector={"pool": "x"}))
    cache = running("cache-0", "n0", spec_of("1"), ("ReplicaSet", "cache"))
    dump = listed(*nodes, ready("n0"), ready("other"), web, cache)
    first, second = logmine.fit(dump, without=["n0", "n1"], complete=True).apps
    assert (first.places, first.unchecked, second.places, second.unchecked) == (1, unchecked, 1, ())


def test_a_drained_pod_has_its_own_size_and_not_that_of_a_larger_one_that_stays():
    pods = running("web-1", "n1", spec_of("3")), running("web-2", "n2", spec_of("4"))
    [app] = drain(ready("n1", "4"), ready("n2", "4"), ready("n3", "3500m"), *pods).apps
    assert (app.needs.cpus, app.places) == (3, 1)


def test_nodes_that_are_too_small_do_not_hide_the_one_on_which_room_can_be_freed():
    spec, gpu = spec_of("3"), {"nvidia.com/gpu": "1"}
    spec["containers"][0]["resources"]["requests"] |= gpu
    nodes = [*(ready(f"s{number}", "2900m", more=gpu) for number in range(3)), ready("big", "4", more=gpu)]
    app = why(*nodes, running("hog-0", "big", spec_of("3"), ("ReplicaSet", "hog")), pending(spec), stored(spec))
    assert "free room on big: move or stop default/hog-0" in [fix.how for fix in app.fixes]


def test_a_stray_date_in_a_dump_is_not_its_present():
    stray = event("FailedScheduling", "0/1 nodes are available: 1 Insufficient cpu.", at="9999-12-31T10:00:30Z")
    dump = listed(ready("n1"), pending(spec_of("6")), event("Pulled", "done", "other"), stray)
    report = logmine.report(dump, timezone="UTC")
    assert ([day.date for day in report.days], [wait.seconds for wait in report.waits]) == (["2024-06-01"], [3600])
