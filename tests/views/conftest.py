import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.helpers import run

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens the page of an input. It must ask for nothing else, and cause no error."""
    happenings, pages = [], []

    def open_page(data, *flags, anchor="", command="why", **options):
        if isinstance(data, bytes):
            run(command, "--html", tmp_path / "page.html", *flags, stdin=data)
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
