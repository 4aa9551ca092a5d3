"""Commands that span reports: periods, dates and backfill."""

import datetime as dt
import fnmatch
import os
import stat
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from kpibook.cli.common import (
    PASS_ON,
    AcceptRemovals,
    AllowIncomplete,
    new_app,
    show_report,
    split_arguments,
    working_settings,
)
from kpibook.cli.launch import choose_settings, launch
from kpibook.config.curated import read_causes
from kpibook.config.settings import read_day
from kpibook.errors import UserError, count, name_some
from kpibook.model.metrics import METRICS
from kpibook.model.workspace import SEALED, Workspace
from kpibook.record.manifest import Manifest
from kpibook.record.report import Report
from kpibook.runner.folders import unpack_report
from kpibook.runner.inputs import Inputs
from kpibook.runner.staleness import is_sealed
from kpibook.sources import ARCHIVE
from kpibook.weeks import DAY, is_date, shift_month, today, week_of

app = new_app()
First = Annotated[str | None, typer.Option("--from", help="The first day of a range.")]
Last = Annotated[str | None, typer.Option("--to", help="The last day of a range.")]


@app.command(context_settings=PASS_ON)
def period(
    context: typer.Context, given: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None
) -> None:
    """Build a period from sealed reports: 2026-06, fy-2026-q3, fy-2026 or all.

    With no name, bring up to date every period that newer reports have touched.
    """
    name, arguments = split_arguments(given, context)
    config, settings = choose_settings(period=name)
    workspace, manifest = settings.workspace, Manifest.read(settings.workspace.published)
    names = (
        [settings.period]
        if settings.period
        else manifest.periods_behind(settings.year_start_month, read_causes(workspace.config))
    )
    if not manifest.reports:
        raise UserError("Periods are built from sealed reports. Run or import one first.")
    if names and not (arguments or settings.period):
        print(f"Building {count(len(names), 'period')}: {name_some(names, 20)}", flush=True)
    launch(config, list_targets(workspace, names), arguments, counts_steps=len(names) > 1)
    if not names:
        print("Every period is up to date.")
    for built in () if arguments else names:
        show_report(workspace.report(built))
        _print_caveats(workspace.report(built), is_asked_for=len(names) == 1)


def list_targets(workspace: Workspace, names: Sequence[str]) -> list[Path]:
    return [*(workspace.report(name) / SEALED for name in names), workspace.front_door]


def describe_kept(dates: str) -> str:
    return (
        f"config/ now scores these differently: {dates}. Those weeks have been published or sent, "
        "so they are kept as they are. If an edit was not meant to reach them, give its row a "
        "later start_date."
    )


def _print_caveats(folder: Path, is_asked_for: bool) -> None:
    from kpibook.views.disclosures import name_restated
    from kpibook.views.notes import list_unexplained

    built = Report(folder)
    for metric, row in built.summary.items():
        if row.missing_weeks:
            print(f"  {metric} lacks the weeks labelled {row.missing_weeks}")
    kept = built.context["rescore_sent"]
    unsent, sent = (
        ", ".join(it for it in built.context["rescore"] if it not in kept),
        ", ".join(kept),
    )
    if unsent:
        print(f"  config/ now scores these differently, so rerun them: {unsent}")
    if sent:
        print(f"  {describe_kept(sent)}")
    if is_asked_for and (ids := list_unexplained(built)):
        print(
            f"  Its note tells {count(len(ids), 'incident')} with no recorded cause. Before "
            f"sending it, give each: kpibook acknowledge --date {folder.name} ID CAUSE"
        )
        subjects = {it.id: it.subject for it in built.incident_rows}
        print(*(f"    {it}  {subjects[it]}" for it in ids), sep="\n")
    if restated := name_restated(built):
        print(f"  This restates {restated}, which was sent. See restatement.csv.")


def _known_dates(
    workspace: Workspace, first: str | None = None, last: str | None = None
) -> list[str]:
    low = read_day(first) if first else dt.date.min
    high = read_day(last) if last else dt.date.max
    if high < low:
        raise UserError(f"{high} is before {low}. Give the earlier date first.")
    results = workspace.results
    started = [*results.glob(f"*/capture/{ARCHIVE}"), *results.glob(f"*/{ARCHIVE.weekly_file}")]
    names = {path.relative_to(results).parts[0] for path in started}
    names |= Manifest.read(workspace.published).periods.keys()
    return sorted(name for name in names if is_date(name) and str(low) <= name <= str(high))


