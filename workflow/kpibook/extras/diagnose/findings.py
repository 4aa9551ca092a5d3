"""What `kpibook diagnose` prints and draws."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kpibook.errors import count, name_some
from kpibook.extras.diagnose.examination import Examination, Findings, merge_failures
from kpibook.model.tables import records
from kpibook.record.document import SYNTHETIC
from kpibook.views.palette import INK
from kpibook.weeks import name_weeks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_WEEKS = 27
_MOST_PANELS = 8
_TITLES = {"report": "Report", "store": "Store now", "published": "Published", "tried": "Tried"}
_WORDS = {
    "just_above": "just above the upper limit",
    "just_below": "just below the lower limit",
    "wild_above": "wild, far above the upper limit",
    "wild_below": "wild, far below the lower limit",
    "fill": "fill, or not a number",
    "inside": "inside today's limits",
    "unjudged": "with no limit to compare",
}
_READINGS = {
    "just": "Most lie just past a limit. The limit may be too tight, or the sensor drifting.",
    "wild": "Most lie far outside the limits. Look first at the sensor and its calibration.",
    "fill": "Most are fill values and no measurements, so they should be flagged as missing.",
    "inside": "Today's limits would no longer fail most of them: the store awaits reprocessing.",
}


def describe_findings(found: Findings) -> Iterator[str]:
    yield f"{found.refdes}, {name_weeks(found.window.weeks)}, from its store as it is now"
    yield from [f"{SYNTHETIC}."] * found.synthetic
    yield from found.remarks
    for it in found.examined:
        yield ""
        yield from _describe_parameter(it, found.failures[found.failures.parameter == it.name])
    if found.sound:
        yield f"\nNo flag fails in {name_some(found.sound, 12)}."
    if found.weeks.store.isna().all():
        yield "\nThe store has no flagged record in these weeks."
    else:
        yield from _tabulate_weeks(found.weeks.dropna(axis=1, how="all").set_index("week"))


def _format_range(low: float, high: float) -> str:
    first, last = (f"{it:.0f}" if 1000 <= abs(it) < 1e9 else f"{it:.4g}" for it in (low, high))
    return first if first == last else f"{first} to {last}"


def _describe_parameter(it: Examination, failures: pd.DataFrame) -> Iterator[str]:
    present, fails = it.by_bin.sum(axis=1).tolist()
    limits = f"published limits {it.published}" if it.published else "no published limits found"
    if it.published and it.published.name != it.name:
        limits += f", under the name {it.published.name}"
    yield f"{_name(it)}: {limits}" + f"; trying {it.tried}" * bool(it.tried)
    if not fails:
        yield f"  None of its {count(present, 'flag')} fails."
        return
    first, last = failures.first_day.min(), failures.last_day.max()
    is_from_start = first == str(it.window.days[it.first_day or 0])
    since = f"from {first}{' (the first day with data here)' * is_from_start} to {last}"
    when = f"on {first}" if first == last else since
    yield f"  {fails:,} of {count(present, 'flag')} fail ({100 * fails / present:.3g}%), {when}."
    if it.bins > 1:
        yield f"  {_describe_bins(it)}"
    kinds = records(merge_failures(failures, ["kind"]).sort_values("count", ascending=False))
    for row in kinds:
        has_values = row.lowest is not None and np.isfinite([row.lowest, row.highest]).all()
        values = f": {_format_range(row.lowest, row.highest)}" if has_values else ""
        by = f", past it by {_format_range(row.least_by, row.most_by)}" if row.most_by else ""
        yield f"  {row[1]:>9,} {_WORDS[row.kind]}{values}{by}"
    if np.isfinite(it.passing).all():
        yield f"  Values that pass: {_format_range(*it.passing)}."
    shares = failures.groupby(failures.kind.str.partition("_")[0])["count"].sum() / fails
    if shares.max() > 0.5 and shares.idxmax() in _READINGS:
        yield f"  {_READINGS[str(shares.idxmax())]}"
    if 0 < shares.get("inside", 0) <= 0.5:
        yield "  Today's limits would no longer fail some of them: the store awaits reprocessing."


def _name(it: Examination) -> str:
    return it.name + f" ({it.units})" * bool(it.units)


def _describe_bins(it: Examination) -> str:
    """Neighbours that fail alike are named together."""
    present, fails = it.by_bin
    shares = 100 * fails / np.maximum(present, 1)
    parts = []
    for level, run in groupby(range(it.bins), lambda n: np.ceil(shares[n] / 20)):
        if level and (bins := list(run)):
            span = _format_range(*(float(f"{pick(shares[bins]):.2g}") for pick in (min, max)))
            parts.append((-fails[bins].sum(), f"{_format_range(bins[0], bins[-1])} ({span}%)"))
    named = name_some([text for _, text in sorted(parts)], 8)
    return f"Of its {it.bins} bins, counted from 0, these fail: {named}."


def _tabulate_weeks(weeks: pd.DataFrame) -> Iterator[str]:
    legend = {
        "report": "as the report computed it",
        "store": "from the store's flags now",
        "published": "if the store were tested again by the published limits",
        "tried": "by the limits that you tried",
    }
    yield "\nC2 of each week: " + "; ".join(legend[it] for it in weeks.columns) + "."
    yield f"  {'Week':<10}" + "".join(f"{_TITLES[it]:>11}" for it in weeks.columns)
    scored = weeks.dropna(how="all")
    for week, *scores in records(
        pd.concat([scored.tail(_MOST_WEEKS), scored.mean().to_frame("Mean").T]).reset_index()
    ):
        yield f"  {week:<10}" + "".join(" " * 11 if it is None else f"{it:>11.1f}" for it in scores)
    if len(scored) > _MOST_WEEKS:
        yield f"  The mean is of all {len(scored)} weeks with a score. Only the last are listed."


def plot_findings(found: Findings) -> "Figure":
    """A panel for each parameter that was examined, those with the most failures first."""
    from kpibook.views.plots import new_axes, say_why_empty  # matplotlib is slow to import.

    shown = sorted(found.examined, key=lambda it: -it.by_bin[1].sum())[:_MOST_PANELS]
    title = f"{found.refdes}, {found.window.first_day} to {found.window.days[-1]}"
    if not shown:
        return say_why_empty(title, "No value of these days fails, and no other limit was tried.")
    figure, panels = new_axes(title, 1.2 + 2.2 * len(shown), len(shown))
    for axes, it in zip(panels, shown, strict=False):
        _draw_parameter(axes, it)
    entries = {it.get_label(): it for axes in panels for it in axes.get_legend_handles_labels()[0]}
    figure.legend(
        handles=entries.values(), loc="outside lower left", ncols=5, frameon=False, fontsize=8
    )
    return figure


def _draw_parameter(axes: "Axes", it: Examination) -> None:
    from matplotlib.dates import date2num

    from kpibook.views.plots import FLAG_COLOURS, use_dates

    start, red = date2num(it.window.first_day), FLAG_COLOURS["flag_4"]
    (days, passing), (failing_days, failing) = it.list_points(False), it.list_points(True)
    bottom, top = _choose_scale(it, failing)
    dots: dict[str, Any] = {"linestyle": "", "marker": ".", "markersize": 2.5}
    axes.plot(start + days, passing, color=FLAG_COLOURS["flag_1"], label="passes", **dots)
    axes.plot(start + failing_days, failing, color=red, label="fails", **dots)
    for is_off, edge, marker in ((failing > top, top, "^"), (failing < bottom, bottom, "v")):
        if is_off.any():
            x = start + failing_days[is_off]
            label = "fails, off the scale"
            axes.plot(x, [edge] * len(x), marker, color=red, ms=4, clip_on=False, label=label)
    for limits, style, label in ((it.published, "-", "published limit"), (it.tried, "--", "tried")):
        for level in {*limits.low, *limits.high} if limits else ():
            axes.axhline(level, color=INK, linestyle=style, linewidth=0.9, label=label)
    axes.set(ylim=(bottom, top), xlim=(start, date2num(it.window.stop_day)))
    bins = f". {_describe_bins(it)}" if it.bins > 1 and it.by_bin[1].any() else ""
    limit = f", limits {it.published}" if it.published else ""
    axes.set_title(f"{_name(it)}{limit}{bins}"[:140], loc="left", size=8.5, parse_math=False)
    use_dates(axes)


def _choose_scale(it: Examination, failing: np.ndarray) -> tuple[float, float]:
    """Round the data and the limits that they reach. A wild value must not flatten the rest."""
    limits = [own for own in (it.published, it.tried) if own]
    levels = [level for own in limits for level in (*own.low, *own.high)]
    core = [level for level in (*it.passing, *levels) if np.isfinite(level)]
    core = core or list(np.quantile(failing, [0.05, 0.95]) if len(failing) else [0])
    low, high = min(core), max(core)
    seen = [*failing[(failing > 2 * low - high) & (failing < 2 * high - low)], *it.passing]
    seen = [level for level in seen if np.isfinite(level)]
    if not seen and len(failing):  # All are wild, so the limits are what lies off the scale.
        seen, levels = list(np.quantile(failing, [0.01, 0.99])), []
    low, high = min(seen or core), max(seen or core)
    nearest = sorted(levels, key=lambda level: max(low - level, level - high))[:1]
    near = [level for level in levels if 2 * low - high <= level <= 2 * high - low]
    low, high = min([low, *near, *nearest]), max([high, *near, *nearest])
    margin = (high - low) * 0.06 or 1
    return low - margin, high + margin
