"""The rows of the files that people curate: what each says, and how it is read."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from functools import cached_property

from pydantic import BaseModel, Field

from kpibook.config import values
from kpibook.config.sheet import Row, Sheet, decode, format_line, parse_sheet
from kpibook.config.values import DateReader
from kpibook.files import digest
from kpibook.model.metrics import C3, DELIVERY, KINDS, LATER_METRICS, METRICS, QUALITY
from kpibook.model.tables import human_size, undefuse
from kpibook.weeks import own_monday

CAUSES_FILE = "causes.csv"
CAUSES_HEADER = "refDes,start_date,end_date,cause"
"""The header of a file with no rows yet. It gains `kind` with the first row that has one."""
CAUSE_COLUMNS = ("refDes", "start_date", "end_date", "kind", "cause")
CORRECTIONS = "baseline_overrides.csv"
STATUS = "instrument_status.csv"
OVERRIDES = "instrument_overrides.csv"
HEADERS = {
    CORRECTIONS: "refDes,start_date,end_date,original_p95_weekly,note",
    STATUS: "refDes,status,start_date,end_date,reduced_weekly,note",
    OVERRIDES: "refDes,start_date,end_date,pct_technical,pct_retention,pct_science,note",
}
"""The headers of the three files that change scores."""
_LATER_SCORES = "".join(f",pct_{name}" for name in LATER_METRICS)
ALL_HEADERS = HEADERS | {
    OVERRIDES: HEADERS[OVERRIDES].replace(",note", f"{_LATER_SCORES},note"),
    CAUSES_FILE: ",".join(CAUSE_COLUMNS),
}
_REQUIRED = {
    CAUSES_FILE: ["refDes", "cause"],
    CORRECTIONS: ["refDes", "original_p95_weekly"],
    STATUS: ["refDes", "status"],
    OVERRIDES: ["refDes"],
}
MAX_GLOB_ROWS = 1000
"""In one file. Each has to be tried on every instrument in every week."""
_SCORE = re.compile(r"exclude|(100|\d\d?)(\.\d+)?\s*%?", re.IGNORECASE)
_AMOUNT = re.compile(rf"{_SCORE.pattern}|[\d.,]+\s*([KMGT]i?B?|B)", re.IGNORECASE)
_NAME_AT_END = re.compile(
    r"(\w{8}-\w{5}-\w\w-\w{9}|[-\w][*?][-\w?*\[\]!]*|\*[-\w?*\[\]!]+|]\*|^\*)$"
)
_ALERT_ID = re.compile(r"[a-z_]+-[0-9a-f]{10}")
UNSTATED = "Not stated"
"""What stands for a cause that is all reminder."""
EXCLUDE = "exclude"
ROW_COLUMNS = ["status_row", "baseline_row", "override_row"]
"""The columns of `cells.csv` that quote a curated row."""

Values = dict[str, str | int | float]


@dataclass(frozen=True, eq=False)
class CuratedRow:
    """One curated row. `values` holds only the cells that were filled in."""

    file: str
    line: int
    """The line is 0 for a row that is only being tried."""
    pattern: str
    start: date | None
    end: date | None
    values: Values
    note: str
    reminder: str = ""
    """What follows the note in its cell, which only `config/` may hold."""

    @property
    def is_trial(self) -> bool:
        return self.line == 0

    @cached_property
    def is_glob(self) -> bool:
        return values.is_glob(self.pattern)

    def matches(self, refdes: str) -> bool:
        return fnmatchcase(refdes, self.pattern) if self.is_glob else refdes == self.pattern

    def covers(self, week: str) -> bool:
        return (self.start or date.min) <= own_monday(week) < (self.end or date.max)

    @property
    def said(self) -> str:
        """The row's values in words."""
        if "kind" in self.values:
            return str(self.values["kind"])
        if self.values.get("status") == "failed":
            return "failed"
        if "size" in self.values:
            size = human_size(int(self.values["size"]))
            return f"{'reduced to' if 'status' in self.values else 'capacity'} {size} a week"
        scores = (f"{METRICS[name].code} {score}" for name, score in self.values.items())
        return ", ".join(score.removesuffix(".0") for score in scores) or "compute normally"

    @cached_property
    def text(self) -> str:
        dates = f" from {self.start}" if self.start else ""
        dates += f" until {self.end}" if self.end else ""
        note = f": {self.note}" if self.note else ""
        return f"{self.file}:{self.line or 'new'} ({self.said},{dates or ' always'}){note}"


