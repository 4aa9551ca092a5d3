"""Commands that ask why."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from kpibook.cli.common import PASS_ON, new_app
from kpibook.config.settings import Settings, load_settings, read_period
from kpibook.errors import UserError, count, printable
from kpibook.model.workspace import INVESTIGATIONS, enter_working_folder
from kpibook.record.document import SYNTHETIC, Mark, name_title

if TYPE_CHECKING:
    import pandas as pd

app = new_app()
Name = Annotated[
    str, typer.Argument(metavar="REFDES", help="A refDes, or a part that fits only one.")
]
Which = Annotated[
    str | None, typer.Option("--date", help="A report's date, a period, or NAME/REVISION.")
]


@app.command()
def explain(
    refdes: Name,
    week: Annotated[str, typer.Argument(help="A label, or any other day of the week.")],
    date: Which = None,
    files: Annotated[bool, typer.Option("--files", help="List that week's files too.")] = False,
) -> None:
    """Say why an instrument has its scores in a week, from the newest report that holds it."""
    from kpibook.api import open_report
    from kpibook.audit.explain import describe_files

    instrument = open_report(date, week).instrument(refdes)
    print(printable(instrument.explain(week)))
    if files:
        print(printable(f"\n{describe_files(instrument.files(week))}"))


def _day_of(which: str) -> Any:
    return typer.Option(metavar="DAY", help=f"{which}, by its label or any other day of it.")


@app.command()
def diagnose(
    refdes: Name,
    date: Which = None,
    week: Annotated[str | None, _day_of("Only this week")] = None,
    start: Annotated[str | None, _day_of("The first week")] = None,
    end: Annotated[str | None, _day_of("The last week")] = None,
    limits: Annotated[
        list[str] | None,
        typer.Option(metavar="[PARAMETER=]LOW:HIGH", help="Try these limits. Repeatable."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="PNG", help="Where the picture goes.")] = None,
) -> None:
    """Say why an instrument's C2 is low, from the values in its store and the published limits."""
    from kpibook.api import open_report
    from kpibook.extras.diagnose.limits import parse_trial
    from kpibook.files import write_atomic
    from kpibook.runner.startup import import_plain_matplotlib

    import_plain_matplotlib()
    if week and (start or end):
        raise UserError("Give --week, or else --start and --end.")
    if out and out.suffix.lower() != ".png":
        raise UserError(f"The picture is a PNG file, and {out} is not named as one.")
    trials, out = dict(map(parse_trial, limits or ())), out and out.resolve()
    found = open_report(date).instrument(refdes).diagnose(week or start, week or end, trials)
    print(printable(str(found)))
    if found.examined:
        from kpibook.views.png import encode_png, mark_synthetic

        weeks = "-to-".join(sorted({found.window.weeks[0], found.window.weeks[-1]}))
        path = out or INVESTIGATIONS / f"{found.refdes}-{weeks}.png"
        write_atomic(path, encode_png(mark_synthetic(found.plot(), found.synthetic)))
        print(f"\nThe picture is {path}")


class _Scores(NamedTuple):
    title: str
    weeks: list[str]
    marks: list[Mark]
    cells: "pd.DataFrame"


def _open_scores(name: str | None, settings: Settings) -> _Scores:
    """A period is taken straight from its reports, so it need not be built and is never stale."""
    from kpibook.api import open_report
    from kpibook.record.history import History
    from kpibook.scoring.selection import COLUMNS

    if name is None or (period := read_period(name, settings.year_start_month)) is None:
        report = open_report(name)
        document = report.document
        return _Scores(report.opened.heading, document.weeks, document.marks, report.cells)
    history = History(settings.workspace)
    history.manifest.require_touched(period.name, weeks := period.weeks(history.manifest.weeks))
    cells, sources = history.assemble(weeks, COLUMNS)
    reports = history.manifest.reports
    is_synthetic = any(reports[it].synthetic for it in sources.report.unique())
    title = f"{name_title(period.name)}, from the reports as they are sealed"
    return _Scores(title, weeks, [SYNTHETIC] * is_synthetic, cells)


@app.command()
def summary(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[NAME]",
            help="A date, a period, all or NAME/REVISION. Default: the latest report.",
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GLOB", help="Only these instruments, such as '*-CAMDS*'. Repeatable."
        ),
    ] = None,
    lens: Annotated[str | None, typer.Option(metavar="L", help="Only this lens.")] = None,
    without_fixed: Annotated[
        bool, typer.Option("--without-fixed", help="Leave typed scores out of the means.")
    ] = False,
    under: Annotated[
        float | None,
        typer.Option(metavar="N", min=0, max=100, help="List the instruments with a mean under N."),
    ] = None,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print the means, or with --under that list, as CSV.")
    ] = False,
) -> None:
    """Give the three means and the bytes delivered, for the array or any part of it."""
    from kpibook.model.tables import encode_csv
    from kpibook.scoring import selection
    from kpibook.views.summary import describe_summary, describe_under

    enter_working_folder()
    settings = load_settings()
    whole = _open_scores(name, settings)
    cells = selection.select(whole.cells, only or (), lens, settings.lenses)
    cells = selection.drop_fixed(cells) if without_fixed else cells
    means = selection.summarise_selection(cells, whole.weeks)
    low = None if under is None else selection.list_under(cells, under)
    if as_csv:
        sys.stdout.buffer.write(encode_csv(means if low is None else low))
        print(*(f"{it}.\n" for it in whole.marks), sep="", end="", file=sys.stderr)
        return
    span = f"{count(len(whole.weeks), 'week')}, labelled {whole.weeks[0]} to {whole.weeks[-1]}"
    part = f"{cells.refDes.nunique()} of {count(whole.cells.refDes.nunique(), 'instrument')}"
    lines = [f"{whole.title}: {span}, and {part}", *(f"{it}." for it in whole.marks)]
    lines += describe_summary(means, without_fixed)
    lines += describe_under(low, under, means) if low is not None and under is not None else ()
    print(printable("\n".join(lines)))


@app.command()
def diff(
    a: Annotated[
        str, typer.Argument(help="A date, a period, NAME/REVISION, or a report's folder.")
    ],
    b: str,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print every changed cell, as changes.csv.")
    ] = False,
) -> None:
    """Say what changed from A to B, and why."""
    from kpibook.api import open_report
    from kpibook.audit.changes import compare
    from kpibook.audit.comparison import describe_changes
    from kpibook.audit.relabelled_weeks import look_back
    from kpibook.model.tables import CHANGES
    from kpibook.record.history import History

    before, after = open_report(a).opened, open_report(b).opened
    sides = before.cells, after.cells, look_back(History(load_settings().workspace), before, after)
    if as_csv:
        sys.stdout.buffer.write(CHANGES.encode(compare(*sides)))
        return
    for word, report in (("From", before.document), ("To  ", after.document)):
        print(f"{word} {report.name}, revision {report.revision}", *report.marks, sep=". ")
    print(printable(describe_changes(*sides)))


@app.command(context_settings=PASS_ON)
def investigate(
    context: typer.Context,
    refdes: Name,
    date: Which = None,
    lab: Annotated[bool, typer.Option(help="Open JupyterLab, or only write the notebook.")] = True,
    read_source: Annotated[
        bool, typer.Option("--read-source", help="Read its store too, to say why C2 is low.")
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
