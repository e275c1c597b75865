"""Marathon's queue JSON, from files and from a server."""

import base64
import copy
import json
import re

import pytest
import trustme

from tests.helpers import SAMPLES, Reading, explain, facts, json_lines, run, wait_until, whole_lines
from tests.servers import serving
from tests.simulator import wording
from tests.simulator.cluster import Agent, App
from tests.simulator.envelopes import render
from tests.simulator.marathon import Marathon

TEXT = (SAMPLES / "queue.json").read_text()
QUEUE = json.loads(TEXT)
ITEM = QUEUE["queue"][0]
EVENTS = Reading(TEXT).events


def test_offers_become_rejections_with_shortfalls_over_the_accepted_roles():
    found = {event["hostname"]: event for event in Reading(TEXT).of("rejection")}
    assert found["edge1.example"]["reasons"] == ["UnfulfilledRole", "InsufficientCpus", "InsufficientMemory"]
    assert [tuple(each.values()) for each in found["edge1.example"]["shortfalls"]] == [("cpus", 2, 0), ("mem", 1024, 0)]
    assert found["node1.example"]["shortfalls"] == [{"resource": "cpus", "needed": 2, "offered": 1.5}]
    assert found["gpu1.example"]["categories"] == ["policy"]


def test_a_pod_needs_its_executor_too():
    needs = Reading(TEXT).of("queued")[1]["needs"]
    assert (needs["cpus"], needs["mem"], needs["disk"], needs["ports"]) == (0.6, 288, 10, [2525])


def test_the_funnel_is_marathons_own_and_its_counters_are_not_added():
    app = explain(TEXT.encode())["/shop/reports"]
    assert (app["rejections"], app["marathon_counters"]["unused_offers"]) == (3, 15)
    bare = {key: value for key, value in ITEM.items() if key != "processedOffersSummary"}
    computed = explain(json.dumps(bare).encode())["/shop/reports"]["funnel_last_offers"]
    assert computed == ITEM["processedOffersSummary"]["rejectSummaryLastOffers"]


def test_the_forms_that_the_dcos_cli_prints():
    listed = json.dumps([{"app": None, "pod": None, **item} for item in QUEUE["queue"]], indent=4)
    assert facts(Reading(listed).events) == facts(EVENTS)
    details = f"$ dcos marathon debug details /shop/reports --json\n{json.dumps(ITEM, indent=2, sort_keys=True)}\n"
    assert facts(Reading(details).events) == facts(EVENTS[:4])


def test_the_queue_of_1_3_has_only_waits():
    old = {"queue": [{"app": {"id": "/a", "cpus": 1}, "count": 2, "delay": {"timeLeftSeconds": 0, "overdue": True}}]}
    assert "does not show why" in explain(json.dumps(old).encode())["/a"]["verdict"]


def test_snapshots_in_one_file_count_an_offer_once_and_show_who_left():
    apps = explain(f"{TEXT}{json.dumps(QUEUE)}{json.dumps({'queue': [ITEM]})}".encode())
    assert (apps["/shop/reports"]["rejections"], apps["/shop/mailer"]["state"]) == (3, "gone")


@pytest.mark.parametrize("release", ["1.6.590", "1.9.109"])
def test_an_attempt_in_both_a_log_and_a_snapshot_counts_once(release, tmp_path):
    marathon = Marathon(release, [agent := Agent("n1", cpus=1.0)])
    marathon.start()
    marathon.deploy(App("/a", cpus=2.0))
    marathon.run(3)
    last = marathon.truth[-1]
    unused = {"offer": wording.offer_json(last.offer, last.agent, agent), "reason": ["InsufficientCpus"]}
    item = {"app": {"id": "/a", "cpus": 2, "mem": 512}, "count": 1}
    item["lastUnusedOffers"] = [{**unused, "timestamp": last.time.isoformat()}]
    (tmp_path / "log").write_bytes(render(marathon.entries))
    (tmp_path / "queue").write_text(json.dumps(item))
    for order in (("log", "queue"), ("queue", "log")):
        [app] = json.loads(run("why", "--json", *order, cwd=tmp_path).stdout)["apps"]
        assert (app["rejections"], len(app["agents"])) == (3, 1)


