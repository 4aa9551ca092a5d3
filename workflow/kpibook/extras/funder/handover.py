"""Find the array's rows in the funder's workbook, read what they hold, and fill in a copy."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from itertools import takewhile
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from kpibook.audit.alerts import list_unacknowledged
from kpibook.audit.gap_rules import GAP_RULES
from kpibook.config.rows import Cause
from kpibook.config.values import DateReader
from kpibook.errors import UserError, count, name_some, raise_all
from kpibook.extras.funder.book import Book, Place, Result, is_number
from kpibook.model.metrics import FUNDER_METRICS, METRICS
from kpibook.model.tables import SCORE_COLUMNS
from kpibook.record.history import History
from kpibook.record.report import Report
from kpibook.record.sent import Sent
from kpibook.scoring.means import describe_ranges, mean_of, means_by_metric
from kpibook.views.disclosures import group_metrics
from kpibook.weeks import Period, describe_runs, is_date, own_monday, week_of

LABELS = {name: METRICS[name].funder_label for name in FUNDER_METRICS}
_MEND = "Give the funder's KPI workbook, with the layout that the funder sent."


class FunderRow(NamedTuple):
    """The cells of one metric that people type into, by the date of their column."""

    label: Place
    cells: dict[str, Place]


def find_rows(book: Book, first_day: str, last_day: str) -> dict[str, FunderRow]:
    """By metric, the row that has its label, and columns between these days."""
    dates, labelled, rows = _read_dates(book), defaultdict(list), {}
    for place in (place for place in book.places if place not in book.formulas):
        labelled[_fold(book.get(place))].append(place)
    if lacking := [f"'{label}'" for label in LABELS.values() if _fold(label) not in labelled]:
        raise UserError(f"{book.path}: no row is labelled {' or '.join(lacking)}. {_MEND}")
    for metric, label in LABELS.items():
        places, opening = labelled[_fold(label)], f"{book.path}: the row '{label}'"
        typed = [row for place in places if (row := _follow_label(book, place, dates))]
        fitting = [row for row in typed if any(first_day <= day <= last_day for day in row.cells)]
        if not typed:
            lack = "has no cells to type in under a row of dates"
            raise UserError(f"{opening} ({places[0]}) {lack}. {_MEND}")
        if not fitting:
            days = sorted(day for row in typed for day in row.cells)
            raise UserError(
                f"{opening} has no column dated {first_day} to {last_day}. Its columns run from "
                f"{days[0]} to {days[-1]}. Give the workbook of that programme year."
            )
        if len(fitting) > 1:
            both = name_some([str(row.label) for row in fitting])
            raise UserError(f"{opening} is there more than once, at {both}. Relabel all but one.")
        rows[metric] = fitting[0]
    return rows


def _fold(value: object) -> str:
    return re.sub(r"[\W_]+", "", value.lower()) if isinstance(value, str) else ""


def _read_dates(book: Book) -> dict[Place, str]:
    values, dates = {place: book.get(place) for place in book.places}, {}
    read = DateReader(value for value in values.values() if isinstance(value, str))
    for place, value in values.items():
        with suppress(ValueError):
            if isinstance(value, datetime):
                dates[place] = str(value.date())
            elif isinstance(value, str) or (is_number(value) and value >= 30_000):
                dates[place] = str(read(str(value)))
    return dates


def _follow_label(book: Book, label: Place, dates: dict[Place, str]) -> FunderRow | None:
    """A row's cells run from its label to where that is repeated, under the nearest dates."""

    def is_not_label(column: int) -> bool:
        return _fold(book.get(label._replace(column=column))) != _fold(book.get(label))

    above = [place for place in dates if place.sheet == label.sheet and place.row < label.row]
    last = max((place.column for place in above), default=0)
    span = set(takewhile(is_not_label, range(label.column + 1, last + 1)))
    above = [place for place in above if place.column in span]
    sizes, headings = Counter(place.row for place in above), dict[str, Place]()
    nearest = max((row for row, size in sizes.items() if size > 1), default=None)
    for place in (place for place in above if place.row == nearest):
        if (first := headings.setdefault(day := dates[place], place)) != place:
            mend = "Correct one of them."
            raise UserError(f"{book.path}: {first} and {place} are both dated {day}. {mend}")
    cells = {day: place._replace(row=label.row) for day, place in headings.items()}
    # A row that copies another by formula may have had a cell or two typed over.
    is_typed = 2 * sum(place in book.formulas for place in cells.values()) < len(cells)
    return FunderRow(label, cells) if is_typed else None


