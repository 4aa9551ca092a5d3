"""The metrics, and the reasons that a cell can have. No other module spells a metric's name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kpibook.errors import UserError, count

C1, C2, C3 = FIRST_METRICS = "technical", "science", "retention"
"""The metrics that the earlier tool had. Every report has them, and may have more."""
DELIVERY, QUALITY = "delivery", "science"
"""The kinds of metric that have incidents: bytes against a capacity, and flags that passed."""


@dataclass(frozen=True)
class Metric:
    name: str
    code: str
    kind: str
    """The kind decides how its cells are scored. See `scoring.cells.SCORERS`."""
    source: str
    """The name of the source that it is measured in."""
    long_name: str
    meaning: str
    colour: str
    funder_label: str = ""
    """The label of its row in the funder's workbook, if it has a row there."""
    follows_status: bool = False
    """Whether a row of `instrument_status.csv` changes the bytes that it expects."""

    @property
    def title(self) -> str:
        return f"{self.code} {self.name.capitalize()}"


_DECLARED = [
    Metric(
        name=C1,
        code="C1",
        kind=DELIVERY,
        source="archive",
        long_name="Technical availability",
        meaning="Data delivered, against what was expected",
        colour="#2166ac",
        funder_label="RCA Technical Data Availability",
        follows_status=True,
    ),
    Metric(
        name=C2,
        code="C2",
        kind=QUALITY,
        source="zarr",
        long_name="Science availability",
        meaning="Data that passed the automatic range check",
        colour="#1b7f5f",
        funder_label="RCA Science Data Availability",
    ),
    Metric(
        name=C3,
        code="C3",
        kind=DELIVERY,
        source="archive",
        long_name="Retention",
        meaning="Data delivered, against the original full rate",
        colour="#b4571a",
        funder_label="RCA Data Availability Retention",
    ),
]
METRICS = {metric.name: metric for metric in _DECLARED}
FUNDER_METRICS = [metric.name for metric in _DECLARED if metric.funder_label]
LATER_METRICS = [name for name in METRICS if name not in FIRST_METRICS]
KINDS = {
    kind: [metric.name for metric in _DECLARED if metric.kind == kind]
    for kind in (DELIVERY, QUALITY)
}
"""The metrics that show each kind of loss."""

REASONS = {
    "measured": "measured from the data",
    "fixed": "typed in by the data team, not measured",
    "excluded": "left out by the data team",
    "failed": "the instrument is recorded as failed, so nothing was expected",
    "no_baseline": "no full rate is known, so there is nothing to compare with",
    "no_store": "the instrument has no processed data to check",
    "no_qartod": "its data get no automatic range check",
    "no_data": "it has no checked data in this week",
    "store_behind": "not yet processed: under half of the days that arrived have been checked",
    "unobserved": "could not be measured: the source was unreadable, or has lost data that it held",
    "not_deployed": "the instrument is new, and had not yet had a full week in the water",
    "not_recorded": "no figure was recorded for this week, and the reason is not known",
}
CAVEATS = {
    "fixed": "typed in",
    "excluded": "left out",
    "store_behind": "not yet processed",
    "no_baseline": "with no known full rate",
}
"""These are counted beside every headline, which takes them on trust or leaves them out."""
GROSS_RANGE = "gross_range_test"
CLIMATOLOGY = "climatology_test"
MEAN_ROW = "ALL_INSTRUMENTS_MEAN"


def find_metric(text: object) -> str:
    """The name of the metric that a user gave by its name or its code, in any letter case."""
    for metric in METRICS.values():
        if str(text).strip().lower() in (metric.name, metric.code.lower()):
            return metric.name
    known = ", ".join(f"{metric.code} or {metric.name}" for metric in METRICS.values())
    raise UserError(f"'{text}' is not a metric. Write {known}.")


def format_caveats(counts: Mapping[str, int]) -> str:
    """What a headline takes on trust or leaves out, as "312 weekly scores typed in, 9 left out"."""
    parts: list[str] = []
    for reason, size in counts.items():
        if size:
            number = f"{size:,}" if parts else count(size, "weekly score")
            parts.append(f"{number} {CAVEATS[reason]}")
    return ", ".join(parts) or "no weekly score typed in or left out"


def format_measured(figures: Mapping[str, Any]) -> str:
    """A headline with its typed scores as they were measured, from `metrics.json`."""
    typed, unknown = count(figures["fixed"], "typed score"), figures["unknown"]
    if figures["reported"] is None:
        return f"unknown, since none of its {typed} could be measured"
    text = f"{figures['reported']:.1f}%, with measurements in place of"
    if not unknown:
        return f"{text} its {typed}"
    if unknown == figures["fixed"]:
        return f"{figures['reported']:.1f}% without its {typed}, which could not be measured"
    return f"{text} {figures['fixed'] - unknown:,} of its {typed}, and the rest left out"


def describe_measured(metric: str, figures: Mapping[str, Any]) -> str:
    return f"As measured, {METRICS[metric].code} is {format_measured(figures)}."


def pivot_file(metric: str) -> str:
    return f"kpi_pivot_{metric}.csv"


def heatmap_file(metric: str) -> str:
    return f"kpi_heatmap_{metric}.png"
