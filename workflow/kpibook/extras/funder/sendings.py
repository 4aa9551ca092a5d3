"""Record what went to the funder, and find where a workbook's figures came from."""

from collections.abc import Iterator, Sequence
from functools import cache

from kpibook.config.curated import read_causes
from kpibook.config.settings import Settings, read_period
from kpibook.errors import UserError
from kpibook.model.metrics import FUNDER_METRICS
from kpibook.model.tables import SCORE_COLUMNS
from kpibook.record.history import History, join_reports
from kpibook.record.manifest_notes import edit_manifest
from kpibook.record.report import Report
from kpibook.record.sent import Sending, Sent
from kpibook.scoring.means import means_by_metric
from kpibook.weeks import timestamp

_LEAST_SHARE_GIVEN = 0.75
"""Reports that give fewer of a workbook's figures are not taken to be where it came from."""


def record(settings: Settings, sending: Sending) -> None:
    """Add a record, unless the last one that stands says the same."""
    with edit_manifest(settings.workspace.published) as manifest:
        last, entry = manifest.last_sent(sending.name), manifest.periods.get(sending.name)
        if last and last.sent == sending.sent:
            return
        period = read_period(sending.name, settings.year_start_month)
        causes = read_causes(settings.workspace.config)
        is_fresh = period and not manifest.is_behind(period, causes)
        manifest.sendings.append(sending.model_copy(update={"recorded_at": timestamp()}))
        if period and entry and is_fresh and sending.revision == entry.current:
            entry.basis = manifest.basis(period.weeks(manifest.weeks), period.name, causes)


def withdraw(settings: Settings, name: str, revision: str | None) -> Sending:
    """Withdraw the last record of a name that stands, or the last one of that revision."""
    with edit_manifest(settings.workspace.published) as manifest:
        sendings = [sent for sent in manifest.list_sent(name) if revision in (None, sent.revision)]
        if not sendings:
            wanted = f"{name}/{revision}" if revision else name
            raise UserError(f"{wanted} is not recorded as sent, so there is nothing to withdraw.")
        sendings[-1].withdrawn_at = timestamp()
        return sendings[-1]


def trace_figures(history: History, name: str, sent: Sent) -> tuple[Sent, int]:
    """Find where a workbook's figures came from. Also gives how many of them are found there."""
    current_first = filter(None, [history.get(name), *history.list_revisions(name)[::-1]])
    for sealed in current_first:
        if sent.is_given_by(means_by_metric(sealed.read_cells(SCORE_COLUMNS))):
            return sent.model_copy(update={"revision": sealed.revision}), sent.size
    weeks = sorted({week for metric in FUNDER_METRICS for week in sent.weekly(metric)})
    by_key = cache(lambda key: history.resolve(key).read_cells(SCORE_COLUMNS))
    most, basis = 0, []
    for reports in _list_past_states(history, name, weeks):
        cells, sources = join_reports(reports, weeks, lambda report: by_key(str(report)))
        if (given := sent.count_given(means_by_metric(cells))) > most:
            most, basis = given, sorted({*(sources.report + "/" + sources.revision)})
    if most < _LEAST_SHARE_GIVEN * sent.size:
        return sent, 0
    return sent.model_copy(update={"basis": basis}), most


def _list_past_states(history: History, name: str, weeks: Sequence[str]) -> Iterator[list[Report]]:
    """Each set of reports that the period could once have been made of, the likeliest first."""
    for sealed in history.list_revisions(name)[::-1]:
        yield list(filter(None, (history.get(*key) for key in sealed.list_cited())))
    dates = [history.list_revisions(report.name) for report in history.list_reports(weeks)]
    firsts = [revisions[0] for revisions in dates]
    yield from (firsts[: number + 1] for number in range(len(dates)))
    for number, revisions in enumerate(dates):
        yield from ([*firsts[:number], revised] for revised in revisions[1:])
    yield history.list_reports(weeks)