def find_averages(
    book: Book, rows: Mapping[str, FunderRow]
) -> dict[tuple[str, ...], dict[str, Place]]:
    """By the dates of the columns that they cover, the cells that show each metric's average.

    If one metric's stands in its own row, the cells of that column are the other metrics' too,
    whatever has been typed over them.
    """
    groups: dict[tuple[str, str], dict[str, tuple[Place, list[str]]]] = defaultdict(dict)
    for metric, row in rows.items():
        for place, days in _list_averages(book, row):
            is_in_row = place[:2] == row.label[:2]
            group = groups[(place.sheet, str(place.column)) if is_in_row else (days[0], days[-1])]
            group[metric] = place, days
            for other in rows if is_in_row else ():
                if book.get(beside := rows[other].label._replace(column=place.column)) is not None:
                    group.setdefault(other, (beside, []))
    spans: dict[tuple[str, ...], dict[str, Place]] = {}
    for group in groups.values():
        days = sorted({day for _, covered in group.values() for day in covered})
        spans.setdefault(tuple(days), {name: group[name][0] for name in rows if name in group})
    return dict(sorted(spans.items()))


def _list_averages(book: Book, row: FunderRow) -> Iterator[tuple[Place, list[str]]]:
    """Each formula with an AVERAGE of this row's cells, or of copies of them, with their dates."""
    days = {place: day for day, place in row.cells.items()}
    for place in book.order:
        formula = book.formulas[place]
        if formula.kind == "copy" and not formula.plus and formula.list_places()[0] in days:
            days.setdefault(place, days[formula.list_places()[0]])
    for place, formula in book.formulas.items():
        operands = formula.list_places() if formula.has_average else []
        is_one_row = len({operand[:2] for operand in operands}) == 1
        if is_one_row and (covered := sorted(filter(None, map(days.get, operands)))):
            yield place, covered


class Columns(NamedTuple):
    """The part of a workbook that belongs to a report or a period."""

    book: Book
    rows: dict[str, FunderRow]
    days: dict[str, list[str]]
    """The dates of each metric's columns."""

    @classmethod
    def find(cls, path: Path, name: str, weeks: Sequence[str], year_start: int) -> "Columns":
        """A month, quarter or year must have a column for every week. The others may be cut."""
        period = Period.parse("all" if is_date(name) else name, year_start)
        first, last, days = weeks[0], weeks[-1], {}
        year = Period.holding(date.fromisoformat(last), year_start)[12]
        if period.first_day:
            first, last = str(period.first_day), str(period.last_day)
        elif last == year.weeks(())[-1]:
            last = str(year.last_day)
        rows = find_rows(book := Book(path), first, last)
        for metric, (label, cells) in rows.items():
            needed = (
                week for week in weeks if period.first_day or min(cells) <= week <= max(cells)
            )
            if lacking := [week for week in needed if week not in cells]:
                raise UserError(
                    f"{path}: the row '{LABELS[metric]}' ({label}) has no column dated "
                    f"{describe_runs(lacking)}. Each week needs one, dated by the Monday after it."
                )
            days[metric] = sorted(day for day in cells if first <= day <= last)
        return cls(book, rows, days)


