"""The alert that an incident raises, by its shape. What a curated row accounts for raises none."""

from collections.abc import Collection
from statistics import median
from typing import Any

from kpibook.audit.findings import Finding, Offer, format_range
from kpibook.config.rows import EXCLUDE, OVERRIDES, STATUS
from kpibook.errors import count
from kpibook.incidents.finding import Incident
from kpibook.incidents.runs import find_runs
from kpibook.model.instruments import short_code
from kpibook.model.metrics import C1, DELIVERY, KINDS, METRICS, QUALITY
from kpibook.model.tables import human_size, undefuse
from kpibook.scoring.cells import COLLAPSED, LOSS, STRAY
from kpibook.weeks import name_weeks, own_monday, split_runs, week_of

_LEAST_WEIGHT = 0.5
"""An incident that is over, and cost less than this many instrument-weeks, needs no attention."""
_RECENT_WEEKS = 13
_FLAT = 0.1
"""The share by which the weeks of a new sampling rate may differ from their median."""

_MEND = "If it failed, adopt the status row. If it was taken out on purpose, adopt the exclusion."
ADVICE = {
    "stopped": f"{_MEND} If neither, find where its data went.",
    "late_row": "If the row should have covered that week, adopt this one. Else the loss is real.",
    "step_down": "Find what changed, and acknowledge it with its cause.",
    "staying_low": "Find out why, and acknowledge it with its cause.",
    "failing_qartod": "Run `kpibook diagnose` on it, to see its failing values beside the limits.",
}

Scores = dict[str, dict[str, float]]
"""Scores by refDes, and then by week."""


def _list_measured(incident: Incident) -> Scores:
    """An incident's measured scores, without the weeks that a curated row accounts for."""
    scores = {}
    for run in incident.runs:
        measured = {}
        for week in run.scores:
            cells = incident.list_cells(run, week)
            cell = next((cell for cell in cells if cell.reason == "measured" or cell.status), None)
            if cell and cell.reason == "measured":
                measured[week] = min(float(cell.value), 100)
        if measured and min(measured.values()) < run.limit:
            # A reduced instrument's C1 may dip and recover within one long loss of C3.
            if any(score > run.scores[week] for week, score in measured.items()):
                dips = find_runs(run.refdes, measured)
                measured = dict(dips[-1].scores) if dips else measured
            scores[run.refdes] = measured
    return scores


def _list_weeks(scores: Scores, highest: float = 100) -> list[str]:
    return sorted({week for row in scores.values() for week in row if row[week] <= highest})


def _format(scores: Scores, *weeks: str) -> str:
    return format_range([row[week] for row in scores.values() for week in weeks if week in row])


def judge(incident: Incident, weeks: Collection[str]) -> Finding | None:
    """What an incident comes to in a report of these weeks, if it needs attention."""
    scores = _list_measured(incident)
    measured = _list_weeks(scores)
    if not set(_list_weeks(scores, max(run.limit for run in incident.runs) - 0.05)) & set(weeks):
        return None
    # It weighs the instrument-weeks lost in the four worst weeks, and a tenth of the others.
    lost = [sum(1 - row.get(week, 100) / 100 for row in scores.values()) for week in weeks]
    lost.sort(reverse=True)
    weight = (sum(lost[:4]) + sum(lost[4:]) / 10) / (2 if incident.kind == QUALITY else 1)
    latest = max(week for week in measured if week in weeks)
    last_low = max(week for run in incident.runs for week in run.scores if week in weeks)
    is_open = incident.is_open and latest >= last_low
    is_lasting = is_open if incident.kind == DELIVERY else len(measured) >= 3
    if weight < _LEAST_WEIGHT and not is_lasting:
        return None
    rule, span, message = _describe(incident, scores, latest)
    if len(scores) > 1:
        together = f"{len(scores)} instruments of this node together"
        message = f"{together}: {message[0].lower()}{message[1:]}"
    evidence = f"{METRICS[KINDS[incident.kind][0]].code} by week: " + "; ".join(
        f"{short_code(refdes)} " + ", ".join(f"{score:g}" for score in [*row.values()][-13:])
        for refdes, row in scores.items()
    )
    finding = Finding(span, weight, message, evidence, advice=ADVICE[rule], incident=incident)
    finding.rule, finding.subject = rule, incident.subject
    finding.is_open = is_open or rule == "late_row"
    if incident.kind == DELIVERY and rule != "staying_low":
        later = _find_later_rows(incident, scores) if rule == "late_row" else {}
        finding.offers = _offer(scores, later, is_open, min(weeks))
    if finding.offers and rule == "step_down":
        finding.advice = f"{_MEND} If neither, acknowledge it."
    is_low = rule in ("step_down", "staying_low") and is_open and not finding.offers
    if is_low and (offers := _offer_reduced(incident, scores)):
        finding.offers = offers
        finding.advice = "If it now samples less on purpose, adopt the row. If not, acknowledge it."
    return finding


