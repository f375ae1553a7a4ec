import shutil
import subprocess

import pytest
from made_up_runs import everything, save, suite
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
    assert page.locator("img, script").count() == 1  # the page's own
    assert "<img src=x onerror=alert(1)>" in page.locator("#answers").inner_text()


def test_numbers_and_bars_open_their_evidence_in_place(page):
    shown = page.locator(".case[open]")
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


def test_evidence_closes_by_escape_keeps_the_readers_place_and_holds_the_page_still(page):
    link = page.locator("#timings td a").nth(5)
    link.focus()
    position = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    page.mouse.move(3, 3)
    page.mouse.wheel(0, 500)
    page.wait_for_timeout(200)
    assert page.locator(".case[open]").count() == 1 and page.evaluate("scrollY") == position
    page.keyboard.press("Escape")
    assert not page.locator(".case[open]").count() and link.evaluate("link => link === document.activeElement")
    assert page.locator("nav").evaluate("nav => nav.scrollWidth <= nav.clientWidth")


@pytest.mark.parametrize("scripts", [True, False])
def test_a_link_to_a_case_opens_its_evidence(browser, address, scripts):
    page = browser.new_page(java_script_enabled=scripts, offline=True)
    page.goto(address)
    anchor = page.locator("#timings td a").first.get_attribute("href")
    page.goto("about:blank")
    page.goto(address + anchor)
    assert page.locator(anchor).is_visible()
    page.locator(f"{anchor} .close").click()
    assert not page.locator(anchor).is_visible()


def test_every_column_is_printed_on_a4(browser, tmp_path):
    runs = [load_run(save(tmp_path / f"{day}.json", suite(["lr"], slowed=day), day)) for day in (1, 2)]
    write_report(runs, tmp_path)
    page = browser.new_page(viewport={"width": 703, "height": 1000}, offline=True)  # A4 within its margins
    page.goto((tmp_path / "index.html").as_uri())
    page.emulate_media(media="print")
    assert max(page.locator("th").evaluate_all("cells => cells.map(each => each.getBoundingClientRect().right)")) < 704
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    text = subprocess.run(["pdftotext", "-raw", tmp_path / "page.pdf", "-"], capture_output=True, text=True).stdout
    printed = "".join(text.split())
    for row in page.locator("thead tr").all_text_contents():
        assert "".join(row.split()) in printed
