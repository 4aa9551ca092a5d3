"""What `kpibook summary` prints."""

from collections.abc import Iterator

import pandas as pd
from humanfriendly import format_size

from kpibook.errors import count
from kpibook.model.metrics import CAVEATS, METRICS, format_caveats
from kpibook.model.tables import human_size, records
from kpibook.scoring.means import format_gaps


def describe_summary(summary: pd.DataFrame, without_fixed: bool) -> Iterator[str]:
    rows = records(summary)
    for row in rows:
        title = f"{METRICS[row.metric].title:<13}"
        counts = {reason: getattr(row, f"cells_{reason}") for reason in CAVEATS}
        caveats = format_caveats(counts)
        if without_fixed and counts["fixed"]:
            caveats = caveats.replace(CAVEATS["fixed"], "typed in and not counted")
        if row.reported is None:
            yield f"{title} not scored" + (f", with {caveats}" if any(counts.values()) else "")
        else:
            basis = f"{count(row.instruments, 'instrument')} in {count(row.weeks, 'week')}"
            figures = f"{row.reported:5.1f}%  (unrounded {row.unrounded:.3f})"
            yield f"{title} {figures} from {basis}, with {caveats}"
            if row.missing_weeks:
                yield f"  It lacks the weeks labelled {row.missing_weeks}."
        if row.cells_unobserved:
            yield f"  {format_gaps(row.cells_unobserved, row.reported_low, row.reported_high)}"
    size, unknown = rows[0].delivered_bytes, rows[0].cells_of_unknown_bytes
    if size is None:
        yield f"{'Delivered':<13} unknown"
        return
    amount = f"{format_size(size)} ({human_size(size)}, or {size:,} bytes) to the raw archive"
    if unknown:
        amount = f"at least {amount}. The bytes of {count(unknown, 'instrument-week')} are unknown"
    yield f"{'Delivered':<13} {amount}"


def describe_under(under: pd.DataFrame, level: float, summary: pd.DataFrame) -> Iterator[str]:
    for metric in summary.metric[summary.reported.notna()]:
        rows = records(under[under.metric == metric])
        who = count(len(rows), "instrument")
        yield f"\n{METRICS[metric].title}: {who} with a mean under {level:g}%"
        for row in rows:
            weeks = f"{row.weeks_under} of {count(row.weeks_scored, 'week')}"
            yield f"  {row.mean:5.1f}%  {row.refDes}  under it in {weeks}"
