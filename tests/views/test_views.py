"""The terminal view and the page."""

import json
import os
import pty
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright

from tests.helpers import SAMPLES, run, wait_until, whole_lines
from tests.simulator import Agent, App, Marathon, render

STUCK = SAMPLES / "stuck-app.log"
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
HOSTILE = "[bold]\x1b[2J<img src=x onerror=alert(1)>\u202e</script>"


def hostile_queue():
    queue = json.loads((SAMPLES / "queue.json").read_text())
    item = queue["queue"][0]
    item["app"] |= {"id": f"/{HOSTILE}", "constraints": [[HOSTILE, "LIKE", HOSTILE]]}
    item["lastUnusedOffers"][2]["reason"].append("UnfulfilledConstraint")
    for unused in item["lastUnusedOffers"]:
        unused["offer"]["hostname"] += HOSTILE
    return json.dumps(queue).encode()


def test_several_apps_are_a_table_with_the_longest_wait_first():
    text = run("why", SAMPLES / "eras" / "marathon-1.9.109.log").stdout.decode()
    assert [line.split()[0] for line in text.splitlines() if line.startswith("/")] == [
        "/shop/search",
        "/shop/proxy",
        "/shop/web",
    ]
    assert "Fixes, best first" not in text


@pytest.mark.parametrize("flags", [("--app", "/shop/apj"), ("--reason", "InsufficientGpus"), ("--since", "2021-01-01")])
def test_apps_that_the_filters_hide_are_not_said_to_be_absent(flags, tmp_path):
    said = "No app passes the filters. The input has 1 app: /shop/api."
    assert run("why", STUCK, *flags, "--html", tmp_path / "page.html").stdout.decode() == said + "\n"
    page = (tmp_path / "page.html").read_text()
    assert said in page and "No app waits" not in page
    assert json.loads(run("why", STUCK, *flags, "--json").stdout)["notes"] == [said]


def test_an_input_without_apps_says_so(tmp_path):
    assert run("why", "--html", tmp_path / "page.html").stdout.startswith(b"No app waits")
    assert "No app waits" in (tmp_path / "page.html").read_text()


def test_a_thousand_agents_fit_one_screen_of_80_columns():
    marathon = Marathon("1.1.7", [Agent(f"agent-{n}.example", cpus=1 + n / 1000, mem=300.0 + n) for n in range(1000)])
    marathon.deploy(App("/big", cpus=4.0, mem=800.0))
    marathon.run()
    lines = run("why", stdin=render(marathon.entries)).stdout.decode().splitlines()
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
    assert run("why", STUCK, "--fail-after", "3m", "--app", "/other").returncode == 0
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


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


def open_page(browser, tmp_path, data, **options):
    run("why", "--html", tmp_path / "page.html", stdin=data)
    page, happenings = browser.new_page(**options), []
    page.on("request", lambda request: request.url.endswith("page.html") or happenings.append(request.url))
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda what: happenings.append(what))
    page.goto((tmp_path / "page.html").as_uri())
    return page, happenings


def test_the_page_stands_alone_and_its_grid_sorts_and_filters(browser, tmp_path):
    page, happenings = open_page(browser, tmp_path, STUCK.read_bytes())
    hosts = page.locator(".grid tbody tr:visible td:first-child")
    assert "rack_id GROUP_BY 2" in page.inner_text(".verdict")
    assert page.locator(".timeline svg").count() == 2 and page.locator(".funnel tbody tr").count() == 10
    page.click(".grid th:has-text('cpus')")
    assert hosts.all_inner_texts() == ["b2.example", "b1.example", "a2.example", "a1.example"]
    page.fill(".hosts input", "group_by")
    assert hosts.all_inner_texts() == ["a2.example", "a1.example"]
    assert all(text.startswith("✗") for text in page.locator("td.fail").all_inner_texts())
    assert happenings == []


def test_the_page_has_a_dark_scheme(browser, tmp_path):
    def brightness(scheme):
        page, _ = open_page(browser, tmp_path, STUCK.read_bytes(), color_scheme=scheme)
        return int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])

    assert brightness("dark") < 64 < 192 < brightness("light")


def test_text_from_an_input_stays_text_in_the_page(browser, tmp_path):
    page, happenings = open_page(browser, tmp_path, hostile_queue())
    assert (page.locator("img").count(), page.locator("script").count(), happenings) == (0, 1, [])
    assert "<img src=x onerror=alert(1)>" in page.inner_text("#apps")
