import re
import zipfile
from datetime import date, datetime, timedelta
from pathlib import Path
from xml.etree.ElementTree import canonicalize

import openpyxl
import pytest
import xlsxwriter

from kpibook.record.manifest import Manifest
from support.earlier_tool import LABELS, average_week
from support.quick import build
from support.reports import read
from support.team import (
    NOT_RECONSTRUCTED,
    ROWS,
    SEPTEMBER,
    SHEET,
    differ_from_september,
    edit_book,
    empty,
    read_book,
    recalculate,
)

Q4 = [date(2026, 7, 6) + timedelta(7 * n) for n in range(13)]


def list_differences(path, other):
    ours, theirs = read_book(path, False), read_book(other, False)
    assert ours.keys() == theirs.keys()
    return {key: (value, ours[key]) for key, value in theirs.items() if ours[key] != value}


def assert_recalculates_as_printed(path, printed):
    """LibreOffice must get the averages that were printed, and every result that was saved."""
    computed, saved = recalculate(path), read_book(path)
    shown = re.findall(r"([\d.]+)% in (\w+),", printed)
    assert [place for _, place in shown] == ["DM32", "DM33", "DM34"]
    assert [figure for figure, _ in shown] == [
        f"{100 * computed[SHEET, cell]:.1f}" for _, cell in shown
    ]
    assert saved.keys() == computed.keys()
    numbers = {key: value for key, value in computed.items() if isinstance(value, int | float)}
    assert {key: saved[key] for key in numbers} == pytest.approx(numbers)
    assert saved["KPI Roll-Up", "N14"] > 0.7


def assert_only_q4_was_typed_in(path, original, sheets):
    before, after = zipfile.ZipFile(original), zipfile.ZipFile(path)
    assert after.namelist() == before.namelist()
    changed = {entry for entry in before.namelist() if before.read(entry) != after.read(entry)}
    assert changed - {"xl/workbook.xml"} == {
        f"xl/worksheets/sheet{number}.xml" for number in sheets
    }

    def without_values(archive, name):
        text = canonicalize(archive.read(name).decode())
        return re.sub(r'<v>[^<]*</v>| fullCalcOnLoad="1"', "", text)

    for name in changed:
        assert without_values(after, name) == without_values(before, name)
    typed, was = read_book(path, False), read_book(original, False)
    assert was.items() <= typed.items()
    assert len(typed) - len(was) == 42


def test_the_september_config_gives_the_published_pivots(real_september, rca):
    assert differ_from_september(rca) == NOT_RECONSTRUCTED


def test_the_real_june_fills_an_emptied_workbook_with_what_was_sent(
    imported, copy_here, real_workbook, kpibook
):
    copy_here(imported)
    published = Manifest.read(Path("results/published")).periods["2026-06-29"].revisions[0]
    edit_book(real_workbook, "empty.xlsx", empty)
    printed = kpibook(
        "handover", f"2026-06-29/{published.revision}", "empty.xlsx", "--out", "o.xlsx"
    )
    assert "Filled 117 cells" in printed
    assert list_differences("o.xlsx", real_workbook) == {(SHEET, "AP33"): (0.94, 0.99)}


def test_june_fills_an_emptied_workbook_with_what_was_sent(june, workbook, kpibook):
    edit_book(workbook, "empty.xlsx", empty)
    assert "Filled 78 cells" in kpibook("handover", "2026-06-29", "empty.xlsx")
    assert list_differences("empty-2026-06-29.xlsx", workbook) == {(SHEET, "AP33"): (0.9, 0.92)}


def test_the_real_q4_changes_only_its_figures_and_recalculates_to_what_was_printed(
    real_september, real_workbook, kpibook
):
    printed = kpibook("handover", "fy-2026-q4", real_workbook, "--out", "q4.xlsx")
    assert "96.5% in DM32" in printed
    assert_recalculates_as_printed("q4.xlsx", printed)
    assert_only_q4_was_typed_in("q4.xlsx", real_workbook, sheets=[1, 4])


