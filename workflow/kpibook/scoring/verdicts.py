"""Set each fixed cell beside what was measured of it. No score changes here."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import mean
from typing import Any, NamedTuple

import pandas as pd

from kpibook.errors import count
from kpibook.model.annotations import touches
from kpibook.model.instruments import class_of, delivers_elsewhere
from kpibook.model.metrics import C3, DELIVERY, KINDS, METRICS
from kpibook.model.tables import ANNOTATIONS, AVAILABILITY, WITNESS, Frames, Table, records
from kpibook.scoring.cells import FLOWING, LOSS, STRAY
from kpibook.scoring.means import headline, round_figure, weekly_means
from kpibook.weeks import week_of

VERDICTS = ("delivered", "diverted", "lost", "unknown")
ARCHIVE, MUSTANG, SIBLINGS = "archive", "mustang", "siblings"
"""The witnesses that a verdict may rest on."""
WHOLE = 90
"""Under this percent, a part of the week's data is taken to have been held back."""
_ENOUGH_DAYS = 5
_HIDDEN = 5
"""The points by which a fixed score must be over what was measured, to be hiding a loss."""


class Judgement(NamedTuple):
    verdict: str
    witness: str
    evidence: str
    measured: float | None = None
    """The percent of the week's data that were recorded, whether they were diverted or not."""
    arrived: float | None = None
    """The percent that reached the public."""
    days: int = 7


def tabulate_witnesses(cells: pd.DataFrame, heard: Sequence[Mapping[Any, Any]]) -> Frames:
    """`witness.csv` and `annotations.csv`, from the witnesses' captures of one or more reports.

    Where several reports have heard of the same thing, the first holds.
    """
    captures = [capture for witnesses in heard for capture in witnesses.values()]

    def gather(table: Table) -> pd.DataFrame:
        parts = [capture.load(table) for capture in captures if capture.holds(table)]
        return pd.concat([table.frame(), *parts], ignore_index=True)

    days = gather(AVAILABILITY).groupby(["refDes", "day"], as_index=False).first()
    first, last = cells.week.min(), cells.week.max()
    notes = gather(ANNOTATIONS).drop_duplicates(["id", "subject"])
    notes = notes.sort_values(["start", "id", "subject"]).fillna({"parameters": ""})
    notes = notes.loc[[touches(note, first, last) for note in records(notes)]]
    return {WITNESS: judge_cells(cells, days), ANNOTATIONS: notes.reset_index(drop=True)}


def judge_cells(cells: pd.DataFrame, availability: pd.DataFrame) -> pd.DataFrame:
    by_week: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for day in records(availability):
        by_week[day.refDes, week_of(day.day)].append(day)
    retention = cells[(cells.metric == C3) & cells.computed.notna()]
    array = retention[retention.reason == "measured"].groupby("week").computed.quantile(0.75)
    hydrophones: dict[str, dict[str, float]] = defaultdict(dict)
    for cell in records(retention[retention.refDes.str.contains("-HYDBB")]):
        if not cell.status_row and cell.reason != "excluded":
            hydrophones[cell.week][cell.refDes] = cell.computed

    def judge(cell: Any) -> Judgement:
        if METRICS[cell.metric].kind != DELIVERY:
            return Judgement("unknown", "", "No witness measures quality")
        if cell.computed is not None and class_of(cell.refDes) == "HYDBB":
            scores = hydrophones[cell.week]
            others = [score for refdes, score in scores.items() if refdes != cell.refDes]
            return _judge_hydrophone(cell.computed, others, array.get(cell.week, 100))
        if (cell.refDes, cell.week) in by_week or delivers_elsewhere(cell.refDes):
            return _judge_station(cell.refDes, by_week.get((cell.refDes, cell.week), []))
        return _judge_bytes(cell)

    rows = []
    for cell in records(cells[cells.reason == "fixed"]):
        verdict, witness, evidence, *percents, days = judge(cell)
        figures = [None if part is None else round(min(part, 100), 1) for part in percents]
        days = 0 if figures[0] is None else days
        rows.append((*cell[:3], cell.value, *figures, days, witness, verdict, evidence))
    return WITNESS.frame(rows)


def _judge_bytes(cell: Any) -> Judgement:
    if (score := cell.computed) is None:
        why = "Its bytes are not known" if cell.expected_bytes else "It has no baseline"
        return Judgement("unknown", "", f"{why}, and no witness covers it")
    verdict = "lost" if score < LOSS else "delivered"
    return Judgement(verdict, ARCHIVE, f"The archive has {score:.1f}% of its bytes", score, score)


