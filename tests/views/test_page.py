"""The page, in a browser."""

import json
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from logmine.model.needs import Shortfall
from logmine.model.plans import Obstacle
from logmine.model.terms import OFFER_TERMS
from logmine.views import phrases
from tests.helpers import SAMPLES, run
from tests.replies import HOSTILE, agent, dump, hostile_queue, offer, queue
from tests.simulator.api import agent_list, saved
from tests.simulator.api import queue as simulated_queue
from tests.simulator.cluster import Agent, App
from tests.simulator.envelopes import render
from tests.simulator.marathon import Marathon

STUCK = (SAMPLES / "stuck-app.log").read_bytes()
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
        "GPU policy": [["gpu1", "8", "8192", "1"]],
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
    alert = visit(others, anchor=link).get_by_text("not in this report")
    assert alert.bounding_box()["y"] < 100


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


def test_headings_align_with_their_numbers_and_yunikorn_has_its_own_count(visit):
    page = visit(saved(dump()) + b"\n" + STUCK)
    misaligned = """[...document.querySelectorAll('td.n')].filter((cell) =>
        getComputedStyle(cell.closest('table').tHead.rows[0].cells[cell.cellIndex]).textAlign !== 'right').length"""
    assert page.locator("td.n").count() > 5 and page.evaluate(misaligned) == 0
    assert "refused 9,400 times" in visit(saved(dump())).inner_text("section.app")


def test_the_page_has_a_dark_scheme(visit):
    def brightness(scheme):
        colour = visit(STUCK, color_scheme=scheme).evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour[4:].split(",")[0])

    assert brightness("dark") < 64 < 192 < brightness("light")
    (page := visit(STUCK, color_scheme="dark")).emulate_media(media="print")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"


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


def agents(count, prefix="a", **keys):
    return {"slaves": [agent(f"{prefix}{number}", **keys) for number in range(count)]}


def in_print(page, tmp_path):
    """The text of each sheet."""
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext")
    (path := tmp_path / "page.pdf").write_bytes(page.pdf())
    return subprocess.run(["pdftotext", "-layout", path, "-"], capture_output=True, text=True).stdout.split("\f")[:-1]


def test_print_has_every_row_of_the_app_in_view_under_its_headings(visit, tmp_path):
    many = [offer(f"node{number}", CPUS, cpus=1) for number in range(150)]
    items = queue(*many, *HOSTS[-3:], constraints=[["rack", "CLUSTER", "r1"]])["queue"] + SECOND
    sheets = in_print(visit(saved({"queue": items}), anchor="#app::/a"), tmp_path)
    assert set(re.findall(r"^ *(node\d+|far1) ", "".join(sheets), re.M)) == {"far1", *(f"node{n}" for n in range(150))}
    assert all("cpus (needs 4)" in sheet for sheet in sheets if re.search(r"^ *node\d+ ", sheet, re.M))
    assert len(sheets) > 2 and "/b b" not in "".join(sheets)


def test_every_listed_host_has_a_row_with_its_attributes(visit):
    waiting = queue(cpus=3, constraints=[["rack", "LIKE", "r1"]])
    listed = agents(200, used=(2, 0), attributes={"rack": "r2"})
    page = visit(saved(waiting, listed))
    page.fill("#filter", "a199")
    assert (rows(page), page.inner_text("#count")) == ([["a199", "2", "8192", "r2"]], "1 of 200")


def test_an_attribute_that_an_offer_lacks_comes_from_the_list(visit):
    marathon = Marathon("1.9.109", [Agent("n1", attributes={"rack": "r7"})])
    marathon.start()
    marathon.deploy(App("/a", constraints=(("rack", "LIKE", "r1"),)))
    marathon.run()
    assert rows(visit(saved(agent_list(marathon.agents)) + b"\n" + render(marathon.entries)))[0][-1] == "r7"


