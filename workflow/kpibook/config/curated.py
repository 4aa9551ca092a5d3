"""The files of `config/` together, and which row governs an instrument in a week."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from kpibook.config.causes import CAUSES_FILE, CAUSES_HEADER, Cause
from kpibook.config.reminders import make_public_copy
from kpibook.config.rows import CORRECTIONS, HEADERS, OVERRIDES, STATUS, named_rows, read_rules
from kpibook.config.sheet import Row, Sheet, format_line, parse_sheet, read_bytes, suggest
from kpibook.config.terms import CuratedRow, Terms
from kpibook.config.values import is_glob, parse_count, parse_refdes
from kpibook.errors import raise_all
from kpibook.files import digest

BASELINE_FILE = "original_expected.csv"
CURATED_FILES = (BASELINE_FILE, CORRECTIONS, STATUS, OVERRIDES)
KEPT_FILES = (*CURATED_FILES, CAUSES_FILE)
"""Those that a report keeps a copy of."""
BASELINE_DETAIL = ["first_day", "last_day", "weeks_with_data", "original_p95_weekly_human"]
SHIPPED_GLOBS = ("*-OBS*", "*-HYDLF*", "*-HYDBBA*")
"""The overrides that a new folder starts with. A catalog need not have such instruments."""
_MOST_SUGGESTIONS = 40


@dataclass
class Curated:
    """The CSV files of `config/`. `problems` holds every slip that was found in them."""

    sources: dict[str, str] = field(default_factory=dict)
    data: dict[str, bytes] = field(default_factory=dict)
    """Each file as it was typed. Only `copies` may leave `config/`."""
    sheets: dict[str, Sheet] = field(default_factory=dict)
    baseline: dict[str, int | None] = field(default_factory=dict)
    baseline_rows: dict[str, Row] = field(default_factory=dict)
    rules: list[CuratedRow] = field(default_factory=list)
    cause_rows: list[CuratedRow] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    is_sealed: bool = False
    """A packet's files are taken as they were, with any slips that leave them readable."""
    _matching: dict[str, list[CuratedRow]] = field(default_factory=dict)
    _blamed: set[CuratedRow] = field(default_factory=set)
    _terms: dict[tuple[str, str], Terms] = field(default_factory=dict)

    @classmethod
    def read(
        cls, folder: Path, instead: Mapping[str, Path] | None = None, *, sealed: bool = False
    ) -> "Curated":
        """Read the files in a folder, or their stand-ins. The baseline and causes may be absent."""
        curated = cls(is_sealed=sealed)
        for name in KEPT_FILES:
            path = (instead or {}).get(name, folder / name)
            curated.sources[name] = str(path)
            if path.is_file():
                curated.data[name] = read_bytes(path)
                read = curated._read_baseline if name == BASELINE_FILE else curated._read_rules
                sheet = curated.sheets[name] = read(name)
                curated.problems += [*sheet.problems, *([] if sealed else sheet.doubts)]
            elif name in HEADERS:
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
        for rule in [*self.rules, *self.cause_rows]:
            if self._is_stranger(rule, known) and any(map(rule.covers, weeks)):
                self._complain(rule, self._describe_stranger(rule.pattern, known))
        for refdes in instruments:
            if len(self.rules_for(refdes)) > 1:
                for week in weeks:
                    self.terms(refdes, week)

    def _is_stranger(self, rule: CuratedRow, known: Collection[str]) -> bool:
        if not is_glob(rule.pattern):
            return rule.pattern not in known
        is_excused = (self.is_sealed and not rule.is_trial) or rule.pattern in SHIPPED_GLOBS
        return not is_excused and not any(fnmatchcase(it, rule.pattern) for it in known)

    def _describe_stranger(self, pattern: str, known: Collection[str]) -> str:
        mend = " Correct it, or give the row an end_date."
        if is_glob(pattern):
            wider = f"*{pattern.strip('*')}*"
            fits = any(fnmatchcase(it, wider) for it in known)
            return f"{pattern} matches no instrument.{f' Did you mean {wider}?' if fits else mend}"
        hint = suggest(pattern, known) if len(self.problems) < _MOST_SUGGESTIONS else ""
        return f"{pattern} is in neither the catalog nor the baseline.{hint or mend}"

    def terms(self, refdes: str, week: str) -> Terms:
        if (refdes, week) not in self._terms:
            self._terms[refdes, week] = self._find_terms(refdes, week)
        return self._terms[refdes, week]

    def _find_terms(self, refdes: str, week: str) -> Terms:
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

    def format_row(self, file: str, cells: Mapping[str, str]) -> tuple[str, list[str]]:
        """A row in the file's own layout, and any columns that must first go in before `note`."""
        sheet = self.sheets.get(file) or Sheet(file, columns=HEADERS[file].split(","))
        columns, separator = sheet.columns, sheet.separator
        missing = [name for name in cells if name not in columns]
        place = columns.index("note") if "note" in columns else len(columns)
        columns = [*columns[:place], *missing, *columns[place:]]
        return format_line([cells.get(name, "") for name in columns], separator), missing

    def with_row(self, file: str, row: str) -> "Curated":
        """A copy with one more row, which takes the place of any that it would tie with."""
        trial = Curated(
            self.sources | {file: "what-if"}, {file: f"{HEADERS[file]}\n{row}".encode()}
        )
        sheet = trial._read_rules(file)
        raise_all([*sheet.problems, *sheet.doubts])
        added = [replace(rule, line=0) for rule in trial.rules]
        taken = {(rule.file, rule.pattern, rule.start) for rule in added}
        kept = [rule for rule in self.rules if (rule.file, rule.pattern, rule.start) not in taken]
        return self.with_rules(kept + added, self.cause_rows)

    def with_rules(self, rules: list[CuratedRow], causes: list[CuratedRow]) -> "Curated":
        """A copy with other rows."""
        fresh: dict[str, Any] = {"problems": [], "_matching": {}, "_blamed": set(), "_terms": {}}
        return replace(self, rules=rules, cause_rows=causes, **fresh)

    @property
    def public(self) -> dict[str, bytes]:
        """Each file without its comments and reminders."""
        return {name: make_public_copy(self.data[name], it) for name, it in self.sheets.items()}

    @property
    def copies(self) -> dict[str, bytes]:
        """The files as a report keeps them."""
        files = {CAUSES_FILE: f"{CAUSES_HEADER}\n".encode()} | self.public
        return {f"config/{name}": data for name, data in files.items()}

    @property
    def causes(self) -> list[Cause]:
        return list(map(Cause.of, self.cause_rows))

    @property
    def digest(self) -> str:
        """A hash of all that can change a score, and its lines. How it is saved plays no part."""
        return digest([self.baseline, list(map(_describe, self.rules))])

    def agrees_with(self, other: "Curated", weeks: Sequence[str]) -> bool:
        """Whether both give the same cells in these weeks, whatever they say of others."""
        own, theirs = (
            [_describe(rule) for rule in it.rules if any(map(rule.covers, weeks))]
            for it in (self, other)
        )
        return own == theirs and self.baseline == other.baseline

    @cached_property
    def _by_pattern(self) -> dict[str, list[CuratedRow]]:
        found: dict[str, list[CuratedRow]] = {}
        for rule in self.rules:
            found.setdefault(rule.pattern, []).append(rule)
        return found

    @cached_property
    def _globs(self) -> list[str]:
        return list(filter(is_glob, self._by_pattern))

    def rules_for(self, refdes: str) -> list[CuratedRow]:
        if refdes not in self._matching:
            patterns = [refdes, *(it for it in self._globs if fnmatchcase(refdes, it))]
            rules = [rule for it in patterns for rule in self._by_pattern.get(it, ())]
            self._matching[refdes] = sorted(
                rules, key=lambda it: (CURATED_FILES.index(it.file), it.line)
            )
        return self._matching[refdes]

    def _winners(self, rules: list[CuratedRow]) -> list[CuratedRow]:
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

    def _complain(self, rule: CuratedRow, message: str) -> None:
        if rule not in self._blamed:
            self._blamed.add(rule)
            place = "what-if" if rule.is_trial else f"{self.sources[rule.file]}:{rule.line}"
            self.problems.append(f"{place}: {message}")

    def _read_baseline(self, name: str) -> Sheet:
        column = "original_p95_weekly_bytes"
        sheet = parse_sheet(
            self.data[name], self.sources[name], ["refDes", column], BASELINE_DETAIL
        )
        for row, refdes in named_rows(sheet, parse_refdes):
            if refdes in self.baseline:
                first = self.baseline_rows[refdes].line
                sheet.complain(row.line, f"{refdes} is on line {first} too. Delete one row.")
            self.baseline[refdes] = sheet.parse(row, column, parse_count)
            self.baseline_rows[refdes] = row
        if not (sheet.rows or sheet.problems):
            sheet.doubt(1, "the baseline has no rows. Restore it, or delete it to have it crawled.")
        return sheet

    def _read_rules(self, name: str) -> Sheet:
        rules, sheet = read_rules(name, self.data[name], self.sources[name], self.is_sealed)
        (self.cause_rows if name == CAUSES_FILE else self.rules).extend(rules)
        return sheet


def _describe(rule: CuratedRow) -> tuple[object, ...]:
    return rule.pattern, rule.values, rule.text


def read_causes(config: Path) -> list[Cause]:
    """The sound rows of `causes.csv` in a folder. A run names any that are not."""
    if not (path := config / CAUSES_FILE).is_file():
        return []
    rows, _ = read_rules(path.name, read_bytes(path), str(path), is_sealed=False)
    return list(map(Cause.of, rows))
