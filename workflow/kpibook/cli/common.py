"""What the commands share."""

from collections.abc import Iterable
from typing import Annotated

from typer import Option, Typer

from kpibook.config.settings import Settings, load_settings
from kpibook.errors import printable
from kpibook.files import read_json
from kpibook.model.metrics import CAVEATS, METRICS, describe_measured, format_caveats
from kpibook.model.tables import SUMMARY
from kpibook.model.workspace import require_working_folder
from kpibook.record.manifest import Manifest
from kpibook.record.report import Report
from kpibook.runner.catch_up import catch_up_with_site
from kpibook.runner.inputs import Inputs
from kpibook.sources import ARCHIVE
from kpibook.sources.gaps import list_accepted
from kpibook.views.movement import describe_review

_DAY = "YYYY-MM-DD"
Date = Annotated[str | None, Option(metavar=_DAY, help="The report's date. Default: today in UTC.")]
Start = Annotated[str | None, Option(metavar=_DAY, help="The window's first day.")]
End = Annotated[str | None, Option(metavar=_DAY, help="The window's last day, included.")]
AllowIncomplete = Annotated[
    bool | None, Option("--allow-incomplete", help="Go on, and exit with 0, with a source down.")
]
AcceptRemovals = Annotated[
    bool | None, Option("--accept-removals", help="Take it as real that a source has lost data.")
]
PASS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


def new_app() -> Typer:
    return Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def working_settings() -> Settings:
    require_working_folder()
    catch_up_with_site(settings := load_settings())
    return settings


def refresh_front_door(settings: Settings) -> None:
    from kpibook.runner.site import write_site

    if Manifest.read(settings.workspace.published).reports:
        write_site(Inputs.of("", settings))


def say(*lines: str) -> None:
    """Print lines that may quote what somebody else wrote."""
    print(printable("\n".join(lines)), flush=True)


def list_marks(marks: Iterable[str]) -> list[str]:
    return [f"{mark}." for mark in marks]


def list_ranges(report: Report) -> list[str]:
    """The lines that go under an incomplete headline."""
    if report.document.complete:
        return []
    from kpibook.scoring.means import describe_ranges

    return describe_ranges(report.cells)


def print_headline(report: Report) -> None:
    """A complete report needs no table, so a run with nothing to do need not import pandas."""
    document, path = report.document, report.folder / "metrics.json"
    print(f"{report.heading}: {document.figures}", *list_ranges(report), sep="\n")
    summary = document.tables[SUMMARY.file]
    for row in (dict(zip(summary["columns"], row, strict=True)) for row in summary["rows"]):
        counts = {reason: int(row[f"cells_{reason}"]) for reason in CAVEATS}
        print(f"  {METRICS[row['metric']].code} has {format_caveats(counts)}.")
    if path.exists() and (metrics := read_json(path))["provenance"]["revision"] == report.revision:
        for metric, figures in metrics.get("as_measured", {}).items():
            print(f"  {describe_measured(metric, figures)}")
        if reviewed := metrics.get("as_reviewed"):
            print(f"  {describe_review(reviewed)}")
    for witness, capture in report.witnesses.items():
        if capture.cause:
            from kpibook.views.page import describe_answer

            say(f"  {witness.title}: {describe_answer(capture)}. No score rests on that.")
    for mark in document.marks:
        print(mark)
    if document.removals_accepted:
        lines = [line for capture in report.captures.values() for line in list_accepted(capture)]
        for line in dict.fromkeys(lines or document.removals_accepted):
            print(f"  {line}")
    archive = report.captures.get(ARCHIVE)
    if archive and archive.window and (week := archive.window.next_week):
        print(
            f"The week labelled {week} was not over when the archive was read. The first run of "
            "this date after 06:00 UTC on that day adds it."
        )
