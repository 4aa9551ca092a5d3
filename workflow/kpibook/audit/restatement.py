"""How a report differs from the figures that were sent, and why."""

from collections.abc import Iterator
from fractions import Fraction

import pandas as pd

from kpibook.audit.changes import (
    Change,
    Hindsight,
    list_changed_cells,
    list_remainders,
    round_points,
)
from kpibook.model.metrics import METRICS
from kpibook.model.sent import Sent
from kpibook.model.tables import CHANGES
from kpibook.scoring.means import mean_of, weekly_means
from kpibook.weeks import describe_runs


def restate(
    sent: Sent, behind: pd.DataFrame, cells: pd.DataFrame, hindsight: Hindsight
) -> pd.DataFrame:
    """The points add up to the change from the average that was sent.

    `behind` holds the cells that the figures are taken to come from. They explain only those weeks
    for which they give the figure that was sent. Any other week that moved has no known cause.
    """
    rows: list[Change] = []
    for metric in METRICS:
        theirs, given = sent.weekly(metric), weekly_means(behind, metric)
        new = weekly_means(cells, metric)
        traced = [week for week in theirs if week in given and round(given[week]) == theirs[week]]
        rows += list_changed_cells(behind, cells, metric, traced, hindsight)
        old = theirs | {week: given[week] for week in traced}
        for week in sorted((theirs.keys() - traced) & new.keys()):
            was, now = theirs[week], round(new[week])
            old[week] = new[week] - (now - was)
            if now != was:
                detail = f"The week labelled {week} was sent as {float(was):g}%, and is now {now}%"
                if week in given:
                    detail += f". The reports behind the other weeks gave {round(given[week])}%"
                points = round_points((now - was) / len(new))
                rows.append((metric, "", week, float(was), now, points, "unknown", detail))
        by_weeks = mean_of(list(theirs.values()))
        rows += list_remainders(metric, old, new, by_weeks)
        rows += _explain_average(sent, metric, by_weeks) if new else ()
    return CHANGES.frame(rows)


def _explain_average(sent: Sent, metric: str, by_weeks: Fraction | None) -> Iterator[Change]:
    average, cause = sent.averages[metric], sent.explain_average(metric)
    if cause and average is not None and by_weeks is not None:
        blank = [day for day, it in sent.figures[metric].items() if it is None]
        detail = {
            "extra_column": f"Dated {describe_runs(sent.list_extra(metric))}",
            "blank_column": f"Dated {describe_runs(blank)}",
            "unknown": "The average that was sent is not the mean of its weekly figures",
        }[cause]
        yield metric, "", "", None, None, round_points(by_weeks - average), cause, detail
