"""The alert that an incident raises, by its shape. What a curated row accounts for raises none."""

from collections.abc import Collection
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from kpibook.audit.findings import Finding, Offer
from kpibook.config.rows import EXCLUDE, OVERRIDES, STATUS
from kpibook.errors import count
from kpibook.incidents.finding import Incident
from kpibook.incidents.runs import Run, find_runs
from kpibook.model.instruments import short_code
from kpibook.model.metrics import C1, DELIVERY, KINDS, METRICS, QUALITY
from kpibook.model.tables import undefuse
from kpibook.scoring.cells import COLLAPSED, LOSS, STRAY
from kpibook.weeks import name_weeks, own_monday, split_runs, week_of

_LEAST_WEIGHT = 0.5
"""An incident that is over, and cost less than this many instrument-weeks, needs no attention."""
_RECENT_WEEKS = 13

_MEND = "If it failed, adopt the status row. If it was taken out on purpose, adopt the exclusion."
ADVICE = {
    "stopped": f"{_MEND} If neither, find where its data went.",
    "late_row": "If the row should have covered that week, adopt this one. Else the loss is real.",
    "step_down": "Find what changed, and acknowledge it with its cause.",
    "staying_low": "Find out why, and acknowledge it with its cause.",
    "failing_qartod": "Run `kpibook diagnose` on it, to see its failing values beside the limits.",
}


@dataclass
class _Shape:
    """An incident's measured scores, without the weeks that a curated row accounts for."""

    incident: Incident
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    """By refDes, then week."""

    def __post_init__(self) -> None:
        for run in self.incident.runs:
            own = {week: it for week in run.scores if (it := self._measure(run, week)) is not None}
            if own and min(own.values()) < LOSS:
                # A reduced instrument's C1 may dip and recover within one long loss of C3.
                if any(it > run.scores[week] for week, it in own.items()):
                    own = dict(find_runs(run.refdes, own)[-1].scores)
                self.scores[run.refdes] = own

    def _measure(self, run: Run, week: str) -> float | None:
        for cell in self.incident.list_cells(run, week):
            if cell.reason == "measured":
                return min(float(cell.value), 100)
            if cell.status:
                break
        return None

    def list_weeks(self, highest: float = 100) -> list[str]:
        return sorted(
            {week for own in self.scores.values() for week, it in own.items() if it <= highest}
        )

    def spell(self, weeks: Collection[str]) -> str:
        found = [
            round(it) for own in self.scores.values() for week, it in own.items() if week in weeks
        ]
        return f"{min(found)}%" if min(found) == max(found) else f"{min(found)} to {max(found)}%"


def weigh(incident: Incident, weeks: Collection[str]) -> float:
    """The instrument-weeks lost in a report's four worst weeks, and a tenth of the others."""
    scores = _Shape(incident).scores.values()
    lost = sorted(
        (sum(1 - own.get(week, 100) / 100 for own in scores) for week in weeks), reverse=True
    )
    return (sum(lost[:4]) + sum(lost[4:]) / 10) / (2 if incident.kind == QUALITY else 1)


def judge(incident: Incident, weeks: Collection[str]) -> tuple[str, Finding] | None:
    """The rule that an incident comes under, in a report of these weeks, and what it finds."""
    shape, weight = _Shape(incident), weigh(incident, weeks)
    own = shape.list_weeks()
    if not set(shape.list_weeks(LOSS - 0.05)) & set(weeks):
        return None
    latest = max(set(own) & set(weeks))
    is_open = incident.is_open and latest >= max(
        set(weeks) & {w for r in incident.runs for w in r.scores}
    )
    is_lasting = incident.kind == QUALITY and len(own) >= 3
    if weight < _LEAST_WEIGHT and not (is_open if incident.kind == DELIVERY else is_lasting):
        return None
    rule, found, message = _describe(shape, latest)
    offers = _offer(shape, rule, is_open, min(weeks)) if incident.kind == DELIVERY else []
    if len(shape.scores) > 1:
        together = f"{len(shape.scores)} instruments of this node together"
        message = f"{together}: {message[0].lower()}{message[1:]}"
    metric = METRICS[KINDS[incident.kind][0]].code
    evidence = f"{metric} by week: " + "; ".join(
        f"{short_code(refdes)} " + ", ".join(f"{it:g}" for it in [*scores.values()][-13:])
        for refdes, scores in shape.scores.items()
    )
    advice = (
        f"{_MEND} If neither, acknowledge it." if offers and rule == "step_down" else ADVICE[rule]
    )
    return rule, Finding(
        found,
        weight,
        message,
        evidence,
        offers,
        is_open=is_open or rule == "late_row",
        advice=advice,
    )


