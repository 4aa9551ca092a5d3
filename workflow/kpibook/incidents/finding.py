"""Incidents: runs of loss over the whole record, with their days, their cost and their cause."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from statistics import median
from typing import Any

import pandas as pd

from kpibook.files import digest
from kpibook.incidents.runs import Run, find_runs, group_runs
from kpibook.model.instruments import node_of
from kpibook.model.metrics import C1, C3, DELIVERY, KINDS, METRICS
from kpibook.model.tables import INCIDENTS, records, undefuse
from kpibook.scoring.cells import COLLAPSED, LOSS
from kpibook.scoring.drivers import weigh_losses
from kpibook.scoring.means import DECIMALS
from kpibook.weeks import DAY, Window, own_monday, week_of

COLUMNS = [
    "refDes",
    "week",
    "metric",
    "value",
    "reason",
    "delivered_bytes",
    "expected_bytes",
    "status",
    "status_note",
    "override_note",
]
"""Those of `cells.csv` that are read from the whole record."""

DailyBytes = Callable[[Any], Sequence[int] | None]
"""Gives the bytes on each day of a cell's week, if there are receipts."""


@dataclass
class Incident:
    kind: str
    runs: list[Run]
    cells: Mapping[tuple[str, str, str], Any]
    """Of the whole record, by refDes, week and metric."""
    is_open: bool = False
    causes: list[str] = field(default_factory=list)
    """From `causes.csv`."""
    is_acknowledged: bool = False
    worse_since: str = ""

    @property
    def instruments(self) -> list[str]:
        return sorted({it.refdes for it in self.runs})

    @property
    def subject(self) -> str:
        names = self.instruments
        return node_of(names[0]) if names[1:] else names[0]

    @property
    def first_week(self) -> str:
        return min(it.first for it in self.runs)

    @property
    def last_week(self) -> str:
        return max(it.last for it in self.runs)

    @property
    def id(self) -> str:
        return f"incident-{digest([self.kind, self.instruments[0], self.first_week])[:10]}"

    def list_cells(self, run: Run, week: str) -> list[Any]:
        found = (self.cells.get((run.refdes, week, it)) for it in KINDS[self.kind])
        return [it for it in found if it]


def find_incidents(record: pd.DataFrame, weeks: Collection[str]) -> list[Incident]:
    """Those with a week of loss among a report's `weeks`. `record` holds every week's cells."""
    incidents, wanted = [], set(weeks)
    for kind, metrics in KINDS.items():
        own = record[record.metric.isin(metrics)]
        lowest = _find_lowest(own)
        nodes = {node_of(it) for it, week in lowest.index[lowest < LOSS] if week in wanted}
        names = {it for it, _ in lowest.index[lowest < LOSS] if node_of(it) in nodes}
        cells = {it[:3]: it for it in records(own[own.refDes.isin(names)])}
        by_node: dict[str, list[Run]] = defaultdict(list)
        for refdes in sorted(names):
            scores = {
                week: score
                for week, score in _list_scores(lowest, refdes).items()
                # A burst from an instrument that is still marked reduced ends nothing.
                if score < LOSS or not _is_reduced(cells.get((refdes, week, C1)))
            }
            by_node[node_of(refdes) if kind == DELIVERY else refdes] += find_runs(refdes, scores)
        for group in (it for runs in by_node.values() for it in group_runs(runs)):
            if any(
                week in wanted and it < LOSS for run in group for week, it in run.scores.items()
            ):
                incident = Incident(kind, group, cells)
                incident.is_open = any(_is_open(incident, it, max(wanted)) for it in group)
                incidents.append(incident)
    return incidents


def _find_lowest(cells: pd.DataFrame) -> "pd.Series[float]":
    return cells.value.groupby([cells.refDes, cells.week]).min().dropna().clip(upper=100)


def _list_scores(lowest: "pd.Series[float]", refdes: str) -> dict[str, float]:
    own: Any = lowest.get(refdes)
    return {} if own is None else dict(own.to_dict())


def _is_reduced(cell: Any) -> bool:
    return bool(cell and cell.status == "reduced")


def _is_open(incident: Incident, run: Run, last_week: str) -> bool:
    """Whether it still holds in the last week that has cells. A blank one ends nothing."""
    if run.last >= last_week or run.is_cut:
        return run.last >= last_week
    if run.recovered:
        return run.recovered > last_week
    return any(it.reason != "excluded" for it in incident.list_cells(run, last_week))


def list_onsets(record: pd.DataFrame, refdes: str) -> dict[str, list[str]]:
    """By kind, the weeks in which an instrument's losses began or deepened, in the whole record."""
    own, onsets = record[record.refDes == refdes], {}
    for kind, metrics in KINDS.items():
        runs = find_runs(refdes, _list_scores(_find_lowest(own[own.metric.isin(metrics)]), refdes))
        onsets[kind] = [week for run in runs for week in (run.first, *run.list_falls())]
    return onsets


