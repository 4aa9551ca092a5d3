"""The site's first page: how the quarter is going, what is new, and what to mend."""

from collections.abc import Iterator

from kpibook.audit.alerts import list_unacknowledged
from kpibook.audit.earlier import describe_earlier, list_restated
from kpibook.audit.outlook import Forecast, Outlook
from kpibook.config.settings import Settings
from kpibook.model.metrics import FUNDER_METRICS, METRICS
from kpibook.record.document import INCOMPLETE, Mark
from kpibook.scoring import series
from kpibook.scoring.like_for_like import compare_headlines
from kpibook.scoring.means import describe_gaps
from kpibook.views import movement
from kpibook.views import outlook as outlook_words
from kpibook.views.site.pages import Website
from kpibook.weeks import Period


def draw_front_door(site: Website, settings: Settings) -> bytes:
    history, latest = site.history, site.history.newest
    outlook, marks = Outlook(history, settings), site.list_marks(site.unobserved)
    if not latest.document.complete:
        words = f"some scores in the report of {latest.name} could not be measured"
        marks = [*site.marks, Mark(INCOMPLETE, words)]
    before = Period.parse(outlook.name, site.year_start).previous() or Period.parse("all")
    cells = history.cells[history.cells.week.isin(before.weeks(()))]
    comparison = compare_headlines(before.name, cells, outlook.cells)
    earlier = describe_earlier(history, comparison, site.year_start)
    to_date = {row.metric: row.to_date for row in outlook.forecasts}
    restated = list_restated(history, outlook.name, to_date)

    def list_remarks(row: Forecast) -> Iterator[str]:
        yield movement.describe_restated(restated.get(row.metric))
        yield movement.describe_change(earlier, row.metric, row.to_date)
        yield describe_gaps(outlook.cells, row.metric)
        yield outlook_words.describe_forecast(row)

    periods = sorted(site.manifest.periods.keys() - site.reports.keys(), reverse=True)
    values = {
        "outlook": outlook,
        "outlook_words": outlook_words,
        "remarks": {row.metric: list(filter(None, list_remarks(row))) for row in outlook.forecasts},
        "movers": movement.describe_movers(earlier, history.instruments),
        "alerts": list_unacknowledged(latest, site.causes),
        "array": site.lenses[series.WHOLE_ARRAY],
        "quarters": [name for name in periods if Period.parse(name).months == 3],
        "others": sorted(
            (name for name in periods if Period.parse(name).months != 3),
            key=lambda name: -(Period.parse(name).months or 99),
        ),
        "describe_sent": lambda name: _describe_sent(site, name),
    }
    return site.draw("front_door.html", "", marks=marks, **values)[1]


def _describe_sent(site: Website, name: str) -> str:
    """Whether the figures that were sent under a name still hold, and any that do not."""
    sent, entry = site.manifest.last_sent(name), site.manifest.periods[name]
    if sent is None:
        return ""
    marked = sent.revision and entry.find(sent.revision)
    reported = {metric: entry.now.find_reported(metric) for metric in FUNDER_METRICS}
    if (marked and marked.sha256["data/cells.csv"] == entry.now.sha256["data/cells.csv"]) or (
        sent.from_workbook and all(sent.has_average(*pair) for pair in reported.items())
    ):
        return "as it was sent"
    restated = list_restated(site.history, name, reported).items()
    figures = [f"{METRICS[metric].code} {was:.1f}" for metric, was in restated if was is not None]
    return "restated since it was sent" + (f" with {', '.join(figures)}" if figures else "")
