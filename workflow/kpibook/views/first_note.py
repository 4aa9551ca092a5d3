"""The note as packets without `incidents.csv` hold it. `verify` draws it to check them."""

import re
from typing import Any

from kpibook.audit.changes import CAUSES, total_by_cause
from kpibook.config.rows import CORRECTIONS
from kpibook.errors import count, name_some
from kpibook.model.instruments import short_code
from kpibook.model.metrics import CAVEATS, METRICS
from kpibook.model.tables import RESTATEMENT, records
from kpibook.scoring.drivers import LOW
from kpibook.views.markdown import escape
from kpibook.views.story import Story
from kpibook.weeks import DAY, Window, own_monday, split_runs

OPENING = "# Draft note: "
LEAST_POINTS = 0.05
"""Smaller losses are summed in one line."""


def draft_first_note(story: Story) -> str:
    report, window = story.document, Window.of(story.document.weeks)
    lines = [
        f"{OPENING}{report.title}",
        *(f"**{mark}.**" for mark in report.marks),
        f"{count(len(report.weeks), 'week')}, {window.start} to {window.end}. Revision "
        f"{report.revision}.",
        "Each figure is the mean of weekly means that were first rounded to a whole percent. The "
        "points lost are counted without that rounding, so the two can differ by a few tenths.",
    ]
    lines += _restatement(story)
    for metric in METRICS:
        lines += _metric(story, metric)
    return "\n\n".join(lines) + "\n"


def _restatement(story: Story) -> list[str]:
    if not (sent := story.context["sent"]):
        return []
    causes, items = total_by_cause(RESTATEMENT.read(story.folder)), []
    for metric in METRICS:
        before, now = sent["reported"][metric], story.summary[metric].reported
        if None not in (before, now) and before != now:
            items.append(
                f"- {METRICS[metric].title} restates the {before:.1f}% that was sent, "
                f"as {now:.1f}%."
            )
            for row in records(causes[(causes.metric == metric) & (causes.points.abs() >= 0.005)]):
                names = f": {name_some(row.instruments, 3)}" if row.instruments else ""
                items.append(f"  - {row.points:+.3f}, {CAUSES[row.cause]}{names}.")
    heading = f"## Changes since {story.restated} was sent"
    return [heading, "\n".join(items) or "No headline figure has moved."]


def _metric(story: Story, metric: str) -> list[str]:
    summary = story.summary[metric]
    if summary.reported is None:
        return [f"## {METRICS[metric].title}: not scored"]
    lines = [
        f"## {METRICS[metric].title}: {summary.reported:.1f}%",
        f"{METRICS[metric].meaning}. In all, {100 - summary.unrounded:.3f} points were lost.",
        f"Each cell is one instrument in one week. This figure has {story.caveats[metric]}.",
    ]
    if summary.missing_weeks:
        lines.append(f"There is no score for the weeks labelled {summary.missing_weeks}.")
    cells = story.cells[story.cells.metric == metric]
    named = [row for row in story.drivers[metric] if row.points_lost >= LEAST_POINTS]
    items = [_driver(row, records(cells[cells.refDes == row.refDes])) for row in named]
    if rest := story.drivers[metric][len(named) :]:
        points = sum(row.points_lost for row in rest)
        items.append(f"- {count(len(rest), 'other instrument')}: {points:.3f} points together.")
    lines += ["\n".join(items)] if items else []
    for reason in ("failed", "excluded", "store_behind", "no_baseline", "unobserved"):
        if names := list(map(short_code, cells.refDes[cells.reason == reason].unique())):
            why = CAVEATS.get(reason, reason)
            lines.append(f"Left out of the mean in some or all weeks as {why}: {', '.join(names)}.")
    return lines


def _driver(row: Any, cells: list[Any]) -> str:
    scores = {cell.week: cell.value for cell in cells if cell.value is not None}
    empty = split_runs(week for week, score in scores.items() if score < 1)
    low = split_runs(week for week, score in scores.items() if 1 <= score < LOW)
    runs = [_run(run, scores) for run in sorted(empty + low)] or [f"averaged {row.mean_score}%"]
    text = f"- **{row.refDes}**: {row.points_lost:.3f} points; {'; '.join(runs)}."
    return "\n  - ".join(
        [text, *(escape(_without_line(rule)) for rule in row.curated.split(" | ") if rule)]
    )


def _without_line(rule: str) -> str:
    """The funder has no use for a file and line. A correction is no cause of a loss, either."""
    label = "On what is expected of it" if rule.startswith(CORRECTIONS) else "On record"
    return re.sub(r"^\w+\.csv:\d+", label, rule).replace(", always)", ")")


def _run(run: list[str], scores: dict[str, float]) -> str:
    least, most = (round(pick(scores[week] for week in run)) for pick in (min, max))
    level = f"{least}%" if least == most else f"{least} to {most}%"
    last = own_monday(run[-1]) + 6 * DAY
    return f"{level} for {count(len(run), 'week')} ({own_monday(run[0])} to {last})"