def _describe(shape: _Shape, latest: str) -> tuple[str, list[str], str]:
    incident, weeks = shape.incident, shape.list_weeks()
    length, is_seen = count(len(weeks), "week"), any(it.is_start_seen for it in incident.runs)
    span = length if is_seen else f"at least {length}"
    if incident.kind == QUALITY:
        low = shape.list_weeks(LOSS - 0.05)
        message = f"C2 was {shape.spell(low)} in {count(len(low), 'week')}"
        if incident.is_open:
            now = shape.spell([latest])
            message = f"C2 has been under {LOSS} for {count(len(low), 'week')}, and was last {now}"
        return "failing_qartod", weeks, message
    if len(weeks) <= 2 and weeks[-1] in shape.list_weeks(COLLAPSED) and _find_later_rows(shape):
        fall = f"Fell to {shape.spell(weeks)} in {name_weeks(weeks)}"
        return "late_row", weeks, f"{fall}, but the curated row starts only with the next week"
    if shape.list_weeks(STRAY - 0.05):
        length = count(len(silent := shape.list_weeks(COLLAPSED)), "week")
        return "stopped", silent, f"Stopped for {length}, with no status row that marks it failed"
    if len(weeks) <= (_RECENT_WEEKS if is_seen else 2):
        lowest = min(
            weeks, key=lambda week: median(it.get(week, 100) for it in shape.scores.values())
        )
        since = f", and was last at {shape.spell([latest])}" * (
            shape.spell([latest]) != shape.spell([lowest])
        )
        since *= incident.is_open
        fall = f"{'Fell to' if is_seen else 'Was at'} {shape.spell([lowest])}"
        return "step_down", weeks, f"{fall} in {name_weeks([lowest])}{since}"
    level = median(it for own in shape.scores.values() for it in [*own.values()][-4:])
    return "staying_low", weeks, f"Has been low for {span}, lately near {level:.0f}%"


def _find_later_rows(shape: _Shape) -> dict[str, Any]:
    """Each instrument's C1 cell of the next week, if a row has it failed or excluded."""
    after = week_of(shape.list_weeks()[-1])
    cells = {it: shape.incident.cells.get((it, after, C1)) for it in shape.scores}
    return {key: it for key, it in cells.items() if it and it.reason in ("failed", "excluded")}


def _offer(shape: _Shape, rule: str, is_open: bool, first_week: str) -> list[Offer]:
    """A status row and an exclusion, each for the latest weeks in which next to nothing came."""
    spans = {}
    for refdes, scores in shape.scores.items():
        runs = split_runs(week for week, it in scores.items() if it <= COLLAPSED)
        if runs and runs[-1][-1] >= first_week:  # Else the row would be an earlier report's.
            is_ongoing = is_open and runs[-1][-1] == max(scores)
            end = {} if is_ongoing else {"end_date": runs[-1][-1]}
            spans[refdes] = {"refDes": refdes, "start_date": str(own_monday(runs[-1][0])), **end}
    if not spans or rule == "staying_low":
        return []
    later = _find_later_rows(shape) if rule == "late_row" else {}
    notes = {
        key: undefuse(it.override_note if it.reason == "excluded" else it.status_note)
        for key, it in later.items()
    }
    scores_out = {f"pct_{metric}": EXCLUDE for metric in METRICS}
    offers = [
        Offer(file, [span | values | {"note": notes.get(key, "")} for key, span in spans.items()])
        for file, values in ((STATUS, {"status": "failed"}), (OVERRIDES, scores_out))
    ]
    if later:
        is_excluded = all(it.reason == "excluded" for it in later.values())
        return [offers[is_excluded]]
    return offers
