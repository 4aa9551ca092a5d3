"""`results/instruments/<refDes>.html`: an instrument's whole record on one time axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from kpibook.model.instruments import name_node, name_plainly, node_of, short_code
from kpibook.model.metrics import C1, C2, METRICS, REASONS
from kpibook.model.tables import human_size
from kpibook.record.document import Mark
from kpibook.scoring.science import count_present
from kpibook.views.palette import choose_style
from kpibook.views.site.axis import Axis, trace_bars, trace_levels, trace_scores
from kpibook.views.site.events import Events
from kpibook.views.site.frame import Frame
from kpibook.views.site.lens import Lens
from kpibook.weeks import weeks_between

_HEADROOM = 1.25
"""The days' scale goes this far above what is expected. A larger day is cut off there."""


@dataclass
class Biography:
    """All that the whole record holds of one instrument."""

    refdes: str
    cells: list[Any]
    """Rows of `cells.csv`, in the order of weeks, with the `report` that gave each."""
    days: "pd.Series[float]"
    flags: pd.DataFrame
    """Gross-range counts, by week and parameter."""
    receipts: Mapping[str, str]
    """By date, the folder of each report's pages of receipts, if it has any."""


class Nodes:
    """Each node's strips of C3. Every page of a node shows them, so they are traced once."""

    def __init__(self, retention: pd.DataFrame) -> None:
        """`retention` is every instrument's C3, by weeks."""
        self._scores = {str(node): it for node, it in retention.groupby(node_of)}
        self._trace = lru_cache(maxsize=8)(self._trace_node)

    def trace_neighbours(self, refdes: str, axis: Axis) -> dict[str, dict[str, str]]:
        strips = self._trace(node_of(refdes), tuple(axis.weeks))
        return {name: it for name, it in strips.items() if name != refdes}

    def _trace_node(self, node: str, weeks: tuple[str, ...]) -> dict[str, dict[str, str]]:
        scores = self._scores[node].reindex(columns=list(weeks))
        return dict(zip(scores.index, map(trace_scores, scores.to_numpy(float)), strict=True))


def draw_instrument(
    own: Biography,
    events: Events,
    lenses: Sequence[Lens],
    nodes: Nodes,
    marks: Sequence[Mark],
) -> bytes:
    """It names no revision and no week but its own, so only news of it or its node changes it."""
    refdes, axis = own.refdes, Axis(weeks_between(own.cells[0].week, own.cells[-1].week))
    found = {(it.week, it.metric): it for it in own.cells}
    cells = {metric: [found.get((week, metric)) for week in axis.weeks] for metric in METRICS}
    return Frame(own.cells[-1].report, marks).draw(
        "instrument",
        f"{name_plainly(refdes)} ({short_code(refdes)})",
        1,
        refdes=refdes,
        axis=axis,
        node=node_of(refdes),
        node_name=name_node(refdes),
        lenses=lenses,
        scores={metric: _describe_scores(it) for metric, it in cells.items()},
        days=_describe_days(own, cells[C1], axis),
        parameters=_describe_flags(own.flags, axis),
        events=events.list_for(refdes, own.cells, axis),
        neighbours=nodes.trace_neighbours(refdes, axis),
        weeks=[_draw_week(own, *it) for it in zip(axis.weeks, *cells.values(), strict=True)][::-1],
        link_receipts=lambda week: _link_receipts(own, found.get((week, C2))),
    )


def _list_numbers(cells: Sequence[Any], column: str) -> np.ndarray:
    return np.array([it and getattr(it, column) for it in cells], float)


def _describe_scores(cells: Sequence[Any]) -> dict[str, Any]:
    values, known = _list_numbers(cells, "value"), [it for it in cells if it]
    scored = values[~np.isnan(values)].clip(max=100)
    return {
        "strip": trace_scores(values, np.array([it.reason if it else "" for it in cells])),
        "last": known[-1] if known else None,
        "why": REASONS[known[-1].reason] if known else "no report has scored it",
        "mean": scored.mean() if len(scored) else None,
        "weeks": len(scored),
        "fixed": sum(it.reason == "fixed" for it in known),
    }


def _describe_days(own: Biography, cells: Sequence[Any], axis: Axis) -> dict[str, Any] | None:
    """A week without receipts is drawn paler, at its mean. None if no byte is known of."""
    daily = own.days[str(axis.window.first_day) : str(axis.window.end)].to_numpy()
    weekly, expected = (
        np.repeat(_list_numbers(cells, it), 7) / 7 for it in ("delivered_bytes", "expected_bytes")
    )
    weekly[~np.isnan(daily)] = np.nan
    top = _HEADROOM * np.nan_to_num(expected).max() or np.nan_to_num([daily, weekly]).max()
    if not top:
        return None
    # Any day with data shows, however little it had.
    bars = {
        style: trace_bars(np.where(it > 0, np.maximum(100 * it / top, 2), 0))
        for style, it in (("daily", daily), ("weekly", weekly))
    }
    is_empty = np.fmax(daily, weekly) == 0
    return {
        "top": human_size(round(top)),
        "strip": {
            "empty": trace_bars(100 * is_empty),
            **bars,
            "expected": trace_levels(100 * expected / top),
        },
        "has_weekly": not np.isnan(weekly).all(),
    }


def _describe_flags(flags: pd.DataFrame, axis: Axis) -> list[dict[str, Any]]:
    """By parameter, the worst first."""
    rows, weeks = [], axis.weeks
    present, failed = (it.to_numpy(float) for it in (count_present(flags), flags.flag_4))
    places = np.searchsorted(weeks, flags.week.to_numpy(str))
    for name, own in flags.groupby("parameter").indices.items():
        seen, bad = (np.bincount(places[own], it[own], len(weeks)) for it in (present, failed))
        if seen.any():
            rows.append(
                {
                    "name": name,
                    "strip": trace_scores(100 - 100 * bad / np.where(seen > 0, seen, np.nan)),
                    "present": int(seen.sum()),
                    "failed": int(bad.sum()),
                    "first": weeks[bad.nonzero()[0][0]] if bad.any() else None,
                    "worst": weeks[int(np.argmax(bad / np.maximum(seen, 1)))]
                    if bad.any()
                    else None,
                }
            )
    return sorted(rows, key=lambda it: -it["failed"] / it["present"])


def _link_receipts(own: Biography, cell: Any) -> str | None:
    folder = cell and own.receipts.get(cell.report)
    return f"../{folder}/{own.refdes}.html#{cell.week}" if folder else None


def _draw_week(own: Biography, week: str, *cells: Any) -> Markup:
    """A row of the table. Built here, not in Jinja, for speed: it holds only our own words."""
    parts = [f'<tr id="{week}"><th>{week}']
    for cell in cells:
        style, mark = choose_style(cell and cell.value, cell.reason if cell else "")
        if cell:
            text = mark if cell.value is None else f"{cell.value:.1f}"
            link = f"../current/{cell.report}.html#{own.refdes}/{week}/{cell.metric}"
            mark = f'<a href="{link}">{text}</a>'
        parts.append(f'<td class="score {style}">{mark}')
    first, science = (dict(zip(METRICS, cells, strict=True))[name] for name in (C1, C2))
    size = first and first.delivered_bytes
    parts.append(f'<td class="number">{"unknown" if size is None else human_size(size)}<td>')
    links = {_link_receipts(own, science): "flags", _link_receipts(own, first): "days and files"}
    words = {link: "days, files and flags" if len(links) == 1 else it for link, it in links.items()}
    parts.append(", ".join(f'<a href="{link}">{it}</a>' for link, it in words.items() if link))
    return Markup("".join(parts))
