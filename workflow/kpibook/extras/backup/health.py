"""`kpibook health`: is the last report fresh, are the copies sound, and what is open?"""

from datetime import UTC, date, datetime
from typing import Any

from kpibook.audit.alerts import list_unacknowledged
from kpibook.audit.gap_rules import GAP_RULES
from kpibook.config.curated import read_causes
from kpibook.config.settings import Settings
from kpibook.errors import UserError, count, name_some
from kpibook.extras.backup.ledger import Ledger
from kpibook.extras.backup.recover import find_record_faults
from kpibook.extras.backup.targets import list_packets, open_copies
from kpibook.model.workspace import DOCUMENT, JOBS
from kpibook.record.history import History
from kpibook.sources import ARCHIVE
from kpibook.weeks import is_ahead, is_date, today

WATCHED = ("report", "rotation")
"""Failures that show in the files as they lie. `maintain` records the others as it meets them."""
_ALERT_FIELDS = ("id", "rule", "subject", "instruments", "message", "advice", "worse_since")
_SIGNS_OF_A_RUN = (DOCUMENT, "capture", f"notebooks/{ARCHIVE.stage}.ipynb", f"{JOBS}/prepare.log")


def assess(settings: Settings, ledger: Ledger) -> dict[str, Any]:
    """The health, from local files only. `problems` says of each fault what to do."""
    health: dict[str, Any] = {"report": None, "copies": [], "drills": None}
    try:
        history = History(settings.workspace)
    except UserError as error:
        problem = {"subject": "results", "message": str(error), "since": None}
        return {"healthy": False, **health, "alerts": [], "problems": [problem]}
    # A report that is dated far ahead would hide for that long that the schedule has stopped.
    due = [name for name in history.manifest.reports if not is_ahead(name)]
    if latest := history.get(max(due, default="")):
        age = max((today() - date.fromisoformat(latest.name)).days, 0)
        listed = latest.packet.listed.model_dump(include={"revision", "complete", "synthetic"})
        health["report"] = {"date": latest.name, "age_days": age, **listed}
    problems = {key: fault.message for key, fault in ledger.failures.items() if key not in WATCHED}
    alerts, gaps = [], None
    try:
        if latest:
            latest.packet.require_whole(lambda name: name.endswith((".csv", ".gz", ".json")))
            alerts = list_unacknowledged(latest, read_causes(settings.workspace.config))
            if any(alert.rule in GAP_RULES for alert in latest.alerts):
                gaps = [alert for alert in alerts if alert.rule in GAP_RULES]
    except UserError as error:
        problems[f"packet {latest}"] = str(error)
    if message := _judge_report(settings, health["report"], gaps):
        problems["report"] = message

    problems |= find_record_faults(settings.workspace, history.manifest)

    packets, copies = list_packets(settings.workspace, history.manifest), open_copies(settings)
    for copy in copies:
        label, held = copy.label, set(ledger.preserved.get(copy.identity, ()))
        waiting = len(packets.keys() - held)
        is_failing = any(subject.startswith(label) for subject in ledger.failures)
        state = "failing" if is_failing else "behind" if waiting else "ok"
        health["copies"] += [{"copy": label, "state": state, "held": len(held), "waiting": waiting}]
        if state == "behind":
            lacks = f"{label} lacks {count(waiting, 'revision')}"
            problems[f"{label} behind"] = f"{lacks}. Run `kpibook maintain`."
    if copies:
        passed, now = {key: ledger.last_passed(key, copies) for key in packets}, datetime.now(UTC)
        starts = (
            passed[key] or datetime.fromisoformat(packets[key].listed.sealed_at) for key in packets
        )
        # One drill a day takes a day for each revision, and none is due within a week of its last.
        wait, allowed = (now - min(starts, default=now)).days, len(packets) + 14
        health["drills"] = {
            "revisions": len(packets),
            "passed": sum(map(bool, passed.values())),
            "longest_wait_days": wait,
            "allowed_days": allowed,
        }
        if wait > allowed:
            problems["rotation"] = (
                f"A revision has gone {wait} days without a drill. Run `kpibook maintain` daily."
            )

    since = {key: failure.since for key, failure in ledger.failures.items()}
    health["problems"] = [
        {"subject": key, "message": text, "since": since.get(key)} for key, text in problems.items()
    ]
    health["alerts"] = [
        {key: getattr(alert, key) for key in _ALERT_FIELDS}
        for alert in alerts
        if alert.open == "true"
    ]
    return {"healthy": not problems, **health}


def _judge_report(
    settings: Settings, report: dict[str, Any] | None, gaps: list[Any] | None
) -> str | None:
    """What is wrong with the last report, if anything is.

    `gaps` are its alerts of gaps and removals that are not acknowledged, or None if it raised none.
    """
    started = [
        folder.name
        for folder in settings.results_dir.glob("*")
        if is_date(folder.name) and not is_ahead(folder.name)
        if any((folder / sign).exists() for sign in _SIGNS_OF_A_RUN)
    ]
    if (newest := max(started, default="")) > (report["date"] if report else ""):
        return (
            f"The report of {newest} was started but not sealed. Read its pipeline.log, then "
            f"run: kpibook run --date {newest}"
        )
    if report is None:
        return "No report is sealed. Run `kpibook run`."
    if not report["complete"] and gaps is None:
        return f"The last report is incomplete. Run: kpibook run --date {report['date']}"
    if not report["complete"] and gaps:
        names = sorted({name for alert in gaps for name in alert.instruments.split()})
        return (
            f"The last report is incomplete, for {name_some(names, 12)}. Once the source is "
            f"mended, run: kpibook run --date {report['date']}. Until then, give the cause for "
            f"{name_some([alert.id for alert in gaps])} with: kpibook acknowledge ID CAUSE"
        )
    if report["age_days"] > (most := settings.max_report_age_days):
        return f"The last report is over {most} days old. Check the schedule, or run `kpibook run`."
    return None


def describe_health(health: dict[str, Any]) -> str:
    report, drills = health["report"], health["drills"]
    lines = ["Healthy." if health["healthy"] else "Not healthy."]
    if report:
        state = "complete" if report["complete"] else "incomplete"
        state += ", synthetic" if report["synthetic"] else ""
        lines.append(f"Report    {report['date']}, {count(report['age_days'], 'day')} old, {state}")
    for copy in health["copies"]:
        lines.append("Copy      {copy}: {state}, {held} held, {waiting} waiting".format(**copy))
    if drills:
        lines.append(
            "Drills    {passed} of {revisions} passed from both copies; the longest wait is "
            "{longest_wait_days} of {allowed_days} days allowed".format(**drills)
        )
    elif report:
        lines.append("Copies    none are set up")
    for problem in health["problems"]:
        since = f" (since {problem['since']})" if problem["since"] else ""
        lines.append(f"Problem   {problem['message']}{since}")
    lines += [f"Alert     {alert['subject']}: {alert['message']}" for alert in health["alerts"]]
    return "\n".join(lines)
