"""Excerpts as people post them in bug reports: short, cut off at either end, wrapped."""

import textwrap

import pytest

from tests.helpers import MATCHER, Reading, facts, record, rejections
from tests.simulator import wording
from tests.simulator.cluster import Agent

BUILDER = "mesosphere.mesos.TaskBuilder"
PORTS = "mesosphere.marathon.tasks.PortsMatcher"
SYSLOG = "May  2 10:15:30 m1 marathon[77]: "
SELECTOR = "Considering resources with roles {*} without resident reservation labels"
NO_PORTS = record("App ports are not available in the offer.", thread=50, level="WARN")


def dump(one_line=False, **amounts):
    return wording.dump("f00d-O9", "f00d-S2", Agent("kestrel", **amounts), one_line)


def no_match(offer, ports="List(10400)"):
    message = f"No matching offer for /lab/cache (need cpus=0.5, mem=96.0, disk=0.0, ports={ports}) : {offer}"
    return record(message, BUILDER, 47)


def insufficient(ports, offer, gpus=""):
    needs = f"(need cpus=0.5, mem=96.0, disk=0.0, {gpus}ports=({ports})"
    return f"Offer [f00d-O9]. Insufficient resources for [/lab/cache] {needs}, available in offer:{offer}"


def head(message, prefix=""):
    return f"{prefix}[2016-05-02 10:15:30,123] INFO {message}"


def check(text, **expected):
    [event] = rejections(text)
    assert {key: event[key] for key in expected} == expected
    return event


def test_a_constraint_without_its_closer():
    message = "Offer [f00d-O9]. Constraints for app [/lab/cache] not satisfied.\nThe conflicting constraints are: ["
    check(
        record(message + 'field: "tier"\noperator: CLUSTER\nvalue: "gold"\n]', prefix=SYSLOG),
        app_id="/lab/cache",
        reasons=["UnfulfilledConstraint"],
        constraints=[{"field": "tier", "operator": "CLUSTER", "value": "gold"}],
        hostname=None,
        truncated=False,
        source={"input": "test", "line": 1, "host": "m1", "pid": 77},
    )


def test_an_offer_cut_in_mid_token_keeps_its_host_and_proves_no_shortage():
    cut = dump(one_line=True).partition("SCALAR")[0]
    text = head(insufficient("1 dynamic", f" [{cut}"), SYSLOG).rstrip()
    check(text, hostname="kestrel", agent_id="f00d-S2", reasons=[], truncated=True)


def test_all_amounts_zero_behind_escaped_colours_is_the_wrong_role():
    results = "cpus NOT SATISFIED (0.5 > 0.0), mem NOT SATISFIED (96.0 > 0.0)"
    message = f"Offer [f00d-O9]. {SELECTOR}. Not all basic resources satisfied: {results}"
    check(
        record(message, level="#033[34mINFO #033[0;39m", prefix="May  2 10:15:30 m1 marathon: "),
        app_id=None,
        app_candidates_complete=False,
        reasons=["UnfulfilledRole", "InsufficientCpus", "InsufficientMemory"],
        inferred=["UnfulfilledRole"],
    )


@pytest.mark.parametrize(
    "text",
    [
        "WARN Insufficient resources remaining for task 'ct:17:0:nightly:', will append to queue. (Needed: [cpus: 1",
        "  stack_1 | * Actor[akka://marathon/user/launchQueue#5] (mesosphere.marathon.core.Coordinator:t-5)\n"
        + record("Adding HTTP support.", "mesosphere.chaos.http.HttpModule", prefix="  stack_1 | marathon stdout | "),
        record(
            "Finished processing f00d-O9 from kestrel. Matched 0 ops after 1 passes. cpus(*) 2.0 left.",
            "mesosphere.marathon.core.matcher.manager.impl.OfferMatcherManagerActor",
        ),
    ],
    ids=["chronos", "start-up", "finished offer"],
)
def test_what_only_resembles_a_rejection_is_none(text):
    reading = Reading(text)
    assert (reading.of("rejection"), reading.warnings) == ([], [])


def test_a_whole_offer_that_fits_gives_no_reason_and_says_what_is_unchecked():
    text = record(insufficient("", f" [{dump(one_line=True)}]", "gpus=0, "), BUILDER + "$")
    event = check(text, reasons=[], shortfalls=[], hostname="kestrel", truncated=False)
    assert {"UnfulfilledConstraint", "InsufficientPorts"} <= set(event["unchecked"])


