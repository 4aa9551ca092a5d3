"""Gather incidents and other findings into ranked alerts whose ids last."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import date
from typing import Any, NamedTuple

import pandas as pd

from kpibook.audit import incident_rules
from kpibook.audit.catalog_rules import add_catalog_findings
from kpibook.audit.findings import Finding, InstrumentFacts
from kpibook.audit.gap_rules import GAP, add_gaps
from kpibook.audit.instrument_rules import RULES
from kpibook.config.curated import Curated
from kpibook.config.rows import Cause
from kpibook.files import digest
from kpibook.incidents.causes import list_worse
from kpibook.incidents.finding import Incident
from kpibook.model import tables
from kpibook.model.metrics import C3, DELIVERY, QUALITY
from kpibook.record.history import History
from kpibook.record.report import Report
from kpibook.scoring.science import count_present
from kpibook.sources import ARCHIVE, NEREUS, ZARR
from kpibook.weeks import own_monday, week_of

_CLOSER_LOOKS = {"steady_decline": DELIVERY, "stale_baseline": DELIVERY, "always_fails": QUALITY}
"""Rules that can say more of an incident of this kind, and then raise its alert."""
_KINDS = dict.fromkeys(incident_rules.ADVICE, DELIVERY) | {"failing_qartod": QUALITY}
_KINDS |= _CLOSER_LOOKS
_VERSIONS = {"stopped": 2, "failing_qartod": 2} | {name: RULES[name].version for name in RULES}


def raise_alerts(
    report: Report,
    curated: Curated,
    changes: pd.DataFrame,
    witnessed: tables.Frames,
    history: History,
    known: Sequence[Any],
    last: Sequence[Any],
) -> pd.DataFrame:
    """The `known` alerts hand their ids on. An alert is new unless the `last` report had it.

    It is also new if that report had it as ended, if it has got worse, or if it has become
    `stopped` or `late_row`. One about a surplus is never new, and ranks after every loss that is
    not acknowledged.
    """
    findings = [
        replace(finding, rule=name, subject=facts.refdes, advice=finding.advice or rule.advice)
        for facts in _gather_facts(report, curated, changes, witnessed)
        for name, rule in RULES.items()
        for finding in rule.find(facts)
    ]
    weeks, before = report.scored_weeks, {alert.id: alert for alert in last}
    findings = add_catalog_findings(
        report, curated, _merge(findings, history.traced_incidents, weeks)
    )
    findings = add_gaps(findings, report, history)  # Last, so that no other rule hides a gap.
    sealed = history.get(report.name)
    ongoing = (
        known
        if report.is_period
        else [*(sealed.alerts if sealed and sealed.is_built else ()), *last]
    )
    rows, order = {}, {}
    for finding in sorted(findings, key=lambda each: -each.weight):
        key = next(
            key for key in _list_ids(finding, report.name, known, ongoing) if key not in rows
        )
        standing = finding.incident or _weigh_causes(
            finding, key, history.causes_seen, weeks[-1], before.get(key)
        )
        rows[key] = row = _make_row(finding, standing, weeks[-1], curated, before.get(key))
        is_old = row["new"] == "false"
        is_over = is_old and row["open"] == "false"
        order[key] = row["acknowledged"], finding.is_surplus, is_old, is_over, -row["severity"], key
    ranked = enumerate(sorted(rows, key=order.__getitem__), 1)
    return tables.ALERTS.frame([rank, key, *rows[key].values()] for rank, key in ranked)


def _merge(
    findings: list[Finding], incidents: Sequence[Incident], weeks: list[str]
) -> list[Finding]:
    """An incident raises one alert. No other may advise on an instrument that it holds."""
    alerts = []
    for incident in incidents:
        if (judged := incident_rules.judge(incident, weeks)) is None:
            continue
        related = [
            finding
            for finding in findings
            if _CLOSER_LOOKS.get(finding.rule) == incident.kind
            and finding.subject in incident.instruments
            and (judged.is_open or finding.rule == "always_fails")
        ]
        findings = [finding for finding in findings if finding not in related]
        is_seen = any(run.is_start_seen for run in incident.runs)
        closer = [
            replace(
                finding,
                incident=incident,
                weight=max(judged.weight, finding.weight),
                scores=judged.scores,
            )
            for finding in related
            if finding.subject == incident.subject
            and judged.rule not in ("stopped", "late_row")
            # An instrument that is known to have done better has no stale baseline.
            and not (finding.rule == "stale_baseline" and is_seen)
        ]
        alerts += closer or [judged]
    return alerts + findings


def _group(frame: pd.DataFrame) -> dict[str, list[Any]]:
    rows = defaultdict(list)
    for row in tables.records(frame):
        rows[row.refDes].append(row)
    return rows


def _index(rows: list[Any]) -> dict[str, dict[str, Any]]:
    metrics = dict.fromkeys(row.metric for row in rows)
    return {name: {row.week: row for row in rows if row.metric == name} for name in metrics}


def _gather_facts(
    report: Report, curated: Curated, changes: pd.DataFrame, witnessed: tables.Frames
) -> Iterator[InstrumentFacts]:
    flags, stores = _group(report.table(tables.WEEKLY_FLAGS)), _group(report.load(ZARR))
    absent = set(report.load(ARCHIVE).query("outcome == 'absent'").refDes)
    # An instrument's own folder holds manuals and calibration papers, which are no data.
    undated = _group(
        report.table(tables.SKIPPED_FILES).query("outcome == 'undated' & folder != ''")
    )
    misfiled = _group(report.table(tables.DAILY_DELIVERY).query("misfiled > 0"))
    late = _group(changes.query(f"cause == 'late_data' and metric == '{C3}'"))
    judged, statuses = _group(witnessed[tables.WITNESS]), dict(tables.records(report.load(NEREUS)))
    review = _group(witnessed[tables.REVIEW])
    for refdes, cells in _group(report.cells).items():
        yield InstrumentFacts(
            refdes,
            curated,
            _index(cells),
            _index(judged[refdes]),
            flags=list(filter(count_present, flags[refdes])),
            damage=[kind for store in stores[refdes] for kind in store.damage.split()],
            has_no_folder=refdes in absent,
            undated=undated[refdes],
            misfiled=misfiled[refdes],
            late=late[refdes],
            review=review[refdes],
            status=(statuses[refdes], report.witnesses[NEREUS].day) if refdes in statuses else None,
        )


def _list_ids(
    finding: Finding, name: str, known: Sequence[Any], ongoing: Sequence[Any]
) -> Iterator[str]:
    """The ids of earlier alerts about the same thing, whatever their shape, and then new ones.

    A condition keeps its id only while it is `ongoing`. So one that comes back is news again.
    """
    rule, incident, weeks = finding.rule, finding.incident, finding.weeks
    is_episode = RULES[rule].is_episode if rule in RULES else incident is not None
    start = str(own_monday(incident.first_week if incident and rule not in RULES else weeks[0]))
    instruments = finding.instruments
    for old in known if (is_episode or incident) and not finding.about else ():
        shared = set(old.instruments.split()) & set(instruments)
        is_kin = _KINDS.get(old.rule) == incident.kind if incident else old.rule == rule
        is_touching = old.first_week <= weeks[-1] and old.last_week >= start
        # A curated row may have taken the incident's later weeks, and left it the part week.
        is_touching |= bool(incident and old.incident == incident.id)
        if is_kin and is_touching and 2 * len(shared) >= len(instruments):
            yield old.id
    key = [rule, finding.subject, finding.about, weeks[0] if is_episode else ""]
    if is_episode:
        yield f"{rule}-{digest(key)[:10]}"
    else:
        stem = f"{rule}-{digest(key)[:6]}"
        same = [old for old in ongoing if old.id.startswith(stem)]
        yield from (
            old.id for old in same if old.first_week <= weeks[-1] and old.last_week >= start
        )
        yield from (old.id for old in same)
        yield stem + digest([key, name])[:4]
    yield f"{rule}-{digest([key, instruments, weeks])[:10]}"


class _Standing(NamedTuple):
    """What `causes.csv` makes of an alert. An incident has these fields too."""

    causes: list[str]
    is_acknowledged: bool
    worse_since: str


def _weigh_causes(
    finding: Finding, key: str, seen: Mapping[Cause, str], last_week: str, before: Any
) -> _Standing:
    """`seen` gives the last week that had been reported when each row was written."""
    if not (rows := [cause for cause in seen if cause.alert == key]):
        return _Standing([], False, "")
    limit = max(seen[cause] for cause in rows)
    worse = list_worse(finding.scores, limit)
    if before and before.worse_since > limit:  # The weeks that set the level may have left.
        worse.append(before.worse_since)
    # A gap gets worse by spreading to another source or instrument, and not by lasting.
    if finding.rule == GAP and before and finding.weight > before.severity and last_week > limit:
        worse.append(last_week)
    return _Standing([*dict.fromkeys(row.text for row in rows)], not worse, min(worse, default=""))


def _make_row(
    finding: Finding, standing: Incident | _Standing, last_week: str, curated: Curated, before: Any
) -> dict[str, Any]:
    """A row of `alerts.csv`, after its rank and id. `before` is the same alert last time."""
    incident, advice, ready = finding.incident, finding.advice, []
    is_open = finding.weeks[-1] == last_week if finding.is_open is None else finding.is_open
    worse_since = standing.worse_since
    is_new = (
        before is None
        or (is_open and before.open == "false")
        or worse_since > before.worse_since
        or (is_open and finding.weeks[-1] in list_worse(finding.scores, before.last_week))
        or (finding.rule in ("stopped", "late_row") and finding.rule != before.rule)
    )
    for offer in finding.offers:
        filled = ({key: text for key, text in row.items() if text} for row in offer.rows)
        rows = [curated.format_row(offer.file, cells) for cells in filled]
        ready.append((offer.file, "\n".join(row for row, _ in rows)))
        if missing := max((columns for _, columns in rows), key=len):
            needs = " and ".join(missing)
            advice += f" {offer.file} first needs {needs}, which `kpibook adopt` adds."
    (file, row), (other_file, other_row) = [*ready, ("", ""), ("", "")][:2]
    worse = f". It got worse in the week to {worse_since}" if worse_since else ""
    return {
        "rule": finding.rule,
        "rule_version": _VERSIONS.get(finding.rule, 1),
        "subject": finding.subject,
        "instruments": " ".join(finding.instruments),
        "first_week": finding.weeks[0],
        "last_week": finding.weeks[-1],
        "weeks": len(finding.weeks),
        "open": str(is_open).lower(),
        "severity": round(finding.weight, 2),
        "message": finding.message + worse,
        "advice": advice,
        "evidence": finding.evidence,
        "curated_file": file,
        "curated_row": row,
        "new": str(is_new and not finding.is_surplus).lower(),
        "incident": incident.id if incident else "",
        "cause": "; ".join(standing.causes),
        "acknowledged": str(standing.is_acknowledged).lower(),
        "worse_since": worse_since,
        "other_file": other_file,
        "other_row": other_row,
        "offers": json.dumps(list(map(asdict, finding.offers))) if finding.offers else "",
    }


def list_unacknowledged(report: Report, causes: Sequence[Cause]) -> list[Any]:
    """A report's alerts, without any that were acknowledged in it, or have been since."""
    since = [cause for cause in causes if cause not in report.document.causes]
    incidents = {incident.id: incident for incident in report.incident_rows}

    def is_acknowledged(alert: Any) -> bool:
        """Until a rerun has weighed a row, only one that starts with the loss counts."""
        if (incident := incidents.get(alert.incident)) is None:
            return alert.acknowledged == "true" or any(
                row.alert == alert.id and week_of(row.start or date.min) >= alert.worse_since
                for row in causes
            )
        start = incident.worse_since or week_of(incident.first_day)
        rows = [row for row in since if row.start and week_of(row.start) == start]
        rows = [row for row in rows if row.kind in ("", incident.kind)]
        return alert.acknowledged == "true" or all(
            any(row.fits(refdes, alert.last_week, alert.last_week) for row in rows)
            for refdes in alert.instruments.split()
        )

    return [alert for alert in report.alerts if not is_acknowledged(alert)]
