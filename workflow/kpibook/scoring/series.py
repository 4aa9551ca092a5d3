"""Lenses, and the time series and histograms of scores through them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from kpibook.model.instruments import class_of, site_of
from kpibook.scoring.means import DECIMALS

WHOLE_ARRAY = "array"
BINS = 10
_NOTICED = 0.5
"""Points of a weekly mean."""


def make_lenses(
    instruments: Iterable[str], own: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """Each lens's instruments: the whole array, each site, each class, and the user's globs."""
    lenses: dict[str, list[str]] = defaultdict(list, {name: [] for name in [WHOLE_ARRAY, *own]})
    for refdes in sorted(instruments):
        names = [WHOLE_ARRAY, f"site-{site_of(refdes)}", f"class-{class_of(refdes)}"]
        names += [name for name, globs in own.items() if any(fnmatchcase(refdes, g) for g in globs)]
        for name in names:
            lenses[name.lower()].append(refdes)
    return dict(lenses)


def time_series(tenths: pd.DataFrame) -> list[dict[str, Any]]:
    """A point for each column of instruments by weeks. One with no score has null figures."""
    # NaN sorts last, so each week's scores are the first `count` of its column.
    values = np.sort(np.vstack([tenths.to_numpy(float), np.full(tenths.shape[1], np.nan)]), axis=0)
    counts, weeks = np.isfinite(values).sum(axis=0), np.arange(tenths.shape[1])
    figures = {"mean": np.nansum(values, axis=0) / np.maximum(counts, 1)}
    for name, share in (("q1", 0.25), ("median", 0.5), ("q3", 0.75)):
        place = np.maximum(counts - 1, 0) * share
        low, high = (values[edge(place).astype(int), weeks] for edge in (np.floor, np.ceil))
        figures[name] = low + (high - low) * (place % 1)
    columns = {name: (it / 10).round(DECIMALS).tolist() for name, it in figures.items()}
    return [
        {
            "week": week,
            **{name: it[n] if size else None for name, it in columns.items()},
            "count": size,
        }
        for n, (week, size) in enumerate(zip(tenths.columns, counts.tolist(), strict=True))
    ]


@dataclass(frozen=True)
class Turnover:
    """A week whose mean is of other instruments than that of the week before."""

    week: str
    joined: list[str]
    left: list[str]
    step: float
    """How far the mean moved."""
    points: float
    """The part of that step which the instruments of both weeks do not account for."""


def list_turnovers(tenths: pd.DataFrame) -> list[Turnover]:
    """Each week in which an instrument is first scored, or comings and goings move the mean."""
    values, names, found = tenths.to_numpy(float) / 10, tenths.index.to_numpy(), []
    is_scored = ~np.isnan(values)
    weeks = np.flatnonzero(is_scored.any(axis=0))
    for place in np.flatnonzero(np.diff(is_scored[:, weeks]).any(axis=0)):
        before, now = weeks[place : place + 2]
        was, has = is_scored[:, before], is_scored[:, now]
        step = values[has, now].mean() - values[was, before].mean()
        shared = (values[:, now] - values[:, before])[was & has]
        points = step - (shared.mean() if len(shared) else 0)
        if abs(points) >= _NOTICED or (has & ~is_scored[:, :now].any(axis=1)).any():
            joined, left = names[has & ~was].tolist(), names[was & ~has].tolist()
            found.append(Turnover(tenths.columns[now], joined, left, step, points))
    return found


def count_bins(scored: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each instrument's cells by capped score. A bin holds its lower edge, and the last 100 too."""
    rows, names = pd.factorize(scored.refDes)
    slots = rows * BINS + np.minimum(scored.tenths.to_numpy() // 100, BINS - 1)
    counts = np.bincount(slots, minlength=len(names) * BINS).reshape(-1, BINS)
    return dict(zip(names, counts, strict=True))


def histogram(bins: Mapping[str, np.ndarray], members: Iterable[str]) -> dict[str, Any]:
    counts = sum((bins[it] for it in members if it in bins), np.zeros(BINS, int)).tolist()
    edges = [{"low": 10 * n, "high": 10 * n + 10, "count": size} for n, size in enumerate(counts)]
    return {"count": sum(counts), "bins": edges}
