"""Verify a packet where it lies: replay it, follow a period to its reports, and ask a manifest."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
from pydantic import ValidationError

from kpibook.config.locations import local_path
from kpibook.config.settings import Settings
from kpibook.errors import UserError, count, name_some, raise_all
from kpibook.model.tables import CELLS, records
from kpibook.model.workspace import DOCUMENT, PUBLISHED
from kpibook.record.bag import TAG_MANIFEST, Bag
from kpibook.record.derive import encode_period
from kpibook.record.document import REVISION_PATTERN, Document
from kpibook.record.headline import check_headline
from kpibook.record.manifest import FILE, Manifest
from kpibook.record.manifest_notes import has_journal
from kpibook.record.replay import (
    KEY,
    Verdict,
    check_verdicts,
    list_differences,
    parsing,
    read_document,
    replay_whole,
)
from kpibook.record.report import Report
from kpibook.record.zips import OpenPacket, open_packet
from kpibook.scoring.periods import Candidate, PeriodSources, assemble
from kpibook.weeks import is_date


def verify_packet(
    packet: OpenPacket, trusted: Manifest | None = None, tables_only: bool = False
) -> Verdict:
    """Raise a UserError that names what is wrong, or say what was checked."""
    report = read_document(packet.bag)
    vouching = _hold_to_manifests(packet, report, trusted)
    verdict = replay_whole(packet.bag, report)
    if report.origin == "reports":
        # The reports stay unpacked until the period's verdicts have been held to their witnesses.
        with ExitStack() as unpacked:
            reports = _verify_reports(packet, verdict, trusted, tables_only, unpacked)
            _check_chain(verdict, reports)
            verdict.notes += check_verdicts(packet.bag, verdict, reports)
    if not tables_only:
        with parsing(packet.bag):
            verdict.notes += check_headline(Report(packet.bag.folder / "data"))
    verdict.notes += vouching or [
        "No manifest vouches that this is the packet that was sealed. Give one with --manifest.",
        "Until then its name, its other files and its other words are unproved.",
    ]
    return verdict


def fetch_manifest(location: str) -> Manifest:
    """Read a manifest from a file or a URL. No message repeats the URL, which may hold a secret."""
    from kpibook.sources.http import FetchError, fetch_url  # httpx is slow to import.

    try:
        if location.lower().startswith(("http://", "https://")):
            manifest = Manifest.model_validate_json(fetch_url(location, Settings().timeout_seconds))
        elif (path := local_path(location)).name == FILE and has_journal(path.parent):
            manifest = Manifest.read(path.parent)  # In a clone, the file is absent or may be stale.
        else:
            manifest = Manifest.model_validate_json(path.read_bytes())
    except (FetchError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UserError(f"The manifest could not be read ({cause}). Check --manifest.") from None
    except ValidationError:
        manifest = Manifest()
    if not manifest.periods:
        raise UserError(f"What --manifest names lists no packet. Give {PUBLISHED}/{FILE}.")
    return manifest


def _hold_to_manifests(packet: OpenPacket, report: Document, trusted: Manifest | None) -> list[str]:
    manifests = {"The manifest that you gave": trusted} if trusted else {}
    for place in {Path(os.path.abspath(packet.place)), packet.place.resolve()}:
        for depth, folder in enumerate(place.parents):
            if folder.name == PUBLISHED and (
                depth == 1 or (folder / FILE).exists() or has_journal(folder)
            ):
                manifests["The manifest beside it"] = Manifest.read(folder)
                own = folder / report.name / report.revision
                if place not in (own, own.with_suffix(".zip")):
                    raise UserError(
                        f"It is {own.relative_to(folder)}, but lies in another's place."
                    )
    return [
        _hold_to(manifest, label, packet.bag, report, allow_twins=manifest is trusted)
        for label, manifest in manifests.items()
    ]


def _hold_to(manifest: Manifest, label: str, bag: Bag, report: Document, allow_twins: bool) -> str:
    """A twin is the same revision as another clone sealed it, which may have been handed out."""
    entry = manifest.periods.get(report.name)
    if entry is None or (listed := entry.find(report.revision)) is None:
        raise UserError(f"{label} does not list {report.name}/{report.revision}.")
    twins = listed.also_sealed_as if allow_twins else []
    if bag.checksums[TAG_MANIFEST] not in (listed.sha256.get(TAG_MANIFEST), *twins):
        raise UserError(f"This is not the packet that {label.lower()} lists: its checksums differ.")
    state = "the current revision" if entry.current == report.revision else "since superseded"
    sent = ", and as sent to the funder" if report.revision in entry.sent else ""
    return f"{label} lists this very packet, as {state}{sent}."


def _find_report(packet: OpenPacket, name: str, revision: str) -> Path | None:
    """Find a period's report in the bundle, where `published/` has it, or beside the period."""
    if bundled := [
        place for place in packet.reports if (place.parent.name, place.stem) == (name, revision)
    ]:
        return bundled[0]
    period = packet.place
    here = Path(os.path.abspath(period)).parent
    places = (folder / revision for folder in (here.parent / name, here / name, here))
    kinds = ("", ".zip") if period.is_dir() else (".zip", "")
    found = (place.with_suffix(kind) for place in places for kind in kinds)
    return next(filter(Path.exists, found), None)


