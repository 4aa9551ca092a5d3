"""`results/index.html`: the way to every instrument, lens, report, period and revision."""

from collections.abc import Mapping, Sequence
from typing import Any

from kpibook.model.instruments import list_keywords, row_order
from kpibook.model.metrics import FUNDER_METRICS
from kpibook.record.manifest import Manifest
from kpibook.scoring.series import WHOLE_ARRAY
from kpibook.views.site.axis import Axis
from kpibook.views.site.frame import Frame
from kpibook.views.site.lens import Lens
from kpibook.views.spark import chart
from kpibook.weeks import Period, is_date


def draw_front_door(
    manifest: Manifest,
    frame: Frame,
    axis: Axis,
    lenses: Mapping[str, Lens],
    alerts: Sequence[Any],
    behind: Sequence[str],
    caveats: Mapping[str, Mapping[str, str]],
) -> bytes:
    """`alerts` are the latest report's. `behind` names the periods that are out of date."""

    def draw_line(lens: Lens, metric: str, low: int | None = None) -> Any:
        return chart([it["mean"] for it in lens.trends[metric].points], low=low)

    reports, array = list(reversed(manifest.reports)), lenses[WHOLE_ARRAY]
    periods = sorted((name for name in manifest.periods if not is_date(name)), reverse=True)
    before = manifest.reports[reports[1]] if reports[1:] else None
    return frame.draw(
        "front_door",
        "Data KPIs",
        0,
        manifest=manifest,
        reports=reports,
        periods=sorted(periods, key=lambda name: -(Period.parse(name).months or 99)),
        behind=behind,
        state_sent=lambda name: _state_sent(manifest, name),
        caveats=caveats,
        latest=manifest.reports[reports[0]],
        before=before,
        synthetic=any(it.synthetic for it in manifest.reports.values()),
        axis=axis,
        trends={
            metric: {"chart": draw_line(array, metric), "turnovers": it.turnovers}
            for metric, it in array.trends.items()
        },
        alerts=[it for it in alerts if it.acknowledged != "true"],
        instruments=sorted(array.members, key=row_order),
        list_keywords=list_keywords,
        lenses=sorted(lenses.values(), key=lambda it: it.order),
        draw_line=draw_line,
    )


def _state_sent(manifest: Manifest, name: str) -> str:
    sent, now = manifest.last_sent(name), manifest.periods[name].now
    if sent is None or sent.revision == now.revision:
        return ""
    if (marked := sent.revision and manifest.periods[name].find(sent.revision)) and (
        marked.sha256["data/cells.csv"] == now.sha256["data/cells.csv"]
    ):
        return "as it was sent"
    reported = {metric: now.find_reported(metric) for metric in FUNDER_METRICS}
    is_same = sent.from_workbook and all(sent.has_average(*it) for it in reported.items())
    return "as it was sent" if is_same else "restated since it was sent"
