"""The alert rules about the catalog, and about instruments that come and go."""

from collections.abc import Iterator
from datetime import date

from kpibook.audit.findings import Finding, Offer
from kpibook.config.curated import Curated
from kpibook.config.rows import EXCLUDE, OVERRIDES
from kpibook.errors import count
from kpibook.model.metrics import C2, C3, METRICS
from kpibook.model.tables import DAILY_DELIVERY, records
from kpibook.record.report import Report
from kpibook.sources import ARCHIVE, ZARR
from kpibook.sources.roster import is_ended
from kpibook.weeks import DAY, own_monday, week_of

CATALOG = "catalog"
"""The subject of an alert that is about no instrument."""


def add_catalog_findings(report: Report, curated: Curated, others: list[Finding]) -> list[Finding]:
    """All findings. A departure stands for the silence and the gaps that come with it."""
    departures = list(left_catalog(report, curated))
    since = {finding.subject: finding.offers[0].rows[0]["start_date"] for finding in departures}
    kept = [
        finding
        for finding in (*others, *missing_store(report))
        if finding.subject not in since or finding.weeks[-1] <= since[finding.subject]
    ]
    return [*kept, *departures, *old_catalog(report)]


def left_catalog(report: Report, curated: Curated) -> Iterator[Finding]:
    """The ready row starts after the last whole week of data, but hides no reported loss."""
    archive, weeks = report.find_receipts(ARCHIVE), report.document.weeks
    for refdes, departure in archive.departed.items() if archive else ():
        # A later report may have had it in its catalog, and this one has then nothing to end.
        if refdes not in report.instruments or str(departure.listed_until) > weeks[-1]:
            continue
        daily = report.table(DAILY_DELIVERY, refdes)
        days = daily.day[(daily.refDes == refdes) & (daily.delivered_bytes > 0)].tolist()
        start = departure.listed_until
        if days:
            start = max(start, own_monday(week_of(date.fromisoformat(max(days)) + DAY)))
        if is_ended(curated, refdes, [week_of(weeks[-1])]):
            continue
        scores = {f"pct_{metric}": EXCLUDE for metric in METRICS}
        note = "No longer part of the array"
        row = {"refDes": refdes, "start_date": str(start), **scores, "note": note}
        after = [week for week in weeks if week > str(start)]
        last_file = f"its last file is dated {max(days)}" if days else "no file was seen"
        yield Finding(
            after or weeks[-1:],
            max(len(after), 1),
            "Has left the catalog, and is still scored",
            f"it was in the catalog for the week to {departure.listed_until}; {last_file}",
            [Offer(OVERRIDES, [row])],
            advice="If it was recovered or renamed, adopt the setting that ends it. If not, "
            "have the catalog mended.",
            rule="left_catalog",
            subject=refdes,
        )


def missing_store(report: Report) -> Iterator[Finding]:
    """A new instrument's store is given until the instrument has a baseline and a whole window."""
    stores, cells = report.load(ZARR), report.cells
    for refdes in stores.refDes[stores.outcome == "store_behind"]:
        own = records(cells[cells.refDes == refdes])
        weeks = [cell.week for cell in own if cell.metric == C2 and cell.reason == "store_behind"]
        has_baseline = any(cell.expected_bytes for cell in own if cell.metric == C3)
        if has_baseline and weeks == report.scored_weeks:
            yield Finding(
                weeks,
                len(weeks) / 2,
                f"Its data are not yet processed, so it has no C2 for {count(len(weeks), 'week')}",
                "no report has found the store that the catalog names",
                advice="Check the catalog's zarrFile, and ask the stores' keepers.",
                rule="missing_store",
                subject=refdes,
            )


def old_catalog(report: Report) -> Iterator[Finding]:
    times = [old.catalog_captured_at or "" for old in report.captures.values() if old.old_catalog]
    if times:
        yield Finding(
            report.document.weeks[-1:],
            1,
            f"The catalog could not be read, so that of {min(times)[:10]} was used",
            "an instrument that was added since then is not in this report",
            advice="`kpibook doctor` says what is wrong. The next report tries the catalog again.",
            rule="old_catalog",
            subject=CATALOG,
        )
