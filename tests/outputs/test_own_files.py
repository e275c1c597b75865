"""logmine replaces its own untouched outputs, and nothing that a user has worked on."""

import gzip
import os
import shutil
from pathlib import Path

import pytest

from logmine.errors import SettingError
from logmine.outputs import own_files
from logmine.outputs.own_files import check_ours
from logmine.outputs.receipts import read_receipt
from tests.helpers import ROOT, SAMPLES, record, run

LOG = SAMPLES / "stuck-app.log"
# The command, and the kind of output, by the file's name.
OUTPUTS = {
    "events.jsonl": (("--type", "all", "-o"), "events"),
    "events.csv": (("--type", "all", "-o"), "events"),
    "why.txt": (("why", "-o"), "answer"),
    "why.json": (("why", "--json", "-o"), "answer"),
    "why.html": (("why", "--html"), "page"),
    "fit.json": (("fit", "--json", "--set", "cpus=1", "-o"), "answer"),
    "capacity.json": (("capacity", "--json", "-o"), "answer"),
    "report.json": (("report", "--json", "-o"), "answer"),
    "waits.csv": (("report", "-o"), "answer"),
    "waits.jsonl": (("report", "-o"), "answer"),
}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    for name, (command, _) in OUTPUTS.items():
        run(*command, folder / name, LOG)
    return folder


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def may_replace(data, kind):
    """Of a new file, which has no receipt."""
    path = Path(f"file-{len(list(Path().iterdir()))}")
    path.write_bytes(data)
    try:
        check_ours(str(path), kind)
    except SettingError:
        return False
    return True


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_output_is_known_by_its_content_until_something_is_added(name, written):
    data, kind = (written / name).read_bytes(), OUTPUTS[name][1]
    assert data and may_replace(data, kind) and may_replace(gzip.compress(data), kind)
    middle = data.index(b"\n", len(data) // 2) + 1
    edits = [b"note\n" + data, data + b"note\n", data + b"note", data[:middle] + b"note\n" + data[middle:]]
    edits += [data.replace(b"\r\n", b",note\r\n"), data.replace(b"{", b'{"note":1,', 1)]
    edits += [data.replace(b"}\n", b',"note":1}\n')]
    assert [edit for edit in edits if edit != data and may_replace(edit, kind)] == []


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("<!doctype html><html><head><title>logmine rollout plan</title></head></html>", "page"),
        ("# Notes: the JSON export\nmine\n", "unparsed"),
        ('{"type":"order","schema":2}\n', "events"),
        ('{"type":"notice","schema":1,"id":"7"}\n', "events"),
        ('{"schema": 1, "as_of": null, "mine": 1}\n', "answer"),
        ("type,id,time,scheduler,cluster,app_id,mine\n", "events"),
        ("cluster,app_id,start,end,seconds,mine\n", "answer"),
        ("My notes\nWritten by logmine.\n", "answer"),
    ],
)
def test_a_file_that_only_looks_like_an_output_is_kept(text, kind):
    assert not may_replace(text.encode(), kind)


def test_what_a_release_or_a_crash_left_is_replaced(written):
    for name in ("events-1.jsonl", "events-1-of-1.1.jsonl"):
        assert may_replace((ROOT / "tests" / "stored" / name).read_bytes(), "events")
    for name in ("events.jsonl", "events.csv"):
        data = (written / name).read_bytes()
        longer = data + data.partition(b"\n")[2] * 3
        assert may_replace(data[:-40], "events") and may_replace(gzip.compress(longer)[:-20], "events")
    page = (written / "why.html").read_bytes().rpartition(b"\n<!--")[0]
    older_page = page.replace(b'<meta name="generator" content="logmine">\n', b"")
    assert may_replace(older_page, "page") and not may_replace(page, "page")
    assert not may_replace(older_page.replace(b"</body>", b"<p>mine</p></body>"), "page")


def test_a_receipt_spares_the_reading_and_shows_a_changed_value(written, monkeypatch):
    path = Path(shutil.copy2(written / "events.jsonl", "events.jsonl"))
    if not read_receipt(path):
        pytest.skip("this file system has no extended attributes")
    with monkeypatch.context() as patch:
        patch.setattr(own_files, "open_nameless", lambda path: pytest.fail("the file was read"))
        check_ours(str(path), "events")
    os.utime(path, (1, 1))
    check_ours(str(path), "events")
    path.write_bytes(path.read_bytes().replace(b"/shop/api", b"/shop/old"))
    with pytest.raises(SettingError, match="may have been edited"):
        check_ours(str(path), "events")


@pytest.mark.parametrize(
    "command",
    [
        "why -o events.jsonl",
        "why --html events.jsonl",
        "report -o events.csv",
        "--unparsed events.jsonl",
        "--state s --unparsed events.jsonl",
        "--state s -o why.txt",
    ],
)
def test_events_give_way_only_to_events_and_are_appended_only_to_events(command, written):
    name = command.split()[-1]
    shutil.copy(written / name, name)
    assert run(*command.split(), LOG).returncode == 2
    assert Path(name).read_bytes() == (written / name).read_bytes()


def test_strict_keeps_the_events_and_still_writes_what_was_unreadable(written):
    before = Path(shutil.copy(written / "events.jsonl", "events")).read_bytes()
    for line in (2, 3):
        data = b"".join(before.splitlines(keepends=True)[: line - 1]) + b"{broken\n"
        assert run("--strict", "-o", "events", "--unparsed", "bad", stdin=data).returncode == 1
        assert (Path("events").read_bytes(), Path("bad").read_text().split(": ")[0]) == (before, f"# -:{line}")
    assert may_replace(Path("bad").read_bytes(), "unparsed")


def test_a_quiet_log_is_a_result_and_an_empty_input_can_be_rerun(written):
    shutil.copy(written / "events.jsonl", "events")
    quiet = record("As new leader running the driver", "mesosphere.marathon.MarathonSchedulerService")
    assert (run("-o", "events", stdin=quiet.encode()).returncode, Path("events").read_bytes()) == (0, b"")
    for command in 2 * [("-o", "empty.csv"), ("why", "-o", "answer")]:
        assert run(*command).returncode == 0


@pytest.mark.parametrize("is_link", [True, False])
def test_the_note_of_a_state_overwrites_nothing(is_link):
    mine = Path("mine" if is_link else ".events.state")
    mine.write_text("mine\n")
    if is_link:
        Path(".events.state").symlink_to(mine)
    assert (run(LOG, "--state", "s", "-o", "events").returncode, mine.read_text()) == (2, "mine\n")


def test_a_state_can_have_the_name_of_the_note():
    for _ in range(3):
        assert run(LOG, "--state", ".events.state", "-o", "events").returncode == 0
    assert Path("events").read_bytes() == run(LOG).stdout


@pytest.mark.parametrize("name", ["events.jsonl", "events.csv"])
def test_appending_takes_no_note_for_a_torn_line(name, written):
    Path(name).write_bytes(before := (written / name).read_bytes() + b"{checked} so far")
    assert run(LOG, "--state", "s", "-o", name).returncode == 0
    assert Path(name).read_bytes().startswith(before)


def test_no_other_output_takes_a_name_of_an_archive():
    for name in ("part-000000.jsonl", "manifest.json", ".logmine/x"):
        assert run(LOG, "--output-dir", "archive", "--unparsed", f"archive/{name}").returncode == 2
    assert run(LOG, "--output-dir", "archive", "--unparsed", "archive/bad.txt").returncode == 0
    assert run(LOG, "-o", "archive/part-000007.jsonl").returncode == 2