def _judge_hydrophone(score: float, siblings: Sequence[float], array: float) -> Judgement:
    """Diversion takes them all together, so the best of the others show what could arrive.

    `array` is the score that a quarter of the measured instruments reach. `siblings` leave out any
    with a status row or an exclusion. With under three that delivered, the best stands in.
    """
    arrived = f"{score:.1f}% of its bytes arrived"
    if score >= WHOLE or (not siblings and score >= LOSS):
        return Judgement("delivered", ARCHIVE, arrived, score, score)
    if not siblings:
        evidence = f"{arrived}, and no other hydrophone can tell whether that was a diversion"
        return Judgement("unknown", SIBLINGS, evidence, None, score)
    # Not the very best, whose baseline may be too low.
    alive = sorted((other for other in siblings if other >= STRAY), reverse=True)
    level = min(alive[1] if len(alive) > 2 else max(siblings), 100)
    evidence = f"{arrived}, against {level:.1f}% from its {count(len(siblings), 'sibling')}"
    if array < LOSS and level <= array + FLOWING:
        evidence += f". The whole array fell too, to {array:.1f}%, which no diversion explains"
        measured = min(array, 100 * score / max(level, STRAY))
        return Judgement("lost", SIBLINGS, evidence, measured, score)
    if level < FLOWING and score < FLOWING:
        evidence += ". They fell together, and too little came to show that it was working"
        return Judgement("diverted", SIBLINGS, evidence, None, score)
    measured = 100 * score / max(level, score)
    verdict = "lost" if measured < LOSS else "diverted" if level < WHOLE else "delivered"
    return Judgement(verdict, SIBLINGS, evidence, measured, score)


def _judge_station(refdes: str, days: Sequence[Any]) -> Judgement:
    """A day that MUSTANG has not computed could be anything, and is in no mean."""
    if not days:
        evidence = "MUSTANG was not asked, did not answer, or has no station for it"
        return Judgement("unknown", "", evidence)
    # Full 200 Hz data show that it was working, but their lack does not show that it was not.
    known = [day for day in days if day.slow is not None or (day.fast or 0) >= WHOLE]
    station, witness, evidence = days[0].station, MUSTANG, ""
    if class_of(refdes) == "HYDLF":
        witness += " (station only)"
        evidence = f"MUSTANG has no hydrophones, so this is only the word of station {station}. "
    evidence += f"MUSTANG has computed {len(known)} of 7 days"
    if not known:
        return Judgement("unknown", witness, f"{evidence} for {station}")
    working = mean(max(day.slow or 0, day.fast or 0) for day in known)
    both = [day for day in known if day.fast is not None]
    fast = mean(day.fast for day in both) if both else None
    evidence += f". On those, {station} was recording for {working:.1f}% of the time, and its "
    evidence += "200 Hz channel " + ("is not known" if fast is None else f"holds {fast:.1f}%")
    if at_most(working, len(known)) < LOSS:
        verdict = "lost"
    elif len(known) < _ENOUGH_DAYS or working < LOSS:
        return Judgement("unknown", witness, evidence)
    elif len(both) < _ENOUGH_DAYS:
        verdict = "unknown"  # It was working, but may have been diverted.
    else:
        held_back = mean(max((day.slow or 0) - day.fast, 0) for day in both)
        verdict = "diverted" if held_back > 100 - WHOLE else "delivered"
    return Judgement(verdict, witness, evidence, working, fast, len(known))


def at_most(measured: float, days: int) -> float:
    """A week's score if all went well on the days that are not known."""
    return round((measured * days + 100 * (7 - days)) / 7, 1)


def hides_loss(row: Any) -> bool:
    """Whether the fixed score in a row of `witness.csv` is well over what was measured."""
    return bool(row.verdict == "lost" and row.fixed >= at_most(row.measured, row.days) + _HIDDEN)


def measure_headline(cells: pd.DataFrame, verdicts: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """C1 and C3 with each fixed cell as it was measured, or left out if it was not.

    A metric that has no fixed cell is absent.
    """
    keys, figures = ["refDes", "week", "metric"], {}
    joined = cells[[*keys, "value", "reason"]].merge(verdicts[[*keys, "measured"]], "left", keys)
    joined["value"] = joined.value.mask(is_fixed := joined.reason == "fixed", joined.measured)
    for metric in KINDS[DELIVERY]:
        if len(fixed := joined[is_fixed & (joined.metric == metric)]):
            reported, _ = headline(weekly_means(joined, metric))
            figures[metric] = {
                "reported": round_figure(reported),
                "fixed": len(fixed),
                "unknown": int(fixed.value.isna().sum()),
            }
    return figures
