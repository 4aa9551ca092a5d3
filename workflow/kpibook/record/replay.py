"""Compute one packet's tables again from what is in it, and compare the bytes.

Nothing in a packet is run: only its tables and JSON files are parsed.
"""

import calendar
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from kpibook import __version__, older_formats
from kpibook.errors import UserError, count, raise_all
from kpibook.model.metrics import FIRST_METRICS, METRICS
from kpibook.model.tables import ANNOTATIONS, CELLS, REVIEW, WITNESS, Files, encode_frames, records
from kpibook.model.workspace import DOCUMENT
from kpibook.record import derive, document
from kpibook.record.bag import Bag
from kpibook.record.document import LEGACY_CALCULATION, Document
from kpibook.record.imported import derive_imported
from kpibook.record.packet import EVIDENCE, SETTINGS
from kpibook.record.report import Report
from kpibook.scoring.verdicts import tabulate_witnesses
from kpibook.sources import ARCHIVE, SOURCES
from kpibook.sources.capture import Capture
from kpibook.weeks import Period, is_date

KEY = ["refDes", "week", "metric"]
_INPUTS = {
    "receipts": "the receipts and the curated files",
    "weekly_tables": "the curated files and weekly tables, not all of which have receipts",
    "imported": "the earlier tool's published tables, which are taken on trust",
    "reports": "the period's weekly scores",
}


@dataclass
class Verdict:
    """A packet that holds together."""

    report: Document
    release: str
    """The release of kpibook that sealed the packet."""
    cells: pd.DataFrame
    """The sealed cells, in today's format."""
    sources: pd.DataFrame
    captures: list[Capture]
    sealed: Report
    """The packet as a report, which can be read only while the packet is open."""
    notes: list[str] = field(default_factory=list)
    """What was checked. None of the packet's own words are among them."""
    rescored: pd.DataFrame | None = None
    """The cells by today's rules, if the packet was scored by earlier ones."""
    differences: list[str] = field(default_factory=list)
    """A line for each cell that today's rules score differently."""
    is_followed: bool = False
    """Whether a period's cells were held to its reports."""

    def __str__(self) -> str:
        return f"{self.report.name}, revision {self.report.revision}"

    @property
    def is_earlier(self) -> bool:
        version = self.report.calculation_version
        return LEGACY_CALCULATION < version < document.CALCULATION_VERSION


@contextmanager
def parsing(bag: Bag) -> Iterator[None]:
    """A file that is not as kpibook wrote it can make any library raise anything."""
    try:
        yield
    except UserError as error:
        raise UserError(str(error).replace(f"{bag.folder}/", "")) from None
    except Exception as error:
        cause = str(error).replace(f"{bag.folder}/", "").partition("\n")[0][:200]
        raise UserError(
            f"The packet cannot be replayed: {type(error).__name__}: {cause!r}"
        ) from None


def read_document(bag: Bag) -> Document:
    """`report.json`, once the bag is whole and that says something that kpibook could have."""
    raise_all(bag.check())
    with parsing(bag):
        version = json.loads(bag.read(f"data/{DOCUMENT}"))["calculation_version"]
        if type(version) is not int or not 0 <= version <= document.CALCULATION_VERSION:
            raise UserError(
                f"Its calculation version, {version!r:.20}, is none that this release knows. "
                "The packet was altered, or it needs a newer kpibook."
            )
        report = Document.read(bag.folder / "data")
        evidence = json.loads(bag.read(f"data/{EVIDENCE}"))
        for key in ("name", "revision", "calculation_version"):
            if repr(evidence[key]) != repr(getattr(report, key)):
                raise UserError(f"data/{DOCUMENT} and data/{EVIDENCE} differ in `{key}`.")
        if is_date(report.name) == (report.origin == "reports"):
            raise UserError("Its name is a date's and its origin a period's, or the reverse.")
        if (version == LEGACY_CALCULATION) != (report.origin == "imported"):
            raise UserError(f"No {report.origin} packet has calculation version {version}.")
        if not set(FIRST_METRICS) <= report.headline.keys() <= METRICS.keys():
            raise UserError("Its metrics are not this release's. It may need a newer kpibook.")
    return report


