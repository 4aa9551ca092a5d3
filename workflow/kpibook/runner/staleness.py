"""The one place that decides whether a job is due.

Snakemake goes by the times of files and by its own notes, and a clone, a pull or a restored backup
spoils both. So each job leaves a record in `.jobs/`, with a hash of all that it rested on and the
checksum of each file that it wrote. A job is due if that record no longer holds, or if it has work
that no file shows, such as a source to read. Its rule then gets one more input, which is new.
"""

import sys
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from kpibook.bundled import NOTEBOOKS, PACKAGE
from kpibook.config.curated import BASELINE_FILE, CURATED_FILES, KEPT_FILES
from kpibook.config.rows import CAUSES_FILE, CORRECTIONS
from kpibook.files import digest, encode_json, sha256, sha256_file, write_atomic
from kpibook.model.workspace import DOCUMENT, INSTRUMENTS, JOBS, LENSES, SERIES
from kpibook.record.report import Report
from kpibook.runner.inputs import Inputs
from kpibook.sources import SOURCES, WITNESSES
from kpibook.sources.source import WITNESS_STAGE
from kpibook.weeks import Period

_FLAG = Path(".snakemake/kpibook/a-job-is-due")
"""One file serves all jobs, since Snakemake lists a folder only once while it plans."""
_READ_BY_PEOPLE = (".html", ".md", ".xlsx")
"""Saving such a file reruns nothing, so that nobody's edit is lost. The seal refuses it."""


