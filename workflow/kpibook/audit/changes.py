"""What changed between two sets of cells, and how much of the headline's move each change is."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from kpibook.config.weekly import Key
from kpibook.model.instruments import short_code
from kpibook.model.metrics import DELIVERY, KINDS, METRICS, QUALITY
from kpibook.model.tables import CHANGES, human_size, records
from kpibook.scoring.means import DECIMALS, headline, mean_of, scored, weekly_means
from kpibook.weeks import describe_runs

Observed = dict[Key, float]
"""A weekly table's bytes or C2 scores, without its blanks."""


CAUSES = {
    "late_data": "data arrived late",
    "removed_data": "data were removed",
    "reprocessed_flags": "the quality checks were run again",
    "curated_row": "the team's settings changed",
    "new_baseline": "the full rate was measured again",
    "calculation_version": "the method of calculation changed",
    "relabelled": "the earlier tool had dated weeks one week early",
    "unknown": "the cause is unknown",
    "extra_column": "the funder's workbook also averages a column that is no week of its own",
    "blank_column": "the funder's workbook counted blanks as 0",
    "joined": "instruments joined the mean",
    "left": "instruments left the mean",
    "weeks": "the two cover different weeks",
    "rounding": "rounding of the weekly means",
}

_NEW_RULES = "calculation_version", "the same data and curated rows score differently"
_NO_RECEIPTS = "there are no receipts to say why"

Means = Mapping[str, Fraction]
Change = tuple[object, ...]
"""A row of `changes.csv`."""
Corrected = Callable[[Any], Observed | None]
"""If a cell came from a table that was labelled a week early, that table under its true labels."""


@dataclass(frozen=True)
class Hindsight:
    """What is known of two sets of cells that the cells do not say."""

    recalculated: bool = False
    """Both sets are the same captures under two calculation versions, so the data are the same."""
    before: Corrected = lambda cell: None
    after: Corrected = lambda cell: None


def compare(
    before: pd.DataFrame, after: pd.DataFrame, hindsight: Hindsight | None = None
) -> pd.DataFrame:
    """A row for each changed cell of the weeks that both hold, then two that are no cell's.

    With `weeks`, a metric's points add up to the change in `unrounded`. With `rounding` too, they
    add up to the change in `reported`.
    """
    shared = set(before.week.unique()) & set(after.week.unique())
    rows: list[Change] = []
    for metric in METRICS:
        old, new = weekly_means(before, metric), weekly_means(after, metric)
        rows += list_changed_cells(before, after, metric, shared, hindsight or Hindsight())
        rows += list_remainders(metric, old, new, headline(old)[0])
    return CHANGES.frame(rows)


def list_changed_cells(
    before: pd.DataFrame,
    after: pd.DataFrame,
    metric: str,
    weeks: Collection[str],
    hindsight: Hindsight,
) -> Iterator[Change]:
    old, new = weekly_means(before, metric), weekly_means(after, metric)
    sizes = scored(after, metric).week.value_counts().to_dict()
    sides = [cells[(cells.metric == metric) & cells.week.isin(weeks)] for cells in (before, after)]
    is_same = pd.concat(side[["refDes", "week", "value"]] for side in sides).duplicated(keep=False)
    masks = np.split(~is_same.to_numpy(), [len(sides[0])])
    changed = (records(side[mask]) for side, mask in zip(sides, masks, strict=True))
    earlier, later = ({(cell.refDes, cell.week): cell for cell in cells} for cells in changed)
    for refdes, week in sorted(earlier.keys() | later.keys()):
        was, now = earlier.get((refdes, week)), later.get((refdes, week))
        values, points = (was and was.value, now and now.value), 0.0
        if values == (None, None):  # A blank cell is the same as none.
            continue
        if week in old and week in new:
            # Against the old mean, so that one who joins at that mean moves nothing.
            above = [0 if value is None else min(value, 100) - old[week] for value in values]
            points = float(above[1] - above[0]) / sizes[week] / len(new)
        cause = _find_cause(was, now, hindsight)
        if hindsight.recalculated and cause[0] not in ("curated_row", "new_baseline"):
            cause = _NEW_RULES
        yield metric, refdes, week, *values, round_points(points), *cause


def round_points(points: float | Fraction) -> float:
    return round(float(points), DECIMALS + 3)


def list_remainders(metric: str, old: Means, new: Means, was: Fraction | None) -> Iterator[Change]:
    """The points that are no cell's. `was` is the headline that was reported before."""
    old_exact, (new_reported, new_exact) = headline(old)[1], headline(new)
    if was is None or old_exact is None or new_reported is None or new_exact is None:
        return
    window = (mean_of([old.get(week, mean) for week, mean in new.items()]) or 0) - old_exact
    moves = {"entered": new.keys() - old.keys(), "left": old.keys() - new.keys()}
    detail = "; ".join(f"{verb}: {describe_runs(weeks)}" for verb, weeks in moves.items() if weeks)
    rounding = (new_reported - new_exact) - (was - old_exact)
    for points, cause, words in (window, "weeks", detail), (rounding, "rounding", ""):
        if points:
            yield metric, "", "", None, None, round_points(points), cause, words


