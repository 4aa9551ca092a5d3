"""All that the Snakefile needs to know, settled before the DAG is built."""

import datetime as dt
import re
import sys
from pathlib import Path
from typing import Any

from kpibook import bundled
from kpibook.captures.capture import SOURCES, TABLES, Source, tidy
from kpibook.captures.earlier import find_dropped
from kpibook.captures.placed import adopt_placed_tables
from kpibook.captures.policy import Decision
from kpibook.config.curated import BASELINE, FILES, Curated
from kpibook.dag import stamps
from kpibook.dag.stamps import CAPTURES, DERIVING, stamp_path
from kpibook.errors import UserError, plain_errors
from kpibook.evidence.manifest import Manifest
from kpibook.evidence.redact import make_redactor
from kpibook.files import write_atomic
from kpibook.locks import RUN, take_lock
from kpibook.metrics import METRICS
from kpibook.progress import log, log_to
from kpibook.sources.faults import Replies
from kpibook.stages.folder import unpack_captures, unpack_report
from kpibook.stages.request import Request, Selection
from kpibook.stages.stage import CONFIG, STARTED_MARK, Stage, insist_working_folder
from kpibook.weeks import Period, insist_not_ahead, today

_STEPS = {
    "baseline": (),
    "archive": ("crawl_archive",),
    "zarr": ("score_qartod",),
    "what_if": (),
    "kpi": (*CAPTURES, "compute_kpi"),
    "plot": (*CAPTURES, "compute_kpi", "reconcile", "report"),
}


