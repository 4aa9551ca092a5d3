"""What goes into a packet, and the two files that tell an auditor what it proves."""

import platform
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from kpibook import __version__
from kpibook.audit.checks import MEANINGS, totals
from kpibook.bundled import code_digest
from kpibook.config.curated import KEPT_FILES
from kpibook.config.settings import RECORDED, Settings
from kpibook.files import encode_json
from kpibook.model.metrics import METRICS, heatmap_file
from kpibook.model.tables import (
    BASELINE,
    BASELINE_DAYS,
    CHECKS,
    FINDINGS,
    LISTINGS,
    WEEKLY_DELIVERY,
    Files,
)
from kpibook.model.workspace import CONFIG, DOCUMENT, PAGE, TEAM_NOTE
from kpibook.progress import LOG
from kpibook.record.report import ReportFolder, is_as_run, read_noted_checksum
from kpibook.runner.redact import redact_log
from kpibook.sources.witness import STAGE
from kpibook.views.html import render
from kpibook.views.nav import IN_PACKET, link_report
from kpibook.views.story import PAGE_LAYOUT
from kpibook.views.workbook import LAYOUT
from kpibook.weeks import timestamp

README = "README.txt"
EVIDENCE, SETTINGS, VERSIONS = PACKET_ONLY = "evidence.json", "settings.json", "versions.json"
DRAWN = PAGE, "kpi_notes.md", "kpi.xlsx"
"""The page, the note and the workbook, which must show the figures of the tables."""

_EXTRAS = [
    *(it.file for it in FINDINGS),
    *("metrics.json", *DRAWN, *map(heatmap_file, METRICS)),
    *(f"{CONFIG}/{name}" for name in KEPT_FILES),
    TEAM_NOTE,
    *(f"baseline/{it.file}" for it in (BASELINE, BASELINE_DAYS, LISTINGS, WEEKLY_DELIVERY)),
    *("baseline/summary.md", f"baseline/replaced-{'[0-9a-f]' * 8}.csv"),
]
_REPLAYS = {
    "receipts": "from the receipts in capture/ and the curated files in config/",
    "weekly_tables": "from capture/ and config/; one or both weekly tables came without receipts",
    "imported": "from the published tables, which have no receipts and so are taken on trust",
    "reports": "from cells.csv, which was taken from the sealed reports named in sources.csv",
}
_NOT_PROVED = [
    "That the sources told the truth: receipts are kpibook's own record of what they said.",
    "That the curated rows are right: they are the data team's statements.",
    "That files hold good data: C1 and C3 count listed bytes, which are rounded by up to 5.2%.",
    "That any other file is right, or the incidents, alerts and comparisons that are shown: "
    "they are only checksummed.",
    "Who made this packet: it is not signed. Hold it to a manifest that you trust, with "
    "kpibook verify --manifest.",
]


def describe_evidence(built: ReportFolder) -> dict[str, object]:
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
    return {
        "kpibook": __version__,
        "code_sha256": code_digest(),
        "workbook_layout": LAYOUT,
        "page_layout": PAGE_LAYOUT,
        "python": platform.python_version(),
        "libraries": dict(sorted((it.name.lower(), it.version) for it in metadata.distributions())),
    }


def _is_own(path: Path) -> bool:
    """Whether a notebook, or a notebook's page, is there as its job left it."""
    if path.suffix == ".html":
        return read_noted_checksum(path) is not None
    return path.exists() and is_as_run(path)


def list_stages(built: ReportFolder) -> list[str]:
    """The notebooks that a report comes by, in order."""
    if built.document.origin == "reports":
        return ["compute_period", "reconcile", "report", "evidence"]
    first = ["crawl_baseline"] * _is_own(built.folder / "notebooks/crawl_baseline.html")
    reading = [source.stage for source in built.captures if built.find_receipts(source)]
    reading += [STAGE] * bool(built.testimonies)
    return [*first, *reading, "compute_kpi", "reconcile", "report", "evidence"]


def gather_packet(built: ReportFolder, settings: Settings) -> Files:
    """Every file of a report's packet. Each is named here, so that nobody's own file goes in."""
    folder, report = built.folder, built.document
    paths = {name: folder / name for name in [*report.tables, DOCUMENT, *built.list_comparisons()]}
    notebooks = [
        f"notebooks/{it}.{kind}" for it in list_stages(built) for kind in ("ipynb", "html")
    ]
    paths |= {name: folder / name for name in notebooks if _is_own(folder / name)}
    for pattern in _EXTRAS:
        paths |= {path.relative_to(folder).as_posix(): path for path in folder.glob(pattern)}
    files = {name: path.read_bytes() for name, path in paths.items()}
    recorded = settings.disclose(*RECORDED)
    for source, capture in built.captures.items():
        recorded |= capture.read_with
        files |= {f"capture/{source}/{name}": it for name, it in capture.read_files().items()}
    for witness, testimony in built.testimonies.items():
        files |= {f"capture/{witness}/{name}": it for name, it in testimony.read_files().items()}
    if (folder / LOG).exists():
        files[LOG] = redact_log((folder / LOG).read_bytes(), settings)
    files = link_report(files, report.name, report.revision, IN_PACKET)
    readme = render(
        README,
        report=report,
        cited=built.list_cited(),
        has_notebooks=any(it.startswith("notebooks/") for it in files),
        version=__version__,
    ).text
    return files | {
        README: readme.encode(),
        EVIDENCE: encode_json(describe_evidence(built)),
        SETTINGS: encode_json(recorded),
        VERSIONS: encode_json(describe_versions()),
    }
