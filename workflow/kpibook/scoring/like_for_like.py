"""Split a change in a headline: the instruments in both means, and those that joined or left."""

from typing import NamedTuple

import pandas as pd

from kpibook.model.metrics import METRICS
from kpibook.model.tables import COMPARISON, SCORE_COLUMNS
from kpibook.scoring.means import headline, round_figure, weekly_means

_EDGE_WEEKS = 3
"""An instrument that has no score for so long is out of the mean, and not just blank."""
_TAKEN_OUT = ("excluded", "failed", "no_baseline", "not_deployed")


class Members(NamedTuple):
    stayed: set[str]
    joined: set[str]
    left: set[str]


def sort_members(before: pd.DataFrame, after: pd.DataFrame, metric: str) -> Members:
    """An instrument stayed if it is in the mean when the two reports begin, and when they end.

    A science pod that is recovered in the middle of the later report has therefore left.
    """
    columns = ["refDes", "week", "value", "reason"]
    sides = [cells.loc[cells.metric == metric, columns] for cells in (before, after)]
    old, new = (set(side.refDes[side.value.notna()].unique()) for side in sides)
    if not (old and new):
        return Members(set(), new, old)
    cells = pd.concat(sides)
    weeks = sorted(cells.week[cells.value.notna()].unique())
    at_start, at_end = _list_in_mean(cells, weeks), _list_in_mean(cells, weeks[::-1])
    stayed = old & new & at_start & at_end
    joined = at_end - stayed
    return Members(stayed, joined, (old | new) - stayed - joined)


def _list_in_mean(cells: pd.DataFrame, weeks: list[str]) -> set[str]:
    """The instruments in the mean at the first of these weeks."""
    near = cells.refDes[cells.week.isin(weeks[:_EDGE_WEEKS]) & cells.value.notna()]
    return set(near) - set(cells.refDes[(cells.week == weeks[0]) & cells.reason.isin(_TAKEN_OUT)])


def compare_headlines(name: str, before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """`comparison.csv`. `name` is that of the earlier report, whose cells are `before`."""
    rows, before, after = [], before[SCORE_COLUMNS], after[SCORE_COLUMNS]
    for metric in METRICS:
        members = sort_members(before, after, metric)
        alike = (cells[cells.refDes.isin(members.stayed)] for cells in (before, after))
        means = [weekly_means(cells, metric) for cells in (before, after, *alike)]
        was, now, was_alike, now_alike = (headline(weekly)[0] for weekly in means)
        change = None if was is None or now is None else now - was
        like = None if was_alike is None or now_alike is None else now_alike - was_alike
        rest = None if change is None else change - (like or 0)
        figures = map(round_figure, (now, change, was_alike, now_alike, like, rest))
        names = (" ".join(sorted(part)) if change is not None else "" for part in members[1:])
        rows.append((metric, name, round_figure(was), len(means[0]), *figures, *names))
    return COMPARISON.frame(rows)
