"""Commands that make folders and build reports."""

import datetime as dt
import os
import sys
from fnmatch import filter as matching
from pathlib import Path
from typing import Annotated, Literal

import typer

from kpibook.cli.common import PASS_ON, AllowIncomplete, Date, End, Start, new_app, working_settings
from kpibook.cli.stages import print_headline
from kpibook.config.settings import FILE, Settings, load_settings, parse_day
from kpibook.dag.launch import launch
from kpibook.errors import UserError, count
from kpibook.evidence.document import Document
from kpibook.evidence.manifest import Manifest
from kpibook.metrics import METRICS
from kpibook.stages.folder import init_folder
from kpibook.stages.request import Request, Selection
from kpibook.weeks import DAY, is_date, shift_month, today, week_of

app = new_app()
Bound = Annotated[str | None, typer.Argument(show_default=False)]


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Make a working folder. Files that exist are left alone."""
    print(
        f"Wrote {count(len(init_folder(folder)), 'file')}. In {folder.resolve()}, run: kpibook run"
    )


def _show(results: Path, name: str) -> None:
    print_headline(Document.read(results / name))
    print(f"Open {results / name / 'index.html'}")


@app.command(context_settings=PASS_ON)
def run(
    context: typer.Context,
    date: Date = None,
    start: Start = None,
    end: End = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Read the sources again.")] = False,
    decompose: Annotated[bool | None, typer.Option(help="Add pct_climatology.")] = None,
    allow_incomplete: AllowIncomplete = False,
) -> None:
    """Build and seal the report for a date. Further arguments go to Snakemake."""
    config = {"date": date, "start": start, "end": end, "decompose": decompose}
    switches = {"refresh": refresh or None, "allow_incomplete": allow_incomplete or None}
    done = launch(Request().with_config(config | switches), context.args)
    if not context.args:
        _show(done.settings.results_dir, done.config.get("period") or str(done.settings.date))


@app.command(context_settings=PASS_ON)
def demo(
    context: typer.Context, folder: Annotated[str, typer.Argument(metavar="[DIR]")] = "demo"
) -> None:
    """Run the whole DAG on a synthetic observatory, offline. Further arguments go to Snakemake."""
    from kpibook.synthetic.archive import serve
    from kpibook.synthetic.observatory import build_archive, write_observatory

    place, arguments = (
        (Path("demo"), [folder, *context.args])
        if folder.startswith("-")
        else (Path(folder), context.args)
    )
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
        print_headline(Document.read(done.settings.results_dir / str(done.settings.date)))
        print(f"Open {place / done.settings.results_dir / str(done.settings.date) / 'index.html'}")


@app.command(context_settings=PASS_ON)
def period(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", show_default=False)] = None,
) -> None:
    """Build a period from sealed reports: 2026-06, fy-2026-q3, fy-2026 or all.

    With no name, bring up to date every period that newer reports have touched.
    """
    arguments = [name, *context.args] if name and name.startswith("-") else context.args
    settings = load_settings({"period": None if arguments != context.args else name})
    working_settings()
    behind = Manifest.read(settings.results_dir / "published").periods_behind(
        settings.year_start_month
    )
    launch(Request(goal="periods").with_config({"period": settings.period}), arguments)
    for built in [] if arguments else [settings.period] if settings.period else behind:
        _show(settings.results_dir, built)
        _name_gaps(settings.results_dir / built)
    if not (settings.period or behind):
        print("Every period is up to date.")


def _name_gaps(folder: Path) -> None:
    from kpibook.views.story import Story

    story = Story(folder)
    for metric, row in story.summary.items():
        if row.missing_weeks:
            print(f"  {metric} lacks the weeks labelled {row.missing_weeks}")
    if dates := story.context["rescore"]:
        print(f"  config/ now scores these differently, so rerun them: {', '.join(dates)}")
    if sent := story.context["sent"]:
        print(f"  This restates revision {sent['revision']}, which was sent. See restatement.csv.")


def _read_day(text: str) -> dt.date:
    try:
        return parse_day(text)
    except ValueError as error:
        raise UserError(f"'{text}' {error}") from None


def _known_dates(settings: Settings, first: str | None, last: str | None) -> list[str]:
    results = settings.results_dir
    started = [*results.glob("*/capture/archive"), *results.glob("*/weekly_delivery.csv")]
    names = {path.relative_to(results).parts[0] for path in started}
    names |= set(Manifest.read(results / "published").periods)
    low, high = (
        str(_read_day(first) if first else dt.date.min),
        str(_read_day(last) if last else dt.date.max),
    )
    if high < low:
        raise UserError(f"{high} is before {low}. Give the earlier date first.")
    return sorted(name for name in names if is_date(name) and low <= name <= high)


@app.command()
def dates(
    first: Annotated[str | None, typer.Argument(metavar="[FROM]")] = None,
    last: Annotated[str | None, typer.Argument(metavar="[TO]")] = None,
) -> None:
    """Print the known report dates, one a line."""
    for name in _known_dates(working_settings(), first, last):
        print(name)


def _fill_range(settings: Settings, first: str | None, last: str | None) -> list[str]:
    """The known dates in a range, and the first Monday of each month of it that has none."""
    known = _known_dates(settings, first, last)
    if first is None:
        return known
    start, end = _read_day(first), min(_read_day(last) if last else dt.date.max, today())
    taken = {name[:7] for name in _known_dates(settings, None, None)}
    months = (shift_month(start, n) for n in range((end.year - start.year + 1) * 12))
    mondays = (week_of(month - DAY) for month in months)
    return sorted(
        {*known, *(it for it in mondays if str(start) <= it <= str(end) and it[:7] not in taken)}
    )


@app.command()
def backfill(
    given: Annotated[
        list[str] | None, typer.Argument(metavar="[DATE]...", show_default=False)
    ] = None,
    first: Annotated[
        str | None,
        typer.Option(
            "--from",
            help="A range: its known dates, and the first Monday of each month without one.",
        ),
    ] = None,
    last: Annotated[str | None, typer.Option("--to", help="The range's last day.")] = None,
    timeseries: Annotated[
        bool, typer.Option("--timeseries", help="Of the series, only time series.")
    ] = False,
    histograms: Annotated[
        bool, typer.Option("--histograms", help="Of the series, only histograms.")
    ] = False,
    lens: Annotated[str, typer.Option(help="One lens, or all.")] = "all",
    metric: Annotated[str, typer.Option(help="A glob of metrics, such as 'tech*'.")] = "*",
    force: Annotated[
        bool, typer.Option("--force", help="Rebuild what exists too, from receipts.")
    ] = False,
    allow_incomplete: AllowIncomplete = False,
) -> None:
    """Build what is missing for some dates, in one DAG.

    Dates come as arguments, on standard input or as a range. With none, it is every known date.
    """
    settings = working_settings()
    if not matching(METRICS, metric.lower()):
        raise UserError(f"'{metric}' matches none of {', '.join(METRICS)}.")
    is_piped = given == ["-"] or not (given or first or last or sys.stdin.isatty())
    texts = sys.stdin.read().replace(",", " ").split() if is_piped else given or []
    names = {str(_read_day(text)) for text in texts}
    if first or last or not (names or given):
        names |= set(_fill_range(settings, first, last))
    if not names:
        raise UserError("There is no date to build. Give some, or a range with --from and --to.")
    kind: Literal["timeseries", "histograms"] | None
    kind = None if timeseries == histograms else "timeseries" if timeseries else "histograms"
    selection = Selection(
        kind=kind, lens=None if lens.lower() == "all" else lens.lower(), metrics=metric.lower()
    )
    config = {"refresh": False, "allow_incomplete": allow_incomplete or None}
    launch(
        Request(goal="backfill", dates=sorted(names), selection=selection, force=force).with_config(
            config
        )
    )
    print(f"{count(len(names), 'date')} up to date. Open {settings.results_dir / 'index.html'}")
