import os
import pty
import signal
import subprocess
import threading

import pytest

import logmine
from tests.helpers import LOGMINE, SAMPLES, facts, json_lines, logmine_with, record, run, wait_until, whole_lines
from tests.simulator import simulate
from tests.simulator.envelopes import render

LOG = SAMPLES / "eras" / "marathon-1.6.590.log"
UNKNOWN = record("Offer [a-O1]. Something that no release says.")


def column(key, *args):
    return [event[key] for event in json_lines(run(LOG, *args).stdout)]


def test_only_rejections_by_default_and_a_summary_on_stderr():
    done = run(stdin=LOG.read_bytes())
    assert [event["type"] for event in json_lines(done.stdout)] == ["rejection"] * 6
    assert done.stderr == "logmine: read 38 lines: 6 rejections; 0 truncated, 0 unreadable\n"
    assert run("-", "--quiet", stdin=LOG.read_bytes()).stderr == ""


def test_filters():
    assert column("type", "--type", "placed", "--type", "dequeued") == ["dequeued", "placed"]
    assert column("app_id", "--app", "shop/se*") == ["/shop/search", "/shop/search", None, None]
    assert column("hostname", "--reason", "insufficientports") == ["node2.example"]
    assert len(column("id", "--since", "2018-03-14 09:30:06")) == 4
    assert len(column("id", "--until", "2018-03-14 10:30:06", "--timezone", "Europe/Paris")) == 2


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (("--type", "rejected"), "did you mean rejection?"),
        (("--reason", "Cpus"), "InsufficientCpus"),
        (("--timezone", "Mars/Olympus"), "unknown time zone"),
        (("--since", "1h", "--until", "2h"), "later than"),
        (("--topic", "t"), "--topic needs --kafka"),
        (("--state", "s", "-"), "cannot resume standard input"),
        (("--jobs", "2", "--follow"), "--jobs cannot split"),
        (("--output-dir", "d", "-o", "f"), "leave out -o"),
        (("-o", "f", "--unparsed", "f"), "the same file"),
    ],
)
def test_wrong_usage_names_the_cause(args, said, tmp_path):
    done = run(LOG, *args, cwd=tmp_path)
    assert (done.returncode, done.stdout, [*tmp_path.iterdir()]) == (2, b"", [])
    assert said in done.stderr


def test_an_input_is_never_overwritten(tmp_path):
    (tmp_path / "log").write_text("precious")
    assert run("log", "-o", "./log", cwd=tmp_path).returncode == 2
    assert (tmp_path / "log").read_text() == "precious"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "the input was empty"),
        ("May  2 10:15:30 m1 sshd[3]: hello\n", "no Marathon lines"),
        (record("Now standing by.", "mesosphere.marathon.Events"), "a standby master"),
        (record("Queueing 2 new tasks for /a (0 queued)", "mesosphere.marathon.SchedulerActions"), "1 queued"),
    ],
)
def test_with_no_events_it_says_what_it_saw(text, said):
    done = run(stdin=text.encode())
    assert done.returncode == 0
    assert said in done.stderr


def test_an_unreadable_record_is_counted_named_and_kept(tmp_path):
    (tmp_path / "log").write_bytes(b"\n" + UNKNOWN.encode() + LOG.read_bytes())
    done = run("log", "--unparsed", "bad", cwd=tmp_path)
    assert (done.returncode, len(json_lines(done.stdout))) == (0, 6)
    assert "log:2: " in done.stderr and "1 unreadable" in done.stderr
    assert "Something that no release says" in (tmp_path / "bad").read_text()
    assert run("log", "--strict", cwd=tmp_path).returncode == 1


def test_a_missing_file_fails_after_the_rest():
    done = run("no\x1b[31msuch", LOG, "-q")
    assert (done.returncode, len(json_lines(done.stdout))) == (1, 6)
    assert done.stderr == "logmine: error: no\\x1b[31msuch: No such file or directory\n"


def test_its_own_events_are_an_input():
    saved = run(LOG, "--type", "all").stdout
    assert run("--type", "all", stdin=saved).stdout == saved
    future = saved + b'{"schema":1,"type":"from-the-future","id":"1"}\n' + saved.replace(b'{"type"', b'{"new":1,"type"')
    assert run("--type", "all", "--strict", stdin=future).stdout == saved * 2


def test_help_version_and_a_terminal_on_stdin():
    assert logmine.__version__ in run("--version").stdout.decode()
    ours, terminal = pty.openpty()
    with open(ours), open(terminal):  # noqa: PTH123
        shown = subprocess.run(LOGMINE, stdin=terminal, capture_output=True, text=True, timeout=60)
    assert "journalctl -u marathon | logmine" in shown.stdout


