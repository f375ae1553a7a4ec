import shutil

import pytest
from made_up_runs import everything
from playwright.sync_api import sync_playwright

from samestep.report.site import write_report
from samestep.results.runs import load_run

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_report([load_run(file) for file in everything(folder)], folder)
    return (folder / "index.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(params=[(1280, "light"), (360, "dark")], ids=["desktop", "phone"])
def page(request, browser, address):
    """Fails its test if the page asks for anything but itself, or has anything to say on the console."""
    width, scheme = request.param
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme, offline=True)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))
    page.goto(address)
    yield page
    page.close()
    assert (requests, complaints) == ([address], [])


def test_the_page_fits_the_screen_and_names_stay_text(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.locator("img, script").count() == 0
    assert "<img src=x onerror=alert(1)>" in page.locator(".card h3").last.inner_text()


def test_numbers_and_bars_open_their_evidence_in_place(page):
    shown = page.locator(".case:target")
    for link in (page.locator("#timings td a").first, page.locator("#answers svg a rect").first):
        link.scroll_into_view_if_needed()
        link.click()
        position = page.evaluate("scrollY")
        for fact in (
            "JAX tuned",
            "update error 2.5e-06",
            "JAX 1.2.3",
            "Made-up CPU",
            "3 rounds",
            "run --framework=jax",
        ):
            assert fact in shown.inner_text()
        shown.locator(".close").click()
        assert shown.count() == 0
        assert page.evaluate("scrollY") == position > 0
