"""A synthetic checkout of the earlier tool, and the funder's workbook, for six made-up instruments.

The scores are worked out here as that tool does it, with none of kpibook's code:

- The cameras deliver 52% and 88% of their baselines, and the seismometer is typed in as 100%.
- The pH sensor is marked failed from the week labelled 2026-06-01, and delivers nothing from then.
- So C1 is 90 before that week and 88 from it, and C3 is 90 and then 73.
- The radiometer is in C2, at 60, only in the reports after June's.
- June's science table labels each week by its own Monday, which is a week early.
- The report of 2026-07-06 has no science table.
"""

import csv
from datetime import date, timedelta
from pathlib import Path
from statistics import mean

import xlsxwriter
from humanfriendly import format_size
from xlsxwriter.utility import xl_rowcol_to_cell

CAMERA, OTHER_CAMERA, CTD, OBS, PH, RADIOMETER = INSTRUMENTS = [
    "SY01TEST-LJ01A-02-CAMDSB901",
    "SY02TEST-MJ02A-02-CAMDSB902",
    "SY01TEST-LJ01A-01-CTDPFB901",
    "SY02TEST-MJ02A-03-OBSBBA901",
    "SY02TEST-MJ02A-04-PHSENA902",
    "SY02TEST-MJ02A-05-SPKIRA902",
]
FULL_WEEK = 700 * 2**20
FAILED_FROM = "2026-06-01"
JUNE, JULY, LATE_JULY, AUGUST = "2026-06-29", "2026-07-06", "2026-07-20", "2026-08-03"
SEPTEMBER = "2026-09-30"
YEAR = [str(date(2025, 10, 6) + timedelta(weeks=number)) for number in range(52)]
WEEKS = {
    JUNE: YEAR[13:39],
    JULY: YEAR[27:40],
    LATE_JULY: YEAR[27:42],
    AUGUST: YEAR[31:44],
    SEPTEMBER: YEAR[35:],
}
METRICS = ["technical", "science", "retention"]
SHEET = "Data Delivery"
LABELS = [
    "RCA Technical Data Availability",
    "RCA Science Data Availability",
    "RCA Data Availability Retention",
]


def count_bytes(refdes, week):
    """A few bytes more each week move no score, but show which week a row is of."""
    if refdes == OBS or (refdes == PH and week >= FAILED_FROM):
        return 0
    return FULL_WEEK * {CAMERA: 52, OTHER_CAMERA: 88}.get(refdes, 100) // 100 + YEAR.index(week)


def score_science(report, refdes, week):
    """What the report's science table has under this label. The CTD goes round from 100 to 92."""
    number = YEAR.index(week) + (report == JUNE)
    scores = {
        CTD: 100.0 - 2 * (number % 5),
        PH: 90.0 if YEAR[number] < FAILED_FROM else None,
        RADIOMETER: None if report == JUNE else 60.0,
    }
    return None if report == JULY else scores.get(refdes)


def score(report, metric, refdes, week):
    if metric == "science":
        return score_science(report, refdes, week)
    if metric == "technical" and refdes == PH and week >= FAILED_FROM:
        return None
    return 100.0 if refdes == OBS else round(100 * count_bytes(refdes, week) / FULL_WEEK, 1)


def average_week(report, metric, week):
    """The whole percent that the report published."""
    scores = [score(report, metric, refdes, week) for refdes in INSTRUMENTS]
    known = [value for value in scores if value is not None]
    return round(mean(known)) if known else None


def write_table(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])


def write_weekly_tables(folder, report):
    keys = [(refdes, week) for refdes in sorted(INSTRUMENTS) for week in WEEKS[report]]
    sizes = [(*key, size := count_bytes(*key), format_size(size, binary=True)) for key in keys]
    write_table(
        folder / "weekly_delivery.csv", "refDes,week,delivered_bytes,delivered_human", sizes
    )
    if rows := [(*key, value) for key in keys if (value := score_science(report, *key))]:
        write_table(folder / "weekly_science.csv", "refDes,week,pct_science", rows)


