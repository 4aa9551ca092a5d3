"""A capture on disk: `results/<date>/capture/<source>/`, replaced whole or not at all."""

import shutil
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, Field, PlainSerializer, PlainValidator

from kpibook import files, older_formats
from kpibook.config.catalog import Catalog, parse_catalog
from kpibook.config.curated import Curated
from kpibook.config.settings import Settings
from kpibook.config.sheet import read_bytes
from kpibook.config.weekly import Key
from kpibook.errors import UserError, damaged_file
from kpibook.model.tables import Files, Frames, Table, encode_csv, encode_frames
from kpibook.sources import SOURCES, WITNESSES, ZARR
from kpibook.sources.faults import Remedy, Replies
from kpibook.sources.source import Source
from kpibook.weeks import WEEK, Window, own_monday, timestamp

if TYPE_CHECKING:
    import pandas as pd

    from kpibook.sources.roster import Roster

RECORD, CATALOG, REPLY = "capture.json", "catalog.csv", "reply.txt"
OUTGOING = ".outgoing"
"""The suffix of a capture in the moment that it is being replaced."""
SUPERSEDED = ".superseded-"
"""The suffix of a capture that is kept because it holds something that its successor lacks."""
UNFINISHED = ".unfinished"
"""The suffix of a read as it came, if some of its instruments kept their earlier receipts."""


class Loss(BaseModel):
    """Weeks for which an instrument's receipts cannot speak, though its others can."""

    refdes: str
    weeks: list[str]
    cause: str
    mend: Remedy
    accepted: bool = False


class Removal(BaseModel):
    """A week in which an instrument has lost over half of its bytes, or of its flags."""

    refdes: str
    week: str
    before: int
    after: int
    seen_in: str
    """The date of the report whose capture held `before`."""
    seen_at: str
    accepted: bool = False

    @property
    def key(self) -> Key:
        return self.refdes, self.week

    @property
    def weeks(self) -> list[str]:
        return [self.week]


class Departure(BaseModel):
    """What is remembered of an instrument that has left the catalog."""

    store: str | None
    listed_until: date
    """The end of the last week that was reported while the catalog had it."""


