"""Ask Nereus, the array's own database, for each instrument's present status.

The reply is known to be `{refDes: status}`, and near forms are taken too.
"""

import json
import re
from collections.abc import Iterator

from kpibook.errors import count
from kpibook.sources.faults import Remedy, SourceError
from kpibook.sources.http import fetch_location
from kpibook.sources.source import Answer, Question

_LONGEST_STATUS = 60


def ask(location: str, question: Question) -> Answer:
    reply = fetch_location(location, question.settings.timeout_seconds)
    try:
        pairs = {name.strip().upper(): status for name, status in _find_pairs(json.loads(reply))}
    except (ValueError, RecursionError):
        raise SourceError("the reply is not JSON", Remedy.SEND_REPLY, reply) from None
    rows = [
        (refdes, re.sub(r"[-\s]+", "_", status.upper())[:_LONGEST_STATUS])
        for refdes in sorted(question.instruments)
        if (status := pairs.get(refdes, "").strip()) and status.isprintable()
    ]
    if not rows:
        raise SourceError("the reply has the status of no instrument", Remedy.SEND_REPLY, reply)
    asked = count(len(question.instruments), "instrument")
    return Answer(rows, f"the status of {len(rows)} of {asked}", reply)


def _find_pairs(value: object, name: str = "") -> Iterator[tuple[str, str]]:
    """Each name with its status, however deep in lists and wrappers they lie."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, list):
        yield from (pair for item in value for pair in _find_pairs(item))
    elif isinstance(value, dict):
        fields = {re.sub(r"[^a-z]", "", key.lower()): item for key, item in value.items()}
        if isinstance(status := fields.get("operationalstatus", fields.get("status")), str):
            yield str(fields.get("refdes", fields.get("referencedesignator", name))), status
        yield from (pair for key, item in value.items() for pair in _find_pairs(item, key))
