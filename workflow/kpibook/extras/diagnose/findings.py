"""What `kpibook diagnose` prints and draws."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kpibook.errors import count, name_some
from kpibook.extras.diagnose.examination import Examination, merge_failures
from kpibook.model.tables import records
from kpibook.record.document import SYNTHETIC
from kpibook.views.palette import INK
from kpibook.weeks import Window, name_weeks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_WEEKS = 27
_MOST_PANELS = 8
_COLUMNS = {
    "report": ("Report", "as the report computed it"),
    "store": ("Store now", "from the store's flags now"),
    "published": ("Published", "if the store were tested again by the published limits"),
    "tried": ("Tried", "by the limits that you tried"),
}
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


@dataclass(repr=False)
class Diagnosis:
    """All that a diagnosis found."""

    refdes: str
    window: Window
    examined: list[Examination]
    weeks: pd.DataFrame
    """C2 by week: as the `report` computed it, from the `store` now, and by other limits."""
    failures: pd.DataFrame
    sound: list[str]
    """The parameters with no failure."""
    remarks: list[str]
    """What could not be had, and what the report adds."""
    synthetic: bool

    def __repr__(self) -> str:
        lines = [f"{self.refdes}, {name_weeks(self.window.weeks)}, from its store as it is now"]
        if self.synthetic:
            lines.append(f"{SYNTHETIC}.")
        lines += self.remarks
        for exam in self.examined:
            failures = self.failures[self.failures.parameter == exam.name]
            lines += ["", *_describe_parameter(exam, failures)]
        if self.sound:
            lines.append(f"\nNo flag fails in {name_some(self.sound, 12)}.")
        if self.weeks.store.isna().all():
            lines.append("\nThe store has no flagged record in these weeks.")
        else:
            lines += _tabulate_weeks(self.weeks.dropna(axis=1, how="all").set_index("week"))
        return "\n".join(lines)

    def plot(self) -> "Figure":
        """A panel for each parameter that was examined, those with the most failures first."""
        from kpibook.views.plots import add_legend, new_axes, say_why_empty  # Slow to import.

        shown = sorted(self.examined, key=lambda exam: -exam.by_bin[1].sum())[:_MOST_PANELS]
        title = f"{self.refdes}, {self.window.first_day} to {self.window.days[-1]}"
        if not shown:
            why = "No value of these days fails, and no other limit was tried."
            return say_why_empty(title, why)
        figure, panels = new_axes(title, 1.2 + 2.2 * len(shown), len(shown))
        for axes, exam in zip(panels, shown, strict=False):
            _draw_parameter(axes, exam)
        add_legend(figure)
        return figure


def _format_range(low: float, high: float) -> str:
    first, last = (f"{end:.0f}" if 1000 <= abs(end) < 1e9 else f"{end:.4g}" for end in (low, high))
    return first if first == last else f"{first} to {last}"


def _describe_parameter(exam: Examination, failures: pd.DataFrame) -> Iterator[str]:
    present, fails = exam.by_bin.sum(axis=1).tolist()
    limits = f"published limits {exam.published}" if exam.published else "no published limits found"
    if exam.published and exam.published.name != exam.name:
        limits += f", under the name {exam.published.name}"
    yield f"{_name(exam)}: {limits}" + (f"; trying {exam.tried}" if exam.tried else "")
    if not fails:
        yield f"  None of its {count(present, 'flag')} fails."
        return
    first, last = failures.first_day.min(), failures.last_day.max()
    is_from_start = first == str(exam.window.days[exam.first_day])
    remark = " (the first day with data here)" if is_from_start else ""
    when = f"on {first}" if first == last else f"from {first}{remark} to {last}"
    yield f"  {fails:,} of {count(present, 'flag')} fail ({100 * fails / present:.3g}%), {when}."
    if exam.bins > 1:
        yield f"  {_describe_bins(exam)}"
    kinds = records(merge_failures(failures, ["kind"]).sort_values("count", ascending=False))
    for row in kinds:
        has_values = row.lowest is not None and np.isfinite([row.lowest, row.highest]).all()
        values = f": {_format_range(row.lowest, row.highest)}" if has_values else ""
        by = f", past it by {_format_range(row.least_by, row.most_by)}" if row.most_by else ""
        yield f"  {row[1]:>9,} {_WORDS[row.kind]}{values}{by}"
    if np.isfinite(exam.passing).all():
        yield f"  Values that pass: {_format_range(*exam.passing)}."
    shares = failures.groupby(failures.kind.str.partition("_")[0])["count"].sum() / fails
    if shares.max() > 0.5 and shares.idxmax() in _READINGS:
        yield f"  {_READINGS[str(shares.idxmax())]}"
    if 0 < shares.get("inside", 0) <= 0.5:
        yield "  Today's limits would no longer fail some of them: the store awaits reprocessing."


def _name(exam: Examination) -> str:
    return f"{exam.name} ({exam.units})" if exam.units else exam.name


def _describe_bins(exam: Examination) -> str:
    """Neighbours that fail alike are named together."""
    present, fails = exam.by_bin
    shares = 100 * fails / np.maximum(present, 1)
    parts = []
    for level, run in groupby(range(exam.bins), lambda n: np.ceil(shares[n] / 20)):
        if level and (bins := list(run)):
            span = _format_range(*(float(f"{pick(shares[bins]):.2g}") for pick in (min, max)))
            parts.append((-fails[bins].sum(), f"{_format_range(bins[0], bins[-1])} ({span}%)"))
    named = name_some([text for _, text in sorted(parts)], 8)
    return f"Of its {exam.bins} bins, counted from 0, these fail: {named}."


def _tabulate_weeks(weeks: pd.DataFrame) -> Iterator[str]:
    titles, legends = zip(*(_COLUMNS[name] for name in weeks.columns), strict=True)
    yield f"\nC2 of each week: {'; '.join(legends)}."
    yield f"  {'Week':<10}" + "".join(f"{title:>11}" for title in titles)
    scored = weeks.dropna(how="all")
    for week, scores in [*scored.tail(_MOST_WEEKS).iterrows(), ("Mean", scored.mean())]:
        cells = ("" if pd.isna(score) else f"{score:.1f}" for score in scores)
        yield f"  {week:<10}" + "".join(f"{cell:>11}" for cell in cells)
    if len(scored) > _MOST_WEEKS:
        yield f"  The mean is of all {len(scored)} weeks with a score. Only the last are listed."


def _draw_parameter(axes: "Axes", exam: Examination) -> None:
    from matplotlib.dates import date2num

    from kpibook.views.plots import FLAG_COLOURS, use_dates

    start, red = date2num(exam.window.first_day), FLAG_COLOURS["flag_4"]
    (days, passing), (failing_days, failing) = exam.list_points(False), exam.list_points(True)
    bottom, top = _choose_scale(exam, failing)
    dots: dict[str, Any] = {"linestyle": "", "marker": ".", "markersize": 2.5}
    axes.plot(start + days, passing, color=FLAG_COLOURS["flag_1"], label="passes", **dots)
    axes.plot(start + failing_days, failing, color=red, label="fails", **dots)
    for is_off, edge, marker in ((failing > top, top, "^"), (failing < bottom, bottom, "v")):
        if is_off.any():
            x = start + failing_days[is_off]
            label = "fails, off the scale"
            axes.plot(x, [edge] * len(x), marker, color=red, ms=4, clip_on=False, label=label)
    for limits, style, label in (
        (exam.published, "-", "published limit"),
        (exam.tried, "--", "tried"),
    ):
        for level in {*limits.low, *limits.high} if limits else ():
            axes.axhline(level, color=INK, linestyle=style, linewidth=0.9, label=label)
    axes.set(ylim=(bottom, top), xlim=(start, date2num(exam.window.stop_day)))
    bins = f". {_describe_bins(exam)}" if exam.bins > 1 and exam.by_bin[1].any() else ""
    limit = f", limits {exam.published}" if exam.published else ""
    axes.set_title(f"{_name(exam)}{limit}{bins}"[:140], loc="left", size=8.5, parse_math=False)
    use_dates(axes)


def _choose_scale(exam: Examination, failing: np.ndarray) -> tuple[float, float]:
    """A scale that fits the data and the limits that they reach. Wild values stay off it."""
    levels = [level for limits in exam.limits.values() for level in (*limits.low, *limits.high)]
    core = [level for level in (*exam.passing, *levels) if np.isfinite(level)]
    core = core or list(np.quantile(failing, [0.05, 0.95]) if len(failing) else [0])
    low, high = min(core), max(core)
    seen = [*failing[(failing > 2 * low - high) & (failing < 2 * high - low)], *exam.passing]
    seen = [level for level in seen if np.isfinite(level)]
    if not seen and len(failing):  # All are wild, so the limits are what lies off the scale.
        seen, levels = list(np.quantile(failing, [0.01, 0.99])), []
    low, high = min(seen or core), max(seen or core)
    nearest = sorted(levels, key=lambda level: max(low - level, level - high))[:1]
    near = [level for level in levels if 2 * low - high <= level <= 2 * high - low]
    low, high = min([low, *near, *nearest]), max([high, *near, *nearest])
    margin = (high - low) * 0.06 or 1
    return low - margin, high + margin
