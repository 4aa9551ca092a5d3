"""Gather incidents and other findings into ranked alerts whose ids last."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from kpibook.audit import delivery_rules, incident_rules, science_rules, witness_rules
from kpibook.audit.findings import AlertRule, Finding, InstrumentFacts
from kpibook.config.curated import Curated
from kpibook.config.rows import Cause
from kpibook.files import digest
from kpibook.incidents.finding import Incident
from kpibook.model.metrics import C3, DELIVERY, QUALITY
from kpibook.model.tables import (
    ALERTS,
    DAILY_DELIVERY,
    LISTINGS,
    SKIPPED_FILES,
    STORES,
    WEEKLY_FLAGS,
    records,
)
from kpibook.record.report import Report
from kpibook.sources import ARCHIVE, NEREUS, ZARR
from kpibook.weeks import own_monday, week_of

RULES = {
    name: rule
    for name, rule in (vars(delivery_rules) | vars(science_rules) | vars(witness_rules)).items()
    if isinstance(rule, AlertRule)
}
_CLOSER_LOOKS = {
    "steady_decline": DELIVERY,
    "stale_baseline": DELIVERY,
    "always_fails": QUALITY,
}
"""Rules that can say more of an incident of this kind, and then raise its alert."""
_KINDS = (
    dict.fromkeys(incident_rules.ADVICE, DELIVERY) | {"failing_qartod": QUALITY} | _CLOSER_LOOKS
)
_VERSIONS = {"stopped": 2, "failing_qartod": 2} | {name: it.version for name, it in RULES.items()}


@dataclass(frozen=True)
class _Alert:
    rule: str
    subject: str
    instruments: list[str]
    found: Finding
    incident: Incident | None = None


def raise_alerts(
    built: Report,
    curated: Curated,
    changes: pd.DataFrame,
    verdicts: pd.DataFrame,
    incidents: Sequence[Incident],
    known: Sequence[Any],
    last: Sequence[Any],
) -> pd.DataFrame:
    """The `known` alerts hand their ids on. An alert is new unless the `last` report had it."""
    weeks = sorted(built.cells.week.unique())
    findings = [
        _Alert(name, facts.refdes, [facts.refdes], found)
        for facts in _gather_facts(built, curated, changes, verdicts).values()
        for name, rule in RULES.items()
        for found in rule.find(facts)
    ]
    before = {alert.id: alert for alert in last}
    rows: dict[str, tuple[tuple[object, ...], dict[str, Any]]] = {}
    for alert in sorted(_merge(findings, incidents, weeks), key=lambda it: -it.found.weight):
        identity = next(it for it in _list_ids(alert, known) if it not in rows)
        row = _row(identity, alert, weeks[-1], curated, before.get(identity))
        is_old = row["new"] == "false"
        order = (
            row["acknowledged"],
            alert.found.is_surplus,
            is_old,
            is_old and row["open"] == "false",
        )
        rows[identity] = (*(it in (True, "true") for it in order), -row["severity"], identity), row
    ranked = enumerate(sorted(rows.values(), key=lambda pair: pair[0]), 1)
    return ALERTS.frame([rank, *row.values()] for rank, (_, row) in ranked)


def _merge(findings: list[_Alert], incidents: Sequence[Incident], weeks: list[str]) -> list[_Alert]:
    """An incident raises one alert. No other may advise on an instrument that it holds."""
    alerts = []
    for incident in incidents:
        if (judged := incident_rules.judge(incident, weeks)) is None:
            continue
        rule, found = judged
        about = [
            it
            for it in findings
            if _CLOSER_LOOKS.get(it.rule) == incident.kind
            and it.subject in incident.instruments
            and (found.is_open or it.rule == "always_fails")
        ]
        findings = [it for it in findings if it not in about]
        is_seen = any(it.is_start_seen for it in incident.runs)
        closer = [
            replace(
                it,
                incident=incident,
                found=replace(it.found, weight=max(found.weight, it.found.weight)),
            )
            for it in about
            if it.subject == incident.subject
            and rule not in ("stopped", "late_row")
            # An instrument that is known to have done better has no stale baseline.
            and not (it.rule == "stale_baseline" and is_seen)
        ]
        alerts += closer or [_Alert(rule, incident.subject, incident.instruments, found, incident)]
    return alerts + findings


def _gather_facts(
    built: Report, curated: Curated, changes: pd.DataFrame, verdicts: pd.DataFrame
) -> dict[str, InstrumentFacts]:
    facts_by_refdes = {
        refdes: InstrumentFacts(refdes, curated) for refdes in built.cells.refDes.unique()
    }

    def own(frame: pd.DataFrame) -> list[tuple[InstrumentFacts, Any]]:
        return [
            (facts_by_refdes[row.refDes], row)
            for row in records(frame)
            if row.refDes in facts_by_refdes
        ]

    for facts, cell in own(built.cells):
        facts.cells.setdefault(cell.metric, {})[cell.week] = cell
    for facts, _ in own(built.load(ARCHIVE, LISTINGS).query("outcome == 'absent'")):
        facts.has_no_folder = True
    for facts, row in own(built.table(WEEKLY_FLAGS)):
        facts.flags.append(row)
    for facts, row in own(built.load(ZARR, STORES)):
        facts.damage = row.damage.split()
    for facts, row in own(built.table(DAILY_DELIVERY).query("misfiled > 0")):
        facts.misfiled.append(row)
    # An instrument's own folder holds manuals and calibration papers, which are no data.
    skipped = built.table(SKIPPED_FILES)
    for facts, row in own(skipped[(skipped.outcome == "undated") & (skipped.folder != "")]):
        facts.undated.append(row.name)
    for facts, row in own(changes.query(f"cause == 'late_data' and metric == '{C3}'")):
        facts.late.append(row)
    for facts, row in own(verdicts):
        facts.verdicts.setdefault(row.metric, {})[row.week] = row
    for facts, row in own(built.load(NEREUS)):
        facts.status = row.status, built.witnesses[NEREUS].day
    return facts_by_refdes


def _list_ids(alert: _Alert, known: Sequence[Any]) -> Iterator[str]:
    """Those of earlier alerts about the same thing, whose shape may have changed, then its own."""
    rule, found, incident = alert.rule, alert.found, alert.incident
    is_episode = rule not in RULES or RULES[rule].is_episode
    first = incident.first_week if incident and rule not in RULES else found.weeks[0]
    for old in known if (is_episode or incident) and not found.about else ():
        shared = set(old.instruments.split()) & set(alert.instruments)
        is_kin = _KINDS.get(old.rule) == incident.kind if incident else old.rule == rule
        is_touching = old.first_week <= found.weeks[-1] and old.last_week >= str(own_monday(first))
        if is_kin and is_touching and 2 * len(shared) >= len(alert.instruments):
            yield old.id
    key = [rule, alert.subject, found.about, found.weeks[0] if is_episode else ""]
    yield f"{rule}-{digest(key)[:10]}"
    yield f"{rule}-{digest([key, alert.instruments, found.weeks])[:10]}"


def _row(
    identity: str, alert: _Alert, last_week: str, curated: Curated, before: Any
) -> dict[str, Any]:
    found, incident = alert.found, alert.incident
    is_open = found.weeks[-1] == last_week if found.is_open is None else found.is_open
    worse_since = incident.worse_since if incident else ""
    is_new = (
        before is None or (is_open and before.open == "false") or worse_since > before.worse_since
    )
    is_new = is_new or (alert.rule in ("stopped", "late_row") and alert.rule != before.rule)
    advice, spelt = found.advice or RULES[alert.rule].advice, []
    for offer in found.offers:
        rows = [
            curated.format_row(offer.file, {k: v for k, v in it.items() if v}) for it in offer.rows
        ]
        spelt.append((offer.file, "\n".join(row for row, _ in rows)))
        if missing := max((columns for _, columns in rows), key=len):
            advice += (
                f" {offer.file} first needs {' and '.join(missing)}, which `kpibook adopt` adds."
            )
    (file, row), (other_file, other_row) = [*spelt, ("", ""), ("", "")][:2]
    worse = f". It has been worse than was acknowledged since {worse_since}" * bool(worse_since)
    return {
        "id": identity,
        "rule": alert.rule,
        "rule_version": _VERSIONS.get(alert.rule, 1),
        "subject": alert.subject,
        "instruments": " ".join(alert.instruments),
        "first_week": found.weeks[0],
        "last_week": found.weeks[-1],
        "weeks": len(found.weeks),
        "open": str(is_open).lower(),
        "severity": round(found.weight, 2),
        "message": found.message + worse,
        "advice": advice,
        "evidence": found.evidence,
        "curated_file": file,
        "curated_row": row,
        "new": str(is_new and not found.is_surplus).lower(),
        "incident": incident.id if incident else "",
        "cause": "; ".join(incident.causes) if incident else "",
        "acknowledged": str(bool(incident and incident.is_acknowledged)).lower(),
        "worse_since": worse_since,
        "other_file": other_file,
        "other_row": other_row,
        "offers": json.dumps(list(map(asdict, found.offers))) if found.offers else "",
    }


def list_unacknowledged(built: Report, causes: Sequence[Cause]) -> list[Any]:
    """A report's alerts, without any that were acknowledged in it, or have been since."""
    since = [it for it in causes if it not in built.document.causes]

    incidents = {it.id: it for it in records(built.incidents)}

    def is_acknowledged(alert: Any) -> bool:
        """Until a rerun has weighed a row, only one that starts with the loss counts."""
        if (incident := incidents.get(alert.incident)) is None:
            return False
        start = incident.worse_since or week_of(incident.first_day)
        own = [it for it in since if it.start and week_of(it.start) == start]
        own = [it for it in own if it.kind in ("", incident.kind)]
        return alert.acknowledged == "true" or all(
            any(it.fits(refdes, alert.last_week, alert.last_week) for it in own)
            for refdes in alert.instruments.split()
        )

    return [it for it in built.alerts if not is_acknowledged(it)]
