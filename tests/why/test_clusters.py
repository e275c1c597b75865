"""Several clusters in one input."""

import json
from datetime import timedelta

import logmine
from logmine.answers.clusters import LIVE, Clusters
from logmine.answers.why import diagnose
from tests.helpers import SAMPLES, ids, json_lines, run
from tests.simulator import Agent, App, Marathon, render

STUCK = SAMPLES / "stuck-app.log"


def cluster(cpus, release="1.9.109", **options):
    marathon = Marathon(release, [Agent("n1", cpus=1.0)], **options)
    marathon.start()
    marathon.deploy(App("/web", cpus=2.0))
    marathon.run(3)
    marathon.agents[0].cpus = cpus
    marathon.run()
    return marathon


def test_a_name_is_stamped_once_changes_no_id_and_comes_from_the_environment_too(tmp_path):
    named = run("--cluster", "prod", STUCK).stdout
    assert {event["cluster"] for event in json_lines(named)} == {"prod"}
    assert ids(json_lines(named)) == ids(json_lines(run(STUCK).stdout))
    assert run("--cluster", "other", stdin=named).stdout == named
    assert run(STUCK, "-j", "2", env={"LOGMINE_CLUSTER": "prod"}).stdout == named
    assert (
        run("why", STUCK, env={"LOGMINE_KAFKA_TIMEOUT": "5", "LOGMINE_INTERVAL": "5", "LOGMINE_TYPE": "placed"}).stdout
        == run("why", STUCK).stdout
    )


def test_clusters_with_the_same_apps_hosts_and_ids_stay_apart():
    events = b"".join(
        run("--type", "all", "--cluster", name, stdin=render(cluster(cpus).entries)).stdout
        for name, cpus in (("staging", 8.0), ("prod", 1.5))
    )
    assert len(set(ids(json_lines(events)))) < len(json_lines(events))
    done = run("why", "--json", "--fail-after", "10s", stdin=events)
    found = [(app["cluster"], app["state"], app["rejections"]) for app in json.loads(done.stdout)["apps"]]
    assert (found, done.returncode) == ([("prod", "waiting", 4), ("staging", "placed", 3)], 3)
    assert "prod: /web" in done.stderr and b"staging: /web" in run("why", stdin=events).stdout
    fits = logmine.fit(events, cpus=0.5, instances=9).apps
    assert {app.cluster: app.places for app in fits} == {"staging": 2, "prod": 3}
    assert [room.cluster for room in logmine.capacity(events).clusters] == ["staging", "prod"]


def test_two_leaders_at_once_are_warned_of_and_a_failover_is_not():
    first = cluster(1.0)
    together, after = (
        cluster(1.0, seed=2, host="master2", **keys) for keys in ({}, {"start": first.now + timedelta(seconds=1)})
    )
    assert "--cluster NAME" in run("why", stdin=render(first.entries + together.entries)).stderr
    assert "--cluster" not in run("why", stdin=render(first.entries + after.entries)).stderr


def test_a_live_run_forgets_apps_that_are_long_gone():
    marathon, clusters = cluster(8.0, "1.6.590"), Clusters(retention=LIVE)
    marathon.deploy(App("/stuck", cpus=64.0))
    marathon.run(2, pause=4000)
    clusters.add(logmine.parse(render(marathon.entries), types="all", timezone="UTC"))
    assert [app.app_id for app in diagnose(clusters).apps] == ["/stuck", "/web"]
    clusters.forget_the_long_gone()
    assert [app.app_id for app in diagnose(clusters).apps] == ["/stuck"]