def _find_cause(was: Any, now: Any, hindsight: Hindsight) -> tuple[str, str]:
    if was is None or now is None:
        return ("joined", "new in the catalog") if now else ("left", "gone from the catalog")
    reasons = {was.reason, now.reason}
    if "not_deployed" in reasons:
        return ("joined", "was not_deployed") if was.value is None else ("left", now.reason)
    if reasons & {"fixed", "excluded"} and was.override != now.override:
        return _row_cause(was.override_row, now.override_row)
    kind = METRICS[was.metric].kind
    if kind == DELIVERY and reasons & {"failed", "fixed"}:
        return _status_cause(was, now)
    if _is_relabelled(was, now, hindsight):
        return "relabelled", "one table gave this label to the week that starts on it"
    if was.value is None or now.value is None:
        if "no_baseline" in reasons and was.expected_bytes != now.expected_bytes:
            return _denominator_cause(was, now)
        return ("joined", f"was {was.reason}") if was.value is None else ("left", now.reason)
    if kind == DELIVERY:
        return _delivery_cause(was, now)
    return _flag_cause(was, now) if kind == QUALITY else ("unknown", "")


def _is_relabelled(was: Any, now: Any, hindsight: Hindsight) -> bool:
    """Whether one side held the next week's data, and that is most of the difference."""
    tables = hindsight.before(was), hindsight.after(now)
    if tables.count(None) != 1:
        return False
    wrong, right, table = (now, was, tables[1]) if tables[0] is None else (was, now, tables[0])
    true = (table or {}).get((was.refDes, was.week))
    column = "delivered_bytes" if was.metric in KINDS[DELIVERY] else "computed"
    shift, rest = (_distance(getattr(cell, column), true) for cell in (wrong, right))
    return shift > 0 and shift >= rest and not _is_mostly_denominator(was, now)


def _is_mostly_denominator(was: Any, now: Any) -> bool:
    """Whether the expected bytes moved by a larger factor than the delivered bytes."""
    data = _factor(was.delivered_bytes, now.delivered_bytes)
    return _factor(was.expected_bytes, now.expected_bytes) > data


def _distance(one: float | None, other: float | None) -> float:
    if one is None or other is None:
        return 0 if one is other else math.inf
    return abs(one - other)


def _row_cause(was: str, now: str) -> tuple[str, str]:
    return "curated_row", now or f"no longer applies: {was}"


def _status_cause(was: Any, now: Any) -> tuple[str, str]:
    if was.status != now.status:
        return _row_cause(was.status_row, now.status_row)
    # The curated files that the earlier tool had at the time are not known.
    return ("unknown", _NO_RECEIPTS) if None in (was.files, now.files) else _NEW_RULES


def _denominator_cause(was: Any, now: Any) -> tuple[str, str]:
    if METRICS[was.metric].follows_status and (was.status_row or now.status_row):
        return _row_cause(was.status_row, now.status_row)
    if was.baseline_row or now.baseline_row:
        return _row_cause(was.baseline_row, now.baseline_row)
    return "new_baseline", _sizes(was.expected_bytes, now.expected_bytes)


def _delivery_cause(was: Any, now: Any) -> tuple[str, str]:
    if _is_mostly_denominator(was, now):
        return _denominator_cause(was, now)
    if was.delivered_bytes == now.delivered_bytes:
        return _status_cause(was, now)
    sizes = _sizes(was.delivered_bytes, now.delivered_bytes)
    if now.delivered_bytes > was.delivered_bytes:
        return "late_data", sizes
    # The earlier tool took a listing that failed for an empty one, and counted duplicates.
    is_known = None not in (was.files, now.files)
    return ("removed_data", sizes) if is_known else ("unknown", f"{sizes}; {_NO_RECEIPTS}")


def _flag_cause(was: Any, now: Any) -> tuple[str, str]:
    measured = [cell for cell in (was, now) if cell.reason == "measured"]
    if not (measured and all(cell.flags for cell in measured)):
        return "unknown", _NO_RECEIPTS
    if was.reason != now.reason:
        if None in (was.days_with_data, now.days_with_data):
            return "unknown", f"was {was.reason}; one report did not read its store"
        return ("late_data" if now.reason == "measured" else "removed_data"), f"was {was.reason}"
    if was.present != now.present:
        cause = "late_data" if now.present > was.present else "removed_data"
        return cause, f"{was.present:,} to {now.present:,} flags present"
    if was.flags == now.flags:
        return "calculation_version", "the same flags score differently"
    return "reprocessed_flags", ""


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
            names = [f"{short_code(str(name))} ({share:+.3f})" for name, share in shares.items()]
            quoted = group if cause == "curated_row" else group[group.refDes == ""]
            details = filter(None, quoted.detail.unique())
            rows.append((metric, cause, group.points.sum(), len(cells), names, list(details)))
    columns = ["metric", "cause", "points", "cells", "instruments", "details"]
    return pd.DataFrame(rows, columns=columns)
