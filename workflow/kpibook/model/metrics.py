"""The three metrics, and the reasons that a cell can have."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kpibook.errors import count


@dataclass(frozen=True)
class Metric:
    name: str
    code: str
    source: str
    """The source that it is measured in."""
    meaning: str
    colour: str

    @property
    def plain_meaning(self) -> str:
        """For readers outside the field."""
        return self.meaning.replace("QARTOD gross-range test", "automatic check of their range")

    @property
    def title(self) -> str:
        return f"{self.code} {self.name.capitalize()}"


METRICS = {
    metric.name: metric
    for metric in [
        Metric(
            "technical", "C1", "archive", "Data delivered, against what was expected", "#2166ac"
        ),
        Metric("science", "C2", "zarr", "Data that passed the QARTOD gross-range test", "#1b7f5f"),
        Metric(
            "retention", "C3", "archive", "Data delivered, against the original capacity", "#b4571a"
        ),
    ]
}

REASONS = {
    "measured": "computed from the source",
    "fixed": "set by a curated row",
    "excluded": "left out by a curated row",
    "failed": "the instrument is marked failed, so nothing was expected",
    "no_baseline": "no data are expected, so there is nothing to divide by",
    "no_store": "the catalog names no zarr store",
    "no_qartod": "the store has no gross-range flags",
    "no_data": "the store has no flagged record in this week",
    "store_behind": "the store has records on under half of the days that raw files arrived",
    "unobserved": "the source could not be read, or has lost data that it held",
    "not_recorded": "the weekly tables hold no value, and there is no receipt to say why",
}
CAVEATS = {
    "fixed": "fixed",
    "excluded": "excluded",
    "store_behind": "behind",
    "no_baseline": "without a baseline",
}
"""Counted beside every headline, which takes these cells on trust or leaves them out."""
_PLAIN_CAVEATS = {
    "fixed": "typed in",
    "excluded": "left out",
    "store_behind": "not yet processed",
    "no_baseline": "with no known full rate",
}
GROSS_RANGE = "gross_range_test"
CLIMATOLOGY = "climatology_test"
MEAN_ROW = "ALL_INSTRUMENTS_MEAN"


def format_caveats(counts: Mapping[str, int]) -> str:
    """What a headline takes on trust or leaves out, as "312 cells fixed, 39 excluded"."""
    parts: list[str] = []
    for reason, size in counts.items():
        if size:
            parts.append(f"{f'{size:,}' if parts else count(size, 'cell')} {CAVEATS[reason]}")
    return ", ".join(parts) or "no cell fixed, excluded, behind or without a baseline"


def format_caveats_plainly(counts: Mapping[str, int]) -> str:
    """The same for the funder, as "312 typed in, 39 left out". Empty if there is nothing."""
    return ", ".join(f"{size:,} {_PLAIN_CAVEATS[it]}" for it, size in counts.items() if size)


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
