"""The report or period before a headline: its figures, what was sent, and like for like."""

from typing import Any

import pandas as pd

from kpibook.audit.restatement import describe_sent
from kpibook.model.tables import records
from kpibook.record.history import History
from kpibook.weeks import Period, is_date


def describe_earlier(history: History, comparison: pd.DataFrame, year_start: int) -> dict[str, Any]:
    """`earlier` in `metrics.json`, from a table such as `comparison.csv`."""
    rows = records(comparison)
    name, reported = rows[0].previous_period, {row.metric: row.previous for row in rows}
    weeks = () if is_date(name) else Period.parse(name, year_start).weeks(())
    is_partial = any(0 < row.previous_weeks < len(weeks) for row in rows)
    return {
        "name": f"{name} (partial)" if is_partial else name,
        "reported": reported,
        "like_for_like": {row.metric: row._asdict() for row in rows},
        "sent": list_restated(history, name, reported),
    }


def list_restated(history: History, name: str, reported: dict[str, Any]) -> dict[str, Any]:
    """The figures that were sent under a name, where they are not those now `reported`."""
    if not (sending := history.manifest.last_sent(name)):
        return {}
    sent = describe_sent(history, sending)
    return {
        metric: average
        for metric, average in sent.averages.items()
        if not sent.has_average(metric, reported.get(metric))
    }
