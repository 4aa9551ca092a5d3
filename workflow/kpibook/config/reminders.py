"""What the team writes for itself in `config/`, and must never leave that folder.

That is each comment line, and each reminder, which is the part of a note or a cause from ` -- ` on.
"""

import re

from kpibook.config.sheet import Sheet, decode, format_line

UNSTATED = "Not stated"
"""What stands for a cause that is all reminder."""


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