def replay_bag(bag: Bag) -> Verdict:
    """Raise a UserError that names what is wrong. A period's cells are taken as they are."""
    return replay_whole(bag, read_document(bag))


def replay_whole(bag: Bag, report: Document) -> Verdict:
    """Replay a bag that `read_document` has checked, and has given `report` for."""
    sealed = Report(bag.folder / "data")
    sealed.document = report
    with parsing(bag):
        release = json.loads(bag.read(f"data/{EVIDENCE}"))["kpibook_version"]
        if not re.fullmatch(r"[0-9]+(\.[0-9]+)+[.a-z0-9]{0,9}", release):
            raise UserError(f"data/{EVIDENCE} names no release of kpibook.")
        captures = list(sealed.captures.values())
        verdict = Verdict(report, release, sealed.cells, sealed.sources, captures, sealed)
        if verdict.is_earlier and release == __version__:
            raise UserError(f"kpibook {release} seals no packet of an earlier calculation version.")
        files = _replay(sealed, verdict)
        lines = compare_files(sealed.folder, files)
        raise_all([f"data/{line}" for line in lines])
        inputs = "its weekly scores" if verdict.is_earlier else _INPUTS[report.origin]
        verdict.notes[:0] = [
            f"{count(len(bag.checksums), 'file')} are as their checksums say.",
            f"Its tables were computed again from {inputs}, and are the same.",
        ]
        if report.origin != "reports":
            verdict.notes += check_verdicts(bag, verdict, [verdict])
    return verdict


def check_verdicts(bag: Bag, verdict: Verdict, reports: Sequence[Verdict]) -> list[str]:
    """`reports` are a dated report itself, or a period's reports, latest first."""
    if f"data/{WITNESS.file}" not in bag.checksums:
        if verdict.report.witnesses:
            raise UserError(f"data/{WITNESS.file} is missing")
        return []
    frames = tabulate_witnesses(verdict.cells, [part.sealed.witnesses for part in reports])
    with parsing(bag):  # The sentences are free to change, and only a manifest vouches for them.
        words = WITNESS.read(bag.folder / "data").evidence.reindex(frames[WITNESS].index)
        if f"data/{REVIEW.file}" in bag.checksums:
            reviews = {part.report.name: part.sealed.review for part in reports}
            frames[REVIEW] = verdict.sealed.derive_review(reviews)
        else:
            frames[ANNOTATIONS] = older_formats.drop_parameters(frames[ANNOTATIONS])
    frames[WITNESS]["evidence"] = words.fillna("")
    raise_all(
        [f"data/{line}" for line in compare_files(bag.folder / "data", encode_frames(frames))]
    )
    return ["The verdicts on its typed scores follow from what the witnesses said."]


def _replay(sealed: Report, verdict: Verdict) -> Files:
    report, version = sealed.document, sealed.document.calculation_version
    if sealed.cells.duplicated(KEY).any():
        raise UserError(f"data/{CELLS.file} holds a cell twice")
    stored = {name: sealed.read(name) for name in report.tables}
    is_older = verdict.is_earlier or report.origin == "imported"
    versions: dict[str, Any] = {
        "format": older_formats.find_format(version, report.schema_version),
        "disclosure": report.disclosure_version if is_older else document.DISCLOSURE_VERSION,
    }
    if sealed.is_period:
        head = _head_period(sealed, stored, verdict)
    else:
        curated, captures = sealed.curated.check(), _check_captures(sealed)
        if report.disclosure_version == 1:
            curated = older_formats.restore_reminders(curated)
        if report.origin == "imported":
            names = [*(source.weekly_file for source in SOURCES.values()), *derive.PUBLISHED_TABLES]
            published = {name: stored[name] for name in names if name in stored}
            return derive_imported(report.name, captures, published, curated, **versions)
        inputs = report.name, captures, curated, report.options, sealed.witnesses, sealed.metrics
        if not verdict.is_earlier:
            return derive.replay_report(*inputs)
        _rescore(sealed, verdict)
        head = derive.head_report(*inputs)
        head = replace(head, inputs=older_formats.drop_later_inputs(head.inputs, version))
    # The revision must still follow from the inputs, and the other tables from the cells.
    cells = CELLS.decode(stored[CELLS.file])
    files = stored | derive.tabulate_kpis(cells, sealed.metrics)
    return derive.tabulate(cells, files, replace(head, version=version, **versions))


