"""Take over the earlier tool's `config/`, so that each row covers the weeks that it did there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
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
from kpibook.record.report import Report
from kpibook.weeks import WEEK

ORIGINALS = CONFIG / "originals"
"""Each file of the earlier tool's, as it was when an import last finished taking it over."""
REPLACED = CONFIG / "replaced"


@dataclass
class Rewritten:
    """One of its files, as it was and as kpibook is to read it."""

    name: str
    original: bytes
    data: bytes
    changes: list[str]


def rewrite(name: str, original: bytes) -> Rewritten:
    """That tool held a date to a week's label, and kpibook holds it to the Monday a week before."""
    if name not in HEADERS:
        return Rewritten(name, original, original, [])
    rules, sheet = read_rules(name, original, name, is_sealed=False)
    lines: list[Sequence[object]] = [columns := HEADERS[name].split(",")]
    moves: dict[str, list[str]] = {}
    rows = {row.line: row for row in sheet.rows}
    for rule in rules:
        days: dict[str, date | None] = {"start_date": rule.start, "end_date": rule.end}
        moved = {column: day - WEEK for column, day in days.items() if day}
        lines.append([moved.get(column, rows[rule.line][column]) for column in columns])
        if moved:
            words = (f"{column} {days[column]} is now {day}" for column, day in moved.items())
            moves.setdefault(" and ".join(words), []).append(short_code(rule.pattern))
    changes = [f"{words}: {name_some(names, 40)}" for words, names in moves.items()]
    if added := [it for it in columns if it not in sheet.columns]:
        changes.append(f"added {count(len(added), 'column')}: {', '.join(added)}")
    text = "".join(f"{format_line(it, sheet.separator)}\n" for it in lines)
    return Rewritten(name, original, text.encode() if changes else original, changes)


class OldConfig:
    """Only `take` writes outside the scratch folder."""

    def __init__(self, old: Curated, history: History, scratch: Path) -> None:
        self.files = [rewrite(name, old.data[name]) for name in CURATED_FILES]
        write_all(scratch, {it.name: it.data for it in self.files})
        self.rewritten = Curated.read(scratch).check()
        self._sealed = [
            history.resolve(f"{name}/{it.revision}")
            for name, it in history.manifest.every_revision()
            if it.origin == "imported"
        ]
        self._edited = {it.name for it in self.files if self._is_edited_here(it)}
        taken = {it.name: scratch / it.name for it in self.files if it.name not in self._edited}
        self.in_force = Curated.read(CONFIG, taken).check()
        """`config/` as it will stand."""

    def _is_edited_here(self, file: Rewritten) -> bool:
        """Whether an earlier import took this version, and somebody has worked on it since."""
        name, target = file.name, CONFIG / file.name
        if not target.exists() or (here := target.read_bytes()) in (file.original, file.data):
            return False
        if (ORIGINALS / name).exists():
            originals = [(ORIGINALS / name).read_bytes()]
        elif _is_starting_file(name, here):
            return False
        else:
            originals = [
                it.read_bytes() for it in older_formats.list_older_originals(ORIGINALS, name)
            ]
        if not originals:
            return any(_was_sealed_with(file, sealed) for sealed in self._sealed)
        if any(rewrite(name, it).data == here for it in originals):
            return False
        return _read_meaning(name, file.original) in (_read_meaning(name, it) for it in originals)

    def take(self) -> Iterator[str]:
        """The original is written last, since it tells the next import that the file was taken."""
        for file in self.files:
            target, original = CONFIG / file.name, ORIGINALS / file.name
            if file.name in self._edited:
                yield f"{target}: left alone, since it has been edited here."
                yield "  To take the earlier tool's in its place, move it away and import again."
                if file.changes and not (
                    original.exists() or older_formats.list_older_originals(ORIGINALS, file.name)
                ):
                    yield "  If it still has the earlier tool's dates, move them 7 days earlier."
                continue
            lines = []
            if (old := target.read_bytes() if target.exists() else None) != file.data:
                lines.append(f"{target}: taken over. The original is {original}.")
                if old is not None and old != file.original:
                    write_atomic(copy := REPLACED / f"{target.stem}.{sha256(old)[:8]}.csv", old)
                    lines.append(f"  The file that was here is {copy}.")
                    if lost := self._list_lost(file, copy):
                        lines.append(f"  These of its rows no longer apply: {name_some(lost, 12)}.")
                write_in_place(target, file.data)
                lines += [f"  {line}" for line in file.changes]
            write_atomic(original, file.original)
            yield from lines

    def _list_lost(self, file: Rewritten, replaced: Path) -> list[str]:
        """The rows that the new file lacks, but for the globs that every new folder starts with."""
        if file.name not in HEADERS:
            return []
        rules, _ = read_rules(file.name, replaced.read_bytes(), file.name, is_sealed=True)
        kept = {(it.pattern, it.start, it.end, it.said) for it in self.in_force.rules}
        lost = (it for it in rules if (it.pattern, it.start, it.end, it.said) not in kept)
        return [f"line {it.line} ({it.pattern})" for it in lost if it.pattern not in SHIPPED_GLOBS]


def _is_starting_file(name: str, data: bytes) -> bool:
    """Whether a file has no rows but those that `kpibook init` writes."""
    if name not in HEADERS:
        return False
    rules, sheet = read_rules(name, data, name, is_sealed=True)
    return not sheet.problems and all(
        it.pattern in SHIPPED_GLOBS and not (it.start or it.end) for it in rules
    )


def _was_sealed_with(file: Rewritten, sealed: Report) -> bool:
    """Whether an imported report holds this version. In format 1 its dates were not moved."""
    version = file.original if sealed.document.schema_version == 1 else file.data
    kept = (sealed.folder / CONFIG / file.name).read_bytes()
    return _read_meaning(file.name, kept) == _read_meaning(file.name, version)


def _read_meaning(name: str, data: bytes) -> object:
    """What a file says, however it was saved."""
    if name not in HEADERS:
        return decode(data).replace("\r", "")
    rules, _ = read_rules(name, data, name, is_sealed=True)
    return tuple((it.pattern, it.start, it.end, it.said, it.note) for it in rules)
