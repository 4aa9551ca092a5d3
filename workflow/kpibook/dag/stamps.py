"""Whether a stage is up to date, judged by content.

File times mislead after a clone, a copy or a restored backup, and Snakemake's own records do not
travel with `results/`. So each job ends by writing a stamp, a hash of all that it depended on, and
the plan deletes any stamp that no longer holds. To Snakemake that is a missing output.
"""

import os
from pathlib import Path

from kpibook import bundled
from kpibook.captures.capture import RECORD, SOURCES, Source
from kpibook.config.curated import BASELINE
from kpibook.config.rows import CORRECTIONS
from kpibook.evidence.manifest import FILE, Manifest
from kpibook.files import digest, read_json, sha256, sha256_file
from kpibook.stages.request import Request
from kpibook.stages.stage import Stage

CAPTURES: dict[str, Source] = {"crawl_archive": "archive", "score_qartod": "zarr"}
DERIVING = ("compute_kpi", "reconcile", "report", "evidence")


def stamp_path(folder: Path, step: str) -> Path:
    return folder / ".stamps" / step


def is_fresh(folder: Path, step: str, fingerprint: str) -> bool:
    stamp = stamp_path(folder, step)
    return stamp.exists() and stamp.read_text() == fingerprint


def fingerprint_stage(stage: Stage, step: str, manifest: Manifest) -> str:
    parts: list[object] = [bundled.code_digest(), sha256_file(bundled.NOTEBOOKS / f"{step}.ipynb")]
    curated = {name: sha256(data) for name, data in stage.curated.data.items()}
    if step == "crawl_archive":
        # The denominators decide whether a folder that is 404 means 0 bytes.
        parts += [_capture(stage, "archive"), stage.options.ignore]
        parts += [curated.get(BASELINE), curated.get(CORRECTIONS)]
    elif step == "score_qartod":
        parts += [_capture(stage, "zarr"), stage.options.decompose]
    elif step == "compute_kpi" and stage.is_period:
        parts.append(period_basis(stage, manifest))
    elif step == "compute_kpi":
        parts += [[_capture(stage, it) for it in SOURCES], curated, stage.options.model_dump()]
    else:
        entry = manifest.periods.get(stage.name)
        parts += [_hash(stage.folder / "report.json"), entry.sent[-1:] if entry else []]
        parts += [stage.settings.year_start_month, curated if stage.is_period else None]
        parts.append(period_basis(stage, manifest))
    return digest(parts)


def fingerprint_series(request: Request) -> str:
    results = request.settings.results_dir
    found = [
        os.path.relpath(os.path.join(top, name), results)
        for top, _, names in os.walk(results / "series")
        for name in names
    ]
    chosen = [request.selection.model_dump(), request.dates]
    settings = request.settings.lenses, request.settings.year_start_month
    return digest(
        [
            bundled.code_digest(),
            _hash(results / "published" / FILE),
            sorted(found),
            chosen,
            settings,
        ]
    )


def period_basis(stage: Stage, manifest: Manifest) -> str | None:
    return manifest.basis(stage.period_weeks(manifest)) if stage.is_period else None


def is_sealed(stage: Stage, manifest: Manifest) -> bool:
    """Whether the build in the stage's folder is its current revision, with both bag and ZIP."""
    entry, document = manifest.periods.get(stage.name), stage.folder / "report.json"
    if entry is None or not document.exists() or entry.basis != period_basis(stage, manifest):
        return False
    bag = stage.settings.results_dir / "published" / stage.name / entry.current
    is_current = read_json(document)["revision"] == entry.current
    return is_current and bag.is_dir() and bag.with_suffix(".zip").is_file()


def _capture(stage: Stage, source: Source) -> str | None:
    capture = stage.capture(source)
    if capture is None:
        return None
    # A placed table can be replaced within the second that its record was written in.
    return digest(
        [_hash(path) for path in (capture.folder / RECORD, *capture.folder.glob("weekly_*"))]
    )


def _hash(path: Path) -> str | None:
    return sha256_file(path) if path.exists() else None
