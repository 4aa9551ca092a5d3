"""The pages in Chromium."""

from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from support.observatory import CTD, DATE, add_row, home
from support.quick import make
from support.servers import program

MARKUP = "</script><img src=x onerror=\"document.title='owned'\">"


@pytest.fixture
def visit():
    """Open a page, and fail the test if it throws or asks for anything but itself."""
    faults, chromium = [], program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )

        def open_page(path, width=1366, fragment=""):
            page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
            page.on("pageerror", faults.append)
            page.on("console", lambda message: faults.append(message.text))
            page.on("request", lambda it: it.is_navigation_request() or faults.append(it.url))
            page.goto(Path(path).resolve().as_uri() + fragment)
            return page

        yield open_page
    assert faults == []


def test_the_page_reads_in_order_with_no_code_and_every_link_works(demo, visit):
    page = visit(demo / "results" / DATE / "index.html")
    assert page.locator("section > h2, .card h2").all_inner_texts() == [
        *("C1 Technical", "C2 Science", "C3 Retention", "What needs attention", "Incidents"),
        *(
            "Witnesses",
            "Where the points went",
            "Every instrument, every week",
            "What changed",
            "Files",
        ),
    ]
    assert "Stage.open" not in page.content()
    for path in [demo / "results/index.html", *(demo / "results" / DATE).glob("**/*.html")]:
        page.goto(path.as_uri())
        for link in page.eval_on_selector_all(
            "a[href]:not([href^='#'])", "all => all.map(a => a.pathname)"
        ):
            assert Path(link).exists(), (path, link)


def test_filters_narrow_the_alerts_the_drivers_and_the_heatmaps(imported, visit):
    page = visit(imported / "results/2026-08-03/index.html")
    rows = page.locator(".map.technical tbody tr:visible")
    expect(rows).to_have_count(112)
    page.get_by_label("Class").select_option("CAMDS")
    expect(rows).to_have_count(6)
    page.get_by_label("Site").select_option("RS01SUM2")
    expect(page.locator("#attention li:visible b")).to_have_text(["CAMDSB103"])
    expect(page.locator("#drivers li:visible a")).to_have_text(["CAMDSB103"] * 2)
    page.get_by_label("Name").fill("nutnr")
    expect(rows).to_have_count(0)


def test_a_cell_leads_to_its_explanation_by_click_key_or_link(demo, visit):
    path, camera = demo / "results" / DATE / "index.html", "SY02VENT-MJ02C-04-CAMDSB902"
    page = visit(path)
    page.locator(f".map.retention tr[data-names='{camera}'] td").last.click()
    expect(page.locator("dialog .chosen")).to_contain_text("in 42 files, on 7 of 7 days")
    expect(page.locator("dialog")).to_contain_text("instrument_status.csv:3 (reduced to 357 MiB")
    for key in ("Escape", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("dialog")).to_contain_text("Week labelled 2026-07-27")
    expect(visit(path, fragment=f"#{camera}/2026-06-01").locator("dialog")).to_contain_text(
        "Monday 2026-05-25"
    )


def test_kinds_of_cell_differ_without_colour_and_peoples_text_stays_text(site, request):
    add_row("instrument_status", f"{CTD},reduced,,,14 MiB,{MARKUP}")
    site.archive.add(f"{home(CTD)}/2026/07/{MARKUP.replace('/', '')}", 1)
    site.faults["CAMDSB901/2026/07/22/"] = 500
    built = make(DATE, "index.html")  # Snakemake cannot run inside Playwright's event loop.
    page = request.getfixturevalue("visit")(built.folder / "index.html", fragment=f"#{CTD}/{DATE}")
    expect(page.locator("dialog")).to_contain_text(MARKUP)
    expect(page.locator("#attention")).to_contain_text("<script><img src=x")
    assert (page.title(), page.locator("img").count()) == (f"Report of {DATE}", 0)
    look = "it => it.textContent + getComputedStyle(it).backgroundImage"
    kinds = [".v100:not(.fixed)", ".v100.fixed", ".excluded", ".unobserved", ".blank"]
    assert len({page.locator(f"tbody td{kind}").first.evaluate(look) for kind in kinds}) == 5


@pytest.mark.parametrize("name", ["2026-06-29/index.html", "index.html"])
def test_a_page_fits_a_phone_and_prints(imported, visit, name):
    page = visit(imported / "results" / name, width=375)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.set_viewport_size({"width": 718, "height": 1000})  # A4 within its margins.
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 718
    assert (imported / "results" / name).stat().st_size < 5e6 * 39 / 52
