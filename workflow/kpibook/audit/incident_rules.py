"""The alert that an incident raises, by its shape. What a curated row accounts for raises none."""

from collections.abc import Collection
from statistics import median
from typing import Any

from kpibook.audit.findings import Finding, Offer
from kpibook.config.rows import EXCLUDE, OVERRIDES, STATUS
from kpibook.errors import count
from kpibook.incidents.finding import Incident
from kpibook.incidents.runs import STEP, find_runs
from kpibook.incidents.wording import describe_course
from kpibook.model.instruments import short_code
from kpibook.model.metrics import C1, DELIVERY, KINDS, METRICS, QUALITY
from kpibook.model.tables import human_size, undefuse
from kpibook.scoring.cells import COLLAPSED, LOSS, STRAY
from kpibook.weeks import own_monday, split_runs, week_of

_LEAST_WEIGHT = 0.5
"""An incident that is over, and cost less than this many instrument-weeks, needs no attention."""
_RECENT_WEEKS = 13
_FLAT = 0.1
"""The share by which the weeks of a new sampling rate may differ from their median."""

_MEND = "If it failed, mark it as failed. If it was taken out on purpose, leave it out."
ADVICE = {
    "stopped": f"{_MEND} If neither, find where its data went.",
    "late_row": "If the setting should cover that week too, adopt this. If not, the loss is real.",
    "step_down": "Find what changed, and record the cause.",
    "staying_low": "Find out why, and record the cause.",
    "failing_qartod": "Run `kpibook diagnose` on it, to see its failing values beside the limits.",
}

Scores = dict[str, dict[str, float]]
"""Scores by refDes, and then by week."""


def _list_measured(incident: Incident, until: str = "~") -> Scores:
    """An incident's measured scores, without the weeks that a curated row accounts for."""
    scores = {}
    for run in incident.runs:
        measured = {}
        for week in (week for week in run.scores if week <= until):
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


def judge(incident: Incident, weeks: Collection[str]) -> Finding | None:
    """What an incident comes to in a report of these weeks, if it needs attention.

    Its dates and words take no account of the weeks after a period.
    """
    scores, whole = _list_measured(incident, until=max(weeks)), _list_measured(incident)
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
    is_lasting = is_open if incident.kind == DELIVERY else len(_list_weeks(whole)) >= 3
    if weight < _LEAST_WEIGHT and not is_lasting:
        return None
    rule, span, message = _describe(incident, scores, min(weeks), is_open)
    message += f" ({len(scores)} instruments together)" if len(scores) > 1 else ""
    evidence = f"{METRICS[KINDS[incident.kind][0]].code} by week: " + "; ".join(
        f"{short_code(refdes)} " + ", ".join(f"{score:g}" for score in [*row.values()][-13:])
        for refdes, row in scores.items()
    )
    finding = Finding(span, weight, message, evidence, advice=ADVICE[rule], incident=incident)
    finding.rule, finding.subject = rule, incident.subject
    finding.is_open = is_open or rule == "late_row"
    finding.scores = {
        week: median(row[week] for row in scores.values() if week in row) for week in measured
    }
    if incident.kind == DELIVERY and rule != "staying_low":
        later = _find_later_rows(incident, whole) if rule == "late_row" else {}
        finding.offers = _offer(whole, later, is_open, weeks)
    if finding.offers and rule == "step_down":
        finding.advice = f"{_MEND} If neither, record the cause."
    is_low = rule in ("step_down", "staying_low") and is_open and not finding.offers
    if is_low and (offers := _offer_reduced(incident, whole)):
        finding.offers = offers
        finding.advice = "If it now samples less on purpose, adopt that. If not, record the cause."
    return finding


def _describe(
    incident: Incident, scores: Scores, first_week: str, is_open: bool
) -> tuple[str, list[str], str]:
    """The rule that an incident comes under, the weeks of its alert, and the message."""
    weeks, silent = _list_weeks(scores), _list_weeks(scores, COLLAPSED)
    is_seen = any(run.is_start_seen for run in incident.runs)
    inside = {
        refdes: {week: row[week] for week in row if week >= first_week}
        for refdes, row in scores.items()
        if max(row) >= first_week
    }
    course = describe_course(incident.kind, inside, not is_open)
    course = course[0].upper() + course[1:]
    if (limit := median(run.limit for run in incident.runs)) != LOSS:
        course += f", down from {limit + STEP:.0f}%"
    length = f"{'' if is_seen else 'at least '}{count(len(weeks), 'week')}"
    message = f"{course}, and {'has been' if is_open else 'was'} low for {length}"
    message = message if weeks[1:] else f"{course} in the week to {weeks[0]}"
    if incident.kind == QUALITY:
        return "failing_qartod", weeks, message
    if len(weeks) <= 2 and weeks[-1] in silent and _find_later_rows(incident, scores):
        return "late_row", weeks, f"{message}, just before the team marked it failed or left it out"
    if _list_weeks(scores, STRAY - 0.05):
        return (
            "stopped",
            silent,
            f"Stopped for {count(len(silent), 'week')}, and is not marked as failed",
        )
    is_recent = len(weeks) <= (_RECENT_WEEKS if is_seen else 2)
    return "step_down" if is_recent else "staying_low", weeks, message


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


def _offer(
    scores: Scores, later: dict[str, Any], is_open: bool, weeks: Collection[str]
) -> list[Offer]:
    """A status row and an exclusion, each for the latest weeks in which next to nothing came.

    If `later` holds cells that a row covers a week late, only that row's kind is offered.
    """
    status, exclusion = Offer(STATUS, []), Offer(OVERRIDES, [])
    for refdes, row in scores.items():
        runs = split_runs(week for week, score in row.items() if score <= COLLAPSED)
        # A stop outside these weeks is another report's.
        if runs := [run for run in runs if run[0] <= max(weeks) and run[-1] >= min(weeks)]:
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
