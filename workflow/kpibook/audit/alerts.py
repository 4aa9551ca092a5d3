"""Gather findings into ranked alerts whose ids last."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from kpibook.audit import delivery_rules, science_rules
from kpibook.audit.findings import AlertRule, Dossier, Finding
from kpibook.files import digest
from kpibook.folder import ReportFolder
from kpibook.model.curated import Curated
from kpibook.model.metrics import node_of
from kpibook.model.tables import (
    ALERTS,
    DAILY_DELIVERY,
    LISTINGS,
    SKIPPED_FILES,
    STORES,
    WEEKLY_FLAGS,
    records,
)
from kpibook.sources import ARCHIVE, ZARR
from kpibook.weeks import own_monday

RULES = {
    name: rule
    for name, rule in (vars(delivery_rules) | vars(science_rules)).items()
    if isinstance(rule, AlertRule)
}


def raise_alerts(
    built: ReportFolder, curated: Curated, changes: pd.DataFrame, earlier: Sequence[pd.DataFrame]
) -> pd.DataFrame:
    """Open alerts first, each by what is at stake. `earlier` alerts hand their ids on."""
    groups: dict[tuple[str, ...], list[Finding]] = defaultdict(list)
    for dossier in _gather_dossiers(built, changes).values():
        for name, rule in RULES.items():
            for found in rule.find(dossier):
                # A node's instruments share power and a cable, so they stop together.
                subject = node_of(dossier.refdes) if name == "stopped" else dossier.refdes
                onset = found.weeks[0] if rule.is_episode else ""
                groups[name, subject, found.about, onset].append(
                    replace(found, refdes=dossier.refdes)
                )
    known = [alert for frame in earlier for alert in records(frame)]
    last_week, rows, taken = built.cells.week.max(), [], set[str]()
    for key, group in groups.items():
        inherited = [it for it in _continued(key[0], group, known) if it not in taken]
        identity = inherited[0] if inherited else f"{key[0]}-{digest(key)[:10]}"
        taken.add(identity)
        rows.append(_row(identity, key[0], group, last_week, curated))
    rows.sort(key=lambda row: (row["open"] == "false", -row["severity"], row["id"]))
    return ALERTS.frame([rank, *row.values()] for rank, row in enumerate(rows, 1))


def _gather_dossiers(built: ReportFolder, changes: pd.DataFrame) -> dict[str, Dossier]:
    dossiers = {refdes: Dossier(refdes) for refdes in built.cells.refDes.unique()}

    def own(frame: pd.DataFrame) -> list[tuple[Dossier, Any]]:
        return [(dossiers[row.refDes], row) for row in records(frame) if row.refDes in dossiers]

    for dossier, cell in own(built.cells):
        dossier.cells.setdefault(cell.metric, {})[cell.week] = cell
    for dossier, _ in own(built.load(ARCHIVE, LISTINGS).query("outcome == 'absent'")):
        dossier.has_no_folder = True
    for dossier, row in own(built.load(ZARR, WEEKLY_FLAGS)):
        dossier.flags.append(row)
    for dossier, row in own(built.load(ZARR, STORES)):
        dossier.damage = row.damage.split()
    for dossier, row in own(built.load(ARCHIVE, DAILY_DELIVERY).query("misfiled > 0")):
        dossier.misfiled.append(row)
    # An instrument's own folder holds manuals and calibration papers, which are no data.
    skipped = built.load(ARCHIVE, SKIPPED_FILES)
    for dossier, row in own(skipped[(skipped.outcome == "undated") & (skipped.folder != "")]):
        dossier.undated.append(row.name)
    for dossier, row in own(changes.query("cause == 'late_data' and metric == 'retention'")):
        dossier.late.append(row)
    return dossiers


def _continued(name: str, group: list[Finding], known: list[Any]) -> list[str]:
    """The ids of earlier alerts for the same episode, whose start may have left the window."""
    first = group[0]
    if not RULES[name].is_episode:
        return []
    return [
        alert.id
        for alert in known
        if alert.rule == name
        and any(found.refdes in alert.instruments.split() for found in group)
        and alert.first_week <= max(found.weeks[-1] for found in group)
        and alert.last_week >= own_monday(first.weeks[0]).isoformat()
    ]


def _row(
    identity: str, name: str, group: list[Finding], last_week: str, curated: Curated
) -> dict[str, Any]:
    first, weeks = group[0], sorted({week for found in group for week in found.weeks})
    rule, is_shared = RULES[name], len(group) > 1
    together = f"{len(group)} instruments on this node stopped together, with no status row"
    offers = [
        curated.spell_row(it.curated_file, {"refDes": it.refdes, **it.curated_row})
        for it in group
        if it.curated_file
    ]
    advice = rule.advice
    if missing := max((columns for _, columns in offers), key=len, default=[]):
        advice += (
            f" The file first needs {' and '.join(missing)}: last, but before any note column."
        )
    return {
        "id": identity,
        "rule": name,
        "rule_version": rule.version,
        "subject": node_of(first.refdes) if is_shared else first.refdes,
        "instruments": " ".join(found.refdes for found in group),
        "first_week": weeks[0],
        "last_week": weeks[-1],
        "weeks": len(weeks),
        "open": "true" if weeks[-1] == last_week else "false",
        "severity": round(sum(found.weight for found in group), 2),
        "message": together if is_shared else first.message,
        "advice": advice,
        "evidence": "; ".join(
            f"{it.refdes}: {it.evidence} in {len(it.weeks)} weeks" if is_shared else it.evidence
            for it in group
        ),
        "curated_file": first.curated_file,
        "curated_row": "\n".join(row for row, _ in offers),
    }
