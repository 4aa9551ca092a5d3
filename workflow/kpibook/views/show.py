"""Tables, facts and figures as a notebook shows them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import pandas as pd
from IPython.display import Image
from markupsafe import Markup

from kpibook.config.settings import NOT_RECORDED
from kpibook.errors import count
from kpibook.model.instruments import name_plainly, row_order
from kpibook.model.metrics import METRICS
from kpibook.model.tables import records
from kpibook.record.document import Document
from kpibook.scoring import means
from kpibook.sources.capture import Capture
from kpibook.views.html import Html, format_moment, render
from kpibook.views.sums import describe_sum, list_shares

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def table(frame: pd.DataFrame, empty: str = "None.", most: int = 120) -> Html:
    """At most `most` rows. `empty` is said in place of a table that has none."""
    numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]
    rows = [list(map(_format, row)) for row in records(frame.head(most))]
    return render("table.html", frame=frame, numeric=numeric, rows=rows, empty=empty)


def facts(values: Mapping[Any, object]) -> Html:
    """A path, as a name or a value, becomes a link to that file of the report."""
    return render("facts.html", facts=[list(map(_format, pair)) for pair in values.items()])


def findings(*sentences: str) -> Html:
    """What a stage found. An empty sentence is left out."""
    return render("findings.html", sentences=list(filter(None, sentences)))


def name_all(lead: str, names: Iterable[str]) -> str:
    """A sentence that lists instruments after `lead`, or nothing if there are none."""
    plain = [name_plainly(refdes) for refdes in sorted(set(names), key=row_order)]
    rest = f"; and {len(plain) - 6} more" if plain[6:] else ""
    return f"{lead}: {'; '.join(plain[:6])}{rest}." if plain else ""


def describe_weeks(weeks: Sequence[str]) -> str:
    return (
        f"the {count(len(weeks), 'week')} to {weeks[-1]}"
        if weeks[1:]
        else f"the week to {weeks[0]}"
    )


def describe_headline(cells: pd.DataFrame) -> Iterator[str]:
    """A sentence for each metric, with what its figure takes on trust or leaves out."""
    for name, metric in METRICS.items():
        reported = means.report_mean(means.weekly_means(cells, name).values())
        figure = "not scored" if reported is None else f"{float(reported):.1f}%"
        yield f"{metric.title} is {figure}, with {means.describe_caveats(cells, name)}."


def describe_checks(statuses: Mapping[str, str]) -> str:
    """`statuses` gives each check's, by its name."""
    sizes = Counter(statuses.values())
    text = f"{sizes['passed']} of {count(len(statuses), 'check')} of the sums passed."
    if sizes["failed"]:
        text += f" {sizes['failed']} failed, so the report cannot be sealed."
    if sizes["unavailable"]:
        text += (
            f" {sizes['unavailable']} could not be made, as there are no receipts here to count."
        )
    return text


def lowest_weeks(
    document: Document, cells: pd.DataFrame, weekly_flags: pd.DataFrame, kept: Iterable[Capture]
) -> Html:
    """Each instrument that cost points, with the sum behind its lowest score."""
    ordered, shares = cells.sort_values("value", kind="stable"), list_shares(weekly_flags)
    lowest = ordered.drop_duplicates(["metric", "refDes"])
    drivers: dict[str, list[Any]] = {metric: [] for metric in document.headline}
    for cell in records(means.rank_drivers(cells).query("points_lost > 0").merge(lowest)):
        drivers[cell.metric].append((cell.points_lost, cell, describe_sum(cell, shares)))
    sources = [capture.source.name for capture in kept if capture.has_receipts]
    return render("lowest.html", document=document, drivers=drivers, with_receipts=sources)


def describe_reading(title: str, times: Iterable[str], is_new: bool) -> str:
    """Whether this run read a source, and when. `times` are the receipts' `read_at`."""
    moments = sorted({format_moment(time) for time in times if time}) or ["a day that is not known"]
    when = f"between {moments[0]} and {moments[-1]}" if moments[1:] else f"on {moments[0]}"
    if is_new:
        return f"This run read {title}. Its receipts were taken {when}."
    return f"This run did not read {title}. It used receipts that were taken {when}."


def describe_capture(kept: Capture, scratch: Path) -> str:
    """`scratch` is where this run of the notebook writes, and so where a new capture would be."""
    times, is_new = kept.load(kept.source.answers).read_at, kept.folder.is_relative_to(scratch)
    again = " Some may be from an earlier try." if kept.attempts > 1 else ""
    return describe_reading(kept.source.title, times, is_new) + (again if is_new else "")


def capture(kept: Capture, scratch: Path) -> Html:
    folder, receipts = f"capture/{kept.source}", (kept.source.answers, *kept.source.receipts)
    readers: list[object] = [PurePath(folder, name) for name in kept.notebooks]
    return facts(
        {
            "read from": describe_location(kept.read_with, kept.synthetic),
            "read by": [*readers, "this run"] if kept.folder.is_relative_to(scratch) else readers,
            "receipts": [PurePath(folder, receipt.file) for receipt in receipts],
            "list of instruments as of": kept.catalog_captured_at,
            "losses accepted as real": kept.accepted or "none",
        }
    )


def describe_kept(kept: Capture) -> str:
    """A capture in one line, for a stage that reads no source itself."""
    place = f"capture/{kept.source}"
    if not kept.has_receipts:
        return f"{place}/{kept.source.weekly_file}: weekly totals, with no receipts behind them"
    where, when = describe_location(kept.read_with, kept.synthetic), format_moment(kept.captured_at)
    return f"{place}/{kept.source.receipts[-1].file}, first read on {when} from {where}"


def describe_location(read_with: Mapping[str, object], is_synthetic: bool) -> str:
    """Only OOI's public locations are recorded, since any other may hold a secret."""
    places = [str(url) for key, url in read_with.items() if key.endswith("_url")]
    if is_synthetic:
        return "the synthetic observatory"
    if not places or NOT_RECORDED in places:
        return "a location that the team set, and not OOI's public one. It is not recorded"
    return ", ".join(places)


def removals(kept: Capture) -> Html:
    frame = pd.DataFrame(map(dict, kept.removals)).rename(columns={"refdes": "refDes"})
    return table(frame, "No such loss was found.")


def figure(drawn: "Figure", synthetic: bool = False) -> Image:
    from kpibook.views.png import encode_png, mark_synthetic  # matplotlib is slow to import.

    return Image(encode_png(mark_synthetic(drawn, synthetic)), alt=drawn.get_suptitle())


def _format(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return str(round(value, 3) + 0.0)
    if isinstance(value, PurePath):
        return Markup(render("file.html", path=value, text=value, saved=None).text)
    if isinstance(value, list):
        return Markup(", ").join(map(_format, value))
    return "" if value is None else str(value)
