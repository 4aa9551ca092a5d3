"""The `reconcile` stage: checks, changes, alerts and `metrics.json`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from kpibook import __version__
from kpibook.audit.alerts import Detail, raise_alerts
from kpibook.audit.changes import compare
from kpibook.audit.reconcile import MEANINGS, TOTAL, reconcile, totals
from kpibook.captures.capture import Capture, Source
from kpibook.config.curated import BASELINE, Curated
from kpibook.config.settings import Settings
from kpibook.evidence.document import Document
from kpibook.evidence.history import SCORE_COLUMNS, History, Sealed, is_recalculation
from kpibook.files import encode_json, write_atomic
from kpibook.metrics import METRICS
from kpibook.progress import log
from kpibook.scoring.means import DECIMALS, summarise
from kpibook.stages.stage import CONFIG
from kpibook.tables import (
    ALERTS,
    CELLS,
    CHANGES,
    CHECKS,
    COMPARISON,
    DAILY_DELIVERY,
    FILE_OUTCOMES,
    FLAG_COLUMNS,
    LISTINGS,
    RECORDS,
    RESTATEMENT,
    SKIPPED_FILES,
    SOURCES,
    STORES,
    WEEKLY_FLAGS,
    Table,
    records,
)
from kpibook.weeks import Period, Window, is_date

_ALERTS_REMEMBERED = 3
"""How many earlier reports an alert may take its id from."""


class Review:
    """Each method writes one file into the report's folder, and gives its table."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self.report, self.cells = Document.read(folder), CELLS.read(folder)
        self.history = History(settings.results_dir)
        self.predecessor = self.history.predecessor(self.report.name, self.report.revision)
        sent = self.history.last_sent(self.report.name)
        self.sent = sent if sent and sent.listed.revision != self.report.revision else None

    def _write(self, table: Table, frame: pd.DataFrame) -> pd.DataFrame:
        write_atomic(self.folder / table.file, table.encode(frame))
        return frame

    def _receipts(self, source: Source) -> Path | None:
        capture = Capture.find(self.folder, source)
        return capture.folder if capture and capture.has_receipts else None

    def write_checks(self) -> pd.DataFrame:
        days = {str(day) for day in Window.of(self.report.weeks).days}
        receipts = self._receipts("archive"), self._receipts("zarr")
        is_period = not is_date(self.report.name)
        checks = reconcile(self.folder, *receipts, days, self.report.options.ignore, is_period)
        for row in records(checks[checks.status == "failed"]):
            log.error("%s: check failed: %s", row.refDes, MEANINGS[row.check])
        return self._write(CHECKS, checks)

    def _compare(self, before: Sealed) -> pd.DataFrame:
        return compare(before.cells(), self.cells, is_recalculation(before.folder, self.folder))

    def write_changes(self) -> pd.DataFrame:
        (self.folder / RESTATEMENT.file).unlink(missing_ok=True)
        if self.sent:
            self._write(RESTATEMENT, self._compare(self.sent))
        before = self.predecessor
        return self._write(CHANGES, self._compare(before) if before else CHANGES.frame())

    def write_alerts(self, changes: pd.DataFrame) -> pd.DataFrame:
        archive, stores = self._receipts("archive"), self._receipts("zarr")
        detail = Detail(
            flags=WEEKLY_FLAGS.read(self.folder) if stores else WEEKLY_FLAGS.frame(),
            stores=STORES.read(stores) if stores else STORES.frame(),
            daily=DAILY_DELIVERY.read(self.folder) if archive else DAILY_DELIVERY.frame(),
            skipped=SKIPPED_FILES.read(self.folder) if archive else SKIPPED_FILES.frame(),
            changes=changes,
            listings=LISTINGS.read(archive) if archive else LISTINGS.frame(),
        )
        name = self.report.name
        earlier = [self.history.get(name), *self.history.earlier_reports(name)[:_ALERTS_REMEMBERED]]
        if not is_date(name):  # A period calls an episode what its reports called it.
            earlier += map(self.history.get, self.history.manifest.touching(self.report.weeks))
        known = [ALERTS.read_or_empty(sealed.folder) for sealed in earlier if sealed]
        curated = Curated.read(self.folder / CONFIG if is_date(name) else CONFIG)
        return self._write(ALERTS, raise_alerts(self.cells, curated, detail, known))

    def write_metrics(self, checks: pd.DataFrame, alerts: pd.DataFrame) -> dict[str, Any]:
        report = self.report
        metrics = {
            "schema_version": 1,
            "provenance": {
                "synthetic_data": report.synthetic,
                "name": report.name,
                "revision": report.revision,
                "origin": report.origin,
                "calculation_version": report.calculation_version,
                "kpibook_version": __version__,
            },
            "checks": totals(checks),
            "counts": self._count() | {"alerts": _tally(alerts.rule)},
            "context": {
                "compared_with": _figures(self.predecessor),
                "sent": _figures(self.sent),
                "earlier": self._earlier(),
                "rescore": self._dates_to_rescore(),
            },
        }
        write_atomic(self.folder / "metrics.json", encode_json(metrics))
        return metrics

    def _count(self) -> dict[str, Any]:
        """A count that has no receipts behind it is null."""
        counts: dict[str, Any] = dict.fromkeys(["listings", "files", "stores", "records", "flags"])
        if archive := self._receipts("archive"):
            counts["listings"] = _tally(LISTINGS.read(archive).outcome)
            counts["files"] = _sums(FILE_OUTCOMES.read(self.folder), FILE_OUTCOMES.columns[1:])
        if stores := self._receipts("zarr"):
            counts["stores"] = _tally(STORES.read(stores).outcome)
            counts["records"] = _sums(RECORDS.read(stores), ["records", "repeated"])
            by_test = WEEKLY_FLAGS.read(self.folder).groupby("test")
            counts["flags"] = {test: _sums(group, FLAG_COLUMNS) for test, group in by_test}
        return counts | {"cells": _tally(self.cells.reason)}

    def _earlier(self) -> dict[str, Any] | None:
        """The report or period before this one, for the headline's trend."""
        name = self.report.name
        if is_date(name):
            return _figures(next(iter(self.history.earlier_reports(name)), None))
        before = Period.parse(name, self.settings.year_start_month).previous()
        if before is None:
            return None
        weeks = before.weeks(())
        summary = records(summarise(self.history.assemble(weeks, SCORE_COLUMNS)[0], weeks))
        rows = []
        for row in summary:
            now = self.report.headline[row.metric].reported
            change = None if None in (now, row.reported) else round(now - row.reported, DECIMALS)
            rows.append((row.metric, before.name, row.reported, row.weeks, now, change))
        self._write(COMPARISON, COMPARISON.frame(rows))
        part = " (partial)" if any(row.missing_weeks and row.weeks for row in summary) else ""
        return {"name": before.name + part, "reported": {it.metric: it.reported for it in summary}}

    def _dates_to_rescore(self) -> list[str]:
        curated = Curated.read(CONFIG)
        if is_date(self.report.name) or BASELINE not in curated.data:
            return []
        dates = [
            sealed.name
            for (name, revision), used in SOURCES.read(self.folder).groupby(["report", "revision"])
            if (sealed := self.history.get(str(name), str(revision)))
            and sealed.scores_differently(
                curated.check(), set(zip(used.week, used.metric, used.refDes, strict=True))
            )
        ]
        for date in dates:
            log.warning("%s would score differently with the curated files as they now stand", date)
        return dates