class Plan:
    """`is_main` is False in a cluster's copy of Snakemake, which must only read."""

    metrics = METRICS
    rules = (*CAPTURES, *DERIVING, "what_if")

    def __init__(self, config: dict[str, Any], is_main: bool) -> None:
        with plain_errors():
            insist_working_folder()
            request = Request.receive().with_config(config)
            # A date on the command line beats a period in the file.
            asks_for_date = "date" in request.config and "period" not in request.config
            self.period = None if asks_for_date else request.settings.period
            date = request.settings.date or today()
            self.request = request.with_config({"date": date, "period": self.period})
            self.request.send()
            self.settings, self.goal = self.request.settings, self.request.goal
            self.results = self.settings.results_dir
            self._lock = take_lock(self.results, RUN) if is_main else None
            self.manifest = Manifest.read(self.results / "published")
            self.curated = Curated.read(CONFIG, self.request.instead)
            self.steps = _STEPS.get(self.goal, (*CAPTURES, *DERIVING))
            self.stages = {name: self._open(name, is_main) for name in self._choose_names(is_main)}
            self.decisions = self._decide()
            if is_main:
                self._check_curated(may_fetch=bool(self.curated.problems))
                self._expire_stamps()

    def _choose_names(self, is_main: bool) -> list[str]:
        if self.goal == "periods" or (self.period and self.goal == "report"):
            return self._choose_periods(self.period)
        if self.goal != "backfill":
            return [str(self.settings.date)]
        rebuild = self.request.force and self.request.selection == Selection()
        names = []
        for name in self.request.dates:
            stage = Stage(name, self.request)
            if name not in self.manifest.periods or (rebuild and not self._is_imported(name)):
                names.append(name)
            elif is_main and stamps.is_sealed(stage, self.manifest):
                unpack_report(self._packet(name), stage.folder)
        return names

    def _is_imported(self, name: str) -> bool:
        return any(it.origin == "imported" for it in self.manifest.periods[name].revisions)

    def _choose_periods(self, name: str | None) -> list[str]:
        year_start, known = self.settings.year_start_month, self.manifest.weeks
        if not known:
            raise UserError("Periods are built from sealed reports. Run or import one first.")
        if name is None:
            return self.manifest.periods_behind(year_start)
        if not known & set(Period.parse(name, year_start).weeks(known)):
            raise UserError(
                f"No sealed report holds a week of {name}. They hold the weeks labelled "
                f"{min(known)} to {max(known)}."
            )
        return [name]

    def _packet(self, name: str) -> Path:
        return self.results / "published" / name / self.manifest.periods[name].current / "data"

    def _open(self, name: str, is_main: bool) -> Stage:
        stage = Stage(name, self.request)
        stage.curated = self.curated
        if not stage.is_period:
            insist_not_ahead(dt.date.fromisoformat(name))
        if is_main and not stage.is_period and self.goal != "baseline":
            tidy(stage.folder)
            # A pruned date comes back from its packet. Its sources have moved on since.
            if name in self.manifest.periods:
                unpack_captures(self._packet(name), stage.folder)
            adopt_placed_tables(stage.folder, self.settings, self.curated.baseline)
        return stage

    def _decide(self) -> dict[tuple[str, Source], Decision]:
        latest = self.manifest.latest_report
        dated = [it for it in self.stages.values() if not it.is_period and self.goal != "baseline"]
        for stage in dated:
            archive = stage.capture("archive")
            if self.goal in SOURCES and archive and archive.kind == "imported":
                raise UserError(
                    f"{stage.name} was imported, and its sources have moved on since. To read "
                    f"them all the same, run: kpibook run --date {stage.name} --refresh"
                )
            if self.goal in ("kpi", "plot", "what_if") and archive is None:
                raise UserError(
                    f"{stage.folder / TABLES['archive']} does not exist. Run: crawl_archive "
                    f"--date {stage.name}"
                    + (f". The latest sealed date is {latest}." if latest else "")
                )
            if self.goal in ("kpi", "plot", "what_if") and BASELINE not in self.curated.data:
                raise UserError(
                    f"{self.curated.sources[BASELINE]} does not exist. Run: crawl_baseline"
                )
        sources = [it for it in SOURCES if self.goal == it or self.goal not in SOURCES]
        return {(stage.name, it): stage.decide(it) for stage in dated for it in sources}

    def _check_curated(self, may_fetch: bool) -> None:
        """Report every slip at once, against the instruments that each report will have."""
        fresh = {name: it for (name, _), it in self.decisions.items() if it.action == "read"}
        catalog = self._fetch_instruments(min(fresh)) if fresh and may_fetch else []
        for (name, _), decision in self.decisions.items():
            kept = self.stages[name].capture("archive") or decision.base or decision.current
            if instruments := catalog if name in fresh else kept.instruments if kept else []:
                self.curated.find_problems(instruments, decision.window.weeks)
        try:
            for name, decision in fresh.items() if catalog else ():
                earlier = self.stages[name].list_earlier(decision)
                find_dropped(name, catalog, earlier, self.settings.accept_removals)
            self.curated.check()
        except UserError as error:
            for name in fresh if self.goal == "report" else ():
                write_atomic(self.results / name / STARTED_MARK, b"")
                log_to(self.results / name)
                log.error("%s", make_redactor(self.settings)(str(error)))
            raise

    def _fetch_instruments(self, name: str) -> list[str]:
        from kpibook.sources.catalog import fetch_catalog  # httpx is slow to import.

        try:
            return list(fetch_catalog(self.settings, Replies(self.results / name)).stores)
        except UserError as error:
            self.curated.problems.append(str(error))
            return []

    def check_sources(self) -> None:
        """Snakemake calls this before the first job, and not in a dry run."""
        with plain_errors():
            self._check_curated(may_fetch=True)

    def _expire_stamps(self) -> None:
        stale = [
            stamp_path(self.stages[name].folder, step)
            for step in self.steps
            for name in self.wants(step)
            if not self._is_up_to_date(self.stages[name], step)
        ]
        stale += [stamp_path(self.stages[it].output, "compute_kpi") for it in self.wants("what_if")]
        if "evidence" in self.steps:
            fingerprint = stamps.fingerprint_series(self.request)
            if self.request.force or not stamps.is_fresh(self.results, "series", fingerprint):
                stale.append(stamp_path(self.results, "series"))
        for stamp in stale:
            stamp.unlink(missing_ok=True)

    def _is_up_to_date(self, stage: Stage, step: str) -> bool:
        if self.request.force or (
            step in CAPTURES and self.decisions[stage.name, CAPTURES[step]].reads
        ):
            return False
        fingerprint = stamps.fingerprint_stage(stage, step, self.manifest)
        return (
            stamps.is_fresh(stage.folder, step, fingerprint)
            and all(Path(page).exists() for page in self.logs(step, stage.name).values())
            and (step != "evidence" or stamps.is_sealed(stage, self.manifest))
        )

    # What follows is the Snakefile's vocabulary.

    def wants(self, step: str) -> list[str]:
        """The reports for which this request needs a rule's outputs."""
        if step == "what_if":
            return list(self.stages) if self.goal == "what_if" else []
        names = list(self.stages) if step in self.steps else []
        return [name for name in names if step not in CAPTURES or self._has_receipts(name, step)]

    def _has_receipts(self, name: str, step: str) -> bool:
        """Whether the step has, or is about to have, receipts to derive its table from."""
        decision = self.decisions.get((name, CAPTURES[step]))
        return bool(
            decision and (decision.reads or (decision.current and decision.current.has_receipts))
        )

    def only(self, step: str) -> str:
        """A wildcard constraint. It keeps a rule from claiming a table that was placed by hand."""
        return "|".join(map(re.escape, self.wants(step))) or "(?!)"

    def path(self, name: str) -> str:
        return str(self.results / "{report}" / name)

    def template(self, step: str) -> Path:
        return bundled.NOTEBOOKS / f"{step}.ipynb"

    def logs(self, step: str, folder: str = "{report}") -> dict[str, str]:
        """The executed notebook and its page are logs, so that they outlive a failure."""
        stem = self.results / folder / "notebooks" / step
        return {"notebook": f"{stem}.ipynb", "page": f"{stem}.html"}

    def job(self, step: str) -> list[str]:
        return [sys.executable, "-m", "kpibook.dag.job", step]

    @property
    def baseline_to_make(self) -> list[Path]:
        """The baseline is an output only while there is none that Snakemake could delete."""
        may_crawl = self.goal in ("report", "backfill") and bool(self.decisions)
        return [CONFIG / BASELINE] if may_crawl and not (CONFIG / BASELINE).exists() else []

    @property
    def baseline(self) -> list[Path]:
        return [CONFIG / BASELINE] if (CONFIG / BASELINE).exists() else self.baseline_to_make

    @property
    def baseline_date(self) -> str:
        return max((name for name, _ in self.decisions), default=str(self.settings.date))

    def kpi_inputs(self, wildcards: Any) -> list[Path]:
        stage = self.stages[wildcards.report]
        if stage.is_period:
            weeks = stage.period_weeks(self.manifest)
            return [self._packet(name) / "cells.csv" for name in self.manifest.touching(weeks)]
        sources = [it for it in SOURCES if self.decisions[stage.name, it].action != "skip"]
        return [*(stage.folder / TABLES[it] for it in sources), *(CONFIG / name for name in FILES)]

    def crawl_first(self, wildcards: Any) -> list[Path]:
        both = [self.decisions.get((wildcards.report, source)) for source in SOURCES]
        crawl = stamp_path(self.results / wildcards.report, "crawl_archive")
        return [crawl] if all(decision and decision.reads for decision in both) else []

    def earlier_seal(self, wildcards: Any) -> list[Path]:
        """In a backfill each date is compared with the one before, so it waits for that seal."""
        earlier = [
            name for name in self.stages if name < wildcards.report and self.goal == "backfill"
        ]
        return [stamp_path(self.results / name, "evidence") for name in earlier[-1:]]
