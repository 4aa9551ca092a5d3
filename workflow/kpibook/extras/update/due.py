"""Which reports are due on a day. The answers rest on the record alone, so any clone gives them."""

from datetime import date

from kpibook.config.rows import choose_causes
from kpibook.config.settings import Settings
from kpibook.model.metrics import FUNDER_METRICS
from kpibook.record.manifest import Manifest
from kpibook.record.report import Report
from kpibook.runner.inputs import Inputs
from kpibook.sources import SOURCES
from kpibook.weeks import DAY, WEEK, Window, settled_day, shift_month, week_of

MONTHS_MADE_UP = 12
"""Without a limit, one trial report of long ago would make every month since then due."""


def list_missing_months(manifest: Manifest, day: date) -> list[str]:
    """The first Monday of each month that still needs its report, oldest first.

    A record with no report starts with the latest month. Months that the earlier tool left out
    before its last report stay out.
    """
    day, reports = min(day, settled_day()), manifest.reports
    mondays = [week_of(shift_month(day, -back) - DAY) for back in range(MONTHS_MADE_UP, -1, -1)]
    mondays = [monday for monday in mondays if monday <= str(day)]
    imported = [
        name
        for name in reports
        if any(listed.origin == "imported" for listed in manifest.periods[name].revisions)
    ]
    start = min(max(imported, default=min(reports, default=str(day))), mondays[-1])
    return [
        monday
        for monday in mondays
        if monday >= start
        and not any(name >= monday and name[:7] == monday[:7] for name in reports)
        and not _would_replace_sent(manifest, monday)
    ]


def _would_replace_sent(manifest: Manifest, monday: str) -> bool:
    """Whether a report that is slipped in before a later one would speak for sent weeks."""
    later = [listed.first_week for name, listed in manifest.reports.items() if name > monday]
    if not later:
        return False
    day = date.fromisoformat(monday)
    weeks = Window.between(shift_month(day, -3), day, day).weeks
    return any(week < min(later) for week in manifest.list_sent_weeks() & set(weeks))


def find_latest(settings: Settings, day: date) -> Inputs | None:
    """The last report up to a day. There is none to rerun if that holds imported figures."""
    reports = Manifest.read(settings.workspace.published).reports
    name = max((name for name in reports if name <= str(day)), default=None)
    return Inputs.of(name, settings) if name and reports[name].origin != "imported" else None


def has_gap_to_retry(inputs: Inputs, day: date) -> bool:
    """Whether a report lacks something that a source may now give, and is in its first week.

    The week of a report that was made late starts on the day that it was captured.
    """
    captured = [capture.day for capture in inputs.captures.values() if capture.has_receipts]
    began = [date.fromisoformat(inputs.name), *(when for when in captured if when <= day)]
    if not captured or day > max(began) + WEEK:
        return False
    is_complete = inputs.manifest.reports[inputs.name].complete
    return not is_complete or any(inputs.decide(source).reads for source in SOURCES.values())


def is_edited(sealed: Report, inputs: Inputs) -> bool:
    """Whether the curated files say something else of a report's weeks than at its seal."""
    document, curated = sealed.document, inputs.curated.check()
    causes = choose_causes(curated.causes, document.weeks)
    has_same_causes = {cause.key for cause in causes} == {cause.key for cause in document.causes}
    return not (has_same_causes and curated.agrees_with(sealed.curated, document.weeks))


def list_moved_sent_weeks(sealed: Report, inputs: Inputs) -> list[str]:
    """The weeks that were sent, and that a rerun with today's curated files would change."""
    from kpibook.record.rescoring import list_rescored_weeks  # It needs pandas.

    sent = inputs.manifest.list_sent_weeks() & set(sealed.document.weeks)
    cells = {(week, metric, "") for week in sent for metric in FUNDER_METRICS}
    return sorted(list_rescored_weeks(sealed, inputs.curated.check(), cells)) if cells else []
