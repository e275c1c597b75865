"""Worked examples of fixes and their ranking."""

import pytest

from tests.helpers import SAMPLES, explain
from tests.replies import agent, dump, offer, queue
from tests.simulator import Agent, App, Marathon, render
from tests.simulator.api import saved

CPUS, CONSTRAINT = "InsufficientCpus", "UnfulfilledConstraint"


def why(*documents):
    [app] = explain(saved(*documents)).values()
    return app


def ways(app):
    return [(fix["how"], fix["places"]) for fix in app["fixes"]]


def test_fixes_count_instances_in_round_amounts_and_keep_the_mildest_that_starts_one():
    app = why(queue(*(offer(f"h{n}", CPUS, cpus=cpus) for n, cpus in enumerate((3.7, 2.9, 1.3))), count=6))
    assert ways(app) == [("cpus 4 → 1.2", 6), ("cpus 4 → 2.9", 2), ("cpus 4 → 3.7", 1)]
    assert [fix["deep_cut"] for fix in app["fixes"]] == [True, False, False]
    assert "lacks room" in app["verdict"] and "h0 comes closest, and lacks 0.3 cpus" in app["verdict"]


def test_a_deep_cut_ranks_below_two_mild_changes():
    hosts = offer("a", CPUS, cpus=0.5), offer("b", CPUS, "InsufficientMemory", cpus=3, mem=400)
    assert ways(why(queue(*hosts)))[0] == ("cpus 4 → 3; mem 512 → 384 MiB", 1)


def test_a_deep_cut_does_not_hide_a_mild_one_of_the_same_amounts():
    hosts = offer("a", CPUS, "InsufficientGpus", cpus=2, gpus=2), offer("b", CPUS, "InsufficientGpus", cpus=2.5, gpus=1)
    app = why(queue(*hosts, gpus=3))
    assert ways(app) == [("cpus 4 → 2; gpus 3 → 2", 1)]
    assert "lacks room" not in app["verdict"]


def test_a_fix_says_where_its_amount_is_not_the_setting_of_that_name():
    reply = queue(offer("a", CPUS, cpus=2, disk=100))
    containers = [{"resources": {"cpus": 1.95, "mem": 64}}] * 2
    reply["queue"][0] |= {"app": None, "pod": {"id": "/a", "containers": containers}}
    assert ways(why(reply))[0] == ("cpus 4 → 2 (summed over its containers and executor)", 1)
    volumes = {"volumes": [{"persistent": {"size": 2048}}]}
    assert ways(why(queue(offer("a", "InsufficientDisk", disk=1024), container=volumes)))[0] == (
        "disk 2048 → 1024 MiB (disk includes its volumes; with volumes, Marathon takes this only as a new app)",
        1,
    )


def test_a_dropped_constraint_ranks_above_a_deep_cut():
    hosts = offer("a", CPUS, cpus=0.2, attributes={"rack": "r1"}), offer("b", CONSTRAINT, attributes={"rack": "r2"})
    app = why(queue(*hosts, constraints=[["rack", "CLUSTER", "r1"]]))
    assert ways(app) == [("drop the constraint rack CLUSTER r1", 1), ("cpus 4 → 0.2", 1)]


@pytest.mark.parametrize(
    ("typed", "best", "said"),
    [
        (
            ["tier", "LIKE", "prodcution"],
            "tier LIKE production",
            "no agent has tier prodcution, only production and test7",
        ),
        (["tier", "CLUSTER", "Production"], "tier CLUSTER production", "no agent has tier Production"),
        (["teir", "IS", "production"], "tier IS production", "no agent has the attribute teir"),
        (["tier", "IS", "test8"], None, "no agent has tier test8"),
        (["tier", "IS", "gold"], None, "no agent has tier gold"),
    ],
)
def test_a_value_that_no_agent_has_is_named_and_a_near_miss_is_the_fix(typed, best, said):
    hosts = [offer(host, CONSTRAINT, attributes={"tier": tier}) for host, tier in (("p", "production"), ("t", "test7"))]
    app = why(queue(*hosts, constraints=[typed]))
    assert (app["fixes"][0]["changes"][0]["to"], app["fixes"][0]["hosts"]) == (best, ["p"] if best else ["p", "t"])
    assert said in app["verdict"]


def test_a_constraint_is_relaxed_as_little_as_starts_all_before_it_is_dropped():
    hosts = offer("a", CONSTRAINT, cpus=40), offer("b", CONSTRAINT, cpus=40)
    app = why(queue(*hosts, count=3, instances=5, constraints=[["hostname", "UNIQUE"]]))
    assert [(fix["changes"][0]["to"], fix["places"]) for fix in app["fixes"]] == [
        ("hostname MAX_PER 3", 3),
        (None, 3),
        ("hostname MAX_PER 2", 2),
    ]


def test_a_stale_agent_carries_no_fix():
    app = why(queue(offer("old", CPUS, cpus=3.9, at="2021-05-04T11:44:59.000Z"), offer("new", CPUS, cpus=2.5)))
    assert [(fix["how"], fix["hosts"]) for fix in app["fixes"]] == [("cpus 4 → 2.5", ["new"])]
    assert {each["hostname"]: each["stale"] for each in app["agents"]} == {"old": True, "new": False}


