"""How a report differs from the figures that were sent, and why."""

from collections.abc import Iterator
from fractions import Fraction

import pandas as pd

from kpibook.audit.changes import (
    Change,
    Hindsight,
    list_changed_cells,
    list_remainders,
    round_points,
)
from kpibook.audit.relabelled_weeks import look_back, trace_report, trace_sources
from kpibook.config.curated import BASELINE_FILE, Curated
from kpibook.files import sha256
from kpibook.model.metrics import FUNDER_METRICS
from kpibook.model.tables import CELLS, CHANGES, PERIOD_SOURCES, encode_frames
from kpibook.record.history import SCORE_COLUMNS, History, join_reports
from kpibook.record.manifest import Manifest
from kpibook.record.report import Report
from kpibook.record.rescoring import list_rescored_weeks
from kpibook.record.sent import Sending, Sent
from kpibook.scoring.means import mean_of, means_by_metric, weekly_means
from kpibook.weeks import describe_runs, weeks_between


def restate(
    sent: Sent, behind: pd.DataFrame, cells: pd.DataFrame, hindsight: Hindsight
) -> pd.DataFrame:
    """The points add up to the change from the average that was sent.

    `behind` holds the cells that the figures are taken to come from. They explain only those weeks
    for which they give the figure that was sent. Any other week that moved has no known cause.
    """
    rows: list[Change] = []
    for metric in FUNDER_METRICS:
        theirs, given = sent.weekly(metric), weekly_means(behind, metric)
        new = weekly_means(cells, metric)
        traced = [week for week in theirs if week in given and round(given[week]) == theirs[week]]
        rows += list_changed_cells(behind, cells, metric, traced, hindsight)
        old = theirs | {week: given[week] for week in traced}
        for week in sorted((theirs.keys() - traced) & new.keys()):
            was, now = theirs[week], round(new[week])
            old[week] = new[week] - (now - was)
            if now != was:
                detail = f"The week labelled {week} was sent as {float(was):g}%, and is now {now}%"
                if week in given:
                    detail += f". The reports behind the other weeks gave {round(given[week])}%"
                points = round_points((now - was) / len(new))
                rows.append((metric, "", week, float(was), now, points, "unknown", detail))
        by_weeks = mean_of(list(theirs.values()))
        rows += list_remainders(metric, old, new, by_weeks)
        rows += _explain_average(sent, metric, by_weeks) if new else ()
    return CHANGES.frame(rows)


def _explain_average(sent: Sent, metric: str, by_weeks: Fraction | None) -> Iterator[Change]:
    average, cause = sent.averages.get(metric), sent.explain_average(metric)
    if cause and average is not None and by_weeks is not None:
        blank = [day for day, it in sent.figures[metric].items() if it is None]
        detail = {
            "extra_column": f"Dated {describe_runs(sent.list_extra(metric))}",
            "blank_column": f"Dated {describe_runs(blank)}",
            "unknown": "The average that was sent is not the mean of its weekly figures",
        }[cause]
        yield metric, "", "", None, None, round_points(by_weeks - average), cause, detail


def describe_sent(history: History, sending: Sending) -> Sent:
    """With its figures, which the mark of a revision leaves to that revision."""
    if sending.from_workbook:
        return sending.sent
    sealed = history.resolve(f"{sending.name}/{sending.revision}")
    means = means_by_metric(sealed.read_cells(SCORE_COLUMNS))
    return Sent(
        revision=sending.revision,
        figures={
            it: {week: round(mean) for week, mean in means[it].items()} for it in FUNDER_METRICS
        },
        averages={it: sealed.packet.listed.find_reported(it) for it in FUNDER_METRICS},
    )


def find_restated(
    history: History, name: str, cells: pd.DataFrame, sources: pd.DataFrame
) -> Sent | None:
    """What a period with these cells restates. That is part of its revision, so it gets sealed."""
    last = history.manifest.last_sent(name)
    # The revision that was sent stays as it is. So does a restored one, which came with no record.
    if last:
        standing = history.get(name, last.revision) if last.revision else None
    else:
        is_known = any(it.name == name for it in history.manifest.sendings)
        standing = None if is_known else history.get(name)
    if standing and standing.is_built and (last or standing.document.restates):
        files = encode_frames({CELLS: cells, PERIOD_SOURCES: sources})
        if all(standing.document.tables[it]["sha256"] == sha256(files[it]) for it in files):
            return standing.document.restates
    if last is None or (last.from_workbook and last.is_given_by(means_by_metric(cells))):
        return None
    return describe_sent(history, last)


def compare_with_sent(history: History, sent: Sent, built: Report) -> pd.DataFrame:
    """`restatement.csv`."""
    if sent.revision and (sealed := history.get(built.document.name, sent.revision)):
        return restate(sent, sealed.read_cells(), built.cells, look_back(history, sealed, built))
    reports = [history.get(*it.split("/")) for it in sent.basis]
    cells, sources = join_reports(filter(None, reports), built.document.weeks)
    hindsight = Hindsight(False, trace_sources(history, sources), trace_report(history, built))
    return restate(sent, cells, built.cells, hindsight)


def find_rescored(history: History, built: Report, curated: Curated) -> dict[str, bool]:
    """A period's reports that would score differently now, and whether that has gone out."""
    sent, dates = _list_sent_weeks(history.manifest), dict[str, bool]()
    if BASELINE_FILE not in curated.data:
        return dates
    for key, used in built.sources.groupby(["report", "revision"]):
        sealed = history.get(*map(str, key))
        cells = set(zip(used.week, used.metric, used.refDes, strict=True))
        if sealed and (weeks := list_rescored_weeks(sealed, curated.check(), cells)):
            is_imported = any(it.kind == "imported" for it in sealed.captures.values())
            dates[sealed.name] = is_imported or bool(weeks & sent)
    return dates


def _list_sent_weeks(manifest: Manifest) -> set[str]:
    weeks: set[str] = set()
    for it in manifest.list_sent():
        if listed := it.revision and manifest.periods[it.name].find(it.revision):
            weeks.update(weeks_between(listed.first_week, listed.last_week))
        weeks.update(*map(it.weekly, FUNDER_METRICS))
    return weeks
