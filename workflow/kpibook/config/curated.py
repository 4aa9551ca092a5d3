"""The curated files: their rows, and which row governs an instrument in a week."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path

from humanfriendly import format_size

from kpibook.config.sheet import Row, Sheet, parse_sheet, read_bytes, suggest
from kpibook.config.values import (
    DateReader,
    is_glob,
    parse_count,
    parse_pattern,
    parse_percent,
    parse_refdes,
    parse_size,
)
from kpibook.errors import raise_all
from kpibook.files import digest
from kpibook.metrics import CODES, METRICS
from kpibook.weeks import own_monday

BASELINE = "original_expected.csv"
CORRECTIONS = "baseline_overrides.csv"
STATUS = "instrument_status.csv"
OVERRIDES = "instrument_overrides.csv"
FILES = (BASELINE, CORRECTIONS, STATUS, OVERRIDES)
HEADERS = {
    CORRECTIONS: "refDes,start_date,end_date,original_p95_weekly,note",
    STATUS: "refDes,status,start_date,end_date,reduced_weekly,note",
    OVERRIDES: "refDes,start_date,end_date,pct_technical,pct_retention,pct_science,note",
}
_REQUIRED = {
    CORRECTIONS: ["refDes", "original_p95_weekly"],
    STATUS: ["refDes", "status"],
    OVERRIDES: ["refDes"],
}
BASELINE_DETAIL = ["first_day", "last_day", "weeks_with_data", "original_p95_weekly_human"]
EXCLUDE = "exclude"

Values = dict[str, str | int | float]


@dataclass(frozen=True, eq=False)
class Rule:
    """One curated row. `values` holds only the cells that were filled in."""

    file: str
    line: int
    """0 for a row that is only being tried."""
    pattern: str
    start: date | None
    end: date | None
    values: Values
    note: str
    said: str
    """The values in words."""

    def covers(self, week: str) -> bool:
        return (self.start or date.min) <= own_monday(week) < (self.end or date.max)

    @cached_property
    def text(self) -> str:
        dates = f"{f' from {self.start}' if self.start else ''}"
        dates += f"{f' until {self.end}' if self.end else ''}"
        note = f": {self.note}" if self.note else ""
        return f"{self.file}:{self.line or 'new'} ({self.said},{dates or ' always'}){note}"


@dataclass(frozen=True)
class Terms:
    """What the curated files say of one instrument in one week."""

    baseline: int | None
    """The automatic p95: 0 without a row, None if it could not be observed."""
    correction: Rule | None
    status: Rule | None
    overrides: Mapping[str, Rule]

    @property
    def failed(self) -> bool:
        return self.status is not None and self.status.values["status"] == "failed"

    @property
    def expects_nothing(self) -> bool:
        """Whether a missing archive folder means no data, rather than a folder that was renamed."""
        return self.expected("retention") == 0

    def expected(self, metric: str) -> int | None:
        """The denominator of C1 or C3."""
        if metric == "technical" and self.status:
            return int(self.status.values["size"])
        return int(self.correction.values["size"]) if self.correction else self.baseline

    def override(self, metric: str) -> str | float | None:
        """`exclude`, a fixed score or None. Fixed C1 and C3 scores lapse in a failed week."""
        value = self.overrides[metric].values[metric] if metric in self.overrides else None
        return None if self.failed and metric != "science" and value != EXCLUDE else value

    def needs(self, metric: str) -> bool:
        """Whether the source could change the cell's value. It beats a fixed C2, but not C1."""
        if metric == "science":
            return self.override(metric) != EXCLUDE
        return self.override(metric) is None and self.expected(metric) != 0


