"""The page, in a browser."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import SAMPLES, listening, run
from tests.replies import HOSTILE, agent, dump, hostile_queue, offer, queue
from tests.simulator.api import saved
from tests.simulator.cluster import Agent, App
from tests.simulator.envelopes import render
from tests.simulator.marathon import Marathon

STUCK = (SAMPLES / "stuck-app.log").read_bytes()
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
ADDRESSES = "|".join(f"10.200.130.{number}" for number in range(100, 112))
CPUS, CONSTRAINT = "InsufficientCpus", "UnfulfilledConstraint"
HOSTS = [
    *(offer(f"node{number}", CPUS, cpus=number / 10, attributes={"rack": "r1"}) for number in range(1, 31)),
    offer("gpu1", "DeclinedScarceResources", gpus=1, attributes={"rack": "r1"}, ports=(80, 80)),
    offer("far1", CONSTRAINT, attributes={"rack": "moon"}),
    offer("busy1", "InsufficientPorts", attributes={"rack": "r1"}),
]
FIRST = queue(*HOSTS, constraints=[["rack", "CLUSTER", "r1"]], requirePorts=True, ports=[80])["queue"]
SECOND = queue(offer("node1", CONSTRAINT), id="/b b", constraints=[["hostname", "LIKE", ADDRESSES]])["queue"]
TWO_APPS = saved({"queue": FIRST + SECOND})


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens the page of an input. It must ask for nothing else, and cause no error."""
    happenings, pages = [], []

    def open_page(data, *flags, anchor="", **options):
        if isinstance(data, bytes):
            run("why", "--html", tmp_path / "page.html", *flags, stdin=data)
        url = data if isinstance(data, str) else (tmp_path / "page.html").as_uri()
        pages.append(page := browser.new_page(**options))
        page.on("request", lambda request: request.url.startswith(url) or happenings.append(request.url))
        for kind in ("pageerror", "dialog", *["console"] * isinstance(data, bytes)):
            page.on(kind, lambda what: happenings.append(str(what)))
        page.goto(url + anchor)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert happenings == []


def rows(page):
    return [row.split("\t") for row in page.locator(".group tbody tr:visible").all_inner_texts()]


def test_a_list_of_apps_then_one_app_whose_groups_open_on_demand(visit):
    page = visit(TWO_APPS)
    assert page.locator("h2:visible").count() == 0 and "starts 1 of 1" in page.inner_text("#apps")
    page.click("#apps a:text-is('/a')")
    expect(page.locator("h2:visible")).to_have_text(["/a"])
    assert (page.locator(".group:visible").count(), rows(page)) == (4, [])
    page.click("summary:has-text('30 hosts')")
    assert [row[0] for row in rows(page)] == [f"node{number}" for number in range(1, 31)]
    page.click(".group th:has-text('cpus (needs 4)')")
    page.click(".group th:has-text('cpus (needs 4)')")
    assert rows(page)[0] == ["node30", "3", "8192"]
    assert page.locator(".timeline").count() == 0


def test_the_filter_matches_hosts_reasons_and_values_beside_what_is_needed(visit):
    page = visit(TWO_APPS, anchor="#app::/a")
    for typed, expected in {
        "GPU policy": [["gpu1", "8", "8192"]],
        "moon": [["far1", "8", "8192", "moon"]],
        "InsufficientPorts": [["busy1", "8", "8192", "31000-32000"]],
        "node30": [["node30", "3", "8192"]],
        "2.7": [["node27", "2.7", "8192"]],
    }.items():
        page.fill("#filter", typed)
        assert rows(page) == expected
    page = visit(STUCK)
    page.fill("#filter", "106")
    assert "-:106" in page.content() and rows(page) == []


def test_a_link_is_made_of_the_cluster_and_the_id_and_outlives_the_page(visit):
    link = visit(TWO_APPS, "--cluster", "eu/1").get_attribute("#apps a:text-is('/b b')", "href")
    assert link == "#app:eu%2F1:/b%20b"
    events = run("--type", "all", "--cluster", "eu/1", stdin=TWO_APPS).stdout
    others = run("--type", "all", "--cluster", "a", stdin=TWO_APPS + STUCK).stdout
    assert visit(others + events, anchor=link).locator("h2:visible").all_inner_texts() == ["eu/1: /b b"]
    assert "not in this report" in visit(others, anchor=link).inner_text("#overview")


