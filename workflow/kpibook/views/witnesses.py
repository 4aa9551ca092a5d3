"""The page's section on the fixed scores as measured, and on what else the witnesses said."""

from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from statistics import mean
from typing import Any

from kpibook.incidents.causes import format_dates
from kpibook.model.annotations import is_about
from kpibook.model.metrics import DELIVERY, KINDS
from kpibook.model.tables import records
from kpibook.record.report import Report
from kpibook.scoring.verdicts import VERDICTS
from kpibook.sources import NEREUS, WITNESSES
from kpibook.sources.capture import Capture
from kpibook.sources.source import Source
from kpibook.views.html import Html, render
from kpibook.weeks import describe_runs


def describe_answer(said: Capture) -> str:
    """What came of asking a witness."""
    when = f"{said.day} at {said.captured_at[11:16]} UTC"
    if said.cause and not said.rows:
        return f"could not be read on {when}: {said.cause}"
    text = f"{said.summary}, as read on {when}"
    text += f", but {said.cause}" if said.cause else ""
    return (
        text if said.is_timely else f"{text}. That is too long after these weeks to speak for them"
    )


def describe_witnesses(witnesses: Mapping[Source, Capture]) -> dict[str, str]:
    """By title, what came of asking each witness."""

    def describe(said: Capture | None) -> str:
        return f"{describe_answer(said)}.{' Synthetic.' * said.synthetic}" if said else "not asked."

    return {it.title: describe(witnesses.get(it)) for it in WITNESSES.values()}


def _sum_up(refdes: str, rows: list[Any]) -> dict[str, Any]:
    measured = [it.measured for it in rows if it.measured is not None]
    lost = [it.week for it in rows if it.verdict == "lost"]
    return {
        "refdes": refdes,
        "weeks": Counter(it.verdict for it in rows),
        "mean": mean(measured) if measured else None,
        "witness": ", ".join(sorted({it.witness for it in rows} - {""})) or "none",
        "lost": describe_runs(lost),
        "week": (lost or [rows[-1].week])[-1],
    }


def witnesses(built: Report) -> Html:
    table = built.witness[built.witness.metric.isin(KINDS[DELIVERY])]
    weekly = records(table.drop_duplicates(["refDes", "week"]))
    found = [_sum_up(key, list(rows)) for key, rows in groupby(weekly, lambda it: it.refDes)]
    notes = [
        (it, format_dates(it), " ".join(name for name in built.instruments if is_about(it, name)))
        for it in records(built.annotations)[::-1]
    ]
    return render(
        "witnesses.html",
        instruments=sorted(found, key=lambda it: -it["weeks"]["lost"]),
        totals=Counter(it.verdict for it in weekly),
        VERDICTS=VERDICTS,
        asked={} if built.list_cited() else describe_witnesses(built.witnesses),
        statuses=[it for it in records(built.load(NEREUS)) if it.status != "OPERATIONAL"],
        notes=[it for it in notes if it[2]],
    )