@app.command()
def dates(
    first: Annotated[str | None, typer.Argument(metavar="[FROM]")] = None,
    last: Annotated[str | None, typer.Argument(metavar="[TO]")] = None,
) -> None:
    """Print the known report dates, one a line."""
    for name in _known_dates(working_settings().workspace, first, last):
        print(name)


def _fill_range(workspace: Workspace, first: str | None, last: str | None) -> set[str]:
    """The known dates in a range, and the first Monday of each month of it that has none."""
    names = set(_known_dates(workspace, first, last))
    if first:
        start, end = read_day(first), min(read_day(last or today()), today())
        taken = {name[:7] for name in _known_dates(workspace)}
        for number in range((end.year - start.year + 1) * 12):
            monday = week_of(shift_month(start, number) - DAY)
            if str(start) <= monday <= str(end) and monday[:7] not in taken:
                names.add(monday)
    return names


def _is_pipe() -> bool:
    return stat.S_ISFIFO(os.fstat(sys.stdin.fileno()).st_mode)


@app.command()
def backfill(
    given: Annotated[list[str] | None, typer.Argument(metavar="[DATE]...")] = None,
    first: First = None,
    last: Last = None,
    timeseries: Annotated[bool, typer.Option("--timeseries", help="Only time series.")] = False,
    histograms: Annotated[bool, typer.Option("--histograms", help="Only histograms.")] = False,
    lens: Annotated[str, typer.Option(help="One lens, or all.")] = "all",
    metric: Annotated[str, typer.Option(help="A glob of metrics, such as 'tech*'.")] = "*",
    force: Annotated[bool, typer.Option("--force", help="Rebuild what exists too.")] = False,
    allow_incomplete: AllowIncomplete = None,
    accept_removals: AcceptRemovals = None,
) -> None:
    """Build what is missing for some dates, in one DAG.

    Dates come as arguments or on standard input. A range means its known dates, and the first
    Monday of each month without one. With none of these, it is every known date.
    """
    from kpibook.runner.series import SeriesFilter
    from kpibook.runner.site import write_site

    workspace = working_settings().workspace
    kind = None if timeseries == histograms else "timeseries" if timeseries else "histograms"
    only = SeriesFilter(kind, None if lens.lower() == "all" else lens.lower(), metric.lower())
    if not fnmatch.filter(METRICS, only.metrics):
        raise UserError(f"'{metric}' matches none of {', '.join(METRICS)}.")

    is_piped = given == ["-"] or not (given or first or last or sys.stdin.isatty())
    texts = sys.stdin.read().replace(",", " ").split() if is_piped else given or []
    names = {str(read_day(text)) for text in texts}
    # A pipe that came up empty must not turn into forcing every date.
    is_empty_pipe = is_piped and not names and (bool(given) or (force and _is_pipe()))
    if first or last or not (names or is_empty_pipe):
        names |= _fill_range(workspace, first, last)
    if not names:
        raise UserError("There is no date to build. Give some, or a range with --from and --to.")

    config, settings = choose_settings(
        refresh=False, allow_incomplete=allow_incomplete, accept_removals=accept_removals
    )
    with workspace.lock():
        reports = [Inputs.of(name, settings) for name in sorted(names)]
        wanted = [
            it.name for it in reports if _needs_building(it, force and only == SeriesFilter())
        ]
        for report in (it for it in reports if it.name not in wanted and is_sealed(it)):
            unpack_report(report)
        if wanted:
            targets = [workspace.report(name) / SEALED for name in wanted]
            launch(config, targets, force=["prepare"] * force)
        write_site(Inputs.of("", settings), only, sorted(names), force)
    print(f"{count(len(names), 'date')} up to date. Open {workspace.front_door}")


def _needs_building(report: Inputs, again: bool) -> bool:
    entry = report.manifest.periods.get(report.name)
    return entry is None or (again and all(it.origin != "imported" for it in entry.revisions))
