"""How a run with gaps ends: it names them, and fails only if a source is down."""

import threading
from collections.abc import Iterable, Iterator

from kpibook.errors import UserError, count, name_some, printable
from kpibook.record.report import Report
from kpibook.runner.inputs import Inputs
from kpibook.sources.capture import UNFINISHED, Capture
from kpibook.sources.gaps import Gap, describe_gaps, list_gaps, list_served
from kpibook.sources.salvage import list_worse
from kpibook.sources.source import Source

LEFT_TO_COMMAND = threading.Event()
"""Set while a command runs Snakemake, and will itself tell the outcome after the headline."""


def explain_unobserved(built: Report, captures: dict[Source, Capture] | None = None) -> list[Gap]:
    gaps = []
    for source, capture in (captures or built.captures).items():
        names = set(built.document.coverage[source.name].unobserved_instruments)
        struck = names and names & {refdes for refdes, _ in capture.unread()}
        gaps += list_gaps(capture, struck) if struck else []
        if rest := sorted(names - struck):
            cause, command = "the scan was for other weeks or instruments", source.command
            if source.is_primary:
                cause, command = "their baseline is unknown", "crawl_baseline"
            gaps.append(Gap(f"{source}, {cause}: {name_some(rest, 12)}", f"Run {command} first."))
    return gaps


def _find_refresh(inputs: Inputs, source: Source) -> Capture | None:
    """This run's refresh as it came, if some instruments kept their earlier receipts."""
    if inputs.settings.refresh and source.name in inputs.settings.may_read:
        return Capture.read(inputs.folder / "capture" / f"{source}{UNFINISHED}")
    return None


def describe_down(inputs: Inputs, source: Source) -> str:
    """Say so if over half of the instruments that are scored from a source are unobserved."""
    capture, curated = _find_refresh(inputs, source) or inputs.captures.get(source), inputs.curated
    if inputs.settings.allow_incomplete or not (capture and (gaps := capture.unobserved(curated))):
        return ""
    measured = {
        key
        for key in capture.list_keys()
        for metric in source.metrics
        if (terms := curated.terms(*key)).needs(metric) and terms.override(metric) is None
    }
    blind = {refdes for refdes, _ in gaps & measured}
    everyone = {refdes for refdes, _ in measured} & list_served(capture) | blind
    if 2 * len(blind) <= len(everyone):
        return ""
    share = f"{len(blind)} of {count(len(everyone), 'instrument')}"
    return f"A source is down for {inputs.name}: {share} could not be observed in {source.title}."


def advise_on_down(name: str) -> str:
    return (
        f"Run `kpibook run --date {name}` later, or add --allow-incomplete "
        "(allow_incomplete=true) to go on with what there is."
    )


def describe_kept_receipts(inputs: Inputs, source: Source) -> Iterator[str]:
    if refresh := _find_refresh(inputs, source):
        worse = list_worse(refresh, inputs.captures.get(source), inputs.curated)
        if gaps := list_gaps(refresh, worse):
            opening = "The refresh observed less of these, so they keep their earlier receipts:"
            yield describe_gaps(opening, gaps, "To try them again, refresh later.")


def tell_gaps(inputs: Inputs, gaps: list[Gap], sources: Iterable[Source]) -> list[str]:
    """Print a date's gaps and their causes. Gives a sentence for each source that is down."""
    lines, down = list[str](), list[str]()
    if gaps:
        again = f"`kpibook run --date {inputs.name}` fetches only the gaps again."
        lines.append(describe_gaps(f"{inputs.name} has gaps:", gaps, again))
    for source in sources:
        lines += describe_kept_receipts(inputs, source)
        down += filter(None, [describe_down(inputs, source)])
    if lines:
        print(printable("\n".join(lines)), flush=True)
    return down


def conclude(dates: Iterable[Inputs], is_sealed: bool = True) -> None:
    """Name the gaps of these built dates, and then raise if a source was down for any."""
    lines = []
    for inputs in dates:
        gaps = explain_unobserved(Report(inputs.folder), inputs.captures)
        if down := tell_gaps(inputs, gaps, inputs.captures):
            sealed = "What could be measured is sealed. " if is_sealed else ""
            lines += [*down, sealed + advise_on_down(inputs.name)]
    if lines:
        raise UserError("\n".join(lines))
