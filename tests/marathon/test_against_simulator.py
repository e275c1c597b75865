"""The simulator knows what happened; logmine must find that, and nothing else."""

import random
from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logmine.model.events import json_schema
from tests.helpers import Reading, facts, ids, rejections
from tests.simulator import ERAS, RELEASES, simulate
from tests.simulator.cluster import version
from tests.simulator.envelopes import ENVELOPES, render
from tests.simulator.marathon import SECRET


def visible_reasons(marathon, truth):
    """Less what this release's log cannot show."""
    reasons = set(truth.outcome.reasons)
    if marathon.v < (0, 13):
        reasons.discard("UnfulfilledRole")
    if marathon.v < (1, 9) and len(reasons) > 1:
        reasons.discard("DeclinedScarceResources")
    return frozenset(reasons)


def expected(marathon, with_offer=True):
    return Counter((t.app, t.offer if with_offer else None, visible_reasons(marathon, t)) for t in marathon.truth)


def found(events):
    return Counter((e["app_id"], e["offer_id"], frozenset(e["reasons"])) for e in events)


def names_no_app(release):
    return (1, 4) <= version(release) < (1, 8)


@pytest.mark.parametrize(
    ("release", "debug"),
    [(release, debug) for release in RELEASES for debug in (False, True) if debug or not names_no_app(release)],
)
def test_finds_exactly_the_true_attempts(release, debug):
    for seed in range(6):
        marathon = simulate(release, seed, debug=debug)
        reading = Reading(render(marathon.entries))
        events = reading.of("rejection")
        assert found(events) == expected(marathon, with_offer=debug or release != "0.9.1"), seed
        assert len(set(ids(reading.events))) == len(reading.events)
        assert not any(event["truncated"] for event in events)
        assert reading.warnings == []


@pytest.mark.parametrize("release", [release for release in RELEASES if names_no_app(release)])
def test_unnamed_shortages_are_never_given_a_wrong_app(release):
    right = total = 0
    for seed in range(12):
        marathon = simulate(release, seed, rounds=5, agents=10, apps=1 + seed % 8)
        events = rejections(render(marathon.entries))
        true = {(t.app, t.offer): visible_reasons(marathon, t) for t in marathon.truth}
        for event in events:
            if event["app_id"]:
                assert set(event["reasons"]) <= true[event["app_id"], event["offer_id"]]
            else:
                assert any(
                    set(event["reasons"]) <= true.get((app, event["offer_id"]), set())
                    for app in event["app_candidates"]
                )
        same = Counter((offer, reasons) for (_, offer), reasons in true.items())
        same &= Counter((event["offer_id"], frozenset(event["reasons"])) for event in events)
        right, total = right + same.total(), total + max(len(true), len(events))
    assert right / total >= 0.97


@pytest.mark.parametrize("release", RELEASES)
def test_hosts_amounts_and_constraints_are_the_true_ones(release):
    marathon = simulate(release, seed=3, debug=release == "0.9.1" or names_no_app(release))
    true = {(t.app, t.offer): t for t in marathon.truth}
    for event in rejections(render(marathon.entries)):
        truth = true[event["app_id"], event["offer_id"]]
        outcome = truth.outcome
        assert (event["hostname"], event["agent_id"]) == (truth.host, truth.agent)
        assert {s["resource"]: (s["needed"], s["offered"]) for s in event["shortfalls"]} == {
            name: outcome.compared[name] for name in outcome.short
        }
        if release != "0.7.0":
            assert [tuple(filter(None, each.values())) for each in event["constraints"]] == outcome.constraints
            assert event["missing_ports"][:1] == [outcome.missing_port] * bool(outcome.missing_port)
        assert not set(event["unchecked"]) & set(event["reasons"])


@pytest.mark.parametrize("release", RELEASES)
def test_each_launch_and_each_wait_is_one_event(release):
    for debug in (False, True):
        marathon = simulate(release, seed=4, debug=debug)
        reading = Reading(render(marathon.entries))
        assert marathon.launches
        assert Counter(event["app_id"] for event in reading.of("placed")) == Counter(
            app for app, _ in marathon.launches
        )
        assert len(reading.of("queued")) == 5
        assert len(reading.of("dequeued")) == 5 - len(marathon.waiting)


@pytest.mark.parametrize("release", ["0.8.1", "0.11.1", *ERAS])
def test_every_envelope_gives_the_same_events_and_ids(release):
    entries = simulate(release, seed=3, rounds=2).entries
    bare = Reading(render(entries, "bare"))
    assert bare.of("rejection")
    for envelope in ENVELOPES:
        # logstash has no akka layout, and came with 1.3.
        if envelope != "logstash" or version(release) >= (1, 3):
            reading = Reading(render(entries, envelope))
            assert facts(reading.events) == facts(bare.events), envelope
            assert reading.warnings == [], envelope