def test_after_a_change_of_the_definition_each_host_is_judged_by_the_new_need(visit):
    marathon = Marathon("1.1.7", [Agent("small", cpus=1.0), Agent("roomy", cpus=3.0), Agent("tiny", cpus=0.5)])
    marathon.start()
    marathon.deploy(app := App("/a", cpus=4.0))
    marathon.run()
    app.cpus, marathon.agents = 2.0, marathon.agents[:1]
    marathon.run()
    page = visit(render(marathon.entries))
    assert "roomy has room" in page.inner_text(".verdict") and "needs 4" not in page.inner_text("section.app")
    roomy = page.locator(".group", has_text="roomy")
    assert (roomy.locator(".fail").count(), roomy.locator(".fits").inner_text()) == (0, "has room")
    assert "cpus: needs 2, has 0.5 to 1" in page.locator(".group", has_text="tiny").inner_text()


def test_hosts_that_lack_different_amounts_are_in_different_groups():
    def short(host, needed):
        return Obstacle(host, (CPUS,), (Shortfall("cpus", needed, 1),), (), ())

    groups = phrases.alike([short("a", 4), short("b", 2), short("c", 4)])
    assert [phrases.failures(each, OFFER_TERMS) for each in groups] == [
        ["cpus: needs 4, has 1"],
        ["cpus: needs 2, has 1"],
    ]


@pytest.mark.parametrize("command", ["why", "report"])
def test_on_a_phone_no_name_breaks_into_crumbs(visit, command):
    names = [offer(f"ip-10-200-130-{n}.eu-west-1.internal", CONSTRAINT, CPUS, cpus=1) for n in range(3)]
    data = saved(queue(*names, disk=10, id="/shop/checkout/api", constraints=[["hostname", "LIKE", ADDRESSES]]))
    page = visit(data, command=command, viewport={"width": 390, "height": 800})
    cells = page.locator("tbody tr > td:first-child:visible", has_text=re.compile("^(ip-|/shop)"))
    assert cells.count() >= 3 and all(cell.bounding_box()["height"] < 30 for cell in cells.all())
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_overviews_filter_finds_hosts_and_reasons_and_back_keeps_it(visit):
    page = visit(saved({"queue": FIRST}, dump()))
    for typed, apps in {"w2": ["etl"], "InsufficientPorts": ["/a"], "gpu1": ["/a"]}.items():
        page.fill("#filter", typed)
        assert page.locator("#apps a:visible").all_inner_texts() == apps
    assert "gpu1 is kept for apps that ask for GPUs" in page.inner_text("#apps")
    page.fill("#filter", "w2")
    assert "w2: " in page.inner_text("#apps .found")
    page.fill("#filter", "gpu1")
    page.click("#apps a:visible")
    expect(page.locator(".group tbody tr:visible")).to_have_count(1)
    page.fill("#filter", "moon")
    page.go_back()
    expect(page.locator("#filter")).to_have_value("gpu1")
    assert page.locator("#apps a:visible").all_inner_texts() == ["/a"]


def test_a_match_in_a_closed_group_or_off_the_screen_comes_into_view(visit):
    page = visit(TWO_APPS, anchor="#app::/a", viewport={"width": 700, "height": 300})
    for _ in range(2):
        page.click("summary:has-text('30 hosts')")
    page.evaluate("scrollTo(0, 0)")
    page.fill("#filter", "node27")
    expect(page.locator("td:text-is('node27')")).to_be_in_viewport()
    expect(page.locator("#filter")).to_be_in_viewport()


def test_the_deciding_fact_is_shown(visit):
    other = offer("edge1", "UnfulfilledRole", CPUS, role="edge")
    said = visit(saved(queue(other, HOSTS[30]))).locator("summary").all_inner_texts()
    assert any("its resources are in edge" in each for each in said) and any("has 1 gpus" in each for each in said)


def test_an_unknown_wait_is_no_zero_and_unnamed_groups_differ(visit):
    page = visit(saved({"queue": queue()["queue"] + queue(id="/b")["queue"]}))
    assert page.locator("#apps td.n").all_inner_texts() == ["unknown", "unknown"]
    page.click("#apps a >> nth=0")
    assert "0s" not in page.inner_text("section.app:visible")
    marathon = Marathon("1.6.590", [Agent("n1", cpus=1.0)])
    marathon.waiting += [App("/a", cpus=2.0), App("/b", cpus=3.0)]
    marathon.run(2)
    names = visit(render(marathon.entries)).locator("#apps a").all_inner_texts()
    assert sorted(names) == ["unnamed (2 cpus, 512 MiB mem)", "unnamed (3 cpus, 512 MiB mem)"]