def test_a_closed_pipe_ends_quietly(start, tmp_path):
    (tmp_path / "log").write_bytes(render(simulate("1.1.7", rounds=60).entries))
    process = start(tmp_path / "log", stdout=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_a_full_disk_is_one_line():
    done = run(LOG, "-o", "/dev/full")
    assert (done.returncode, done.stderr) == (1, "logmine: error: cannot write /dev/full: No space left on device\n")


def test_an_open_pipe_gives_events_as_they_complete_and_when_it_goes_quiet(start, tmp_path):
    data, output = LOG.read_bytes(), tmp_path / "events"
    lines = data.splitlines(keepends=True)
    last_reason = max(number for number, line in enumerate(lines) if b"NOT SATISFIED" in line)
    process = start("-o", output, stdin=subprocess.PIPE, bufsize=0)
    process.stdin.write(b"".join(lines[: last_reason + 1]))
    wait_until(lambda: len(whole_lines(output)) == 6)
    # The offer's late records must make no second event.
    process.stdin.write(b"".join(lines[last_reason + 1 :]))
    process.stdin.close()
    assert process.wait(60) == 0
    assert sorted(event["id"] for event in whole_lines(output)) == sorted(column("id"))


def test_ctrl_c_on_an_open_pipe_writes_what_is_open(start, tmp_path):
    process = start("-o", tmp_path / "events", stdin=subprocess.PIPE, bufsize=0)
    process.stdin.write(LOG.read_bytes())
    wait_until(lambda: len(whole_lines(tmp_path / "events")) == 6)
    process.send_signal(signal.SIGINT)
    process.wait(60)
    process.stdin.close()
    assert process.stderr.read().endswith(b"6 rejections; 0 truncated, 0 unreadable\n")


def test_a_live_run_reports_its_status(tmp_path):
    command = [*logmine_with("logmine.cli.run", "_STATUS_SECONDS", 0.1), "--follow", LOG, "-o", tmp_path / "events"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        reported = b"logmine: lag 0s, 6 events sent, 0 unacknowledged, 0 unreadable\n" in process.stderr
        watchdog.cancel()
        process.kill()
    assert reported


def test_the_library_reads_paths_files_and_lines():
    expected = facts(json_lines(run(LOG).stdout))
    with LOG.open("rb") as binary, LOG.open(encoding="utf-8") as text:
        for source in (LOG, str(LOG), binary, text, LOG.read_text().split("\n"), LOG.read_bytes().split(b"\n")):
            events = list(logmine.parse(source))
            assert all(isinstance(event, logmine.Rejection) for event in events)
            assert facts(event.to_dict() for event in events) == expected


def test_the_library_warns_and_raises():
    with pytest.warns(logmine.LogmineWarning, match="does not know"), pytest.raises(logmine.InputError):
        list(logmine.parse(UNKNOWN.splitlines(), strict=True))
    with pytest.raises(logmine.InputError, match="No such file"):
        list(logmine.parse("absent.log"))
    with pytest.raises(logmine.SettingError):
        logmine.parse(LOG, types="nonsense")


@pytest.mark.parametrize(("schema", "said"), [("2", "upgrade logmine"), ('"1"', "$.schema"), ("0", "$.schema")])
def test_only_a_later_schema_is_called_newer(schema, said):
    event = run(SAMPLES / "stuck-app.log").stdout.splitlines()[0]
    done = run(stdin=event.replace(b'"schema":1', f'"schema":{schema}'.encode()))
    assert (done.returncode, done.stdout) == (1, b"")
    assert said in done.stderr


@pytest.mark.parametrize("args", [("why", LOG), ("why", "--json", LOG), ("schema",), ("--help",), (LOG,)], ids=str)
def test_a_full_stdout_is_one_line(args, start):
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        process = start(*args, stdout=full)
    [said] = process.stderr.read().splitlines()
    assert (process.wait(60), said.endswith(b"No space left on device")) == (1, True)


def test_long_work_shows_on_a_terminal_and_stops_at_the_first_ctrl_c(start, tmp_path):
    endless = logmine_with("logmine.answers.capacity", "headroom", "lambda *_: __import__('time').sleep(600)")
    ours, terminal = pty.openpty()
    flags = (SAMPLES / "agents.json", "-o", tmp_path / "answer")
    process = start("capacity", *flags, program=endless, stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    while b"working out the answer" not in shown:
        shown += os.read(ours, 1 << 16)
    process.send_signal(signal.SIGINT)
    assert (process.wait(60), (tmp_path / "answer").exists()) == (130, False)
    os.close(ours)
