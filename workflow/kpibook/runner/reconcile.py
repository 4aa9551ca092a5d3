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
from kpibook.audit.earlier import describe_earlier
from kpibook.audit.relabelled_weeks import look_back
from kpibook.audit.restatement import compare_with_sent, describe_sent, find_rescored
from kpibook.files import encode_json
from kpibook.incidents.finding import list_newcomers
from kpibook.model import tables
from kpibook.model.metrics import C2, METRICS
from kpibook.model.tables import Files, Frames, encode_frames, records
from kpibook.progress import log
from kpibook.record.history import History
from kpibook.record.report import Report
from kpibook.record.sent import Sent
from kpibook.runner.inputs import Inputs
from kpibook.scoring.delivery import OUTCOMES
from kpibook.scoring.like_for_like import compare_headlines
from kpibook.scoring.review import review_headline
from kpibook.scoring.verdicts import measure_headline, tabulate_witnesses
from kpibook.sources import ARCHIVE, ZARR
from kpibook.weeks import own_monday

_ALERTS_REMEMBERED = 3
"""How many earlier reports an alert may take its id from."""


class Reconciliation:
    """A built report, beside the revisions that came before it.

    `unsealed` holds the corrections that an import is about to seal.
    """

    def __init__(self, built: Report, inputs: Inputs, unsealed: Sequence[Report] = ()) -> None:
        self.built, self.inputs, self.unsealed = built, inputs, unsealed
        self.history = history = History(inputs.workspace, around=built)
        before = history.manifest.find_predecessor(built.name, built.revision)
        self.predecessor = history.get(*before) if before else None
        self.sent, marked = built.document.restates, history.manifest.last_sent(built.name)
        if not built.is_period and marked and marked.revision != built.revision:
            self.sent = describe_sent(history, marked)

    @cached_property
    def checks(self) -> pd.DataFrame:
        checks = run_checks(self.built)
        for row in records(checks[checks.status == "failed"]):
            log.error("%s: check failed: %s", row.refDes, MEANINGS[row.check])
        return checks

    @cached_property
    def changes(self) -> pd.DataFrame:
        if (before := self.predecessor) is None:
            return tables.CHANGES.frame()
        hindsight = look_back(self.history, before, self.built, self.unsealed)
        return compare(before.read_cells(), self.built.cells, hindsight)

    @cached_property
    def witnessed(self) -> Frames:
        """The verdicts, annotations and review. A period hears what its reports heard."""
        built, cited = self.built, self.history.open_cited(self.built)[::-1]
        review = built.derive_review({report.name: report.review for report in cited})
        heard = [report.witnesses for report in (built, *cited)]
        return tabulate_witnesses(built.cells, heard) | {tables.REVIEW: review}

    @cached_property
    def incidents(self) -> pd.DataFrame:
        return self.history.tabulate_incidents(self._all_annotations)

    @cached_property
    def _all_annotations(self) -> pd.DataFrame:
        """Those of other weeks too, so that a quarter and its year suggest the same cause."""
        notes = pd.concat([self.witnessed[tables.ANNOTATIONS], self.history.annotations])
        return notes.drop_duplicates(["id", "subject"]).sort_values(["start", "id", "subject"])

    def _list_annotations(self) -> pd.DataFrame:
        """The annotations on the report's weeks, and any other that is suggested as a cause."""
        ids = [
            *self.witnessed[tables.ANNOTATIONS].id,
            *" ".join(self.incidents.annotations).split(),
        ]
        return self._all_annotations[self._all_annotations.id.isin(ids)]

    @cached_property
    def alerts(self) -> pd.DataFrame:
        built, history, weeks = self.built, self.history, self.built.document.weeks
        before = history.earlier_reports(built.name)[:_ALERTS_REMEMBERED]
        earlier, curated = [*before[:1], history.get(built.name), *before[1:]], built.curated
        if built.is_period:  # A period calls an episode what its reports called it.
            earlier = [*history.list_reports(weeks)[::-1], history.get(built.name)]
            before = history.list_reports([str(own_monday(weeks[0]))])[:1]
            curated = self.inputs.curated
        # What a report with no science run did not raise is not new in the next one.
        blind = list(takewhile(lambda report: _list_figures(report)[C2] is None, before))
        known, last = _list_alerts(earlier), _list_alerts(before[: len(blind) + 1][::-1])
        return raise_alerts(built, curated, self.changes, self.witnessed, history, known, last)

    def encode(self) -> Files:
        """Every file that this stage writes."""
        report, history = self.built.document, self.history
        frames = {
            tables.CHECKS: self.checks,
            tables.CHANGES: self.changes,
            tables.INCIDENTS: self.incidents,
            tables.ALERTS: self.alerts,
            **self.witnessed,
            tables.ANNOTATIONS: self._list_annotations(),
        }
        if self.sent:
            frames[tables.RESTATEMENT] = compare_with_sent(history, self.sent, self.built)
        rescore = find_rescored(history, self.built, self.inputs.curated)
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
            "checks": totals(self.checks),
            "counts": self._count() | {"alerts": _tally(self.alerts.rule)},
            "as_measured": measure_headline(self.built.cells, frames[tables.WITNESS]),
            "as_reviewed": review_headline(frames[tables.REVIEW]),
            "context": {
                "compared_with": _describe_report(self.predecessor),
                "sent": self.sent and _describe_sent(report.name, self.sent),
                "earlier": self._describe_earlier(),
                "newcomers": list_newcomers(history.cells, report.weeks),
                "causes_seen": {cause.key: week for cause, week in history.causes_seen.items()},
                "rescore": list(rescore),
                "rescore_sent": [name for name, was_sent in rescore.items() if was_sent],
            },
        }
        return encode_frames(frames) | {"metrics.json": encode_json(metrics)}

    def _count(self) -> dict[str, Any]:
        """A count that has no receipts behind it is null."""
        built = self.built
        counts: dict[str, Any] = dict.fromkeys(["listings", "files", "stores", "records", "flags"])
        if built.find_receipts(ARCHIVE):
            counts["listings"] = _tally(built.load(ARCHIVE).outcome)
            counts["files"] = _sums(built.table(tables.FILE_OUTCOMES), OUTCOMES)
        if built.find_receipts(ZARR):
            counts["stores"] = _tally(built.load(ZARR).outcome)
            counts["records"] = _sums(built.load(ZARR, tables.RECORDS), ["records", "repeated"])
            by_test = built.table(tables.WEEKLY_FLAGS).groupby("test")
            counts["flags"] = {test: _sums(rows, tables.FLAG_COLUMNS) for test, rows in by_test}
        return counts | {"cells": _tally(built.cells.reason)}

    def _describe_earlier(self) -> dict[str, Any] | None:
        """The report or period before this one, for the headline's trend."""
        comparison = self.built.table(tables.COMPARISON)
        if before := next(iter(self.history.earlier_reports(self.built.name)), None):
            if not before.is_built:  # A packet that is lost still has its headline in the manifest.
                return _describe_report(before)
            comparison = compare_headlines(before.name, before.cells, self.built.cells)
        year_start = self.inputs.settings.year_start_month
        return describe_earlier(self.history, comparison, year_start) if len(comparison) else None


def _list_alerts(reports: Sequence[Report | None]) -> list[Any]:
    return [alert for report in reports if report and report.is_built for alert in report.alerts]


def _describe_sent(name: str, sent: Sent) -> dict[str, Any]:
    described = {"name": name, "revision": sent.revision, "reported": sent.averages}
    return described | ({"from_workbook": True, "basis": sent.basis} if sent.from_workbook else {})


def _list_figures(sealed: Report) -> dict[str, float | None]:
    """A sealed report's headline from the manifest, which has it even if the packet is lost."""
    return {metric: sealed.packet.listed.find_reported(metric) for metric in METRICS}


def _describe_report(sealed: Report | None) -> dict[str, Any] | None:
    if sealed is None:
        return None
    return {"name": sealed.name, "revision": sealed.revision, "reported": _list_figures(sealed)}


def _tally(values: "pd.Series[str]") -> Mapping[Any, int]:
    return values.value_counts().sort_index().to_dict()


def _sums(frame: pd.DataFrame, columns: list[str]) -> dict[str, int]:
    return {column: int(frame[column].sum()) for column in columns}
