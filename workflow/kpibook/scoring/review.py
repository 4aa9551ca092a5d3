"""C2 as reviewed: each weekly score, less the data that OOI's staff have failed or doubted.

An annotation names its parameters by ids that the stores do not carry, so the figure is a range.
No official score changes here.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, date, datetime
from statistics import fmean
from typing import Any

import pandas as pd

from kpibook.model.annotations import QUALITY_FLAGS, is_about, touches
from kpibook.model.metrics import C2, GROSS_RANGE
from kpibook.model.tables import REVIEW, SCORE_COLUMNS, records
from kpibook.scoring.means import headline, round_figure, weekly_means
from kpibook.scoring.periods import PeriodSources
from kpibook.scoring.science import count_present
from kpibook.weeks import DAY, Window, week_of


def review_cells(
    cells: pd.DataFrame,
    annotations: pd.DataFrame,
    read: Collection[str],
    load_flags: Callable[[], pd.DataFrame],
) -> pd.DataFrame:
    """`review.csv` of a dated report. `read` names the instruments whose annotations are known."""
    scores = _list_scores(cells)
    notes = [note for note in records(annotations) if note.flag in QUALITY_FLAGS]
    own = {refdes: [note for note in notes if is_about(note, refdes)] for refdes in read}
    flags = defaultdict(list)
    if noted := [refdes for refdes in own if own[refdes]]:
        daily = load_flags()
        for row in records(daily[daily.refDes.isin(noted) & (daily.test == GROSS_RANGE)]):
            flags[row.refDes, week_of(row.day)].append(row)
    rows = []
    for cell in scores:
        if cell.refDes not in own:
            rows.append(_as_unknown(cell))
            continue
        over = [note for note in own[cell.refDes] if touches(note, cell.week, cell.week)]
        days = flags[cell.refDes, cell.week] if cell.reason == "measured" else []
        low = _take_out(cell, over, days)
        high = _take_out(cell, [note for note in over if not note.parameters], days)
        rows.append((cell.refDes, cell.week, cell.value, low, high, " ".join(n.id for n in over)))
    return REVIEW.frame(rows)


def _list_scores(cells: pd.DataFrame) -> list[Any]:
    is_scored = (cells.metric == C2) & cells.value.notna()
    return records(cells.loc[is_scored, SCORE_COLUMNS])


def _as_unknown(cell: Any) -> tuple[object, ...]:
    return cell.refDes, cell.week, cell.value, None, None, ""


def _take_out(cell: Any, notes: Sequence[Any], daily_flags: Sequence[Any]) -> float:
    """A score if no data under these notes passed. Without flags, every day counts alike."""
    if not notes:
        return float(cell.value)
    clear = {str(day): 1 - _share_under(notes, day) for day in Window.of([cell.week]).days}
    passed, present = defaultdict[str, float](float), defaultdict[str, int](int)
    for row in filter(count_present, daily_flags):
        passed[row.parameter] += (count_present(row) - row.flag_4) * clear[row.day]
        present[row.parameter] += count_present(row)
    if not present:
        return round(float(cell.value) * fmean(clear.values()), 1)
    return round(100 * fmean(passed[name] / present[name] for name in present), 1)


def _share_under(notes: Sequence[Any], day: date) -> float:
    """The share of a day that lies under any of the notes."""
    reached = start = datetime(day.year, day.month, day.day, tzinfo=UTC)
    share, stop = 0.0, start + DAY
    for note in sorted(notes, key=lambda note: note.start):
        first = max(datetime.fromisoformat(note.start), reached)
        last = min(datetime.fromisoformat(note.end), stop) if note.end else stop
        if last > first:
            share, reached = share + (last - first) / DAY, last
    return min(share, 1)


def join_reviews(
    cells: pd.DataFrame, sources: pd.DataFrame, reviews: Mapping[str, pd.DataFrame]
) -> pd.DataFrame:
    """`review.csv` of a period: each row as in the report, by date, that gave the score."""
    rows = {(name, *row[:2]): row for name, review in reviews.items() for row in records(review)}
    origins = PeriodSources(sources)
    return REVIEW.frame(
        rows.get((origins.find(cell).report, cell.refDes, cell.week)) or _as_unknown(cell)
        for cell in _list_scores(cells)
    )


def review_headline(review: pd.DataFrame) -> dict[str, Any] | None:
    """The range of C2 as reviewed, or None if no score's annotations are known.

    A score whose annotations are unknown is left out, so `official` gives C2 without those too.
    """
    if (known := review[review.reviewed_low.notna()]).empty:
        return None
    columns = {"official": known.value, "low": known.reviewed_low, "high": known.reviewed_high}
    means = {
        name: round_figure(headline(weekly_means(known.assign(metric=C2, value=values), C2))[0])
        for name, values in columns.items()
    }
    noted, unknown = int((known.annotations != "").sum()), len(review) - len(known)
    return means | {"scores": len(review), "noted": noted, "unknown": unknown}
