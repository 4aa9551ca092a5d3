"""Find the days in a far-away time chunk without fetching the lowest byte of each timestamp.

That byte is worth an eighth of a millisecond. It is noise, so Blosc stores it uncompressed, as
about half of the chunk. If the timestamps rise strictly without it, they do with it, and no
midnight falls within it. So the days are just those that the whole chunk gives.
"""

from contextlib import suppress
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from kpibook.sources.zarr.blosc import BloscChunk, Span
from kpibook.sources.zarr.columns import Column
from kpibook.sources.zarr.objects import Objects, read_size
from kpibook.sources.zarr.origin import NoRanges
from kpibook.sources.zarr.store import Survey
from kpibook.sources.zarr.timeaxis import Times, find_bounds

_LEAST_CHUNK_BYTES, _LEAST_SPAN_BYTES = 2**19, 2**15
"""With less, too little is saved to be worth the requests."""


def skim_bounds(survey: Survey, number: int, objects: Objects) -> NDArray[np.intp] | None:
    """The row at which each of the survey's edges falls. None if it takes the whole chunk."""
    outline, edges = survey.outlines[number], survey.edges_ahead
    size = read_size(outline.version) if outline.version else 0
    if objects.origin.is_local or outline.damage or size < _LEAST_CHUNK_BYTES:
        return None
    time = Column(objects, survey.time)
    if not (time.is_plain_float and edges[0] > 0 and (_blunt(edges) == edges).all()):
        return None
    key, data = time.keys(number)[0], None
    with suppress(NoRanges), time.decoding(number):
        data = _fetch_upper_bytes(objects, key, size)
    if data is None or objects.versions[key] != outline.version:
        return None
    objects.hold(key, data)
    with objects.origin.pacer.decoding(survey.working_bytes):
        return find_bounds(map(_blunt, survey.stream_times(number, time)), edges)


def _blunt(times: Times) -> Times:
    return (times.view(np.uint64) & ~np.uint64(0xFF)).view(np.float64)


def _fetch_upper_bytes(objects: Objects, key: str, size: int) -> memoryview | None:
    """The chunk, with zeros for those lowest bytes that it stores uncompressed."""

    def fetch(span: Span) -> None:
        data[slice(*span)] = np.frombuffer(objects.get(key, range=span) or b"", np.uint8)

    chunk = BloscChunk.remote(lambda *span: objects.get(key, range=span))
    if chunk is None or chunk.stored_size != size:
        return None
    spans = [it for it in chunk.guess_lowest_bytes() if it[1] - it[0] >= _LEAST_SPAN_BYTES]
    data, edges = np.zeros(size, np.uint8), [0, *chain.from_iterable(spans), size]
    objects.origin.pacer.ask_all(fetch, zip(edges[::2], edges[1::2], strict=True))
    objects.origin.pacer.ask_all(fetch, (it for it in spans if not chunk.is_whole_stream(data, it)))
    return data.data