class JobRecord(BaseModel):
    basis: str = ""
    files: dict[str, str] = {}

    @classmethod
    def read(cls, folder: Path, job: str) -> "JobRecord":
        """A record that is missing or damaged is an empty one, which never holds."""
        try:
            return cls.model_validate_json((folder / JOBS / f"{job}.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return cls()

    @classmethod
    def write(cls, folder: Path, job: str, basis: str, names: Iterable[str] = ()) -> None:
        files = {name: sha256_file(folder / name) for name in names if (folder / name).exists()}
        write_atomic(folder / JOBS / f"{job}.json", encode_json({"basis": basis, "files": files}))

    def list_changed(self, folder: Path) -> list[str]:
        """The job's files that are there, but hold other bytes than it wrote."""
        present = (name for name in self.files if (folder / name).exists())
        return [name for name in present if sha256_file(folder / name) != self.files[name]]


def flag_if_due(inputs: Inputs, job: str, is_dry_run: bool) -> list[Path]:
    """The extra input of a job that is due: a file that is newer than any output."""
    if not (reason := explain_due(inputs, job, is_dry_run)):
        return []
    if is_dry_run:
        print(f"{inputs.name} {job} is due: {reason}".strip(), file=sys.stderr)
    _FLAG.parent.mkdir(parents=True, exist_ok=True)
    _FLAG.write_text(uuid4().hex)  # Snakemake passes over a newer input that it has seen before.
    return [_FLAG]


def explain_due(inputs: Inputs, job: str, is_dry_run: bool = False) -> str:
    """Why a job must run, or nothing if it is up to date."""
    if work := _list_work(inputs, job, is_dry_run):
        return ", ".join(work)
    record = JobRecord.read(inputs.folder, job)
    if record.basis != hash_basis(inputs, job):
        return "the code, settings or inputs are not those that it last ran with"
    # Snakemake leaves a deleted file alone until a job needs it, and a report needs them all.
    spoilt = [name for name in record.files if not (inputs.folder / name).exists()]
    spoilt += [
        name for name in record.list_changed(inputs.folder) if not name.endswith(_READ_BY_PEOPLE)
    ]
    return f"{spoilt[0]} is not as it was written" if spoilt else ""


def _list_work(inputs: Inputs, job: str, is_dry_run: bool) -> list[str]:
    """What a job has to do that its record cannot show."""
    if job == "prepare":
        return inputs.list_chores(is_dry_run)
    if job == "seal":
        return [] if is_sealed(inputs) else ["this build is not the current revision"]
    sources = (source for source in (SOURCES | WITNESSES).values() if source.stage == job)
    return [decision.why for decision in map(inputs.decide, sources) if decision.reads]


def is_sealed(inputs: Inputs) -> bool:
    """Whether what is built in the folder is the current revision, with both bag and ZIP."""
    sealed, built = inputs.sealed, Report(inputs.folder)
    return bool(
        sealed
        and built.is_built
        and built.revision == sealed.revision
        and inputs.manifest.periods[inputs.name].basis == inputs.basis
        and sealed.is_built
        and sealed.packet.zip.is_file()
    )


def hash_basis(inputs: Inputs, job: str) -> str:
    """A hash of all that a job rests on: the package, its notebook, and what `_RESTS_ON` gives."""
    template = NOTEBOOKS / f"{job}.ipynb"
    code = code_digest(), template.exists() and sha256_file(template)
    return digest([code, [part(inputs) for part in _RESTS_ON.get(job, ())]])


def hash_histories(inputs: Inputs) -> str:
    """A hash of the site's series and its pages of instruments and lenses, and of their basis."""
    revisions = inputs.manifest.every_revision()
    dates = [(name, listed.sha256) for name, listed in revisions if name in inputs.manifest.reports]
    current = [listed.revision for listed in inputs.manifest.reports.values()]
    pages = (
        name
        for name in inputs.workspace.list_drawn()
        if name.startswith((SERIES, INSTRUMENTS, LENSES))
    )
    files = {name: sha256_file(inputs.folder / name) for name in pages}
    return digest([hash_basis(inputs, "histories"), dates, current, files])


def list_stages(inputs: Inputs) -> list[str]:
    """The notebooks that a built report comes by, in order."""
    built = Report(inputs.folder)
    if built.is_period:
        return ["compute_period", "reconcile", "report", "evidence"]
    stages = ["crawl_baseline"] if read_notebook(inputs, "crawl_baseline") else []
    stages += [source.stage for source in built.captures if built.find_receipts(source)]
    stages += [WITNESS_STAGE] if built.witnesses else []
    return [*stages, "compute_kpi", "reconcile", "report", "evidence"]


def read_notebook(inputs: Inputs, stage: str) -> bytes | None:
    """A stage's executed notebook, if it is as its job wrote it or as it was last sealed."""
    name, sealed = f"notebooks/{stage}.ipynb", inputs.sealed
    if not (inputs.folder / name).exists():
        return None
    checksum = sha256(data := (inputs.folder / name).read_bytes())
    if checksum == JobRecord.read(inputs.folder, stage).files.get(name):
        return data
    return (
        data
        if sealed and sealed.is_built and checksum == sealed.packet.find_checksum(name)
        else None
    )


def _curated(inputs: Inputs, names: Iterable[str]) -> object:
    return [sha256(inputs.curated.data.get(name, b"")) for name in names]


def _captured(inputs: Inputs) -> object:
    return {str(source): kept.model_dump(mode="json") for source, kept in inputs.kept.items()}


def _scores(inputs: Inputs) -> object:
    return (inputs.folder / DOCUMENT).exists() and sha256_file(inputs.folder / DOCUMENT)


def _revisions(inputs: Inputs) -> object:
    """The revisions that a period is made of, and those of the period before it."""
    before = Period.parse(inputs.name, inputs.settings.year_start_month).previous()
    return inputs.basis, before and inputs.manifest.basis(before.weeks(()))


def _comparisons(inputs: Inputs) -> object:
    """What a report is compared with. A period is held to today's curated files too."""
    built, manifest = Report(inputs.folder), inputs.manifest
    before = manifest.find_predecessor(inputs.name, built.revision if built.is_built else "")
    sent = manifest.list_sent(None if inputs.is_period else inputs.name)
    return (
        before,
        [sending.id for sending in sent],
        inputs.is_period and _curated(inputs, CURATED_FILES),
    )


def _findings(inputs: Inputs) -> object:
    stages = Report(inputs.folder).is_built and list_stages(inputs)
    return stages, JobRecord.read(inputs.folder, "reconcile").files


def _year(inputs: Inputs) -> object:
    return inputs.settings.year_start_month


def _site_settings(inputs: Inputs) -> object:
    settings = inputs.settings.export("lenses", "targets", "year_start_month")
    return settings, _curated(inputs, [CAUSES_FILE])


_RESTS_ON: dict[str, list[Callable[[Inputs], object]]] = {
    "crawl_archive": [
        lambda inputs: inputs.options.ignore,
        partial(_curated, names=[BASELINE_FILE, CORRECTIONS]),
    ],
    "score_qartod": [lambda inputs: inputs.options.decompose],
    "compute_kpi": [lambda inputs: inputs.options, _captured, partial(_curated, names=KEPT_FILES)],
    "compute_period": [_revisions],
    "reconcile": [_scores, _comparisons, _year],
    "report": [_scores, _findings, _year],
    "evidence": [_scores],
    "histories": [_site_settings],
    "front_door": [
        _site_settings,
        lambda inputs: inputs.manifest.encode(),
        lambda inputs: len(inputs.workspace.list_drawn()),
    ],
}


@cache
def code_digest() -> str:
    """A hash of the package, so that an edit to it counts as a changed input."""
    files = [*PACKAGE.rglob("*.py"), *(PACKAGE / "views" / "templates").rglob("*.*")]
    return digest({path.relative_to(PACKAGE).as_posix(): sha256_file(path) for path in files})
