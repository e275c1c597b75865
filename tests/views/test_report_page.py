"""The page of `report`, in a browser."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

import logmine
from tests.replies import dump
from tests.simulator import Agent, App, Marathon, render
from tests.simulator.api import saved
from tests.simulator.month import Month


def test_the_page_of_a_report_charts_days_causes_waits_and_gaps(visit):
    simulated = Month("1.9.109", days=6)
    entries = [each for each in simulated.marathon.entries if each.time.day != 3]
    found = logmine.report(log := render(entries), timezone="UTC")
    page = visit(log, command="report")
    days = page.locator(".days > div")
    assert days.count() == 6 and days.nth(2).get_attribute("class") == "gap"
    heights = [sum(bar.bounding_box()["height"] for bar in day.locator("i").all()) for day in days.all()]
    seconds = [{each.date: each.seconds for each in found.days}.get(f"2016-05-0{n}", 0) for n in range(1, 7)]
    assert [each / max(heights) for each in heights] == pytest.approx([s / max(seconds) for s in seconds], abs=0.02)
    assert page.locator(".lane i").count() == len(found.waits) > 5
    page.fill("#filter", found.apps[0].app_id)
    assert page.locator("#waits tbody tr:visible").count() == found.apps[0].waits


def two_days():
    """From 10:15, an app waits for 2 hours. Then the log is quiet, with a gap from 06:00 to 12:00 the next day."""
    marathon = Marathon("1.9.109", [Agent("n1", cpus=1.0)])
    marathon.start()
    marathon.deploy(app := App("/shop/api", cpus=4.0))
    marathon.run(120, pause=60)
    app.cpus = 0.5
    marathon.run()
    marathon.idle(int((marathon.now.replace(hour=6, minute=0, second=0) + timedelta(1) - marathon.now).total_seconds()))
    marathon.wait(6 * 3600)
    marathon.request()
    marathon.idle(6 * 3600)
    return render(marathon.entries)


def share(part, whole):
    inner, outer = part.bounding_box(), whole.bounding_box()
    return (inner["x"] - outer["x"]) / outer["width"], inner["width"] / outer["width"]


def test_a_gap_is_drawn_where_it_is_and_a_quiet_time_is_not_drawn(visit):
    page = visit(two_days(), command="report")
    first, second = page.locator(".days > div").all()
    assert first.locator(".gap").count() == 0 and not second.get_attribute("class")
    assert share(second.locator(".gap"), second) == pytest.approx((0.25, 0.25), abs=0.01)
    # The period has 31.75 hours, and the gap begins after 19.75 of them.
    assert share(page.locator(".lane .gap"), page.locator(".lane")) == pytest.approx((0.622, 0.189), abs=0.01)


def test_the_gap_of_one_scheduler_is_not_drawn_on_the_apps_of_another(visit):
    page = visit(saved(dump()) + b"\n" + two_days(), command="report")
    titles = [each.get_attribute("title") for each in page.locator(".row", has_text="etl").locator(".gap").all()]
    assert page.locator(".row", has_text="/shop/api").locator("[title*='for 6h']").count() == 1
    assert titles and not any("for 6h" in title for title in titles)
    day = page.locator(".days > div").nth(1)
    assert day.locator("[title*='for 6h']").bounding_box()["height"] < 0.6 * day.bounding_box()["height"]
    page.fill("#filter", "/shop/api")
    assert "6h" in page.inner_text(".unfiltered")


def test_each_app_leads_to_its_timeline_with_the_gaps_and_back(visit):
    page = visit(two_days(), command="report", viewport={"width": 900, "height": 400})
    page.locator("#waits a").scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    page.click("#waits a")
    expect(page.locator("h2")).to_have_text("Timeline of /shop/api")
    steps = page.locator(".steps td:nth-child(2)").all_inner_texts()
    assert steps == ["leader", "queued", "cause", "placed", "dequeued", "gap"]
    assert "the input shows nothing for 6h" in page.inner_text("tr.unseen")
    page.go_back()
    expect(page.locator("#waits")).to_be_visible()
    assert page.evaluate("scrollY") == place > 0


@pytest.mark.parametrize("flags", [(), ("--app", "/shop/api")])
def test_a_period_inside_a_wait_has_a_timeline(visit, flags):
    page = visit(two_days(), "--since", "2016-05-02 11:00", "--until", "2016-05-02 11:30", *flags, command="report")
    page.click("#totals a")
    [step] = page.locator(".steps tbody tr").all_inner_texts()
    assert "11:00:00" in step and "since 2016-05-02 10:15:00 UTC; resources: Short of resources" in step


def test_the_filter_and_the_sorting_take_in_the_rows_that_are_not_shown(visit):
    marathon = Marathon("1.9.109", [Agent("n1", cpus=1.0)])
    marathon.start()
    for number in range(260):
        marathon.deploy(app := App(f"/app{number}", cpus=4.0))
        marathon.run(pause=300 - number)
        marathon.stop(app)
    page = visit(render(marathon.entries), command="report")
    assert "These are the first 50 of 260" in page.inner_text("#waits + .rest")
    page.fill("#filter", "/app259")
    assert [page.locator(f"{each} a").all_inner_texts() for each in ("#waits", "#totals", ".lanes")] == [
        ["/app259"]
    ] * 3
    page.fill("#filter", "")
    page.click("#waits th:has-text('Length')")
    assert page.locator("#waits a").first.inner_text() == "/app259"
    page.click("#waits + .rest button")
    assert page.locator("#waits a").count() == 200


def test_a_gap_in_the_rejections_of_why_is_drawn_too(visit):
    marathon = Marathon("1.9.109", [Agent("n1", cpus=1.0)])
    marathon.deploy(App("/a", cpus=4.0))
    marathon.run(10, pause=60)
    marathon.idle(1200)
    marathon.wait(1800)
    marathon.run(10, pause=60)
    page = visit(render(marathon.entries))
    assert share(page.locator(".bars .gap"), page.locator(".bars")) == pytest.approx((29 / 70, 31 / 70), abs=0.03)
