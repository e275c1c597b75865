"""What keeps `why` small changes no answer."""

from decimal import Decimal
from unittest.mock import patch

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import logmine
from logmine.cluster.recent_keys import RecentKeys
from logmine.model.events import Source
from logmine.model.time import ends_of, is_before
from logmine.schedulers.marathon.why import latest as latest_module
from logmine.schedulers.marathon.why.duplicates import DuplicateAttempts
from logmine.schedulers.marathon.why.latest import LatestRefusals
from logmine.views.terminal import render as render_answer
from logmine.views.widgets import as_text
from tests.helpers import SAMPLES, Reading, explain, run
from tests.simulator import RELEASES, render, simulate


def test_the_last_keys_keep_their_counts_and_those_long_before_are_forgotten():
    keys, names = RecentKeys(1_000), [f"key {number}" for number in range(10_000)]
    for number, name in enumerate(names):
        assert keys.shift(name, 5 - len(name)) == 0
        assert number % 500 or keys.shift("standing", 1) == number // 500
    assert [keys.shift(name, 0) for name in names[-1_000:]] == [5 - len(name) for name in names[-1_000:]]
    assert not any([keys.shift(name, 0) for name in names[:1_000]])


def test_a_key_that_is_polled_for_weeks_stays_a_repeat():
    keys = RecentKeys(10)
    assert [keys.shift("standing", 1) for _ in range(70_000)].count(0) == 1


@pytest.mark.parametrize("app", ["/web", None], ids=["named", "unnamed"])
def test_an_attempt_has_one_first_account_whichever_comes_first(app):
    def told(offer, line):
        needs, source = logmine.Needs(1.0, 64.0, 0.0), Source("-", line)
        app_id = "/web" if line is None else app
        return logmine.Rejection(id="", time=None, app_id=app_id, source=source, offer_id=f"O{offer}", needs=needs)

    accounts = DuplicateAttempts(window=100)
    assert not any([accounts.is_duplicate(told(offer, line=1)) for offer in range(1_000)])
    assert [accounts.is_duplicate(told(offer, line=None)) for offer in (900, 999, 1_000, 0)] == [
        True,
        True,
        False,
        False,
    ]
    assert [accounts.is_duplicate(told(offer, line=1)) for offer in (1_000, 1_001)] == [True, False]


FRACTIONS = st.sampled_from(["", ".5", ".500", ".499", ".000000001"])
TIMES = st.none() | st.builds("2016-05-02T10:15:3{}{}Z".format, st.integers(0, 2), FRACTIONS)


@given(st.lists(TIMES, min_size=2))
def test_the_quick_comparisons_of_times_agree_with_their_values(times):
    def value(time):
        return Decimal(time[17:-1]) if time else 0

    assert is_before(*times[:2]) == (value(times[0]) < value(times[1]))
    known = [value(each) for each in times if each] or [0]
    assert [value(each.text) for each in ends_of(times)] == [min(known), max(known)]


def test_a_line_number_that_no_file_has_makes_its_event_unreadable():
    [first, *rest] = run("--type", "rejection", SAMPLES / "stuck-app.log").stdout.splitlines(keepends=True)
    done = run("why", stdin=b"".join([*rest, first.replace(b'"line":', b'"line":' + b"9" * 20)]))
    assert b"1 record could not be read" in done.stdout


@given(st.sampled_from(RELEASES), st.integers(0, 99))
def test_a_packed_rejection_keeps_all_that_an_answer_reads(release, seed):
    def read(event):
        unread = ("id", "app_id", "app_candidates", "app_candidates_complete")
        return {key: value for key, value in event.to_dict().items() if key not in unread}

    events = Reading(render(simulate(release, seed, rounds=1).entries)).typed
    latest, rejections = LatestRefusals(), [each for each in events if each.type == "rejection"]
    on_agents_of_their_own = [msgspec.structs.replace(each, agent_id=f"S{n}") for n, each in enumerate(rejections)]
    with patch.object(latest_module, "_MOST_UNPACKED", 3):
        for each in on_agents_of_their_own:
            latest.add(each)
    assert list(map(read, latest.by_agent())) == list(map(read, on_agents_of_their_own))


def test_the_overview_and_the_json_are_those_of_the_whole_diagnosis(monkeypatch, tmp_path):
    monkeypatch.setenv("COLUMNS", "80")
    (several := tmp_path / "log").write_bytes(render(simulate("1.9.109", apps=8).entries))
    (lone := tmp_path / "lone").write_bytes(
        run("--type", "all", "--app", "/shop/api", SAMPLES / "stuck-app.log").stdout
    )
    for path, is_lone in ((several, False), (lone, True)):
        whole = logmine.explain(logmine.parse(path, types="all", timezone="UTC"))
        assert (len(whole.apps) == 1, any(app.fixes[1:] and app.agents for app in whole.apps)) == (is_lone, True)
        assert run("why", path).stdout.decode() == as_text(render_answer(whole, False))
        assert run("why", "--json", path).stdout == msgspec.json.format(whole.to_json()) + b"\n"


@given(st.sampled_from(RELEASES), st.integers(0, 99))
def test_a_diagnosis_is_the_same_from_packed_rejections(release, seed):
    log = render(simulate(release, seed).entries)
    with patch.object(latest_module, "_MOST_UNPACKED", 1):
        packed = explain(log)
    assert packed == explain(log) != {}
