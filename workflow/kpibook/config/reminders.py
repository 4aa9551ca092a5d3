"""What the team writes for itself in `config/`, and must never leave that folder.

That is each comment line, and each reminder, which is the part of a note or a cause from ` -- ` on.
"""

import re

from kpibook.config.sheet import Sheet, decode, format_line

REMINDER = r"(?s)(?:^'?|\s)--(?:\s.*)?$"
"""A cell is trimmed, so one that is all reminder has lost the space before its dashes."""
UNSTATED = "Not stated"
"""What stands for a cause that is all reminder."""


def drop_reminder(text: str) -> str:
    return re.sub(REMINDER, "", text)


def extract_comments(data: bytes) -> bytes:
    """A file's comment lines, for the end of the file that kpibook writes in its place."""
    lines = (it for it in decode(data).splitlines() if re.match(r'[\s"]*#', it))
    return "".join(f"{it}\r\n" for it in lines).encode()


def make_public_copy(data: bytes, sheet: Sheet) -> bytes:
    """A curated file without comments and reminders. Each row stays on its line.

    A file that has none keeps its bytes.
    """
    rows = {sheet.header_line: sheet.columns}
    for row in sheet.rows:
        cells = {name: " ".join(drop_reminder(row[name]).split()) for name in sheet.columns}
        cells["cause"] = cells.get("cause") or UNSTATED
        rows[row.line] = [cells[name] for name in sheet.columns]
    lines = re.split(r"\r\n|\r|\n", decode(data))
    others = (text for number, text in enumerate(lines, 1) if number not in rows)
    typed = (cell for row in sheet.rows for cell in row.cells.values())
    if not any(re.search("#|--", it) for it in others) and all(
        it == drop_reminder(it) for it in typed
    ):
        return data
    spelt = (format_line(rows.get(it, ()), sheet.separator) for it in range(1, max(rows) + 1))
    return "".join(f"{it}\n" for it in spelt).encode()
