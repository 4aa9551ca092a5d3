"""Commands that make folders, and build reports and periods."""

import datetime as dt
import fnmatch
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

from kpibook.cli import common
from kpibook.cli.common import PASS_ON, AcceptRemovals, AllowIncomplete, Date, End, Start
from kpibook.cli.launch import choose_settings, launch
from kpibook.config.curated import read_causes
from kpibook.config.settings import FILE, WITNESS_NAMES, load_settings, read_day
from kpibook.errors import UserError, count, name_some
from kpibook.model.metrics import METRICS, find_metric
from kpibook.model.workspace import PAGE, SEALED, Workspace
from kpibook.record.manifest import Manifest
from kpibook.record.report import Report
from kpibook.runner import outcome
from kpibook.runner.folders import init_folder, unpack_report
from kpibook.runner.inputs import Inputs
from kpibook.runner.staleness import is_sealed
from kpibook.sources import ARCHIVE
from kpibook.weeks import DAY, is_date, shift_month, today, week_of

app = common.new_app()
WITHOUT_SITE = "without the site"
"""What `update` tells `run` as the context's object, since it draws the site once, at its end."""


def _split_arguments(first: str | None, context: Context) -> tuple[str | None, list[str]]:
    """An optional argument, and those for Snakemake, of which typer may have taken the first."""
    if first and first.startswith("-"):
        return None, [first, *context.args]
    if context.args and not context.args[0].startswith("-"):
        raise UserError(
            f"This command takes only one argument. Run it again for '{context.args[0]}'."
        )
    return first, context.args


def _show_report(workspace: Workspace, name: str, below: Path = Path()) -> Report:
    common.print_headline(report := Report(workspace.report(name)))
    print(f"Open {below / report.folder / PAGE}")
    return report


@contextmanager
def announce_moves(workspace: Workspace) -> Iterator[None]:
    """Say how the reports that are sealed meanwhile move what was sent, after a failure too."""
    earlier = Manifest.read(workspace.published)
    try:
        yield
    finally:
        if earlier.list_sent() and earlier.reports != Manifest.read(workspace.published).reports:
            from kpibook.audit.restatement import describe_new_reports
            from kpibook.record.history import History

            if moves := describe_new_reports(earlier, History(workspace)):
                common.say(moves)


@app.command()
def init(folder: Annotated[Path, Argument(metavar="[DIR]")] = Path()) -> None:
    """Make a working folder. Files that exist are left alone."""
    written = count(len(init_folder(folder)), "file")
    print(f"Wrote {written}. In {folder.resolve()}, run `kpibook doctor` and then `kpibook run`.")


@app.command()
def doctor(
    date: Date = None, start: Start = None, end: End = None, accept_removals: AcceptRemovals = None
) -> None:
    """Try the config, the sources and the witnesses, and say what a run would fetch."""
    from kpibook.extras.doctor.examine import examine

    _, settings = choose_settings(date=date, start=start, end=end, accept_removals=accept_removals)
    is_well = examine(Inputs.of(settings.day, settings), partial(print, flush=True))
    raise Exit(0 if is_well else 1)


@app.command(context_settings=PASS_ON)
def run(
    context: Context,
    date: Date = None,
    start: Start = None,
    end: End = None,
    refresh: Annotated[bool | None, Option("--refresh", help="Read the sources again.")] = None,
    witnesses: Annotated[
        bool, Option("--witnesses", help="Ask the witnesses again, and read nothing else.")
    ] = False,
    decompose: Annotated[bool | None, Option(help="Add pct_climatology.")] = None,
    allow_incomplete: AllowIncomplete = None,
    accept_removals: AcceptRemovals = None,
) -> None:
    """Build and seal the report for a date. Further arguments go to Snakemake."""
    if context.args and is_date(context.args[0]):
        raise UserError(f"A date goes after --date: kpibook run --date {context.args[0]}")
    flags = {key: value for key, value in context.params.items() if key != "witnesses"}
    if witnesses and not refresh:
        may_read = common.working_settings().may_read
        if not (allowed := [name for name in may_read if name in WITNESS_NAMES]):
            names = ", ".join(WITNESS_NAMES)
            raise UserError(f"`may_read` in {FILE} allows no witness. Add any of {names} to it.")
        flags |= {"refresh": True, "may_read": allowed}
    config, settings = choose_settings(**flags)
    name = settings.choose_report(config)
    if is_date(name) and not context.args:
        config["date"] = name  # So midnight cannot come between the build and its headline.
    with announce_moves(settings.workspace):
        seal = settings.workspace.report(name) / SEALED
        launch(config, [seal] if context.obj == WITHOUT_SITE else (), context.args)
        if not context.args:
            _show_report(settings.workspace, name)
    if is_date(name) and not context.args:
        outcome.conclude([Inputs.of(name, settings)])


