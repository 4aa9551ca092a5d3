"""How a report differs from the figures that were sent, and why."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import pandas as pd

from kpibook.audit import changes
from kpibook.audit.relabelled_weeks import look_back, trace_report, trace_sources
from kpibook.config.curated import BASELINE_FILE, Curated
from kpibook.errors import UserError
from kpibook.files import sha256
from kpibook.model.metrics import FUNDER_METRICS, METRICS
from kpibook.model.tables import CELLS, CHANGES, PERIOD_SOURCES, SCORE_COLUMNS, encode_frames
from kpibook.record.history import History, join_reports
from kpibook.record.manifest import Manifest
from kpibook.record.report import Report
from kpibook.record.rescoring import list_rescored_weeks, rescore_joined
from kpibook.record.sent import Sending, Sent
from kpibook.scoring.means import mean_of, means_by_metric, weekly_means
from kpibook.weeks import describe_runs, name_weeks

_IF_UNMEANT = (
    "A period's next revision restates what has moved. If an edit in config/ was not meant to "
    "reach those weeks, date it with a start_date after them."
)


def _restate(
    sent: Sent, behind: pd.DataFrame, cells: pd.DataFrame, hindsight: changes.Hindsight
) -> pd.DataFrame:
    """The points add up to the change from the average that was sent.

    `behind` holds the cells that the figures are taken to come from. They explain only those weeks
    for which they give the figure that was sent. Any other week that moved has no known cause.
    """
    rows: list[changes.Change] = []
    for metric in FUNDER_METRICS:
        theirs, given = sent.weekly(metric), weekly_means(behind, metric)
        new = weekly_means(cells, metric)
        traced = [week for week in theirs if week in given and round(given[week]) == theirs[week]]
        rows += changes.list_changed_cells(behind, cells, metric, traced, hindsight)
        old = theirs | {week: given[week] for week in traced}
        for week in sorted((theirs.keys() - traced) & new.keys()):
            was, now = theirs[week], round(new[week])
            old[week] = new[week] - (now - was)
            if now != was:
                detail = f"The week labelled {week} was sent as {float(was):g}%, and is now {now}%"
                if week in given:
                    detail += f". The reports behind the other weeks gave {round(given[week])}%"
                points = changes.round_points((now - was) / len(new))
                rows.append((metric, "", week, float(was), now, points, "unknown", detail))
        by_weeks = mean_of(list(theirs.values()))
        rows += changes.list_remainders(metric, old, new, by_weeks)
        rows += _explain_average(sent, metric, by_weeks) if new else ()
    return CHANGES.frame(rows)


def _explain_average(sent: Sent, metric: str, mean: Fraction | None) -> Iterator[changes.Change]:
    """How far the average that was sent lies from the `mean` of its weekly figures, and why."""
    average, cause = sent.averages.get(metric), sent.explain_average(metric)
    if cause and average is not None and mean is not None:
        blank = [day for day, figure in sent.figures[metric].items() if figure is None]
        detail = {
            "extra_column": f"Dated {describe_runs(sent.list_extra(metric))}",
            "blank_column": f"Dated {describe_runs(blank)}",
            "unknown": "The average that was sent is not the mean of its weekly figures",
        }[cause]
        yield metric, "", "", None, None, changes.round_points(mean - average), cause, detail


def describe_sent(history: History, sending: Sending) -> Sent:
    """What was sent, with its figures. A record that names a revision holds none itself."""
    if sending.from_workbook:
        return sending.sent
    sealed = history.resolve(f"{sending.name}/{sending.revision}")
    means = means_by_metric(sealed.read_cells(SCORE_COLUMNS))
    figures: dict[str, Any] = {
        name: {week: round(mean) for week, mean in means[name].items()} for name in FUNDER_METRICS
    }
    averages = {name: sealed.packet.listed.find_reported(name) for name in FUNDER_METRICS}
    return Sent(revision=sending.revision, figures=figures, averages=averages)


def find_restated(
    history: History, name: str, cells: pd.DataFrame, sources: pd.DataFrame
) -> Sent | None:
    """What a period with these cells restates. That is part of its revision, so it gets sealed."""
    last = history.manifest.last_sent(name)
    # The revision that was sent stays as it is. So does a restored one, which came with no record.
    if last:
        kept = history.get(name, last.revision) if last.revision else None
    else:
        is_known = any(sending.name == name for sending in history.manifest.sendings)
        kept = None if is_known else history.get(name)
    if kept and kept.is_built and (last or kept.document.restates):
        files = encode_frames({CELLS: cells, PERIOD_SOURCES: sources})
        if all(kept.document.tables[file]["sha256"] == sha256(files[file]) for file in files):
            return kept.document.restates
    if last is None or (last.from_workbook and last.is_given_by(means_by_metric(cells))):
        return None
    return describe_sent(history, last)


def compare_with_sent(history: History, sent: Sent, report: Report) -> pd.DataFrame:
    """The rows of `restatement.csv`."""
    if sent.revision and (sealed := history.get(report.name, sent.revision)):
        return _restate(sent, sealed.read_cells(), report.cells, look_back(history, sealed, report))
    reports = [history.get(*name.split("/")) for name in sent.basis]
    cells, sources = join_reports(filter(None, reports), report.document.weeks)
    traced = trace_sources(history, sources), trace_report(history, report)
    return _restate(sent, cells, report.cells, changes.Hindsight(False, *traced))


def find_rescored(history: History, report: Report, curated: Curated) -> dict[str, bool]:
    """A period's reports that would score differently now, and whether that has gone out."""
    return find_rescored_in(history, report.document.weeks, curated) if report.is_period else {}