def _head_period(sealed: Report, stored: Files, verdict: Verdict) -> derive.Heading:
    report, year_start = sealed.document, json.loads(sealed.read(SETTINGS))["year_start_month"]
    weeks = Period.parse(report.name, year_start).weeks(report.weeks)
    if report.weeks != weeks or not sealed.cells.week.isin(weeks).all():
        raise UserError(f"Its weeks are not those of {report.name}.")
    if report.name.startswith("fy-"):
        month = calendar.month_name[year_start]
        verdict.notes.append(f"Its weeks are those of a programme year that starts in {month}.")
    marks = report.synthetic, report.removals_accepted
    return derive.head_period(
        report.name, weeks, stored, *marks, report.restates, report.causes, sealed.metrics
    )


def _check_captures(sealed: Report) -> derive.Captures:
    """A capture's instruments are no part of the revision, so they are held to its receipts."""
    if ARCHIVE not in sealed.captures:
        raise UserError(f"data/capture/{ARCHIVE} is missing")
    for source, capture in sealed.captures.items():
        asked = set(capture.load(source.answers).refDes)
        if capture.source is not source or (
            capture.has_receipts and asked != {*capture.instruments}
        ):
            raise UserError(f"data/capture/{source}/capture.json does not describe its receipts")
    return sealed.captures


def _rescore(sealed: Report, verdict: Verdict) -> None:
    report, captures = sealed.document, sealed.captures
    tables = derive.derive_tables(captures, sealed.curated, report.options)
    cells = derive.join_cells(
        captures, tables, sealed.curated, strict=False, metrics=sealed.metrics
    )
    verdict.rescored = CELLS.decode(CELLS.encode(cells))
    weekly = {
        source.weekly_file: capture.encode(tables)[source.weekly_file]
        for source, capture in captures.items()
    }
    verdict.differences = list_differences(verdict.cells, verdict.rescored) or list(
        compare_files(sealed.folder, weekly)
    )
    verdict.notes.append(
        f"It is of calculation version {report.calculation_version}, so its weeks were scored "
        f"again by today's rules from {_INPUTS[report.origin]}."
    )


def list_differences(sealed: pd.DataFrame, today: pd.DataFrame) -> list[str]:
    """A line for each cell that differs. Calculation 1 did not count the days behind a C2."""
    then, now = sealed.set_index(KEY).align(today.set_index(KEY))
    then = then.fillna({"days_with_data": now.days_with_data})
    lines = []
    for key, old, new in zip(then.index, records(then), records(now), strict=True):
        moved = [column for column in then.columns if getattr(old, column) != getattr(new, column)]
        if "value" in moved:
            was, is_now = (
                cell.reason or "absent" if cell.value is None else cell.value for cell in (old, new)
            )
            lines.append(f"{' '.join(key)}: sealed as {was}, and now {is_now}")
        elif moved:
            was, is_now = getattr(old, moved[0]), getattr(new, moved[0])
            lines.append(
                f"{' '.join(key)}: {moved[0]} was sealed as {was!r:.80}, and is now {is_now!r:.80}"
            )
    return lines


def compare_files(folder: Path, replayed: Files) -> Iterator[str]:
    """The first line at which each file differs from its replay."""
    for name, data in replayed.items():
        if not (folder / name).is_file():
            yield f"{name} is missing"
        elif (found := (folder / name).read_bytes()) != data:
            pairs = enumerate(zip_longest(found.splitlines(True), data.splitlines(True)), 1)
            number, lines = next((n, pair) for n, pair in pairs if pair[0] != pair[1])
            has, gives = ((line or b"").decode("utf-8", "replace").strip()[:140] for line in lines)
            yield f"{name}:{number} has {has!r}, but the replay gives {gives!r}"
