"""Lenses, and the time series and histograms of scores through them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from statistics import fmean, quantiles
from typing import Any

import numpy as np
import pandas as pd

from kpibook.model.instruments import class_of, site_of
from kpibook.scoring.means import DECIMALS, list_tenths

Lenses = dict[str, list[str]]
"""Each lens's name, with its instruments or the globs that choose them."""
WHOLE_ARRAY = "array"
BINS = 10
_FIGURES = ("mean", "q1", "median", "q3")
_NOTICED = 0.5
"""The points by which a weekly mean must move to be worth a remark."""


def make_lenses(instruments: Iterable[str], custom: Lenses) -> Lenses:
    """Each lens's instruments: the whole array, each site, each class, and the user's globs."""
    lenses: Lenses = {name: [] for name in [WHOLE_ARRAY, *custom]}
    for refdes in sorted(instruments):
        names = [WHOLE_ARRAY, f"site-{site_of(refdes)}", f"class-{class_of(refdes)}"]
        names += [
            name for name in custom if any(fnmatchcase(refdes, glob) for glob in custom[name])
        ]
        for name in names:
            lenses.setdefault(name.lower(), []).append(refdes)
    return lenses


def time_series(tenths: pd.DataFrame) -> list[dict[str, Any]]:
    """A point for each column of instruments by weeks. One with no score has null figures."""
    weeks = []
    for week, values in zip(tenths.columns, tenths.to_numpy(float).T.tolist(), strict=True):
        figures: dict[str, float | None] = dict.fromkeys(_FIGURES)
        if scores := [value for value in values if not math.isnan(value)]:
            # `quantiles` needs two scores, and one that is given twice has the same quartiles.
            quartiles = quantiles(scores if scores[1:] else scores * 2, method="inclusive")
            rounded = (np.array([fmean(scores), *quartiles]) / 10).round(DECIMALS).tolist()
            figures = dict(zip(_FIGURES, rounded, strict=True))
        weeks.append({"week": week, **figures, "count": len(scores)})
    return weeks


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
    values, names, turnovers = tenths.to_numpy(float) / 10, tenths.index.to_numpy(), []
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
            turnovers.append(Turnover(tenths.columns[now], joined, left, step, points))
    return turnovers


def count_bins(cells: pd.DataFrame, metric: str) -> dict[str, np.ndarray]:
    """Each instrument's cells by capped score. A bin holds its lower edge, and the last 100 too."""
    is_scored, tenths = list_tenths(cells, metric)
    rows, names = pd.factorize(cells.refDes.to_numpy()[is_scored])
    slots = rows * BINS + np.minimum(tenths // 100, BINS - 1)
    counts = np.bincount(slots, minlength=len(names) * BINS).reshape(-1, BINS)
    return dict(zip(names, counts, strict=True))


def histogram(bins: Mapping[str, np.ndarray], members: Iterable[str]) -> dict[str, Any]:
    counts = sum((bins[name] for name in members if name in bins), np.zeros(BINS, int)).tolist()
    edges = [{"low": 10 * n, "high": 10 * n + 10, "count": size} for n, size in enumerate(counts)]
    return {"count": sum(counts), "bins": edges}
