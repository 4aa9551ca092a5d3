"""The `reconcile` stage: checks, changes, verdicts, incidents, alerts and `metrics.json`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any

import pandas as pd

from kpibook import __version__
from kpibook.audit.alerts import raise_alerts
from kpibook.audit.changes import compare
from kpibook.audit.checks import MEANINGS, run_checks, totals
from kpibook.audit.relabelled_weeks import look_back
from kpibook.audit.restatement import compare_with_sent, describe_sent, find_rescored
from kpibook.files import encode_json
from kpibook.incidents.causes import attach_causes, suggest_causes
from kpibook.incidents.finding import Incident, find_incidents, list_newcomers, tabulate_incidents
from kpibook.model.metrics import METRICS
from kpibook.model.tables import (
    ALERTS,
    ANNOTATIONS,
    CHANGES,
    CHECKS,
    COMPARISON,
    FILE_OUTCOMES,
    FLAG_COLUMNS,
    INCIDENTS,
    LISTINGS,
    RECORDS,
    RESTATEMENT,
    STORES,
    WEEKLY_FLAGS,
    WITNESS,
    Files,
    Frames,
    encode_frames,
    records,
)
from kpibook.progress import log
from kpibook.record.around import Record
from kpibook.record.history import History
from kpibook.record.report import ReportFolder, Sealed
from kpibook.record.sent import Sent
from kpibook.runner.inputs import Inputs
from kpibook.scoring.verdicts import hear_all, measure_headline, tabulate_witnesses
from kpibook.sources import ARCHIVE, WITNESSES, ZARR
from kpibook.weeks import Period, is_date, own_monday

_ALERTS_REMEMBERED = 3
"""How many earlier reports an alert may take its id from."""


class Reconciliation:
    """A built report, beside the revisions that came before it."""

    def __init__(self, built: ReportFolder, inputs: Inputs) -> None:
        self.built, self.inputs, self.history = built, inputs, History(inputs.workspace)
        self.folder, self.report, self.cells = built.folder, built.document, built.cells
        self.predecessor = self.history.predecessor(self.report.name, self.report.revision)
        self.sent = self.report.restates
        marked = self.history.manifest.last_sent(self.report.name)
        if is_date(self.report.name) and marked and marked.revision != self.report.revision:
            self.sent = describe_sent(self.history, marked)

    def check(self) -> pd.DataFrame:
        checks = run_checks(self.built)
        for row in records(checks[checks.status == "failed"]):
            log.error("%s: check failed: %s", row.refDes, MEANINGS[row.check])
        return checks

    def compare(self, before: Sealed | None, unsealed: Sequence[ReportFolder] = ()) -> pd.DataFrame:
        if before is None:
            return CHANGES.frame()
        hindsight = look_back(self.history, before, self.built, unsealed)
        return compare(before.read_cells(), self.cells, hindsight)

    @cached_property
    def record(self) -> Record:
        return Record(self.built, self.history)

    @cached_property
    def incidents(self) -> list[Incident]:
        found = find_incidents(self.record.cells, self.cells.week.unique())
        attach_causes(found, self.record.date_causes(), self.record.cells)
        return found

    @cached_property
    def incident_table(self) -> pd.DataFrame:
        table = tabulate_incidents(self.incidents, self.cells, self.record.list_daily_bytes)
        return suggest_causes(table, self.witnessed[ANNOTATIONS])

    @cached_property
    def witnessed(self) -> Frames:
        """A period hears what its reports heard."""
        cited = (self.history.resolve("/".join(it)) for it in self.built.list_cited()[::-1])
        reports = [self.built, *(it for it in cited if it.find_testimonies(WITNESSES))]
        return tabulate_witnesses(self.cells, list(map(hear_all, reports)))

    def raise_alerts(self, changes: pd.DataFrame) -> pd.DataFrame:
        name, history = self.report.name, self.history
        before = history.earlier_reports(name)[:_ALERTS_REMEMBERED]
        earlier = [*before[:1], history.get(name), *before[1:]]
        if not is_date(name):  # A period calls an episode what its reports called it.
            earlier = [*history.list_reports(self.report.weeks)[::-1], history.get(name)]
            before = history.list_reports([str(own_monday(self.report.weeks[0]))])[:1]
        curated = self.built.curated if is_date(name) else self.inputs.curated
        known = list(map(_read_alerts, earlier))
        # What a report with no science run did not raise is not new in the next one.
        blind = list(takewhile(lambda it: it.listed.headline["science"].reported is None, before))
        last = pd.concat(map(_read_alerts, [None, *before[: len(blind) + 1][::-1]]))
        return raise_alerts(
            self.built, curated, changes, self.witnessed[WITNESS], self.incidents, known, last
        )

    def encode(self, checks: pd.DataFrame, changes: pd.DataFrame, alerts: pd.DataFrame) -> Files:
        """Those tables, the incidents and verdicts, `metrics.json`, and any restatement."""
        report = self.report
        frames = {CHECKS: checks, CHANGES: changes, INCIDENTS: self.incident_table, ALERTS: alerts}
        frames |= self.witnessed
        if self.sent:
            frames[RESTATEMENT] = compare_with_sent(self.history, self.sent, self.built)
        rescore = find_rescored(self.history, self.built, self.inputs.curated)
        for name in rescore:
            log.warning("%s would score differently with the curated files as they now stand", name)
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
            "as_measured": measure_headline(self.cells, self.witnessed[WITNESS]),
            "context": {
                "compared_with": _figures(self.predecessor),
                "sent": self.sent and _describe_sent(report.name, self.sent),
                "earlier": self._earlier(),
                "newcomers": list_newcomers(self.record.cells, report.weeks),
                "causes_seen": {it.key: week for it, week in self.record.date_causes().items()},
                "rescore": list(rescore),
                "rescore_sent": [name for name, was_sent in rescore.items() if was_sent],
            },
        }
        return encode_frames(frames) | {"metrics.json": encode_json(metrics)}

    def _count(self) -> dict[str, Any]:
        """A count that has no receipts behind it is null."""
        counts: dict[str, Any] = dict.fromkeys(["listings", "files", "stores", "records", "flags"])
        if archive := self.built.find_receipts(ARCHIVE):
            counts["listings"] = _tally(archive.load(LISTINGS).outcome)
            counts["files"] = _sums(FILE_OUTCOMES.read(self.folder), FILE_OUTCOMES.columns[1:])
        if zarr := self.built.find_receipts(ZARR):
            counts["stores"] = _tally(zarr.load(STORES).outcome)
            counts["records"] = _sums(zarr.load(RECORDS), ["records", "repeated"])
            by_test = WEEKLY_FLAGS.read(self.folder).groupby("test")
            counts["flags"] = {test: _sums(group, FLAG_COLUMNS) for test, group in by_test}
        return counts | {"cells": _tally(self.cells.reason)}

    def _earlier(self) -> dict[str, Any] | None:
        """The report or period before this one, for the headline's trend."""
        name = self.report.name
        if is_date(name):
            return _figures(next(iter(self.history.earlier_reports(name)), None))
        if not (rows := records(COMPARISON.read_or_empty(self.folder))):
            return None
        before = Period.parse(rows[0].previous_period, self.inputs.settings.year_start_month)
        part = " (partial)" * any(0 < it.previous_weeks < len(before.weeks(())) for it in rows)
        reported = {it.metric: it.previous for it in rows}
        found: dict[str, Any] = {"name": before.name + part, "reported": reported}
        if sending := self.history.manifest.last_sent(before.name):
            sent = describe_sent(self.history, sending)
            moved = [it for it in METRICS if not sent.has_average(it, reported[it])]
            found["sent"] = {it: sent.averages[it] for it in moved}
        return found


def _read_alerts(sealed: Sealed | None) -> pd.DataFrame:
    return ALERTS.read_or_empty(sealed.folder) if sealed and sealed.is_built else ALERTS.frame()


def _describe_sent(name: str, sent: Sent) -> dict[str, Any]:
    described = {"name": name, "revision": sent.revision, "reported": sent.averages}
    return described | ({"from_workbook": True, "basis": sent.basis} if sent.from_workbook else {})


def _figures(sealed: Sealed | None) -> dict[str, Any] | None:
    if sealed is None:
        return None
    reported = {metric: sealed.listed.headline[metric].reported for metric in METRICS}
    return {"name": sealed.name, "revision": sealed.listed.revision, "reported": reported}


def _tally(values: "pd.Series[str]") -> Mapping[Any, int]:
    return values.value_counts().sort_index().to_dict()


def _sums(frame: pd.DataFrame, columns: list[str]) -> dict[str, int]:
    return {column: int(frame[column].sum()) for column in columns}
