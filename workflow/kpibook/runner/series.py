"""`results/series/`: the time series and histograms through each lens, as JSON."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import product
from typing import NamedTuple

from kpibook.files import encode_json
from kpibook.model.metrics import METRICS
from kpibook.model.tables import records
from kpibook.model.workspace import SERIES
from kpibook.scoring.series import histogram
from kpibook.views.site.pages import Pages, Website


class SeriesFilter(NamedTuple):
    """The series that a backfill is limited to."""

    kind: str | None = None
    """`timeseries` or `histograms`."""
    lens: str | None = None
    metrics: str = "*"


def encode_series(site: Website, only: SeriesFilter, dates: Sequence[str]) -> Pages:
    sources, synthetic = records(site.history.sources), site.history.document.synthetic
    origins = {(row.week, row.metric): row.report for row in sources if not row.refDes}
    for lens, metric in product(site.lenses.values(), METRICS):
        if only.lens not in (None, lens.name) or not fnmatchcase(metric, only.metrics):
            continue
        head = {"schema_version": 1, "lens": lens.name, "metric": metric}
        if only.kind != "histograms":
            points = [
                point | {"report": origins.get((point["week"], metric))}
                for point in lens.trends[metric].points
            ]
            body = {"synthetic": synthetic, "instruments": lens.members, "points": points}
            yield f"{SERIES}/{lens.name}/{metric}.json", encode_json(head | body)
        for name in (dates or site.reports) if only.kind != "timeseries" else ():
            listed = site.reports[name]
            body = {"synthetic": listed.synthetic, "report": name, "revision": listed.revision}
            body |= histogram(site.bins[name, metric], lens.members)
            yield f"{SERIES}/{lens.name}/{name}/{metric}.json", encode_json(head | body)
