"""Exports of a file that was rotated, and exports that are read while they grow."""

import pytest

from tests.helpers import Reading, facts, json_lines, run
from tests.logs.test_shippers import DUMPS, ENTRIES, notices, plain
from tests.simulator.shippers import FORMS, as_csv, lines_of


def rotated(lines, at):
    """The lines with the time of their second, and offsets that begin anew at one of them."""
    moved = lines[:at] + [line._replace(offset=line.offset - lines[at].offset) for line in lines[at:]]
    return [line._replace(time=line.time.replace(microsecond=0)) for line in moved]


@pytest.mark.parametrize("form", ["elasticsearch-reply", "esql"])
@pytest.mark.parametrize("whole", [False, True], ids=["lines", "records"])
@pytest.mark.parametrize("entries", [ENTRIES, DUMPS], ids=["1.1", "0.10"])
def test_a_rotation_among_lines_of_one_time_changes_nothing(entries, whole, form):
    lines, expected = lines_of(entries, whole), plain(entries)
    # Past the middle, the new file's offsets stay below the old one's.
    for at in range(len(lines) * 3 // 5, len(lines), len(lines) // 23):
        assert facts(Reading(FORMS[form](rotated(lines, at))).events) == expected, at


@pytest.mark.parametrize("whole", [False, True], ids=["lines", "records"])
def test_files_whose_offsets_overlap_are_told_apart_or_named(whole):
    lines, expected = lines_of(DUMPS, whole), plain(DUMPS)
    for at in range(len(lines) // 13, len(lines) // 2, len(lines) // 13):
        reading = Reading(FORMS["esql"](rotated(lines, at)))
        if facts(reading.events) != expected:
            assert not whole
            assert "cannot be known" in notices(reading, "incomplete")[0]
            assert all(each in expected for each in facts(reading.of("rejection")))


def test_holes_in_the_offsets_are_no_rotation():
    lines = [line._replace(offset=3 * line.offset) for line in rotated(lines_of(DUMPS), 0)]
    assert facts(Reading(FORMS["elasticsearch-reply"](lines)).events) == plain(DUMPS)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_csv_file_that_is_cut_inside_a_row_loses_none(newline, tmp_path):
    rows = ((line.iso, line.host, "é", line.text) for line in lines_of(DUMPS, whole=True))
    data = as_csv(("@timestamp", "host", "note", "message"), rows, lineterminator="\n").replace("\n", newline).encode()
    log, found = tmp_path / "log.csv", []
    inside = [data.index(b"resources {", len(data) * part // 4) for part in (1, 2)]
    for end in (inside[0], inside[0] + 30, inside[1] + 3, len(data)):
        with log.open("ab") as file:
            file.write(data[file.tell() : end])
        done = run("--type", "all", log, "--state", tmp_path / "state")
        assert "0 truncated, 0 unreadable" in done.stderr
        found += json_lines(done.stdout)
    assert facts(found) == plain(DUMPS)
