"""What the commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from kpibook.config.settings import Settings, load_settings
from kpibook.errors import plain_errors, printable
from kpibook.files import read_json
from kpibook.model.metrics import CAVEATS, METRICS, format_caveats, format_measured
from kpibook.model.workspace import PAGE, require_working_folder
from kpibook.record.report import Report
from kpibook.sources import ARCHIVE

Date = Annotated[
    str | None, typer.Option(metavar="YYYY-MM-DD", help="The report's date. Default: today in UTC.")
]
Start = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The window's first day.")]
End = Annotated[
    str | None, typer.Option(metavar="YYYY-MM-DD", help="The window's last day, included.")
]
AllowIncomplete = Annotated[
    bool | None, typer.Option("--allow-incomplete", help="Accept unobserved cells, marked so.")
]
AcceptRemovals = Annotated[
    bool | None,
    typer.Option("--accept-removals", help="Take it as real that a source has lost data."),
]
PASS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


def new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def as_script(command: Callable[..., None]) -> Callable[[], None]:
    """Make one function a console script of its own."""

    def script() -> None:
        app = new_app()
        app.command()(command)
        with plain_errors():
            app()

    return script


def working_settings() -> Settings:
    require_working_folder()
    return load_settings()


def split_arguments(first: str | None, context: typer.Context) -> tuple[str | None, list[str]]:
    """An optional argument, and those for Snakemake, of which typer may have taken the first."""
    if first and first.startswith("-"):
        return None, [first, *context.args]
    return first, context.args


def print_headline(folder: Path) -> None:
    built = Report(folder)
    report, captures = built.document, built.captures
    print(f"{report.title}, revision {report.revision}: {report.figures}")
    summary = report.tables["summary.csv"]
    for row in (dict(zip(summary["columns"], it, strict=True)) for it in summary["rows"]):
        counts = {reason: int(row[f"cells_{reason}"]) for reason in CAVEATS}
        print(f"  {METRICS[row['metric']].code} has {format_caveats(counts)}.")
    metrics = read_json(folder / "metrics.json") if (folder / "metrics.json").exists() else {}
    if metrics and metrics["provenance"]["revision"] == report.revision:
        for metric, figures in metrics.get("as_measured", {}).items():
            print(f"  As measured, {METRICS[metric].code} is {format_measured(figures)}.")
    for witness, said in built.witnesses.items():
        if said.cause:
            from kpibook.views.page import describe_answer

            print(printable(f"  {witness.title}: {describe_answer(said)}. No score rests on that."))
    for mark in report.marks:
        print(mark)
    if report.removals_accepted:
        from kpibook.sources.gaps import list_accepted

        accepted = [line for it in captures.values() for line in list_accepted(it)]
        print(*(f"  {it}" for it in dict.fromkeys(accepted or report.removals_accepted)), sep="\n")
    archive = captures.get(ARCHIVE)
    if archive and archive.window and (week := archive.window.next_week):
        print(
            f"The week labelled {week} was not over when the archive was read. The first run of "
            "this date after 06:00 UTC on that day adds it."
        )


def show_report(folder: Path, below: Path = Path()) -> None:
    print_headline(folder)
    print(f"Open {below / folder / PAGE}")
