"""Commands that ask why, and that act on what needs attention."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from kpibook.cli.build import announce_moves
from kpibook.cli.common import PASS_ON, list_marks, new_app, say
from kpibook.cli.launch import choose_settings, launch
from kpibook.config.rows import CAUSES_FILE, drop_reminder
from kpibook.config.settings import load_settings, read_period
from kpibook.errors import UserError, count, raise_all
from kpibook.files import write_atomic
from kpibook.model.metrics import METRICS
from kpibook.model.tables import ALERTS, CHANGES, INCIDENTS, SCORE_COLUMNS, encode_csv
from kpibook.model.workspace import INVESTIGATIONS, enter_working_folder
from kpibook.record.document import SYNTHETIC, name_title
from kpibook.record.report import Report
from kpibook.runner.inputs import Inputs
from kpibook.runner.startup import import_plain_matplotlib

app = new_app()
Name = Annotated[str, Argument(metavar="REFDES", help="A refDes, or a part that fits only one.")]
Which = Annotated[str | None, Option("--date", help="A report's date, a period, or NAME/REVISION.")]
Id = Annotated[
    str, Argument(metavar="ID", help="An alert's or an incident's, or a part that fits only one.")
]


@app.command()
def explain(
    refdes: Name,
    week: Annotated[str, Argument(help="A label, or any other day of the week.")],
    date: Which = None,
    files: Annotated[bool, Option("--files", help="List that week's files too.")] = False,
) -> None:
    """Say why an instrument has its scores in a week, from the newest report that holds it."""
    from kpibook.api import open_report
    from kpibook.audit.explain import describe_files

    instrument = open_report(date, week).instrument(refdes)
    say(instrument.explain(week))
    if files:
        say(f"\n{describe_files(instrument.files(week=week))}")


def _day_of(which: str) -> Any:
    return Option(metavar="DAY", help=f"{which}, by its label or any other day of it.")


@app.command()
def diagnose(
    refdes: Name,
    date: Which = None,
    week: Annotated[str | None, _day_of("Only this week")] = None,
    start: Annotated[str | None, _day_of("The first week")] = None,
    end: Annotated[str | None, _day_of("The last week")] = None,
    limits: Annotated[
        list[str] | None,
        Option(metavar="[PARAMETER=]LOW:HIGH", help="Try these limits. Repeatable."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="PNG", help="Where the picture goes.")] = None,
) -> None:
    """Say why an instrument's C2 is low, from the values in its store and the published limits."""
    from kpibook.api import open_report
    from kpibook.extras.diagnose.limits import parse_trial

    import_plain_matplotlib()
    if week and (start or end):
        raise UserError("Give --week, or else --start and --end.")
    if out and out.suffix.lower() != ".png":
        raise UserError(f"The picture is a PNG file, and {out} is not named as one.")
    trials, out = dict(map(parse_trial, limits or ())), out and out.resolve()
    diagnosis = open_report(date).instrument(refdes).diagnose(week or start, week or end, trials)
    say(str(diagnosis))
    if diagnosis.examined:
        from kpibook.views.png import encode_png, mark_synthetic

        weeks = "-to-".join(sorted({diagnosis.window.weeks[0], diagnosis.window.weeks[-1]}))
        path = out or INVESTIGATIONS / f"{diagnosis.refdes}-{weeks}.png"
        write_atomic(path, encode_png(mark_synthetic(diagnosis.plot(), diagnosis.synthetic)))
        print(f"\nThe picture is {path}")


