"""Commands about what goes to the funder."""

from itertools import filterfalse
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kpibook.cli.build import describe_kept, list_targets
from kpibook.cli.common import (
    list_marks,
    list_ranges,
    new_app,
    refresh_front_door,
    say,
    working_settings,
)
from kpibook.cli.launch import launch
from kpibook.config.curated import Curated, read_causes
from kpibook.config.settings import Settings, read_name, read_period
from kpibook.errors import UserError, count, name_some
from kpibook.files import sha256, write_atomic
from kpibook.model.metrics import FUNDER_METRICS, METRICS
from kpibook.record.manifest import Manifest
from kpibook.record.sent import Sending
from kpibook.weeks import Period, is_date

app = new_app()


@app.command()
def handover(
    name: Annotated[str, Argument(metavar="PERIOD", help="A period, a date or NAME/REVISION.")],
    workbook: Annotated[Path, Argument(help="The funder's workbook. It is not changed.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Default: WORKBOOK-PERIOD.xlsx, here.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace figures that the workbook already has.")
    ] = False,
    allow_incomplete: Annotated[
        bool, Option("--allow-incomplete", help="Write it despite missing weeks or open gaps.")
    ] = False,
) -> None:
    """Write a copy of the funder's workbook, with the array's three rows filled in.

    A period that is not built, or is out of date, is built first.
    """
    from kpibook.audit.restatement import find_rescored
    from kpibook.extras.funder.handover import Columns, Handover, require_ready
    from kpibook.record.history import History

    settings = working_settings()
    history, start, rescored = History(settings.workspace), settings.year_start_month, {}
    if period := read_period(name, start):
        name, weeks = period.name, period.weeks(history.manifest.weeks)
        history.manifest.require_touched(name, weeks)
        columns = Columns.find(workbook, name, weeks, start)
        if history.manifest.is_behind(period, read_causes(settings.workspace.config)):
            launch({}, list_targets(settings.workspace, [name]))
        sealed = (history := History(settings.workspace)).resolve(name)
        rescored = find_rescored(history, sealed, Curated.read(settings.workspace.config))
        if unsent := [day for day, has_gone in rescored.items() if not has_gone]:
            raise UserError(
                f"config/ has changed since {name_some(unsent)} was scored, so {name} is out of "
                f"date. First run `kpibook run --date {unsent[-1]}`. To hand the period over as it "
                f"was sealed, name it as {sealed}."
            )
    else:
        sealed = history.resolve(name)
        columns = Columns.find(workbook, sealed.name, sealed.document.weeks, start)
    if not allow_incomplete:
        require_ready(sealed, read_causes(settings.workspace.config))
    filler = Handover(columns, sealed, history)
    file = f"{workbook.stem}-{sealed.name}{workbook.suffix}"
    path = out / file if out and out.is_dir() else out or Path(file)
    data, lines = filler.fill(overwrite)
    # Anything but a copy that this command would make may hold somebody's work.
    if path.exists() and (
        path.samefile(workbook) or path.read_bytes() not in (data, filler.fill(not overwrite)[0])
    ):
        raise UserError(f"{path} is in the way. Move it, or choose another name with --out.")
    write_atomic(path, data)
    opening = f"Wrote {path} from {sealed.name}, revision {sealed.revision}."
    kept = [describe_kept(rescored)] if rescored else []
    say(opening, *list_marks(sealed.document.marks), *list_ranges(sealed), *lines, *kept)


@app.command()
def sent(
    name: Annotated[
        str, Argument(help="A period or date for its current revision, or NAME/REVISION.")
    ],
    workbook: Annotated[
        Path | None,
        Option(metavar="FILE", help="The funder's workbook as it was sent, for its figures."),
    ] = None,
    withdraw: Annotated[
        bool, Option("--withdraw", help="Take back the last record, or that revision's.")
    ] = False,
) -> None:
    """Record what went to the funder. Later builds then show how they restate it."""
    from kpibook.extras.funder import sendings
    from kpibook.record.history import History

    settings = working_settings()
    history, period = History(settings.workspace), read_period(name, settings.year_start_month)
    if withdraw and workbook:
        raise UserError("Give --withdraw or --workbook, and not both.")
    if withdraw:
        sealed = None if period or is_date(name) else history.resolve(name)
        name = sealed.name if sealed else read_name(name)
        gone = sendings.withdraw(settings, name, sealed.revision if sealed else None)
        print(f"Withdrew the record of {gone}.", flush=True)
    elif workbook and period:
        name = period.name
        _record_workbook(settings, period, workbook)
    elif workbook:
        raise UserError("With --workbook, give a period, such as fy-2026-q3, and no revision.")
    else:
        sealed = history.resolve(name)
        name = sealed.name
        sendings.record(settings, Sending(name=name, revision=sealed.revision))
        say(f"{sealed} is marked as sent: {sealed.document.figures}.", *list_ranges(sealed))
    try:
        refresh_front_door(settings)
    except KeyboardInterrupt:  # A second --withdraw would take back a further record.
        raise UserError(
            "Interrupted, but the record has changed, so do not repeat the command. The next "
            "`kpibook run` or `kpibook publish` brings the pages up to date."
        ) from None
    _print_remaining_records(settings, name, withdraw)


def _record_workbook(settings: Settings, period: Period, path: Path) -> None:
    from kpibook.extras.funder.handover import Columns, read_sent
    from kpibook.extras.funder.sendings import record, trace_figures
    from kpibook.record.history import History

    history, name = History(settings.workspace), period.name
    history.manifest.require_touched(name, weeks := period.weeks(history.manifest.weeks))
    columns = Columns.find(path, name, weeks, settings.year_start_month)
    figures, given = trace_figures(history, name, read_sent(columns, name))
    checksum = sha256(columns.book.data)
    record(settings, Sending(name=name, workbook_sha256=checksum, **figures.model_dump()))
    averages = ", ".join(
        f"{METRICS[metric].title} {'blank' if mean is None else f'{mean:.1f}%'}"
        for metric, mean in figures.averages.items()
    )
    print(f"Recorded {count(figures.size, 'weekly figure')} of {name} as sent: {averages}.")
    for metric in filterfalse(figures.is_sound, FUNDER_METRICS):
        is_blank = figures.explain_average(metric) == "blank_column"
        why = "counts blank cells as 0" if is_blank else "is not the mean of its weekly figures"
        print(f"The workbook's average of {METRICS[metric].code} {why}.")
    if figures.revision:
        print(f"Revision {figures.revision} has the same figures.")
    elif figures.basis:
        print(f"{given} of them follow from {', '.join(figures.basis)}.")
    else:
        print("No sealed reports give most of them, so a change from them has no known cause.")


def _print_remaining_records(settings: Settings, name: str, has_withdrawn: bool) -> None:
    manifest = Manifest.read(settings.workspace.published)
    records = manifest.list_sent(name)
    if has_withdrawn and records:
        print(f"Restatements now start from {records[-1]}.")
    earlier = [] if has_withdrawn else records[:-1]
    if earlier and earlier[-1].from_workbook:
        print(f"This takes the place of {earlier[-1]}. To undo it: kpibook sent {name} --withdraw")
    for revision in (sending.revision for sending in earlier if not sending.from_workbook):
        mend = f"kpibook sent {name}/{revision} --withdraw"
        print(f"Revision {revision} is still marked as sent too. If it was not: {mend}")
    period = read_period(name, settings.year_start_month)
    if period and manifest.is_behind(period, read_causes(settings.workspace.config)):
        print(f"To bring its page and note up to date, run: kpibook period {name}")