@dataclass(frozen=True)
class Terms:
    """What the curated files say of one instrument in one week."""

    baseline: int | None
    """The automatic p95: 0 without a row, None if it could not be observed."""
    correction: CuratedRow | None
    status: CuratedRow | None
    overrides: Mapping[str, CuratedRow]

    @property
    def failed(self) -> bool:
        return self.status is not None and self.status.values["status"] == "failed"

    @property
    def expects_nothing(self) -> bool:
        """Whether a missing archive folder means no data, rather than a folder that was renamed."""
        return self.expected(C3) == 0

    def expected(self, metric: str) -> int | None:
        """The denominator of C1 or C3."""
        if METRICS[metric].follows_status and self.status:
            return int(self.status.values["size"])
        return int(self.correction.values["size"]) if self.correction else self.baseline

    def override(self, metric: str) -> str | float | None:
        """`exclude`, a fixed score or None. Fixed C1 and C3 scores lapse in a failed week."""
        value = self.overrides[metric].values[metric] if metric in self.overrides else None
        has_lapsed = self.failed and METRICS[metric].kind == DELIVERY and value != EXCLUDE
        return None if has_lapsed else value

    def needs(self, metric: str) -> bool:
        """Whether the source could change a cell. A measurement beats a fixed C2, but not C1."""
        if METRICS[metric].kind == QUALITY:
            return self.override(metric) != EXCLUDE
        return self.override(metric) is None and self.expected(metric) != 0


def drop_reminder(text: str) -> str:
    """A reminder is the part of a note or cause from ` -- ` on. It must never leave `config/`."""
    # A cell is trimmed, so one that is all reminder has lost the space before its dashes.
    return re.sub(r"(?s)(?:^'?|\s)--(?:\s.*)?$", "", text)


def extract_comments(data: bytes) -> bytes:
    """A file's comment lines, for the end of the file that kpibook writes in its place."""
    lines = (line for line in decode(data).splitlines() if re.match(r'[\s"]*#', line))
    return "".join(f"{line}\r\n" for line in lines).encode()


def make_public_copy(data: bytes, sheet: Sheet) -> bytes:
    """A curated file without comments and reminders, which the team writes for itself.

    Each row stays on its line. A file that has neither keeps its bytes.
    """
    rows = {sheet.header_line: sheet.columns}
    for row in sheet.rows:
        cells = {name: " ".join(drop_reminder(row[name]).split()) for name in sheet.columns}
        cells["cause"] = cells.get("cause") or UNSTATED
        rows[row.line] = [cells[name] for name in sheet.columns]
    lines = re.split(r"\r\n|\r|\n", decode(data))
    has_comment = any(re.search("#|--", text) for n, text in enumerate(lines, 1) if n not in rows)
    typed = (cell for row in sheet.rows for cell in row.cells.values())
    if not has_comment and all(cell == drop_reminder(cell) for cell in typed):
        return data
    lines = [format_line(rows.get(line, ()), sheet.separator) for line in range(1, max(rows) + 1)]
    return "".join(f"{line}\n" for line in lines).encode()


class Cause(BaseModel, frozen=True):
    """A row of `causes.csv`: why something happened, in the team's words. It changes no score."""

    pattern: str
    start: date | None
    end: date | None
    text: str
    kind: str = Field("", exclude_if=lambda kind: not kind)
    """The kind of loss that the cause explains, if its row says, or else the id of an alert."""

    @classmethod
    def of(cls, row: CuratedRow) -> "Cause":
        text, kind = undefuse(row.note) or UNSTATED, str(row.values.get("kind", ""))
        return cls(pattern=row.pattern, start=row.start, end=row.end, text=text, kind=kind)

    @property
    def alert(self) -> str:
        """The id of the alert that this acknowledges, if it is not about an incident."""
        return "" if self.kind in KINDS else self.kind

    @property
    def key(self) -> str:
        return digest(self.model_dump(mode="json"))[:12]

    @property
    def cells(self) -> dict[str, str]:
        cells = self.pattern, self.start, self.end, self.kind, self.text
        return dict(zip(CAUSE_COLUMNS, (str(cell or "") for cell in cells), strict=True))

    def touches(self, first_week: str, last_week: str) -> bool:
        """Whether the cause shares a day with these weeks."""
        is_begun = (self.start or date.min) < date.fromisoformat(last_week)
        return is_begun and own_monday(first_week) < (self.end or date.max)

    def fits(self, refdes: str, first_week: str, last_week: str) -> bool:
        return fnmatchcase(refdes, self.pattern) and self.touches(first_week, last_week)


def choose_causes(causes: Iterable[Cause], weeks: Sequence[str]) -> list[Cause]:
    """The causes that are part of a revision with these weeks."""
    chosen = {cause for cause in causes if weeks and cause.touches(weeks[0], weeks[-1])}
    return sorted(chosen, key=lambda row: (row.start or date.min, row.pattern, row.text, row.key))


