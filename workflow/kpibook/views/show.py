"""Tables, facts and figures as a notebook shows them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd
from IPython.display import Image

from kpibook.model.tables import records
from kpibook.sources.capture import Capture
from kpibook.views.html import Html, render

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def table(frame: pd.DataFrame, empty: str = "None.", most: int = 120) -> Html:
    """At most `most` rows. `empty` is said in place of a table that has none."""
    numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]
    rows = [[_spell(value) for value in row] for row in records(frame.head(most))]
    hidden = len(frame) - len(rows)
    return render(
        "table.html", columns=frame.columns, numeric=numeric, rows=rows, hidden=hidden, empty=empty
    )


def facts(values: Mapping[str, object]) -> Html:
    return render("facts.html", facts={name: _spell(value) for name, value in values.items()})


def capture(kept: Capture) -> Html:
    return facts(
        {
            "captured at": kept.captured_at,
            "catalog captured at": kept.catalog_captured_at,
            "attempts": kept.attempts,
            "weeks": f"{len(kept.weeks)}, labelled {kept.weeks[0]} to {kept.weeks[-1]}",
            "instruments": len(kept.instruments),
            "with gaps": sorted({*kept.gaps, *kept.withheld()}) or "none",
            "removals accepted": kept.accepted or "none",
        }
    )


def removals(kept: Capture) -> Html:
    rows = [it.model_dump() for it in kept.removals]
    frame = pd.DataFrame(rows).rename(columns={"refdes": "refDes"})
    return table(frame, "No week has lost over half of what an earlier capture held.")


def figure(drawn: "Figure", synthetic: bool = False) -> Image:
    from kpibook.views.png import encode_png, mark_synthetic  # matplotlib is slow to import.

    return Image(encode_png(mark_synthetic(drawn, synthetic)), alt=drawn.get_suptitle())


def _spell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return str(round(value, 3) + 0.0)
    return "" if value is None else ", ".join(value) if isinstance(value, list) else str(value)
