"""What a report opens with, and what it leaves out."""

import json
import re
from datetime import date, timedelta

import logmine
from logmine.answers import timeline
from logmine.answers.clusters import Present
from logmine.answers.history import History
from logmine.answers.report import report_on
from logmine.model.filters import Filter
from tests.helpers import SAMPLES, run
from tests.kubernetes.dumps import listed, pending, ready
from tests.kubernetes.objects import spec_of
from tests.simulator import Agent, App, Marathon, render


def three_days():
    """/shop/api waits for an hour on the first day, none on the second, and two apps on the third."""
    marathon = Marathon("1.9.109", [Agent("n1", cpus=1.0)])
    marathon.start()
    for name, minutes, keys, pause in (
        ("/shop/api", 60, {"cpus": 4.0}, 2 * 86_400),
        ("/shop/web", 30, {"cpus": 4.0}, 600),
        ("/data/etl/job", 70, {"fixed_ports": (80,)}, 600),
    ):
        marathon.deploy(app := App(name, **keys))
        marathon.run(minutes, pause=60)
        marathon.stop(app)
        marathon.idle(pause)
    marathon.deploy(App("/quick", cpus=0.1))
    marathon.run(pause=0.1)
    return render(marathon.entries)


def test_it_opens_with_the_worst_app_the_main_cause_and_the_worst_day():
    said = " ".join(run("report", stdin=three_days()).stdout.decode().split())
    assert said.startswith(
        "/data/etl/job waited longest (1h 10m), the main cause was resources (56% of the waiting time), "
        "and the worst day was 2016-05-04 (1h 40m)."
    )


def test_groups_and_namespaces_have_totals():
    groups = logmine.report(three_days(), timezone="UTC").groups
    assert [(each.group, each.apps, round(each.seconds / 60)) for each in groups] == [
        ("/shop", 2, 90),
        ("/data/etl", 1, 70),
        ("/", 1, 0),
    ]
    dump = json.dumps(listed(ready("n1"), pending(spec_of("9")))).encode()
    assert "By namespace" in run("report", stdin=dump).stdout.decode()


def test_rows_of_zeros_are_left_out_and_hosts_come_only_when_asked_for():
    said, verbose = (run("report", *flags, stdin=three_days()).stdout.decode() for flags in ((), ["--verbose"]))
    assert "Not listed: 1 wait of under a second." in " ".join(said.split())
    assert not any(each in said for each in ("/quick", "2016-05-03", " 0s", "Hosts that refused most"))
    assert "Hosts that refused most" in verbose
    whole = json.loads(run("report", "--json", stdin=three_days()).stdout)
    assert (len(whole["apps"]), len(whole["days"]), len(whole["hosts"])) == (4, 3, 1)


def test_a_timeline_that_is_cut_short_says_so_whatever_the_order_of_the_input(monkeypatch):
    monkeypatch.setattr(timeline, "_KEPT_EVENTS", 4)
    marathon = Marathon("1.9.109", [Agent("n1", cpus=1.0)])
    for _ in range(10):
        marathon.deploy(app := App("/a", cpus=4.0))
        marathon.run(2, pause=60)
        marathon.stop(app)
        marathon.wait(60)
    events = list(logmine.parse(render(marathon.entries), types="all", timezone="UTC"))
    for ordered in (events, [*events[30:], *events[:30]]):
        (history := History(Filter(), every_timeline=True)).add(ordered)
        steps = [each.what for each in report_on(history, Present(), "UTC").timeline]
        assert steps == ["omitted", *["queued", "cause", "dequeued"] * 2]


def test_a_launch_after_a_lost_stretch_is_not_timed_from_an_earlier_wait():
    marathon = Marathon("1.9.109", [Agent("n1")])
    for _ in range(2):
        marathon.wait(timedelta(hours=2).seconds)
        lost_from = len(marathon.entries)
        marathon.deploy(App("/a"))
        lost_until = len(marathon.entries)
        marathon.run()
    del marathon.entries[lost_from:lost_until]
    placed = logmine.parse(render(marathon.entries), types="placed", timezone="UTC")
    assert [each.wait_seconds and round(each.wait_seconds) for each in placed] == [5, None]


def test_a_period_that_the_input_does_not_cover_is_no_period_without_waits():
    marathon = Marathon("1.9.109", [Agent("n1")])
    marathon.start()
    marathon.wait(3 * 86_400)
    marathon.idle(3_600)
    for period, is_covered in {
        ("--since", "2016-07-01"): False,
        ("--until", "2016-01-01"): False,
        ("--since", "2016-05-03", "--until", "2016-05-04"): False,
        ("--since", "2016-05-05"): True,
    }.items():
        said = " ".join(run("report", *period, stdin=render(marathon.entries)).stdout.decode().split())
        assert said.startswith("The input shows no wait" if is_covered else "Cannot tell whether any app waited")
        assert ("the input covers none of this period" in said) != is_covered


def test_a_stray_date_in_the_future_is_named_and_its_days_are_not_walked():
    queue = (SAMPLES / "queue.json").read_text()
    stray, changed = re.subn(r'"timestamp": ?"\d{4}', '"timestamp": "9999', queue, count=1)
    report = logmine.report(json.loads(stray), timezone="UTC")
    assert changed and int(report.days[-1].date[:4]) <= date.today().year + 1
    assert any("a time in the future, 9999-" in doubt for doubt in report.cannot_tell)