def _figures(sealed: Sealed | None) -> dict[str, Any] | None:
    if sealed is None:
        return None
    reported = {metric: sealed.listed.headline[metric].reported for metric in METRICS}
    return {"name": sealed.name, "revision": sealed.listed.revision, "reported": reported}


def _tally(values: "pd.Series[str]") -> Mapping[Any, int]:
    return values.value_counts().sort_index().to_dict()


def _sums(frame: pd.DataFrame, columns: list[str]) -> dict[str, int]:
    return {column: int(frame[column].sum()) for column in columns}


def describe_totals(checks: pd.DataFrame) -> pd.DataFrame:
    overall = checks[checks.refDes == TOTAL].drop(columns="refDes")
    return overall.assign(meaning=overall.check.map(MEANINGS))


def describe_instruments(checks: pd.DataFrame) -> pd.DataFrame:
    """Instruments by checks: the amount where both sides agree, and else each side."""
    own = checks[checks.refDes != TOTAL]
    texts = [
        f"{row.left:,}" if row.status == "passed" else f"FAILED: {row.left:,} and {row.right:,}"
        for row in records(own)
    ]
    wide = own.assign(text=texts).pivot(index="refDes", columns="check", values="text")
    return wide[list(own.check.unique())].fillna("").reset_index()
