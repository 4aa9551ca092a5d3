"""The outlook in words, for `kpibook outlook` and the pages."""

from collections.abc import Iterator, Sequence

import pandas as pd

from kpibook.audit import mends
from kpibook.audit.mends import Mend
from kpibook.audit.outlook import Forecast, Outlook
from kpibook.errors import count
from kpibook.model.instruments import name_plainly
from kpibook.model.metrics import METRICS, format_caveats
from kpibook.model.tables import OUTLOOK
from kpibook.scoring.means import describe_gaps
from kpibook.views.disclosures import group_metrics
from kpibook.views.movement import name_period

GROUPS = {
    mends.REPAIR: "Replace or repair the instrument",
    mends.STORE: "Have its data processed again",
    mends.TESTS: "Change the limits of its test",
    mends.BASELINE: "Correct the full rate that is expected of it",
    mends.UNKNOWN: "No remedy is known yet",
}
GAIN = "The points are what a quarter would gain if the instrument scored 100% in every week."


def describe_forecast(row: Forecast) -> str:
    """Where one metric will end, beside its target. It is empty if there is nothing to add."""
    text, best, holding = "", row.best or 0, row.if_last_week_holds
    if row.weeks_to_come and holding is not None:
        text = f"It ends at {holding:.1f}% if the last week holds, and at best at {best:.1f}%. "
    if row.target is None or holding is None:
        return text.rstrip()
    # The funder sees one decimal, so that is what meets a target.
    if round(best, 1) < row.target:
        verdict = "can no longer be met" if row.weeks_to_come else "was missed"
    elif round(holding, 1) < row.target:
        verdict = "needs better weeks" if row.weeks_to_come else "is not met so far"
    elif row.is_whole:
        verdict = "was met"
    else:
        verdict = "is on course" if row.weeks_to_come else "is met so far"
    return f"{text}The target of {row.target:g}% {verdict}."


def group_mends(found: Sequence[Mend]) -> dict[str, list[Mend]]:
    """The mends under their headings. The costliest group is first, and the unknown is last."""
    groups = {group: [mend for mend in found if mend.group == group] for group in GROUPS}

    def rank(group: str) -> tuple[bool, float]:
        return group == mends.UNKNOWN, -sum(mend.most_points for mend in groups[group])

    return {GROUPS[group]: groups[group] for group in sorted(groups, key=rank) if groups[group]}


def format_gain(mend: Mend) -> str:
    """A text such as "C1 and C3 +0.5". A gain too small for one decimal has two."""
    gains = {
        metric: f"{points:+.{1 if points >= 0.05 else 2}f}"
        for metric, points in mend.points.items()
        if points >= 0.05 or points == mend.most_points
    }
    return ", ".join(f"{codes} {gain}" for gain, codes in group_metrics(gains)) or "gain unknown"


def describe_mend(mend: Mend) -> str:
    """How the instrument is doing, and the evidence for its group."""
    scores = [score for score in mend.scores.values() if score is not None]
    parts = [f"Now at {min(scores):.0f}%" if scores else "", mend.evidence.rstrip(". ")]
    return ". ".join(filter(None, parts)) + "."


def describe_outlook(outlook: Outlook) -> Iterator[str]:
    weeks = outlook.weeks
    state = "ends" if any(row.weeks_to_come for row in outlook.forecasts) else "ended"
    yield f"{name_period(outlook.name)} {state} with the week to {weeks[-1]}."
    yield from (f"{mark}." for mark in outlook.marks)
    for row in outlook.forecasts:
        figure = "has no score yet"
        if row.to_date is not None:
            figure = f"is {row.to_date:.1f}% after {row.weeks} of {count(len(weeks), 'week')}"
            figure += f", with {format_caveats(outlook.caveats[row.metric])}"
        yield f"  {METRICS[row.metric].title} {figure}."
        remarks = describe_gaps(outlook.cells, row.metric), describe_forecast(row)
        yield from (f"    {remark}" for remark in remarks if remark)
    if not outlook.mends:
        yield "\nNo instrument is costing points now."
        return
    yield f"\nWhat to mend first, as of the week to {max(mend.week for mend in outlook.mends)}"
    yield GAIN
    for heading, group in group_mends(outlook.mends).items():
        yield f"\n{heading}"
        for mend in group:
            yield f"  {name_plainly(mend.refdes)}: {format_gain(mend)}\n    {describe_mend(mend)}"


def encode_outlook(outlook: Outlook) -> bytes:
    """A row for each metric's forecast, and then one for each metric of each mend."""
    rows = [
        {"kind": "forecast", "period": outlook.name, "week": row.last_week, **row._asdict()}
        for row in outlook.forecasts
    ]
    rows += [
        {"kind": "mend", "metric": metric, "refDes": mend.refdes, "group": mend.group}
        | {"week": mend.week, "score": score, "points": mend.points.get(metric)}
        | {"evidence": mend.evidence}
        for mend in outlook.mends
        for metric, score in mend.scores.items()
    ]
    table = pd.DataFrame(rows, columns=OUTLOOK.columns).fillna({"evidence": ""})
    return OUTLOOK.encode(table.round({"points": 3}))