def tabulate_incidents(
    incidents: Sequence[Incident], cells: pd.DataFrame, daily: DailyBytes
) -> pd.DataFrame:
    """The costliest first. Scores and points are those of the report's own `cells`."""
    lost = {
        metric: weigh_losses(cells, metric).set_index(["refDes", "week"]).lost.to_dict()
        for metric in METRICS
    }
    weeks, rows = set(cells.week), []
    for incident in incidents:
        inside = {
            (run.refdes, week): it
            for run in incident.runs
            for week, it in run.scores.items()
            if week in weeks
        }
        last = max(week for _, week in inside)
        points = [
            round(sum(lost[it].get(key, 0) for key in inside), DECIMALS)
            if it in KINDS[incident.kind]
            else 0
            for it in METRICS
        ]
        first_day, start_known = _find_edge(incident, daily, is_start=True)
        last_day, end_known = _find_edge(incident, daily, is_start=False)
        is_over = all(it.recovered for it in incident.runs)
        backs = list(map(_find_return, incident.runs))
        status, note = _find_record(incident, weeks)
        rows.append(
            (
                *(incident.id, incident.kind, incident.subject, " ".join(incident.instruments)),
                *(incident.first_week, incident.last_week, str(first_day), str(last_day)),
                start_known if any(it.is_start_seen for it in incident.runs) else "",
                end_known if is_over else "",
                max(backs) if all(backs) else "",
                str(incident.is_open).lower(),
                len({week for run in incident.runs for week in run.scores}),
                round(median(inside.values()), 1),
                min(inside.values()),
                round(median(it for (_, week), it in inside.items() if week == last), 1),
                *points,
                status,
                "; ".join(incident.causes) or note,
                str(incident.is_acknowledged).lower(),
                incident.worse_since,
                *("", ""),  # What the annotations suggest is added later.
            )
        )
    frame = INCIDENTS.frame(rows)
    cost = frame[[f"points_{it}" for it in METRICS]].max(axis=1)
    return frame.loc[cost.sort_values(ascending=False, kind="stable").index].reset_index(drop=True)


def _find_return(run: Run) -> str:
    """After a stop, data are back in the first week that has any, though it may not be full."""
    silent = [week for week, it in run.scores.items() if it <= COLLAPSED]
    later = [week for week in run.scores if silent and week > silent[-1]]
    return later[0] if 0 < len(later) <= len(silent) else run.recovered or ""


def _find_record(incident: Incident, weeks: set[str]) -> tuple[str, str]:
    """The status and note of the rows that cover most of it. A baseline's note is no cause."""
    rows, marked = [], set()
    for run in incident.runs:
        for week in (it for it in run.scores if it in weeks):
            cells = incident.list_cells(run, week)
            typed = [cell.override_note for cell in cells if cell.reason == "fixed"]
            if incident.kind == DELIVERY and cells[0].status:
                rows.append((cells[0].status, undefuse(cells[0].status_note)))
            else:
                rows.append(("fixed", undefuse(typed[0])) if typed else ("", ""))
            marked |= {(run.refdes, rows[-1][0])}
    status, note = max(dict.fromkeys(rows), key=lambda it: (rows.count(it), bool(it[0])))
    # What is said of a node must hold for each of its instruments.
    is_shared = all((refdes, status) in marked for refdes, _ in marked)
    return status * is_shared, note


def _find_edge(incident: Incident, daily: DailyBytes, is_start: bool) -> tuple[date, str]:
    """Its first or last day, and whether that is known to the `day` or only to the `week`."""
    week = incident.first_week if is_start else incident.last_week
    runs = [it for it in incident.runs if week == (it.first if is_start else it.last)]
    days = [day for run in runs if (day := _find_day(incident, run, daily, is_start))]
    if 2 * len(days) < len(runs):
        return own_monday(week) + (0 if is_start else 6) * DAY, "week"
    return (min if is_start else max)(days), "day"


def _find_day(incident: Incident, run: Run, daily: DailyBytes, is_start: bool) -> date | None:
    def list_low(week: str) -> list[date]:
        cell = incident.cells.get((run.refdes, week, C3))
        if not (cell and cell.expected_bytes) or cell.delivered_bytes is None:
            return []
        pairs = zip(Window.of([week]).days, daily(cell) or (), strict=False)
        return [day for day, size in pairs if 700 * size < LOSS * cell.expected_bytes]

    week, step = (run.first, -DAY) if is_start else (run.last, DAY)
    low = list_low(week)
    # Scattered low days, as of an instrument that delivers in bursts, date nothing.
    if not low or (low[-1] - low[0]).days >= len(low):
        return None
    inner, day = (low[-1], low[0]) if is_start else (low[0], low[-1])
    if run.first != run.last and week_of(inner - step) == week:
        return None  # They do not join the rest of the run.
    beyond = list_low(week_of(day + step))
    while day + step in beyond:
        day += step
    return day


def list_newcomers(record: pd.DataFrame, weeks: Sequence[str]) -> dict[str, dict[str, str]]:
    """By metric, the instruments that were first scored in these weeks, with that week."""
    found = {}
    for metric in METRICS:
        own = record[
            (record.metric == metric) & (record.value.notna() | (record.reason == "failed"))
        ]
        first = own.groupby("refDes").week.min()
        found[metric] = {str(k): it for k, it in first.items() if it in weeks and it > first.min()}
    return found
