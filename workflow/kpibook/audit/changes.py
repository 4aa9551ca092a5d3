"""What changed between two sets of cells, and how much of the headline's move each change is."""

import math
from fractions import Fraction
from typing import Any

import pandas as pd

from kpibook.errors import count, name_some
from kpibook.model.metrics import METRICS, short_code
from kpibook.model.tables import CHANGES, human_size, records
from kpibook.scoring.means import (
    DECIMALS,
    describe_caveats,
    headline,
    mean_of,
    scored,
    weekly_means,
)
from kpibook.weeks import describe_runs

CAUSES = {
    "late_data": "data arrived late",
    "removed_data": "data were removed",
    "reprocessed_flags": "flags were reprocessed",
    "curated_row": "a curated row",
    "new_baseline": "a new baseline",
    "calculation_version": "the calculation version",
    "joined": "instruments joined the mean",
    "left": "instruments left the mean",
    "weeks": "weeks entered or left the window",
    "rounding": "rounding of the weekly means",
}


_NEW_RULES = "calculation_version", "the same data and curated rows score differently"


def compare(before: pd.DataFrame, after: pd.DataFrame, recalculated: bool = False) -> pd.DataFrame:
    """A row for each changed cell of the weeks that both hold, then two that are no cell's.

    With `weeks`, a metric's points add up to the change in `unrounded`. With `rounding` too, they
    add up to the change in `reported`. `recalculated` says that the two are the same captures
    under different calculation versions, so that nothing can have happened to the data.
    """
    shared = set(before.week) & set(after.week)
    rows: list[tuple[object, ...]] = []
    for metric in METRICS:
        old, new = weekly_means(before, metric), weekly_means(after, metric)
        sizes = scored(after, metric).groupby("week").size().to_dict()
        for key, was, now in _changed_cells(before, after, metric, shared):
            week, points = key[1], 0.0
            if week in old and week in new:
                # Against the old mean, so that one who joins at that mean moves nothing.
                gain = _above(now, old[week]) - _above(was, old[week])
                points = gain / sizes[week] / len(new)
            values = (cell.value if cell else None for cell in (was, now))
            cause = _cause(was, now)
            if recalculated and cause[0] not in ("curated_row", "new_baseline"):
                cause = _NEW_RULES
            rows.append((metric, *key, *values, round(points, DECIMALS + 3), *cause))
        rows += [(metric, "", "", None, None, *rest) for rest in _remainders(old, new)]
    return CHANGES.frame(rows)


def _changed_cells(
    before: pd.DataFrame, after: pd.DataFrame, metric: str, weeks: set[str]
) -> list[tuple[tuple[str, str], Any, Any]]:
    sides = [
        cells[(cells.metric == metric) & cells.week.isin(weeks)].set_index(["refDes", "week"])
        for cells in (before, after)
    ]
    old, new = sides[0].value.align(sides[1].value)
    changed = old.index[old.fillna(-1) != new.fillna(-1)]
    was, now = (
        dict(zip(part.index, records(part), strict=True))
        for part in (side[side.index.isin(changed)] for side in sides)
    )
    return [(key, was.get(key), now.get(key)) for key in sorted(changed)]


def _above(cell: Any, mean: Fraction) -> float:
    return 0.0 if cell is None or cell.value is None else float(min(cell.value, 100) - mean)


def _remainders(old: dict[str, Fraction], new: dict[str, Fraction]) -> list[tuple[float, str, str]]:
    (old_reported, old_exact), (new_reported, new_exact) = headline(old), headline(new)
    if old_reported is None or old_exact is None or new_reported is None or new_exact is None:
        return []
    window = (mean_of([old.get(week, mean) for week, mean in new.items()]) or 0) - old_exact
    moves = {"entered": new.keys() - old.keys(), "left": old.keys() - new.keys()}
    detail = "; ".join(f"{verb}: {describe_runs(weeks)}" for verb, weeks in moves.items() if weeks)
    rounding = (new_reported - new_exact) - (old_reported - old_exact)
    parts = [(window, "weeks", detail), (rounding, "rounding", "")]
    return [(round(float(points), DECIMALS + 3), *rest) for points, *rest in parts if points]  # type: ignore[misc]


def _cause(was: Any, now: Any) -> tuple[str, str]:
    if was is None or now is None:
        return ("joined", "new in the catalog") if now else ("left", "gone from the catalog")
    reasons = {was.reason, now.reason}
    same_override = _terms(was.override_row) == _terms(now.override_row)
    if reasons & {"fixed", "excluded"} and not same_override:
        return _row_cause(was.override_row, now.override_row)
    if was.metric != "science" and reasons & {"failed", "fixed"}:
        return _status_cause(was, now)
    if was.value is None or now.value is None:
        if "no_baseline" in reasons and was.expected_bytes != now.expected_bytes:
            return _denominator_cause(was, now)
        return ("joined", f"was {was.reason}") if was.value is None else ("left", now.reason)
    return _flag_cause(was, now) if was.metric == "science" else _delivery_cause(was, now)