def test_a_required_port_with_a_closer_that_ends_before_its_offer():
    reason = "Offer [f00d-O9]. Couldn't find host port 7001 (of 7001, 7000) in any offered range for app [/lab/cache]"
    prefix = "May  2 10:15:30 ip-*-*-*-* marathon[77]: "
    text = record(reason, PORTS, 82, prefix=prefix) + head(insufficient("[7001, 7000] required", "\n"), prefix)
    event = check(text, reasons=["InsufficientPorts"], missing_ports=[7001], truncated=True, offer=None)
    assert event["needs"]["ports"] == [7001, 7000]


def test_a_paste_that_starts_and_ends_in_mid_record():
    start = f'Conflicting constraints are: [field: "hostname"\noperator: UNIQUE\n] ({MATCHER}:39)\n'
    end = no_match(dump()).partition("framework_id {")[0] + "framework_id {"
    check(
        textwrap.indent(start + head("All\n") + NO_PORTS + end, SYSLOG),
        app_id="/lab/cache",
        offer_id="f00d-O9",
        reasons=["UnfulfilledConstraint", "InsufficientPorts"],
        truncated=True,
        time="2016-05-02T10:15:30.123Z",
    )


def test_a_bare_tag_before_the_wording_of_0_13():
    results = "cpu NOT SATISFIED (0.5 > 0.25), disk SATISFIED (0.0 <= 0.0), mem SATISFIED (96.0 <= 900.0)"
    said = f"Offer ID: [f00d-O9]. Considered resources with roles: [*]. Not all basic resources satisfied: {results}"
    check(
        record(said, prefix="marathon ") + head(insufficient("1 dynamic", "\n"), "marathon "),
        app_id="/lab/cache",
        shortfalls=[{"resource": "cpus", "needed": 0.5, "offered": 0.25}],
        truncated=True,
    )


def test_three_records_are_one_attempt():
    mappings = "Assigned: [PortMapping(80,31005,10000,tcp), PortMapping(443,443,10001,tcp)]"
    first = record(f"All assigned host ports must be present in the resource offer.\n{mappings}", PORTS, 49)
    text = first + NO_PORTS + no_match(dump(), "Vector(31005, 443)")
    check(text, reasons=["InsufficientPorts"], missing_ports=[443], truncated=False)
    check(text.partition("ranges {")[0], reasons=["InsufficientPorts"], missing_ports=[], truncated=True)


def test_service_ports_prove_nothing():
    check(no_match(dump()), reasons=[], missing_ports=[], truncated=False)


def test_a_shortage_that_0_8_does_not_log_is_inferred():
    check(no_match(dump(mem=64.0)), reasons=["InsufficientMemory"], inferred=["InsufficientMemory"])


def test_a_wrapped_suffix_is_no_truncation():
    results = "cpu not in offer, disk SATISFIED (0.0 <= 0.0), mem not in offer"
    said = f"Offer ID: [f00d-O9]. Considered resources with roles: [lab]. Not all basic resources satisfied: {results}"
    text = "marathon[77]: " + record(said).replace("mesos.Res", "mesos.\nRes")
    check(text, reasons=["UnfulfilledRole", "InsufficientCpus", "InsufficientMemory"], truncated=False)


@pytest.mark.parametrize("width", [60, 80, 97, 132])
def test_a_terminal_can_wrap_a_line_anywhere(width):
    line = record(insufficient("1 dynamic", f" [{dump(one_line=True, cpus=0.25)}]"), BUILDER).rstrip()
    hard = "\n".join(line[start : start + width] for start in range(0, len(line), width))
    for wrapped in (hard, textwrap.fill(line, width, break_on_hyphens=False)):
        assert facts(rejections(wrapped + "\n")) == facts(rejections(line + "\n")) != []


def test_a_repeated_message_is_that_many_attempts_with_the_same_ids():
    line = record("App ports are not available in the offer.", thread=50, level="WARN")
    reduced = rejections(f"{SYSLOG}{line}{SYSLOG}message repeated 3 times: [ {line.rstrip()}]\n")
    assert facts(reduced) == facts(rejections((SYSLOG + line) * 4))
    assert len({event["id"] for event in reduced}) == 4


