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
)
from kpibook.config.settings import FILE, load_settings
from kpibook.dag.launch import launch
from kpibook.errors import UserError, count
from kpibook.stages.folder import init_folder
from kpibook.stages.request import Request
from kpibook.stages.stage import Stage, insist_working_folder
from kpibook.weeks import is_date, today

app = new_app()


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Make a working folder. Files that exist are left alone."""
    written = count(len(init_folder(folder)), "file")
    print(f"Wrote {written}. In {folder.resolve()}, run `kpibook doctor` and then `kpibook run`.")


@app.command()
def doctor(
    date: Date = None, start: Start = None, end: End = None, accept_removals: AcceptRemovals = False
) -> None:
    """Try the config, the catalog, the archive and the stores, and say what a run would fetch."""
    from kpibook.doctor.examine import examine

    insist_working_folder()
    request = Request().with_config(
        {"date": date, "start": start, "end": end, "accept_removals": accept_removals or None}
    )
    stage = Stage(str(request.settings.date or today()), request)
    raise typer.Exit(0 if examine(stage, partial(print, flush=True)) else 1)


@app.command(context_settings=PASS_ON)
def run(
    context: typer.Context,
    date: Date = None,
    start: Start = None,
    end: End = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Read the sources again.")] = False,
    decompose: Annotated[bool | None, typer.Option(help="Add pct_climatology.")] = None,
    allow_incomplete: AllowIncomplete = False,
    accept_removals: AcceptRemovals = False,
) -> None:
    """Build and seal the report for a date. Further arguments go to Snakemake."""
    if context.args and is_date(context.args[0]):
        raise UserError(f"A date goes after --date: kpibook run --date {context.args[0]}")
    config = {"date": date, "start": start, "end": end, "decompose": decompose}
    switches = {"refresh": refresh or None, "allow_incomplete": allow_incomplete or None}
    switches["accept_removals"] = accept_removals or None
    done = launch(Request().with_config(config | switches), context.args)
    if not context.args:
        name = done.config.get("period") or str(done.settings.date)
        show_report(done.settings.results_dir / name)


@app.command(context_settings=PASS_ON)
def demo(
    context: typer.Context, given: Annotated[str, typer.Argument(metavar="[DIR]")] = "demo"
) -> None:
    """Run the whole DAG on a synthetic observatory, offline. Further arguments go to Snakemake."""
    from kpibook.synthetic.archive import serve
    from kpibook.synthetic.observatory import build_archive, write_observatory

    folder, arguments = split_arguments(given, context)
    place = Path(folder or "demo")
    if place.exists() and any(place.iterdir()) and not load_settings(path=place / FILE).synthetic:
        raise UserError(
            f"{place} is neither empty nor a demo. Give another folder: kpibook demo DIR"
        )
    with serve(build_archive()) as url:
        write_observatory(place, url)
        init_folder(place)
        os.chdir(place)
        done = launch(Request(config={"archive_url": url}), arguments)
    if not arguments:
        show_report(done.settings.results_dir / str(done.settings.date), below=place)
