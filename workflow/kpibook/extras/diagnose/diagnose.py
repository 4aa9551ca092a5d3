"""Why an instrument's C2 is low, from its store and the published limits. Nothing is kept."""

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd

from kpibook.config.settings import Settings
from kpibook.errors import UserError, name_some
from kpibook.extras.diagnose.examination import FAILURES, Examination
from kpibook.extras.diagnose.findings import Diagnosis
from kpibook.extras.diagnose.limits import Span, vary_limits
from kpibook.incidents.wording import format_span
from kpibook.model.metrics import C2, GROSS_RANGE, QUALITY
from kpibook.model.tables import FLAGS, WEEKLY_FLAGS, records
from kpibook.record.report import Report
from kpibook.scoring.science import score_weeks, sum_flag_weeks
from kpibook.sources.faults import SourceError
from kpibook.sources.limits import Limits, fetch_limits
from kpibook.sources.zarr.columns import Column
from kpibook.sources.zarr.metadata import Array
from kpibook.sources.zarr.objects import Objects
from kpibook.sources.zarr.origin import Origin
from kpibook.sources.zarr.scan import require_read, scan_survey
from kpibook.sources.zarr.store import Survey, read_layout
from kpibook.weeks import Window, name_weeks


def diagnose(
    report: Report,
    refdes: str,
    store: str,
    window: Window,
    trials: Mapping[str, Span],
    settings: Settings,
) -> Diagnosis:
    """The scan counts the flags. Values are then read only where they fail, or limits are tried."""
    objects = Objects(Origin.of(settings), store)
    survey = require_read(store, partial(read_layout, objects, window.days))
    parameters = {parameter.name: parameter for parameter in survey.parameters}
    if not parameters:
        raise UserError(f"The store of {refdes} has no gross-range flags, so it has no C2.")
    scan = require_read(store, partial(scan_survey, refdes, survey, window))
    if lost := sorted({week for weeks in scan.lost.values() for week in weeks}):
        raise UserError(
            f"The store {store} has lost chunks of {name_weeks(lost)}. Ask about other weeks, "
            "with --start and --end."
        )
    flags = FLAGS.frame(scan.flags)
    counts = sum_flag_weeks(flags[flags.test == GROSS_RANGE])
    failing = sorted(set(counts.parameter[counts.flag_4 > 0]))
    trials = _name_trials(trials, failing, list(parameters))
    wanted, remarks, examined = sorted({*failing, *trials}), [], []
    try:
        published = fetch_limits(settings, refdes, store) if wanted else {}
    except SourceError as error:
        published = {}
        remarks.append(f"The published limits are not known: {error}.")
    for name in wanted:
        array = survey.arrays.get(name)
        if array is None or array.shape != parameters[name].main.shape:
            size = counts.flag_4[counts.parameter == name].sum()
            remarks.append(f"{name} has {size:,} failing flags, but not a value for each flag.")
            continue
        match = _match_limits(array, published, len(parameters))
        limits = {"published": match} if match else {}
        if name in trials:
            limits["tried"] = vary_limits(match, trials[name], name)
        units = str(array.attributes.get("units", ""))
        examined.append(Examination(parameters[name], units, window, limits))
    if examined:
        require_read(store, partial(_read_values, survey, examined))
    failures = [exam.tabulate_failures() for exam in examined]
    return Diagnosis(
        refdes,
        window,
        examined,
        _score_weeks(report, refdes, window, counts, examined),
        pd.concat(failures, ignore_index=True) if failures else pd.DataFrame(columns=FAILURES),
        sorted(set(counts.parameter) - set(failing)),
        remarks + _cite_incidents(report, refdes, window),
        report.document.synthetic or settings.synthetic,
    )


def _read_values(survey: Survey, examined: Sequence[Examination]) -> None:
    """The survey has been scanned, so it knows which chunks hold the window and which overlap."""
    for number in sorted(survey.spans):
        rows = survey.select_rows(number, time := Column(survey.objects, survey.time))
        for exam in examined:
            exam.read(survey, rows, time)
    survey.confirm()


def _name_trials(
    trials: Mapping[str, Span], failing: Sequence[str], known: Sequence[str]
) -> dict[str, Span]:
    """Limits with no name are for the one parameter that fails, or the only one there is."""
    named = {}
    for name, span in trials.items():
        fits = (
            [other for other in known if other.lower() == name.lower()]
            if name
            else failing or known
        )
        if len(fits) != 1:
            opening = f"The store does not flag '{name}'" if name else "Say which parameter"
            raise UserError(
                f"{opening}. Write PARAMETER=LOW:HIGH, for one of {name_some(known, 30)}."
            )
        named[fits[0]] = span
    return named


def _match_limits(array: Array, published: Mapping[str, Limits], flagged: int) -> Limits | None:
    """OOI publishes some limits under another name, as `par` for `par_counts_output`."""
    names = [array.name, str(array.attributes.get("alternate_parameter_name"))]
    names += published if len(published) == flagged == 1 else []
    limits = next((published[name] for name in names if name in published), None)
    return limits if limits and len(limits.low) in (1, array.bins) else None


def _score_weeks(
    report: Report,
    refdes: str,
    window: Window,
    counts: pd.DataFrame,
    examined: Sequence[Examination],
) -> pd.DataFrame:
    def score(key: str) -> "pd.Series[float]":
        """A parameter that lacks these limits is counted by the store's flags."""
        rows = [
            (refdes, week, exam.name, GROSS_RANGE, present - fails, 0, 0, fails, 0, 0)
            for exam in examined
            for by_week in [exam.counts.get(key, exam.counts["store"]).tolist()]
            for week, (present, fails) in zip(window.weeks, by_week, strict=True)
        ]
        others = counts[~counts.parameter.isin([exam.name for exam in examined])]
        weekly = pd.concat([others, WEEKLY_FLAGS.frame(rows)])
        return score_weeks(weekly).set_index("week").pct_science

    cells = report.cells[(report.cells.refDes == refdes) & (report.cells.metric == C2)]
    columns = {"report": cells.set_index("week").computed, "store": score("store")}
    for key in ("published", "tried"):
        if any(key in exam.counts for exam in examined):
            columns[key] = score(key)
    return pd.DataFrame(columns).reindex(pd.Index(window.weeks, name="week")).reset_index()


def _cite_incidents(report: Report, refdes: str, window: Window) -> list[str]:
    """The sealed record may know of an earlier start than these weeks show."""
    return [
        f"The sealed record has its C2 low {format_span(incident)} ({incident.id})."
        + (f" Cause: {incident.cause}" if incident.cause else "")
        for incident in records(report.incidents)
        if (incident.kind, incident.subject) == (QUALITY, refdes)
        and incident.first_week <= window.weeks[-1]
        and window.weeks[0] <= incident.last_week
    ]
