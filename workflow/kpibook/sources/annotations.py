"""Read the dated notes that OOI's staff keep on each instrument, beside the zarr stores.

They name people, so no reply is kept as it came.
"""

import json
import re
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from kpibook.errors import count
from kpibook.model.annotations import is_about, overlaps
from kpibook.sources import ANNOTATIONS_FOLDER
from kpibook.sources.deadline_pool import DeadlinePool
from kpibook.sources.faults import Remedy, SourceError
from kpibook.sources.source import Answer, Question
from kpibook.sources.zarr.objects import Objects
from kpibook.sources.zarr.origin import Origin
from kpibook.weeks import Window

_AT_ONCE = 16
_LONGEST_TEXT = 4000
_ADDRESS = re.compile(
    r"(?:mailto:)?[\w.%+'-]{1,64} ?(?:@|%40|&#64;|[\[(]at[\])]) ?[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,}"
)


class AnnotationRow(NamedTuple):
    id: str
    subject: str
    start: str
    end: str
    flag: str
    text: str
    parameters: str


def ask(location: str, question: Question) -> Answer:
    objects = Objects(Origin.of(question.settings), ANNOTATIONS_FOLDER)
    window, seconds = question.window, 2 * question.settings.timeout_seconds
    reads = {refdes: partial(_read, objects, refdes, window) for refdes in question.instruments}
    replies = DeadlinePool(reads, seconds, _AT_ONCE).collect()
    results = replies.values()
    faults = [fault or SourceError("timed out") for fault in results if not isinstance(fault, list)]
    if faults and len(faults) == len(reads):
        raise faults[0]
    # A note on a whole site or node is in the file of each instrument there.
    rows = {
        (row.id, row.subject): row for file in results if isinstance(file, list) for row in file
    }
    # OOI writes an empty list for an instrument with no notes, so one with no file is unknown.
    read = [
        refdes
        for refdes, reply in replies.items()
        if isinstance(reply, list) and objects.versions.get(f"{refdes}.json")
    ]
    if not read:
        raise faults[0] if faults else SourceError("no instrument has a file", Remedy.CHECK_STORE)
    fault = None
    if faults:
        cause = f"{count(len(faults), 'file')} could not be read in full ({faults[0]})"
        fault = SourceError(cause, faults[0].mend)
    ordered = sorted(rows.values(), key=lambda row: (row.start, row.id, row.subject))
    summary = f"{count(len(rows), 'note')} on these weeks, from {count(len(read), 'file')}"
    return Answer(ordered, summary, fault=fault, instruments=sorted(read))


def _read(objects: Objects, refdes: str, window: Window) -> list[AnnotationRow] | SourceError:
    try:
        data = objects.get_json(f"{refdes}.json")
        notes = [] if data is None else json.loads(bytes(data))
        if not isinstance(notes, list):
            raise TypeError
        rows = [_read_note(note, refdes) for note in notes]
    except SourceError as error:
        return error
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError):
        return SourceError("it is not a list of annotations", Remedy.TELL_KEEPERS)
    first, stop = window.first_day, window.stop_day
    return [row for row in rows if is_about(row, refdes) and overlaps(row, first, stop)]


def _read_note(note: dict[str, Any], refdes: str) -> AnnotationRow:
    subsite, node, sensor = (note.get(key) for key in ("subsite", "node", "sensor"))
    parts = [subsite, *([node, sensor] if sensor else [node] if node else [])]
    subject = "-".join(map(str, parts)).upper() if all(parts) else refdes
    end = note.get("endDT")
    times = _format_time(note["beginDT"]), "" if end is None else _format_time(end)
    flag, text = (_clean(note.get(key) or "") for key in ("qcFlag", "annotation"))
    parameters = " ".join(str(int(number)) for number in note.get("parameters") or ())
    return AnnotationRow(str(int(note["id"])), subject, *times, flag, text, parameters)


def _format_time(milliseconds: float) -> str:
    when = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=float(milliseconds))
    return when.isoformat(timespec="seconds").replace("+00:00", "Z")


def _clean(text: str) -> str:
    words = " ".join(text.encode("utf-8", "replace").decode().replace("\0", " ").split())
    words = _ADDRESS.sub("[address removed]", words[: 2 * _LONGEST_TEXT])
    return f"{words[:_LONGEST_TEXT]} [...]" if len(words) > _LONGEST_TEXT else words
