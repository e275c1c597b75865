"""The terminal view."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest

from logmine import cli
from logmine.cli.planning import capacity, fit
from logmine.cli.report import report
from logmine.cli.why import why
from tests.helpers import SAMPLES, run, wait_until, whole_lines
from tests.replies import hostile_queue
from tests.simulator.api import queue, saved
from tests.simulator.cluster import Agent, App
from tests.simulator.envelopes import render
from tests.simulator.marathon import Marathon
from tests.simulator.stuck import stuck

STUCK = SAMPLES / "stuck-app.log"


def test_several_apps_are_a_table_with_the_longest_wait_first():
    text = run("why", SAMPLES / "eras" / "marathon-1.9.109.log").stdout.decode()
    assert [line.split()[0] for line in text.splitlines() if line.startswith("/")] == [
        "/shop/search",
        "/shop/proxy",
        "/shop/web",
    ]
    assert "Fixes, best first" not in text


@pytest.mark.parametrize(
    ("flags", "doubt"),
    [
        (("--app", "/shop/apj"), "nothing in the input is about an app that matches /shop/apj; check its spelling"),
        (("--reason", "InsufficientGpus"), None),
        (("--since", "2021-01-01"), "the input ends at 2020-03-14T09:34:01.032Z, before the time of --since"),
    ],
)
def test_apps_that_the_filters_hide_are_not_said_to_be_absent(flags, doubt, tmp_path):
    said = "No app passes the filters. The input has 1 app: /shop/api."
    printed = " ".join(run("why", STUCK, *flags, "--html", tmp_path / "page.html").stdout.decode().split())
    assert printed == (f"Cannot tell: {doubt}. {said}" if doubt else said)
    page = (tmp_path / "page.html").read_text()
    assert said in page and "No app waits" not in page
    assert json.loads(run("why", STUCK, *flags, "--json").stdout)["notes"] == [said]


def test_an_input_without_apps_says_so(tmp_path):
    assert run("why", "--html", tmp_path / "page.html", stdin=b'{"queue": []}').stdout.startswith(b"No app waits")
    assert "No app waits" in (tmp_path / "page.html").read_text()


def test_a_thousand_agents_fit_one_screen_of_80_columns():
    marathon = Marathon("1.1.7", [Agent(f"agent-{n}.example", cpus=1 + n / 1000, mem=300.0 + n) for n in range(1000)])
    marathon.deploy(App("/big", cpus=4.0, mem=800.0))
    marathon.run()
    lines = run("why", "--verbose", stdin=render(marathon.entries)).stdout.decode().splitlines()
    assert len(lines) < 50 and max(map(len, lines)) <= 80
    assert any("needs 4, has 1.5 to 1.999" in line for line in lines)


@pytest.mark.parametrize("flags", [(), ("--app", "*img*")])
def test_text_from_an_input_is_never_markup_or_an_escape(flags):
    text = run("why", *flags, stdin=hostile_queue(), env={"COLUMNS": "400"}).stdout.decode()
    assert "[bold]\\x1b[2J" in text
    assert "\x1b" not in text and "\u202e" not in text


def test_fail_after():
    assert run("why", STUCK, "--fail-after", "5m").returncode == 0
    done = run("why", STUCK, "--fail-after", "3m")
    assert done.returncode == 3
    assert "longer than 3m: /shop/api" in done.stderr
    assert run("why", STUCK, "--fail-after", "3m", "--app", "/other").returncode == 4
    assert run("why", STUCK, "--follow", "--fail-after", "5m").returncode == 4
    assert run("why", STUCK, "--follow", "--fail-after", "3m").returncode == 3


def test_a_followed_file_gives_a_new_report_when_it_changes(start, tmp_path):
    log, reports = tmp_path / "log", tmp_path / "reports"
    log.write_bytes(STUCK.read_bytes())
    with reports.open("wb") as output:
        start("why", "--json", "--follow", log, stdout=output)
    wait_until(lambda: whole_lines(reports))
    with log.open("ab") as file:
        file.write((SAMPLES / "eras" / "marathon-1.9.109.log").read_bytes().replace(b"2020-", b"2021-"))
    wait_until(lambda: len(whole_lines(reports)[-1]["apps"]) == 4)


@pytest.mark.parametrize("colour", [True, False])
def test_a_terminal_is_kept_up_to_date_from_an_open_pipe(colour, start):
    ours, terminal = pty.openpty()
    environment = {"TERM": "xterm", "NO_COLOR": "" if colour else "1", "COLUMNS": "80", "LINES": "60"}
    process = start("why", stdin=subprocess.PIPE, stdout=terminal, bufsize=0, env=environment)
    os.close(terminal)
    process.stdin.write(STUCK.read_bytes())
    shown = b""
    while b"As of" not in shown:
        shown += os.read(ours, 1 << 16)
    os.close(ours)
    assert "cpus 4 → 2".encode() in shown
    assert (b"\x1b[32m" in shown) == colour


@pytest.mark.parametrize("apps", [1, 4, 40])
def test_a_followed_answer_fits_a_small_terminal_with_its_warnings(start, tmp_path, apps):
    marathon = Marathon("1.9.109", [Agent(f"n{number}", cpus=1.0) for number in range(9)])
    marathon.start()
    for number in range(apps):
        marathon.deploy(App(f"/shop/app{number}", cpus=2.0, constraints=(("rack", "LIKE", "r1"),)))
    marathon.run()
    (log := tmp_path / "log").write_bytes(render(marathon.entries))
    ours, terminal = pty.openpty()
    start(
        "why",
        "-v",
        "--follow",
        log,
        stdout=terminal,
        env={"TERM": "xterm", "NO_COLOR": "1", "COLUMNS": "80", "LINES": "24"},
    )
    os.close(terminal)
    shown = ""
    while not re.search("no sign of life.*As of", shown, re.S):
        shown += os.read(ours, 1 << 16).decode(errors="replace")
    os.close(ours)
    frame = next(each for each in shown.split("\x1b[2K") if "As of" in each)
    lines = re.sub(r"\x1b\[[?\d;]*\w", "", frame).splitlines()
    assert len(lines) <= 23 and max(map(len, lines)) <= 80 and "/shop/app" in frame and "..." not in frame


def test_two_names_for_the_cluster_are_refused():
    done = run("why", "--cluster", "a", STUCK, "--cluster", "b", STUCK)
    assert (done.returncode, "each cluster's events" in done.stderr) == (2, True)
    assert json.loads(run(STUCK, env={"LOGMINE_CLUSTER": "eu west"}).stdout.splitlines()[0])["cluster"] == "eu west"


def test_the_verdict_and_the_best_fix_stay_on_a_small_screen_and_verbose_has_the_rest():
    inputs = [STUCK.read_bytes(), *(path.read_bytes() for path in (SAMPLES / "yunikorn").iterdir())]
    for data in (*inputs, *(saved(queue(stuck("1.11.23", seed))) for seed in range(6))):
        brief = run("why", stdin=data)
        [app] = json.loads(run("why", "--json", stdin=data).stdout)["apps"]
        lines = brief.stdout.decode().splitlines()
        assert len(lines) + len(brief.stderr.splitlines()) <= 22 and max(map(len, lines)) <= 80
        said = " ".join(" ".join(lines).split())
        assert app["verdict"] in said and all(fix["how"] in said for fix in app["fixes"][:1])
    assert b"Funnels" in run("why", "-v", STUCK).stdout and b"Funnels" not in run("why", STUCK).stdout


def test_the_table_of_apps_shows_what_a_fix_leaves_unchecked():
    text = " ".join(run("why", SAMPLES / "eras" / "marathon-1.9.109.log").stdout.decode().split())
    assert text.count("Fix: ") == text.count("; unchecked: ") == 2


def test_advice_to_save_all_types_is_only_for_saved_rejections():
    middle = b"".join(STUCK.read_bytes().splitlines(keepends=True)[37:45])
    assert b"--type all" not in run("why", stdin=middle).stdout
    assert "--type all" in " ".join(run("why", stdin=run(stdin=middle).stdout).stdout.decode().split())


@pytest.mark.parametrize("command", [cli.write_events, why, fit, capacity, report], ids=lambda command: command.name)
def test_every_flag_is_in_its_commands_help(command):
    said = run(*[command.name] * (command is not cli.write_events), "--help").stdout.decode()
    assert all(flag in said for each in command.params for flag in each.opts if flag.startswith("-"))
    assert "Servers and Kafka:" in said


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("wh", "why"),
        ("--out", "--output --output-dir"),
        ("why --fail", "--fail-after"),
        ("--type back", "backoff"),
        ("fit --def", "--definition"),
    ],
)
def test_bash_completes(typed, offered):
    script = f"""eval "$(_LOGMINE_COMPLETE=bash_source logmine)"
    COMP_WORDS=(logmine {typed}); COMP_CWORD={len(typed.split())}
    _logmine_completion logmine; echo "${{COMPREPLY[@]}}" """
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"  # noqa: PTH120
    assert subprocess.check_output(["bash", "-c", script], env={"PATH": path}, text=True).strip() == offered
