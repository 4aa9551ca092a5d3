"""A comparison in words, as `kpibook diff` and a what-if print it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import pandas as pd

from kpibook.audit.changes import CAUSES, Hindsight, Means, compare, total_by_cause
from kpibook.errors import count, name_some
from kpibook.model.instruments import node_of, short_code
from kpibook.model.metrics import METRICS
from kpibook.model.tables import records
from kpibook.record.report import Report
from kpibook.scoring.means import describe_caveats, headline, weekly_means
from kpibook.weeks import describe_runs, name_weeks

_MOST_GROUPS = 8
_LINE_NUMBER = re.compile(r"(?<=\.csv):(\d+)")
_INDENT = " " * 12


def describe_changes(
    before: pd.DataFrame,
    after: pd.DataFrame,
    hindsight: Hindsight | None = None,
    word: str = "reported",
) -> str:
    """`word` is what to call the headline figures."""
    changes = compare(before, after, hindsight)
    causes, lines = total_by_cause(changes), []
    for metric in METRICS:
        means = [weekly_means(cells, metric) for cells in (before, after)]
        old, new = map(headline, means)
        lines.append(
            f"{METRICS[metric].title}: {word} {_move(old[0], new[0])}, "
            f"unrounded {_move(old[1], new[1])}"
        )
        was, now = (describe_caveats(cells, metric) for cells in (before, after))
        lines.append(f"  With {now}" + ("." if was == now else f"; before, {was}."))
        cells = changes[(changes.metric == metric) & (changes.refDes != "")]
        lines.append(_describe_weeks(*means) if len(cells) else "  No cell changed.")
        for row in records(causes[causes.metric == metric]):
            instruments = count(len(row.instruments), "instrument")
            who = row.instruments[0].split()[0] if len(row.instruments) == 1 else instruments
            tail = f": {count(row.cells, 'cell')} of {who}" if row.cells else ""
            lines.append(f"  {row.points:+8.3f}  {CAUSES[row.cause]}{tail}")
            details = _describe_groups(cells[cells.cause == row.cause]) if tail else row.details
            lines += [_INDENT + it for it in details]
    return "\n".join(lines)


def describe_trial(report: Report | None, before: pd.DataFrame, after: pd.DataFrame) -> str:
    """A what-if scores a report again, which need not give the figures that it reported."""

    def list_figures(cells: pd.DataFrame) -> list[tuple[Fraction | None, Fraction | None]]:
        return [headline(weekly_means(cells, it)) for it in METRICS]

    shown = list_figures(report.cells) if report else []
    # The whole record has no headline of its own.
    is_scored_here = report and report.document.headline and report.document.origin != "imported"
    if not report or (is_scored_here and shown == list_figures(before)):
        return describe_changes(before, after)
    own = (
        f"{it.code} {_format(mean)}" for it, (mean, _) in zip(METRICS.values(), shown, strict=True)
    )
    opening = f"Its own figures are {', '.join(own)}. Both sides below were scored again."
    return f"{opening}\n{describe_changes(before, after, word='rescored')}"


def _format(mean: Fraction | None) -> str:
    return "blank" if mean is None else f"{float(mean):.3f}"


def _move(old: Fraction | None, new: Fraction | None) -> str:
    figures = f"{_format(old)} to {_format(new)}"
    return figures if old is None or new is None else f"{figures} ({float(new - old):+.3f})"


def _describe_weeks(old: Means, new: Means) -> str:
    """The whole percents that the funder would see move."""
    moves = defaultdict(list)
    for week in sorted(old.keys() & new.keys()):
        if round(old[week]) != round(new[week]):
            moves[f"from {round(old[week])} to {round(new[week])}"].append(week)
    parts = [f"{move} in {describe_runs(weeks)}" for move, weeks in moves.items()]
    if not parts:
        return "  No week's mean moves by a whole percent."
    return f"  The weekly mean goes {'; '.join(parts)}."


def _describe_groups(cells: pd.DataFrame) -> Iterator[str]:
    """Instruments move together if they change in the same weeks, and by curated rows alike."""
    own: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for cell in records(cells):
        rule = _LINE_NUMBER.sub(":#", cell.detail, 1) if cell.cause == "curated_row" else ""
        own[cell.refDes, rule].append(cell)
    groups: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for (_, rule), rows in own.items():
        groups[name_weeks([it.week for it in rows]), rule] += rows
    ranked = sorted(groups.items(), key=lambda pair: -abs(sum(it.points for it in pair[1])))
    for (weeks, rule), rows in ranked[:_MOST_GROUPS]:
        names = list(dict.fromkeys(it.refDes for it in rows))
        yield f"{sum(it.points for it in rows):+.3f} in {weeks}: {_name_group(names)}"
        if rule:
            found = {int(n) for it in rows for n in _LINE_NUMBER.findall(it.detail)[:1]}
            numbers = name_some(list(map(str, sorted(found))), 12).replace(", ", ",")
            yield " " * 7 + rule.replace(":#", f":{numbers}", 1)
    if rest := [it for _, rows in ranked[_MOST_GROUPS:] for it in rows]:
        names = list(dict.fromkeys(short_code(it.refDes) for it in rest))
        yield f"{sum(it.points for it in rest):+.3f} in other weeks: {name_some(names, 12)}"


def _name_group(names: list[str]) -> str:
    codes, nodes = name_some(list(map(short_code, names)), 12), set(map(node_of, names))
    if len(names) == 1:
        return codes
    return f"{len(names)} instruments{f' of {min(nodes)}' * (len(nodes) == 1)} ({codes})"
