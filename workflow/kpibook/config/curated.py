"""The files of `config/` together, and which row governs an instrument in a week."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path

from kpibook.config import rows
from kpibook.config.rows import CAUSES_FILE, HEADERS, OVERRIDES, Cause, CuratedRow, read_rules
from kpibook.config.sheet import Row, Sheet, format_line, parse_sheet, read_bytes, suggest
from kpibook.config.values import is_glob, parse_count, parse_refdes
from kpibook.errors import raise_all
from kpibook.files import digest
from kpibook.model.tables import BASELINE

BASELINE_FILE = "original_expected.csv"
CURATED_FILES = (BASELINE_FILE, rows.CORRECTIONS, rows.STATUS, OVERRIDES)
KEPT_FILES = (*CURATED_FILES, CAUSES_FILE)
"""The files that a report keeps a copy of."""
SHIPPED_GLOBS = ("*-OBS*", "*-HYDLF*", "*-HYDBBA*")
"""The overrides that a new folder starts with. A catalog need not have such instruments."""
_MOST_SUGGESTIONS = 40


@dataclass
class Curated:
    """The CSV files of `config/`. `problems` holds every fault that was found in them."""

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
    """A packet's files are taken as they were, with any typos that leave them readable."""
    _matching: dict[str, list[CuratedRow]] = field(default_factory=dict, init=False)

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
                curated._add_file(name, read_bytes(path), str(path))
            elif name in HEADERS:
                advice = f"Its header alone will do: {HEADERS[name]}"
                curated.problems.append(f"{path}: the file is missing. {advice}")
        return curated

    def _add_file(self, name: str, data: bytes, source: str) -> None:
        if name == BASELINE_FILE:
            size = "original_p95_weekly_bytes"
            others = [column for column in BASELINE.columns if column not in ("refDes", size)]
            sheet = parse_sheet(data, source, ["refDes", size], others)
            for refdes, row in sheet.name_rows(parse_refdes, unique=True):
                self.baseline[refdes] = sheet.parse(row, size, parse_count)
                self.baseline_rows[refdes] = row
            if not (sheet.rows or sheet.problems):
                advice = "Restore it, or delete it to have it crawled."
                sheet.doubt(1, f"the baseline has no rows. {advice}")
        else:
            rules, sheet = read_rules(name, data, source, self.is_sealed)
            (self.cause_rows if name == CAUSES_FILE else self.rules).extend(rules)
        self.data[name], self.sheets[name] = data, sheet
        self.problems += [*sheet.problems, *([] if self.is_sealed else sheet.doubts)]

    def check(self, instruments: Collection[str] = (), weeks: Sequence[str] = ()) -> "Curated":
        """Raise every problem at once."""
        self.find_problems(instruments, weeks)
        raise_all(self.problems)
        return self

    def find_problems(self, instruments: Collection[str], weeks: Sequence[str]) -> None:
        """Add the problems that show only against a report's instruments and weeks."""
        known, faults = {*instruments, *self.baseline}, dict[CuratedRow, str]()
        # An alert's row must not stop a run when its instrument has gone for good.
        for rule in [*self.rules, *(row for row in self.cause_rows if not Cause.of(row).alert)]:
            if self._is_unknown(rule, known) and any(map(rule.covers, weeks)):
                choices = known if len(faults) < _MOST_SUGGESTIONS else ()
                faults[rule] = _describe_unknown(rule.pattern, choices)
        for refdes, week in product(instruments, weeks):
            for winner, peers in self._choose_rows(refdes, week):
                tie = f"this row and line {winner.line} start together and disagree."
                for rule in peers:
                    if rule.start == winner.start and rule.values != winner.values:
                        faults.setdefault(rule, f"{tie} Give one a later start_date, or delete it.")
        for rule, message in faults.items():
            place = "what-if" if rule.is_trial else f"{self.sources[rule.file]}:{rule.line}"
            self.problems.append(f"{place}: {message}")

    def _is_unknown(self, rule: CuratedRow, known: Collection[str]) -> bool:
        if not rule.is_glob:
            return rule.pattern not in known
        is_excused = (self.is_sealed and not rule.is_trial) or rule.pattern in SHIPPED_GLOBS
        return not is_excused and not any(map(rule.matches, known))

    def rules_for(self, refdes: str) -> list[CuratedRow]:
        if refdes not in self._matching:
            self._matching[refdes] = [rule for rule in self.rules if rule.matches(refdes)]
        return self._matching[refdes]

    def _choose_rows(self, refdes: str, week: str) -> list[tuple[CuratedRow, list[CuratedRow]]]:
        """Each file's exact row that starts last, then its glob that does, with their peers."""
        groups = defaultdict(list)
        for rule in self.rules_for(refdes):
            if rule.covers(week):
                groups[CURATED_FILES.index(rule.file), rule.is_glob].append(rule)
        ordered = (groups[key] for key in sorted(groups))
        return [(max(peers, key=lambda rule: rule.start or date.min), peers) for peers in ordered]

    def terms(self, refdes: str, week: str) -> rows.Terms:
        rules = [winner for winner, _ in self._choose_rows(refdes, week)]
        return rows.Terms(
            self.baseline.get(refdes, 0),
            next((rule for rule in rules if rule.file == rows.CORRECTIONS and rule.values), None),
            next((rule for rule in rules if rule.file == rows.STATUS), None),
            {name: rule for rule in rules[::-1] if rule.file == OVERRIDES for name in rule.values},
        )

    def format_row(self, file: str, cells: Mapping[str, str]) -> tuple[str, list[str]]:
        """A row in the file's own layout, and any columns that must first go in before `note`."""
        sheet = self.sheets.get(file) or Sheet(file, columns=HEADERS[file].split(","))
        missing = [name for name in cells if name not in sheet.columns]
        place = [*sheet.columns, "note"].index("note")
        columns = [*sheet.columns[:place], *missing, *sheet.columns[place:]]
        return format_line([cells.get(name, "") for name in columns], sheet.separator), missing

    def with_row(self, file: str, row: str) -> "Curated":
        """A copy with one more row, which takes the place of any that it would tie with."""
        added, sheet = read_rules(file, f"{HEADERS[file]}\n{row}".encode(), "what-if", False)
        sheet.require_sound()
        taken = {(rule.file, rule.pattern, rule.start) for rule in added}
        kept = [rule for rule in self.rules if (rule.file, rule.pattern, rule.start) not in taken]
        return self.with_rules([replace(rule, line=0) for rule in added] + kept, self.cause_rows)

    def with_rules(self, rules: list[CuratedRow], causes: list[CuratedRow]) -> "Curated":
        return replace(self, rules=rules, cause_rows=causes, problems=[])

    @property
    def public(self) -> dict[str, bytes]:
        """Each file without its comments and reminders."""
        return {
            name: rows.make_public_copy(data, self.sheets[name]) for name, data in self.data.items()
        }

    @property
    def copies(self) -> dict[str, bytes]:
        """The files as a report keeps them."""
        files = {CAUSES_FILE: f"{rows.CAUSES_HEADER}\n".encode()} | self.public
        return {f"config/{name}": data for name, data in files.items()}

    @property
    def causes(self) -> list[Cause]:
        return list(map(Cause.of, self.cause_rows))

    @property
    def digest(self) -> str:
        """A hash of all that can change a score, and its lines. How it is saved plays no part."""
        return digest(self._describe())

    def agrees_with(self, other: "Curated", weeks: Sequence[str]) -> bool:
        """Whether both give the same cells in these weeks, whatever they say of others."""
        return self._describe(weeks) == other._describe(weeks)

    def _describe(self, weeks: Sequence[str] | None = None) -> list[object]:
        rules = (rule for rule in self.rules if weeks is None or any(map(rule.covers, weeks)))
        return [self.baseline, [(rule.pattern, rule.values, rule.text) for rule in rules]]


def _describe_unknown(pattern: str, known: Collection[str]) -> str:
    advice = " Correct it, or give the row an end_date."
    if is_glob(pattern):
        wider = f"*{pattern.strip('*')}*"
        fits = any(fnmatchcase(refdes, wider) for refdes in known)
        return f"{pattern} matches no instrument.{f' Did you mean {wider}?' if fits else advice}"
    hint = suggest(pattern, known)
    return f"{pattern} is in neither the catalog nor the baseline.{hint or advice}"


def read_causes(config: Path) -> list[Cause]:
    """The sound rows of `causes.csv` in a folder. A run names any that are not."""
    if not (path := config / CAUSES_FILE).is_file():
        return []
    causes, _ = read_rules(path.name, read_bytes(path), str(path), is_sealed=False)
    return list(map(Cause.of, causes))