def read_sent(columns: Columns, name: str) -> Sent:
    """An average is the one that the workbook shows. Where it has none, it is that of the weeks."""
    book, sent, problems = columns.book, Sent(from_workbook=True), []
    for metric, days in columns.days.items():
        sent.figures[metric] = dict.fromkeys(days)
        for day in days:
            place = columns.rows[metric].cells[day]
            if is_number(value := book.get(place)) and 0 <= value <= 1:
                sent.figures[metric][day] = round(100.0 * value, 6)
            elif not _is_blank(value) and str(value).strip().upper() not in ("NA", "N/A"):
                problems.append(_describe_odd(book, place))
    raise_all(problems)
    if not sent.size:
        raise UserError(f"{book.path} holds no figure for {name}. Give the one that was sent.")
    for metric in FUNDER_METRICS:
        average = mean_of(list(sent.weekly(metric).values()))
        sent.averages[metric] = None if average is None else round(float(average), 6)
    for covered, places in find_averages(book, columns.rows).items():
        for metric, place in places.items():
            if set(covered) <= set(days := columns.days[metric]) and 2 * len(covered) > len(days):
                if not (is_number(value := book.get(place)) and 0 <= value <= 1):
                    raise UserError(_describe_odd(book, place))
                sent.averages[metric] = round(100.0 * value, 6)
    return sent


def _describe_odd(book: Book, place: Place) -> str:
    if isinstance(value := book.get(place), Result):
        return f"{book.path}: {place} has no result. Open the workbook in Excel, and save it again."
    return (
        f"{book.path}: {place} holds {_format(value)}, which is not a share from 0% to 100%. "
        "Correct it in a copy, and give that."
    )


def require_ready(report: Report, causes: Sequence[Cause]) -> None:
    """Raise if a period is partial, or if nobody has acknowledged one of a report's gaps."""
    document, lines = report.document, []
    if document.partial:
        missing = {metric: row.missing_weeks for metric, row in report.summary.items()}
        lines.append("It is partial. Make a report that scores these weeks:")
        lines += [f"  {codes}: {weeks}" for weeks, codes in group_metrics(missing)]
    if gaps := [alert for alert in list_unacknowledged(report, causes) if alert.rule in GAP_RULES]:
        lines.append(
            "Nobody has acknowledged these gaps. Run their report again, or give each its cause: "
            f"kpibook acknowledge --date {report.name} ID CAUSE"
        )
        lines += [f"  {alert.id}  {alert.subject}: {alert.message}" for alert in gaps]
    elif not (document.complete or any(alert.rule in GAP_RULES for alert in report.alerts)):
        blind = set(report.cells.refDes[report.cells.reason == "unobserved"])
        lines.append(
            f"Nobody has acknowledged the gaps of {name_some(sorted(blind), 12)}, and this "
            "revision has no alerts for them. Build it again, and acknowledge those that it raises."
        )
    if lines:
        opening = f"{report.name} is not ready to hand over, so no workbook was written."
        closing = "To hand it over as it is, add --allow-incomplete."
        raise UserError("\n".join([opening, *describe_ranges(report.cells), *lines, closing]))


