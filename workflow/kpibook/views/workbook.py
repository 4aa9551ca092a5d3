"""`kpi.xlsx`: the block that goes into the funder's workbook, then what lies behind it."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date, datetime
from functools import cache
from typing import Any

import pandas as pd
import xlsxwriter
from xlsxwriter.utility import xl_range

from kpibook.model.metrics import FUNDER_METRICS, METRICS, REASONS, format_caveats
from kpibook.model.tables import DRIVERS, records
from kpibook.record.report import Report
from kpibook.scoring.means import count_caveats
from kpibook.scoring.pivots import make_pivot
from kpibook.views import palette
from kpibook.views.disclosures import list_remarks, name_restated
from kpibook.views.movement import describe_movers
from kpibook.weeks import Period, week_of

Style = Callable[..., Any]


def make_workbook(report: Report, year_start: int) -> bytes:
    data = io.BytesIO()
    # Somebody's note must stay text, whatever it starts with.
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(data, options) as book:
        created = datetime.fromisoformat(report.document.weeks[-1])
        book.set_properties({"title": report.document.title, "created": created})
        style = cache(lambda **values: book.add_format(values))
        _write_hand_over(book.add_worksheet("Hand-over"), style, report, year_start)
        for metric in report.metrics:
            _write_pivot(book.add_worksheet(METRICS[metric].title), style, report, metric)
        drivers = report.table(DRIVERS).query("points_lost > 0")
        sheet = book.add_worksheet("Drivers")
        _write_table(sheet, style, drivers, [11, 33, 12, 7, 12, 14, 11, 50, 90], frozen=2)
        _write_warnings(sheet, style, len(drivers) + 2, report.document.marks)
        widths = {"subject": 33, "kind": 10, "first_week": 12, "last_week": 12, "open": 7}
        widths |= {"typical": 8} | {f"points_{metric}": 16 for metric in report.metrics}
        widths |= {"status": 9, "cause": 80}
        incidents = report.incidents[list(widths)]
        _write_table(book.add_worksheet("Incidents"), style, incidents, widths.values(), frozen=1)
        for sheet in book.worksheets():
            sheet.set_landscape()
            sheet.fit_to_pages(1, 0)
            if marks := report.document.marks:
                sheet.set_header("&L" + ". ".join(mark.label for mark in marks))
    return data.getvalue()


def _write_hand_over(sheet: Any, style: Style, report: Report, year_start: int) -> None:
    weeks = report.document.weeks
    first = len(weeks) + 2  # An empty column parts the block from its averages.
    spans = defaultdict(list)
    for column, week in enumerate(weeks, 1):
        day = date.fromisoformat(week)
        sheet.write_datetime(0, column, day, style(bold=True, bottom=1, num_format="yyyy-mm-dd"))
        spans[Period.holding(day, year_start)[3]].append(column)
    averages = {}
    for quarter, columns in spans.items():
        length = len(quarter.weeks(()))
        part = f" ({len(columns)} of {length} weeks)" if len(columns) < length else ""
        averages[f"{quarter.name} average{part}"] = columns
    if len(spans) > 1:
        averages["average of all these weeks"] = list(range(1, len(weeks) + 1))

    sheet.write_string(0, 0, "week", style(bold=True, bottom=1))
    for row, metric in enumerate(FUNDER_METRICS, 1):
        sheet.write_string(row, 0, metric, style(bold=True))
        means = report.means[metric]
        shares = {n: round(means[week]) / 100 for n, week in enumerate(weeks, 1) if week in means}
        for column, share in shares.items():
            sheet.write_number(row, column, share, style(num_format="0%"))
        for place, columns in enumerate(averages.values(), first):
            if known := [shares[column] for column in columns if column in shares]:
                formula = f"=AVERAGE({xl_range(row, columns[0], row, columns[-1])})"
                look = style(bold=True, num_format="0.0%")
                sheet.write_formula(row, place, formula, look, sum(known) / len(known))
    sheet.write_row(0, first, averages, style(bold=True, bottom=1, text_wrap=True, align="right"))

    warnings: list[str] = [*report.document.marks]
    if restated := name_restated(report):
        warnings.append(f"This restates {restated}, which was sent: see kpi_notes.md")
    for metric, summary in report.summary.items():
        if missing := summary.missing_weeks:
            warnings.append(f"{metric} has no score for {missing}, and is averaged without")
    _write_warnings(sheet, style, 5, warnings)
    lines = [f"{report.heading}. A week is dated by the Monday after it."]
    for name in FUNDER_METRICS:
        caveats = f"{METRICS[name].title} has {format_caveats(count_caveats(report.cells, name))}."
        lines.append(" ".join([caveats, *list_remarks(report, name)]))
    lines.append(describe_movers(report.context["earlier"], report.instruments))
    lines += ["", *_explain_pasting(report.name, weeks, year_start)]
    sheet.write_column(5 + len(warnings), 0, lines)
    sheet.set_row(0, 32)
    sheet.set_column(0, len(weeks), 11.5)
    sheet.set_column(first, first + len(averages) - 1, 20)
    sheet.set_selection(1, 1, len(FUNDER_METRICS), len(weeks))


def _explain_pasting(name: str, weeks: list[str], year_start: int) -> list[str]:
    block = xl_range(1, 1, len(FUNDER_METRICS), len(weeks))
    lines = [
        f"To fill the funder's workbook, run: kpibook handover {name} WORKBOOK",
        f"By hand, copy {block} and paste its values into the sheet Data Delivery, at the row RCA "
        f"Technical Data Availability and the column dated {weeks[0]}.",
        "Do not paste the averages. That workbook counts a blank cell as 0.",
    ]
    for week in weeks:
        year = Period.holding(date.fromisoformat(week), year_start)[12]
        if week == year.weeks(())[-1] and week != str(year.last_day):
            lines.append(
                f"It has one more column, dated {year.last_day}. Give that the figures of the week "
                f"to {week_of(year.last_day)} if they are known, and else those of {week}."
            )
    return lines


def _write_pivot(sheet: Any, style: Style, report: Report, metric: str) -> None:
    pivot, cells = make_pivot(report.cells, metric), report.cells
    fixed = cells[(cells.metric == metric) & (cells.reason == "fixed")]
    typed, weeks = set(zip(fixed.refDes, fixed.week, strict=True)), list(pivot.columns)
    sheet.write_row(0, 0, pivot.columns, style(bold=True))
    for row, (refdes, *texts) in enumerate(pivot.itertuples(index=False), 1):
        sheet.write_string(row, 0, refdes, style(bold=row == len(pivot)))
        for column, text in enumerate(texts, 1):
            if not text:
                sheet.write_blank(row, column, None, style(bg_color=palette.GREY))
                continue
            score = 101 if text == "100+" else int(text)
            shown = '0"*"' if (refdes, weeks[column]) in typed else '0"+"' if score > 100 else "0"
            look = style(
                bg_color=palette.fill(score), font_color=palette.ink(score), num_format=shown
            )
            sheet.write_number(row, column, min(score, 100), look)
    key = [f"* {REASONS['fixed']}"] if typed else []
    _write_warnings(sheet, style, len(pivot) + 2, [*report.document.marks, *key])
    sheet.set_column(0, 0, 33)
    sheet.set_column(1, len(pivot.columns), 11)
    sheet.freeze_panes(1, 1)


def _write_table(
    sheet: Any, style: Style, table: pd.DataFrame, widths: Iterable[int], frozen: int
) -> None:
    sheet.write_row(0, 0, table.columns, style(bold=True))
    for row, values in enumerate(records(table), 1):
        sheet.write_row(row, 0, values)
    for column, (name, width) in enumerate(zip(table.columns, widths, strict=True)):
        look = style(num_format="0.000") if "points" in name else None
        sheet.set_column(column, column, width, look)
    sheet.freeze_panes(1, frozen)


def _write_warnings(sheet: Any, style: Style, row: int, warnings: Iterable[str]) -> None:
    sheet.write_column(row, 0, warnings, style(bold=True, font_color=palette.WARNING))