def test_q4_changes_only_its_figures_and_recalculates_to_what_was_printed(
    september, workbook, kpibook
):
    original = Path(workbook).read_bytes()
    printed = kpibook("handover", "FY-2026-Q4", workbook, "--out", "q4.xlsx")
    assert Path(workbook).read_bytes() == original
    assert "88.0% in DM32" in printed
    assert "2026-09-30 takes the last week before that day, labelled 2026-09-28" in printed
    assert_recalculates_as_printed("q4.xlsx", printed)
    assert_only_q4_was_typed_in("q4.xlsx", workbook, sheets=[1, 2])


def test_the_last_column_takes_the_week_that_holds_its_day(september, workbook, kpibook):
    table = read("results/2026-09-30/weekly_delivery.csv").query("week == '2026-09-28'")
    Path("results/2026-10-05").mkdir()
    half = table.assign(week="2026-10-05", delivered_bytes=table.delivered_bytes.astype(int) // 2)
    half.to_csv("results/2026-10-05/weekly_delivery.csv", index=False)
    build("2026-10-05")
    printed = kpibook("handover", "fy-2026-q4", workbook, "--out", "q4.xlsx")
    assert "of C1 and C3 takes the week that holds that day, labelled 2026-10-05" in printed
    assert "of C2 takes the last week before that day" in printed
    cells = read_book("q4.xlsx")
    assert cells[SHEET, "BD32"] == (26 + 44 + 50 + 100 + 50) / 500
    assert cells[SHEET, "BD33"] == cells[SHEET, "BC33"]


def test_the_last_column_takes_no_later_week_that_has_a_gap(september, workbook, kpibook):
    table = read("results/2026-09-30/weekly_delivery.csv").query("week == '2026-09-28'")
    table = table.assign(week="2026-10-05", delivered_bytes=1)[
        ["refDes", "week", "delivered_bytes"]
    ]
    Path("results/2026-10-05").mkdir()
    rows = f"{table.to_csv(index=False)}SY09TEST-LJ09A-01-CTDPFB909,2026-10-05,5\n"
    Path("results/2026-10-05/weekly_delivery.csv").write_text(rows)
    with Path("config/original_expected.csv").open("a") as baseline:
        baseline.write(
            "SY09TEST-LJ09A-01-CTDPFB909,\n"
        )  # An unknown baseline leaves it unobserved.
    build("2026-10-05")
    printed = kpibook("handover", "fy-2026-q4", workbook, "--out", "q4.xlsx")
    assert "labelled 2026-09-28, since the week that holds it has a gap" in printed
    cells = read_book("q4.xlsx")
    assert cells[SHEET, "BD32"] == cells[SHEET, "BC32"]


def test_a_filled_cell_changes_only_when_asked(june, workbook, kpibook):
    printed = kpibook("handover", "fy-2026-q3", workbook)
    assert "AP33, C2 of 2026-06-29: 90%, where kpibook has 92%" in printed
    assert "93.8% in DL33, and kpibook has 94.0%" in printed
    copy = Path("funder-fy-2026-q3.xlsx")
    assert copy.read_bytes() == Path(workbook).read_bytes()
    assert "94.0% in DL33" in kpibook("handover", "fy-2026-q3", workbook, "--overwrite")
    assert read_book(copy)[SHEET, "AP33"] == 0.92

    copy.write_bytes(b"somebody's work")
    assert "is in the way" in kpibook("handover", "fy-2026-q3", workbook, status=1)
    assert "is in the way" in kpibook(
        "handover", "fy-2026-q3", workbook, "--out", workbook, status=1
    )
    assert copy.read_bytes() == b"somebody's work"


def test_a_period_is_built_first_and_its_missing_weeks_stay_blank(june, workbook, kpibook):
    edit_book(workbook, "empty.xlsx", empty)
    command = "handover", "fy-2026", "empty.xlsx", "--out", "year.xlsx"
    assert "C1, C2 and C3: 2025-10-06 to 2025-12-29, 2026-07-06 to" in kpibook(*command, status=1)
    assert not Path("year.xlsx").exists()
    printed = kpibook(*command, "--allow-incomplete")
    assert "Filled 78 cells" in printed
    assert "NOT READY TO SEND: C1, C2, C3 of 2026-07-06 to 2026-09-28, 2026-09-30" in printed
    assert (SHEET, "BD32") not in read_book("year.xlsx")


def write_other(path, days, labels=LABELS, spell=lambda day: day):
    """Another layout, by another program: no copies, and no cells yet where the figures go."""
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet("It's FY26")
        sheet.write_row("C2", list(map(spell, days)))
        for row, label in enumerate(labels, 5):
            sheet.write(f"B{row}", label)
            sheet.write(f"R{row}", f"=AVERAGE(C{row}:P{row})")
            sheet.write(f"S{row}", f"=ROUND(R{row}*100,0)")
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "='It''s FY26'!$C$5:$O$5"})
        sheet.insert_chart("B12", chart)
    return path


