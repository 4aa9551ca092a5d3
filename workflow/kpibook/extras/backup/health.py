"""`kpibook health`: is the last report fresh, are the copies sound, and what is open?"""

from datetime import UTC, date, datetime
from typing import Any

from kpibook.audit.alerts import list_unacknowledged
from kpibook.config.curated import read_causes
from kpibook.config.settings import Destination, Settings
from kpibook.errors import UserError, count
from kpibook.extras.backup.copies import label_copies, last_passed, list_revisions
from kpibook.extras.backup.ledger import Ledger
from kpibook.extras.backup.targets import identify
from kpibook.model.workspace import JOBS
from kpibook.record.history import History
from kpibook.record.manifest import Revision
from kpibook.record.report import Report
from kpibook.sources import ARCHIVE
from kpibook.weeks import is_ahead, is_date, today

WATCHED = ("report", "rotation")
"""Failures that show in the files as they lie. `maintain` records the others as it meets them."""


def assess(settings: Settings, ledger: Ledger) -> dict[str, Any]:
    """Reads local files only. `problems` has a sentence for each fault, with what to do."""
    try:
        history = History(settings.workspace)
    except UserError as error:
        problem = {"subject": "results", "message": str(error), "since": None}
        unknown: dict[str, Any] = {"report": None, "copies": [], "drills": None, "alerts": []}
        return {"healthy": False, **unknown, "problems": [problem]}
    # A report that is dated far ahead would hide for that long that the schedule has stopped.
    due = [name for name in history.manifest.reports if not is_ahead(name)]
    latest, revisions = history.get(max(due, default="")), list_revisions(history.manifest)
    report = _describe_report(latest) if latest else None
    copies = [_describe_copy(*it, revisions, ledger) for it in label_copies(settings).items()]
    drills = _describe_drills(settings, revisions, ledger) if copies else None

    problems = {key: it.message for key, it in ledger.failures.items() if key not in WATCHED}
    problems |= _report_problem(settings, report)
    for copy in copies:
        if copy["state"] == "behind":
            lacks = f"{copy['copy']} lacks {count(copy['waiting'], 'revision')}"
            problems[f"{copy['copy']} behind"] = f"{lacks}. Run `kpibook maintain`."
    if drills and (wait := drills["longest_wait_days"]) > drills["allowed_days"]:
        problems["rotation"] = (
            f"A revision has gone {wait} days without a drill. Run `kpibook maintain` daily."
        )
    since = {key: it.since for key, it in ledger.failures.items()}
    try:
        if latest:
            latest.packet.require_whole(lambda name: name.endswith((".csv", ".gz", ".json")))
        alerts = (
            list_unacknowledged(latest, read_causes(settings.workspace.config)) if latest else []
        )
    except UserError as error:
        alerts, problems[f"packet {latest}"] = [], str(error)
    return {
        "healthy": not problems,
        "report": report,
        "copies": copies,
        "drills": drills,
        "problems": [
            {"subject": key, "message": text, "since": since.get(key)}
            for key, text in problems.items()
        ],
        "alerts": [
            {key: getattr(it, key) for key in ("id", "subject", "message", "advice", "worse_since")}
            for it in alerts
            if it.open == "true"
        ],
    }


def _describe_report(latest: Report) -> dict[str, Any]:
    age = max((today() - date.fromisoformat(latest.name)).days, 0)
    state = latest.packet.listed.model_dump(include={"revision", "complete", "synthetic"})
    return {"date": latest.name, "age_days": age, **state}


def _describe_copy(
    label: str, place: Destination, revisions: dict[str, Revision], ledger: Ledger
) -> dict[str, Any]:
    held = set(ledger.preserved.get(identify(place), ()))
    waiting = len(revisions.keys() - held)
    is_failing = any(subject.startswith(label) for subject in ledger.failures)
    state = "failing" if is_failing else "behind" if waiting else "ok"
    return {"copy": label, "state": state, "held": len(held), "waiting": waiting}


def _describe_drills(
    settings: Settings, revisions: dict[str, Revision], ledger: Ledger
) -> dict[str, int]:
    passed = {key: last_passed(key, ledger, settings.archives) for key in revisions}
    waiting_since = [
        passed[key] or datetime.fromisoformat(it.sealed_at) for key, it in revisions.items()
    ]
    now = datetime.now(UTC)
    return {
        "revisions": len(revisions),
        "passed": sum(map(bool, passed.values())),
        "longest_wait_days": (now - min(waiting_since, default=now)).days,
        # One drill a day takes a day for each revision, and none is due within a week of its last.
        "allowed_days": len(revisions) + 14,
    }


def _report_problem(settings: Settings, report: dict[str, Any] | None) -> dict[str, str]:
    marks = ("report.json", f"notebooks/{ARCHIVE.stage}.ipynb", f"{JOBS}/prepare.log")
    started = (
        it for it in settings.results_dir.glob("*") if any((it / mark).exists() for mark in marks)
    )
    newest = max(
        (it.name for it in started if is_date(it.name) and not is_ahead(it.name)), default=""
    )
    if newest > (report["date"] if report else ""):
        problem = (
            f"The report of {newest} was started but not sealed. Read its pipeline.log, then "
            f"run: kpibook run --date {newest}"
        )
    elif report is None:
        problem = "No report is sealed. Run `kpibook run`."
    elif not report["complete"]:
        problem = f"The last report is incomplete. Run: kpibook run --date {report['date']}"
    elif report["age_days"] > settings.max_report_age_days:
        problem = (
            f"The last report is over {settings.max_report_age_days} days old. Check the "
            "schedule, or run `kpibook run`."
        )
    else:
        return {}
    return {"report": problem}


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
    lines += [f"Alert     {it['subject']}: {it['message']}" for it in health["alerts"]]
    return "\n".join(lines)
