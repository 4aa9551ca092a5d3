"""What must be run for an edit of `config/` to give the figures of its what-if, in words."""

import pandas as pd

from kpibook.audit.restatement import find_rescored_in
from kpibook.config.curated import Curated
from kpibook.errors import UserError, name_some
from kpibook.model.metrics import METRICS
from kpibook.record.history import History
from kpibook.record.rescoring import rescore_joined
from kpibook.scoring.means import report_mean, weekly_means
from kpibook.weeks import is_date


def describe_reruns(
    history: History, name: str, what_if: pd.DataFrame, old: Curated, new: Curated
) -> str:
    """The dates to rerun, those that are left alone, and the figures that a period will then have.

    `what_if` holds the cells that were shown for the date or period `name`. A period takes each
    report as it was sealed, so an edit reaches it only through the dates that are rerun.
    """
    try:
        return _compare_with_sealed(history, name, what_if, old, new)
    except UserError as error:  # A damaged packet must not stop the edit.
        return f"Rerun each date that it reaches. They could not be listed: {error}"


def _compare_with_sealed(
    history: History, name: str, what_if: pd.DataFrame, old: Curated, new: Curated
) -> str:
    own = [] if is_date(name) else sorted(what_if.week.unique())
    reached = {week for week in history.manifest.weeks if not old.agrees_with(new, [week])}
    if own:  # The what-if also took in any earlier edit that those reports lack.
        sealed = history.cells if name == "all" else history.assemble(own)[0]
        sealed = sealed[sealed.week.isin(own)]
        both = pd.concat(side[["refDes", "week", "metric", "value"]] for side in (sealed, what_if))
        reached.update(both.drop_duplicates(keep=False).week)
    dates = find_rescored_in(history, sorted(reached), new, but=name) | (
        {} if own else {name: False}
    )
    due = sorted(day for day, is_kept in dates.items() if not is_kept)
    kept = sorted(dates.keys() - due)
    commands = [*(f"  kpibook run --date {day}" for day in due), "  kpibook period"]
    lines = ["To score with it, run:", *commands] if due else []
    if kept:
        lines.append(
            "These reports will not move, as a rerun would change weeks that were published or "
            f"sent: {name_some(kept, 12)}. To restate one: kpibook run --date {kept[-1]}"
        )
        sent = sorted(history.manifest.list_sent_weeks() & reached)
        if sent and sent[-1] < max(reached):
            lines.append(f"To leave what was sent alone, start the row on {sent[-1]} or later.")
    if own and dates:
        reruns = {part: new if part.name in due else None for part in history.list_reports(own)}
        figures = _format_figures(rescore_joined(sealed, own, reruns))
        if figures != _format_figures(what_if):
            why = "" if kept else " A rerun takes in every other edit of config/ too."
            which = "the whole record" if name == "all" else name
            lines.append(f"So {which} will have {figures}, and not the what-if's figures.{why}")
    return "\n".join(lines) or "No sealed report needs a rerun for it."


def _format_figures(cells: pd.DataFrame) -> str:
    means = {name: report_mean(weekly_means(cells, name).values()) for name in METRICS}
    known = {name: float(mean) for name, mean in means.items() if mean is not None}
    return ", ".join(f"{METRICS[name].code} {mean:.3f}" for name, mean in known.items())