@pytest.mark.parametrize(("media", "width"), [("screen", 390), ("print", 700)])
@pytest.mark.parametrize("anchor", ["", "#app::/a", "#app::/b%20b", "#app::etl:yunikorn", "#capacity"])
def test_nothing_is_cut_off(visit, anchor, media, width):
    page = visit(TWO_APPS + b"\n" + saved(dump()), anchor=anchor, viewport={"width": width, "height": 800})
    assert page.locator("section:visible").get_attribute("id") == (anchor[1:] or "overview")
    for summary in page.locator("details:not([open]) > summary:visible").element_handles():
        summary.click()
    page.emulate_media(media=media)
    beyond = """[...document.querySelectorAll('body *')]
        .filter((each) => each.getBoundingClientRect().right > innerWidth
        || (each.clientWidth && each.scrollWidth > each.clientWidth + 1)).map((each) => each.outerHTML.slice(0, 80))"""
    assert page.evaluate(beyond) == []


def test_printing_gives_the_app_in_view(visit):
    many = [item for number in range(40) for item in queue(*HOSTS, id=f"/app{number}")["queue"]]
    printed = visit(saved({"queue": many}), anchor="#app::/app7").pdf()
    assert 1 <= len(re.findall(rb"/Type\s*/Page\b", printed)) <= 2


def test_headings_align_with_their_numbers_and_yunikorn_has_its_own_count(visit):
    page = visit(STUCK + saved(dump()))
    misaligned = """[...document.querySelectorAll('td.n')].filter((cell) =>
        getComputedStyle(cell.closest('table').tHead.rows[0].cells[cell.cellIndex]).textAlign !== 'right').length"""
    assert page.locator("td.n").count() > 5 and page.evaluate(misaligned) == 0
    assert "refused 9,400 times" in visit(saved(dump())).inner_text("section.app")


def test_each_hosts_room_is_pictured(visit):
    page = visit(saved({"queue": []}, {"slaves": [agent("a", used=(1, 4096))]}), anchor="#capacity")
    assert [bar.get_attribute("style") for bar in page.locator(".rooms i:visible").all()] == [
        "--free:75%",
        "--free:50%",
    ]


def test_the_page_has_a_dark_scheme(visit):
    def brightness(scheme):
        colour = visit(STUCK, color_scheme=scheme).evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour[4:].split(",")[0])

    assert brightness("dark") < 64 < 192 < brightness("light")


def test_text_from_an_input_stays_text(visit):
    hostile = json.loads(hostile_queue())
    hostile["queue"][0]["lastUnusedOffers"][2]["offer"]["attributes"] = [{"name": HOSTILE, "text": HOSTILE + "<!--"}]
    page = visit(saved(hostile), "--cluster", "<img src=x onerror=alert(2)>")
    assert "<img src=x onerror=alert(1)>" in page.inner_text("#apps")
    page.click("#apps a:has-text('img')")
    expect(page.locator("h2:visible")).to_have_count(1)
    page.fill("#filter", "<img")
    assert len(rows(page)) == 3 and "\u202e" not in page.inner_text("body")
    assert (page.locator("img").count(), page.locator("script:not([type])").count()) == (0, 1)


def test_a_served_page_keeps_itself_up_to_date_and_the_readers_place(visit, start, tmp_path):
    marathon = Marathon("1.9.109", [Agent(f"n{number}", cpus=1 + number / 100) for number in range(90)])
    marathon.start()
    marathon.deploy(App("/a", cpus=4.0))
    marathon.run()
    (log := tmp_path / "log").write_bytes(render(marathon.entries))
    process, url = listening(start, "why", "--follow", log)
    page = visit(url, anchor="/#app::/a", viewport={"width": 900, "height": 500})
    expect(page.locator("section.app")).to_contain_text("90 rejections", timeout=30_000)
    page.fill("#filter", "n")
    for _ in range(2):
        page.click(".group th:has-text('cpus')")
    page.focus("#filter")
    page.evaluate("scrollTo(0, 700)")
    marathon.entries.clear()
    marathon.agents[3].cpus = 3.0
    marathon.run()
    with log.open("ab") as file:
        file.write(render(marathon.entries))
    expect(page.locator("section.app")).to_contain_text("180 rejections", timeout=30_000)
    assert (rows(page)[0][:2], page.input_value("#filter")) == (["n3", "3"], "n")
    assert page.evaluate("[scrollY, document.activeElement.id]") == [700, "filter"]
    process.kill()
    expect(page.locator("#offline")).to_contain_text("out of date", timeout=30_000)