def test_a_definitions_secrets_reach_no_output(tmp_path):
    outputs = [run(*args, stdin=TEXT.encode()) for args in (["--type", "all"], ["why", "--json"])]
    outputs.append(run("why", "--html", tmp_path / "page", stdin=TEXT.encode()))
    outputs.append(run("--unparsed", tmp_path / "bad", stdin=TEXT.replace('"count": 1', '"count": []').encode()))
    everything = str(outputs) + (tmp_path / "page").read_text() + (tmp_path / "bad").read_text()
    assert "not-a-real-password" not in everything and "report --daily" not in everything


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (TEXT[:900], "the JSON is broken"),
        ('{"name": "something else"}', "of an unknown kind"),
        ('{"queue": [{"app": {"id": 7}}]}', "unexpected shape"),
        ("[" * 20_000, "limit of 64 levels"),
    ],
    ids=["cut", "unknown", "mistyped", "deep"],
)
def test_unusable_json_says_why(text, said):
    done = run(stdin=text.encode())
    assert done.returncode == 1
    assert said in done.stderr


@pytest.mark.parametrize("number", ["inf", "-inf", "NaN"])
@pytest.mark.parametrize("key", ["scalar", "cpus", "mem", "timeLeftSeconds"])
def test_a_number_that_is_not_finite_is_refused(key, number):
    done = run(
        "--strict", "--type", "all", stdin=re.sub(rf'"{key}": [\d.]+', f'"{key}": "{number}"', TEXT, count=1).encode()
    )
    assert done.returncode == 1
    *read, said = json_lines(done.stdout)
    assert 0 < len(read) < len(EVENTS) and said["what"] == "unreadable"
    assert all(event in facts(EVENTS) for event in facts(read) if event["type"] != "notice")
    assert "unexpected shape" in done.stderr and key in done.stderr


def marathon_at(prefix="", authorization=None, queue=lambda: QUEUE):
    def answer(path, query, headers):
        if headers["Authorization"] != authorization:
            return 401, b"<html>Unauthorized</html>"
        return (200, queue()) if (path, query) == (f"{prefix}/v2/queue", {"embed": "lastUnusedOffers"}) else None

    return answer


@pytest.mark.parametrize("path", ["", "/", "/v2/queue"])
def test_a_url_gives_what_the_file_does(path):
    with serving(marathon_at("/service/marathon", "token=abc.def")) as url:
        done = run(f"{url}/service/marathon{path}", "--type", "all", env={"DCOS_ACS_TOKEN": "abc.def", "DCOS_URL": url})
    assert facts(json_lines(done.stdout)) == facts(EVENTS)


def test_basic_auth_and_its_failure():
    with serving(marathon_at(authorization="Basic " + base64.b64encode(b"ops:opensesame").decode())) as url:
        from_environment = run(url, env={"LOGMINE_HTTP_USER": "ops", "LOGMINE_HTTP_PASSWORD": "opensesame"})
        in_url, refused = (run(url.replace("//", f"//ops:{word}@")) for word in ("opensesame", "opensesame2"))
    assert from_environment.stdout == in_url.stdout != b""
    assert refused.returncode == 1
    assert "401" in refused.stderr and "LOGMINE_HTTP_USER" in refused.stderr
    assert "opensesame" not in f"{in_url.stdout}{in_url.stderr}{refused.stderr}"


def test_no_leader():
    with serving(lambda *_: (503, b"Could not determine the current leader")) as url:
        done = run("why", url)
    assert (done.returncode, done.stdout) == (1, b"")
    assert "Marathon has no leader" in done.stderr


def test_https_needs_the_clusters_ca(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with serving(marathon_at(), authority.issue_cert("127.0.0.1")) as url:
        assert "--ca-file" in run(url).stderr
        assert len(json_lines(run(url, "--ca-file", tmp_path / "ca.pem").stdout)) == 3


def test_following_a_url_writes_only_what_is_new(start, tmp_path):
    later = copy.deepcopy(QUEUE)
    later["queue"][0]["lastUnusedOffers"][0]["offer"]["id"] = "newer"
    replies = [QUEUE, QUEUE, QUEUE, b"half a repl", later, later, later]
    with serving(marathon_at(queue=lambda: replies.pop(0) if replies else later)) as url:
        start(url, "--follow", "--interval", "0.05", "-o", tmp_path / "events")
        wait_until(lambda: not replies)
    assert [event["offer_id"][-3:] for event in whole_lines(tmp_path / "events")] == ["O90", "O91", "O92", "wer"]
