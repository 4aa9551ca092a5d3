"""The one definition of a week, and of the windows and periods that are made of weeks.

A week runs from Monday 00:00 UTC to the next Monday, exclusive, and is labelled by that next
Monday. In tables a week is its label as an ISO string, which sorts as it should.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cache

from kpibook.errors import UserError

DAY = timedelta(days=1)
WEEK = timedelta(days=7)
MAX_WINDOW_WEEKS = 1100
NIGHT = timedelta(hours=6)
"""Sunday's files come overnight, so a week is over only this long after its end."""


def today() -> date:
    return datetime.now(UTC).date()


def settled_day() -> date:
    """Today, or in the small hours yesterday. A week is over once its label is this day."""
    return (datetime.now(UTC) - NIGHT).date()


def is_ahead(name: str) -> bool:
    """Whether a date is too late for a report. East of Greenwich it is already tomorrow."""
    return name > str(today() + DAY)


def require_not_ahead(day: date) -> None:
    if is_ahead(str(day)):
        raise UserError(
            f"The date {day} is {(day - today()).days} days ahead: today is {today()} in UTC. "
            "Give a date no later than tomorrow."
        )


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@cache
def week_of(day: date | str) -> str:
    """The label of the week that holds `day`."""
    when = date.fromisoformat(day) if isinstance(day, str) else day
    return (when + WEEK - when.weekday() * DAY).isoformat()


@cache
def own_monday(week: str) -> date:
    return date.fromisoformat(week) - WEEK


def weeks_between(first: str, last: str) -> list[str]:
    """Every label from `first` to `last`, both included."""
    start = date.fromisoformat(first)
    length = (date.fromisoformat(last) - start).days // 7 + 1
    return [(start + n * WEEK).isoformat() for n in range(length)]


def split_runs(weeks: Iterable[str]) -> list[list[str]]:
    """Group labels into runs of consecutive weeks."""
    runs: list[list[str]] = []
    for week in sorted(weeks):
        if runs and own_monday(week).isoformat() == runs[-1][-1]:
            runs[-1].append(week)
        else:
            runs.append([week])
    return runs


def describe_runs(weeks: Iterable[str]) -> str:
    return ", ".join(
        run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in split_runs(weeks)
    )


def name_weeks(weeks: Sequence[str]) -> str:
    return f"the week{'s' if len(weeks) > 1 else ''} labelled {describe_runs(weeks)}"


def shift_month(day: date, months: int) -> date:
    """The first of the month that lies `months` after the month of `day`."""
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, 1)


@dataclass(frozen=True)
class Window:
    """The days that were asked for (`end` included), and the weeks of them that count."""

    start: date
    end: date
    weeks: tuple[str, ...]

    @classmethod
    def between(cls, start: date, end: date, now: date) -> "Window":
        """Keep the weeks that lie wholly inside the days and are over by `now`."""
        first = week_of(week_of(start - DAY))
        last = own_monday(week_of(min(end + DAY, now))).isoformat()
        weeks = weeks_between(first, last)
        if not weeks:
            raise UserError(
                f"{start} to {end} holds no whole week (Monday to Sunday) that is over. "
                "Give an earlier start or a later end."
            )
        if len(weeks) > MAX_WINDOW_WEEKS:
            raise UserError(
                f"{start} to {end} is {len(weeks):,} weeks, and the limit is "
                f"{MAX_WINDOW_WEEKS:,}. Give a later start."
            )
        return cls(start, end, tuple(weeks))

    @classmethod
    def of(cls, weeks: Iterable[str]) -> "Window":
        """The narrowest window that holds these labels."""
        labels = tuple(sorted(set(weeks)))
        return cls(own_monday(labels[0]), date.fromisoformat(labels[-1]) - DAY, labels)

    @property
    def first_day(self) -> date:
        return own_monday(self.weeks[0])

    @property
    def stop_day(self) -> date:
        """The first day after the last week."""
        return date.fromisoformat(self.weeks[-1])

    @property
    def next_week(self) -> str | None:
        """The first week that lies inside the days asked for, but was not over in time."""
        label = self.stop_day + WEEK
        return label.isoformat() if label <= self.end + DAY else None

    @property
    def days(self) -> list[date]:
        return [self.first_day + n * DAY for n in range((self.stop_day - self.first_day).days)]

    def weeks_touching(self, first_day: date, stop_day: date) -> list[str]:
        """The weeks that share a day with `[first_day, stop_day)`."""
        after = first_day.isoformat()
        return [week for week in self.weeks if week > after and own_monday(week) < stop_day]


_MONTH = re.compile(r"(20\d\d)-(0[1-9]|1[0-2])")
_FISCAL = re.compile(r"fy-(20\d\d)(?:-q([1-4]))?")


def is_date(name: str) -> bool:
    """Tell the name of a dated report from that of a period."""
    return re.fullmatch(r"\d{4}-\d\d-\d\d", name) is not None


@dataclass(frozen=True)
class Period:
    """A month, quarter, programme year or `all`. A week is in the period that holds its label."""

    name: str
    first_day: date | None
    months: int
    year_start: int

    @classmethod
    def parse(cls, text: str, year_start: int = 10) -> "Period":
        name = text.strip().lower()
        if name == "all":
            return cls(name, None, 0, year_start)
        if month := _MONTH.fullmatch(name):
            return cls(name, date(int(month[1]), int(month[2]), 1), 1, year_start)
        if fiscal := _FISCAL.fullmatch(name):
            # A programme year is named for the calendar year in which it ends.
            opening = date(int(fiscal[1]) - (year_start > 1), year_start, 1)
            if fiscal[2]:
                return cls(name, shift_month(opening, 3 * (int(fiscal[2]) - 1)), 3, year_start)
            return cls(name, opening, 12, year_start)
        raise UserError(f"'{text}' is not a period. Write 2026-06, fy-2026-q3, fy-2026 or all.")

    @classmethod
    def holding(cls, day: date, year_start: int) -> dict[int, "Period"]:
        """The month, quarter and programme year of a day, by their length in months."""
        year = day.year + (year_start > 1 and day.month >= year_start)
        quarter = (day.month - year_start) % 12 // 3 + 1
        names = {1: f"{day:%Y-%m}", 3: f"fy-{year}-q{quarter}", 12: f"fy-{year}"}
        return {months: cls.parse(name, year_start) for months, name in names.items()}

    @property
    def last_day(self) -> date:
        return shift_month(self.first_day, self.months) - DAY if self.first_day else date.max

    def previous(self) -> "Period | None":
        if self.first_day is None:
            return None
        return self.holding(self.first_day - DAY, self.year_start)[self.months]

    def weeks(self, known: Iterable[str]) -> list[str]:
        """Every label that belongs here. `all` spans the `known` labels, gaps included."""
        if self.first_day is None:
            labels = sorted(known)
            return weeks_between(labels[0], labels[-1]) if labels else []
        last = own_monday(week_of(self.last_day)).isoformat()
        return weeks_between(week_of(self.first_day - DAY), last)
