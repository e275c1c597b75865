"""Running logmine from tests, in this process and as a command."""

import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import logmine
from logmine.decoding.decoder import Decoder
from logmine.run_report import RunReport
from tests.forking import run_forked

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "samples"
LOGMINE = (sys.executable, "-m", "logmine")
MATCHER = "mesosphere.mesos.ResourceMatcher$"


def logmine_with(module, constant, value):
    """The command, with one of its constants changed."""
    return sys.executable, "-c", f"import logmine.cli, {module}; {module}.{constant} = {value}; logmine.cli.main()"


# For a test that stops writing in mid-attempt: however slow the machine, the input never counts as quiet.
PATIENT_LOGMINE = logmine_with("logmine.decoding.decoder", "QUIET_SECONDS", 2000)


class Reading:
    """Decodes bytes given in any number of reads, and keeps all that came of it. A read of None is a long pause."""

    def __init__(self, *reads, zone="UTC"):
        self.warnings, self.unparsed = [], []
        self.report = RunReport(lambda kind, text: self.warnings.append(text), self.unparsed.append)
        decoder = Decoder(zone, self.report)
        decoder.start("test")
        self.typed = []
        for read in reads:
            data = read.encode() if isinstance(read, str) else read
            self.typed += decoder.flush() if data is None else decoder.feed(data)
        self.typed += decoder.end_input() + decoder.flush()
        self.events = [event.to_dict() for event in self.typed]

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]


def rejections(text, zone="UTC"):
    return Reading(text, zone=zone).of("rejection")


def facts(events):
    """What must not depend on the envelope."""
    return [{key: value for key, value in event.items() if key != "source"} for event in events]


def record(message, logger=MATCHER, thread="t-1", stamp="2016-05-02 10:15:30,123", level="INFO", prefix=""):
    return "".join(f"{prefix}{line}\n" for line in f"[{stamp}] {level} {message} ({logger}:{thread})".split("\n"))


def explain(data):
    diagnosis = logmine.explain(logmine.parse(io.BytesIO(data), types="all", timezone="UTC")).to_dict()
    return {app["app_id"]: app for app in diagnosis["apps"]}


def run(*args, stdin=b"", env=None, preexec_fn=None, **options):
    """Runs the command to its end. Only what Python reads as it starts needs a new Python."""
    environment = {**os.environ, "TZ": "UTC", "COLUMNS": "80", **(env or {})}
    words = list(map(str, args))
    if preexec_fn or any(name.startswith(("PYTHON", "LC_", "LANG")) for name in env or ()):
        options |= {"capture_output": True, "timeout": 120, "preexec_fn": preexec_fn}
        done = subprocess.run([*LOGMINE, *words], input=stdin, env=environment, **options)
    else:
        done = run_forked(words, stdin, environment, **options)
    done.stderr = done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def json_lines(data):
    return [json.loads(line) for line in data.split(b"\n") if line]


def whole_lines(path):
    """The events in a file that is still being written."""
    return json_lines(path.read_bytes().rpartition(b"\n")[0]) if path.exists() else []


def ids(events):
    return [event["id"] for event in events]


def listening(start, *args, **options):
    """A logmine with --listen on a free port, and its URL."""
    process = start(*args, "--listen", "0", **{"stdout": subprocess.DEVNULL, **options})
    return process, process.stderr.readline().decode().split("listening on ")[1].strip()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the awaited condition never held"
        time.sleep(0.02)
    return result