class Handover:
    """Fills the workbook in memory, and says what it did."""

    def __init__(self, columns: Columns, report: Report, history: History) -> None:
        (self.book, self.rows, self.days), self.report = columns, report
        for place in (place for row in self.rows.values() for place in row.cells.values()):
            if is_number(value := self.book.get(place)) and value > 2:  # It is in another unit.
                raise UserError(_describe_odd(self.book, place))
        self.means = means_by_metric(report.read_cells(SCORE_COLUMNS))
        self.figures = {metric: dict(self.means[metric]) for metric in FUNDER_METRICS}
        """The figure for each date that a column may have."""
        self.all_days = sorted({day for days in self.days.values() for day in days})
        extra = (day for day in self.all_days if date.fromisoformat(day).weekday())
        self.notes = [note for day in extra for note in self._fill_extra(day, history)]

    def _fill_extra(self, day: str, history: History) -> Iterator[str]:
        """A column that is no week's label takes the week that holds its day, or the one before."""
        holding, codes = week_of(day), defaultdict(list)
        cells, sources = history.assemble([holding], SCORE_COLUMNS)
        before, later = str(own_monday(holding)), means_by_metric(cells)
        reports = sources[sources.refDes == ""].set_index("metric").report
        for metric in (metric for metric, days in self.days.items() if day in days):
            means = self.means[metric]
            # The next period's gap is in neither this one's note nor its alerts.
            has_gap = ((cells.metric == metric) & (cells.reason == "unobserved")).any()
            figure = means.get(holding, None if has_gap else later[metric].get(holding))
            if figure is not None:
                origin = "" if holding in means else f", from the report of {reports[metric]}"
                words = f"the week that holds that day, labelled {holding}{origin}"
            elif (figure := means.get(before)) is not None:
                reason = "no report has scored the week that holds it"
                reason = "the week that holds it has a gap" if has_gap else reason
                words = f"the last week before that day, labelled {before}, since {reason}"
            else:
                continue
            self.figures[metric][day] = figure
            codes[words].append(METRICS[metric].code)
        for words, some in codes.items():
            whose = f" of {' and '.join(some)}" if len(some) < len(FUNDER_METRICS) else ""
            yield f"The column dated {day}{whose} takes {words}."

    def fill(self, overwrite: bool) -> tuple[bytes, list[str]]:
        """The filled copy, and the lines that say what was done."""
        book, values, same = self.book, dict[Place, float](), 0
        kept, replaced = list[str](), list[str]()
        for metric, days in self.days.items():
            for day in (day for day in days if day in self.figures[metric]):
                place, figure = self.rows[metric].cells[day], round(self.figures[metric][day])
                held, is_formula = book.saved.get(place, ""), place in book.formulas
                shown = "a formula" if is_formula else _format(held)
                where = f"{place}, {METRICS[metric].code} of {day}"
                line = f"  {where}: {shown}, where kpibook has {figure}%"
                if not is_formula and _is_blank(held):
                    values[place] = figure / 100
                elif is_number(held) and abs(100 * held - figure) < 1e-6:
                    same += 1
                elif overwrite and not is_formula:
                    values[place] = figure / 100
                    replaced.append(line)
                else:
                    kept.append(line)
        book.write(values)
        already = f", and {same} already had their figure" if same else ""
        lines = [f"Filled {count(len(values) - len(replaced), 'cell')}{already}."]
        if replaced:
            lines += [
                f"Replaced {count(len(replaced), 'cell')} that held another value:",
                *replaced,
            ]
        if kept:
            mend = "" if overwrite else " Add --overwrite to replace any that is no formula."
            lines += [f"Left {count(len(kept), 'cell')} with another value.{mend}", *kept]
        return book.encode(), [*lines, *self.notes, *self._describe_averages()]

    def _describe_averages(self) -> Iterator[str]:
        averages = find_averages(self.book, self.rows)
        spans = {days: places for days, places in averages.items() if {*days} & {*self.all_days}}
        if not spans:
            yield "No AVERAGE formula takes these cells, so the workbook's averages are not known."
            yield f"kpibook has {self.report.document.figures}."
            yield from self._describe_blanks(self.days)
        for days, places in spans.items():
            yield f"For its {len(days)} columns of {days[0]} to {days[-1]}, the workbook will show:"
            for metric, place in places.items():
                weekly = [
                    round(self.means[metric][day]) for day in days if day in self.means[metric]
                ]
                ours = (
                    f"{mean(weekly):.1f}% over {count(len(weekly), 'week')}"
                    if weekly
                    else "no score"
                )
                value, title = self.book.get(place), METRICS[metric].title
                theirs = f"{100 * value:.1f}%" if is_number(value) else _format(value)
                yield f"  {title:<13} {theirs} in {place.address}, and kpibook has {ours}"
            yield from self._describe_blanks(dict.fromkeys(places, days))

    def _describe_blanks(self, days: Mapping[str, Sequence[str]]) -> Iterator[str]:
        codes = defaultdict(list)
        for metric in days:
            values = {day: self.book.get(place) for day, place in self.rows[metric].cells.items()}
            if blank := [day for day in days[metric] if day in values and _is_blank(values[day])]:
                codes[describe_runs(blank)].append(METRICS[metric].code)
        for runs, some in codes.items():
            warning = "The workbook can count a blank as 0."
            yield f"  NOT READY TO SEND: {', '.join(some)} of {runs} are still blank. {warning}"


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _format(value: Any) -> str:
    if isinstance(value, Result):
        return value.value
    return f"{100 * value:g}%" if is_number(value) else f"{value!r:.40}"
