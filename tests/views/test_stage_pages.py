"""What the page of each stage opens with, says of its job, and leads to."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from selectolax.lexbor import LexborHTMLParser

from kpibook.bundled import NOTEBOOKS
from kpibook.config.settings import load_settings
from kpibook.errors import UserError
from kpibook.model.tables import LISTINGS, WEEKLY_FLAGS
from kpibook.record.report import Report
from kpibook.runner.inputs import Inputs
from kpibook.runner.jobs import run_notebook
from kpibook.sources import ARCHIVE
from kpibook.views import show
from support.browser import uri, visit
from support.observatory import DATE

REPORT = Path("results", DATE)


@pytest.fixture
def packet(demo):
    return next(demo.glob(f"results/published/{DATE}/*/data"))


@pytest.mark.parametrize(
    ("stage", "found"),
    [
        ("crawl_baseline", "the 104 weeks to 2026-08-03, and 13 of 14 instruments"),
        ("crawl_archive", "1,880 files were counted in the 13 weeks to 2026-08-03"),
        ("score_qartod", "10 of 14 instruments had flags"),
        ("ask_witnesses", "Annotations: 2 notes"),
        ("compute_kpi", "C1 Technical is 94.8%"),
        ("reconcile", "10 of 10 checks of the sums passed"),
        ("report", "C1 Technical is 94.8%"),
        ("evidence", "It passed all three"),
    ],
)
def test_a_sealed_page_opens_with_what_its_job_found(packet, stage, found):
    page = LexborHTMLParser((packet / f"notebooks/{stage}.html").read_bytes())
    assert page.css_first("h2").text() == "What it found"
    assert found in page.css_first("#findings").text()
    assert len(page.css(".source")) == len(page.css("details:not([open]) > .source")) > 1
    text = page.css_first("main").text()
    assert re.search(rf"The workflow ran this at 2\S+Z, to build results/{DATE}\.", text)
    assert not re.search("scratch folder|read_source = False", text)


def test_the_baselines_page_says_when_the_archive_was_read(packet):
    first = LISTINGS.read(packet / "baseline").read_at.min()
    page = LexborHTMLParser((packet / "notebooks/crawl_baseline.html").read_bytes())
    found = page.css_first(".found").text()
    assert "This run read the raw data archive." in found
    assert f"{first[:10]} at {first[11:16]} UTC" in found


def test_receipts_that_were_only_reused_are_told_with_all_their_times():
    times = ["2026-08-04T09:30:59Z", "2026-08-03T06:15:00Z"]
    assert show.describe_reading("it", times, is_new=False) == (
        "This run did not read it. It used receipts that were taken between "
        "2026-08-03 at 06:15 UTC and 2026-08-04 at 09:30 UTC."
    )


def test_a_drivers_lowest_week_leads_to_the_same_sum_under_its_receipts(demo, packet):
    # Four files of 5.2M, where a full week has seven.
    terms = "21,810,380 bytes delivered ÷ 38,168,165 expected"
    with visit(packet / "notebooks/compute_kpi.html") as page:
        page.get_by_label("Show all the code").check()
        expect(page.locator(".code:not([open])")).to_have_count(0)
        for folder in (packet, demo / REPORT):
            page.goto(uri(folder / "notebooks/compute_kpi.html"))
            driver = page.locator(".lowest", has_text="FLORTD903").first
            expect(driver).to_contain_text(terms)
            driver.get_by_role("link", name="Receipts").click()
            expect(page.locator("section:target h2")).to_contain_text("the week to 2026-07-20")
            expect(page.locator("section:target dd").first).to_contain_text(f"57.1% {terms}")


def test_a_driver_has_a_link_only_if_its_source_has_receipts(packet):
    report = Report(packet)
    kept = [report.captures[ARCHIVE]]
    drawn = show.lowest_weeks(report.document, report.cells, WEEKLY_FLAGS.frame(), kept)
    rows = LexborHTMLParser(drawn.text).css(".lowest")
    assert {(bool(row.css("a")), "bytes" in row.text()) for row in rows} == {
        (True, True),
        (False, False),
    }


def test_a_stage_that_failed_to_score_does_not_pass_for_the_last_revision(sealed):
    inputs, kept = Inputs.of(DATE, load_settings()), REPORT / "notebooks/compute_kpi.ipynb"
    with pytest.raises(UserError, match="No instrument"):
        run_notebook(inputs, NOTEBOOKS / kept.name, kept, {"report": DATE, "refdes": "<b>"})
    page = kept.with_suffix(".html").read_text()
    assert "has '<b>' in" in LexborHTMLParser(page).css_first("#findings").text()
    assert sealed.name not in page
    assert "What it found" not in page
