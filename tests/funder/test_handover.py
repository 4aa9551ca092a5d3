import re
import zipfile
from datetime import date, datetime, timedelta
from pathlib import Path
from xml.etree.ElementTree import canonicalize

import openpyxl
import pytest
import xlsxwriter

from support.quick import build
from support.reports import read
from support.team import (
    NOT_RECONSTRUCTED,
    ROWS,
    SHEET,
    differ_from_september,
    edit_book,
    empty,
    read_book,
    recalculate,
)

LABELS = [
    "RCA Technical Data Availability",
    "RCA Science Data Availability",
    "RCA Data Availability Retention",
]
Q4 = [date(2026, 7, 6) + timedelta(7 * n) for n in range(13)]


def test_the_september_config_gives_the_published_pivots(september, rca):
    assert differ_from_september(rca) == NOT_RECONSTRUCTED


def test_june_fills_an_emptied_workbook_with_what_was_sent(june, workbook, kpibook):
    edit_book(workbook, "empty.xlsx", empty)
    assert "Filled 117 cells" in kpibook("handover", "2026-06-29", "empty.xlsx")
    ours, sent = (read_book(it, False) for it in ("empty-2026-06-29.xlsx", workbook))
    assert ours.keys() == sent.keys()
    assert {key: (it, ours[key]) for key, it in sent.items() if ours[key] != it} == {
        (SHEET, "AP33"): (0.94, 0.99)
    }


def test_q4_recalculates_to_the_averages_that_were_printed(september, workbook, kpibook):
    printed = kpibook("handover", "FY-2026-Q4", workbook, "--out", "q4.xlsx")
    computed = recalculate("q4.xlsx")
    shown = re.findall(r"([\d.]+)% in (\w+),", printed)
    assert [place for _, place in shown] == ["DM32", "DM33", "DM34"]
    assert [it for it, _ in shown] == [f"{100 * computed[SHEET, it]:.1f}" for _, it in shown]
    assert shown[0][0] == "96.5"
    assert "2026-09-30 takes the last week before that day, labelled 2026-09-28" in printed
    # A preview shows the saved results, in the roll-up too.
    saved = read_book("q4.xlsx")
    assert saved.keys() == computed.keys()
    numbers = {key: it for key, it in computed.items() if isinstance(it, int | float)}
    assert {key: saved[key] for key in numbers} == pytest.approx(numbers)
    assert saved["KPI Roll-Up", "N14"] > 0.9


def test_nothing_else_in_the_workbook_changes(september, workbook, kpibook):
    original = Path(workbook).read_bytes()
    kpibook("handover", "fy-2026-q4", workbook, "--out", "q4.xlsx")
    assert Path(workbook).read_bytes() == original
    before, after = (zipfile.ZipFile(it) for it in (workbook, "q4.xlsx"))
    assert after.namelist() == before.namelist()
    changed = {it for it in before.namelist() if before.read(it) != after.read(it)}
    assert changed == {"xl/workbook.xml", "xl/worksheets/sheet1.xml", "xl/worksheets/sheet4.xml"}

    def without_values(archive, name):
        text = canonicalize(archive.read(name).decode())
        return re.sub(r'<v>[^<]*</v>| fullCalcOnLoad="1"', "", text)

    for name in changed:
        assert without_values(after, name) == without_values(before, name)
    typed, was = (read_book(it, False) for it in ("q4.xlsx", workbook))
    assert was.items() <= typed.items()
    assert len(typed) - len(was) == 42


def test_the_last_column_takes_the_week_that_holds_its_day(september, workbook, kpibook):
    table = read("results/2026-09-30/weekly_delivery.csv").query("week == '2026-09-28'")
    Path("results/2026-10-05").mkdir()
    half = table.assign(week="2026-10-05", delivered_bytes=table.delivered_bytes.astype(int) // 2)
    half.to_csv("results/2026-10-05/weekly_delivery.csv", index=False)
    mean = read(build("2026-10-05") / "data/kpi_pivot_technical.csv").iloc[-1, -1]
    printed = kpibook("handover", "fy-2026-q4", workbook, "--out", "q4.xlsx")
    assert "of C1 and C3 takes the week that holds that day, labelled 2026-10-05" in printed
    assert "of C2 takes the last week before that day" in printed
    cells = read_book("q4.xlsx")
    assert cells[SHEET, "BD32"] == int(mean) / 100 < 0.7
    assert cells[SHEET, "BD33"] == cells[SHEET, "BC33"]


def test_a_filled_cell_changes_only_when_asked(june, workbook, kpibook):
    printed = kpibook("handover", "fy-2026-q3", workbook)
    assert "AP33, C2 of 2026-06-29: 94%, where kpibook has 99%" in printed
    assert "94.2% in DL33, and kpibook has 94.6%" in printed
    copy = Path("funder-fy-2026-q3.xlsx")
    assert copy.read_bytes() == Path(workbook).read_bytes()
    assert "94.6% in DL33" in kpibook("handover", "fy-2026-q3", workbook, "--overwrite")
    assert read_book(copy)[SHEET, "AP33"] == 0.99

    copy.write_bytes(b"somebody's work")
    assert "is in the way" in kpibook("handover", "fy-2026-q3", workbook, status=1)
    assert "is in the way" in kpibook(
        "handover", "fy-2026-q3", workbook, "--out", workbook, status=1
    )
    assert copy.read_bytes() == b"somebody's work"


def test_a_period_is_built_first_and_its_missing_weeks_stay_blank(june, workbook, kpibook):
    edit_book(workbook, "empty.xlsx", empty)
    printed = kpibook("handover", "fy-2026", "empty.xlsx", "--out", "year.xlsx")
    assert "Filled 117 cells" in printed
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
def test_rows_and_columns_are_found_wherever_they_are(september, rca, kpibook, spell):
    labels = [LABELS[2].upper(), f" {LABELS[0]} ", LABELS[1]]
    path = write_other("other.xlsx", Q4[::-1], labels, spell)
    assert "96.5% in R6" in kpibook("handover", "fy-2026-q4", path, "--out", "q4.xlsx")
    sheet = openpyxl.load_workbook("q4.xlsx", data_only=True).active
    for metric, row in {"retention": 5, "technical": 6}.items():
        published = read(rca / f"september/published/kpi_pivot_{metric}.csv").iloc[-1, :-14:-1]
        assert [it.value for it in sheet[row][2:15]] == [int(it) / 100 for it in published]
    assert sheet["S5"].value is None  # Its saved 0 is stale, so it is left to be computed.
    assert "xl/charts/chart1.xml" in zipfile.ZipFile("q4.xlsx").namelist()


@pytest.mark.parametrize(
    ("days", "labels", "message"),
    [
        (Q4, LABELS[:1], f"no row is labelled '{LABELS[1]}' or '{LABELS[2]}'"),
        ([], LABELS, "has no cells to type in under a row of dates"),
        (Q4[:5] + Q4[6:], LABELS, "(It's FY26!B5) has no column dated 2026-08-10."),
        ([it - timedelta(1) for it in Q4], LABELS, "no column dated 2026-07-06 to 2026-09-28"),
        ([it + timedelta(364) for it in Q4], LABELS, "run from 2027-07-05 to 2027-09-27"),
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
    advice = " ".join(str(it.value) for it in sheet["A"])
    assert re.search(r"copy B2:N4 .* Data Delivery.* dated 2026-07-06.* dated 2026-09-30", advice)
