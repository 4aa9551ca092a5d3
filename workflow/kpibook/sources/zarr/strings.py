"""Decode vlen-utf8 with no Python object for each string.

The format is a count, then a 4-byte length and the text of each string.
"""

import math
import struct
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from kpibook.sources.zarr.blosc import BloscChunk, Bytes

_SLAB_BYTES = 2**22
_LONGEST = 8
_LEAST_PERIOD = 64


def unpack_short_strings(chunk: BloscChunk, shape: tuple[int, ...]) -> NDArray[np.bytes_] | None:
    """None unless all are short and plain."""
    (total,) = struct.unpack("<I", chunk.read(0, 4).tobytes())
    if total != math.prod(shape):
        raise ValueError("the chunk is not of the shape that the metadata give")
    bins = math.prod(shape[1:])
    words, period = np.zeros(total, "<u4"), bins * -(-_LEAST_PERIOD // bins)
    offset, done = 4, 0
    while done < total:
        slab = chunk.read(offset, min(offset + _SLAB_BYTES, chunk.size))
        found = _read_repeating(slab, period, words[done:])
        if found is None:
            starts, lengths = _find_strings(slab)
            if not 0 < len(starts) <= total - done:
                return None
            words = words.astype("<u8", copy=False) if lengths.max() > 4 else words
            letters = words[done : done + len(starts)].view(np.uint8).reshape(len(starts), -1)
            for place in range(int(lengths.max())):
                letters[:, place] = slab.take(starts + (4 + place), mode="clip") * (lengths > place)
            found = int(starts[-1]) + 4 + int(lengths[-1]), len(starts)
        offset, done = offset + found[0], done + found[1]
    return words.view(f"S{words.itemsize}").reshape(shape) if offset == chunk.size else None


def _find_strings(slab: Bytes) -> tuple[NDArray[np.intp], Bytes]:
    """Where each whole string's length lies, and that length. None are found unless all are plain.

    In short printable strings only the lengths have bytes under 32, so every fourth starts one.
    """
    starts = np.flatnonzero(slab < 32)[::4]
    ends = starts + 4 + slab[starts]
    starts, ends = (it[: np.searchsorted(ends, len(slab), side="right")] for it in (starts, ends))
    is_plain = (starts == np.append(0, ends)[:-1]).all() and (ends - starts <= 4 + _LONGEST).all()
    return (starts, slab[starts]) if is_plain else (starts[:0], slab[:0])


def _read_repeating(
    slab: Bytes, period: int, out: NDArray[np.unsignedinteger]
) -> tuple[int, int] | None:
    """The bytes and the strings that were read, if the lengths repeat after `period` strings.

    They do in a padded array, and each letter then lies at a known place.
    """
    starts, lengths = (it[:period] for it in _find_strings(slab[: period * (4 + _LONGEST)]))
    if len(starts) < period or lengths.max() > 4:
        return None
    size = int(starts[-1]) + 4 + int(lengths[-1])
    rows = min((len(slab) - 4) // size, len(out) // period)
    # Every bit of a length must be as in the first row, and so must the top bit of a letter.
    mask = np.full(size, 0x80, np.uint8)
    mask[starts[:, None] + np.arange(4)] = 0xFF
    table = slab[: rows * size].reshape(rows, size)
    varies = np.bitwise_or.reduce(table) ^ np.bitwise_and.reduce(table)
    if rows < 1 or (varies & mask).any():
        return None
    target, first = out[: rows * period].reshape(rows, period), 0
    for length, run in groupby(lengths.tolist()):
        count, start = len(list(run)), int(starts[first]) + 4
        texts = np.ndarray((rows, count), "<u4", slab, start, (size, 4 + length))
        np.bitwise_and(texts, 256**length - 1, out=target[:, first : first + count])
        first += count
    return rows * size, rows * period
