"""Record what went to the funder, and find what a later build restates."""

from collections.abc import Iterator, Sequence
from functools import cache

import pandas as pd

from kpibook.audit.changes import Hindsight
from kpibook.audit.restatement import restate
from kpibook.errors import UserError
from kpibook.files import sha256
from kpibook.folder import ReportFolder, Sealed
from kpibook.model.curated import BASELINE_FILE, Curated
from kpibook.model.manifest import Manifest, edit_manifest
from kpibook.model.metrics import METRICS
from kpibook.model.sent import Sending, Sent
from kpibook.model.settings import Settings
from kpibook.model.tables import CELLS, PERIOD_SOURCES, encode_frames
from kpibook.packets.hindsight import look_back, trace_report, trace_sources
from kpibook.packets.history import SCORE_COLUMNS, History, join_reports, list_rescored_weeks
from kpibook.scoring.means import means_by_metric
from kpibook.weeks import Period, is_date, timestamp, weeks_between

_LEAST_SHARE_GIVEN = 0.75
"""Reports that give fewer of a workbook's figures are not taken to be where it came from."""


def record(settings: Settings, sending: Sending) -> None:
    """Add a record, unless the last one that stands says the same."""
    with edit_manifest(settings.workspace.published) as manifest:
        last, entry = manifest.last_sent(sending.name), manifest.periods.get(sending.name)
        if last and last.sent == sending.sent:
            return
        period = (
            None if is_date(sending.name) else Period.parse(sending.name, settings.year_start_month)
        )
        causes = settings.workspace.read_causes()
        is_fresh = period and not manifest.is_behind(period, causes)
        manifest.sendings.append(sending.model_copy(update={"recorded_at": timestamp()}))
        if period and entry and is_fresh and sending.revision == entry.current:
            entry.basis = manifest.basis(period.weeks(manifest.weeks), period.name, causes)


def withdraw(settings: Settings, name: str, revision: str | None) -> Sending:
    """The last record of a name that stands, or the last one of that revision."""
    with edit_manifest(settings.workspace.published) as manifest:
        found = [it for it in manifest.list_sent(name) if revision in (None, it.revision)]
        if not found:
            wanted = f"{name}/{revision}" if revision else name
            raise UserError(f"{wanted} is not recorded as sent, so there is nothing to withdraw.")
        found[-1].withdrawn_at = timestamp()
        return found[-1]


def trace_figures(history: History, name: str, sent: Sent) -> tuple[Sent, int]:
    """Find where a workbook's figures came from. Also gives how many of them are found there."""
    current_first = filter(None, [history.get(name), *history.list_revisions(name)[::-1]])
    for sealed in current_first:
        if sent.is_given_by(means_by_metric(sealed.read_cells(SCORE_COLUMNS))):
            return sent.model_copy(update={"revision": sealed.listed.revision}), sent.size
    weeks = sorted({week for metric in METRICS for week in sent.weekly(metric)})
    by_key = cache(lambda key: history.resolve(key).read_cells(SCORE_COLUMNS))
    most, basis = 0, []
    for reports in _list_past_states(history, name, weeks):
        cells, sources = join_reports(reports, weeks, lambda it: by_key(str(it)))
        if (given := sent.count_given(means_by_metric(cells))) > most:
            most, basis = given, sorted({*(sources.report + "/" + sources.revision)})
    if most < _LEAST_SHARE_GIVEN * sent.size:
        return sent, 0
    return sent.model_copy(update={"basis": basis}), most


def _list_past_states(history: History, name: str, weeks: Sequence[str]) -> Iterator[list[Sealed]]:
    """Each set of reports that the period could once have been made of, the likeliest first."""
    for sealed in history.list_revisions(name)[::-1]:
        yield list(filter(None, (history.get(*it) for it in sealed.list_cited())))
    dates = [history.list_revisions(it.name) for it in history.list_reports(weeks)]
    firsts = [revisions[0] for revisions in dates]
    yield from (firsts[: number + 1] for number in range(len(dates)))
    for number, revisions in enumerate(dates):
        yield from ([*firsts[:number], it] for it in revisions[1:])
    yield history.list_reports(weeks)


def describe_sent(history: History, sending: Sending) -> Sent:
    """With its figures, which the mark of a revision leaves to that revision."""
    if sending.from_workbook:
        return sending.sent
    sealed = history.resolve(f"{sending.name}/{sending.revision}")
    means = means_by_metric(sealed.read_cells(SCORE_COLUMNS))
    return Sent(
        revision=sending.revision,
        figures={it: {week: round(mean) for week, mean in means[it].items()} for it in METRICS},
        averages={it: sealed.listed.headline[it].reported for it in METRICS},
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


def compare_with_sent(history: History, sent: Sent, built: ReportFolder) -> pd.DataFrame:
    """`restatement.csv`."""
    if sent.revision and (sealed := history.get(built.document.name, sent.revision)):
        return restate(sent, sealed.read_cells(), built.cells, look_back(history, sealed, built))
    reports = [history.get(*it.split("/")) for it in sent.basis]
    cells, sources = join_reports(filter(None, reports), built.document.weeks)
    hindsight = Hindsight(False, trace_sources(history, sources), trace_report(history, built))
    return restate(sent, cells, built.cells, hindsight)


def find_rescored(history: History, built: ReportFolder, curated: Curated) -> dict[str, bool]:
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
        weeks.update(*map(it.weekly, METRICS))
    return weeks