def _terms(row: str) -> str:
    """What a row's text says, without its line, dates and note."""
    return row.partition("(")[2].partition(")")[0].rpartition(",")[0]


def _row_cause(was: str, now: str) -> tuple[str, str]:
    return "curated_row", now or f"no longer applies: {was}"


def _status_cause(was: Any, now: Any) -> tuple[str, str]:
    if _terms(was.status_row) != _terms(now.status_row):
        return _row_cause(was.status_row, now.status_row)
    return _NEW_RULES


def _denominator_cause(was: Any, now: Any) -> tuple[str, str]:
    if was.metric == "technical" and (was.status_row or now.status_row):
        return _row_cause(was.status_row, now.status_row)
    if was.baseline_row or now.baseline_row:
        return _row_cause(was.baseline_row, now.baseline_row)
    return "new_baseline", _sizes(was.expected_bytes, now.expected_bytes)


def _delivery_cause(was: Any, now: Any) -> tuple[str, str]:
    """If both the bytes and the denominator moved, the one that moved by the larger factor."""
    data = _factor(was.delivered_bytes, now.delivered_bytes)
    if _factor(was.expected_bytes, now.expected_bytes) > data:
        return _denominator_cause(was, now)
    if not data:
        return _status_cause(was, now)
    cause = "late_data" if now.delivered_bytes > was.delivered_bytes else "removed_data"
    return cause, _sizes(was.delivered_bytes, now.delivered_bytes)


def _flag_cause(was: Any, now: Any) -> tuple[str, str]:
    if was.reason != now.reason:
        return ("late_data" if now.reason == "measured" else "removed_data"), f"was {was.reason}"
    if None not in (was.present, now.present) and was.present != now.present:
        cause = "late_data" if now.present > was.present else "removed_data"
        return cause, f"{was.present:,} to {now.present:,} flags present"
    if was.flags and was.flags == now.flags:
        return "calculation_version", "the same flags score differently"
    return (
        "reprocessed_flags",
        "" if was.flags and now.flags else "inferred, as there are no receipts",
    )


def _factor(was: int | None, now: int | None) -> float:
    return abs(math.log(((now or 0) + 1) / ((was or 0) + 1)))


def _sizes(was: int | None, now: int | None) -> str:
    return " to ".join("unknown" if size is None else human_size(size) for size in (was, now))


def total_by_cause(changes: pd.DataFrame) -> pd.DataFrame:
    """For each metric and cause: the points, cells and each instrument's part, largest first."""
    rows = []
    for metric in METRICS:
        groups = list(changes[changes.metric == metric].groupby("cause"))
        for cause, group in sorted(groups, key=lambda pair: -abs(pair[1].points.sum())):
            cells = group[group.refDes != ""]
            shares = cells.groupby("refDes").points.sum().sort_values(key=abs, ascending=False)
            names = [f"{short_code(str(it))} ({share:+.3f})" for it, share in shares.items()]
            details = group.detail.unique() if cause in ("curated_row", "weeks") else []
            rows.append((metric, cause, group.points.sum(), len(cells), names, list(details)))
    columns = ["metric", "cause", "points", "cells", "instruments", "details"]
    return pd.DataFrame(rows, columns=columns)


def describe_changes(before: pd.DataFrame, after: pd.DataFrame, recalculated: bool = False) -> str:
    """The comparison as `kpibook diff` and a what-if print it."""
    causes, lines = total_by_cause(compare(before, after, recalculated)), []
    for metric in METRICS:
        old, new = (headline(weekly_means(cells, metric)) for cells in (before, after))
        lines.append(
            f"{METRICS[metric].title}: reported {_move(old[0], new[0])}, "
            f"unrounded {_move(old[1], new[1])}"
        )
        was, now = (describe_caveats(cells, metric) for cells in (before, after))
        lines.append(f"  With {now}" + ("." if was == now else f"; before, {was}."))
        own = list(causes[causes.metric == metric].itertuples())
        row: Any
        for row in own:
            who = (
                f": {count(row.cells, 'cell')} of {name_some(row.instruments)}" if row.cells else ""
            )
            lines.append(f"  {row.points:+8.3f}  {CAUSES[row.cause]}{who}")
            lines += [f"{'':12}{detail}" for detail in row.details]
        if not causes[causes.metric == metric].cells.any():
            lines.append("  No cell changed.")
    return "\n".join(lines)


def _move(old: Fraction | None, new: Fraction | None) -> str:
    figures = " to ".join("blank" if it is None else f"{float(it):.3f}" for it in (old, new))
    return figures if old is None or new is None else f"{figures} ({float(new - old):+.3f})"
