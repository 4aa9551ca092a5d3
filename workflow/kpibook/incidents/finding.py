"""Incidents: runs of loss over the whole record, with their days, their cost and their cause."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from statistics import median
from typing import Any

import pandas as pd

from kpibook.files import digest
from kpibook.incidents.runs import STEP, Run, find_runs, find_steps, group_runs
from kpibook.model.instruments import node_of
from kpibook.model.metrics import C1, C3, DELIVERY, KINDS, METRICS
from kpibook.model.tables import INCIDENTS, SCORE_COLUMNS, records, undefuse
from kpibook.scoring.cells import COLLAPSED, LOSS
from kpibook.scoring.means import DECIMALS, weigh_losses
from kpibook.weeks import DAY, Window, own_monday, week_of

_WORKINGS = ["delivered_bytes", "expected_bytes", "status", "status_note", "override_note"]
COLUMNS = [*SCORE_COLUMNS, *_WORKINGS]
"""The columns of `cells.csv` that are read from the whole record."""

DailyBytes = Callable[[Any], Sequence[int] | None]
"""A function that gives the bytes on each day of a cell's week, if there are receipts."""


@dataclass
class Incident:
    kind: str
    runs: list[Run]
    cells: Mapping[tuple[str, str, str], Any]
    """The cells of the whole record, by refDes, week and metric."""
    is_open: bool = False
    own_causes: dict[str, list[str]] = field(default_factory=dict)
    """Each instrument's causes from `causes.csv`."""
    is_acknowledged: bool = False
    worse_since: str = ""

    @property
    def instruments(self) -> list[str]:
        return sorted({run.refdes for run in self.runs})

    @property
    def causes(self) -> list[str]:
        return [
            *dict.fromkeys(
                text for run in self.runs for text in self.own_causes.get(run.refdes, ())
            )
        ]

    @property
    def subject(self) -> str:
        names = self.instruments
        return node_of(names[0]) if names[1:] else names[0]

    @property
    def first_week(self) -> str:
        return min(run.first for run in self.runs)

    @property
    def last_week(self) -> str:
        return max(run.last for run in self.runs)

    @property
    def id(self) -> str:
        return f"incident-{digest([self.kind, self.instruments[0], self.first_week])[:10]}"

    def list_cells(self, run: Run, week: str) -> list[Any]:
        keys = ((run.refdes, week, metric) for metric in KINDS[self.kind])
        return [self.cells[key] for key in keys if key in self.cells]


def find_incidents(record: pd.DataFrame, weeks: Collection[str]) -> list[Incident]:
    """The incidents with a loss in a report's `weeks`. `record` holds every week's cells."""
    incidents, wanted = [], set(weeks)
    for kind, metrics in KINDS.items():
        rows = record[record.metric.isin(metrics)]
        lowest = _find_lowest(rows)
        losses = lowest.index[lowest < 100 - STEP]
        nodes = {node_of(refdes) for refdes, week in losses if week in wanted}
        names = {refdes for refdes, _ in losses if node_of(refdes) in nodes}
        cells = {cell[:3]: cell for cell in records(rows[rows.refDes.isin(names)])}
        reduced = {key for key, cell in cells.items() if cell.status == "reduced"}
        by_node: dict[str, list[Run]] = defaultdict(list)
        for refdes in sorted(names):
            by_week = lowest[refdes].to_dict()
            scores = {
                week: score
                for week, score in by_week.items()
                # A burst from an instrument that is still marked reduced ends nothing.
                if score < LOSS or (refdes, week, C1) not in reduced
            }
            runs = find_runs(refdes, scores)
            runs += find_steps(refdes, by_week, runs)
            by_node[node_of(refdes) if kind == DELIVERY else refdes] += runs
        for group in (group for runs in by_node.values() for group in group_runs(runs)):
            low = (week for run in group for week in run.scores if run.scores[week] < run.limit)
            if not wanted.isdisjoint(low):
                incident = Incident(kind, group, cells)
                incident.is_open = any(_is_open(incident, run, max(wanted)) for run in group)
                incidents.append(incident)
    return incidents


def _find_lowest(cells: pd.DataFrame) -> Any:
    """The lowest capped score of each instrument and week, as a series."""
    return cells.value.groupby([cells.refDes, cells.week]).min().dropna().clip(upper=100)


def _is_open(incident: Incident, run: Run, last_week: str) -> bool:
    """Whether a run still holds in the last week that has cells. A blank week ends nothing."""
    if run.last >= last_week or run.is_cut:
        return run.last >= last_week
    if run.recovered:
        return run.recovered > last_week
    return any(cell.reason != "excluded" for cell in incident.list_cells(run, last_week))


def list_onsets(record: pd.DataFrame, refdes: str) -> dict[str, list[str]]:
    """By kind, the weeks in which an instrument's losses began or deepened, in the whole record."""
    cells, onsets = record[record.refDes == refdes], {}
    for kind, metrics in KINDS.items():
        scores = _find_lowest(cells[cells.metric.isin(metrics)]).droplevel("refDes").to_dict()
        runs = find_runs(refdes, scores)
        runs += find_steps(refdes, scores, runs)
        onsets[kind] = [week for run in runs for week in (run.first, *run.list_falls())]
    return onsets


