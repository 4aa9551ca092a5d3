"""A comparison in words, as `kpibook diff` and a what-if print it."""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import pandas as pd

from kpibook.audit.changes import CAUSES, Hindsight, Means, compare, round_points, total_by_cause
from kpibook.errors import count, name_some
from kpibook.model.instruments import name_plainly, node_of, short_code
from kpibook.model.metrics import METRICS
from kpibook.model.tables import CHANGES, records
from kpibook.record.report import Report
from kpibook.scoring.like_for_like import compare_headlines, sort_members
from kpibook.scoring.means import describe_caveats, headline, scored, weekly_means, weigh_losses
from kpibook.weeks import describe_runs, name_weeks

_MOST_GROUPS = 8
_SHOWN = 0.005
_QUOTED_ROW = r"(?s)^(?P<file>.*?\.csv:|.*)(?P<line>\d*)(?P<terms>.*)"
"""`cells.csv` has a curated row's file and line only in its quotation, as `FILE:LINE (...)`."""


def describe_changes(
    before: pd.DataFrame,
    after: pd.DataFrame,
    hindsight: Hindsight | None = None,
    word: str = "reported",
) -> str:
    """`word` is what to call the headline figures."""
    changes, lines = list_changes(before, after, hindsight), []
    splits = {row.metric: row for row in records(compare_headlines("", before, after))}
    is_apart = _are_apart(before, after)
    for metric in METRICS:
        means = [weekly_means(cells, metric) for cells in (before, after)]
        old, new = map(headline, means)
        moves = f"{word} {_move(old[0], new[0])}, unrounded {_move(old[1], new[1])}"
        lines.append(f"{METRICS[metric].title}: {moves}")
        was, now = (describe_caveats(cells, metric) for cells in (before, after))
        lines.append(f"  With {now}" + ("." if was == now else f"; before, {was}."))
        split, own = splits[metric], changes[changes.metric == metric]
        if means[0].keys() != means[1].keys() and split.change_alike is not None:
            like = _move(split.previous_alike, split.reported_alike)
            rest = f"{split.change_joined_or_left:+.3f}"
            lines.append(f"  Like for like {like}. Those that joined or left make {rest}.")
        lines += _describe_instruments(own) if is_apart else _describe_causes(own, *means)
    return "\n".join(lines)


def list_changes(
    before: pd.DataFrame, after: pd.DataFrame, hindsight: Hindsight | None
) -> pd.DataFrame:
    """Each changed cell, or each instrument if the two have no week in common."""
    if _are_apart(before, after):
        return _compare_instruments(before, after)
    return compare(before, after, hindsight)


def _are_apart(before: pd.DataFrame, after: pd.DataFrame) -> bool:
    return set(before.week.unique()).isdisjoint(after.week.unique())


def _describe_causes(changes: pd.DataFrame, old: Means, new: Means) -> Iterator[str]:
    cells = changes[changes.refDes != ""]
    yield _describe_weeks(old, new) if len(cells) else "  No weekly score changed."
    for row in records(total_by_cause(changes)):
        instruments = count(len(row.instruments), "instrument")
        who = row.instruments[0].split()[0] if len(row.instruments) == 1 else instruments
        tail = f": {count(row.cells, 'weekly score')} of {who}" if row.cells else ""
        yield f"  {row.points:+8.3f}  {CAUSES[row.cause]}{tail}"
        details = _describe_groups(cells[cells.cause == row.cause]) if tail else row.details
        yield from (" " * 12 + line for line in details)


