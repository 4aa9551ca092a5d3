"""Read the rows of the files that people curate."""

from collections.abc import Callable, Iterable
from functools import partial

from humanfriendly import format_size

from kpibook.config.causes import CAUSE_COLUMNS, CAUSES_FILE
from kpibook.config.likely_typos import find_note_slips, find_score_slips
from kpibook.config.reminders import drop_reminder
from kpibook.config.sheet import Row, Sheet, parse_sheet
from kpibook.config.terms import EXCLUDE, CuratedRow, Values
from kpibook.config.values import DateReader, is_glob, parse_pattern, parse_percent, parse_size
from kpibook.model.metrics import KINDS, LATER_METRICS, METRICS

CORRECTIONS = "baseline_overrides.csv"
STATUS = "instrument_status.csv"
OVERRIDES = "instrument_overrides.csv"
HEADERS = {
    CORRECTIONS: "refDes,start_date,end_date,original_p95_weekly,note",
    STATUS: "refDes,status,start_date,end_date,reduced_weekly,note",
    OVERRIDES: "refDes,start_date,end_date,pct_technical,pct_retention,pct_science,note",
}
"""Of the three that change scores."""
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
    globs = [row for row in sheet.rows if is_glob(row["refDes"])]
    if len(globs) > MAX_GLOB_ROWS and not is_sealed:
        limit = f"the limit of {MAX_GLOB_ROWS:,} rows with a glob"
        sheet.complain(globs[MAX_GLOB_ROWS].line, f"this is past {limit}. Use wider globs.")
        return rules, sheet
    dates = DateReader(row[key] for row in sheet.rows for key in ("start_date", "end_date"))
    for row, pattern in named_rows(sheet, parse_pattern):
        problems = len(sheet.problems)
        start, end = sheet.parse(row, "start_date", dates), sheet.parse(row, "end_date", dates)
        if start and end and end <= start:
            sheet.complain(row.line, f"end_date {end} must be after start_date {start}.")
        values = _VALUE_READERS[name](sheet, row)
        if len(sheet.problems) == problems:
            _doubt_row(sheet, row, dates, name == OVERRIDES)
            note = drop_reminder(typed := " ".join(row[words].split()))
            said, reminder = _format(values), typed.removeprefix(note)
            rules.append(
                CuratedRow(name, row.line, pattern, start, end, values, note, said, reminder)
            )
    return rules, sheet


def named_rows(sheet: Sheet, parser: Callable[[str], str]) -> Iterable[tuple[Row, str]]:
    for row in sheet.rows:
        if not row["refDes"]:
            sheet.complain(row.line, "refDes is empty. Fill it in, or delete the row.")
        elif name := sheet.parse(row, "refDes", parser):
            yield row, name


def _supply_kind(row: Row) -> Row:
    """A row may be typed in the layout that the file had before `acknowledge` added `kind`."""
    if row["cause"] or row["kind"].lower() in KINDS:
        return row
    return Row(row.line, {**row.cells, "kind": "", "cause": row["kind"]})


def _doubt_row(sheet: Sheet, row: Row, dates: DateReader, has_scores: bool) -> None:
    slips = [
        *find_score_slips(row, [f"pct_{metric}" for metric in METRICS]),
        *find_note_slips(row, sheet.separator, has_scores),
    ]
    for column in ("start_date", "end_date"):
        if doubt := dates.doubt_year(row[column]):
            slips.append(f"{column} {row[column]!r} {doubt}")
    for slip in slips:
        sheet.doubt(row.line, slip)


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


def _read_cause(sheet: Sheet, row: Row) -> Values:
    if not row["cause"]:
        sheet.complain(row.line, "cause is empty. Say why it happened, or delete the row.")
    if (kind := row["kind"].lower()) not in ("", *KINDS):
        choices = " or ".join(KINDS)
        sheet.complain(row.line, f"unknown kind '{row['kind'][:80]}'. Write {choices}, or nothing.")
    return {"kind": kind} if kind else {}


def _format(values: Values) -> str:
    if "kind" in values:
        return str(values["kind"])
    if values.get("status") == "failed":
        return "failed"
    if "size" in values:
        size = format_size(values["size"], binary=True)
        return f"{'reduced to' if 'status' in values else 'capacity'} {size} a week"
    scores = (
        f"{METRICS[metric].code} {value}".removesuffix(".0") for metric, value in values.items()
    )
    return ", ".join(scores) or "compute normally"


_VALUE_READERS = {
    CORRECTIONS: _read_correction,
    STATUS: _read_status,
    OVERRIDES: _read_override,
    CAUSES_FILE: _read_cause,
}
