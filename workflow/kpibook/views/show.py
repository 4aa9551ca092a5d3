"""Tables, facts and figures as a notebook shows them."""

from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import pandas as pd
from IPython.display import Image
from markupsafe import Markup

from kpibook.config.settings import NOT_RECORDED
from kpibook.model.tables import records
from kpibook.sources.capture import Capture
from kpibook.views.html import Html, render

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


def capture(kept: Capture, scratch: Path | None = None) -> Html:
    """`scratch` is where this run of the notebook writes, and so where a new capture would be."""
    folder, is_new = f"capture/{kept.source}", scratch and kept.folder.is_relative_to(scratch)
    receipts = kept.source.answers, *kept.source.receipts
    return facts(
        {
            "source": kept.source.title,
            "read from": describe_location(kept.read_with, kept.synthetic),
            "read by": "this run" if is_new else "an earlier run, whose receipts this one uses",
            "receipts": [PurePath(folder, receipt.file) for receipt in receipts],
            "read in": [PurePath(folder, name) for name in kept.notebooks] or "this notebook",
            "captured at": kept.captured_at,
            "catalog captured at": kept.catalog_captured_at,
            "attempts": kept.attempts,
            "weeks": f"{len(kept.weeks)}, labelled {kept.weeks[0]} to {kept.weeks[-1]}",
            "instruments": len(kept.instruments),
            "with gaps": sorted({*kept.gaps, *kept.withheld()}) or "none",
            "removals accepted": kept.accepted or "none",
        }
    )


def describe_kept(kept: Capture) -> str:
    """A capture in one line, for a stage that reads no source itself."""
    place = f"capture/{kept.source}"
    if not kept.has_receipts:
        return f"{place}/{kept.source.weekly_file}, which was {kept.kind} and has no receipts"
    where = describe_location(kept.read_with, kept.synthetic)
    return f"{place}/{kept.source.receipts[-1].file}, read at {kept.captured_at} from {where}"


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
    return table(frame, "No week has lost over half of what an earlier capture held.")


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
