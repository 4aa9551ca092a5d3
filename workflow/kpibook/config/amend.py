"""Add rows to a curated file, and leave the rest of it as somebody typed it."""

import io
import re
from collections.abc import Mapping, Sequence

from kpibook.config import rows
from kpibook.config.rows import CAUSES_FILE, CAUSES_HEADER, Cause, CuratedRow, read_rules
from kpibook.config.sheet import FREE_TEXT, Sheet, format_line, sniff
from kpibook.errors import UserError
from kpibook.model.metrics import KINDS
from kpibook.model.tables import defuse, undefuse

Cells = Mapping[str, str]


def amend(
    name: str, data: bytes, source: str, added: Sequence[Cells], replace: bool = False
) -> bytes:
    """The file's bytes with these rows, in its own encoding, separator and line ends.

    With `replace`, a row takes the place of one with the same refDes and start, and keeps its
    reminder. A cause leaves alone one that is for the other kind of loss.
    """
    rules, sheet = read_rules(name, data, source, is_sealed=False)
    sheet.require_sound()
    decoded, header = sniff(data), rows.ALL_HEADERS[name].split(",")
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    byte_order_mark = data[: len(data) - len(text.encode(encoding))]
    lines = io.StringIO(text, newline="").readlines()
    ending = next((ending for ending in ("\r\n", "\r") if lines[0].endswith(ending)), "\n")
    wanted = [column for column in header if any(row.get(column) for row in added)]
    columns, kept = _add_columns(lines, sheet, wanted), list(map(_describe, rules))
    for row in added:
        old = next((rule for rule in rules if replace and is_replaced(rule, row)), None)
        cells = {**row, header[-1]: _keep_reminder(row.get(header[-1], ""), old)}
        line = format_line((defuse(cells.get(column, "")) for column in columns), sheet.separator)
        if old:
            lines[old.line - 1] = line + ending
            kept.remove(_describe(old))
        else:
            lines[-1] += "" if lines[-1].endswith(("\r", "\n")) else ending
            lines.append(line + ending)
    try:
        amended = byte_order_mark + "".join(lines).encode(encoding)
    except UnicodeEncodeError:
        message = f"{source} is in {encoding}, which lacks a letter. Save it as UTF-8."
        raise UserError(message) from None
    after, sheet = read_rules(name, amended, source, is_sealed=False)
    sheet.require_sound()
    if len(after) != len(kept) + len(added) or not set(kept) <= set(map(_describe, after)):
        raise UserError(f"{source} is laid out in a way that cannot be amended. Edit it by hand.")
    return amended


def is_replaced(old: CuratedRow, row: Cells) -> bool:
    is_alike = (old.pattern, str(old.start or "")) == (row["refDes"], row.get("start_date", ""))
    kind = row.get("kind")
    # A row of no kind is about a loss, so the row of an alert that has no incident leaves it alone.
    return is_alike and old.values.get("kind") in (kind, None if kind in KINDS else kind)


def _keep_reminder(words: str, old: CuratedRow | None) -> str:
    if old is None or words != rows.drop_reminder(words):
        return words
    return f"{words} {undefuse(old.reminder).strip()}".strip()


def _describe(rule: CuratedRow) -> tuple[object, ...]:
    return rule.pattern, rule.start, rule.end, rule.said, rule.note, rule.reminder


def _add_columns(lines: list[str], sheet: Sheet, wanted: Sequence[str]) -> list[str]:
    """A note stays last, since it may hold separators. Otherwise only the header changes."""
    columns, separator = sheet.columns, sheet.separator
    if not (missing := [column for column in wanted if column not in columns]):
        return columns
    has_note = columns[-1] in FREE_TEXT
    place = len(columns) - 1 if has_note else len(columns)
    cell = rf'(?:"[^"]*"|[^"{re.escape(separator)}\r\n])*'
    opening = re.compile(rf"{cell}(?:{re.escape(separator)}{cell}){{{place - 1}}}")
    added = {row.line: [""] * len(missing) for row in sheet.rows if has_note}
    for number, cells in (added | {sheet.header_line: missing}).items():
        if before := opening.match(line := lines[number - 1]):
            lines[number - 1] = separator.join([before[0], *cells]) + line[before.end() :]
    return [*columns[:place], *missing, *columns[place:]]


def add_causes(
    data: bytes | None, source: str, causes: Sequence[Cause], replace: bool = False
) -> bytes:
    """`causes.csv` with these causes. `data` is None if there is no such file yet."""
    added = [cause.cells for cause in causes]
    return amend(CAUSES_FILE, data or f"{CAUSES_HEADER}\n".encode(), source, added, replace)