def test_protobuf_escapes_doubles_and_unknown_fields():
    offer = (
        'id { value: "f00d-O9" } slave_id { value: "f00d-S2" } hostname: "kestrel" '
        'resources { name: "disk" type: SCALAR scalar { value: 2.5E7 } role: "db" '
        'disk { source { type: MOUNT mount { root: "/srv/a" } } } reservation { principal: "ops" } 14: 0x1f } '
        'attributes { name: "site" type: TEXT text { value: "Malm\\303\\266 \\"}\\"" } } '
        '8: { 1: "http" 2: { 3: 5051 } } unavailability { start { nanoseconds: 1500000000000000000 } } '
        'domain { fault_domain { region { name: "north" } zone { name: "north-2" } } }'
    )
    read = check(record(insufficient("", f" [{offer}]"), BUILDER), truncated=False)["offer"]
    assert read["attributes"] == [{"name": "site", "text": 'Malmö "}"'}]
    [disk] = read["resources"]
    assert (disk["scalar"], disk["disk"]["root"], disk["reservation"]) == (25e6, "/srv/a", {"principal": "ops"})
    assert (read["region"], read["zone"]) == ("north", "north-2")
    assert read["maintenance"]["start"] == "2017-07-14T02:40:00.000Z"


def test_a_deployment_plan_cannot_imitate_a_rejection():
    forged = no_match(dump()).partition("\n")[0]
    plan = f'Deploy plan with force=false:\nDeploymentPlan\n  * Start(App(/x, cmd="echo {forged}"))\n '
    assert rejections(record(plan, "mesosphere.marathon.MarathonSchedulerService")) == []


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (SYSLOG + "[4.8K blob data]", "--all"),
        ('{"MESSAGE":null,"__REALTIME_TIMESTAMP":"1462184130000000","_PID":"77"}', "--all"),
        ("May  2 10:15:30 m1 systemd-journald[3]: Suppressed 52 messages from marathon.service", "RateLimitBurst"),
    ],
)
def test_a_loss_in_the_journal_says_what_to_do(line, advice):
    reading = Reading(f"{line}\n" + no_match(dump()))
    assert advice in "".join(reading.warnings)
    assert len(reading.of("rejection")) == 1


def test_a_line_lost_inside_a_dump_proves_no_shortage():
    text = record(insufficient("[31005] required", "\n" + dump(cpus=2.0, mem=512.0)), BUILDER)
    lines = text.splitlines(keepends=True)
    assert check(text, reasons=[])["offer"]["resources"]
    for lost in range(1, len(lines) - 1):
        check("".join(lines[:lost] + lines[lost + 1 :]), reasons=[])


@pytest.mark.parametrize("torn", ['{"id": "/lab",\n', '{\n  "cpus": 1,\n', '{"a": 1,\r"b": oops\n'])
def test_a_log_below_torn_json_does_not_depend_on_where_reads_end(torn):
    data = (torn + "2016-05-02T10:15:30Z m1 marathon[77]: " + no_match(dump(one_line=True))).encode()
    whole = Reading(data)
    assert [event["source"]["pid"] for event in whole.of("rejection")] == [77]
    for cut in range(len(torn) + 40):
        assert Reading(data[:cut], data[cut:]).events == whole.events, cut


def test_a_line_that_lost_the_end_of_its_prefix_does_not_depend_on_where_reads_end():
    stamp = "2016-05-02 10:15:30.123000"
    lines = [f"{stamp} +0000 UTC {line}\n" for line in no_match(dump()).splitlines()]
    lines.insert(8, f"{stamp}\n")
    assert Reading("".join(lines)).events == Reading(*lines).events == Reading("".join(lines[:8] + lines[9:])).events


@pytest.mark.parametrize(
    "intruder", ["  I0502 10:15:30.1 7 sched.cpp:1] Hello", "sshd[9]: Hello", "db_1  | hello", "  "]
)
def test_another_writers_line_in_a_bare_record_is_passed_over_wherever_reads_end(intruder):
    lines = no_match(dump()).splitlines(keepends=True)
    expected = Reading(*lines).events
    lines.insert(12, f"{intruder}\n")
    assert Reading("".join(lines)).events == Reading(*lines).events == expected
