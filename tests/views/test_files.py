"""The pictures, the workbook and the draft note."""

import csv
import io
from pathlib import Path

import numpy as np
import openpyxl
from matplotlib.image import imread
from selectolax.lexbor import LexborHTMLParser

from kpibook.model.tables import DAILY_DELIVERY
from kpibook.model.workspace import Workspace
from kpibook.record.history import History
from kpibook.record.report import Report
from kpibook.views import slide
from kpibook.views.heatmap import draw_heatmap
from kpibook.views.notes import fit_note
from kpibook.views.page import draw_sections, join_sections
from kpibook.views.pictures import set_text
from kpibook.views.plots import plot_instruments_by_day
from kpibook.views.workbook import make_workbook
from kpibook.weeks import Window
from support.commands import shell
from support.observatory import CTD, add_row
from support.rules import derive, reconcile
from support.servers import program


def shown(picture):
    pixels = (imread(io.BytesIO(picture))[..., :3] * 255).round().astype(int).reshape(-1, 3)
    colours, counts = np.unique(pixels @ [65536, 256, 1], return_counts=True)
    return {f"{colour:06x}": size for colour, size in zip(colours, counts, strict=True)}


def test_a_heatmap_is_pale_where_good_and_marks_unobserved_cells_apart(site):
    site.faults["CAMDSB901/2026/07/22/"] = 500
    cells = Report(derive().folder).cells
    cells.loc[cells.refDes == CTD, "value"] = [0, 0, 0, np.nan, 0, 0, 130, 0, 0]
    areas = shown(draw_heatmap(cells, "technical", "Test"))
    # A cell has about 4,250 pixels, and each patch in the legend about 700.
    for colour, patches in (("7f0000", 1), ("d9dbde", 5), ("7b2d8e", 1)):
        assert 3700 < areas[colour] - 700 * patches < 4500
    assert areas["e8f1f8"] > 20_000
    assert "17599c" in areas


def test_a_real_heatmap_is_under_a_fifth_of_the_earlier_tools(imported, rca):
    theirs = (rca / "reports/2026-08-03/kpi_heatmap_technical.png").stat().st_size
    assert (imported / "results/2026-08-03/kpi_heatmap_retention.png").stat().st_size < theirs / 5


def test_libreoffice_computes_the_hand_over_block(imported):
    published = History(Workspace(imported / "results")).list_revisions("2026-06-29")[0]
    book = openpyxl.load_workbook(published.folder / "kpi.xlsx")
    assert (book.active.title, book.sheetnames[1:]) == (
        "Hand-over",
        ["C1 Technical", "C2 Science", "C3 Retention", "Drivers", "Incidents"],
    )
    assert (book.active["AN2"].value, book.active["AN2"].number_format) == (0.98, "0%")
    assert book.active["AR2"].value == "=AVERAGE(AB2:AN2)"
    book.save("uncomputed.xlsx")  # openpyxl drops the stored results, so Calc must work them out.
    profile = f"-env:UserInstallation={Path('profile').resolve().as_uri()}"
    shell(
        program("soffice"),
        profile,
        "--headless",
        "--convert-to",
        "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,true",
        "uncomputed.xlsx",
    )
    header, *rows = list(csv.reader(Path("uncomputed.csv").read_text().splitlines()))[:4]
    assert (header[1], header[39], header[43]) == ("2025-10-06", "2026-06-29", "fy-2026-q3 average")
    assert [[row[0], *row[41:44]] for row in rows] == [
        ["technical", "96.5%", "97.8%", "98.0%"],
        ["science", "96.0%", "96.6%", "94.6%"],
        ["retention", "92.1%", "91.4%", "91.2%"],
    ]


def test_a_note_stays_text_in_the_workbook_and_the_draft(site):
    add_row("instrument_status", f"{CTD},reduced,,,14 MiB,=1+1 <b>[a](http://x) *now*")
    story = Report(reconcile())
    drivers = openpyxl.load_workbook(io.BytesIO(make_workbook(story, 10)))["Drivers"]
    assert drivers["I2"].data_type == "s"
    assert drivers["I2"].value.endswith("=1+1 <b>[a](http://x) *now*")
    assert r"=1+1 &lt;b>\[a\](http://x) \*now\*" in fit_note(story).markdown


def test_a_change_comes_with_what_was_sent_and_like_for_like_on_every_surface(
    real_year, monkeypatch
):
    """The funder was sent 94.2 for the third quarter, and two pods left in the fourth."""
    report = Report(Path("results/fy-2026-q4"))
    report.context["earlier"]["sent"] = {"science": 94.23}
    written = []
    monkeypatch.setattr(slide, "set_text", lambda *text: written.append(text[0]) or set_text(*text))
    picture = slide.draw_slide(fit_note(report))
    assert imread(io.BytesIO(picture)).shape[:2] == (1080, 1920)
    assert len(picture) < 70_000
    page = LexborHTMLParser(join_sections(report, draw_sections(report, [])))
    book = openpyxl.load_workbook(io.BytesIO(make_workbook(report, 10)))
    note, card, on_slide = (
        fit_note(report).markdown,
        page.css_first(".card.science").text(),
        " ".join(written),
    )
    for text in (note, card, on_slide, " ".join(str(cell.value) for cell in book.active["A"])):
        assert "Up from 92.0% in FY2026 Q3 (restated: 94.2% was sent), but down 1.0 like" in text
    for text in (note, page.css_first("#losses").text(), on_slide):
        assert "Like for like omits two science pods" in text
        assert "Five failed instruments delivered nothing" in text
        assert "306 weekly scores typed in" in text
        assert "science pod not deployed (budget). This lifted C2." in text
    assert "As reviewed, C2 is between" in card
    assert page.css("#witnesses tr[data-names$=PHSENA101]")
    typed = {row[0].value for row in book["C1 Technical"].rows if "*" in row[1].number_format}
    assert {name[-9:-6] for name in typed} == {"HYD", "OBS"}


def test_a_note_tells_no_end_of_a_loss_that_lies_after_its_weeks(real_year):
    """Five instruments were replaced in August, after the third quarter."""
    third, fourth = (fit_note(Report(Path(f"results/fy-2026-q{n}"))).markdown for n in (3, 4))
    assert "Five failed instruments delivered nothing throughout" in third
    assert "Five failed instruments delivered nothing until the week to 2026-08-17" in fourth


def test_the_slide_has_its_marks_and_range_and_keeps_within_its_edges(site, monkeypatch):
    site.faults["CAMDSB901/2026/07/22/"] = 500
    add_row("instrument_status", f"{CTD},reduced,,,14 MiB,{'A long story. ' * 200}")
    written = []
    monkeypatch.setattr(slide, "set_text", lambda *text: written.append(text[0]) or set_text(*text))
    pixels = imread(io.BytesIO(slide.draw_slide(fit_note(Report(reconcile())))))
    for words in ("Synthetic data: ", "Incomplete: 1 instrument", "so the figure lies between"):
        assert words in " ".join(written)
    assert pixels[-20:].min() == pixels[:, -40:].min() == 1


def test_a_plot_of_no_data_says_why_it_is_empty():
    figure = plot_instruments_by_day(DAILY_DELIVERY.frame(), Window.of(["2026-08-03"]), "Days")
    assert any("The receipts hold no data" in text.get_text() for text in figure.texts)
