"""The earlier tool's five commands. Each asks the same DAG for one stage."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from kpibook.captures.capture import TABLES, Source
from kpibook.cli.common import (
    AcceptRemovals,
    AllowIncomplete,
    Date,
    End,
    Start,
    as_script,
    print_headline,
)
from kpibook.config.curated import BASELINE
from kpibook.config.rows import CORRECTIONS, OVERRIDES, STATUS
from kpibook.dag.launch import launch
from kpibook.errors import UserError
from kpibook.evidence.document import Document
from kpibook.stages.request import Goal, Request
from kpibook.stages.stage import Stage

if TYPE_CHECKING:
    from kpibook.captures.gaps import Gap


def _stand_in(name: str) -> Any:
    return typer.Option(metavar="CSV", help=f"A what-if: use this in place of config/{name}.")


def _build(goal: Goal, instead: dict[str, Path] | None = None, **config: object) -> Stage:
    request = Request(goal=goal, instead=instead or {}).with_config(config)
    done = launch(request, target="crawl_baseline" if goal == "baseline" else "all")
    return Stage(str(done.settings.date), done)


def _fail_on(stage: Stage, gaps: "list[Gap]") -> None:
    from kpibook.captures.gaps import describe_gaps

    if gaps:
        opening, again = (
            "Part of a source could not be observed.",
            f"Run `kpibook run --date {stage.name}`",
        )
        raise UserError(describe_gaps(opening, gaps, again, "go on without it"))


def _crawl(source: Source, **config: Any) -> None:
    stage = _build(source, refresh=True, **config)
    print(f"Wrote {stage.folder / TABLES[source]}")
    if (capture := stage.capture(source)) and not stage.settings.allow_incomplete:
        blind = {refdes for refdes, _ in capture.unobserved(stage.curated)}
        if blind:
            from kpibook.captures.gaps import list_gaps

            _fail_on(stage, list_gaps(capture, blind))


@as_script
def crawl_baseline(start: Start = None, end: End = None, date: Date = None) -> None:
    """Write config/original_expected.csv: each instrument's p95 week, by default over two years."""
    from kpibook.stages.baseline import SUMMARY

    stage = _build("baseline", start=start, end=end, date=date)
    print((stage.folder / SUMMARY).read_text("utf-8"), end="")
    if None in stage.curated.baseline.values():
        raise UserError("The baseline has gaps. Run crawl_baseline again when the archive answers.")


@as_script
def crawl_archive(
    start: Start = None,
    end: End = None,
    date: Date = None,
    allow_incomplete: AllowIncomplete = False,
    accept_removals: AcceptRemovals = False,
) -> None:
    """List the raw archive anew, and write results/<date>/weekly_delivery.csv."""
    _crawl(
        "archive",
        start=start,
        end=end,
        date=date,
        allow_incomplete=allow_incomplete or None,
        accept_removals=accept_removals or None,
    )


@as_script
def crawl_science(
    start: Start = None,
    end: End = None,
    date: Date = None,
    decompose: Annotated[bool, typer.Option("--decompose", help="Add pct_climatology.")] = False,
    allow_incomplete: AllowIncomplete = False,
    accept_removals: AcceptRemovals = False,
) -> None:
    """Scan the zarr stores anew, and write results/<date>/weekly_science.csv."""
    from kpibook.config.settings import load_settings

    decompose = decompose or bool(load_settings().decompose)
    _crawl(
        "zarr",
        start=start,
        end=end,
        date=date,
        decompose=decompose,
        allow_incomplete=allow_incomplete or None,
        accept_removals=accept_removals or None,
    )


@as_script
def compute_kpi(
    date: Date = None,
    original: Annotated[Path | None, _stand_in(BASELINE)] = None,
    overrides: Annotated[Path | None, _stand_in(CORRECTIONS)] = None,
    status: Annotated[Path | None, _stand_in(STATUS)] = None,
    instrument_overrides: Annotated[Path | None, _stand_in(OVERRIDES)] = None,
    allow_incomplete: AllowIncomplete = False,
    accept_removals: AcceptRemovals = False,
) -> None:
    """Join the weekly tables with config/, offline. A what-if goes to results/<date>/what-if/."""
    given = {
        BASELINE: original,
        CORRECTIONS: overrides,
        STATUS: status,
        OVERRIDES: instrument_overrides,
    }
    instead = {name: path for name, path in given.items() if path}
    stage = _build(
        "what_if" if instead else "kpi",
        instead,
        date=date,
        allow_incomplete=allow_incomplete or None,
        accept_removals=accept_removals or None,
    )
    report = Document.read(stage.output)
    if instead:
        from kpibook.stages.kpi import WHAT_IF_SUMMARY

        print(
            "What-if, against config/ as it stands:",
            (stage.output / WHAT_IF_SUMMARY).read_text("utf-8"),
            sep="\n",
            end="",
        )
        for mark in report.marks:
            print(mark)
    else:
        print_headline(stage.output)
    print(f"Wrote {stage.output / 'kpi.csv'}")
    if not (report.complete or stage.settings.allow_incomplete):
        from kpibook.stages.gate import explain_unobserved

        _fail_on(stage, explain_unobserved(stage))


@as_script
def plot_kpi(
    metric: Annotated[
        Literal["technical", "science", "retention"], typer.Option(case_sensitive=False)
    ] = "technical",
    date: Date = None,
) -> None:
    """Bring a metric's heatmap up to date, offline, with the rest of the report stage."""
    print(f"Wrote {_build('plot', date=date).folder / f'kpi_heatmap_{metric}.png'}")
