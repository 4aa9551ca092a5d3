"""`results/instruments/<refDes>.html`: an instrument's whole record on one time axis."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from kpibook.errors import UserError
from kpibook.model.instruments import node_of
from kpibook.model.metrics import C1, C2, C3, GROSS_RANGE, METRICS
from kpibook.model.tables import WEEKLY_DELIVERY, WEEKLY_FLAGS, records
from kpibook.model.workspace import INSTRUMENTS
from kpibook.scoring.science import count_present
from kpibook.scoring.series import WHOLE_ARRAY
from kpibook.views.charts import Axis, trace_bars, trace_scores
from kpibook.views.site.events import Events, tell_override, tell_status
from kpibook.views.site.pages import Pages, Website
from kpibook.views.site.receipts import name_receipts
from kpibook.weeks import weeks_between

_HEADROOM = 1.25
"""The days' scale goes this far above what is expected. A larger day is cut off there."""


def draw_instruments(site: Website) -> Pages:
    """A page names no revision and no week but its own, so only news of its node changes it."""
    history, retention = site.history, site.lenses[WHOLE_ARRAY].trends[C3]
    events, days = Events(history, site.causes), history.tabulate_days(history, history.cells).T
    receipts = {report.name: name_receipts(report) for report in history.list_reports()}
    flags = history.gather(history, history.cells, C2, WEEKLY_FLAGS)
    flags = flags[flags.test == GROSS_RANGE]
    flag_rows = flags.groupby("refDes").indices
    doubted = history.review.refDes[history.review.annotations != ""].value_counts()
    origins = [history.locate(history, history.cells, name).assign(metric=name) for name in METRICS]

    @lru_cache(maxsize=8)  # Every page of a node shows the same strips of C3.
    def trace_node(node: str, *weeks: str) -> dict[str, dict[str, Any]]:
        names = [name for name in history.instruments if node_of(name) == node]
        values = retention.tenths.loc[names, list(weeks)].to_numpy(float) / 10
        reasons = retention.reasons.loc[names, list(weeks)].to_numpy(str).tolist()
        return dict(zip(names, map(_trace_neighbour, values, reasons), strict=True))

    for name, group in history.cells.merge(pd.concat(origins)).groupby("refDes"):
        refdes, rows = str(name), records(group)
        axis = Axis(weeks_between(rows[0].week, rows[-1].week))
        by_key = {(cell.week, cell.metric): cell for cell in rows}
        cells = {metric: [by_key.get((week, metric)) for week in axis.weeks] for metric in METRICS}
        node = trace_node(node_of(refdes), *axis.weeks)
        yield site.draw(
            "instrument.html",
            f"{INSTRUMENTS}/{refdes}.html",
            marks=site.list_marks([refdes]),
            date=rows[-1].report,
            refdes=refdes,
            axis=axis,
            cells=cells,
            receipts=receipts,
            scores={metric: _summarise_scores(weekly) for metric, weekly in cells.items()},
            doubted=doubted.get(refdes),
            days=_trace_days(days[refdes], cells[C1], axis),
            parameters=_summarise_flags(flags.iloc[flag_rows.get(refdes, [])], axis.weeks),
            events=events.list_for(refdes, rows, axis),
            neighbours={other: node[other] for other in sorted(node) if other != refdes},
            tell_override=tell_override,
            tell_status=tell_status,
        )
    places = _find_superseded_places(site) | site.places
    for refdes in places.keys() - set(history.instruments):  # Some revision still links to these.
        path = f"{INSTRUMENTS}/{refdes}.html"
        yield site.draw("departed.html", path, refdes=refdes, place=places[refdes])


def _find_superseded_places(site: Website) -> dict[str, str]:
    """The latest superseded revision that holds each instrument."""
    places: dict[str, str] = {}
    seen = set[str | None]()  # An edit leaves the delivery table, and so the instruments.
    for report in reversed(site.superseded):
        with suppress(UserError):
            if (checksum := report.packet.find_checksum(WEEKLY_DELIVERY.file)) not in seen:
                places = dict.fromkeys(report.read_cells(["refDes"]).refDes, str(report)) | places
                seen.add(checksum)
    return places


def _list_numbers(cells: Sequence[Any], column: str) -> np.ndarray:
    return np.array([cell and getattr(cell, column) for cell in cells], float)


def _summarise_scores(cells: Sequence[Any]) -> dict[str, Any]:
    values, reasons = _list_numbers(cells, "value"), [cell.reason if cell else "" for cell in cells]
    scored = values[~np.isnan(values)].clip(max=100)
    return {
        "strip": trace_scores(values, reasons),
        "mean": scored.mean() if len(scored) else None,
        "weeks": len(scored),
        "fixed": reasons.count("fixed"),
    }


def _trace_neighbour(values: np.ndarray, reasons: Sequence[str]) -> dict[str, Any]:
    """A neighbour's strip, and its scores as `timeline.js` reads them."""
    scores = (
        "" if np.isnan(value) else f"{value:g}{'t' if reason == 'fixed' else ''}"
        for value, reason in zip(values, reasons, strict=True)
    )
    return {"strip": trace_scores(values, reasons), "scores": ",".join(scores)}


def _trace_days(days: "pd.Series[float]", cells: Sequence[Any], axis: Axis) -> dict[str, Any]:
    """Bytes by day, or nothing if none is known of. A week without receipts shows its mean."""
    daily = days[str(axis.window.first_day) : str(axis.window.end)].to_numpy()
    weekly = np.repeat(_list_numbers(cells, "delivered_bytes"), 7) / 7
    expected = np.repeat(_list_numbers(cells, "expected_bytes"), 7) / 7
    weekly[~np.isnan(daily)] = np.nan
    top = _HEADROOM * np.nan_to_num(expected).max() or np.nan_to_num([daily, weekly]).max()
    if not top:
        return {}
    strip = {"empty": trace_bars(np.where(np.fmax(daily, weekly) == 0, 100, 0))}
    for style, sizes in (("daily", daily), ("weekly", weekly)):
        # Any day with data shows, however little it had.
        strip[style] = trace_bars(np.where(sizes > 0, np.maximum(100 * sizes / top, 2), 0))
    strip["expected"] = trace_bars(100 * expected / top, only_ends=True)
    return {"top": round(top), "strip": strip}


def _summarise_flags(flags: pd.DataFrame, weeks: Sequence[str]) -> list[dict[str, Any]]:
    """Each parameter's flags, the worst first. `first` and `worst` are places in `weeks`."""
    all_present, all_failed = count_present(flags).to_numpy(float), flags.flag_4.to_numpy(float)
    places, parameters = np.searchsorted(weeks, flags.week.to_numpy(str)), []
    for name, rows in flags.groupby("parameter").indices.items():
        present = np.bincount(places[rows], all_present[rows], len(weeks))
        failed = np.bincount(places[rows], all_failed[rows], len(weeks))
        parameter = {
            "name": name,
            "strip": trace_scores(100 - 100 * failed / np.where(present > 0, present, np.nan)),
            "present": int(present.sum()),
            "failed": int(failed.sum()),
            "first": np.argmax(failed > 0),
            "worst": np.argmax(failed / np.maximum(present, 1)),
        }
        if present.any():
            parameters.append((-failed.sum() / present.sum(), name, parameter))
    return [parameter for *_, parameter in sorted(parameters)]
