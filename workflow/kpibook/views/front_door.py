"""`results/index.html`: trends, lenses, and every report, period and revision."""

from collections.abc import Mapping, Sequence
from typing import Any

from kpibook.evidence.document import SYNTHETIC
from kpibook.evidence.manifest import Manifest
from kpibook.metrics import METRICS
from kpibook.scoring.series import WHOLE_ARRAY
from kpibook.views.html import frame_page, render
from kpibook.views.spark import chart
from kpibook.weeks import Period, is_date

Points = Sequence[Mapping[str, Any]]


def render_front_door(
    manifest: Manifest,
    lenses: Mapping[str, Sequence[str]],
    series: Mapping[tuple[str, str], Points],
    behind: Sequence[str],
) -> bytes:
    """`series` is by lens and metric. `behind` names the periods that are out of date."""

    def column(lens: str, metric: str, name: str) -> list[float | None]:
        return [point[name] for point in series[lens, metric]]

    def order(lens: str) -> tuple[int, str]:
        return lens.startswith("site-") + 2 * lens.startswith("class-") - (
            lens == WHOLE_ARRAY
        ), lens

    rows = [
        {
            "name": lens,
            "size": len(lenses[lens]),
            "last": {metric: column(lens, metric, "mean")[-1] for metric in METRICS},
            "charts": {
                metric: chart(
                    column(lens, metric, "mean"),
                    column(lens, metric, "q1"),
                    column(lens, metric, "q3"),
                    0,
                )
                for metric in METRICS
            },
        }
        for lens in sorted(lenses, key=order)
    ]
    reports = list(reversed(manifest.reports))
    periods = sorted((name for name in manifest.periods if not is_date(name)), reverse=True)
    synthetic = any(it.synthetic for it in manifest.reports.values())
    blind = [name for name in reports if not manifest.reports[name].complete]
    body = render(
        "front_door.html",
        manifest=manifest,
        reports=reports,
        periods=sorted(periods, key=lambda name: -(Period.parse(name).months or 99)),
        behind=behind,
        latest=manifest.reports[reports[0]],
        synthetic=synthetic,
        weeks=column(WHOLE_ARRAY, METRICS[0], "week"),
        trends={metric: chart(column(WHOLE_ARRAY, metric, "mean")) for metric in METRICS},
        lenses=rows,
    )
    marks = [SYNTHETIC] * synthetic + [
        f"Incomplete: the report of {it}" for it in blind[:1] if it == reports[0]
    ]
    return frame_page("Data KPIs", body.text, marks)
