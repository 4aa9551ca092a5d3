"""What goes into a packet, and the two files that tell an auditor what it proves."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from typing import Any

from kpibook import __version__
from kpibook.audit.checks import MEANINGS, totals
from kpibook.config.curated import KEPT_FILES
from kpibook.config.settings import RECORDED, Settings
from kpibook.errors import UserError
from kpibook.files import encode_json
from kpibook.model.metrics import METRICS, heatmap_file
from kpibook.model.tables import (
    BASELINE,
    BASELINE_DAYS,
    CHECKS,
    COMPARISON,
    FINDINGS,
    LISTINGS,
    RESTATEMENT,
    WEEKLY_DELIVERY,
    Files,
)
from kpibook.model.workspace import (
    CONFIG,
    DOCUMENT,
    NOTE,
    PAGE,
    SLIDE,
    TEAM_NOTE,
    WORKBOOK,
    name_bundle,
)
from kpibook.progress import LOG
from kpibook.record.history import History
from kpibook.record.packet import EVIDENCE, README, SETTINGS, VERSIONS
from kpibook.record.report import Report
from kpibook.record.zips import encode_zip, require_within_limits
from kpibook.runner.redact import redact_log
from kpibook.runner.staleness import code_digest
from kpibook.views.html import IN_PACKET, move_pages, render
from kpibook.views.stage_pages import draw_stage_page
from kpibook.weeks import timestamp

_EXTRAS = [
    *("metrics.json", PAGE, NOTE, WORKBOOK, SLIDE, *map(heatmap_file, METRICS)),
    *(f"{CONFIG}/{name}" for name in KEPT_FILES),
    TEAM_NOTE,
    *(f"baseline/{table.file}" for table in (BASELINE, BASELINE_DAYS, LISTINGS, WEEKLY_DELIVERY)),
    *("baseline/summary.md", f"baseline/replaced-{'[0-9a-f]' * 8}.csv"),
]
_REPLAYS = {
    "receipts": "from the receipts in capture/ and the team's settings in config/",
    "weekly_tables": "from capture/ and config/; one or both weekly tables came without receipts",
    "imported": "from the published tables, which have no receipts and so are taken on trust",
    "reports": "from cells.csv, which was taken from the sealed reports named in sources.csv",
}
_NOT_PROVED = [
    "That the sources told the truth: receipts are kpibook's own record of what they said.",
    "That the curated rows are right: they are the data team's statements.",
    "That files hold good data: C1 and C3 count listed bytes, which are rounded by up to 5.2%.",
    "That any other file is right, or any words of the page, the note and the workbook beyond "
    "the headline and its marks: they are only checksummed.",
    "Who made this packet: it is not signed. Hold it to a manifest that you trust, with "
    "kpibook verify --manifest.",
]


def describe_evidence(built: Report) -> dict[str, object]:
    report, checks = built.document, totals(CHECKS.read(built.folder))
    return {
        "schema_version": 1,
        "name": report.name,
        "revision": report.revision,
        "sealed_at": timestamp(),
        "kpibook_version": __version__,
        "calculation_version": report.calculation_version,
        "marks": report.marks,
        "captures": {
            source.name: capture.model_dump(
                include={"kind", "captured_at", "catalog_captured_at", "attempts"}
            )
            for source, capture in built.captures.items()
        },
        "replayable_from_receipts": report.origin == "receipts",
        "replay": _REPLAYS[report.origin],
        "replayed_files": [*report.tables, DOCUMENT],
        "checks": checks,
        "checked": [MEANINGS[name] for name, status in checks.items() if status != "unavailable"],
        "not_checked": [
            f"{MEANINGS[name]}: there are no receipts here to count"
            for name, status in checks.items()
            if status == "unavailable"
        ],
        "not_proved": _NOT_PROVED,
    }


@cache
def describe_versions() -> dict[str, Any]:
    libraries = (library.metadata for library in metadata.distributions())
    return {
        "kpibook": __version__,
        "code_sha256": code_digest(),
        "python": platform.python_version(),
        "libraries": dict(sorted((about["Name"].lower(), about["Version"]) for about in libraries)),
    }


def gather_packet(built: Report, settings: Settings, notebooks: Mapping[str, bytes]) -> Files:
    """Every file of a report's packet. Each is named here, so that nobody's own file goes in.

    `notebooks` are the executed ones, by stage.
    """
    folder, report = built.folder, built.document
    findings = (table.file for table in (*FINDINGS, COMPARISON, RESTATEMENT) if built.has(table))
    paths = {name: folder / name for name in [*report.tables, DOCUMENT, *findings]}
    for pattern in _EXTRAS:
        paths |= {path.relative_to(folder).as_posix(): path for path in folder.glob(pattern)}
    files = {name: path.read_bytes() for name, path in paths.items()}
    recorded = settings.disclose(*RECORDED)
    for source, capture in built.kept.items():
        recorded |= {} if source.is_witness else capture.read_with
        files |= {f"capture/{source}/{name}": data for name, data in capture.read_files().items()}
    if (folder / LOG).exists():
        files[LOG] = redact_log((folder / LOG).read_bytes(), settings)
    files |= {f"notebooks/{stage}.ipynb": data for stage, data in notebooks.items()}
    names = {*files, *(f"notebooks/{stage}.html" for stage in notebooks)}
    for stage, data in notebooks.items():
        page = draw_stage_page(data, stage, report.name, report, report.marks, names)
        files[f"notebooks/{stage}.html"] = page
    files = move_pages(files, IN_PACKET)
    readme = render(
        README,
        report=report,
        cited=built.list_cited(),
        has_notebooks=bool(notebooks),
        version=__version__,
    ).text
    return files | {
        README: readme.encode(),
        EVIDENCE: encode_json(describe_evidence(built)),
        SETTINGS: encode_json(recorded),
        VERSIONS: encode_json(describe_versions()),
    }


def encode_bundle(history: History, period: Report) -> bytes:
    if not period.is_period:
        raise UserError(
            f"{period.name} is a report, whose own ZIP holds all of it: {period.packet.zip}"
        )
    reports = history.open_cited(period)
    files = {f"{report}.zip": report.packet.read_zip() for report in (period, *reports)}
    readme = render("bundle.txt", period=period, reports=reports, version=__version__)
    files[README] = readme.text.encode()
    require_within_limits(f"A bundle of {period.name}", list(map(len, files.values())))
    return encode_zip(files, name_bundle(period.name, period.revision))
