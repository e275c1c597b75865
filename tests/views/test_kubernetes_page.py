"""The page of `why` about Kubernetes, in a browser."""

import json
import re

from playwright.sync_api import expect

from tests.kubernetes.dumps import listed, pending, ready, running, stored
from tests.kubernetes.objects import spec_of

GPU = "nvidia.com/gpu"
WEB = "#app::default/deployment/web:kubernetes"


def dump(spec, *items):
    return json.dumps(
        listed(*items, pending(spec, "0/3 nodes are available: 1 Insufficient cpu."), stored(spec))
    ).encode()


def test_groups_are_headed_in_kubernetes_words(visit):
    tainted = ready("tainted", zone="b", taints=[{"key": "db", "effect": "NoSchedule"}])
    nodes = tainted, ready("closed", zone="b", unschedulable=True), ready("far", zone="a")
    page = visit(dump(spec_of(nodeSelector={"topology.kubernetes.io/zone": "b"}), *nodes), anchor=WEB)
    said = " ".join(page.locator(".group :is(summary, th)").all_inner_texts())
    assert all(words in said for words in ("1 node", "the taint db:NoSchedule", "cordoned", "nodeSelector", "memory"))
    assert not re.search(r"TAINT|\bIS\b|maintenance|host|cpus", said)


def test_a_button_copies_the_patch(visit):
    page = visit(dump(spec_of("5"), ready("n1")), anchor=WEB)
    command = page.locator(".fixes pre").first.inner_text()
    page.locator(".copy").first.click()
    expect(page.locator(".copy").first).to_have_text("Copied")
    page.press("#filter", "Control+v")
    assert page.input_value("#filter") == command and command.startswith("kubectl patch")


def test_for_a_gpu_pod_the_verdict_agrees_with_the_table_and_no_fix_takes_its_gpu(visit):
    spec = spec_of("3")
    spec["containers"][0]["resources"]["requests"][GPU] = "1"
    busy = running("other-0", "with-gpu", spec_of("2"), ("ReplicaSet", "other"))
    page = visit(dump(spec, ready("with-gpu", more={GPU: "1"}), ready("plain", "16"), busy), anchor=WEB)
    short_of_cpu = page.locator(".group", has=page.locator("summary .fail", has_text="cpu"))
    assert short_of_cpu.locator("td:first-child").all_inner_texts() == ["with-gpu"]
    [clause] = [each for each in page.inner_text(".verdict").split("; ") if "too little cpu" in each]
    assert "with-gpu" in clause and "plain" not in clause
    fixes = page.locator(".fixes strong").all_inner_texts()
    assert "cpu request" in fixes[0] and not any("→ 0" in each for each in fixes)
