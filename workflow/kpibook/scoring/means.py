"""Weekly means, headline figures, and which instruments cost them how many points.

Scores are summed as whole tenths, so every mean is exact.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

import numpy as np
import pandas as pd

from kpibook.config.rows import ROW_COLUMNS
from kpibook.errors import count
from kpibook.model.metrics import CAVEATS, METRICS, format_caveats
from kpibook.model.tables import DRIVERS, SCORE_COLUMNS, SUMMARY
from kpibook.weeks import describe_runs

DECIMALS = 6


def list_tenths(cells: pd.DataFrame, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """Which cells are a metric's and have a value, and those values capped at 100, in tenths."""
    values = cells.value.to_numpy(float)
    is_scored = (cells.metric.to_numpy() == metric) & ~np.isnan(values)
    return is_scored, np.round(np.minimum(values[is_scored], 100) * 10).astype("int64")


def scored(cells: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A metric's cells that have a value, with their `tenths`."""
    is_scored, tenths = list_tenths(cells, metric)
    return cells[is_scored].assign(tenths=tenths)


def tabulate_tenths(cells: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A metric's capped scores, in tenths, as instruments by weeks."""
    return scored(cells, metric).pivot(index="refDes", columns="week", values="tenths")


def weekly_means(cells: pd.DataFrame, metric: str) -> dict[str, Fraction]:
    """A report asks for these means dozens of times, and `groupby` takes ten times as long."""
    is_scored, tenths = list_tenths(cells, metric)
    places, weeks = pd.factorize(cells.week.to_numpy()[is_scored], sort=True)
    totals = np.bincount(places, tenths)
    triples = zip(weeks, totals.tolist(), np.bincount(places).tolist(), strict=True)
    return {week: Fraction(int(total), 10 * size) for week, total, size in triples}


def means_by_metric(cells: pd.DataFrame) -> dict[str, dict[str, Fraction]]:
    return {metric: weekly_means(cells, metric) for metric in METRICS}


def mean_of(values: Sequence[Fraction | int]) -> Fraction | None:
    return Fraction(sum(values), len(values)) if values else None


def headline(means: Mapping[str, Fraction]) -> tuple[Fraction | None, Fraction | None]:
    """`reported`, the mean of the whole-percent weekly means, and `unrounded`."""
    return report_mean(means.values()), mean_of(list(means.values()))


def report_mean(weekly: Iterable[Fraction | float]) -> Fraction | None:
    return mean_of([round(mean) for mean in weekly])


def round_figure(mean: Fraction | None) -> float | None:
    return None if mean is None else round(float(mean), DECIMALS)


def find_range(cells: pd.DataFrame, metric: str) -> tuple[float, float] | None:
    """`reported` with every unobserved cell at 0, and at 100. None if no cell is unobserved."""
    part = cells.loc[cells.metric == metric, ["week", "metric", "value", "reason"]]
    if not (is_gap := part.reason == "unobserved").any():
        return None
    filled = (part.assign(value=part.value.mask(is_gap, score)) for score in (0, 100))
    low, high = (float(report_mean(weekly_means(rows, metric).values()) or 0) for rows in filled)
    return round(low, DECIMALS), round(high, DECIMALS)


def format_range(low: float, high: float) -> str:
    return f"between {low:.1f}% and {high:.1f}%"


def format_gaps(gaps: int, low: float, high: float) -> str:
    """What a headline lacks, and the range that this leaves it in."""
    lacking = count(gaps, "weekly score")
    return f"{lacking} could not be measured, so the figure lies {format_range(low, high)}."


def describe_gaps(cells: pd.DataFrame, metric: str) -> str:
    """The sentence that goes with an incomplete headline. A complete one has none."""
    gaps = int(((cells.reason == "unobserved") & (cells.metric == metric)).sum())
    return format_gaps(gaps, *bounds) if (bounds := find_range(cells, metric)) else ""


def describe_ranges(cells: pd.DataFrame) -> list[str]:
    """A line for each incomplete metric, to go under a headline on the command line."""
    gaps = {metric.code: describe_gaps(cells, name) for name, metric in METRICS.items()}
    return [f"  {code}: {words}" for code, words in gaps.items() if words]


def count_caveats(cells: pd.DataFrame, metric: str) -> dict[str, int]:
    counts = cells.reason[cells.metric == metric].value_counts()
    return {reason: int(counts.get(reason, 0)) for reason in CAVEATS}


def describe_caveats(cells: pd.DataFrame, metric: str) -> str:
    text, bounds = format_caveats(count_caveats(cells, metric)), find_range(cells, metric)
    return f"{text}, and gaps that put it {format_range(*bounds)}" if bounds else text


def summarise(
    cells: pd.DataFrame, weeks: Sequence[str], metrics: Iterable[str] = METRICS
) -> pd.DataFrame:
    """`weeks` are those that should be there. Any without a mean is named, not averaged away."""
    rows, cells = [], cells[["week", "metric", "value", "reason"]]
    for metric in metrics:
        means, part = weekly_means(cells, metric), cells[cells.metric == metric]
        figures = map(round_figure, headline(means))
        missing = [week for week in weeks if week not in means]
        unobserved = int((part.reason == "unobserved").sum())
        complete = "false" if missing or unobserved else "true"
        counts = int(part.value.notna().sum()), unobserved, *count_caveats(part, metric).values()
        rows.append((metric, *figures, len(means), complete, describe_runs(missing), *counts))
    return SUMMARY.frame(rows)


LOW = 95.0
"""Size rounding alone can take a healthy instrument down to about this score."""


def weigh_losses(cells: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A metric's scored cells, each with the points that it `lost` the unrounded headline."""
    rows = scored(cells, metric)
    peers = rows.groupby("week").tenths.transform("size")
    return rows.assign(lost=(1000 - rows.tenths) / (10 * peers * rows.week.nunique()))


def rank_drivers(cells: pd.DataFrame) -> pd.DataFrame:
    """Every scored instrument, by points lost. A metric's rows add up to 100 - `unrounded`."""
    # A copy has its columns of text in one block, which pandas selects rows from much sooner.
    rows, cells = [], cells[[*SCORE_COLUMNS, *ROW_COLUMNS]].copy()
    cells["override_row"] = cells.override_row.where(cells.reason == "fixed", "")
    for metric in METRICS:
        losses = weigh_losses(cells, metric)
        low_weeks = losses[losses.value < LOW].groupby("refDes").week.agg(list).to_dict()
        cited: dict[str, list[str]] = defaultdict(list)
        quotes = losses.loc[losses.value < 100, ["refDes", *ROW_COLUMNS]].drop_duplicates()
        for refdes, *texts in quotes.itertuples(index=False):
            cited[refdes] += filter(None, texts)
        totals = losses.groupby("refDes").agg({"lost": "sum", "tenths": "mean", "week": "size"})
        totals["lost"] = totals.lost.round(DECIMALS)
        ranked = totals.sort_values("lost", ascending=False, kind="stable")
        for rank, (refdes, lost, tenths, weeks) in enumerate(ranked.itertuples(), 1):
            low, curated = low_weeks.get(refdes, []), " | ".join(dict.fromkeys(cited[refdes]))
            figures = lost, rank, round(tenths / 10, 1), weeks, len(low)
            rows.append((metric, refdes, *figures, describe_runs(low), curated))
    return DRIVERS.frame(rows)