@pytest.mark.parametrize("release", ERAS)
def test_events_follow_the_schema_and_hold_no_secret(release):
    validator = jsonschema.Draft202012Validator(json_schema())
    reading = Reading(render(simulate(release, seed=4, rounds=1, debug=True).entries))
    for event in reading.events:
        validator.validate(event)
    assert SECRET not in str(reading.events)
    assert not validator.is_valid({key: value for key, value in reading.events[0].items() if key != "time"})


@pytest.mark.parametrize("envelope", ["syslog", "rfc3339", "json"])
def test_masters_and_other_daemons_can_interleave_line_by_line(envelope):
    masters = [
        simulate(release, seed, host=f"m{seed}", pid=900 + seed)
        for seed, release in enumerate(("0.8.2", "0.10.1", "1.6.590"))
    ]
    streams = [render(marathon.entries, envelope).splitlines(keepends=True) for marathon in masters]
    streams.append([b"May  2 10:15:05 m0 mesos-master[7]: I0502 10:15:05.1 Offer [x] } (a.b:c)\n"] * 500)
    apart = [rejections(b"".join(stream)) for stream in streams[:3]]
    turns = [number for number, stream in enumerate(streams) for _ in stream]
    random.Random(1).shuffle(turns)
    remaining = [iter(stream) for stream in streams]
    mixed = rejections(b"".join(next(remaining[number]) for number in turns))
    for number, own in enumerate(apart):
        assert facts(event for event in mixed if event["source"]["host"] == f"m{number}") == facts(own)


LOGS = {
    release: simulate(release, seed=7, rounds=1, agents=4, apps=3, start=datetime(2016, 5, 2, 10, 15, 54, 990000, UTC))
    for release in ERAS
}


@given(
    st.sampled_from(ERAS), st.sampled_from(sorted(ENVELOPES)), st.lists(st.floats(0, 1), max_size=200), st.booleans()
)
def test_where_reads_end_changes_nothing(release, envelope, cuts, crlf):
    data = render(LOGS[release].entries, envelope)
    data = data.replace(b"\n", b"\r\n") if crlf and envelope != "export" else data
    ends = [0, *sorted(int(cut * len(data)) for cut in cuts), len(data)]
    whole = Reading(data).events
    assert Reading(*(data[start:end] for start, end in pairwise(ends))).events == whole
    assert Reading(*data.splitlines(keepends=True)).events == whole


@pytest.mark.parametrize("release", ["0.10.1", "1.1.7", "1.6.590", "1.9.109"])
def test_a_pause_after_any_line_keeps_every_id(release):
    lines = render(simulate(release, rounds=2).entries).splitlines(keepends=True)
    whole = Counter(ids(Reading(b"".join(lines)).events))
    in_constraints = [number for number, line in enumerate(lines) if b"conflicting constraints" in line][:3]
    assert in_constraints
    anywhere = random.Random(release).sample(range(len(lines)), 20)
    for cut in (*anywhere, *(number + step for number in in_constraints for step in range(3))):
        events = Reading(b"".join(lines[:cut]), None, b"".join(lines[cut:])).events
        assert not whole - Counter(ids(events))
        extra = [event for event in events if event["id"] not in whole]
        assert len(events) == whole.total() + len(extra)
        # The pause can take away the proof that a shortage and a constraint were one attempt.
        assert all(names_no_app(release) and "UnfulfilledConstraint" in event["reasons"] for event in extra)


def is_true_shortfall(shortfall, truth, event):
    needed, offered = truth.outcome.compared[shortfall["resource"]]
    # Without the reason line the accepted roles are unknown, and `offered` counts every role.
    if truth.outcome.wrong_role and event["needs"]["roles"] is None and event["offer"]:
        in_any_role = [each["scalar"] for each in event["offer"]["resources"] if each["name"] == shortfall["resource"]]
        return shortfall["needed"] in (None, needed) and shortfall["offered"] in (offered, *in_any_role)
    return shortfall["needed"] in (None, needed) and shortfall["offered"] == offered


def assert_nothing_invented(marathon, events):
    for event in events:
        possible = [
            truth
            for truth in marathon.truth
            if event["app_id"] in (None, truth.app)
            and event["offer_id"] in (None, truth.offer)
            and event["hostname"] in (None, truth.host)
            and event["agent_id"] in (None, truth.agent)
            and set(event["reasons"]) <= set(truth.outcome.reasons)
            and all(is_true_shortfall(each, truth, event) for each in event["shortfalls"])
            and all(tuple(filter(None, each.values())) in truth.outcome.constraints for each in event["constraints"])
        ]
        assert possible, event
    assert len(events) <= len(marathon.truth) + sum(
        bool(t.outcome.short and t.outcome.constraints) for t in marathon.truth
    )


@pytest.mark.parametrize("release", ERAS)
def test_a_log_cut_at_any_byte_invents_nothing(release):
    marathon = LOGS[release]
    data = render(marathon.entries, "bare")
    for cut in random.Random(release).sample(range(len(data)), 150):
        assert_nothing_invented(marathon, rejections(data[:cut]))
        assert_nothing_invented(marathon, rejections(data[cut:]))