def _compare_instruments(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """`changes.csv` for reports with no week in common, with each instrument's mean score.

    The instruments that stayed and the rounding add up to the change like for like. One more row
    has the points of all that joined or left, so a metric's rows add up to its change.
    """
    rows: list[tuple[object, ...]] = []
    for split in records(compare_headlines("", before, after)):
        metric, members = split.metric, sort_members(before, after, split.metric)
        sides = [scored(cells, metric) for cells in (before, after)]
        old, new = (s.groupby("refDes").tenths.mean().div(10).round(1).to_dict() for s in sides)
        blank = [side.week.nunique() - side.groupby("refDes").size() for side in sides]
        lost = [
            weigh_losses(cells[cells.refDes.isin(members.stayed)], metric).groupby("refDes").lost
            for cells in (before, after)
        ]
        points = (lost[0].sum() - lost[1].sum()).sort_values(key=abs, ascending=False).to_dict()
        for cause, names in members._asdict().items() if split.change is not None else ():
            for refdes in points if cause == "stayed" else sorted(names):
                own = round_points(points[refdes]) if refdes in points else None
                # A poor instrument costs nothing in a blank week, which can outweigh its own move.
                was, now = (side.get(refdes, 0) for side in blank)
                detail = f"blank in {count(was, 'week')}, then in {now}" if was != now else ""
                scores = old.get(refdes), new.get(refdes)
                rows.append((metric, refdes, "", *scores, own, cause, detail if own else ""))
        rounding = (split.change_alike or 0) - sum(points.values())
        for cause, rest in ("rounding", rounding), ("joined_or_left", split.change_joined_or_left):
            rows += [(metric, "", "", None, None, round_points(rest), cause, "")] if rest else []
    return CHANGES.frame(rows)


def _describe_instruments(changes: pd.DataFrame) -> Iterator[str]:
    """One metric's rows of `_compare_instruments`. Moves too small to show are added up."""
    stayed = records(changes[changes.cause == "stayed"])
    shown = [row for row in stayed[:_MOST_GROUPS] if abs(row.points) >= _SHOWN]
    for row in shown:
        move = f"{row.before:.1f} to {row.after:.1f}{row.detail and f' ({row.detail})'}"
        yield f"  {row.points:+8.3f}  {name_plainly(row.refDes)}: {move}"
    if rest := stayed[len(shown) :]:
        others = count(len(rest), "other instrument" if shown else "instrument")
        yield f"  {sum(row.points for row in rest):+8.3f}  {others}"
    for row in records(changes[changes.refDes == ""]):
        words = CAUSES.get(row.cause, "instruments joined or left the mean")
        yield f"  {row.points:+8.3f}  {words}"
    for cause in ("left", "joined"):
        if names := [short_code(name) for name in changes.refDes[changes.cause == cause]]:
            yield f"{' ' * 12}{cause}: {name_some(names, 24)}"


def describe_trial(report: Report | None, before: pd.DataFrame, after: pd.DataFrame) -> str:
    """A what-if scores a report again, which need not give the figures that it reported."""

    def list_figures(cells: pd.DataFrame) -> dict[str, tuple[Fraction | None, Fraction | None]]:
        return {METRICS[name].code: headline(weekly_means(cells, name)) for name in METRICS}

    shown = list_figures(report.cells) if report else {}
    # The whole record has no headline of its own.
    is_scored_here = report and report.document.headline and report.document.origin != "imported"
    if not report or (is_scored_here and shown == list_figures(before)):
        return describe_changes(before, after)
    figures = ", ".join(f"{code} {_format(mean)}" for code, (mean, _) in shown.items())
    opening = f"Its own figures are {figures}. Both sides below were scored again."
    return f"{opening}\n{describe_changes(before, after, word='rescored')}"


def _format(mean: Fraction | float | None) -> str:
    return "blank" if mean is None else f"{float(mean):.3f}"


def _move(old: Fraction | float | None, new: Fraction | float | None) -> str:
    figures = f"{_format(old)} to {_format(new)}"
    return figures if old is None or new is None else f"{figures} ({float(new - old):+.3f})"


def _describe_weeks(old: Means, new: Means) -> str:
    """The whole percents that the funder would see move."""
    moves = defaultdict(list)
    for week in sorted(old.keys() & new.keys()):
        if round(old[week]) != round(new[week]):
            moves[f"from {round(old[week])} to {round(new[week])}"].append(week)
    if parts := [f"{move} in {describe_runs(weeks)}" for move, weeks in moves.items()]:
        return f"  The weekly mean goes {'; '.join(parts)}."
    return "  No week's mean moves by a whole percent."


def _describe_groups(cells: pd.DataFrame) -> Iterator[str]:
    """Instruments move together if they change in the same weeks, and by curated rows alike."""
    quoted = cells.detail.where(cells.cause == "curated_row", "")
    cells = cells.join(quoted.str.extract(_QUOTED_ROW).fillna(""))
    groups: dict[tuple[object, ...], list[Any]] = defaultdict(list)
    for (_, file, terms), part in cells.groupby(["refDes", "file", "terms"], sort=False):
        groups[name_weeks(list(part.week)), file, terms] += records(part)
    ranked = sorted(groups.items(), key=lambda pair: -abs(sum(row.points for row in pair[1])))
    for (weeks, file, terms), rows in ranked[:_MOST_GROUPS]:
        names = list(dict.fromkeys(row.refDes for row in rows))
        who, nodes = name_some(list(map(short_code, names)), 12), set(map(node_of, names))
        if len(names) > 1:
            who = (
                f"{len(names)} instruments{f' of {min(nodes)}' if len(nodes) == 1 else ''} ({who})"
            )
        yield f"{sum(row.points for row in rows):+.3f} in {weeks}: {who}"
        if file:
            lines = name_some(sorted({row.line for row in rows if row.line}, key=int), 12)
            yield f"       {file}{lines.replace(', ', ',')}{terms}"
    if rest := [row for _, rows in ranked[_MOST_GROUPS:] for row in rows]:
        codes = list(dict.fromkeys(short_code(row.refDes) for row in rest))
        yield f"{sum(row.points for row in rest):+.3f} in other weeks: {name_some(codes, 12)}"
