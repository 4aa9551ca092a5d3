"""Take over the earlier tool's `config/`, so that each row covers the weeks that it did there."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from kpibook import older_formats
from kpibook.config.curated import CURATED_FILES, SHIPPED_GLOBS, Curated
from kpibook.config.rows import HEADERS, read_rules
from kpibook.config.sheet import decode, format_line
from kpibook.errors import count, name_some
from kpibook.files import sha256, write_all, write_atomic, write_in_place
from kpibook.model.instruments import short_code
from kpibook.model.workspace import CONFIG
from kpibook.record.history import History
from kpibook.weeks import WEEK

ORIGINALS = CONFIG / "originals"
"""Each file of the earlier tool's, as it was when an import last finished taking it over."""
REPLACED = CONFIG / "replaced"


def rewrite(name: str, original: bytes) -> tuple[bytes, list[str]]:
    """One of the earlier tool's files as kpibook is to read it, and what was changed.

    That tool held a date to a week's label, and kpibook holds it to the Monday a week before.
    """
    if name not in HEADERS:
        return original, []
    rules, sheet = read_rules(name, original, name, is_sealed=False)
    lines: list[Sequence[object]] = [columns := HEADERS[name].split(",")]
    moves: dict[str, list[str]] = {}
    rows = {row.line: row for row in sheet.rows}
    for rule in rules:
        days = {"start_date": rule.start, "end_date": rule.end}
        moved = {column: day - WEEK for column, day in days.items() if day}
        lines.append([moved.get(column, rows[rule.line][column]) for column in columns])
        if moved:
            words = (f"{column} {days[column]} is now {day}" for column, day in moved.items())
            moves.setdefault(" and ".join(words), []).append(short_code(rule.pattern))
    changes = [f"{words}: {name_some(names, 40)}" for words, names in moves.items()]
    if added := [column for column in columns if column not in sheet.columns]:
        changes.append(f"added {count(len(added), 'column')}: {', '.join(added)}")
    text = "".join(f"{format_line(line, sheet.separator)}\n" for line in lines)
    return text.encode() if changes else original, changes


class OldConfig:
    """The earlier tool's curated files. Only `take` writes outside the scratch folder."""

    def __init__(self, old: Curated, history: History, scratch: Path) -> None:
        self._originals = {name: old.data[name] for name in CURATED_FILES}
        write_all(scratch, {name: rewrite(name, old.data[name])[0] for name in CURATED_FILES})
        self.rewritten = Curated.read(scratch).check()
        names = (name for name in CURATED_FILES if not _is_edited(name, old.data[name], history))
        self._taken = {name: scratch / name for name in names}
        self.in_force = Curated.read(CONFIG, self._taken).check()
        """`config/` as it will stand."""

    def take(self) -> Iterator[str]:
        """The original is written last, since it tells the next import that the file was taken."""
        for name, original in self._originals.items():
            target, (data, changes), lines = CONFIG / name, rewrite(name, original), []
            if name not in self._taken:
                yield f"{target}: left alone, since it has been edited here."
                yield "  To take the earlier tool's in its place, move it away and import again."
                continue
            if (here := target.read_bytes() if target.exists() else None) != data:
                lines.append(f"{target}: taken over. The original is {ORIGINALS / name}.")
                if here is not None and here != original:
                    write_atomic(copy := REPLACED / f"{target.stem}.{sha256(here)[:8]}.csv", here)
                    lines.append(f"  The file that was here is {copy}.")
                    if lost := self._list_lost(name, here):
                        lines.append(f"  These of its rows no longer apply: {name_some(lost, 12)}.")
                write_in_place(target, data)
                lines += [f"  {change}" for change in changes]
            write_atomic(ORIGINALS / name, original)
            yield from lines

    def _list_lost(self, name: str, replaced: bytes) -> list[str]:
        """The rows that the new file lacks, but for the globs that every new folder starts with."""
        rules = read_rules(name, replaced, name, is_sealed=True)[0] if name in HEADERS else []
        kept = {(rule.pattern, rule.start, rule.end, rule.said) for rule in self.in_force.rules}
        lost = (
            rule for rule in rules if (rule.pattern, rule.start, rule.end, rule.said) not in kept
        )
        return [
            f"line {rule.line} ({rule.pattern})"
            for rule in lost
            if rule.pattern not in SHIPPED_GLOBS
        ]


def _is_edited(name: str, original: bytes, history: History) -> bool:
    """Whether an earlier import took this version of a file, and somebody has edited it since."""
    target, (rewritten, _) = CONFIG / name, rewrite(name, original)
    if not target.exists() or (here := target.read_bytes()) in (original, rewritten):
        return False
    if not (ORIGINALS / name).exists() and _is_starting_file(name, here):
        return False
    if taken := older_formats.read_originals(ORIGINALS, name):
        meanings = [_read_meaning(name, data) for data in taken]
        is_untouched = any(rewrite(name, data)[0] == here for data in taken)
        return not is_untouched and _read_meaning(name, original) in meanings
    for (
        day,
        listed,
    ) in history.manifest.every_revision():  # No original is kept, but a packet tells.
        if listed.origin == "imported":
            sealed = history.resolve(f"{day}/{listed.revision}")
            version = older_formats.choose_imported(
                sealed.document.schema_version, original, rewritten
            )
            if _read_meaning(name, sealed.read(f"{CONFIG}/{name}")) == _read_meaning(name, version):
                return True
    return False


def _is_starting_file(name: str, data: bytes) -> bool:
    """Whether a file has no rows but those that `kpibook init` writes."""
    if name not in HEADERS:
        return False
    rules, sheet = read_rules(name, data, name, is_sealed=True)
    shipped = (rule.pattern in SHIPPED_GLOBS and not (rule.start or rule.end) for rule in rules)
    return not sheet.problems and all(shipped)


def _read_meaning(name: str, data: bytes) -> object:
    """What a file says, however it was saved."""
    if name not in HEADERS:
        return decode(data).replace("\r", "")
    rules, _ = read_rules(name, data, name, is_sealed=True)
    return [(rule.pattern, rule.start, rule.end, rule.said, rule.note) for rule in rules]