@dataclass
class Curated:
    """The four files of `config/`. `problems` holds every slip that was found in them."""

    sources: dict[str, str] = field(default_factory=dict)
    data: dict[str, bytes] = field(default_factory=dict)
    layouts: dict[str, tuple[list[str], str]] = field(default_factory=dict)
    """Each file's columns and separator."""
    baseline: dict[str, int | None] = field(default_factory=dict)
    baseline_rows: dict[str, Row] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    _matching: dict[str, list[Rule]] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path, instead: Mapping[str, Path] | None = None) -> "Curated":
        """Read the files in a folder, or their stand-ins. Only the baseline may be absent."""
        curated = cls()
        for name in FILES:
            path = (instead or {}).get(name, folder / name)
            curated.sources[name] = str(path)
            if path.is_file():
                curated.data[name] = read_bytes(path)
                read = curated._read_baseline if name == BASELINE else curated._read_rules
                curated.problems += read(name).problems
            elif name != BASELINE:
                curated.problems.append(
                    f"{path}: the file is missing. Its header alone will do: {HEADERS[name]}"
                )
        return curated

    def check(self, instruments: Collection[str] = (), weeks: Sequence[str] = ()) -> "Curated":
        """Raise every problem at once."""
        self.find_problems(instruments, weeks)
        raise_all(self.problems)
        return self

    def find_problems(self, instruments: Collection[str], weeks: Sequence[str]) -> None:
        """Add the problems that show only against a report's instruments and weeks."""
        known = {*instruments, *self.baseline}
        for rule in self.rules:
            stranger = not is_glob(rule.pattern) and rule.pattern not in known
            if stranger and any(map(rule.covers, weeks)):
                self._complain(
                    rule,
                    f"{rule.pattern} is in neither the catalog nor the baseline."
                    + (suggest(rule.pattern, known) or " Correct it, or give the row an end_date."),
                )
        for refdes in instruments:
            if len(self.rules_for(refdes)) > 1:
                for week in weeks:
                    self.terms(refdes, week)

    def terms(self, refdes: str, week: str) -> Terms:
        covering = [rule for rule in self.rules_for(refdes) if rule.covers(week)]
        if not covering:
            return Terms(self.baseline.get(refdes, 0), None, None, {})
        correction, status, overrides = (
            self._winners([rule for rule in covering if rule.file == file])
            for file in (CORRECTIONS, STATUS, OVERRIDES)
        )
        return Terms(
            self.baseline.get(refdes, 0),
            next((rule for rule in correction if rule.values), None),
            next(iter(status), None),
            {metric: rule for rule in reversed(overrides) for metric in rule.values},
        )

    def spell_row(self, file: str, cells: Mapping[str, str]) -> tuple[str, list[str]]:
        """A row in the file's own layout, and any columns that must first go in before `note`."""
        columns, separator = self.layouts.get(file, (HEADERS[file].split(","), ","))
        missing = [name for name in cells if name not in columns]
        place = columns.index("note") if "note" in columns else len(columns)
        columns = [*columns[:place], *missing, *columns[place:]]
        return separator.join(cells.get(name, "") for name in columns), missing

    def with_row(self, file: str, row: str) -> "Curated":
        """A copy with one more row, which takes the place of any that it would tie with."""
        trial = Curated(
            self.sources | {file: "what-if"}, {file: f"{HEADERS[file]}\n{row}".encode()}
        )
        raise_all(trial._read_rules(file).problems)
        added = [replace(rule, line=0) for rule in trial.rules]
        taken = {(rule.file, rule.pattern, rule.start) for rule in added}
        kept = [rule for rule in self.rules if (rule.file, rule.pattern, rule.start) not in taken]
        return replace(self, rules=kept + added, problems=[], _matching={})

    @property
    def digest(self) -> str:
        """A hash of what the files say, and where. Encoding and line ends do not change it."""
        rules = [(rule.pattern, rule.values, rule.text) for rule in self.rules]
        return digest([self.baseline, rules])

    def rules_for(self, refdes: str) -> list[Rule]:
        if refdes not in self._matching:
            self._matching[refdes] = [
                rule
                for rule in self.rules
                if rule.pattern == refdes
                or (is_glob(rule.pattern) and fnmatchcase(refdes, rule.pattern))
            ]
        return self._matching[refdes]

    def _winners(self, rules: list[Rule]) -> list[Rule]:
        """The exact row that starts latest, then the glob that does."""
        winners = []
        for globs in (False, True):
            peers = [rule for rule in rules if is_glob(rule.pattern) == globs]
            if peers:
                winner = max(peers, key=lambda rule: rule.start or date.min)
                winners.append(winner)
                for rule in peers:
                    if rule.start == winner.start and rule.values != winner.values:
                        self._complain(
                            rule,
                            f"this row and line {winner.line} start together and disagree. "
                            "Give one a later start_date, or delete it.",
                        )
        return winners

    def _complain(self, rule: Rule, message: str) -> None:
        problem = f"{self.sources[rule.file]}:{rule.line}: {message}"
        if problem not in self.problems:
            self.problems.append(problem)

    def _read_baseline(self, name: str) -> Sheet:
        column = "original_p95_weekly_bytes"
        sheet = parse_sheet(
            self.data[name], self.sources[name], ["refDes", column], BASELINE_DETAIL
        )
        for row, refdes in _named_rows(sheet, parse_refdes):
            if refdes in self.baseline:
                first = self.baseline_rows[refdes].line
                sheet.complain(row.line, f"{refdes} is on line {first} too. Delete one row.")
            self.baseline[refdes] = sheet.parse(row, column, parse_count)
            self.baseline_rows[refdes] = row
        return sheet

    def _read_rules(self, name: str) -> Sheet:
        optional = [column for column in HEADERS[name].split(",") if column not in _REQUIRED[name]]
        aliases = {"effective_date": "start_date", "notes": "note"}
        sheet = parse_sheet(self.data[name], self.sources[name], _REQUIRED[name], optional, aliases)
        self.layouts[name] = sheet.columns, sheet.separator
        dates = DateReader(row[key] for row in sheet.rows for key in ("start_date", "end_date"))
        for row, pattern in _named_rows(sheet, parse_pattern):
            problems = len(sheet.problems)
            start, end = sheet.parse(row, "start_date", dates), sheet.parse(row, "end_date", dates)
            if start and end and end <= start:
                sheet.complain(row.line, f"end_date {end} must be after start_date {start}.")
            values = _VALUE_READERS[name](sheet, row)
            if len(sheet.problems) == problems:
                note = " ".join(row["note"].split())
                rule = Rule(name, row.line, pattern, start, end, values, note, _spell(values))
                self.rules.append(rule)
        return sheet


