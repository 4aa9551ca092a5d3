"""Every table's columns, declared once, and the bytes that a table is written as.

pandas is imported where it is used, so that a command or the Snakefile can name a table quickly.
"""

from __future__ import annotations

import gzip
import io
import re
import zlib
from collections import namedtuple
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from humanfriendly import format_size

from kpibook.errors import damaged_file
from kpibook.model.metrics import CAVEATS, LATER_METRICS, METRICS

if TYPE_CHECKING:
    import pandas as pd

Files = dict[str, bytes]
"""Encoded files, by their names in a report's folder."""
Frames = dict["Table", "pd.DataFrame"]

MAX_TABLE_BYTES = 2**30
_NUMBERS = {"int": "Int64", "float": "float64"}
# A spreadsheet may split a line at a semicolon or a tab, so a formula can start there too.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")


def defuse(text: str) -> str:
    """Keep a spreadsheet from running text as a formula."""
    return _FORMULA.sub(r"\1'", text)


def undefuse(text: str) -> str:
    """What somebody wrote, for showing where no spreadsheet reads it."""
    return re.sub(r"(^|[;\t\r\n])'(?=[\s\"]*[=+\-@])", r"\1", text)


@cache
def human_size(size: int) -> str:
    return str(format_size(size, binary=True))


def encode_csv(frame: pd.DataFrame) -> bytes:
    return frame.to_csv(index=False, lineterminator="\r\n").encode()


def records(frame: pd.DataFrame) -> list[Any]:
    """A frame's rows as named tuples of plain values, with None for a blank."""
    values = frame.to_numpy(object, copy=True)
    values[frame.isna().to_numpy(bool)] = None
    return list(map(_row_type(*frame.columns)._make, values.tolist()))


@cache
def _row_type(*columns: str) -> Any:
    return namedtuple("Row", columns, rename=True)


