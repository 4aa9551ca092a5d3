"""The alert rules about curated rows that a witness contradicts."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from typing import Any

from kpibook.audit.findings import Finding, InstrumentFacts, Offer, alert
from kpibook.config.rows import OVERRIDES, STATUS, Terms, Values
from kpibook.errors import count
from kpibook.model.metrics import DELIVERY, KINDS
from kpibook.scoring.cells import STRAY
from kpibook.scoring.verdicts import SIBLINGS, at_most, hides_loss
from kpibook.sources import MUSTANG
from kpibook.weeks import WEEK, own_monday, split_runs, week_of

_ABSENT = ("FAILED", "NOT_DEPLOYED", "RECOVERED")
"""To Nereus, a recovered instrument is one that has been taken out of the sea."""
_METHODS = {SIBLINGS: "against the other hydrophones", MUSTANG.name: "by EarthScope"}


def _list_runs(facts: InstrumentFacts, holds: Callable[[Any], object]) -> list[list[Any]]:
    """Each week's verdict is that on its C1, or on its C3 if only that is fixed."""
    found = {
        week: row
        for metric in reversed(KINDS[DELIVERY])
        for week, row in facts.verdicts.get(metric, {}).items()
        if holds(row) and not facts.curated.terms(facts.refdes, week).failed
    }
    return [[found[week] for week in run] for run in split_runs(found)]


def _is_silent(row: Any) -> bool:
    """A hydrophone with no sibling to speak for it is silent too, if none of its bytes came."""
    if row.verdict == "unknown":
        return bool(row.fixed and row.arrived is not None and row.arrived < STRAY)
    return hides_loss(row) and row.measured < STRAY


def _format_scores(values: Values) -> dict[str, str]:
    """The cells of a row of overrides. Without its %, a score up to 1 would pass for a fraction."""
    return {
        f"pct_{metric}": it if isinstance(it, str) else f"{it:g}" + "%" * (0 < it <= 1)
        for metric, it in values.items()
    }


def _offer_scores(facts: InstrumentFacts, run: Sequence[Any]) -> list[Offer]:
    """A row for each week, which keeps all else that is fixed or excluded in it."""
    rows: list[dict[str, str]] = []
    note = f"Scored as measured {_METHODS.get(run[0].witness.partition(' ')[0], 'in the archive')}"
    for week in (it.week for it in run):
        overrides = facts.curated.terms(facts.refdes, week).overrides
        values: Values = {metric: it.values[metric] for metric, it in overrides.items()}
        for metric, own in facts.verdicts.items():
            if week in own and own[week].measured is not None:
                values[metric] = at_most(own[week].measured, own[week].days)
        if rows and _format_scores(values).items() <= rows[-1].items():
            rows[-1]["end_date"] = week
        else:
            dates = {"start_date": str(own_monday(week)), "end_date": week}
            rows.append({"refDes": facts.refdes, **dates, **_format_scores(values), "note": note})
    return [Offer(OVERRIDES, rows)]


def _state_evidence(facts: InstrumentFacts, run: Sequence[Any]) -> str:
    row = facts.of(run[-1].metric)[run[-1].week].override_row
    return f"{run[-1].evidence}, in the week labelled {run[-1].week}; {row}"


@alert("Check Nereus. If it was down, adopt the ready row.", is_episode=True, version=2)
def hidden_outage(facts: InstrumentFacts) -> Iterator[Finding]:
    for run in _list_runs(facts, _is_silent):
        weeks = [it.week for it in run]
        row = {"status": "failed", "start_date": str(own_monday(weeks[0]))}
        row |= {} if weeks[-1] == facts.weeks[-1] else {"end_date": weeks[-1]}
        # With no baseline, a failed row would blank its C3 too, and so hide the loss again.
        has_baseline = not facts.curated.terms(facts.refdes, weeks[0]).expects_nothing
        yield Finding(
            weeks,
            len(run),
            f"A fixed score of {run[0].fixed:g} hides {count(len(run), 'week')} with no data"
            + ", unless they were diverted" * any(it.verdict == "unknown" for it in run),
            _state_evidence(facts, run),
            facts.offer(STATUS, row) if has_baseline else _offer_scores(facts, run),
        )


@alert("Check Nereus. If the loss is real, adopt the scores as measured.", is_episode=True)
def hidden_loss(facts: InstrumentFacts) -> Iterator[Finding]:
    for run in _list_runs(facts, lambda it: hides_loss(it) and not _is_silent(it)):
        low, high = (round(pick(it.measured for it in run)) for pick in (min, max))
        yield Finding(
            [it.week for it in run],
            sum(it.fixed - it.measured for it in run) / 100,
            f"A fixed score of {run[0].fixed:g} hides {count(len(run), 'short week')}, measured at "
            + (f"{low}%" if low == high else f"{low} to {high}%"),
            _state_evidence(facts, run),
            _offer_scores(facts, run),
        )


def _list_present_terms(facts: InstrumentFacts, day: date) -> list[Terms]:
    """Of the week in which Nereus was read, and of the next, for which a new row may be meant."""
    return [facts.curated.terms(facts.refdes, week_of(it)) for it in (day, day + WEEK)]


def _find_typed(terms: Terms) -> str | None:
    """The metric that has a fixed score above 0."""
    scores = {it: terms.override(it) for it in KINDS[DELIVERY]}
    return next((key for key, it in scores.items() if it and not isinstance(it, str)), None)


@alert("Nereus does not say since when. Find out, and add a status row or an exclusion.")
def fixed_but_down(facts: InstrumentFacts) -> Iterator[Finding]:
    if facts.status and facts.status[0] in _ABSENT:
        status, day = facts.status
        now, then = _list_present_terms(facts, day)
        if (metric := _find_typed(now)) and _find_typed(then):
            yield Finding(
                facts.weeks[-1:],
                2,
                f"Its score is fixed at {now.override(metric):g}, but Nereus has it as {status}",
                f"Nereus was read on {day}; {now.overrides[metric].text}",
            )


@alert("If it works again, give its status row an end_date. If not, have Nereus corrected.")
def failed_but_operational(facts: InstrumentFacts) -> Iterator[Finding]:
    if facts.status and facts.status[0] == "OPERATIONAL":
        now, then = _list_present_terms(facts, facts.status[1])
        if now.status and now.failed and then.failed:
            yield Finding(
                facts.weeks[-1:],
                1,
                "Marked failed, but Nereus has it as OPERATIONAL",
                f"Nereus was read on {facts.status[1]}; {now.status.text}",
            )
