"""Made-up replies of the witnesses, in the forms that their services document."""

import json
from collections.abc import Iterable, Mapping
from datetime import date, datetime

from kpibook.weeks import DAY


def format_availability(figures: Mapping[tuple[str, str, date], float]) -> bytes:
    """MUSTANG's text reply, from the percent of each station, channel and day."""
    lines = ['"Percent Availability Metric"', '"value","target","start","end","lddate"']
    for (station, channel, day), value in figures.items():
        times = (f'"{day + later * DAY:%Y/%m/%d} 00:00:00"' for later in (0, 1, 2))
        lines.append(",".join([f'"{value:g}"', f'"OO.{station}..{channel}.M"', *times]))
    return "\n".join([*lines, ""]).encode()


def format_annotations(notes: Iterable[tuple[int, str, str, str | None, str]]) -> bytes:
    """One instrument's file, from each note's id, subject, start, end and text."""

    def count_milliseconds(time: str | None) -> int | None:
        return int(datetime.fromisoformat(f"{time}Z").timestamp() * 1000) if time else None

    entries = []
    for number, subject, start, end, text in notes:
        parts = [*subject.split("-", 2), None, None]
        entries.append(
            dict(zip(("subsite", "node", "sensor"), parts, strict=False))
            | {"id": number, "beginDT": count_milliseconds(start), "endDT": count_milliseconds(end)}
            | {"annotation": text, "qcFlag": None, "source": "synthetic@example.org"}
        )
    return json.dumps(entries, indent=1).encode()


def format_limits(rows: Iterable[tuple[str, str, object]], stream: str = "synthetic") -> bytes:
    """A table of gross-range limits, from each refDes, parameter and `fail_span`."""
    lines = ["subsite,node,sensor,stream,parameters,qcConfig,source,notes"]
    for refdes, parameter, span in rows:
        config = {"qartod": {"gross_range_test": {"fail_span": span}}}
        cells = [*refdes.split("-", 2), stream, {"inp": parameter}, f'"{config}"', "Synthetic", ""]
        lines.append(",".join(map(str, cells)))
    return "\n".join([*lines, ""]).encode()
