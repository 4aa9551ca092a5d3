"""What `compute_kpi` and `compute_period` call, beside the rules."""

from contextlib import suppress

import pandas as pd

from kpibook.audit.restatement import find_restated
from kpibook.config.curated import Curated
from kpibook.config.settings import name_week
from kpibook.errors import UserError, name_some
from kpibook.files import sha256
from kpibook.model.tables import CELLS, REVIEW, WITNESS, Files, encode_frames
from kpibook.model.workspace import DOCUMENT
from kpibook.progress import log
from kpibook.record.derive import encode_period
from kpibook.record.document import Document
from kpibook.record.history import History
from kpibook.runner.stage import Stage
from kpibook.scoring.review import join_reviews
from kpibook.scoring.verdicts import tabulate_witnesses
from kpibook.sources import ARCHIVE, SOURCES, ZARR
from kpibook.sources.capture import Capture
from kpibook.weeks import is_date


def load_inputs(stage: Stage) -> tuple[Capture, Capture | None, Curated]:
    """The archive's capture, the stores' if there is one, and the curated files."""
    stage.require_scorable()
    return stage.captures[ARCHIVE], stage.captures.get(ZARR), stage.curated.check()


def assemble_period(stage: Stage, history: History) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A period's cells, and the revision that each came from."""
    if is_date(stage.name):
        raise UserError(f"{stage.name} is a date. Its notebook is compute_kpi.")
    cells, sources = history.assemble(stage.period_weeks)
    if cells.empty:
        raise UserError(f"No sealed report has scored a week of {stage.name}.")
    return cells, _find_standing_sources(stage, history, cells, sources)


def _find_standing_sources(
    stage: Stage, history: History, cells: pd.DataFrame, latest: pd.DataFrame
) -> pd.DataFrame:
    """The sources of a sealed revision that says all that the `latest` would, or else those.

    A period then keeps its revision when a later report only gives it the same cells again.
    """
    entry, weeks = history.manifest.periods.get(stage.name), stage.period_weeks
    if entry is None or all(listed.last_week != weeks[-1] for listed in entry.revisions):
        return latest

    def describe(sources: pd.DataFrame) -> tuple[str, object]:
        """The revision that these sources give, and what it would say besides its cells."""
        cited = sorted({*(sources.report + "/" + sources.revision)}, reverse=True)
        reports = list(map(history.resolve, cited))
        captures = {report.name: [*report.captures.values()] for report in reports}
        sent = find_restated(history, stage.name, cells, sources)
        files = encode_period(
            stage.name, stage.period_weeks, cells, sources, captures, sent, stage.curated.causes
        )
        document = Document.decode(files[DOCUMENT], stage.folder / DOCUMENT)
        heard = tabulate_witnesses(cells, [report.witnesses for report in reports])
        heard[WITNESS] = heard[WITNESS].assign(evidence="")  # Its words name the day of asking.
        heard[REVIEW] = join_reviews(cells, sources, {part.name: part.review for part in reports})
        said = document.model_dump(exclude={"revision", "tables", "restates"})
        return document.revision, (said, encode_frames(heard))

    checksum = sha256(CELLS.encode(cells))
    for listed in sorted(entry.revisions, key=lambda listed: listed is not entry.now):
        if listed.sha256[f"data/{CELLS.file}"] == checksum:
            with suppress(UserError):  # A period may have been restored without its reports.
                sources = history.resolve(f"{stage.name}/{listed.revision}").sources
                if listed is entry.now and sources.equals(latest):
                    return latest
                revision, said = describe(sources)
                if revision == listed.revision and said == describe(latest)[1]:
                    return sources
    return latest


def choose_example(
    cells: pd.DataFrame, metric: str, refdes: str | None, week: str | None
) -> pd.DataFrame:
    """One measured cell, or none: the lowest above 0 among those that fit."""
    fits = cells.refDes.str.contains((refdes or "").upper(), regex=False)
    if not fits.any():
        raise UserError(f"No instrument of this report has '{refdes}' in its refDes.")
    if week and not (fits := fits & (cells.week == name_week(week))).any():
        raise UserError(
            f"This report has no week labelled {name_week(week)}. Choose another `week`."
        )
    found = cells[fits & (cells.metric == metric) & (cells.reason == "measured")]
    return found.sort_values(
        "value", key=lambda values: values.mask(values == 0), kind="stable"
    ).head(1)


def write_report(stage: Stage, files: Files) -> Document:
    """Write the replayed files, but for those that the capturing stages have written."""
    theirs = {table.file for source in SOURCES.values() for table in source.derived}
    stage.write({name: data for name, data in files.items() if name not in theirs})
    report = Document.decode(files[DOCUMENT], stage.folder / DOCUMENT)
    for source, coverage in report.coverage.items():
        if coverage.kind == "none":
            log.warning("there is no weekly_science.csv, so C2 is blank (not_recorded)")
        if names := coverage.unobserved_instruments:
            log.warning("%s: weeks that could not be measured in %s", source, name_some(names, 200))
    log.info("%s", ". ".join([f"revision {report.revision}", *report.marks]))
    return report
