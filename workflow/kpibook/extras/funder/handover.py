"""Fill a copy of the funder's workbook from a sealed period, and read back what one holds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from fractions import Fraction
from pathlib import Path
from statistics import mean
from typing import Any

from kpibook.errors import UserError, count, raise_all
from kpibook.extras.funder.book import Book, Result, is_number
from kpibook.extras.funder.parts import Place
from kpibook.extras.funder.patch import encode_book
from kpibook.extras.funder.rows import LABELS, Line, find_averages, find_lines
from kpibook.model.metrics import FUNDER_METRICS, METRICS
from kpibook.record.history import SCORE_COLUMNS, History
from kpibook.record.report import Report
from kpibook.record.sent import Sent
from kpibook.scoring.means import mean_of, means_by_metric
from kpibook.weeks import Period, describe_runs, is_date, own_monday, week_of

Figures = dict[str, dict[str, int]]
"""Whole percents, by metric and by the date of a column."""


@dataclass
class Columns:
    """The part of a workbook that belongs to a report or a period."""

    book: Book
    lines: dict[str, Line]
    days: dict[str, list[str]]
    """By metric."""

    @classmethod
    def find(cls, path: Path, name: str, weeks: Sequence[str], year_start: int) -> "Columns":
        """A month, quarter or year must have a column for every week. The others may be cut."""
        period = Period.parse("all" if is_date(name) else name, year_start)
        first, last = weeks[0], weeks[-1]
        if period.first_day:
            first, last = str(period.first_day), str(period.last_day)
        elif (
            last == (year := Period.holding(date.fromisoformat(last), year_start)[12]).weeks(())[-1]
        ):
            last = str(year.last_day)
        lines = find_lines(book := Book(path), first, last)
        for metric, line in lines.items():
            inside = (
                it for it in weeks if period.first_day or min(line.cells) <= it <= max(line.cells)
            )
            if lacking := [it for it in inside if it not in line.cells]:
                raise UserError(
                    f"{path}: the row '{LABELS[metric]}' ({line.label}) has no column dated "
                    f"{describe_runs(lacking)}. Each week needs one, dated by the Monday after it."
                )
        days = {
            it: sorted(d for d in lines[it].cells if first <= d <= last) for it in FUNDER_METRICS
        }
        return cls(book, lines, days)

    def list_cells(self, metric: str) -> list[tuple[str, Place]]:
        return [(day, self.lines[metric].cells[day]) for day in self.days[metric]]


def read_sent(columns: Columns, name: str) -> Sent:
    """An average is the one that the workbook shows. Where it has none, it is that of the weeks."""
    book, figures, problems = columns.book, dict[str, dict[str, float | None]](), []
    for metric in FUNDER_METRICS:
        own = figures[metric] = dict.fromkeys(columns.days[metric])
        for day, place in columns.list_cells(metric):
            if is_number(value := book.get(place)) and 0 <= value <= 1:
                own[day] = round(100 * value, 6)
            elif not _is_blank(value) and str(value).strip().upper() not in ("NA", "N/A"):
                problems.append(_describe_odd(book, place))
    raise_all(problems)
    sent = Sent(from_workbook=True, figures=figures)
    if not sent.size:
        raise UserError(f"{book.path} holds no figure for {name}. Give the one that was sent.")
    averages = {it: mean_of(list(sent.weekly(it).values())) for it in FUNDER_METRICS}
    for days, places in find_averages(book, columns.lines).items():
        for metric, place in places.items():
            own_days = columns.days[metric]
            if set(days) <= set(own_days) and 2 * len(days) > len(own_days):
                if not (is_number(value := book.get(place)) and 0 <= value <= 1):
                    raise UserError(_describe_odd(book, place))
                averages[metric] = Fraction(100 * value)
    rounded = {key: None if it is None else round(float(it), 6) for key, it in averages.items()}
    return sent.model_copy(update={"averages": rounded})


def _describe_odd(book: Book, place: Place) -> str:
    if isinstance(value := book.get(place), Result):
        return f"{book.path}: {place} has no result. Open the workbook in Excel, and save it again."
    return (
        f"{book.path}: {place} holds {_format(value)}, which is not a share from 0% to 100%. "
        "Correct it in a copy, and give that."
    )


@dataclass
class Handover:
    """Fills the workbook in memory, and notes what it did."""

    columns: Columns
    sealed: Report
    history: History
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        book = self.columns.book
        places = (it for line in self.columns.lines.values() for it in line.cells.values())
        odd = [it for it in places if is_number(book.get(it)) and book.get(it) > 2]
        raise_all([_describe_odd(book, it) for it in odd[:1]])  # Its rows are in another unit.
        self.means = means_by_metric(self.sealed.read_cells(SCORE_COLUMNS))
        self.figures: Figures = {
            metric: {
                day: round(it) for day, it in means.items() if day in self.columns.days[metric]
            }
            for metric, means in self.means.items()
            if metric in FUNDER_METRICS
        }
        days = sorted({day for own in self.columns.days.values() for day in own})
        for day in (it for it in days if date.fromisoformat(it).weekday()):
            self._choose_week(day)

    def _choose_week(self, day: str) -> None:
        """For a column that is no week's label: the week that holds its day, or the one before."""
        holding = week_of(day)
        before, chosen = str(own_monday(holding)), dict[str, list[str]]()
        cells, sources = self.history.assemble([holding], SCORE_COLUMNS)
        sources = sources[sources.refDes == ""]
        later, reports = (
            means_by_metric(cells),
            dict(zip(sources.metric, sources.report, strict=True)),
        )
        for metric, own in self.means.items():
            if day not in self.columns.days.get(metric, ()):
                continue
            if (figure := own.get(holding, later[metric].get(holding))) is not None:
                origin = f", from the report of {reports[metric]}" if holding not in own else ""
                words = f"the week that holds that day, labelled {holding}{origin}"
            elif (figure := own.get(before)) is not None:
                words = (
                    f"the last week before that day, labelled {before}, since no report has scored "
                    f"the week that holds it"
                )
            else:
                continue
            self.figures[metric][day] = round(figure)
            chosen.setdefault(words, []).append(METRICS[metric].code)
        for words, codes in chosen.items():
            whose = f" of {' and '.join(codes)}" if len(codes) < len(FUNDER_METRICS) else ""
            self.notes.append(f"The column dated {day}{whose} takes {words}.")

    def fill(self, overwrite: bool) -> tuple[bytes, list[str]]:
        """The copy, and the account of it."""
        book, new, same = self.columns.book, dict[Place, float](), 0
        kept, replaced = list[str](), list[str]()
        for metric, figures in self.figures.items():
            for day, figure in figures.items():
                place = self.columns.lines[metric].cells[day]
                held, is_formula = book.get_saved(place), place in book.formulas
                if not is_formula and _is_blank(held):
                    new[place] = figure / 100
                elif is_number(held) and abs(100 * held - figure) < 1e-6:
                    same += 1
                else:
                    where = f"{place}, {METRICS[metric].code} of {day}"
                    shown = "a formula" if is_formula else _format(held)
                    is_replaced = overwrite and not is_formula
                    new |= {place: figure / 100} if is_replaced else {}
                    (replaced if is_replaced else kept).append(
                        f"  {where}: {shown}, where kpibook has {figure}%"
                    )
        book.write(new)
        already = f", and {same} already had their figure" * bool(same)
        lines = [f"Filled {count(len(new) - len(replaced), 'cell')}{already}."]
        if replaced:
            lines += [
                f"Replaced {count(len(replaced), 'cell')} that held another value:",
                *replaced,
            ]
        if kept:
            mend = "" if overwrite else " Add --overwrite to replace any that is no formula."
            lines += [f"Left {count(len(kept), 'cell')} with another value.{mend}", *kept]
        return encode_book(book), [*lines, *self.notes, *self._describe_averages()]

    def _describe_averages(self) -> Iterator[str]:
        own_days = {day for days in self.columns.days.values() for day in days}
        found = find_averages(self.columns.book, self.columns.lines)
        spans = {days: places for days, places in found.items() if own_days & set(days)}
        if not spans:
            yield "No AVERAGE formula takes these cells, so the workbook's averages are not known."
            yield f"kpibook has {self.sealed.document.figures}."
            yield from self._describe_blanks(self.columns.days)
        for days, places in spans.items():
            yield f"For its {len(days)} columns of {days[0]} to {days[-1]}, the workbook will show:"
            for metric, place in places.items():
                ours = [round(it) for week, it in self.means[metric].items() if week in days]
                own = f"{mean(ours):.1f}% over {count(len(ours), 'week')}" if ours else "no score"
                value = self.columns.book.get(place)
                theirs = f"{100 * value:.1f}%" if is_number(value) else _format(value)
                title = METRICS[metric].title
                yield f"  {title:<13} {theirs} in {place.address}, and kpibook has {own}"
            yield from self._describe_blanks(dict.fromkeys(places, days))

    def _describe_blanks(self, days: Mapping[str, Sequence[str]]) -> Iterator[str]:
        codes: dict[str, list[str]] = {}
        for metric, own in days.items():
            cells = self.columns.lines[metric].cells
            if blank := [
                it for it in own if it in cells and _is_blank(self.columns.book.get(cells[it]))
            ]:
                codes.setdefault(describe_runs(blank), []).append(METRICS[metric].code)
        for runs, found in codes.items():
            yield (
                f"  NOT READY TO SEND: {', '.join(found)} of {runs} are still blank. The workbook "
                "can count a blank as 0."
            )


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _format(value: Any) -> str:
    if isinstance(value, Result):
        return value.value
    return f"{100 * value:g}%" if is_number(value) else f"{value!r:.40}"