def _named_rows(sheet: Sheet, parser: Callable[[str], str]) -> Iterable[tuple[Row, str]]:
    for row in sheet.rows:
        if not row["refDes"]:
            sheet.complain(row.line, "refDes is empty. Fill it in, or delete the row.")
        elif name := sheet.parse(row, "refDes", parser):
            yield row, name


def _read_correction(sheet: Sheet, row: Row) -> Values:
    size = sheet.parse(row, "original_p95_weekly", partial(parse_size, separator=sheet.separator))
    if not row["original_p95_weekly"] and not row["start_date"]:
        sheet.complain(row.line, "original_p95_weekly is empty. Give a size, such as 500 MiB.")
    return {} if size is None else {"size": size}


def _read_status(sheet: Sheet, row: Row) -> Values:
    status = row["status"].lower()
    size = sheet.parse(row, "reduced_weekly", partial(parse_size, separator=sheet.separator))
    if status not in ("failed", "reduced"):
        sheet.complain(
            row.line,
            f"unknown status '{row['status'][:80]}'. Write failed or reduced; to mark a repair, "
            "give the earlier row an end_date.",
        )
    elif status == "reduced" and not row["reduced_weekly"]:
        sheet.complain(row.line, "reduced needs a size in reduced_weekly, such as 500 MiB.")
    return {"status": status, "size": (size or 0) if status == "reduced" else 0}


def _read_override(sheet: Sheet, row: Row) -> Values:
    scores = {metric: sheet.parse(row, f"pct_{metric}", _parse_score) for metric in METRICS}
    return {metric: score for metric, score in scores.items() if score is not None}


def _parse_score(text: str) -> str | float:
    try:
        return EXCLUDE if text.lower() == EXCLUDE else parse_percent(text)
    except ValueError:
        raise ValueError("is not a score. Write 0 to 100, or exclude, or nothing.") from None


def _spell(values: Values) -> str:
    if values.get("status") == "failed":
        return "failed"
    if "size" in values:
        size = format_size(values["size"], binary=True)
        return f"{'reduced to' if 'status' in values else 'capacity'} {size} a week"
    scores = (f"{CODES[metric]} {value}".removesuffix(".0") for metric, value in values.items())
    return ", ".join(scores) or "compute normally"


_VALUE_READERS = {CORRECTIONS: _read_correction, STATUS: _read_status, OVERRIDES: _read_override}
