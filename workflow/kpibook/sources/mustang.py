"""Ask EarthScope's MUSTANG, in one request, how much of each day each seismic channel holds."""

import csv
import io
import re
from contextlib import suppress
from itertools import dropwhile
from typing import Any

import httpx

from kpibook.errors import count
from kpibook.model.instruments import class_of, short_code
from kpibook.sources.faults import Remedy, SourceError
from kpibook.sources.http import FetchError, fetch_location
from kpibook.sources.source import Answer, Question

NETWORK = "OO"
SLOW = "MHZ"
"""The 8 Hz channel, which a diversion leaves alone."""
_COLUMNS = {"value", "target", "start"}
_TITLE = "percent availability metric"

Figures = dict[tuple[str, str, str], float]
"""The percentage that is available, by station, channel and day."""


def _name_fast_channel(refdes: str) -> str:
    """The 200 Hz channel. MUSTANG has no hydrophone's, so its station's seismometer stands in."""
    return "EHZ" if class_of(refdes) == "OBSSP" else "HHZ"


def ask(location: str, question: Question) -> Answer:
    settings, window = question.settings, question.window
    stations = {
        refdes: station
        for refdes in sorted(question.instruments)
        if (station := settings.stations.get(refdes, settings.stations.get(short_code(refdes))))
    }
    if not stations:
        return Answer(summary="nothing, since `stations` names none of these instruments")
    try:
        reply = fetch_location(
            location,
            settings.timeout_seconds,
            metric="percent_availability",
            net=NETWORK,
            sta=",".join(sorted(set(stations.values()))),
            cha=f"{SLOW},HHZ,EHZ",
            timewindow=f"{window.first_day},{window.stop_day}",
            format="text",
            nodata=str(httpx.codes.NO_CONTENT.value),
        )
    except FetchError as error:
        if error.status != httpx.codes.NO_CONTENT:
            raise
        reply = b""
    figures = parse_reply(reply)
    rows: list[tuple[Any, ...]] = [
        (refdes, station, day, *(figures.get((station, channel, day)) for channel in channels))
        for refdes, station in stations.items()
        for channels in [(SLOW, _name_fast_channel(refdes))]
        for day in map(str, window.days)
    ]
    known = [row for row in rows if row[3:] != (None, None)]
    if not known:
        raise SourceError("it has no figure for these stations and days")
    heard, asked = len({row[1] for row in known}), count(len(set(stations.values())), "station")
    return Answer(rows, f"{heard} of {asked}, up to {max(row[2] for row in known)}", reply)


def parse_reply(reply: bytes) -> Figures:
    """Where a day comes twice, the figure that was loaded last holds."""
    nonsense = SourceError("the reply is not a table of availability", Remedy.SEND_REPLY, reply)
    text = io.StringIO(reply.decode("utf-8-sig", "replace"), newline="")
    try:
        lines = filter(any, csv.reader(text, skipinitialspace=True))
        rows = [[cell.strip().lower() for cell in line] for line in lines]
    except csv.Error:
        raise nonsense from None
    if rows in ([], [[_TITLE]]):
        return {}
    if not (table := list(dropwhile(lambda row: not _COLUMNS.issubset(row), rows))):
        raise nonsense
    header, *body = table
    named = [dict(zip(header, row, strict=True)) for row in body if len(row) == len(header)]
    figures: Figures = {}
    for row in sorted(named, key=lambda row: _list_numbers(row.get("lddate", ""))):
        with suppress(ValueError):  # A row that cannot be read leaves its day unknown.
            network, station, _, channel, *_ = row["target"].upper().split(".")
            year, month, day, *_ = _list_numbers(row["start"])
            # Overlapping records can take it a little over 100.
            if network == NETWORK and 0 <= (value := float(row["value"])) <= 101:
                figures[station, channel, f"{year}-{month:02}-{day:02}"] = min(value, 100)
    if body and not figures:
        raise nonsense
    return figures


def _list_numbers(time: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"[0-9]{1,4}", time)[:6]]