def read_rules(
    name: str, data: bytes, source: str, is_sealed: bool
) -> tuple[list[CuratedRow], Sheet]:
    """The rows that are sound, and the sheet, which holds the complaints about the others."""
    rules: list[CuratedRow] = []
    *others, words = ALL_HEADERS[name].split(",")
    optional = [column for column in [*others, words] if column not in _REQUIRED[name]]
    aliases = {"effective_date": "start_date", "note": words, "notes": words}
    sheet = parse_sheet(data, source, _REQUIRED[name], optional, aliases)
    if name == CAUSES_FILE:
        sheet.rows = list(map(_supply_kind, sheet.rows))
    globs = [row for row in sheet.rows if values.is_glob(row["refDes"])]
    if len(globs) > MAX_GLOB_ROWS and not is_sealed:
        limit = f"the limit of {MAX_GLOB_ROWS:,} rows with a glob"
        sheet.complain(globs[MAX_GLOB_ROWS].line, f"this is past {limit}. Use wider globs.")
        return rules, sheet
    dates = DateReader(row[key] for row in sheet.rows for key in ("start_date", "end_date"))
    for pattern, row in sheet.name_rows(values.parse_pattern, unique=False):
        problems = len(sheet.problems)
        start, end = sheet.parse(row, "start_date", dates), sheet.parse(row, "end_date", dates)
        if start and end and end <= start:
            sheet.complain(row.line, f"end_date {end} must be after start_date {start}.")
        filled = _VALUE_READERS[name](sheet, row)
        if len(sheet.problems) == problems:
            for message in _find_likely_typos(row, sheet.separator, dates, name == OVERRIDES):
                sheet.doubt(row.line, message)
            note = drop_reminder(typed := " ".join(row[words].split()))
            reminder = typed.removeprefix(note)
            rules.append(CuratedRow(name, row.line, pattern, start, end, filled, note, reminder))
    return rules, sheet


def _is_kind(text: str) -> bool:
    return text in KINDS or bool(_ALERT_ID.fullmatch(text))


def _supply_kind(row: Row) -> Row:
    """A row may be typed in the layout that the file had before `acknowledge` added `kind`."""
    if row["cause"] or _is_kind(row["kind"].lower()):
        return row
    return Row(row.line, {**row.cells, "kind": "", "cause": row["kind"]})


def _read_size(sheet: Sheet, row: Row, column: str) -> int | None:
    return sheet.parse(row, column, lambda text: values.parse_size(text, sheet.separator))


def _read_correction(sheet: Sheet, row: Row) -> Values:
    size = _read_size(sheet, row, "original_p95_weekly")
    if not row["original_p95_weekly"] and not row["start_date"]:
        sheet.complain(row.line, "original_p95_weekly is empty. Give a size, such as 500 MiB.")
    return {} if size is None else {"size": size}


def _read_status(sheet: Sheet, row: Row) -> Values:
    status, size = row["status"].lower(), _read_size(sheet, row, "reduced_weekly")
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
        return EXCLUDE if text.lower() == EXCLUDE else values.parse_percent(text)
    except ValueError:
        raise ValueError("is not a score. Write 0 to 100, or exclude, or nothing.") from None


def _read_cause(sheet: Sheet, row: Row) -> Values:
    if not row["cause"]:
        sheet.complain(row.line, "cause is empty. Say why it happened, or delete the row.")
    if (kind := row["kind"].lower()) and not _is_kind(kind):
        choices = ", ".join([*KINDS, "an alert's id"])
        sheet.complain(row.line, f"unknown kind '{row['kind'][:80]}'. Write {choices}, or nothing.")
    return {"kind": kind} if kind else {}


_VALUE_READERS = {
    CORRECTIONS: _read_correction,
    STATUS: _read_status,
    OVERRIDES: _read_override,
    CAUSES_FILE: _read_cause,
}


def _find_likely_typos(row: Row, separator: str, dates: DateReader, scores: bool) -> Iterator[str]:
    """Typos that leave a well-formed row, and would move a headline with nobody the wiser."""
    for column in (f"pct_{metric}" for metric in METRICS):
        if values.is_fraction(row[column]):
            meant = f"{(100 * values.parse_number(row[column])).normalize():f}"
            yield (
                f"{column} '{row[column]}' may be a spreadsheet's way to save {meant}%. Write "
                f"{meant}{'%' if values.is_fraction(meant) else ''}, or {row[column]}% if you mean "
                "so little."
            )
    # An unquoted note may hold separators, so it swallows whatever has slid into it.
    note, opening = row["note"], row.note_opening
    has_slid = opening is not None and (not opening or _AMOUNT.fullmatch(opening))
    if has_slid or note.startswith(separator) or (scores and _SCORE.fullmatch(note)):
        yield (
            f"the note begins {note[:20]!r}, so the row seems to have a {separator!r} too many. "
            "Delete the extra one, or reword the note."
        )
    cells = note.split(separator)
    for after, cell in enumerate(cells[:-1], 1):
        if _NAME_AT_END.search(cell[-40:].strip(' "')) and _are_values(cells[after : after + 2]):
            yield (
                f"the note holds what seems to be another row, at {cell[-27:].strip()!r}. Start a "
                "new line there, and close any quote mark that is open."
            )
            break
    for column in ("start_date", "end_date"):
        if doubt := dates.doubt_year(row[column]):
            yield f"{column} {row[column]!r} {doubt}"


def _are_values(cells: list[str]) -> bool:
    """In a sentence that names an instrument, a space and words follow the comma."""
    fits = [_is_value(cell.strip(' "')[:40]) for cell in cells]
    return all(fits) and len(fits) > 1 if cells[0].startswith(" ") else fits[0]


def _is_value(text: str) -> bool:
    with suppress(ValueError):
        return bool(DateReader(["13/1/2001"])(text))  # Whether day or month is first is no matter.
    return text.lower() in ("", "failed", "reduced") or bool(_AMOUNT.fullmatch(text))
