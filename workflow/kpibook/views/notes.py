"""`kpi_notes.md`: a draft of the note for the funder, with every sentence from a table."""

import re
from typing import Any

from kpibook.audit.drivers import LOW
from kpibook.errors import count
from kpibook.metrics import MEANINGS, METRICS, TITLES
from kpibook.tables import records
from kpibook.views.story import Story
from kpibook.weeks import DAY, Window, own_monday, split_runs

LEAST_POINTS = 0.05
"""Smaller losses are summed in one line."""


def draft_notes(story: Story) -> str:
    report, window = story.report, Window.of(story.report.weeks)
    lines = [
        f"# Draft note: {report.title}",
        *(f"**{mark}.**" for mark in report.marks),
        f"{count(len(report.weeks), 'week')}, {window.start} to {window.end}. Revision "
        f"{report.revision}. Dates are the first and last days of whole weeks, Monday to Sunday.",
    ]
    for metric in METRICS:
        lines += _metric(story, metric)
    return "\n\n".join(lines) + "\n"


def _metric(story: Story, metric: str) -> list[str]:
    summary = story.summary[metric]
    if summary.reported is None:
        return [f"## {TITLES[metric]}: not scored"]
    lines = [
        f"## {TITLES[metric]}: {summary.reported:.1f}%",
        f"{MEANINGS[metric]}. Unrounded it is {summary.unrounded:.3f}%, so "
        f"{100 - summary.unrounded:.3f} points were lost."
        + f" No score for the weeks labelled {summary.missing_weeks}."
        * bool(summary.missing_weeks),
    ]
    if sent := story.context["sent"]:
        before = sent["reported"][metric]
        if before is not None and before != summary.reported:
            lines.append(
                f"This restates the {before:.1f}% that was sent as revision {sent['revision']}."
            )
    cells = story.cells[story.cells.metric == metric]
    named = [row for row in story.drivers[metric] if row.points_lost >= LEAST_POINTS]
    items = [_driver(row, records(cells[cells.refDes == row.refDes])) for row in named]
    if rest := story.drivers[metric][len(named) :]:
        points = sum(row.points_lost for row in rest)
        items.append(f"- {count(len(rest), 'other instrument')}: {points:.3f} points together.")
    lines += ["\n".join(items)] if items else []
    for reason in ("failed", "excluded", "unobserved"):
        if names := list(cells.refDes[cells.reason == reason].unique()):
            lines.append(
                f"Left out of the mean in some or all weeks as {reason}: {', '.join(names)}."
            )
    return lines


def _driver(row: Any, cells: list[Any]) -> str:
    scores = {cell.week: cell.value for cell in cells if cell.value is not None}
    empty = split_runs(week for week, score in scores.items() if score < 1)
    low = split_runs(week for week, score in scores.items() if 1 <= score < LOW)
    runs = [_run(run, scores) for run in sorted(empty + low)] or [f"averaged {row.mean_score}%"]
    text = f"- **{row.refDes}**: {row.points_lost:.3f} points; {'; '.join(runs)}."
    return "\n  - ".join([text, *(_plain(rule) for rule in row.curated.split(" | ") if rule)])


def _run(run: list[str], scores: dict[str, float]) -> str:
    least, most = (round(pick(scores[week] for week in run)) for pick in (min, max))
    level = f"{least}%" if least == most else f"{least} to {most}%"
    last = own_monday(run[-1]) + 6 * DAY
    return f"{level} for {count(len(run), 'week')} ({own_monday(run[0])} to {last})"


def _plain(text: str) -> str:
    """Keep somebody's note from being read as Markdown or HTML."""
    escaped = re.sub(r"([\\`*\[\]~|]|(?<!\w)_|_(?!\w))", r"\\\1", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;")