@app.command(context_settings=PASS_ON)
def demo(context: Context, given: Annotated[str, Argument(metavar="[DIR]")] = "demo") -> None:
    """Run the whole DAG on a synthetic observatory, offline. Further arguments go to Snakemake."""
    from kpibook.extras.demo import archive, observatory

    folder, arguments = _split_arguments(given, context)
    place = Path(folder or "demo")
    has_files = any(path.is_file() and not path.match(".*.tmp") for path in place.rglob("*"))
    if has_files and not load_settings(path=place / FILE).synthetic:
        mend = "Give another folder: kpibook demo DIR"
        raise UserError(f"{place} is neither empty nor a demo. {mend}")
    with archive.serve(observatory.build_archive()) as url:
        observatory.write_observatory(place, url)
        init_folder(place)
        os.chdir(place)
        config, settings = choose_settings(archive_url=url)
        earlier = settings.workspace.report(str(observatory.EARLIER_DATE)) / SEALED
        has_targets = any(text.startswith(f"{settings.results_dir}/") for text in arguments)
        launch(config, () if has_targets else ("all", earlier), arguments)
    if not arguments:
        _show_report(workspace := settings.workspace, settings.choose_report(config), below=place)
        print(f"The front door, which leads to every page, is {place / workspace.front_door}")


@app.command(context_settings=PASS_ON)
def period(
    context: Context, given: Annotated[str | None, Argument(metavar="[NAME]")] = None
) -> None:
    """Build a period from sealed reports: 2026-06, fy-2026-q3, fy-2026 or all.

    With no name, bring up to date every period that newer reports have touched.
    """
    name, arguments = _split_arguments(given, context)
    config, settings = choose_settings(period=name)
    workspace, manifest = settings.workspace, Manifest.read(settings.workspace.published)
    if settings.period:
        names = [settings.period]
    else:
        names = manifest.periods_behind(settings.year_start_month, read_causes(workspace.config))
    if not manifest.reports:
        raise UserError("Periods are built from sealed reports. Run or import one first.")
    if names and not (arguments or settings.period):
        print(f"Building {count(len(names), 'period')}: {name_some(names, 20)}", flush=True)
    launch(config, list_targets(workspace, names), arguments, counts_steps=len(names) > 1)
    if not names:
        print("Every period is up to date.")
    rescored, kept = set[str](), set[str]()
    for name in () if arguments else names:
        _print_caveats(report := _show_report(workspace, name), is_asked_for=len(names) == 1)
        rescored.update(report.context["rescore"])
        kept.update(report.context["rescore_sent"])
    if unsent := sorted(rescored - kept):
        print(f"config/ now scores these differently, so rerun them: {', '.join(unsent)}")
    if kept:
        print(describe_kept(sorted(kept)))


def list_targets(workspace: Workspace, names: Sequence[str]) -> list[Path]:
    return [*(workspace.report(name) / SEALED for name in names), workspace.front_door]


def describe_kept(dates: Iterable[str]) -> str:
    return (
        f"config/ now scores these differently: {', '.join(dates)}. That reaches weeks which "
        "have been published or sent, so those reports are kept as they are. If an edit was not "
        "meant to reach those weeks, give its row a later start_date."
    )


def _print_caveats(report: Report, is_asked_for: bool) -> None:
    from kpibook.views.disclosures import name_restated
    from kpibook.views.notes import list_unexplained

    for metric, row in report.summary.items():
        if row.missing_weeks:
            print(f"  {METRICS[metric].code} has no score for these weeks: {row.missing_weeks}")
    if is_asked_for and (ids := list_unexplained(report)):
        print(
            f"  Its note tells {count(len(ids), 'incident')} with no recorded cause. Before "
            f"sending it, give each: kpibook acknowledge --date {report.name} ID CAUSE"
        )
        subjects = {incident.id: incident.subject for incident in report.incident_rows}
        print(*(f"    {key}  {subjects[key]}" for key in ids), sep="\n")
    if restated := name_restated(report):
        print(f"  This restates {restated}, which was sent. See restatement.csv.")


