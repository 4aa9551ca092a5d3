"""Commands that make folders and build reports."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from kpibook.cli.common import (
    PASS_ON,
    AcceptRemovals,
    AllowIncomplete,
    Date,
    End,
    Start,
    new_app,
    show_report,
    split_arguments,
    working_settings,
)
from kpibook.cli.launch import choose_settings, launch
from kpibook.config.settings import FILE, WITNESS_NAMES, load_settings
from kpibook.errors import UserError, count
from kpibook.model.workspace import SEALED
from kpibook.runner.folders import init_folder
from kpibook.runner.inputs import Inputs
from kpibook.weeks import is_date

app = new_app()


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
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
    raise typer.Exit(
        0 if examine(Inputs.of(settings.day, settings), partial(print, flush=True)) else 1
    )


@app.command(context_settings=PASS_ON)
def run(
    context: typer.Context,
    date: Date = None,
    start: Start = None,
    end: End = None,
    refresh: Annotated[
        bool | None, typer.Option("--refresh", help="Read the sources again.")
    ] = None,
    witnesses: Annotated[
        bool, typer.Option("--witnesses", help="Ask the witnesses again, and read nothing else.")
    ] = False,
    decompose: Annotated[bool | None, typer.Option(help="Add pct_climatology.")] = None,
    allow_incomplete: AllowIncomplete = None,
    accept_removals: AcceptRemovals = None,
) -> None:
    """Build and seal the report for a date. Further arguments go to Snakemake."""
    if context.args and is_date(context.args[0]):
        raise UserError(f"A date goes after --date: kpibook run --date {context.args[0]}")
    flags = {key: it for key, it in context.params.items() if key != "witnesses"}
    if witnesses and not refresh:
        if not (allowed := [it for it in working_settings().may_read if it in WITNESS_NAMES]):
            names = ", ".join(WITNESS_NAMES)
            raise UserError(f"`may_read` in {FILE} allows no witness. Add any of {names} to it.")
        flags |= {"refresh": True, "may_read": allowed}
    config, settings = choose_settings(**flags)
    name = settings.choose_report(config)
    # Named here, so that midnight cannot come between the build and its headline.
    launch(
        config | ({"date": name} if is_date(name) and not context.args else {}), (), context.args
    )
    if not context.args:
        show_report(settings.workspace.report(name))


@app.command(context_settings=PASS_ON)
def demo(
    context: typer.Context, given: Annotated[str, typer.Argument(metavar="[DIR]")] = "demo"
) -> None:
    """Run the whole DAG on a synthetic observatory, offline. Further arguments go to Snakemake."""
    from kpibook.extras.demo.archive import serve
    from kpibook.extras.demo.observatory import EARLIER_DATE, build_archive, write_observatory

    folder, arguments = split_arguments(given, context)
    place = Path(folder or "demo")
    has_files = any(it.is_file() and not it.match(".*.tmp") for it in place.rglob("*"))
    if has_files and not load_settings(path=place / FILE).synthetic:
        raise UserError(
            f"{place} is neither empty nor a demo. Give another folder: kpibook demo DIR"
        )
    with serve(build_archive()) as url:
        write_observatory(place, url)
        init_folder(place)
        os.chdir(place)
        config, settings = choose_settings(archive_url=url)
        earlier = settings.workspace.report(str(EARLIER_DATE)) / SEALED
        has_targets = any(it.startswith(f"{settings.results_dir}/") for it in arguments)
        launch(config, () if has_targets else ("all", earlier), arguments)
    if not arguments:
        show_report(settings.workspace.report(settings.choose_report(config)), below=place)
        print(
            f"The front door, which leads to every page, is {place / settings.workspace.front_door}"
        )
