"""Commands for Monday morning: what needs attention, and acting on it."""

from typing import Annotated

import typer

from kpibook.cli.common import new_app
from kpibook.cli.inspect import Which
from kpibook.config.rows import CAUSES_FILE, drop_reminder
from kpibook.config.settings import load_settings
from kpibook.errors import UserError, count, printable, raise_all
from kpibook.model.tables import ALERTS, INCIDENTS
from kpibook.record.report import Report
from kpibook.runner.inputs import Inputs
from kpibook.weeks import is_date

app = new_app()
Id = Annotated[
    str,
    typer.Argument(metavar="ID", help="An alert's or an incident's, or a part that fits only one."),
]


def _open(date: str | None) -> tuple[Report, Inputs]:
    from kpibook.api import open_report

    built = open_report(date).opened
    inputs = Inputs.of(built.document.name, load_settings())
    if not built.has(ALERTS):
        raise UserError(f"{inputs.name} is only partly built. First run: {_name_rerun(inputs)}")
    return built, inputs


def _name_rerun(inputs: Inputs) -> str:
    return f"kpibook {'run --date' if is_date(inputs.name) else 'period'} {inputs.name}"


def _quote_for_funder(words: str) -> None:
    print(printable(f"The funder will read: {drop_reminder(' '.join(words.split()))}"))


@app.command()
def alerts(
    date: Which = None,
    show_all: Annotated[
        bool,
        typer.Option("--all", help="Also what has ended or is acknowledged, and every incident."),
    ] = False,
) -> None:
    """List what is new or open in the latest report, new ones first."""
    from kpibook.audit.alerts import list_unacknowledged
    from kpibook.views import attention

    built, inputs = _open(date)
    raise_all([it for it in inputs.curated.problems if CAUSES_FILE in it])
    waiting = list_unacknowledged(built, inputs.curated.causes)
    waiting = [it for it in waiting if "true" in (it.new, it.open)]
    new, report = sum(it.new == "true" for it in waiting), built.document
    lines = [
        attention.describe_last_week(built),
        *(f"{it}." for it in report.marks),
        f"{report.title}: {count(new, 'new alert')}, and {len(waiting) - new} still open.",
        *attention.describe_alerts(built, built.alerts if show_all else waiting),
        *(attention.describe_quiet_incidents(built) if show_all else ()),
    ]
    print(printable("\n".join(lines)))


@app.command()
def adopt(
    key: Id,
    date: Which = None,
    exclude: Annotated[
        bool, typer.Option("--exclude", help="Take the exclusion, in place of the status row.")
    ] = False,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The row's note, which the funder may read.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the what-if.")] = False,
) -> None:
    """Show the what-if of an alert's ready row, and add that row to its file in config/."""
    from kpibook.runner import attention

    built, inputs = _open(date)
    offer = attention.choose_offer(attention.find_by_id(built, key)[0], exclude, note)
    with inputs.workspace.lock():
        print(f"What-if: {built.document.title}")
        print(printable(attention.adopt(inputs, offer, write=not dry_run)))
    rows, path = count(len(offer.rows), "row"), inputs.workspace.config / offer.file
    if dry_run:
        print(f"Nothing was written. Without --dry-run, {path} gets {rows}.")
    else:
        verb = "Ended" if offer.replaces else "Added"
        rerun = (
            _name_rerun(inputs) if is_date(inputs.name) else "kpibook run, for each of its dates"
        )
        print(f"{verb} {rows} in {path}. To score with that: {rerun}")
    if words := drop_reminder(offer.rows[0].get("note", "")):
        _quote_for_funder(words)
    elif offer.is_exclusion:
        print("The funder's note needs a reason for an exclusion. Write one in the note column.")


@app.command()
def acknowledge(
    key: Id,
    cause: Annotated[
        str | None, typer.Argument(help="Why it happened, in words fit for the funder.")
    ] = None,
    date: Which = None,
    annotation: Annotated[
        str | None,
        typer.Option(metavar="N", help="Take the first sentence of this annotation as the cause."),
    ] = None,
) -> None:
    """Record an incident's cause in config/causes.csv. It changes no score."""
    from kpibook.runner import attention

    if (cause is None) == (annotation is None):
        raise UserError("Give either the cause in quote marks, or --annotation with a number.")
    built, inputs = _open(date)
    alert, incident = attention.find_by_id(built, key)
    if incident is None:
        why = (
            "has no incident, so it takes no cause"
            if built.has(INCIDENTS)
            else "needs a rerun first"
        )
        raise UserError(f"{alert.id} {why}. {alert.advice}")
    if annotation is not None:
        cause = attention.quote_annotation(built, incident, annotation)
    with inputs.workspace.lock():
        replaced = attention.acknowledge(inputs, incident, cause or "", built.incident_rows)
    for text in replaced:
        print(printable(f"This replaces the cause: {text}"))
    _quote_for_funder(cause or "")
    path = inputs.workspace.config / CAUSES_FILE
    print(
        f"{path} has the cause for {incident.subject}, which leaves the alerts until it gets worse."
    )
    print(f"To seal the page and the note with it: {_name_rerun(inputs)}")