def tabulate_incidents(
    incidents: Sequence[Incident], cells: pd.DataFrame, daily: DailyBytes
) -> pd.DataFrame:
    """`incidents.csv`, the costliest first. Scores and points are of the report's own `cells`."""
    names = {name for incident in incidents for name in incident.instruments}
    weeks, rows, lost = set(cells.week.unique()), [], {}
    for metric in METRICS:
        losses = weigh_losses(cells[SCORE_COLUMNS], metric)
        losses = losses.loc[losses.refDes.isin(names), ["refDes", "week", "lost"]]
        lost[metric] = {(refdes, week): points for refdes, week, points in records(losses)}
    for incident in incidents:
        runs, points = incident.runs, dict.fromkeys(METRICS, 0.0)
        scores = {(run.refdes, week): score for run in runs for week, score in run.scores.items()}
        inside = {key: score for key, score in scores.items() if key[1] in weeks}
        last = max(week for _, week in inside)
        for metric in KINDS[incident.kind]:
            points[metric] = round(sum(lost[metric].get(key, 0) for key in inside), DECIMALS)
        members: dict[str, dict[str, Any]] = {}
        for run in runs:
            own = {week: score for week, score in run.scores.items() if week in weeks}
            members[run.refdes] = {"scores": own}
            if own and runs[1:]:
                alone = replace(incident, runs=[run], is_open=_is_open(incident, run, max(weeks)))
                members[run.refdes] |= _list_facts(alone, weeks, daily)
        row = _list_facts(incident, weeks, daily) | {
            "id": incident.id,
            "kind": incident.kind,
            "subject": incident.subject,
            "instruments": " ".join(incident.instruments),
            "typical": round(median(inside.values()), 1),
            "lowest": min(inside.values()),
            "latest": round(median(inside[key] for key in inside if key[1] == last), 1),
            **{f"points_{metric}": cost for metric, cost in points.items()},
            "acknowledged": str(incident.is_acknowledged).lower(),
            "worse_since": incident.worse_since,
            "as_of": max(weeks),
            "members": json.dumps(members, ensure_ascii=False, separators=(",", ":")),
        }
        # What the annotations suggest is added later.
        rows.append((max(points.values()), [row.get(name, "") for name in INCIDENTS.columns]))
    return INCIDENTS.frame(row for _, row in sorted(rows, key=lambda pair: -pair[0]))


def _list_facts(incident: Incident, weeks: set[str], daily: DailyBytes) -> dict[str, Any]:
    """The columns in which one instrument of a shared incident may differ from the whole."""
    runs, (status, note) = incident.runs, _find_status(incident, weeks)
    first_day, start_known = _find_edge(incident, daily, is_start=True)
    last_day, end_known = _find_edge(incident, daily, is_start=False)
    returns = list(map(_find_return, runs))
    return {
        "first_week": incident.first_week,
        "last_week": incident.last_week,
        "first_day": str(first_day),
        "last_day": str(last_day),
        "start_known_to": start_known if any(run.is_start_seen for run in runs) else "",
        "end_known_to": end_known if all(run.recovered for run in runs) else "",
        "back_week": max(returns) if all(returns) else "",
        "open": str(incident.is_open).lower(),
        "weeks": len({week for run in runs for week in run.scores}),
        "status": status,
        "cause": "; ".join(incident.causes) or note,
    }


def _find_return(run: Run) -> str:
    """After a stop, data are back in the first week that has any, though it may not be full."""
    silent = [week for week, score in run.scores.items() if score <= COLLAPSED]
    later = [week for week in run.scores if silent and week > silent[-1]]
    return later[0] if 0 < len(later) <= len(silent) else run.recovered or ""


def _find_status(incident: Incident, weeks: set[str]) -> tuple[str, str]:
    """The status and note of the rows that cover most weeks. A baseline's note is no cause."""
    rows, marked = Counter[tuple[str, str]](), set()
    for run in incident.runs:
        for cells in (incident.list_cells(run, week) for week in run.scores if week in weeks):
            typed = [cell.override_note for cell in cells if cell.reason == "fixed"]
            status, note = ("fixed", typed[0]) if typed else ("", "")
            if incident.kind == DELIVERY and cells[0].status:
                status, note = cells[0].status, cells[0].status_note
            rows[status, undefuse(note)] += 1
            marked.add((run.refdes, status))
    status, note = max(rows, key=lambda row: (rows[row], bool(row[0])))
    # What is said of a node must hold for each of its instruments.
    is_shared = all((refdes, status) in marked for refdes, _ in marked)
    return status if is_shared else "", note


def _find_edge(incident: Incident, daily: DailyBytes, is_start: bool) -> tuple[date, str]:
    """An incident's first or last day, and whether that is known to the `day` or the `week`."""
    week = incident.first_week if is_start else incident.last_week
    runs = [run for run in incident.runs if week == (run.first if is_start else run.last)]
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
        return [day for day, size in pairs if 700 * size < run.limit * cell.expected_bytes]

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
    is_counted, newcomers = record.value.notna() | (record.reason == "failed"), dict[str, Any]()
    for metric in METRICS:
        first = record[is_counted & (record.metric == metric)].groupby("refDes").week.min()
        newcomers[metric] = first[first.isin(weeks) & (first != first.min())].to_dict()
    return newcomers