@pytest.mark.parametrize("spell", [lambda day: day, lambda day: f"{day:%m/%d/%Y}"])
def test_rows_and_columns_are_found_wherever_they_are(september, kpibook, spell):
    labels = [LABELS[2].upper(), f" {LABELS[0]} ", LABELS[1]]
    path = write_other("other.xlsx", Q4[::-1], labels, spell)
    assert "88.0% in R6" in kpibook("handover", "fy-2026-q4", path, "--out", "q4.xlsx")
    sheet = openpyxl.load_workbook("q4.xlsx", data_only=True).active
    for metric, row in {"retention": 5, "technical": 6, "science": 7}.items():
        published = [average_week(SEPTEMBER, metric, str(week)) for week in Q4[::-1]]
        assert [cell.value for cell in sheet[row][2:15]] == [percent / 100 for percent in published]
    assert sheet["S5"].value is None  # Its saved 0 is stale, so it is left to be computed.
    assert "xl/charts/chart1.xml" in zipfile.ZipFile("q4.xlsx").namelist()


@pytest.mark.parametrize(
    ("days", "labels", "message"),
    [
        (Q4, LABELS[:1], f"no row is labelled '{LABELS[1]}' or '{LABELS[2]}'"),
        ([], LABELS, "has no cells to type in under a row of dates"),
        (Q4[:5] + Q4[6:], LABELS, "(It's FY26!B5) has no column dated 2026-08-10."),
        ([day - timedelta(1) for day in Q4], LABELS, "no column dated 2026-07-06 to 2026-09-28"),
        ([day + timedelta(364) for day in Q4], LABELS, "run from 2027-07-05 to 2027-09-27"),
        ([*Q4, Q4[0]], LABELS, "C2 and It's FY26!P2 are both dated 2026-07-06"),
        (Q4, [*LABELS, LABELS[0]], "more than once, at It's FY26!B5, It's FY26!B8"),
    ],
)
def test_another_shape_is_told_what_was_not_found(september, kpibook, days, labels, message):
    path = write_other("other.xlsx", days, labels)
    assert message in kpibook("handover", "fy-2026-q4", path, status=1)
    assert list(Path().glob("*.xlsx")) == [Path(path)]


def test_what_is_no_workbook_is_refused(september, kpibook):
    Path("old.xls").write_bytes(b"\xd0\xcf\x11\xe0")
    assert "Save it as .xlsx" in kpibook("handover", "fy-2026-q4", "old.xls", status=1)
    assert "lost.xlsx: No such file" in kpibook("handover", "fy-2026-q4", "lost.xlsx", status=1)


def test_our_own_workbook_parts_the_averages_and_says_where_to_paste(september):
    sheet = openpyxl.load_workbook("results/fy-2026-q4/kpi.xlsx").active
    assert sheet["N1"].value == datetime(2026, 9, 28)
    assert [sheet[f"O{row}"].value for row in range(1, len(ROWS) + 2)] == [None] * 4
    assert sheet["P2"].value == "=AVERAGE(B2:N2)"
    advice = " ".join(str(cell.value) for cell in sheet["A"])
    assert re.search(r"copy B2:N4 .* Data Delivery.* dated 2026-07-06.* dated 2026-09-30", advice)
