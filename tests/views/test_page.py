"""A report's page in Chromium."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from selectolax.lexbor import LexborHTMLParser

from kpibook.record.report import Report
from kpibook.views import palette
from kpibook.views.page import draw_sections, preview
from support.browser import uri, visit
from support.commands import shell
from support.observatory import CTD, DATE, add_row, home
from support.quick import find_packet, make
from support.servers import program

MARKUP = "</script><img src=x onerror=\"document.title='owned'\">"
AUGUST = "results/2026-08-03/index.html"


@pytest.mark.long
def test_a_filter_is_followed_or_disclaimed_and_survives_reload_and_back(
    imported, monkeypatch, kpibook
):
    monkeypatch.chdir(imported)
    printed = kpibook("summary", "2026-08-03", "--lens", "class-camds")
    c1, c3 = (re.search(rf"{code} \w+:? +([\d.]+%)", printed)[1] for code in ("C1", "C3"))
    with visit(AUGUST) as page:
        assert page.locator("h2:visible").all_inner_texts() == [
            *("Technical availability (C1)", "Science availability (C2)", "Retention (C3)"),
            *("Main losses, in points", "Other effects", "Every instrument, every week"),
            *("What to mend first", "What needs attention", "Incidents", "Where the points went"),
            *("Other records of these weeks", "What changed since an earlier version", "Files"),
        ]
        expect(page.locator("#more li:visible")).to_have_count(0)
        page.locator("header").get_by_text("Needs attention").click()
        expect(page.locator("#attention li").first).to_be_in_viewport()
        page.evaluate(
            "document.querySelectorAll('#more > * > details').forEach(d => d.open = true)"
        )
        rows = page.locator(".map.technical tbody tr:visible")
        page.get_by_label("Kind").select_option("CAMDS")
        expect(rows).to_have_count(6)
        expect(page.locator("#selection")).to_contain_text(f"C1 {c1}, C2 not scored, C3 {c3}")
        for section in ("header", "#incidents", "#witnesses", "#drivers", "#changes", "#files"):
            expect(page.locator(section)).to_contain_text("all instruments", use_inner_text=True)
        expect(page.locator("#witnesses .none")).to_be_visible()

        page.get_by_label("Site").select_option("RS01SUM2")
        expect(page.locator("#attention li:visible b")).to_contain_text(["(CAMDSB103)"])
        assert page.locator(".technical .own td").all_inner_texts() == (
            rows.locator("td").all_inner_texts()
        )
        page.locator("#drivers .retention li:visible a").click()
        page.reload()
        expect(page.locator("dialog .chosen h3")).to_have_text("C3 Retention")
        page.get_by_text("Its whole history").click()
        expect(page.locator("h1")).to_have_text("Still camera, Hydrate Ridge summit 2 (CAMDSB103)")
        page.go_back()
        expect(page.locator("dialog .chosen h3")).to_have_text("C3 Retention")
        page.go_back()
        expect(page.locator("dialog")).to_be_hidden()
        for site, kind, size in (("RS01SUM2", "CAMDS", 1), ("", "CAMDS", 6), ("", "", 112)):
            expect(rows).to_have_count(size)
            expect(page.get_by_label("Site")).to_have_value(site)
            expect(page.get_by_label("Kind")).to_have_value(kind)
            if kind:
                page.go_back()
        page.goto(uri(AUGUST) + "?site=RS09GONE")
        expect(rows).to_have_count(0)

        page.goto(uri(AUGUST))
        page.locator("#losses tr", has_text="Two still cameras").get_by_text("Show").click()
        expect(rows).to_contain_text(["CAMDSB103", "CAMDSB106"])
        expect(rows).to_have_count(2)
        for words, codes in {
            "pH": "PHSEN",
            "axial camera": "CAM",
            "camds 103": "CAMDSB103",
        }.items():
            page.get_by_label("Name").fill(words)
            found = rows.locator("th").all_inner_texts()
            assert found
            assert all(f"({codes}" in name for name in found)


def test_a_cell_opens_by_click_key_or_any_link_that_explain_would_take(demo):
    path, camera = demo / "results" / DATE / "index.html", "SY02VENT-MJ02C-04-CAMDSB902"
    with visit(path) as page:
        dialog = page.locator("dialog")
        cell = page.locator(f".map.retention tr[data-names='{camera}'] td").last
        cell.hover()
        assert re.search(
            r"CAMDSB902\)\nC3 in the week to 2026-08-03: 50\.0%", cell.get_attribute("title")
        )
        cell.click()
        expect(dialog).to_contain_text("Synthetic data")
        expect(dialog.locator(".chosen")).to_contain_text("in 42 files, on 7 of 7 days")
        expect(dialog).to_contain_text("instrument_status.csv:3 (reduced to 357 MiB")
        for key in ("Escape", "ArrowLeft", "Enter"):
            page.keyboard.press(key)
        expect(dialog).to_contain_text("The week to 2026-07-27")
        page.keyboard.press("Escape")

        page.get_by_label("Name").fill("phsen")
        page.locator(".map.retention table").press("Enter")
        expect(dialog).to_be_hidden()
        for key in ("ArrowDown", "Enter"):
            page.keyboard.press(key)
        expect(dialog).to_contain_text("PHSENA903")

        for link, words in {
            f"{camera}/2026-06-01": "Monday 2026-05-25",
            "camdsb/2026-7-15/c2": "The week to 2026-07-20",
            "phsena903/20260719": "The week to 2026-07-20",
            "CTD/2026-07-15": "Give more of its name",
            "camdsb/2026-02-30": "is not a day",
            "camdsb/2025-07-15": "no week to 2025-07-21",
        }.items():
            page.goto(f"{uri(path)}#{link}")
            expect(dialog).to_contain_text(words)


def test_kinds_of_cell_differ_without_colour_and_peoples_text_stays_text(site, kpibook):
    add_row("instrument_status", f"{CTD},reduced,,,14 MiB,{MARKUP}")
    Path("config/causes.csv").write_text(f"refDes,start_date,end_date,cause\n{CTD},,,{MARKUP}\n")
    site.archive.add(f"{home(CTD)}/2026/07/20260720T{MARKUP.replace('/', '')}", 1)
    site.archive.add(f"{home(CTD)}/2026/07/{MARKUP.replace('/', '')}", 1)
    site.faults["CAMDSB901/2026/07/22/"] = 500
    kpibook("run", "--allow-incomplete")
    with visit(f"results/{DATE}/index.html", f"#{CTD}/2026-07-27") as page:
        expect(page.locator("dialog")).to_contain_text(MARKUP)
        expect(page.locator("#attention")).to_contain_text("<script><img src=x")
        assert (page.title(), page.locator("img").count()) == (f"Report of {DATE}", 0)
        look = "cell => cell.textContent + getComputedStyle(cell).backgroundImage"
        kinds = [".v100:not(.fixed)", ".v100.fixed", ".excluded", ".unobserved", ".blank"]
        assert len({page.locator(f"tbody td{kind}").first.evaluate(look) for kind in kinds}) == 5
        for link in ("Its days and files", CTD):
            page.get_by_role("link", name=link).first.click()
            expect(page.locator("main")).to_contain_text("<img src=x")
            assert page.locator("img").count() == 0


def test_the_lower_a_score_is_the_more_it_stands_out():
    def luminance(colour):
        parts = ((int(colour[n : n + 2], 16) / 255 + 0.055) / 1.055 for n in (1, 3, 5))
        return sum(w * part**2.4 for w, part in zip((0.2126, 0.7152, 0.0722), parts, strict=True))

    against_white = [1.05 / (luminance(palette.fill(score)) + 0.05) for score in range(0, 101, 10)]
    assert against_white[:10] == sorted(against_white[:10], reverse=True)
    assert against_white[10] < 1.2 < 3 < against_white[5]


def test_a_change_is_that_between_the_figures_as_they_are_shown(imported):
    """The pivots give 97.93 and 97.85 for C1, which differ by 0.08."""
    text = (imported / AUGUST).read_text()
    figures = re.findall(r'<span class="quiet">([\d.]+) → ([\d.]+)</span>', text)
    before = re.findall(r"(?:Up|Down) from ([\d.]+)% in the report of", text)
    assert figures[0] == ("97.9", "97.8")
    assert before == [was for was, now in figures if was != now]
    assert "Down from 97.9% in the report of" in text


def test_the_pages_fit_a_phone_and_the_weeks_stay_in_view(imported):
    results = imported / "results"
    with visit(results / "2026-06-29/index.html") as page:
        for name in ("2026-06-29", "2026-08-03"):
            for width in (1366, 768, 375):
                page.set_viewport_size({"width": width, "height": 800})
                page.goto(uri(results / name / "index.html"))
                page.locator(".map.science tbody tr").nth(70).scroll_into_view_if_needed()
                label = page.locator(".map.science th[scope=col]").last
                expect(label).to_be_in_viewport(ratio=0.99)
                assert label.evaluate(
                    """label => { const box = label.getBoundingClientRect();
                    return label.contains(document.elementFromPoint(box.x + 9, box.y + 9)); }"""
                )
        [camera] = results.glob("instruments/*CAMDSB103.html")
        for path in (AUGUST, "results/index.html", "results/lenses/array.html", camera):
            page.goto(uri(imported / path))
            assert page.evaluate("document.documentElement.scrollWidth") == 375


@pytest.mark.parametrize(("paper", "query"), [("A4", ""), ("Letter", "?site=CE04OSPS")])
def test_print_is_fit_for_the_funder(imported, paper, query):
    with visit(imported / "results/2026-06-29/index.html", f"{query}#PHSENA108/2026-05-01") as page:
        page.pdf(path="print.pdf", format=paper, display_header_footer=True)
        assert page.locator("a[href]").count() > 112
    pages = shell(program("pdftotext"), "-layout", "print.pdf", "-").split("\f")[:-1]
    text, maps = (
        " ".join(" ".join(pages).split()),
        [sheet for sheet in pages if "Mean of all" in sheet],
    )
    assert len(maps) >= (1 if query else 5)
    for words in (" ".join(sheet.split()) for sheet in maps):
        assert re.search(r"\(C\d\) Data .* Report of 2026-06-29", words)
        assert ("Filtered to Oregon Offshore profiler (CE04OSPS)" in words) == bool(query)
    # The first page holds the whole note, and only heatmaps follow it.
    assert pages[1:] == maps
    assert re.search(r"(?s)97\.\d%.*Main losses.*Other effects.*Each figure is the mean", pages[0])
    assert "pH sensor, Oregon Offshore profiler (PHSENA108)" in text
    jargon = "Choose|Close|Show|leads to|curated|receipt|cells? fixed|unobserved|kpibook|csv|file:"
    assert not re.findall(f"{jargon}|incident-|revision|Nereus", text)
    assert b"file:" not in Path("print.pdf").read_bytes()


def test_heatmaps_that_share_their_names_keep_their_rows_level(imported):
    heights = "maps => maps.map(map => [...map.rows].map(row => row.getBoundingClientRect().y))"
    with visit(imported / AUGUST, "?low=1&name=s") as page:
        for media, width in (("screen", 1600), ("print", 700)):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(media=media)
            first, *others = page.locator(".heat").evaluate_all(heights)
            assert others == [first, first]


def test_a_sealed_page_tells_its_standing_and_never_changes(sealed, kpibook):
    first = sealed
    page_as_sealed = (first / "data/index.html").read_bytes()
    kpibook("sent", DATE)
    add_row("instrument_status", f"{CTD},failed,2026-07-20,2026-07-27,,")
    kpibook("run")
    second = find_packet(DATE)
    add_row("instrument_status", f"{CTD},failed,2026-07-27,,,")
    make(DATE, "index.html")
    with visit(first / "data/notebooks/compute_kpi.html") as page:
        notices = page.locator("#standing p:visible")
        told = [re.compile("has been superseded"), "This version was sent to the funder."]
        expect(notices).to_have_text(told)
        page.get_by_role("link", name=f"Report of {DATE}").click()
        expect(notices).to_have_text(told)
        page.goto(uri(first / "data/index.html") + "#files")
        expect(notices.first).to_be_in_viewport()
        expect(page.locator("#files li").first).to_be_in_viewport()
        page.get_by_text("Open the current one").click()
        page.wait_for_url(uri(second / "data/index.html"))
        expect(notices).to_have_count(0)
        packet = page.get_by_text("Download (ZIP)").first
        assert packet.evaluate("link => [link.href, link.download]") == [
            f"{uri(second)}.zip",
            f"{DATE}-{second.name}.zip",
        ]
        page.goto(uri(f"results/{DATE}/index.html"))
        expect(notices).to_contain_text(["does not list this build"])
        expect(packet).to_be_hidden()

        page.route("**/standing.css", lambda route: route.fulfill(content_type="text/css"))
        page.goto(uri(first / "data/index.html"))
        expect(notices).to_contain_text(["apart from its site"])
        assert not page.locator(".top [data-site]:visible, #files [data-site]:visible").count()
    assert (first / "data/index.html").read_bytes() == page_as_sealed


def test_a_notebooks_preview_leads_into_the_page_and_holds_nothing_for_print(imported):
    sections = draw_sections(Report(imported / "results/2026-08-03"), [])
    names = sections.keys() - {"filter", "heatmaps", "outlook"}
    html = LexborHTMLParser("".join(preview(sections[name]).text for name in names))
    assert not html.css(".print, .if-filtered")
    links = [link.attributes["href"] for link in html.css("a[href]:not([data-site])")]
    assert "../kpi.xlsx" in links
    assert all(link.startswith("../index.html") for link in links if "#" in link)
