"""What keeps `why` small changes no answer."""

import msgspec
from hypothesis import given
from hypothesis import strategies as st

import logmine
from logmine.schedulers.marathon.why.latest import LatestRefusals
from logmine.schedulers.shared.recent_keys import RecentKeys
from logmine.views.terminal import render as render_answer
from logmine.views.widgets import as_text
from tests.helpers import SAMPLES, Reading, run
from tests.simulator import RELEASES, render, simulate

# Small numbers are their own hashes, so these meet in one slot.
KEYS = st.integers(1, 12).map(lambda number: number * 7 - 1) | st.text("ab", min_size=1, max_size=3)


@given(st.lists(st.tuples(KEYS, st.integers(-1, 1)), max_size=80))
def test_a_key_keeps_its_count_for_as_long_as_the_window_says(steps):
    keys, counts, since = RecentKeys(4), {}, {}
    for key, by in steps:
        before = keys.shift(key, by)
        assert before in ([counts.get(key, 0)] if len(since.get(key, ())) < 4 else [counts[key], 0])
        for others in since.values():
            others.add(key)
        counts[key], since[key] = before + by, set()


def test_old_keys_are_forgotten():
    keys = RecentKeys(4)
    assert [keys.shift(key, 1) for key in (*range(1, 10), 9, 1)] == [0] * 9 + [1, 0]


def test_counts_outlast_the_growth_of_the_table():
    keys, names = RecentKeys(5_000), [f"key {number}" for number in range(5_000)]
    assert not any([keys.shift(name, len(name)) for name in names])
    assert [keys.shift(name, 0) for name in names] == list(map(len, names))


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