def find_rescored_in(
    history: History, weeks: Sequence[str], curated: Curated, but: str = ""
) -> dict[str, bool]:
    """The dates whose rerun would move these weeks of the record, and whether it is one to avoid.

    A rerun takes a whole date, so a sent week counts even if it lies in another period.
    The date `but` is left out.
    """
    dates: dict[str, bool] = {}
    if BASELINE_FILE not in curated.data:
        return dates
    sent_weeks = history.manifest.list_sent_weeks()
    sent = {(week, metric, "") for week in sent_weeks for metric in FUNDER_METRICS}
    # A period may cite earlier reports that gave the same cells. A rerun of those changes nothing.
    _, sources = history.assemble(weeks, SCORE_COLUMNS)
    for key, used in sources.groupby(["report", "revision"]):
        sealed = history.get(*map(str, key))
        cells = set(zip(used.week, used.metric, used.refDes, strict=True))
        if sealed and sealed.name != but and list_rescored_weeks(sealed, curated.check(), cells):
            is_imported = any(capture.kind == "imported" for capture in sealed.captures.values())
            dates[sealed.name] = is_imported or bool(
                sent and list_rescored_weeks(sealed, curated, sent)
            )
    return dates


def describe_new_reports(earlier: Manifest, history: History) -> str:
    """How the reports that were sealed since the `earlier` manifest have moved what was sent."""

    def list_keys(manifest: Manifest, weeks: Sequence[str]) -> list[str]:
        return [f"{name}/{listed.revision}" for name, listed in manifest.touching(weeks).items()]

    def score(weeks: Sequence[str]) -> list[pd.DataFrame]:
        before, after = list_keys(earlier, weeks), list_keys(history.manifest, weeks)
        sides = () if before == after else (before, after)
        return [join_reports(map(history.resolve, keys), weeks)[0] for keys in sides]

    return _describe_moves(history, score, is_done=True)


def describe_edit(history: History, old: Curated, new: Curated) -> str:
    """How an edit of the curated files would move what was sent."""

    def score(weeks: Sequence[str]) -> list[pd.DataFrame]:
        if old.agrees_with(new, weeks):
            return []
        sealed, reports = history.assemble(weeks)[0], history.list_reports(weeks)
        sides = (dict.fromkeys(reports, side if side.baseline else None) for side in (old, new))
        return [rescore_joined(sealed, weeks, reruns) for reruns in sides]

    return _describe_moves(history, score, is_done=False)


def _describe_moves(
    history: History, score: Callable[[Sequence[str]], list[pd.DataFrame]], is_done: bool
) -> str:
    """Which sent figures a change moves, and by how much. It is empty if the change moves none.

    `score` gives the cells of some weeks before and after, or nothing if they cannot differ.
    """
    manifest, lines = history.manifest, list[str]()
    for name, sending in sorted({sent.name: sent for sent in manifest.list_sent()}.items()):
        try:
            if sides := score(sorted(manifest.list_sent_weeks(sending))):
                sent, verb = (
                    describe_sent(history, sending),
                    "is now" if is_done else "would now be",
                )
                moves = (_describe_move(sent, metric, sides, verb) for metric in FUNDER_METRICS)
                lines += [f"  {name}, {move}" for move in moves if move]
        except UserError as error:  # A damaged packet must not undo the command's own work.
            lines.append(f"  {name} may move, but could not be compared. {error}")
    if not lines:
        return ""
    opening = "This has moved" if is_done else "Once their weeks are scored again, this moves"
    return "\n".join([f"{opening} figures that were sent to the funder:", *lines, _IF_UNMEANT])


def _describe_move(sent: Sent, metric: str, sides: list[pd.DataFrame], verb: str) -> str:
    """One metric's move, in the whole percents that the funder has, and over the weeks sent."""
    theirs = sent.weekly(metric)
    before, after = (
        {week: round(mean) for week, mean in weekly_means(cells, metric).items() if week in theirs}
        for cells in sides
    )
    if not (moved := [week for week in theirs if before.get(week) != after.get(week)]):
        return ""
    # A workbook's own average may count a blank as 0, which is no part of this move.
    was, old, new = (mean_of(list(figures.values())) for figures in (theirs, before, after))
    change = f" ({float(new - was):+.1f})" if new is not None and was is not None else ""
    earlier = "" if old == was else f" Before this change, the record gave {_format_percent(old)}."
    return (
        f"{METRICS[metric].title}: sent as {_format_percent(was)}, and {verb} "
        f"{_format_percent(new)}{change}. It moves in {name_weeks(moved)}.{earlier}"
    )


def _format_percent(mean: Fraction | None) -> str:
    return "blank" if mean is None else f"{float(mean):.1f}%"
