"""The page's section on the fixed scores as measured, and on what else the witnesses said."""

from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from statistics import mean
from typing import Any

from kpibook.incidents.causes import format_dates
from kpibook.model.annotations import is_about
from kpibook.model.tables import records
from kpibook.scoring.verdicts import VERDICTS
from kpibook.sources import ARCHIVE, NEREUS, WITNESSES
from kpibook.sources.testimony import Testimony
from kpibook.sources.witness import Witness
from kpibook.views.html import Html, render
from kpibook.views.story import Story
from kpibook.weeks import describe_runs


def describe_testimonies(testimonies: Mapping[Witness, Testimony]) -> dict[str, str]:
    """By title, what came of asking each witness."""

    def describe(said: Testimony | None) -> str:
        return f"{said.describe()}.{' Synthetic.' * said.synthetic}" if said else "not asked."

    return {it.title: describe(testimonies.get(it)) for it in WITNESSES.values()}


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


def witnesses(story: Story) -> Html:
    table = story.witness[story.witness.metric.isin(ARCHIVE.metrics)]
    weekly = records(table.drop_duplicates(["refDes", "week"]))
    found = [_sum_up(key, list(rows)) for key, rows in groupby(weekly, lambda it: it.refDes)]
    notes = [
        (it, format_dates(it), " ".join(name for name in story.instruments if is_about(it, name)))
        for it in records(story.annotations)[::-1]
    ]
    return render(
        "witnesses.html",
        link=story.link,
        instruments=sorted(found, key=lambda it: -it["weeks"]["lost"]),
        totals=Counter(it.verdict for it in weekly),
        VERDICTS=VERDICTS,
        asked={} if story.list_cited() else describe_testimonies(story.testimonies),
        statuses=[it for it in records(story.hear(NEREUS)) if it.status != "OPERATIONAL"],
        notes=[it for it in notes if it[2]],
    )