def test_the_page_of_capacity_opens_on_it_with_all_that_the_terminal_says(visit, tmp_path):
    listed = agents(130, used=(1, 4096), attributes={"rack": "r1"})
    listed["slaves"].append(agent("busy", used=(4, 0), attributes={"rack": "r2"}))
    page = visit(saved(queue(), listed), "-", tmp_path / "absent.json", "--by", "rack", command="capacity")
    assert page.locator("section:visible").get_attribute("id") == "capacity"
    said = page.inner_text("#capacity")
    assert "rack r2" in said and "with no cpus left (busy)" in said and "absent.json" in page.inner_text("header")
    host = page.locator(".rooms > div", has_text="a129")
    assert host.inner_text().split("\n") == [
        "a129",
        "rack r1",
        "cpus: 25% used, 1 of 4",
        "mem: 50% used, 4096 of 8192 MiB",
    ]
    assert [bar.get_attribute("style") for bar in host.locator("i").all()] == ["--used:25%", "--used:50%"]


def test_a_fix_comes_with_its_command(visit):
    assert "curl" in visit(TWO_APPS, anchor="#app::/a").locator(".fixes pre").first.inner_text()


def test_one_host_shows_its_own_figures_in_view_and_a_printed_page_says_that_it_is_filtered(visit, tmp_path):
    page = visit(TWO_APPS, viewport={"width": 700, "height": 300})
    page.fill("#filter", "node27")
    assert page.inner_text("#apps .found") == "node27: cpus: needs 4, has 2.7"
    page.click("#apps a:visible")
    expect(page.locator("td:text-is('node27')")).to_be_in_viewport()
    assert page.inner_text("summary:visible") == "1 of 30 hosts cpus: needs 4, has 2.7"
    assert "Filtered by “node27”: 1 of 33 rows" in in_print(page, tmp_path)[0]
    page.fill("#filter", "")
    assert "Filtered" not in in_print(page, tmp_path)[0]


def test_unnamed_rejections_that_read_alike_have_an_anchor_each(visit):
    marathon = Marathon("1.6.590", [Agent("n1", cpus=1.0)])
    marathon.waiting += [App("/a", cpus=2.0001), App("/b", cpus=2.0002)]
    marathon.run(2)
    page = visit(render(marathon.entries))
    names = page.locator("#apps a")
    assert names.all_inner_texts() == ["unnamed (2 cpus, 512 MiB mem)"] * 2
    links = [each.get_attribute("href") for each in names.all()]
    assert len(set(links)) == 2
    names.nth(1).click()
    expect(page.locator("section")).to_have_id(links[1][1:])


def test_choosing_an_app_changes_no_figure_of_the_room(visit):
    data = saved({"queue": FIRST + SECOND}, agents(3, used=(3, 0)))
    rooms = [visit(data, *flags, anchor="#capacity").inner_text("#capacity") for flags in ((), ("--app", "/a"))]
    assert rooms[0] == rooms[1] and "2 instances of 2 apps" in rooms[0]


def test_a_bar_is_the_share_in_use_so_there_is_none_where_totals_are_unknown(visit):
    page = visit(TWO_APPS, anchor="#capacity")
    assert page.locator(".meter").count() == 0
    assert "cpus: 2.7 offered" in page.locator(".rooms > div", has_text="node27").inner_text()


def test_a_type_of_disk_is_explained(visit):
    marathon = Marathon("1.9.109", [Agent("n1", disks=[["mount", "/mnt/a", 100.0]])])
    marathon.deploy(App("/db", volumes=(("mount", 500.0),)))
    said = visit(saved(simulated_queue(marathon))).inner_text("section.app")
    assert "a volume of 500 MiB on a MOUNT disk" in said and "separate disk that one volume takes whole" in said


def test_hosts_are_found_by_their_zone_and_rack(visit):
    listed = agents(3, used=(1, 0), attributes={"rack": "r1", "zone": "east"})
    listed["slaves"].append(agent("far", used=(3, 0), attributes={"rack": "r2", "zone": "west"}))
    page = visit(saved(listed), command="capacity")
    page.fill("#filter", "zone west")
    assert page.inner_text(".rooms").split("\n")[:3] == ["far", "zone west, rack r2", "cpus: 75% used, 3 of 4"]
    assert page.inner_text("#count") == "1 of 4"