def _verify_reports(
    packet: OpenPacket,
    period: Verdict,
    trusted: Manifest | None,
    tables_only: bool,
    unpacked: ExitStack,
) -> list[Verdict]:
    """Each report that `sources.csv` names, latest first."""
    cited = Report(packet.bag.folder / "data").list_cited()[::-1]
    is_sound = all(
        is_date(name) and re.match(REVISION_PATTERN, revision) for name, revision in cited
    )
    if not cited or not is_sound or len(dict(cited)) < len(cited):
        raise UserError("data/sources.csv does not name one revision of each of some reports.")
    places = {"/".join(key): _find_report(packet, *key) for key in cited}
    if missing := [key for key, place in places.items() if place is None]:
        raise UserError(
            f"The period rests on {count(len(missing), 'report')} that could not be found: "
            f"{name_some(missing)}. Verify it inside published/, or ask for the ZIP that "
            f"`kpibook bundle {period.report.name}` makes."
        )
    if extra := [place for place in packet.reports if place not in places.values()]:
        raise UserError(f"The bundle holds {extra[0].name!r}, which the period does not rest on.")
    verdicts = []
    for key, place in places.items():
        try:
            report = unpacked.enter_context(open_packet(place or Path()))
            if str(Report(report.bag.folder / "data")) != key:
                raise UserError("Another packet lies in its place.")
            verdicts.append(verify_packet(report, trusted, tables_only))
        except UserError as error:
            raise UserError(f"The period rests on {key}, which fails. {error}") from None
    return verdicts


def _check_chain(period: Verdict, reports: Sequence[Verdict]) -> None:
    report = period.report
    raise_all(
        list(_find_contradictions(period, {part.report.name: part.cells for part in reports}))
    )

    def join(cells: Sequence[pd.DataFrame]) -> tuple[pd.DataFrame, pd.DataFrame]:
        pairs = zip((part.report for part in reports), cells, strict=True)
        return assemble(
            (Candidate(document.name, document.revision, own) for document, own in pairs),
            report.weeks,
        )

    captures = {part.report.name: part.captures for part in reports}
    if report.name == "all" and any({*part.report.weeks} - {*report.weeks} for part in reports):
        raise UserError("It lacks weeks that its reports hold, so it is not the whole record.")
    if period.is_earlier:
        is_as_given = report.synthetic == any(part.report.synthetic for part in reports)
    else:
        cells, sources = join([part.cells for part in reports])
        files = encode_period(
            report.name,
            report.weeks,
            cells,
            sources,
            captures,
            report.restates,
            report.causes,
            list(report.headline),
        )
        is_as_given = Document.model_validate_json(files[DOCUMENT]) == report
    if not is_as_given:
        raise UserError("Its reports give another period: it lacks scores or marks that they have.")
    names, period.is_followed = name_some([part.report.name for part in reports[::-1]], 12), True
    period.notes.append(
        f"Each score is as in the report that it came from, and each report was replayed: {names}."
    )
    if trusted := [part.report.name for part in reports[::-1] if part.report.origin != "receipts"]:
        period.notes.append(
            f"Tables that have no receipts are taken on trust in {name_some(trusted, 12)}."
        )
    if earlier := [part for part in (period, *reports) if part.is_earlier]:
        today, _ = join(
            [part.cells if part.rescored is None else part.rescored for part in reports]
        )
        period.differences = list_differences(period.cells, today)
        period.release = earlier[0].release
        period.notes.append(
            "It rests on an earlier calculation version, so its weeks were scored again by "
            "today's rules from its reports' inputs."
        )


def _find_contradictions(period: Verdict, reports: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    sources = PeriodSources(period.sources)
    named = [
        (found := sources.find(cell)) and found.report for cell in period.cells[KEY].itertuples()
    ]
    for name, taken in period.cells.groupby(pd.Series(named, dtype=object).fillna("")):
        given = reports.get(str(name), CELLS.frame())
        matched = taken.merge(given.drop_duplicates(), how="left", indicator=True)
        for cell in records(matched[matched["_merge"] == "left_only"][KEY]):
            where = f"the report of {name}" if name else "any report"
            yield f"data/{CELLS.file}: {' '.join(cell)} is not as in {where}"