class Capture(BaseModel):
    format: Literal[1, 2, 3] = 3
    source: Annotated[
        Source, PlainValidator(lambda name: (SOURCES | WITNESSES)[str(name)]), PlainSerializer(str)
    ]
    kind: Literal["receipts", "placed", "imported"]
    """`placed` and `imported` captures hold a weekly table and no receipts."""
    window: Window | None
    captured_at: str = Field(default_factory=timestamp, pattern=r"^\d{4}-\d\d-\d\dT[\d:]{8}Z$")
    """When the first attempt began, so no receipt is older."""
    catalog_captured_at: str | None = None
    old_catalog: bool = False
    """Whether an earlier catalog stood in for one that could not be fetched or parsed."""
    read_with: dict[str, Any] = {}
    """The settings that said where to read, as far as they may be disclosed."""
    attempts: int = 1
    ticket: str = ""
    """The ticket of the job that made it, which lets that job read the source only once."""
    synthetic: bool = False
    instruments: list[str] = []
    """Of a witness, those for which having no row means that there is nothing to say."""
    arrivals: dict[str, date | None] = {}
    """The first day with data of each instrument that had none before the window, if it has any."""
    departed: dict[str, Departure] = {}
    """All that have left the catalog. Until an exclusion ends one, it is in `instruments` too."""
    gaps: dict[str, list[str]] = {}
    """By refDes, the weeks of a listing or a store that could not be read."""
    absent: list[str] = []
    """Instruments whose archive folder is 404, or lists no year."""
    losses: list[Loss] = []
    removals: list[Removal] = []
    doubted: dict[str, dict[str, int]] = {}
    """The weeks in and beside a removal, as `removals.find_doubted` gives them."""
    dropped: list[str] = []
    """Instruments that were expected here, and whose going the user has accepted."""
    sha256: dict[str, str] = {}
    """The checksum of each file of receipts."""
    notebooks: dict[str, str] = {}
    """The checksum of each notebook that read the source."""
    # For a witness.
    report: date | None = None
    rows: int = 0
    summary: str = ""
    cause: str = ""
    """Why its answer is lacking, in part or in whole."""
    may_pass: bool = False
    """Whether asking again may mend that."""
    folder: Path = Field(default=Path(), exclude=True)

    @classmethod
    def read(cls, folder: Path) -> "Capture | None":
        """The capture in a folder, once its files match their checksums. A bad memo is left out."""
        if not folder.is_dir():
            return None
        try:
            values = older_formats.upgrade_capture(files.read_json(folder / RECORD), folder)
            capture = cls.model_validate(values | {"folder": folder})
        except (OSError, LookupError, TypeError, ValueError):
            raise UserError(
                f"{folder / RECORD} is missing, damaged, or from a newer kpibook. Restore it from "
                "git, or move that folder away to have it restored from its packet or read anew."
            ) from None
        for name, checksum in list(capture.sha256.items()):
            path = folder / Path(name).name
            if not path.is_file() or files.sha256_file(path) != checksum:
                if name not in [table.file for table in capture.source.memos]:
                    raise damaged_file(path)
                del capture.sha256[name]
        return capture

    @classmethod
    def find(cls, report: Path, source: Source) -> "Capture | None":
        """The capture in force. After a kill between the two renames of `commit`, the old one."""
        folder = report / "capture" / source.name
        capture = cls.read(folder) or cls.read(folder.with_suffix(OUTGOING))
        lacks_answers = capture and source.is_witness and source.answers.file not in capture.sha256
        if capture and (capture.source is not source or lacks_answers):
            raise damaged_file(capture.folder / RECORD)
        return capture

    @property
    def weeks(self) -> tuple[str, ...]:
        return self.window.weeks if self.window else ()

    @property
    def day(self) -> date:
        """The day on which the source was read."""
        return date.fromisoformat(self.captured_at[:10])

    @property
    def is_timely(self) -> bool:
        """Whether a witness that knows only the present was asked while that had a bearing."""
        if not (self.source.knows_only_now and self.report and self.window):
            return True
        return is_current(self.report, self.window.stop_day, self.day)

    @property
    def checksum(self) -> str | None:
        """The checksum of what a witness says of the report. It is None if that is nothing."""
        if not ((self.rows or self.instruments) and self.is_timely):
            return None
        answers = self.sha256[self.source.answers.file]
        return files.digest([answers, self.instruments]) if self.instruments else answers

    def load(self, table: Table, prefix: str = "") -> "pd.DataFrame":
        """One of the receipts. It is empty if the capture does not hold it."""
        if not self.holds(table):
            return table.frame()
        return table.undefuse(table.read(self.folder, prefix=prefix))

    def holds(self, table: Table) -> bool:
        if self.source.is_witness:
            return table is self.source.answers and self.checksum is not None
        return table.file in self.sha256 if table in self.source.memos else self.has_receipts

    def read_catalog(self) -> Catalog:
        return parse_catalog((self.folder / CATALOG).read_bytes())

    def read_weekly(self) -> bytes:
        """The table that it holds in place of receipts."""
        return read_bytes(self.folder / self.source.weekly_file)

    def read_notebooks(self) -> Files:
        """The notebooks that read the source, except any that somebody has saved since."""
        paths = (self.folder / f"attempt-{n}.ipynb" for n in range(1, self.attempts + 1))
        sums = self.notebooks or {p.name: files.sha256_file(p) for p in paths if p.exists()}
        read = {name: files.read_sealed(self.folder / Path(name).name, sums[name]) for name in sums}
        return {name: data for name, data in read.items() if data}

    def read_files(self) -> Files:
        """All that kpibook put in its folder, and nothing that anybody else did."""
        source, names = self.source, {RECORD, *(Path(name).name for name in self.sha256)}
        if not self.has_receipts:
            names.add(source.weekly_file)
        elif not source.is_witness:
            names |= {CATALOG, *(table.file for table in (source.answers, *source.receipts))}
        return {name: (self.folder / name).read_bytes() for name in names} | self.read_notebooks()

    def encode(self, derived: Frames) -> Files:
        """The tables that were derived from it. One that was placed keeps its bytes."""
        if self.has_receipts:
            return encode_frames(derived)
        return {self.source.weekly_file: self.read_weekly()}

    def fingerprint(self) -> list[object]:
        """What the capture observed, without when, where, or how many tries it took."""
        source = self.source
        if self.has_receipts:
            outcomes = encode_csv(source.answers.read(self.folder, source.outcome_columns))
            parts = [outcomes, *(table.read_text(self.folder) for table in source.receipts)]
        else:
            parts = [self.read_weekly()]
        # The weeks with two readings follow from the receipts, so they add nothing.
        unread, checksums = sorted(self.unread(with_two_readings=False)), map(files.sha256, parts)
        observed: list[object] = [source.name, self.kind, self.weeks, unread, self.accepted]
        roster = self.model_dump(
            mode="json", include={"arrivals", "departed", "old_catalog"}, exclude_defaults=True
        )
        return [*observed, *checksums, *sorted(roster.items())]

    def list_undeployed(self) -> set[Key]:
        """Each new instrument in each week before its first full one."""
        return {
            (refdes, week)
            for refdes, first_day in self.arrivals.items()
            for week in self.weeks
            if own_monday(week) < (first_day or date.max)
        }

    def list_keys(self) -> set[Key]:
        """Each of its instruments in each of its weeks."""
        return set(product(self.instruments, self.weeks))

    @property
    def named(self) -> set[str]:
        """The instruments that a curated row may name. The row that ended one outlives it."""
        return {*self.instruments, *self.departed}

    @property
    def has_receipts(self) -> bool:
        return self.kind == "receipts"

    @property
    def accepted(self) -> list[str]:
        """The instruments whose removals, or whose going, the user has accepted."""
        return sorted({*self.dropped, *(loss.refdes for loss in self.list_accepted())})

    def list_accepted(self) -> list[Loss | Removal]:
        losses: list[Loss | Removal] = [*self.losses, *self.removals]
        return [loss for loss in losses if loss.accepted]

    @cached_property
    def two_readings(self) -> list[Loss]:
        """The weeks in which it is not known which digit of a store's flags is gross range."""
        if self.source is not ZARR or not self.has_receipts:
            return []
        # This spares most captures the loading of their flags. Format 1 did not record it.
        if self.format > 1 and b"stray_fails" not in ZARR.answers.read_text(self.folder):
            return []
        from kpibook.sources.zarr.receipts import find_two_readings

        return list(find_two_readings(self))

    def withheld(self, with_two_readings: bool = True) -> dict[str, set[str]]:
        """By refDes, the weeks that have receipts, but no figure that can be trusted."""
        weeks: dict[str, set[str]] = defaultdict(set)
        losses: list[Loss | Removal] = [*self.losses, *self.removals]
        for loss in [*losses, *(self.two_readings if with_two_readings else ())]:
            if not loss.accepted:
                weeks[loss.refdes].update(loss.weeks)
        return dict(weeks)

    def unread(self, with_two_readings: bool = True) -> set[Key]:
        """Each instrument and week that the capture cannot speak for."""
        absent = dict.fromkeys(self.absent, self.weeks)
        return _pair_up(absent, self.gaps, self.withheld(with_two_readings))

    def list_observed(self) -> set[Key]:
        """The weeks that were read. An accepted removal is one, though its folder may be 404."""
        accepted = {removal.key for removal in self.removals if removal.accepted}
        return self.list_keys() - self.unread() | accepted

    def list_known(self, curated: Curated) -> set[Key]:
        """The weeks that have a figure."""
        return self.list_keys() - self._list_unknown(curated)

    def _list_unknown(self, curated: Curated) -> set[Key]:
        """The figure of a missing folder is 0 if nothing is expected, and else unknown."""
        awaited = {refdes for refdes, first_day in self.arrivals.items() if first_day is None}
        absent = product(set(self.absent) - awaited, self.weeks)
        expected = {key for key in absent if not curated.terms(*key).expects_nothing}
        return expected | _pair_up(self.gaps, self.withheld())

    def unobserved(self, curated: Curated) -> set[Key]:
        """Each instrument and week that has no figure, though a score needs one."""
        unknown, metrics = self._list_unknown(curated), self.source.metrics
        return {key for key in unknown if any(map(curated.terms(*key).needs, metrics))}

    def commit(self, report: Path, contents: Files, suffix: str = "") -> "Capture":
        """Write this capture in full, then swap it in. Any that was there is set aside.

        A capture with a `suffix` is not in force.
        """
        folder = report / "capture" / f"{self.source}{suffix}"
        outgoing = folder.with_suffix(OUTGOING)
        sums = {name: files.sha256(data) for name, data in contents.items()}
        self.sha256 = {name: sums[name] for name in sums if ".csv" in name or name == REPLY}
        self.notebooks = {name: sums[name] for name in sums if ".ipynb" in name}
        record = files.encode_json(self.model_dump(mode="json"))
        with files.staging(folder) as fresh:
            files.write_all(fresh, contents | {RECORD: record})
            if folder.exists() and not suffix:
                set_aside(outgoing)
                folder.rename(outgoing)
            set_aside(folder)
            fresh.rename(folder)
        if not suffix:
            set_aside(outgoing)
        return self.model_copy(update={"folder": folder})


