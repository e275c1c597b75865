"""`fit` and `capacity` leave nothing out in silence, and speak each scheduler's language."""

import re

import pytest

import logmine
from logmine.views.planning import render_capacity, render_fit
from logmine.views.widgets import as_text
from tests.helpers import ROOT
from tests.replies import agent

CLUSTER = ROOT / "samples/kubernetes/cluster.yaml"


def flat(view):
    return " ".join(as_text(view).split())


def test_a_loss_has_every_app_and_the_view_counts_those_that_it_leaves_out():
    agents = [agent("a", cpus=9, used_resources={"cpus": 9, "mem": 288}), agent("b", cpus=0.5)]
    apps = [
        {"id": f"/app{n}", "cpus": 1, "mem": 32, "instances": 1, "tasks": [{"id": f"t{n}", "host": "a"}]}
        for n in range(9)
    ]
    events = [each for reply in ({"slaves": agents}, {"apps": apps}) for each in logmine.parse(reply, types="all")]
    answer = logmine.capacity(events)
    [loss] = answer.clusters[0].losses
    assert len(loss.apps) == 9
    assert "and 6 more" in flat(render_capacity(answer))


VOLUME = {"volumes": [{"containerPath": "data", "mode": "RW", "persistent": {"size": 1}}]}


@pytest.mark.parametrize(
    ("keys", "unchecked", "named"),
    [
        ({"acceptedResourceRoles": ["edge"]}, "UnfulfilledRole", "its accepted roles (edge)"),
        ({"container": {"type": "MESOS", **VOLUME}}, "VolumeUnavailable", "its persistent volumes"),
    ],
)
def test_what_means_nothing_on_another_schedulers_nodes_is_named(keys, unchecked, named):
    [app] = (answer := logmine.fit(CLUSTER, definition={"id": "/a", "cpus": 1, "mem": 64, **keys})).apps
    assert unchecked in app.unchecked and not answer.all_fit
    assert any(named in note for note in app.notes)


def test_a_definition_with_only_amounts_fits_on_another_schedulers_nodes():
    assert logmine.fit(CLUSTER, definition={"id": "/a", "cpus": 1, "mem": 64, "acceptedResourceRoles": ["*"]}).all_fit


def test_kubernetes_answers_speak_of_nodes_pods_and_taints():
    views = [
        render_capacity(logmine.capacity(CLUSTER)),
        render_fit(logmine.fit(CLUSTER, cpus=3, instances=9)),
        render_fit(logmine.fit(CLUSTER, without=["n1"])),
    ]
    said = " ".join(map(flat, views))
    assert "the taint dedicated=db:NoSchedule" in said and "0 of 9 pods fit" in said
    assert said.startswith("2 nodes") and "Set aside by dedicated=db:NoSchedule: 1 node (n3), with 4 cpus" in said
    assert re.findall(r"\b(?:host|agent|role|offer|instance|TAINT)\w*", said) == []
