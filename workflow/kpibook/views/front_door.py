"""`results/index.html`: trends, lenses, and every report, period and revision."""

from collections.abc import Mapping, Sequence
from typing import Any

from kpibook.model.document import SYNTHETIC
from kpibook.model.manifest import Manifest
from kpibook.model.metrics import METRICS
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
    caveats: Mapping[str, Mapping[str, str]],
) -> bytes:
    """`series` is by lens and metric. `behind` names the periods that are out of date."""

    def column(lens: str, metric: str, name: str) -> list[float | None]:
        return [point[name] for point in series[lens, metric]]

    def describe(lens: str) -> dict[str, Any]:
        lines = {m: [column(lens, m, it) for it in ("mean", "q1", "q3")] for m in METRICS}
        return {
            "name": lens,
            "size": len(lenses[lens]),
            "last": {metric: mean[-1] for metric, (mean, _, _) in lines.items()},
            "charts": {m: chart(mean, q1, q3, low=0) for m, (mean, q1, q3) in lines.items()},
        }

    def order(lens: str) -> tuple[bool, bool, bool, str]:
        """The array, the user's own, the sites, then the classes."""
        return lens.startswith("class-"), lens.startswith("site-"), lens != WHOLE_ARRAY, lens

    def state_sent(name: str) -> str:
        sent, now = manifest.last_sent(name), manifest.periods[name].now
        if sent is None or sent.revision == now.revision:
            return ""
        if (marked := sent.revision and manifest.periods[name].find(sent.revision)) and (
            marked.sha256["data/cells.csv"] == now.sha256["data/cells.csv"]
        ):
            return "as it was sent"
        reported = {metric: it.reported for metric, it in now.headline.items()}
        is_same = sent.from_workbook and all(sent.has_average(*it) for it in reported.items())
        return "as it was sent" if is_same else "restated since it was sent"

    reports = list(reversed(manifest.reports))
    periods = sorted((name for name in manifest.periods if not is_date(name)), reverse=True)
    synthetic = any(it.synthetic for it in manifest.reports.values())
    body = render(
        "front_door.html",
        manifest=manifest,
        reports=reports,
        periods=sorted(periods, key=lambda name: -(Period.parse(name).months or 99)),
        behind=behind,
        state_sent=state_sent,
        caveats=caveats,
        latest=manifest.reports[reports[0]],
        synthetic=synthetic,
        weeks=column(WHOLE_ARRAY, "technical", "week"),
        trends={metric: chart(column(WHOLE_ARRAY, metric, "mean")) for metric in METRICS},
        lenses=[describe(lens) for lens in sorted(lenses, key=order)],
    )
    marks = [SYNTHETIC] if synthetic else []
    if not manifest.reports[reports[0]].complete:
        marks.append(f"Incomplete: the report of {reports[0]} has unobserved cells")
    return frame_page("Data KPIs", body.text, marks)