@dataclass(init=False, unsafe_hash=True)
class Table:
    """A CSV file.

    `spec` names the columns. `:int` and `:float` are numbers that may be blank. `:text` is
    somebody's words, which are defused on the way out. The rest are plain strings, of which
    those marked `:unique` seldom repeat. A column that ends in `?` may be left out.
    `added` names the last columns, which an older file lacks and which read as empty there.
    """

    file: str
    spec: str

    def __init__(self, file: str, spec: str, added: str = "") -> None:
        self.file, self.spec = file, f"{spec} {added}"
        parts = re.findall(r"(\w+):?(\w*)(\??)", self.spec)
        self.columns = [name for name, _, _ in parts]
        self.kinds = {name: kind for name, kind, _ in parts}
        self.dtypes: dict[str, Any] = {name: _NUMBERS.get(kind, object) for name, kind, _ in parts}
        self.added = [word.partition(":")[0] for word in added.split()]
        self._optional = [name for name, _, mark in parts if mark]

    def frame(self, rows: Iterable[Sequence[object]] = ()) -> pd.DataFrame:
        import pandas as pd

        return self._type_numbers(pd.DataFrame(list(rows), columns=self.columns, dtype=object))

    def _list_columns(self, *kinds: str) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in kinds]

    def _choose_columns(self, present: Collection[str]) -> list[str]:
        return [name for name in self.columns if name in present or name not in self._optional]

    def _type_numbers(self, frame: pd.DataFrame) -> pd.DataFrame:
        """One `astype` of the frame would build every column of strings anew too."""
        numbers = [name for name in self._list_columns(*_NUMBERS) if name in frame]
        numbers = [name for name in numbers if frame[name].dtype != self.dtypes[name]]
        return frame.assign(**{name: frame[name].astype(self.dtypes[name]) for name in numbers})

    def _map_texts(self, frame: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
        texts = {name: frame[name].map(cache(change)) for name in self._list_columns("text")}
        return frame.assign(**{name: column.astype(object) for name, column in texts.items()})

    def undefuse(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame with people's words as they wrote them."""
        return self._map_texts(frame, undefuse)

    def encode(self, frame: pd.DataFrame) -> bytes:
        safe = self._map_texts(frame, defuse)[self._choose_columns(frame.columns)]
        data = encode_csv(self._type_numbers(safe))
        return gzip.compress(data, compresslevel=3, mtime=0) if self.file.endswith(".gz") else data

    def _unpack(self, data: bytes) -> bytes:
        if self.file.endswith(".gz"):
            stream = zlib.decompressobj(wbits=31)  # One call, during which other threads can run.
            data = stream.decompress(data, MAX_TABLE_BYTES + 1)
            if len(data) > MAX_TABLE_BYTES:
                raise ValueError(f"it unpacks to over {MAX_TABLE_BYTES >> 30} GiB")
            if not stream.eof or stream.unused_data:
                raise ValueError("it is cut short, or has more after its end")
        return data

    def decode(
        self, data: bytes, only: Sequence[str] | None = None, prefix: str = ""
    ) -> pd.DataFrame:
        """`only` names the columns. Rows that do not start with `prefix` may be left out."""
        import pandas as pd

        data = _keep_span(self._unpack(data), prefix)
        header = io.BytesIO(data).readline().decode().rstrip().split(",")
        wanted = only or self._choose_columns(header)
        lacking = [name for name in self.added if name in wanted and name not in header]
        # pandas looks each string up so that equal ones are kept once. A converter spares that,
        # which halves the time for a listing.
        unique = dict.fromkeys(self._list_columns("unique"), str)
        frame = pd.read_csv(
            io.BytesIO(data),
            usecols=[name for name in wanted if name not in lacking],
            dtype={name: dtype for name, dtype in self.dtypes.items() if name not in unique},
            converters=unique,
            keep_default_na=False,
            na_values={name: [""] for name in self._list_columns(*_NUMBERS)},
        ).assign(**dict.fromkeys(lacking, ""))
        strings = [name for name in [*lacking, *unique] if name in frame]
        return frame.assign(**{name: frame[name].astype(object) for name in strings})

    def read(
        self, folder: Path, only: Sequence[str] | None = None, prefix: str = ""
    ) -> pd.DataFrame:
        with naming_damage(folder / self.file):
            return self.decode((folder / self.file).read_bytes(), only, prefix)

    def read_text(self, folder: Path) -> bytes:
        """The CSV as it was written, before any compression."""
        with naming_damage(folder / self.file):
            return self._unpack((folder / self.file).read_bytes())


def _keep_span(text: bytes, prefix: str) -> bytes:
    """The header, and the lines from the first that starts with `prefix` to the last that does."""
    if not prefix or b'"' in text:  # Between quote marks, a line need not be a row.
        return text
    header, opening = text[: text.find(b"\n") + 1], f"\n{prefix}".encode()
    if (first := text.find(opening)) < 0:
        return header
    return header + text[first + 1 : text.find(b"\n", text.rfind(opening) + 1) + 1 or None]


def encode_frames(frames: Frames) -> Files:
    return {table.file: table.encode(frame) for table, frame in frames.items()}


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Turn a failure to read a table into one message that names its file."""
    try:
        yield
    except PermissionError:
        raise
    except (EOFError, OSError, OverflowError, TypeError, ValueError, zlib.error):
        raise damaged_file(path) from None


FLAG_COLUMNS = ["flag_1", "flag_2", "flag_3", "flag_4", "flag_9", "no_flag"]
_FLAG_SPEC = " ".join(f"{column}:int" for column in FLAG_COLUMNS)

# Receipts. They hold exactly what the source said, so nothing in them is defused.
LISTINGS = Table(
    "listings.csv.gz",
    "refDes folder outcome files:int folders:int cause tries:int read_at",
    added="mend",
)
FILES = Table("files.csv.gz", "refDes folder name:unique size")
STORES = Table(
    "stores.csv", "refDes outcome damage length:int bytes_fetched:int cause read_at", added="mend"
)
RECORDS = Table("records.csv.gz", "refDes day records:int repeated:int")
FLAGS = Table("flags.csv.gz", f"refDes day parameter test bins:int {_FLAG_SPEC} from_results:int")
OUTLINES = Table("outlines.csv.gz", "refDes axis chunk:int outline")
"""This table only spares the next scan some requests, and is no part of a revision."""

# What the witnesses said.
STATUSES = Table("statuses.csv", "refDes status:text")
AVAILABILITY = Table("availability.csv", "refDes station day slow:float fast:float")
LIMITS = Table("limits.csv", "refDes parameter:text")
ANNOTATIONS = Table("annotations.csv", "id subject start end flag:text text:text parameters?")
"""`parameters` is empty for a note on the whole instrument."""

# Derived from receipts.
DAILY_DELIVERY = Table(
    "daily_delivery.csv",
    "refDes day files:int delivered_bytes:int low_bytes:int high_bytes:int misfiled:int",
)
FILE_OUTCOMES = Table(
    "file_outcomes.csv", "refDes counted:int outside:int undated:int duplicate:int ignored:int"
)
SKIPPED_FILES = Table("skipped_files.csv", "refDes folder:text name:text size outcome")
WEEKLY_DELIVERY = Table("weekly_delivery.csv", "refDes week delivered_bytes:int delivered_human")
WEEKLY_FLAGS = Table("weekly_flags.csv", f"refDes week parameter:text test:text {_FLAG_SPEC}")
WEEKLY_SCIENCE = Table("weekly_science.csv", "refDes week pct_science:float pct_climatology:float?")
BASELINE = Table(
    "original_expected.csv",
    "refDes first_day last_day weeks_with_data:int original_p95_weekly_bytes:int "
    "original_p95_weekly_human",
)
BASELINE_DAYS = Table("daily_delivery.csv.gz", "refDes day delivered_bytes:int")

# Derived from the weekly tables and the curated files.
CELLS = Table(
    "cells.csv",
    "refDes week metric value:float reason computed:float delivered_bytes:int low_bytes:int "
    "high_bytes:int files:int days_with_data:int expected_bytes:int baseline_bytes:int "
    "climatology:float present:int flags:text status_row:text baseline_row:text override_row:text",
    added="status status_note:text override override_note:text",
)
SCORE_COLUMNS = ["refDes", "week", "metric", "value", "reason"]
"""The columns of `cells.csv` that means, losses and comparisons need."""
KPI = Table(
    "kpi.csv",
    "refDes week delivered_human c1_expected_human pct_technical:float c3_expected_human "
    "pct_retention:float pct_science:float pct_climatology:float"
    + "".join(f" pct_{name}:float?" for name in LATER_METRICS),
)
DRIVERS = Table(
    "drivers.csv",
    "metric refDes points_lost:float rank:int mean_score:float weeks_scored:int weeks_low:int "
    "low_weeks curated:text",
)
# Format 1 lacks the counts of caveats.
SUMMARY = Table(
    "summary.csv",
    "metric reported:float unrounded:float weeks:int complete missing_weeks cells_scored:int "
    "cells_unobserved:int " + " ".join(f"cells_{reason}:int?" for reason in CAVEATS),
)
PERIOD_SOURCES = Table("sources.csv", "week metric report revision", added="refDes")

# Derived from the cells and what the witnesses said.
WITNESS = Table(
    "witness.csv",
    "refDes week metric fixed:float measured:float arrived:float days:int witness verdict "
    "evidence:text",
)
REVIEW = Table(
    "review.csv", "refDes week value:float reviewed_low:float reviewed_high:float annotations"
)

# Derived from these and from earlier revisions.
COMPARISON = Table(
    "comparison.csv",
    "metric previous_period previous:float previous_weeks:int reported:float change:float",
    added="previous_alike:float? reported_alike:float? change_alike:float? "
    "change_joined_or_left:float? joined left",
)
CHECKS = Table("checks.csv", "check refDes left:int right:int status")
CHANGES = Table(
    "changes.csv", "metric refDes week before:float after:float points:float cause detail:text"
)
RESTATEMENT = Table("restatement.csv", CHANGES.spec)
INCIDENTS = Table(
    "incidents.csv",
    "id kind subject instruments first_week last_week first_day last_day start_known_to "
    "end_known_to back_week open weeks:int typical:float lowest:float latest:float "
    + " ".join(f"points_{name}:float{'?' if name in LATER_METRICS else ''}" for name in METRICS)
    + " status cause:text acknowledged worse_since",
    added="annotations suggested_cause:text members as_of",
)
ALERTS = Table(
    "alerts.csv",
    "rank:int id rule rule_version:int subject instruments first_week last_week weeks:int open "
    "severity:float message:text advice evidence:text curated_file curated_row",
    added="new incident cause:text acknowledged worse_since other_file other_row offers",
)
OUTLOOK = Table(
    "outlook.csv",
    "kind metric week period weeks:int weeks_to_come:int to_date:float if_last_week_holds:float "
    "best:float target:float refDes group score:float points:float evidence:text",
)
FINDINGS = (CHECKS, CHANGES, INCIDENTS, ALERTS, WITNESS, ANNOTATIONS, REVIEW)
"""What the `reconcile` stage writes for every report."""
