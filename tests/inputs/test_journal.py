import signal
import subprocess

import pytest

from tests.helpers import Reading, facts, ids, rejections, run, wait_until, whole_lines
from tests.journals import REMOTE, append_to_journal, journalctl, needs_journal, path_with_journal
from tests.simulator import simulate
from tests.simulator.envelopes import render

pytestmark = needs_journal

MODES = (
    *("short", "short-precise", "short-iso", "short-iso-precise", "short-full", "short-monotonic", "short-delta"),
    *("short-unix", "with-unit", "cat", "json", "json-seq", "json-sse", "export"),
)


@pytest.mark.parametrize("entry_per_line", [True, False])
@pytest.mark.parametrize("release", ["0.8.2", "1.1.7", "1.6.590"])
def test_every_mode_gives_the_same_events(release, entry_per_line, tmp_path):
    entries, journal = simulate(release, seed=3, rounds=2).entries, tmp_path / "test.journal"
    append_to_journal(journal, entries, entry_per_line)
    expected = facts(Reading(render(entries, "bare")).events)
    for mode in MODES:
        for flags in ((), ("--all", "--no-hostname", "--show-cursor")):
            reading = Reading(journalctl(journal, "-o", mode, *flags))
            assert (facts(reading.events), reading.warnings) == (expected, []), (mode, flags)


def test_pretty_json_is_read_as_plain_json_is(tmp_path):
    append_to_journal(journal := tmp_path / "test.journal", simulate("1.1.7").entries)
    pretty, plain = (Reading(journalctl(journal, "-o", form)).events for form in ("json-pretty", "json"))
    assert facts(pretty) == facts(plain) != []


def test_a_form_that_is_not_read_is_named(tmp_path):
    append_to_journal(journal := tmp_path / "test.journal", simulate("1.1.7").entries)
    for data in (journalctl(journal, "-o", "verbose"), journal.read_bytes()):
        done = run(stdin=data)
        assert done.returncode == 1
        assert "-o json" in done.stderr


def test_a_journal_is_resumed_by_cursor(start, tmp_path):
    entries, journal, output = simulate("1.9.109", rounds=4).entries, tmp_path / "test.journal", tmp_path / "events"
    middle = next(n for n in range(len(entries) // 2, len(entries)) if "Not all basic" in entries[n].message) + 1
    expected = ids(rejections(render(entries)))
    for written in (entries[:middle], entries[middle:]):
        append_to_journal(journal, written)
        so_far = len(rejections(render(entries[: entries.index(written[-1]) + 1])))
        flags = ("--journal", "marathon", "--state", tmp_path / "state", "-o", output)
        process = start(*flags, env=path_with_journal(journal))
        wait_until(lambda so_far=so_far: len(whole_lines(output)) >= so_far)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert sorted(ids(whole_lines(output))) == sorted(expected)


def test_a_failing_journalctl_is_quoted(tmp_path):
    done = run("--journal", "marathon", env=path_with_journal(tmp_path / "absent.journal"))
    assert done.returncode == 1
    assert "journalctl ended with status 1: Failed to open" in done.stderr


def three_parts():
    """Each ends between two rounds of offers, and the next begins with a rejection."""
    entries = [each for each in simulate("1.1.7", rounds=3).entries if each.message.startswith("Offer [")]
    starts = [n for n in range(1, len(entries)) if (entries[n].time - entries[n - 1].time).seconds > 1]
    return entries[: starts[0]], entries[starts[0] : starts[1]], entries[starts[1] :]


def follow_until(start, tmp_path, count):
    flags = ("--journal", "marathon", "--state", tmp_path / "state", "-o", tmp_path / "events")
    process = start(*flags, env=path_with_journal(tmp_path / "*.journal"))
    wait_until(lambda: len(whole_lines(tmp_path / "events")) >= count, 20)
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    return process.stderr.read().decode()


@pytest.mark.parametrize("resumed", [True, False], ids=["resumed", "first run"])
def test_entries_of_earlier_boots_are_read(resumed, start, tmp_path):
    first, second, third = three_parts()
    append_to_journal(tmp_path / "a.journal", first)
    if resumed:
        follow_until(start, tmp_path, len(rejections(render(first))))
    append_to_journal(tmp_path / "a.journal", second)
    append_to_journal(tmp_path / "b.journal", third, boot=2)
    expected = ids(rejections(render(first + second + third)))
    assert "warning" not in follow_until(start, tmp_path, len(expected))
    assert ids(whole_lines(tmp_path / "events")) == expected


def test_the_entry_after_a_vacuumed_cursor_is_read_and_the_gap_is_named(start, tmp_path):
    first, _, third = three_parts()
    append_to_journal(tmp_path / "a.journal", first)
    follow_until(start, tmp_path, len(rejections(render(first))))
    (tmp_path / "a.journal").unlink()
    append_to_journal(tmp_path / "b.journal", third)
    expected = ids(rejections(render(first + third)))
    assert "entries after it may be lost" in follow_until(start, tmp_path, len(expected))
    assert ids(whole_lines(tmp_path / "events")) == expected


def test_a_notice_of_suppression_that_has_no_unit_is_seen(start, tmp_path):
    """As systemd 219 writes it."""
    append_to_journal(journal := tmp_path / "test.journal", simulate("1.1.7").entries)
    notice = (
        f"__REALTIME_TIMESTAMP=1900000000000000\n__MONOTONIC_TIMESTAMP=1900000000000000\n_BOOT_ID={'2' * 32}\n"
        "MESSAGE_ID=a596d6fe7bfa4994828e72309e95d61e\n"
        "MESSAGE=Suppressed 4711 messages from /system.slice/marathon.service\n\n"
    )
    subprocess.run([REMOTE, "-o", journal, "-"], input=notice.encode(), capture_output=True, check=True)
    with (tmp_path / "said").open("wb") as said:
        start("--journal", "marathon", env=path_with_journal(journal), stdout=subprocess.DEVNULL, stderr=said)
    wait_until(lambda: "journald dropped 4,711" in (tmp_path / "said").read_text(), 20)
