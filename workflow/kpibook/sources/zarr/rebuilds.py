"""Refuse a store while its rebuild is copied over it, since new flags then lie on old timestamps.

OOI copies the keys in sorted order, so the metadata come first. When the copy is done, it sets
`time_coverage_end` to the last timestamp and writes the metadata again. Nothing need change during
a scan, so the copy is told by two signs that last as long as it does.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from kpibook.sources.zarr.metadata import Array
from kpibook.sources.zarr.objects import Objects
from kpibook.sources.zarr.origin import StoreError
from kpibook.sources.zarr.timeaxis import parse_units

_BEING_COPIED = "a rebuild is being copied over the store ({}), so wait until that is done"
_CONSOLIDATED = (".zmetadata", "zarr.json")
_SECOND = timedelta(seconds=1)
_LONGEST_COPY = timedelta(days=2)


def require_ends_as_declared(
    objects: Objects, time: Array, dtype: np.dtype[Any], ends: tuple[float, float] | None
) -> None:
    """`ends` are the first and last timestamps of the last time chunk, if it has any."""
    declared = pd.to_datetime(
        str(objects.coverage_end), utc=True, format="ISO8601", errors="coerce"
    )
    written = _find_metadata_time(objects)
    # An append that crashed can leave the attribute behind for good, in a store that is sound.
    if pd.isna(declared) or (written and datetime.now(UTC) - written > _LONGEST_COPY):
        return
    epoch, tick = parse_units(dtype, time.attributes)
    seconds = declared.timestamp() - epoch.timestamp()
    if ends is None or abs(ends[1] * tick / 10**9 - seconds) > _SECOND.total_seconds():
        raise StoreError(_BEING_COPIED.format("its last timestamp is not its time_coverage_end"))


def confirm_store(objects: Objects) -> None:
    """Check that nothing that was read has changed since, and that it is all of one build."""
    objects.confirm()
    if (metadata := _find_metadata_time(objects)) is None:
        return
    newer = [key for key, it in objects.written.items() if it > metadata]
    older = [key for key, it in objects.written.items() if it <= metadata - _SECOND]
    # A mirror may have been written in any order, but only a half-made copy splits at one key.
    if newer and older and max(newer) < min(older):
        raise StoreError(
            _BEING_COPIED.format("its first chunks have later dates than its metadata")
        )


def _find_metadata_time(objects: Objects) -> datetime | None:
    """None if the store has no consolidated metadata, or its server gives no dates."""
    written = next((objects.written[it] for it in _CONSOLIDATED if it in objects.written), None)
    return written if written and written.timestamp() > 0 else None
