"""An output directory outlives its logs."""

import contextlib
import gzip
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import ids, json_lines, rejections, run
from tests.simulator import simulate
from tests.simulator.envelopes import render

DAYS = [render(simulate("1.9.109", seed=day, rounds=2).entries) for day in range(6)]
IDS = [set(ids(rejections(day))) for day in DAYS]
OUT = ("--output-dir", "out")


def stored():
    return ids(json_lines(b"".join(part.read_bytes() for part in sorted(Path("out").glob("part-*")))))


def write_logs(count):
    Path("logs").mkdir()
    Path("empty").mkdir()
    for day in range(count):
        Path(f"logs/syslog.{100 - day}").write_bytes(DAYS[day])


@pytest.fixture
def archived(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_logs(3)
    assert run("logs", *OUT).returncode == 0
    assert set(stored()) == set().union(*IDS[:3])
    return sorted(stored())


def compress(path):
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


CHANGES = {
    "expired": lambda oldest: oldest.unlink(),
    "renamed": lambda oldest: oldest.rename("logs/syslog.200"),
    "compressed": compress,
    "damaged": lambda oldest: oldest.write_bytes(gzip.compress(DAYS[0])[:700]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_of_the_inputs_loses_and_doubles_nothing(archived, change):
    CHANGES[change](Path("logs/syslog.100"))
    run("logs", *OUT)
    assert sorted(stored()) == archived


@pytest.mark.parametrize(
    ("slip", "status"),
    [("empty", 0), ("lgos", 1), ("logs/syslog.99", 0), ("logs --app /typo", 2), ("empty --prune", 2)],
)
def test_a_slip_loses_nothing(archived, slip, status):
    assert run(*slip.split(), *OUT).returncode == status
    assert sorted(stored()) == archived


def test_prune_refuses_inputs_that_are_all_empty(archived):
    Path("empty/syslog").touch()
    assert run("empty", "--prune", *OUT).returncode == 2
    assert sorted(stored()) == archived


def test_only_prune_drops_events_and_it_says_which(archived):
    Path("logs/syslog.100").unlink()
    assert f"pruned {len(IDS[0])} events of logs/syslog.100" in run("logs", *OUT, "--prune").stderr
    assert sorted(stored()) == sorted(IDS[1] | IDS[2])


def test_parts_of_others_and_parts_that_are_read_stay(archived):
    Path("out/part-000003.jsonl").write_text("someone else's\n")
    Path("logs/syslog.1").write_bytes(DAYS[3])
    run("logs", *OUT, "--prune")
    assert Path("out/part-000003.jsonl").read_text() == "someone else's\n"
    assert run("out/part-000001.jsonl", *OUT).returncode == 2


SLIPS = ["empty", "lgos", "logs --app /typo", "out", "logs --type all"]
EATERS = ["-o {0} logs", "why --html {0} logs", "--unparsed {0} logs", "--state s -o {0} logs", "why -o {0} logs"]
STEPS = st.sampled_from(["run", "run", "kill", "slip", "eat", "rotate", "rotate", "compress", "expire"])


@settings(max_examples=8)
@given(st.lists(st.tuples(STEPS, st.integers(0, 999)), min_size=8, max_size=12))
def test_no_sequence_of_commands_slips_kills_rotations_and_expiries_loses_anything(steps):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_logs(days := 1)
        run("logs", *OUT)
        for step, number in [*steps, ("run", 0)]:
            logs = sorted(Path("logs").iterdir(), key=lambda path: -int(path.name.split(".")[1]))
            inputs, before = {path: path.read_bytes() for path in logs}, set(stored())
            if step == "rotate" and days < len(DAYS):
                for path in logs:
                    path.rename(re.sub(r"\d+", lambda age: str(int(age[0]) + 1), str(path)))
                Path("logs/syslog.1").write_bytes(DAYS[days])
                days += 1
            elif step == "compress" and logs[0].suffix != ".gz":
                compress(logs[0])
            elif step == "expire" and len(logs) > 1:
                logs[0].unlink()
            else:
                files = [*logs, *sorted(Path("out").glob("part-*"))]
                eater = EATERS[number % len(EATERS)].format(files[number % len(files)])
                words = {"slip": f"{SLIPS[number % len(SLIPS)]} --output-dir out", "eat": eater}
                killed_at = 1 + number % 12 if step == "kill" else None
                run(*words.get(step, "logs --output-dir out").split(), killed_at=killed_at)
                assert {path: path.read_bytes() for path in logs} == inputs
            assert before <= set(stored()) and len(stored()) == len(set(stored()))
        assert set(stored()) >= IDS[days - 1]
