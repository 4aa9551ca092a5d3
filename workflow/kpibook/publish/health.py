"""`kpibook health`: is the last report fresh, are the copies sound, and what is open?"""

from datetime import UTC, date, datetime
from typing import Any

from kpibook.config.settings import Settings
from kpibook.errors import count
from kpibook.evidence.document import FILE
from kpibook.evidence.history import History
from kpibook.publish.copies import label_copy, last_passed, list_revisions
from kpibook.publish.ledger import Ledger
from kpibook.publish.targets import identify
from kpibook.tables import ALERTS, records
from kpibook.weeks import is_date, today

WATCHED = ("report", "rotation")
"""Failures that show in the files as they lie. `maintain` records the others as it meets them."""


def assess(settings: Settings, ledger: Ledger) -> dict[str, Any]:
    """Reads local files only. `problems` has a sentence for each fault, with what to do."""
    history = History(settings.results_dir)
    revisions, latest = (
        list_revisions(history.manifest),
        history.get(history.manifest.latest_report or ""),
    )
    report = None
    if latest:
        age = (today() - date.fromisoformat(latest.name)).days
        report = {"date": latest.name, "revision": latest.listed.revision, "age_days": age}
        report |= {"complete": latest.listed.complete, "synthetic": latest.listed.synthetic}
    problems = {key: it.message for key, it in ledger.failures.items() if key not in WATCHED}
    problems |= _report_problem(settings, report)

    copies = []
    for number, destination in enumerate(settings.archives, 1):
        label, held = label_copy(number), set(ledger.preserved.get(identify(destination), ()))
        waiting = len(revisions.keys() - held)
        failing = any(key.startswith(label) for key in ledger.failures)
        state = "failing" if failing else "behind" if waiting else "ok"
        copies.append({"copy": label, "state": state, "held": len(held), "waiting": waiting})
        if state == "behind":
            problems[f"{label} behind"] = (
                f"{label} lacks {count(waiting, 'revision')}. Run `kpibook maintain`."
            )

    drills = None
    if settings.archives:
        now, passed = (
            datetime.now(UTC),
            {key: last_passed(key, ledger, settings.archives) for key in revisions},
        )
        waits = [
            (now - (passed[key] or datetime.fromisoformat(it.sealed_at))).days
            for key, it in revisions.items()
        ]
        # One drill a day takes a day for each revision, and none is due within a week of its last.
        longest, allowed = max(waits, default=0), len(revisions) + 14
        drills = {"revisions": len(revisions), "passed": sum(map(bool, passed.values()))}
        drills |= {"longest_wait_days": longest, "allowed_days": allowed}
        if longest > allowed:
            problems["rotation"] = (
                f"A revision has gone {longest} days without a drill. Run `kpibook maintain` daily."
            )

    alerts = records(ALERTS.read_or_empty(latest.folder)) if latest else []
    return {
        "healthy": not problems,
        "report": report,
        "copies": copies,
        "drills": drills,
        "problems": [
            {
                "subject": key,
                "message": text,
                "since": getattr(ledger.failures.get(key), "since", None),
            }
            for key, text in problems.items()
        ],
        "alerts": [
            {"id": it.id, "subject": it.subject, "message": it.message, "advice": it.advice}
            for it in alerts
            if it.open == "true"
        ],
    }


def _report_problem(settings: Settings, report: dict[str, Any] | None) -> dict[str, str]:
    started = [
        it.parent for it in settings.results_dir.glob("*/pipeline.log") if is_date(it.parent.name)
    ]
    newest = max(
        (
            it.name
            for it in started
            if (it / FILE).exists() or (it / "notebooks/crawl_archive.ipynb").exists()
        ),
        default="",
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
        state = ("complete" if report["complete"] else "incomplete") + ", synthetic" * report[
            "synthetic"
        ]
        lines.append(f"Report    {report['date']}, {count(report['age_days'], 'day')} old, {state}")
    for copy in health["copies"]:
        lines.append("Copy      {copy}: {state}, {held} held, {waiting} waiting".format(**copy))
    if drills:
        lines.append(
            "Drills    {passed} of {revisions} passed from both copies; the longest wait is "
            "{longest_wait_days} of {allowed_days} days allowed".format(**drills)
        )
    else:
        lines.append("Copies    none are set up")
    lines += [
        f"Problem   {it['message']}" + f" (since {it['since']})" * bool(it["since"])
        for it in health["problems"]
    ]
    lines += [f"Alert     {it['subject']}: {it['message']}" for it in health["alerts"]]
    return "\n".join(lines)