def test_marathons_counts_alone_give_its_funnels_a_cause_and_fixes():
    def funnel(declined, processed):
        return [{"reason": CONSTRAINT, "declined": declined, "processed": processed}]

    summary = {"unusedOffersCount": 70, "processedOffersCount": 73, "rejectSummaryLastOffers": funnel(3, 3)}
    summary["rejectSummaryLaunchAttempt"] = funnel(70, 73)
    app = why(queue(summary=summary, instances=4, constraints=[["hostname", "UNIQUE"]]))
    assert (app["cause"], app["funnel_last_offers"], app["funnel_all_offers"]) == (
        "own_tasks",
        funnel(3, 3),
        funnel(70, 73),
    )
    assert [fix["changes"][0]["to"] for fix in app["fixes"]] == ["hostname MAX_PER 2", None]


def test_where_marathon_and_the_matcher_disagree_marathon_is_right():
    app = why(queue(offer("kept", CPUS, cpus=64), offer("small", CPUS, cpus=3)))
    assert (app["cause"], [fix["hosts"] for fix in app["fixes"]]) == ("resources", [["small"]])
    assert "On kept, Marathon's answer is not what its offer would suggest" in app["notes"][0]


def test_an_offer_refused_without_a_reason_carries_no_fix():
    app = why(queue(offer("remote")))
    assert (app["cause"], app["fixes"]) == ("unknown", [])


def test_a_volume_is_unchecked():
    app = why(queue(offer("a", CPUS, cpus=3, disk=900), container={"volumes": [{"persistent": {"size": 100}}]}))
    assert app["fixes"][0]["unchecked"] == ["VolumeUnavailable"]


def test_a_port_that_one_message_gave_is_kept_and_no_fix_promises_a_host_without_it():
    proxy = explain((SAMPLES / "eras" / "marathon-1.6.590.log").read_bytes())["/shop/proxy"]
    assert (proxy["needs"]["ports"], proxy["needs"]["roles"]) == ([443], ["*"])
    assert proxy["fixes"]
    assert all("ports" in [change["what"] for change in fix["changes"]] for fix in proxy["fixes"])


@pytest.mark.parametrize("release", ["1.1.7", "1.6.590", "1.9.109"])
def test_a_restart_that_its_old_tasks_block_in_a_log(release):
    marathon = Marathon(release, [Agent("a"), Agent("b")])
    marathon.start()
    marathon.deploy(App("/a", instances=2, fixed_ports=(31000,)))
    marathon.run()
    marathon.deploy(App("/a", instances=2, fixed_ports=(31000,)), restart=True)
    marathon.run()
    best = explain(render(marathon.entries))["/a"]["fixes"][0]
    assert best["changes"] == [{"what": "upgrade_strategy", "from": None, "to": {"minimumHealthCapacity": 0.5}}]
    assert best["places"] == 2


def test_a_restart_that_its_old_tasks_block_from_the_queue_and_the_tasks():
    reply = queue(*(offer(host, CPUS, cpus=1) for host in "abc"), count=3, upgradeStrategy={"minimumHealthCapacity": 1})
    tasks = [{"host": host, "version": "2021-01-01T00:00:00Z"} for host in "abc"]
    app = {**reply["queue"][0]["app"], "versionInfo": {"lastConfigChangeAt": "2021-05-01T08:00:00Z"}, "tasks": tasks}
    best = why(reply, {"apps": [app]})["fixes"][0]
    assert (best["changes"][0]["to"], best["places"]) == ({"minimumHealthCapacity": 0.6}, 3)


def test_the_agent_list_tells_a_full_cluster_from_offers_that_others_hold():
    silent = queue(summary={"processedOffersCount": 0})
    assert why(silent)["cause"] == "no_offers"
    assert why(silent, {"slaves": [agent("a", used=(3, 0)), agent("b")]})["cause"] == "offers_held"
    full = why(silent, {"slaves": [agent("a", used=(1, 0)), agent("b", active=False)]})
    assert (full["cause"], ways(full)) == ("cluster_full", [("cpus 4 → 3", 1), ("add 1 host like a", 1)])
    refused = why(queue(offer("a", CPUS, cpus=1)), {"slaves": [agent("a", used=(3, 0)), agent("b")]})
    assert refused["cause"] == "offers_held" and "(b)" in refused["verdict"]


def test_a_quota_is_raised_for_every_pod_and_the_nodes_bound_what_it_starts():
    app = why(dump(pods=5))
    assert app["instances_waiting"] == 5
    assert ("raise the maximum of queue root.batch: set resources.max.vcore to 31 in queues.yaml", 4) in ways(app)
    assert ways(app)[0] == (
        "cpu request 4 → 3.3; raise the maximum of queue root.batch: set resources.max.vcore to 27500m in queues.yaml",
        5,
    )


def test_each_full_queue_up_the_tree_is_raised():
    reply = dump()
    [parent] = reply["queues"][0]["children"]
    parent["children"] = [{"queuename": "root.batch.etl", "maxResource": {"vcore": 2000}}]
    reply["applications"][0]["queueName"] = "root.batch.etl"
    assert [change["to"] for change in why(reply)["fixes"][0]["changes"]] == [{"cpus": 15}, {"cpus": 4}]