def write_report(folder, report):
    write_weekly_tables(folder, report)
    weeks, rows = WEEKS[report], []
    for refdes in INSTRUMENTS:
        for week in weeks:
            c1, c2, c3 = (score(report, metric, refdes, week) for metric in METRICS)
            full = "0 bytes" if refdes == OBS else "700 MiB"
            delivered = format_size(count_bytes(refdes, week), binary=True)
            rows.append([refdes, week, delivered, full if c1 else "0 bytes", c1, full, c3, c2, ""])
    header = "refDes,week,delivered_human,c1_expected_human,pct_technical,c3_expected_human,"
    write_table(folder / "kpi.csv", f"{header}pct_retention,pct_science,pct_climatology", rows)
    for metric in METRICS:
        grid = [[score(report, metric, refdes, week) for week in weeks] for refdes in INSTRUMENTS]
        rows = [
            [refdes, *(value and round(value) for value in values)]
            for refdes, values in zip(INSTRUMENTS, grid, strict=True)
        ]
        rows = [[0 if value == 0 else value for value in row] for row in rows]
        means = ["ALL_INSTRUMENTS_MEAN", *(average_week(report, metric, week) for week in weeks)]
        write_table(
            folder / f"kpi_pivot_{metric}.csv", ",".join(["refDes", *weeks]), [*rows, means]
        )
    (folder / "pipeline.log").write_text(f"{report} 12:00:00 | INFO | synthetic\n")


def check_out(*reports, folder=Path("old")):
    tables = {
        "original_expected.csv": (
            "refDes,original_p95_weekly_bytes",
            [(refdes, 0 if refdes == OBS else FULL_WEEK) for refdes in INSTRUMENTS],
        ),
        "baseline_overrides.csv": ("refDes,original_p95_weekly,note", []),
        "instrument_status.csv": (
            "refDes,status,effective_date,reduced_weekly",
            [(PH, "failed", FAILED_FROM, "")],
        ),
        "instrument_overrides.csv": (
            "refDes,pct_technical,pct_retention,pct_science,note",
            [(OBS, 100, 100, "exclude", "Synthetic: delivers elsewhere (not here", " at all)")],
        ),
    }
    for name, (header, rows) in tables.items():
        write_table(folder / "config" / name, header, rows)
    for report in reports:
        write_report(folder / "reports" / report, report)
    return folder


def write_workbook(path):
    """Laid out as the funder's is, with June's report typed in. Somebody made its last C2 90%.

    Rows 32 to 34 have the year's 52 Mondays and 30 September in D to BD, a copy of those in BG to
    DG, and each quarter's average of the copy in DJ to DM. Another sheet rolls the averages up.
    """
    quarters = [range(13), range(13, 26), range(26, 39), range(39, 53)]
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        roll_up, sheet = book.add_worksheet("KPI Roll-Up"), book.add_worksheet(SHEET)
        percent = book.add_format({"num_format": "0%"})
        sheet.write("A1", "Synthetic")
        for first in (3, 58):
            sheet.write_row(2, first, map(date.fromisoformat, [*YEAR, SEPTEMBER]))
        for row, (metric, label) in enumerate(zip(METRICS, LABELS, strict=True), 31):
            typed = {week: average_week(JUNE, metric, week) / 100 for week in WEEKS[JUNE]}
            typed |= {JUNE: 0.9} if metric == "science" else {}
            values = [typed.get(week) for week in [*YEAR, SEPTEMBER]]
            for column in (2, 57, 112):
                sheet.write(row, column, label)
            sheet.write_row(row, 3, values, percent)
            for number, value in enumerate(values):
                formula = f"={xl_rowcol_to_cell(row, 3 + number)}"
                sheet.write_formula(row, 58 + number, formula, percent, value or 0)
            for column, numbers in enumerate(quarters, 113):
                ends = (xl_rowcol_to_cell(row, 58 + numbers[end]) for end in (0, -1))
                saved = mean(values[number] or 0 for number in numbers)
                sheet.write_formula(row, column, f"=AVERAGE({':'.join(ends)})", percent, saved)
        roll_up.write_formula("N14", f"=AVERAGE('{SHEET}'!DM32:DM34)", percent, 0)
    return path
