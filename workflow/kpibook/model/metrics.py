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
    def plain_meaning(self) -> str:
        """The meaning, for readers outside the field."""
        return self.meaning.replace("QARTOD gross-range test", "automatic check of their range")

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
        meaning="Data that passed the QARTOD gross-range test",
        colour="#1b7f5f",
        funder_label="RCA Science Data Availability",
    ),
    Metric(
        name=C3,
        code="C3",
        kind=DELIVERY,
        source="archive",
        long_name="Retention",
        meaning="Data delivered, against the original capacity",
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
    "measured": "computed from the source",
    "fixed": "set by a curated row",
    "excluded": "left out by a curated row",
    "failed": "the instrument is marked failed, so nothing was expected",
    "no_baseline": "no data are expected, so there is nothing to divide by",
    "no_store": "the catalog names no zarr store",
    "no_qartod": "the store has no gross-range flags",
    "no_data": "the store has no flagged record in this week",
    "store_behind": "the store is not there yet, or has under half of the days that raw files have",
    "unobserved": "the source could not be read, or has lost data that it held",
    "not_deployed": "the instrument is new, and had not yet had a full week in the water",
    "not_recorded": "the weekly tables hold no value, and there is no receipt to say why",
}
CAVEATS = {
    "fixed": "fixed",
    "excluded": "excluded",
    "store_behind": "behind",
    "no_baseline": "without a baseline",
}
"""These are counted beside every headline, which takes them on trust or leaves them out."""
_PLAIN_CAVEATS = {
    "fixed": "typed in",
    "excluded": "left out",
    "store_behind": "not yet processed",
    "no_baseline": "with no known full rate",
}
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
    """What a headline takes on trust or leaves out, as "312 cells fixed, 39 excluded"."""
    parts: list[str] = []
    for reason, size in counts.items():
        if size:
            parts.append(f"{f'{size:,}' if parts else count(size, 'cell')} {CAVEATS[reason]}")
    return ", ".join(parts) or "no cell fixed, excluded, behind or without a baseline"


def format_caveats_plainly(counts: Mapping[str, int]) -> str:
    """The caveats for the funder, as "312 typed in, 39 left out". Empty if there is nothing."""
    return ", ".join(f"{size:,} {_PLAIN_CAVEATS[why]}" for why, size in counts.items() if size)


def format_measured(figures: Mapping[str, Any]) -> str:
    """A headline with its fixed cells as they were measured, from `metrics.json`."""
    fixed, unknown = count(figures["fixed"], "fixed cell"), figures["unknown"]
    if figures["reported"] is None:
        return f"unknown, since none of its {fixed} was measured"
    rest = f"{unknown:,} of {fixed} unknown and left out" if unknown else "no fixed cell unknown"
    return f"{figures['reported']:.1f}%, with {rest}"


def pivot_file(metric: str) -> str:
    return f"kpi_pivot_{metric}.csv"


def heatmap_file(metric: str) -> str:
    return f"kpi_heatmap_{metric}.png"
