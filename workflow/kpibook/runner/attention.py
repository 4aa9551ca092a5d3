"""Act on an alert: adopt its ready rows or its removal, or record its cause."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from kpibook.audit.comparison import describe_changes
from kpibook.audit.findings import Offer
from kpibook.audit.restatement import describe_edit
from kpibook.config.amend import add_causes, amend, is_replaced
from kpibook.config.curated import Curated
from kpibook.config.rows import CAUSES_FILE, Cause, drop_reminder
from kpibook.errors import UserError, count, name_some
from kpibook.files import write_in_place
from kpibook.incidents.causes import as_cause, format_annotation, list_sentences
from kpibook.model.annotations import is_about
from kpibook.model.metrics import METRICS
from kpibook.model.tables import records
from kpibook.record.history import History
from kpibook.record.report import Report
from kpibook.runner.inputs import Inputs
from kpibook.runner.reading import keep_capture
from kpibook.runner.reruns import describe_reruns
from kpibook.runner.what_if import open_scorer
from kpibook.sources.removals import accept_removals
from kpibook.weeks import own_monday, week_of

_LONGEST_CAUSE = 500


def find_by_id(report: Report, text: str) -> tuple[Any, Any]:
    """The alert and the incident that an id, or a part that fits only one, stands for."""
    incidents, name = {row.id: row for row in report.incident_rows}, report.name
    alerts = {row.id: row for row in report.alerts}
    fitting = [key for key in [*alerts, *incidents] if text.strip().lower() in key]
    if len(fitting) != 1:
        which = f"fits {name_some(fitting)}" if fitting else "is no id"
        mend = f"`kpibook alerts --all --date {name}` lists them."
        raise UserError(f"'{text}' {which} in {name}. {mend}")
    if alert := alerts.get(key := fitting[0]):
        return alert, incidents.get(alert.incident)
    return next((alert for alert in report.alerts if alert.incident == key), None), incidents[key]


def choose_offer(alert: Any, exclude: bool, note: str | None) -> Offer:
    offers = [Offer(**offer) for offer in json.loads(alert.offers or "[]")] if alert else []
    if alert and alert.curated_row and not offers:
        raise UserError("An earlier release raised this alert. Rerun its date, and try again.")
    if not (offers := [offer for offer in offers if offer.starts_exclusion or not exclude]):
        advice = f" {alert.advice}" if alert else ""
        raise UserError(f"It has no ready {'exclusion' if exclude else 'row'}.{advice}")
    words = {"note": " ".join(note.split())} if note else {}
    return replace(offers[0], rows=[row | words for row in offers[0].rows])


def adopt(inputs: Inputs, offer: Offer, write: bool) -> tuple[str, str]:
    """Give the what-if, and what to rerun.

    The file changes only if every row is sound and something would move.
    """
    curated, path = inputs.curated.check(), inputs.workspace.config / offer.file
    data = amend(offer.file, curated.data[offer.file], str(path), offer.rows, offer.replaces)
    with tempfile.TemporaryDirectory() as scratch:
        (trial_file := Path(scratch, offer.file)).write_bytes(data)
        trial = Curated.read(inputs.workspace.config, {offer.file: trial_file})
    trial.sources[offer.file] = str(path)
    before, after = map(open_scorer(inputs), (curated, trial))
    # The row that ends an instrument may start only after the report's last week.
    is_ahead = all(
        row.get("start_date", "") >= before.week.max()
        and not any(rule.file == offer.file and is_replaced(rule, row) for rule in curated.rules)
        for row in offer.rows
    )
    if before[["value", "reason"]].equals(after[["value", "reason"]]) and not is_ahead:
        raise UserError(
            f"With {path} as it stands, this would change no score of {inputs.name}, so nothing "
            "was added. If it has been adopted already, rerun the date."
        )
    moves = describe_edit(history := History(inputs.workspace), curated, trial)
    reruns = describe_reruns(history, inputs.name, after, curated, trial)
    lines = [f"  {trial.format_row(offer.file, row)[0]}" for row in offer.rows]
    shown = "\n".join([f"With {count(len(lines), 'row')} in {offer.file}:", *lines])
    if write:
        write_in_place(path, data)
    return f"{shown}\n{describe_changes(before, after)}\n{moves}".rstrip(), reruns


def quote_annotation(report: Report, incident: Any, number: str, chosen: Sequence[int]) -> str:
    """The `chosen` sentences, or else the first. An alert may stand in for `incident`."""
    for note in records(report.annotations):
        is_near = any(is_about(note, refdes) for refdes in incident.instruments.split())
        if note.id == number.strip() and is_near:
            sentences = dict(enumerate(list_sentences(note), 1))
            if not sentences.keys() >= set(chosen):
                whole = format_annotation(note, numbered=True)
                raise UserError(f"There is no such sentence in annotation {whole}")
            return " ".join(sentences[place] for place in sorted(set(chosen))) or as_cause(note)
    fitting = ", ".join(getattr(incident, "annotations", "").split()) or "none"
    raise UserError(
        f"{report.name} has no annotation {number} on {incident.subject}. "
        f"Those that fit its dates: {fitting}."
    )


def _read_cause(cause: str) -> str:
    words = " ".join(cause.split())
    if not drop_reminder(words) or len(words) > _LONGEST_CAUSE:
        raise UserError(f"Give the cause in quote marks, in up to {_LONGEST_CAUSE} characters.")
    return words


def _record_causes(inputs: Inputs, rows: Sequence[Cause]) -> None:
    path, data = inputs.workspace.config / CAUSES_FILE, inputs.curated.data.get(CAUSES_FILE)
    write_in_place(path, add_causes(data, str(path), rows, replace=True))


def acknowledge_alert(inputs: Inputs, report: Report, alert: Any, cause: str) -> list[str]:
    """Write the row for an alert that has no incident, and give the cause that it replaces."""
    words, causes = _read_cause(cause), inputs.curated.causes
    # A further row, with a later start, is what acknowledges an alert that has got worse.
    own = [old for old in causes if old.alert == alert.id and old.start]
    own = [old for old in own if week_of(str(old.start)) >= alert.worse_since]
    start = own[-1].start if own else own_monday(alert.worse_since or alert.first_week)
    pattern = alert.instruments if alert.instruments in report.instruments else "*"
    _record_causes(
        inputs, [Cause(pattern=pattern, start=start, end=None, text=words, kind=alert.id)]
    )
    return [old.text for old in own[-1:] if old.text != drop_reminder(words)]


def adopt_removal(inputs: Inputs, alert: Any, cause: str | None, write: bool) -> str:
    """Record in the date's captures that an alert's removal is real. Gives the what-if."""
    curated, words = inputs.curated.check(), cause and _read_cause(cause)
    if write:
        inputs.prepare()  # The captures may be only in the packet.
        inputs = replace(inputs)
    trial, names, causes = replace(inputs), alert.instruments.split(), []
    trial.captures = {
        source: accept_removals(capture, names) for source, capture in inputs.captures.items()
    }
    text = describe_changes(open_scorer(inputs)(curated), open_scorer(trial)(curated))
    for source, capture in trial.captures.items() if write else ():
        if not (taken := inputs.captures[source].unread() - capture.unread()):
            continue
        notebook = capture.read_notebooks().get(f"attempt-{capture.attempts}.ipynb", b"")
        keep_capture(inputs, capture, notebook)
        for refdes in sorted({refdes for refdes, _ in taken}) if words else ():
            weeks = sorted(week for owner, week in taken if owner == refdes)
            end = None if weeks[-1] == capture.weeks[-1] else date.fromisoformat(weeks[-1])
            start, kind = own_monday(weeks[0]), METRICS[source.metrics[0]].kind
            causes.append(Cause(pattern=refdes, start=start, end=end, text=str(words), kind=kind))
    if causes:
        _record_causes(inputs, causes)
    return text


def acknowledge(inputs: Inputs, incident: Any, cause: str, incidents: Sequence[Any]) -> list[str]:
    """Write a row for each instrument, and give the causes that those replace.

    An incident that is over gets an end date. `incidents` are all those of its report.
    """
    words, path = _read_cause(cause), inputs.workspace.config / CAUSES_FILE
    # A further row, with a later start, is what acknowledges a loss that has got worse.
    start = date.fromisoformat(incident.first_day)
    start = own_monday(incident.worse_since) if incident.worse_since else start
    is_over = incident.end_known_to or incident.open == "false"
    end = date.fromisoformat(incident.last_week) if is_over else None
    twins = [other for other in incidents if other.first_week == incident.first_week]
    data, rows, replaced = inputs.curated.data.get(CAUSES_FILE), [], []
    for refdes in incident.instruments.split():
        new = Cause(pattern=refdes, start=start, end=end, text=words, kind=incident.kind)
        rows.append(new)
        kinds = {twin.kind for twin in twins if refdes in twin.instruments.split()} - {new.kind}
        for old in (Cause.of(r) for r in inputs.curated.cause_rows if is_replaced(r, new.cells)):
            # A row of no kind explains both losses of one week, and stays for the other.
            if not old.kind and kinds:
                kept = old.model_copy(update={"kind": min(kinds)})
                data = add_causes(data, str(path), [kept], replace=True)
            elif old.text != drop_reminder(words):
                replaced.append(old.text)
    write_in_place(path, add_causes(data, str(path), rows, replace=True))
    return list(dict.fromkeys(replaced))
