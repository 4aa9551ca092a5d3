"""The earlier tool's five commands. Each asks the same DAG for one stage."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from kpibook.cli import common
from kpibook.cli.common import AcceptRemovals, AllowIncomplete, Date, End, Start
from kpibook.cli.launch import choose_settings, launch
from kpibook.config.curated import BASELINE_FILE, CURATED_FILES
from kpibook.config.rows import CORRECTIONS, OVERRIDES, STATUS
from kpibook.config.settings import Settings, read_name, read_period
from kpibook.errors import UserError, plain_errors
from kpibook.model.metrics import C1, METRICS, find_metric, heatmap_file, pivot_file
from kpibook.model.tables import CELLS, KPI
from kpibook.model.workspace import DOCUMENT, PAGE
from kpibook.record.report import Report
from kpibook.runner import outcome
from kpibook.runner.inputs import Inputs
from kpibook.sources import ARCHIVE, ZARR
from kpibook.sources.gaps import list_gaps
from kpibook.sources.policy import KEEP_IMPORTED
from kpibook.sources.source import Source


def as_script(command: Callable[..., None]) -> Callable[[], None]:
    """Make one function a console script of its own."""
    app = common.new_app()
    app.command()(command)
    return plain_errors()(lambda: app())


def _stand_in(name: str) -> Any:
    return Option(metavar="CSV", help=f"A what-if: use this in place of config/{name}.")


def _build(files: Sequence[str], **flags: object) -> Inputs:
    """Ask Snakemake for these files of a date. The result is its inputs as they then stand."""
    config, settings = choose_settings(**flags)
    launch(config, [settings.workspace.report(name := settings.day) / file for file in files])
    return Inputs.of(name, settings)


def _crawl(source: Source, **flags: object) -> None:
    _, settings = choose_settings(**flags)
    kept = Inputs.of(settings.day, settings).captures.get(ARCHIVE)
    if kept and kept.kind == "imported":
        raise UserError(f"{settings.day} was imported. {KEEP_IMPORTED}")
    inputs = _build([source.weekly_file], refresh=True, may_read=[source.name], **flags)
    print(f"Wrote {inputs.folder / source.weekly_file}")
    capture = inputs.captures[source]
    blind = {refdes for refdes, _ in capture.unobserved(inputs.curated)}
    if down := outcome.tell_gaps(inputs, list_gaps(capture, blind) if blind else [], [source]):
        raise UserError("\n".join([*down, outcome.advise_on_down(inputs.name)]))


@as_script
def crawl_baseline(start: Start = None, end: End = None, date: Date = None) -> None:
    """Write config/original_expected.csv: each instrument's p95 week, by default over two years."""
    from kpibook.runner.baseline import SUMMARY

    config, settings = choose_settings(start=start, end=end, date=date)
    inputs = Inputs.of(settings.day, settings)
    launch(config | {"date": inputs.name}, ["crawl_baseline"])
    print((inputs.folder / SUMMARY).read_text("utf-8"), end="")
    if None in inputs.curated.baseline.values():
        raise UserError("The baseline has gaps. Run crawl_baseline again when the archive answers.")


@as_script
def crawl_archive(
    context: Context,
    start: Start = None,
    end: End = None,
    date: Date = None,
    allow_incomplete: AllowIncomplete = None,
    accept_removals: AcceptRemovals = None,
) -> None:
    """List the raw archive anew, and write results/<date>/weekly_delivery.csv."""
    _crawl(ARCHIVE, **context.params)


@as_script
def crawl_science(
    context: Context,
    start: Start = None,
    end: End = None,
    date: Date = None,
    decompose: Annotated[bool, Option("--decompose", help="Add pct_climatology.")] = False,
    allow_incomplete: AllowIncomplete = None,
    accept_removals: AcceptRemovals = None,
) -> None:
    """Scan the zarr stores anew, and write results/<date>/weekly_science.csv."""
    decompose = decompose or bool(common.working_settings().decompose)
    _crawl(ZARR, **context.params | {"decompose": decompose})


@as_script
def compute_kpi(
    context: Context,
    date: Date = None,
    period: Annotated[
        str | None, Option(metavar="NAME", help="Try the what-if on a period, not a date.")
    ] = None,
    original: Annotated[Path | None, _stand_in(BASELINE_FILE)] = None,
    overrides: Annotated[Path | None, _stand_in(CORRECTIONS)] = None,
    status: Annotated[Path | None, _stand_in(STATUS)] = None,
    instrument_overrides: Annotated[Path | None, _stand_in(OVERRIDES)] = None,
    allow_incomplete: AllowIncomplete = None,
    accept_removals: AcceptRemovals = None,
) -> None:
    """Join the weekly tables with config/, offline. A what-if goes to results/<date>/what-if/."""
    given = zip(CURATED_FILES, (original, overrides, status, instrument_overrides), strict=True)
    instead = {name: path for name, path in given if path}
    flags = {key: value for key, value in context.params.items() if key in Settings.model_fields}
    flags["may_read"] = []
    if period and date:
        raise UserError("Give --date or --period, and not both.")
    if read_period(date or ""):
        flags["date"], flags["period"], period = None, date, date
    if period and not instead:
        raise UserError(f"To build a period, run: kpibook period {period}")
    if instead:
        from kpibook.runner.what_if import write_what_if

        _, settings = choose_settings(**flags)
        inputs = Inputs.of(read_name(period) if period else settings.day, settings)
        report, comparison = write_what_if(inputs, instead)
        title = f"What-if, against config/ as it stands: {report.document.title}"
        common.say(title, comparison, *common.list_ranges(report), *report.document.marks)
    else:
        inputs = _build([KPI.file, CELLS.file, *map(pivot_file, METRICS), DOCUMENT], **flags)
        common.print_headline(report := Report(inputs.folder))
    print(f"Wrote {report.folder / KPI.file}")
    if not instead:
        outcome.conclude([inputs], is_sealed=False)


@as_script
def plot_kpi(
    metric: Annotated[str, Option(help="C1, C2 or C3, or the metric's name.")] = C1,
    date: Date = None,
) -> None:
    """Bring a metric's heatmap up to date, offline, with the rest of the report stage."""
    heatmap = heatmap_file(find_metric(metric))
    inputs = _build([heatmap, PAGE], date=date, may_read=[])
    print(f"Wrote {inputs.folder / heatmap}")
