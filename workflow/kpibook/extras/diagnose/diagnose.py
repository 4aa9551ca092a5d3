"""Why an instrument's C2 is low, from its store and the published limits. Nothing is kept."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from kpibook.audit.explain import format_span
from kpibook.config.settings import Settings
from kpibook.errors import UserError, name_some
from kpibook.extras.diagnose.examination import FAILURES, Examination, Findings
from kpibook.extras.diagnose.findings import describe_findings, plot_findings
from kpibook.extras.diagnose.limits import Limits, Span, fetch_limits, vary_limits
from kpibook.extras.diagnose.values import Values
from kpibook.model.metrics import C2, GROSS_RANGE, QUALITY
from kpibook.model.tables import WEEKLY_FLAGS, records
from kpibook.record.report import Report
from kpibook.scoring.science import score_weeks, sum_flag_weeks
from kpibook.sources.faults import SourceError
from kpibook.sources.zarr.objects import Objects
from kpibook.sources.zarr.origin import Origin
from kpibook.sources.zarr.scan import require_read, scan_stores
from kpibook.weeks import Window, name_weeks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_THREADS = 2


class Diagnosis(Findings):
    def __repr__(self) -> str:
        return "\n".join(describe_findings(self))

    def plot(self) -> "Figure":
        return plot_findings(self)


def diagnose(
    report: Report,
    refdes: str,
    store: str,
    window: Window,
    trials: Mapping[str, Span],
    settings: Settings,
) -> Diagnosis:
    """The scan counts the flags. Values are then read only where they fail, or limits are tried."""
    values = require_read(store, partial(Values, Objects(Origin.of(settings), store), window.days))
    if not values.parameters:
        raise UserError(f"The store of {refdes} has no gross-range flags, so it has no C2.")
    counts, remarks = _count_flags(refdes, store, window, settings), list[str]()
    failing = sorted(set(counts.parameter[counts.flag_4 > 0]))
    trials = _name_trials(trials, failing, list(values.parameters))
    wanted, published = sorted({*failing, *trials}), dict[str, Limits]()
    try:
        published = fetch_limits(settings, refdes, store) if wanted else {}
    except SourceError as error:
        remarks.append(f"The published limits are not known: {error}.")
    examined = {}
    for name in wanted:
        if (array := values.find(name)) is None:
            size = counts.flag_4[counts.parameter == name].sum()
            remarks.append(f"{name} has {size:,} failing flags, but not a value for each flag.")
            continue
        limits, bins = (
            _match_limits(name, array.attributes, values, published),
            values.parameters[name].bins,
        )
        tried = vary_limits(limits, trials[name], name) if name in trials else None
        units = str(array.attributes.get("units", ""))
        examined[name] = Examination(name, units, bins, window, limits, tried)

    def read() -> None:
        for part in values.stream(list(examined)) if examined else ():
            examined[part.parameter].add(part)

    require_read(store, read)
    failures = [it.tabulate_failures() for it in examined.values()]
    return Diagnosis(
        refdes,
        window,
        list(examined.values()),
        _score_weeks(report, refdes, window, counts, list(examined.values())),
        pd.concat(failures, ignore_index=True) if failures else pd.DataFrame(columns=FAILURES),
        sorted(set(counts.parameter) - set(failing)),
        remarks + _cite_incidents(report, refdes, window),
        report.document.synthetic or settings.synthetic,
    )


def _count_flags(refdes: str, store: str, window: Window, settings: Settings) -> pd.DataFrame:
    local = settings.model_copy(update={"dask_scheduler": None})
    found = scan_stores({refdes: store}, window, local, _THREADS)
    if cause := found.stores.cause.iloc[0]:
        raise UserError(f"The store {store} could not be read: {cause}.")
    if lost := sorted({week for weeks in found.lost.values() for week in weeks}):
        raise UserError(
            f"The store {store} has lost chunks of {name_weeks(lost)}. Ask about other weeks, "
            "with --start and --end."
        )
    return sum_flag_weeks(found.flags[found.flags.test == GROSS_RANGE])


def _name_trials(
    trials: Mapping[str, Span], failing: Sequence[str], known: Sequence[str]
) -> dict[str, Span]:
    """Limits with no name are for the one parameter that fails, or the only one there is."""
    named = {}
    for name, span in trials.items():
        fits = [it for it in known if it.lower() == name.lower()] if name else failing or known
        if len(fits) != 1:
            opening = f"The store does not flag '{name}'" if name else "Say which parameter"
            raise UserError(
                f"{opening}. Write PARAMETER=LOW:HIGH, for one of {name_some(known, 30)}."
            )
        named[fits[0]] = span
    return named


def _match_limits(
    name: str, attributes: Mapping[str, Any], values: Values, published: Mapping[str, Limits]
) -> Limits | None:
    """OOI publishes some under another name, as `par` for `par_counts_output`."""
    names = [name, str(attributes.get("alternate_parameter_name"))]
    names += published if len(published) == len(values.parameters) == 1 else []
    found = next((published[it] for it in names if it in published), None)
    return found if found and len(found.low) in (1, values.parameters[name].bins) else None


def _score_weeks(
    report: Report,
    refdes: str,
    window: Window,
    counts: pd.DataFrame,
    examined: Sequence[Examination],
) -> pd.DataFrame:
    def score(*keys: str) -> "pd.Series[float]":
        """Each parameter is counted by the first of these that it has."""
        rows = [
            (refdes, week, it.name, GROSS_RANGE, present - fails, 0, 0, fails, 0, 0)
            for it in examined
            for own in [next(it.counts[key] for key in keys if key in it.counts)]
            for week, (present, fails) in zip(window.weeks, own.tolist(), strict=True)
        ]
        others = counts[~counts.parameter.isin([it.name for it in examined])]
        weekly = pd.concat([others, WEEKLY_FLAGS.frame(rows)])
        return score_weeks(weekly).set_index("week").pct_science

    cells = report.cells[(report.cells.refDes == refdes) & (report.cells.metric == C2)]
    columns = {"report": cells.set_index("week").computed, "store": score("store")}
    for key in ("published", "tried"):
        if any(key in it.counts for it in examined):
            columns[key] = score(key, "store")
    return pd.DataFrame(columns).reindex(pd.Index(window.weeks, name="week")).reset_index()


def _cite_incidents(report: Report, refdes: str, window: Window) -> list[str]:
    """The sealed record may know of an earlier start than these weeks show."""
    return [
        f"The sealed record has its C2 low {format_span(it)} ({it.id})."
        + f" Cause: {it.cause}" * bool(it.cause)
        for it in records(report.incidents)
        if (it.kind, it.subject) == (QUALITY, refdes)
        and it.first_week <= window.weeks[-1]
        and window.weeks[0] <= it.last_week
    ]