def _known_dates(workspace: Workspace, first: str | None, last: str | None) -> list[str]:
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
    first: Annotated[str | None, Argument(metavar="[FROM]")] = None,
    last: Annotated[str | None, Argument(metavar="[TO]")] = None,
) -> None:
    """Print the known report dates, one a line."""
    for name in _known_dates(common.working_settings().workspace, first, last):
        print(name)


def _fill_range(workspace: Workspace, first: str | None, last: str | None) -> set[str]:
    """The known dates in a range, and the first Monday of each month of it that has none."""
    names = set(_known_dates(workspace, first, last))
    if first:
        start, end = read_day(first), min(read_day(last or today()), today())
        taken = {name[:7] for name in _known_dates(workspace, None, None)}
        for number in range((end.year - start.year + 1) * 12):
            monday = week_of(shift_month(start, number) - DAY)
            if str(start) <= monday <= str(end) and monday[:7] not in taken:
                names.add(monday)
    return names


@app.command()
def backfill(
    given: Annotated[list[str] | None, Argument(metavar="[DATE]...")] = None,
    first: Annotated[str | None, Option("--from", help="The first day of a range.")] = None,
    last: Annotated[str | None, Option("--to", help="The last day of a range.")] = None,
    timeseries: Annotated[bool, Option("--timeseries", help="Only time series.")] = False,
    histograms: Annotated[bool, Option("--histograms", help="Only histograms.")] = False,
    lens: Annotated[str, Option(help="One lens, or all.")] = "all",
    metric: Annotated[str, Option(help="A metric, or a glob such as 'tech*'.")] = "*",
    force: Annotated[bool, Option("--force", help="Rebuild what exists too.")] = False,
    allow_incomplete: AllowIncomplete = None,
    accept_removals: AcceptRemovals = None,
) -> None:
    """Build what is missing for some dates, in one DAG.

    Dates come as arguments or on standard input. A range means its known dates, and the first
    Monday of each month without one. With none of these, it is every known date.
    """
    from kpibook.runner.series import SeriesFilter
    from kpibook.runner.site import write_site

    workspace = common.working_settings().workspace
    kind = None if timeseries == histograms else "timeseries" if timeseries else "histograms"
    metrics = metric.lower() if fnmatch.filter(METRICS, metric.lower()) else find_metric(metric)
    only = SeriesFilter(kind, None if lens.lower() == "all" else lens.lower(), metrics)

    is_piped = given == ["-"] or not (given or first or last or sys.stdin.isatty())
    texts = sys.stdin.read().replace(",", " ").split() if is_piped else given or []
    names = {str(read_day(text)) for text in texts}
    # A pipe that came up empty must not turn into forcing every date.
    is_forced = force and is_piped and not (names or given)
    is_empty_pipe = is_forced and stat.S_ISFIFO(os.fstat(sys.stdin.fileno()).st_mode)
    if first or last or not (names or given or is_empty_pipe):
        names |= _fill_range(workspace, first, last)
    if not names:
        raise UserError("There is no date to build. Give some, or a range with --from and --to.")

    config, settings = choose_settings(
        refresh=False, allow_incomplete=allow_incomplete, accept_removals=accept_removals
    )
    with workspace.lock(), announce_moves(workspace):
        again, targets = force and only == SeriesFilter(), []
        for inputs in (Inputs.of(name, settings) for name in sorted(names)):
            entry = inputs.manifest.periods.get(inputs.name)
            is_imported = entry and any(sealed.origin == "imported" for sealed in entry.revisions)
            if not entry or (again and not is_imported):
                targets.append(workspace.report(inputs.name) / SEALED)
            elif is_sealed(inputs):
                unpack_report(inputs)
        if targets:
            launch(config, targets, force=["prepare"] if force else [])
        write_site(Inputs.of("", settings), only, sorted(names), force)
    print(f"{count(len(names), 'date')} up to date. Open {workspace.front_door}")
    outcome.conclude(Inputs.of(target.parent.name, settings) for target in targets)