@app.command()
def summary(
    name: Annotated[
        str | None,
        Argument(
            metavar="[NAME]",
            help="A date, a period, all or NAME/REVISION. Default: the latest report.",
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Only these instruments, such as '*-CAMDS*'. Repeatable."),
    ] = None,
    lens: Annotated[str | None, Option(metavar="L", help="Only this lens.")] = None,
    without_fixed: Annotated[
        bool, Option("--without-fixed", help="Leave typed scores out of the means.")
    ] = False,
    under: Annotated[
        float | None,
        Option(metavar="N", min=0, max=100, help="List the instruments with a mean under N."),
    ] = None,
    as_csv: Annotated[
        bool, Option("--csv", help="Print the means, or with --under that list, as CSV.")
    ] = False,
) -> None:
    """Give the three means and the bytes delivered, for the array or any part of it."""
    from kpibook.api import open_report
    from kpibook.record.history import History
    from kpibook.scoring import selection
    from kpibook.views.summary import describe_summary, describe_under

    enter_working_folder()
    settings = load_settings()
    if name and (period := read_period(name, settings.year_start_month)):
        # A period is taken straight from its reports, so it need not be built and is never stale.
        history, title = History(settings.workspace), name_title(period.name)
        history.manifest.require_touched(period.name, weeks := period.weeks(history.manifest.weeks))
        whole, sources = history.assemble(weeks, selection.COLUMNS)
        is_synthetic = any(history.manifest.reports[day].synthetic for day in set(sources.report))
        marks = [SYNTHETIC] if is_synthetic else []
        title += ", from the reports as they are sealed"
    else:
        report = open_report(name).opened
        whole, weeks = report.cells, report.document.weeks
        title, marks = report.heading, report.document.marks
    cells = selection.select(whole, only or (), lens, settings.lenses)
    cells = selection.drop_fixed(cells) if without_fixed else cells
    means = selection.summarise_selection(cells, weeks)
    low = None if under is None else selection.list_under(cells, under)
    if as_csv:
        sys.stdout.buffer.write(encode_csv(means if low is None else low))
        sys.stderr.writelines(f"{mark}.\n" for mark in marks)
        return
    span = f"{count(len(weeks), 'week')}, labelled {weeks[0]} to {weeks[-1]}"
    part = f"{cells.refDes.nunique()} of {count(whole.refDes.nunique(), 'instrument')}"
    say(f"{title}: {span}, and {part}", *list_marks(marks), *describe_summary(means, without_fixed))
    if low is not None and under is not None:
        say(*describe_under(low, under, means))


@app.command()
def outlook(
    period: Annotated[
        str | None, Argument(metavar="[PERIOD]", help="Default: the quarter of the latest week.")
    ] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print both tables as one CSV.")] = False,
) -> None:
    """Say where a period will end, and what to mend first."""
    from kpibook.audit.outlook import Outlook
    from kpibook.record.history import History
    from kpibook.views.outlook import describe_outlook, encode_outlook

    enter_working_folder()
    settings = load_settings()
    ahead = Outlook(History(settings.workspace, columns=SCORE_COLUMNS), settings, period)
    if as_csv:
        sys.stdout.buffer.write(encode_outlook(ahead))
        sys.stderr.writelines(f"{mark}.\n" for mark in ahead.marks)
    else:
        say(*describe_outlook(ahead))


@app.command()
def diff(
    a: Annotated[str, Argument(help="A date, a period, NAME/REVISION, or a report's folder.")],
    b: str,
    as_csv: Annotated[
        bool, Option("--csv", help="Print every changed score, as changes.csv.")
    ] = False,
) -> None:
    """Say what changed from A to B, and why. With no week in common, compare each instrument."""
    from kpibook.api import open_report
    from kpibook.audit import comparison, earlier, relabelled_weeks
    from kpibook.views.movement import describe_restated

    before, after = (first := open_report(a)).opened, open_report(b).opened
    hindsight = relabelled_weeks.look_back(first.history, before, after)
    sides = before.cells, after.cells, hindsight
    if as_csv:
        sys.stdout.buffer.write(CHANGES.encode(comparison.list_changes(*sides)))
        return
    for word, report in (("From", before), ("To  ", after)):
        print(f"{word} {report.name}, revision {report.revision}", *report.document.marks, sep=". ")
        reported = {name: figures.reported for name, figures in report.document.headline.items()}
        for metric, sent in earlier.list_restated(first.history, report.name, reported).items():
            print(f"     {METRICS[metric].code}: {describe_restated(sent)}")
    say(comparison.describe_changes(*sides))


@app.command(context_settings=PASS_ON)
def investigate(
    context: Context,
    refdes: Name,
    date: Which = None,
    lab: Annotated[bool, Option(help="Open JupyterLab, or only write the notebook.")] = True,
    read_source: Annotated[
        bool, Option("--read-source", help="Read its store too, to say why C2 is low.")
    ] = False,
) -> None:
    """Open JupyterLab on a notebook about one instrument's whole history, or one report of it.

    Further arguments go to JupyterLab.
    """
    from kpibook.cli.investigation import copy_templates, open_lab, write_investigation

    path = write_investigation(refdes, date, read_source)
    if lab:
        copy_templates()
        open_lab(path, context.args)


def _open(date: str | None) -> tuple[Report, Inputs]:
    from kpibook.api import open_report

    report = open_report(date).opened
    if not report.has(ALERTS):
        raise UserError(f"{report.name} is only partly built. First run: {_name_rerun(report)}")
    return report, Inputs.of(report.name, load_settings())


def _name_rerun(report: Report) -> str:
    return f"kpibook {'period' if report.is_period else 'run --date'} {report.name}"


def _quote_for_funder(words: str) -> None:
    say(f"The funder will read: {drop_reminder(' '.join(words.split()))}")


@app.command()
def alerts(
    date: Which = None,
    show_all: Annotated[
        bool, Option("--all", help="Also what has ended or is acknowledged, and every incident.")
    ] = False,
) -> None:
    """List what is new or open in the latest report, new ones first."""
    from kpibook.audit.alerts import list_unacknowledged
    from kpibook.views import attention

    report, inputs = _open(date)
    raise_all([problem for problem in inputs.curated.problems if CAUSES_FILE in problem])
    waiting = list_unacknowledged(report, inputs.curated.causes)
    waiting = [alert for alert in waiting if "true" in (alert.new, alert.open)]
    new, title = sum(alert.new == "true" for alert in waiting), report.document.title
    say(
        attention.describe_last_week(report),
        *list_marks(report.document.marks),
        f"{title}: {count(new, 'new alert')}, and {len(waiting) - new} still open.",
        *attention.describe_alerts(report, report.alerts if show_all else waiting),
        *(attention.describe_quiet_incidents(report) if show_all else ()),
    )


def _adopt_removal(
    report: Report, inputs: Inputs, alert: Any, note: str | None, dry_run: bool
) -> None:
    """This seals at once, since later reports learn what was accepted only from a packet."""
    from kpibook.runner import attention

    if report.is_period:
        latest = max(report.sources.report[report.sources.week == alert.last_week])
        raise UserError(f"A removal is adopted in a dated report. Give --date {latest}.")
    with inputs.workspace.lock():
        what_if = attention.adopt_removal(inputs, alert, note, write=not dry_run)
    say(f"What-if: {report.document.title}", what_if)
    if dry_run:
        print(f"Nothing was written. Without --dry-run, {report.name} is sealed with this loss.")
        return
    with announce_moves(inputs.workspace):
        launch(choose_settings(date=report.name)[0])
        print(f"{report.name} is sealed with the loss of {alert.subject} taken as real.")
    if note:
        _quote_for_funder(note)


@app.command()
def adopt(
    key: Id,
    date: Which = None,
    exclude: Annotated[
        bool, Option("--exclude", help="Take the exclusion, in place of the status row.")
    ] = False,
    note: Annotated[
        str | None, Option(metavar="TEXT", help="The row's note, which the funder may read.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show the what-if.")] = False,
) -> None:
    """Show the what-if of an alert's ready row, and add that row to its file in config/.

    For a removal, take the loss as real, and seal the report again.
    """
    from kpibook.audit.gap_rules import REMOVAL
    from kpibook.runner import attention

    report, inputs = _open(date)
    alert, _ = attention.find_by_id(report, key)
    if alert and alert.rule == REMOVAL and not exclude:
        _adopt_removal(report, inputs, alert, note, dry_run)
        return
    offer = attention.choose_offer(alert, exclude, note)
    with inputs.workspace.lock():
        print(f"What-if: {report.document.title}")
        what_if, reruns = attention.adopt(inputs, offer, write=not dry_run)
    say(what_if)
    rows, path = count(len(offer.rows), "row"), inputs.workspace.config / offer.file
    if dry_run:
        print(f"Nothing was written. Without --dry-run, {path} gets {rows}.")
    else:
        print(f"{'Ended' if offer.replaces else 'Added'} {rows} in {path}.")
    say(reruns)
    if words := drop_reminder(offer.rows[0].get("note", "")):
        _quote_for_funder(words)
    elif offer.starts_exclusion:
        print("The funder's note needs a reason for an exclusion. Write one in the note column.")


@app.command()
def acknowledge(
    key: Id,
    cause: Annotated[
        str | None, Argument(help="Why it happened, in words fit for the funder.")
    ] = None,
    date: Which = None,
    annotation: Annotated[
        str | None,
        Option(metavar="N", help="Take the cause from this annotation: its first sentence."),
    ] = None,
    sentence: Annotated[
        list[int] | None,
        Option(metavar="K", help="Take this sentence of the annotation instead. Repeatable."),
    ] = None,
) -> None:
    """Record the cause of an alert or an incident in config/causes.csv. It changes no score."""
    from kpibook.runner import attention

    if (cause is None) == (annotation is None) or (sentence and annotation is None):
        raise UserError("Give either the cause in quote marks, or --annotation with a number.")
    report, inputs = _open(date)
    alert, incident = attention.find_by_id(report, key)
    if not report.has(INCIDENTS):
        raise UserError(f"{alert.id} needs a rerun first. {alert.advice}")
    if annotation is not None:
        cause = attention.quote_annotation(report, incident or alert, annotation, sentence or ())
    with inputs.workspace.lock():
        if incident:
            replaced = attention.acknowledge(inputs, incident, cause or "", report.incident_rows)
        else:
            replaced = attention.acknowledge_alert(inputs, report, alert, cause or "")
    for text in replaced:
        say(f"This replaces the cause: {text}")
    _quote_for_funder(cause or "")
    path, subject = inputs.workspace.config / CAUSES_FILE, (incident or alert).subject
    print(f"{path} has the cause for {subject}, which leaves the alerts until it gets worse.")
    print(f"To seal the page and the note with it: {_name_rerun(report)}")
