"""Read the rows of the files that people curate."""

import re
from collections.abc import Iterator
from contextlib import suppress

from kpibook.config import values
from kpibook.config.causes import CAUSE_COLUMNS, CAUSES_FILE
from kpibook.config.reminders import drop_reminder
from kpibook.config.sheet import Row, Sheet, parse_sheet
from kpibook.config.terms import EXCLUDE, CuratedRow, Values
from kpibook.config.values import DateReader
from kpibook.model.metrics import KINDS, LATER_METRICS, METRICS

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


def _supply_kind(row: Row) -> Row:
    """A row may be typed in the layout that the file had before `acknowledge` added `kind`."""
    if row["cause"] or row["kind"].lower() in KINDS:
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
    if (kind := row["kind"].lower()) not in ("", *KINDS):
        choices = " or ".join(KINDS)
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
