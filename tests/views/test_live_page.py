"""The page that `why --follow --listen` serves."""

import re
import signal
import threading
from datetime import UTC, datetime, timedelta
from subprocess import DEVNULL

import httpx
import pytest
from playwright.sync_api import expect

from tests.helpers import listening, wait_until
from tests.replies import offer, queue
from tests.servers import serving
from tests.simulator import Agent, App, Marathon, render
from tests.views.test_page import rows

expect.set_options(timeout=30_000)


class Followed:
    def __init__(self, start, log, minutes_ago=1):
        agents = [Agent(f"n{number}", cpus=1 + number / 100) for number in range(90)]
        self.marathon = Marathon("1.9.109", agents, start=datetime.now(UTC) - timedelta(minutes=minutes_ago))
        self.marathon.start()
        self.marathon.deploy(App("/a", cpus=4.0))
        self.log = log
        self.go_on()
        self._start = start
        self.process, self.url = listening(start, "why", "--follow", log)

    def restart(self):
        self.process.kill()
        self.process.wait()
        self.process = self._start("why", "--follow", self.log, "--listen", httpx.URL(self.url).port, stdout=DEVNULL)

    def go_on(self):
        self.marathon.run()
        with self.log.open("ab") as file:
            file.write(render(self.marathon.entries))
        self.marathon.entries.clear()


@pytest.fixture
def followed(start, tmp_path):
    return Followed(start, tmp_path / "log")


@pytest.fixture
def page(visit, followed):
    page = visit(followed.url, anchor="/#app::/a", viewport={"width": 900, "height": 500})
    expect(page.locator("section.app")).to_contain_text("90 rejections")
    page.click("summary")
    return page


def test_an_update_keeps_the_readers_place_focus_selection_and_order(page, followed):
    for _ in range(2):
        page.click(".group th:has-text('cpus')")
    cell = page.locator("td:text-is('n60')")
    cell.scroll_into_view_if_needed()
    cell.select_text()
    page.evaluate("document.querySelector('.group th button').focus({preventScroll: true})")
    top = cell.bounding_box()["y"]
    followed.marathon.agents[3].cpus = 3.0
    followed.marathon.deploy(App("/b", cpus=5.0))
    followed.go_on()
    expect(page.locator("section.app:visible")).to_contain_text("180 rejections")
    assert rows(page)[0][:2] == ["n3", "3"] and cell.bounding_box()["y"] == pytest.approx(top, abs=1)
    assert page.evaluate("[String(getSelection()), document.activeElement.textContent]") == ["n60", "Host"]


def test_a_deleted_log_is_a_warning_that_stays_in_view_while_text_is_selected(page, followed):
    assert "Last sign of life of Marathon" in page.inner_text("#as-of")
    page.locator("td:text-is('n80')").select_text()
    followed.log.unlink()
    deleted_at = datetime.now(UTC)
    expect(warning := page.locator(".doubt", has_text="does not exist")).to_be_in_viewport()
    assert page.evaluate("scrollY") > 200 and httpx.get(f"{followed.url}/healthz").status_code == 503
    since = datetime.fromisoformat(re.search(r"since (.*) UTC", warning.inner_text())[1] + "Z")
    assert since <= deleted_at
    followed.go_on()
    expect(warning).to_have_count(0)
    wait_until(lambda: httpx.get(f"{followed.url}/healthz").status_code == 200)


def test_a_page_whose_server_is_gone_is_as_old_as_the_last_answer(page, followed):
    followed.process.kill()
    killed_at = datetime.now(UTC)
    expect(warning := page.locator("#offline")).to_contain_text("out of date")
    assert datetime.fromisoformat(re.search(r"since (.*) UTC", warning.inner_text())[1] + "Z") <= killed_at


def test_a_silent_marathon_is_named_and_mesos_is_not_blamed(visit, start, tmp_path):
    page = visit(Followed(start, tmp_path / "log", minutes_ago=40).url, anchor="/")
    expect(page.locator("#doubts")).to_contain_text("Marathon has shown no sign of life since")
    assert "Short of resources" in page.inner_text(".verdict") and "Mesos" not in page.inner_text(".verdict")


def selection(page):
    return page.evaluate("String(getSelection())")


def test_the_reader_of_the_only_app_stays_with_it_when_another_gets_stuck(visit, followed):
    page = visit(followed.url, anchor="/")
    expect(page.locator("h2")).to_have_text("/a")
    followed.marathon.deploy(App("/b", cpus=5.0))
    followed.go_on()
    expect(page.locator(".back")).to_contain_text("2 wait")
    expect(page.locator("h2")).to_have_text("/a")


