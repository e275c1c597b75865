"""The page that `why --follow --listen` serves."""

import re
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from playwright.sync_api import expect

from tests.helpers import listening, wait_until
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
        self.process, self.url = listening(start, "why", "--follow", log)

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
