"""Act on an alert: adopt its ready rows, or record the cause of its incident."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from kpibook.audit.comparison import describe_changes
from kpibook.audit.findings import Offer
from kpibook.config.amend import add_causes, amend, is_replaced
from kpibook.config.curated import Curated
from kpibook.config.rows import CAUSES_FILE, Cause, drop_reminder
from kpibook.errors import UserError, name_some
from kpibook.files import write_in_place
from kpibook.incidents.causes import as_cause
from kpibook.model.annotations import is_about
from kpibook.model.tables import records
from kpibook.record.report import Report
from kpibook.runner.inputs import Inputs
from kpibook.runner.what_if import open_scorer
from kpibook.weeks import own_monday

_LONGEST_CAUSE = 500


def find_by_id(built: Report, text: str) -> tuple[Any, Any]:
    """The alert and the incident that an id, or a part that fits only one, stands for."""
    wanted, name = text.strip().lower(), built.document.name
    found = [it for it in [*built.alerts, *built.incident_rows] if wanted in it.id]
    if len(found) != 1:
        which = f"fits {name_some([it.id for it in found])}" if found else "is no id"
        raise UserError(
            f"'{text}' {which} in {name}. `kpibook alerts --all --date {name}` lists them."
        )
    key = getattr(found[0], "incident", found[0].id)
    alerts = (
        found if found[0] in built.alerts else [it for it in built.alerts if it.incident == key]
    )
    return next(iter(alerts), None), next((it for it in built.incident_rows if it.id == key), None)


def choose_offer(alert: Any, exclude: bool, note: str | None) -> Offer:
    offers = [Offer(**it) for it in json.loads(alert.offers)] if alert and alert.offers else []
    if alert and alert.curated_row and not offers:
        raise UserError("An earlier release raised this alert. Rerun its date, and try again.")
    if not (offers := [it for it in offers if it.is_exclusion or not exclude]):
        advice = f" {alert.advice}" if alert else ""
        raise UserError(f"It has no ready {'exclusion' if exclude else 'row'}.{advice}")
    words = {"note": " ".join(note.split())} if note else {}
    return replace(offers[0], rows=[row | words for row in offers[0].rows])


def adopt(inputs: Inputs, offer: Offer, write: bool) -> str:
    """Gives the what-if. The file changes only if every row is sound and something would move."""
    curated, path = inputs.curated.check(), inputs.workspace.config / offer.file
    data = amend(offer.file, curated.data[offer.file], str(path), offer.rows, offer.replaces)
    with tempfile.TemporaryDirectory() as scratch:
        (trial_file := Path(scratch, offer.file)).write_bytes(data)
        trial = Curated.read(inputs.workspace.config, {offer.file: trial_file})
    trial.sources[offer.file] = str(path)
    before, after = map(open_scorer(inputs), (curated, trial))
    if before[["value", "reason"]].equals(after[["value", "reason"]]):
        raise UserError(
            f"With {path} as it stands, this would change no cell of {inputs.name}, so nothing was "
            "added. If it has been adopted already, rerun the date."
        )
    if write:
        write_in_place(path, data)
    return describe_changes(before, after)


def quote_annotation(built: Report, incident: Any, number: str) -> str:
    own = {
        note.id: note
        for note in records(built.annotations)
        if any(is_about(note, it) for it in incident.instruments.split())
    }
    if number.strip() not in own:
        fitting = ", ".join(incident.annotations.split()) or "none"
        raise UserError(
            f"{built.document.name} has no annotation {number} on {incident.subject}. "
            f"Those that fit its dates: {fitting}."
        )
    return as_cause(own[number.strip()])


def acknowledge(inputs: Inputs, incident: Any, cause: str, incidents: Sequence[Any]) -> list[str]:
    """Write a row for each instrument, and give the causes that those replace.

    An incident that is over gets an end date. `incidents` are all those of its report.
    """
    words, path = " ".join(cause.split()), inputs.workspace.config / CAUSES_FILE
    if not drop_reminder(words) or len(words) > _LONGEST_CAUSE:
        raise UserError(f"Give the cause in quote marks, in up to {_LONGEST_CAUSE} characters.")
    # A further row, with a later start, is what acknowledges a loss that has got worse.
    start = (
        own_monday(incident.worse_since)
        if incident.worse_since
        else date.fromisoformat(incident.first_day)
    )
    end = (
        date.fromisoformat(incident.last_week)
        if incident.end_known_to or incident.open == "false"
        else None
    )
    curated, rows, replaced = inputs.curated, [], []
    data = curated.data.get(CAUSES_FILE)
    for refdes in incident.instruments.split():
        rows.append(
            new := Cause(pattern=refdes, start=start, end=end, text=words, kind=incident.kind)
        )
        for old in (Cause.of(it) for it in curated.cause_rows if is_replaced(it, new.cells)):
            # A row of no kind explains both losses of one week, and stays for the other.
            if not old.kind and (twin := _find_twin(incident, refdes, incidents)):
                kept = old.model_copy(update={"kind": twin.kind})
                data = add_causes(data, str(path), [kept], replace=True)
            elif old.text != drop_reminder(words):
                replaced.append(old.text)
    write_in_place(path, add_causes(data, str(path), rows, replace=True))
    return list(dict.fromkeys(replaced))


def _find_twin(incident: Any, refdes: str, incidents: Sequence[Any]) -> Any:
    """The instrument's loss of the other kind that began in the same week, if it has one."""
    own = (it for it in incidents if refdes in it.instruments.split() and it.kind != incident.kind)
    return next((it for it in own if it.first_week == incident.first_week), None)