def _describe(incident: Incident, scores: Scores, latest: str) -> tuple[str, list[str], str]:
    """The rule that an incident comes under, the weeks of its alert, and the message."""
    weeks, now = _list_weeks(scores), _format(scores, latest)
    silent, is_seen = (
        _list_weeks(scores, COLLAPSED),
        any(run.is_start_seen for run in incident.runs),
    )
    if incident.kind == QUALITY:
        low = _list_weeks(scores, LOSS - 0.05) or weeks
        message = f"C2 was {_format(scores, *low)} in {count(len(low), 'week')}"
        if incident.is_open:
            message = f"C2 has been low for {count(len(low), 'week')}, and was last {now}"
        return "failing_qartod", weeks, message
    if len(weeks) <= 2 and weeks[-1] in silent and _find_later_rows(incident, scores):
        fall = f"Fell to {_format(scores, *weeks)} in {name_weeks(weeks)}"
        return "late_row", weeks, f"{fall}, but the curated row starts only with the next week"
    if _list_weeks(scores, STRAY - 0.05):
        length = count(len(silent), "week")
        return "stopped", silent, f"Stopped for {length}, with no status row that marks it failed"
    if len(weeks) <= (_RECENT_WEEKS if is_seen else 2):
        lowest = min(weeks, key=lambda week: median(row.get(week, 100) for row in scores.values()))
        level = _format(scores, lowest)
        fall = f"{'Fell to' if is_seen else 'Was at'} {level} in {name_weeks([lowest])}"
        since = f", and was last at {now}" if incident.is_open and now != level else ""
        return "step_down", weeks, fall + since
    lately = median(score for row in scores.values() for score in [*row.values()][-4:])
    span = f"{'' if is_seen else 'at least '}{count(len(weeks), 'week')}"
    return "staying_low", weeks, f"Has been low for {span}, lately near {lately:.0f}%"


def _offer_reduced(incident: Incident, scores: Scores) -> list[Offer]:
    """A `reduced` row for each instrument, if all have stepped down to a level and kept to it."""
    rows = []
    for refdes, row in scores.items():
        weeks = list(row)
        full = weeks[1:] or weeks  # The rate may have changed within the first week.
        level = median(row[week] for week in full)
        is_flat = all(abs(row[week] - level) <= _FLAT * level for week in full)
        is_step = len(weeks) > 1 and row[weeks[0]] >= (1 - _FLAT) * level
        if not (
            is_flat and is_step and COLLAPSED < level < max(run.limit for run in incident.runs)
        ):
            return []
        size = median(incident.cells[refdes, week, C1].delivered_bytes for week in full)
        start = {"refDes": refdes, "start_date": str(own_monday(weeks[0]))}
        rows.append(start | {"status": "reduced", "reduced_weekly": human_size(round(size))})
    return [Offer(STATUS, rows)]


def _find_later_rows(incident: Incident, scores: Scores) -> dict[str, Any]:
    """Each instrument's C1 cell of the next week, if a row has it failed or excluded."""
    after = week_of(_list_weeks(scores)[-1])
    cells = filter(None, (incident.cells.get((refdes, after, C1)) for refdes in scores))
    return {cell.refDes: cell for cell in cells if cell.reason in ("failed", "excluded")}


def _offer(scores: Scores, later: dict[str, Any], is_open: bool, first_week: str) -> list[Offer]:
    """A status row and an exclusion, each for the latest weeks in which next to nothing came.

    If `later` holds cells that a row covers a week late, only that row's kind is offered.
    """
    status, exclusion = Offer(STATUS, []), Offer(OVERRIDES, [])
    for refdes, row in scores.items():
        runs = split_runs(week for week, score in row.items() if score <= COLLAPSED)
        if runs and runs[-1][-1] >= first_week:  # Else the row would be an earlier report's.
            end = {} if is_open and runs[-1][-1] == max(row) else {"end_date": runs[-1][-1]}
            span, note = {"refDes": refdes, "start_date": str(own_monday(runs[-1][0])), **end}, ""
            if cell := later.get(refdes):
                note = undefuse(
                    cell.override_note if cell.reason == "excluded" else cell.status_note
                )
            status.rows.append(span | {"status": "failed", "note": note})
            exclusion.rows.append(
                span | {f"pct_{name}": EXCLUDE for name in METRICS} | {"note": note}
            )
    if not status.rows:
        return []
    if later:
        return [exclusion if all(cell.reason == "excluded" for cell in later.values()) else status]
    return [status, exclusion]