def test_a_selection_outlives_the_moving_of_its_row_and_the_ticking_of_its_time(page, followed):
    for _ in range(2):
        page.click(".group th:has-text('cpus')")
    (cell := page.locator("td:text-is('n30')")).scroll_into_view_if_needed()
    cell.select_text()
    top = cell.bounding_box()["y"]
    followed.marathon.agents[30].cpus = 1.605
    followed.go_on()
    expect(page.locator("tr", has=cell)).to_contain_text("1.605")
    assert (selection(page), cell.bounding_box()["y"]) == ("n30", pytest.approx(top, abs=1))
    page.locator("section .ticks").first.select_text()
    selected, as_of = selection(page), page.inner_text("#as-of")
    expect(page.locator("#as-of")).not_to_have_text(as_of, use_inner_text=True)
    assert selection(page) == selected and selected.startswith("waiting")


def test_place_selection_and_filter_outlive_a_restart(page, followed):
    page.fill("#filter", "n")
    (cell := page.locator("td:text-is('n70')")).scroll_into_view_if_needed()
    cell.select_text()
    top = cell.bounding_box()["y"]
    # Its first answers then have no app.
    followed.log.rename(away := followed.log.with_name("away"))
    followed.restart()
    expect(page.locator("#absent")).to_contain_text("no longer in logmine's answer")
    away.rename(followed.log)
    followed.go_on()
    followed.restart()
    expect(page.locator("section.app")).to_contain_text("180 rejections")
    expect(page.locator("header .doubt:visible")).to_have_count(0)
    assert (selection(page), page.input_value("#filter")) == ("n70", "n")
    assert cell.bounding_box()["y"] == pytest.approx(top, abs=1)


def test_an_app_that_was_placed_while_the_log_was_away_is_not_confirmed_to_wait(visit, followed):
    followed.marathon.deploy(App("/b", cpus=5.0))
    followed.go_on()
    lost_at = f"{followed.marathon.now:%Y-%m-%d %H:%M:%S} UTC"
    page = visit(followed.url, anchor="/#overview")
    expect(states := page.locator(".state")).to_have_text(["waiting"] * 2)
    followed.log.unlink()
    expect(states).to_have_text([f"not confirmed since {lost_at}"] * 2)
    followed.marathon.waiting[0].cpus = 0.5
    followed.marathon.run()
    followed.marathon.entries.clear()
    followed.go_on()
    expect(page.locator("tr", has_text="/b").locator(".state")).to_have_text("waiting")
    expect(page.locator("tr", has_text="/a").locator(".state")).to_have_text(f"not confirmed since {lost_at}")


def test_a_scheduler_that_hangs_shows_before_its_request_times_out(visit, start):
    answers = threading.Event()
    answers.set()
    with serving(lambda *_: answers.wait(60) and (200, queue(offer("n1", "InsufficientCpus", cpus=1)))) as url:
        _, own = listening(start, "why", "--follow", f"{url}/v2/queue", "--interval", 0.2)
        expect((page := visit(own, anchor="/")).locator(".verdict")).to_have_class("verdict waiting")
        answers.clear()
        # The time-out has other words.
        expect(page.locator("#doubts")).to_contain_text("it does not answer")
        expect(page.locator("section.app")).to_contain_text("not confirmed since")
        assert [httpx.get(f"{own}/{each}").status_code for each in ("healthz", "livez")] == [503, 200]
        answers.set()
        expect(page.locator(".verdict")).to_have_class("verdict waiting")


def test_a_logmine_that_hangs_shows_before_the_pages_request_times_out(page, followed):
    failed = []
    page.on("requestfailed", failed.append)
    followed.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#offline")).to_contain_text("out of date")
    expect(page.locator("#offline")).to_be_visible()
    assert failed == []
    followed.process.send_signal(signal.SIGCONT)
    expect(page.locator("#offline")).to_be_hidden()


def test_any_line_of_the_scheduler_is_a_sign_of_life(page, followed):
    def sign_after_a_request():
        followed.marathon.now = datetime.now(UTC)
        followed.marathon.request()
        with followed.log.open("ab") as file:
            file.write(render([followed.marathon.entries.pop()]))
        written = f"{followed.marathon.now:%Y-%m-%d %H:%M:%S}"
        return wait_until(
            lambda: (at := re.search("Marathon: (.*) UTC", page.inner_text("#as-of"))[1]) >= written and at
        )

    # Only the first line of a minute gives an event, and three cannot each be in a new minute.
    signs = [page.wait_for_timeout(1000) or sign_after_a_request() for _ in range(3)]
    assert len(set(signs)) == 3
