"""The `score_qartod` stage."""

import pandas as pd

from kpibook.captures.capture import Capture
from kpibook.captures.gaps import list_gaps
from kpibook.captures.placed import write_derived
from kpibook.evidence.derive import derive_science
from kpibook.files import write_atomic
from kpibook.metrics import CLIMATOLOGY, GROSS_RANGE, REASONS
from kpibook.progress import log
from kpibook.scoring.science import count_present
from kpibook.stages.stage import DECOMPOSE_MARK, Stage
from kpibook.tables import RECORDS, STORES, WEEKLY_FLAGS, WEEKLY_SCIENCE, records


def capture_stores(stage: Stage, threads: int) -> Capture:
    """Scan the stores if the date's capture calls for that. Otherwise give the capture."""
    decision = stage.decide("zarr")
    if decision.current and not decision.reads:
        log.info("stores: not read, as the capture of %s stands", decision.current.captured_at)
        return decision.current
    log.info(
        "stores: scanning %s to %s, as %s", decision.window.start, decision.window.end, decision.why
    )
    return stage.recorder(decision).record_stores(threads)


def write_science(stage: Stage, capture: Capture) -> pd.DataFrame:
    """Derive the weekly tables from the flag counts, and give each instrument's totals."""
    options = stage.options
    write_derived(stage.folder, derive_science(capture, options))
    if options.decompose:
        write_atomic(stage.folder / DECOMPOSE_MARK, b"")
    else:
        (stage.folder / DECOMPOSE_MARK).unlink(missing_ok=True)

    stores = STORES.read(capture.folder).set_index("refDes")
    weekly = WEEKLY_SCIENCE.read(stage.folder).groupby("refDes").pct_science
    totals = stores[["outcome", "cause", "damage"]].assign(
        records=RECORDS.read(capture.folder).groupby("refDes").records.sum(),
        weeks=weekly.count().astype("Int64"),
        lowest_week=weekly.min(),
        fetched_mib=stores.bytes_fetched.astype(float) / 2**20,
    )
    for row in records(totals.reset_index()):
        if row.outcome != "read":
            say = log.warning if row.cause else log.info
            say("%s: skipped (%s)", row.refDes, row.cause or REASONS[row.outcome])
        elif row.damage:
            log.warning("%s: the store is damaged (%s)", row.refDes, row.damage)
        if row.outcome == "read" and (blank := len(capture.weeks) - (row.weeks or 0)):
            log.warning("%s: no score in %d of %d weeks", row.refDes, blank, len(capture.weeks))
    for gap in list_gaps(capture, capture.withheld()):
        log.warning("%s", gap.text)
    log.info("wrote weekly_science.csv: %d instruments", totals.weeks.count())
    return totals.reset_index()


def share_by_parameter(stage: Stage) -> pd.DataFrame:
    """Each parameter's flags that are not a pass, in percent of those present in the window."""
    flags = WEEKLY_FLAGS.read(stage.folder).drop(columns="week")
    totals = flags.groupby(["test", "refDes", "parameter"]).sum().astype(float)

    def share(test: str, column: str) -> "pd.Series[float]":
        own = totals[totals.index.get_level_values("test") == test].droplevel("test")
        return pd.Series(100 * own[column] / count_present(own), dtype=float)

    shares = pd.DataFrame(
        {
            "gross_range_fail": share(GROSS_RANGE, "flag_4"),
            "climatology_suspect": share(CLIMATOLOGY, "flag_3"),
            "climatology_fail": share(CLIMATOLOGY, "flag_4"),
        }
    )
    worst = shares[(shares > 0).any(axis=1)].sort_values(list(shares.columns), ascending=False)
    return worst.round(2).reset_index()