@dataclass(frozen=True)
class Earlier:
    """A capture that a new one is held against."""

    report: str
    capture: Capture

    @property
    def seen_at(self) -> str:
        """A table without receipts tells of the day of its report, whenever it was handed in."""
        return self.capture.captured_at if self.capture.has_receipts else self.report


@dataclass(frozen=True)
class Reading:
    """One read of one source, as its reader is given it."""

    capture: Capture
    """The new capture. The reader notes in it what could not be read."""
    window: Window
    roster: "Roster"
    base: Capture | None
    """What a resumed read builds on."""
    earlier: Sequence[Earlier]
    settings: Settings
    curated: Curated
    replies: Replies
    threads: int

    def merge(self, new: Frames, keep: "Callable[[pd.DataFrame], pd.Series[bool]]") -> Frames:
        """New receipts with those to `keep` of the base, in the order of one unbroken read."""
        import pandas as pd

        merged = dict(new)
        for table in new:
            if self.base and len(old := self.base.load(table).loc[keep]):
                both = pd.concat([old, new[table]], ignore_index=True)
                merged[table] = both.sort_values(table.columns[:2], kind="stable")
        return merged


def find_captures(report: Path, sources: Mapping[str, Source]) -> dict[Source, Capture]:
    """The captures in force in a report's folder, of any of these sources."""
    captures = {source: Capture.find(report, source) for source in sources.values()}
    return {source: capture for source, capture in captures.items() if capture}


def is_current(report: date, last_week: date, day: date) -> bool:
    """Whether the state of things on `day` has a bearing on a report."""
    return day <= report + WEEK and day < last_week + 2 * WEEK


def _pair_up(*by_refdes: Mapping[str, Iterable[str]]) -> set[Key]:
    return {(refdes, week) for weeks in by_refdes for refdes in weeks for week in weeks[refdes]}


def set_aside(folder: Path) -> None:
    if folder.exists():
        stamp = timestamp().replace(":", "")
        folder.rename(folder.with_suffix(f"{SUPERSEDED}{stamp}-{uuid.uuid4().hex[:8]}"))


def list_superseded(report: Path, name: object) -> set[Path]:
    return set(report.glob(f"capture/{name}{SUPERSEDED}*"))


def discard(folder: Path) -> None:
    """Delete a capture. It is renamed first, so that a kill cannot leave half of it."""
    shutil.rmtree(folder.rename(folder.with_name(f".{folder.name}.tmp")))
