"""Turn QARTOD variables, in whatever type they are stored, into flags, and count them.

A flag is held as its ASCII digit. Any other byte means that the element has no flag.
"""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

FLAGS = (1, 2, 3, 4, 9)
DIGITS = tuple(ord(str(flag)) for flag in FLAGS)
CLASSES = len(FLAGS) + 1
"""Each flag, and no flag."""

Digits = NDArray[np.uint8]

_COMMONEST_FIRST = [FLAGS.index(it) for it in (1, 3, 4, 9, 2)]
_CLASS_OF = np.full(256, len(FLAGS), np.uint8)
_CLASS_OF[list(DIGITS)] = range(len(FLAGS))


def is_flag(digits: Digits) -> NDArray[np.bool_]:
    return np.asarray((digits - np.uint8(DIGITS[0]) < 4) | (digits == DIGITS[-1]))


def result_digits(values: NDArray[Any]) -> Digits:
    """The flags in `*_qartod_results`: integers, floats padded with NaN, or their spellings."""
    if values.dtype == np.uint8:
        return np.asarray(values + np.uint8(ord("0")))  # Wraps round, but never onto a flag.
    if values.dtype.kind in "iuf":
        digits = np.zeros(values.shape, np.uint8)
        for flag, digit in zip(FLAGS, DIGITS, strict=True):
            digits += (values == flag) * np.uint8(digit)
        return digits
    codes, texts = _factorize(values)
    numbers = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce")
    return result_digits(numbers.to_numpy(float))[codes]


def executed_digits(values: NDArray[Any], tests: int) -> list[Digits]:
    """The flags in `*_qartod_executed`, which holds one digit for each test."""
    if values.dtype.kind != "S":
        codes, texts = _factorize(values)
        distinct = np.array([text.encode("latin-1", "replace") for text in texts], "S16")
        return [digits[codes] for digits in executed_digits(distinct, tests)]
    letters = np.ascontiguousarray(values).view(np.uint8).reshape(*values.shape, -1)
    width = letters.shape[-1]
    digits = [
        _take_letter(letters, place) if place < width else np.zeros(values.shape, np.uint8)
        for place in range(tests)
    ]
    # The integer fill 255, once it is text, starts with a 2 that is no flag.
    if width > 1 and (twos := digits[0] == ord("2")).any():
        digits[0][twos & (letters[..., 1] == ord("5"))] = 0
    return digits


def _take_letter(letters: Digits, place: int) -> Digits:
    """NumPy narrows whole words several times as fast as it copies every other byte."""
    if (width := letters.shape[-1]) not in (2, 4, 8):
        return letters[..., place].copy()
    words = letters.view(f"<u{width}")[..., 0]
    return (words >> 8 * place if place else words).astype(np.uint8)


def find_doubt(counts: NDArray[np.int64], one_letter: bool) -> NDArray[np.bool_]:
    """For each row of counts by class, whether its digits need the aggregate flag beside them."""
    return np.asarray((counts[:, -1] > 0) | (one_letter & (counts[:, FLAGS.index(2)] > 0)))


def find_doubtful_bins(own: Digits, one_letter: bool) -> slice:
    """Of rows of digits, the bins outside which `choose_flags` would change nothing."""
    if one_letter or own.shape[1] == 1:
        return slice(None)
    doubtful = np.flatnonzero((own.min(axis=0) < DIGITS[0]) | (own.max(axis=0) > DIGITS[3]))
    return slice(doubtful[0], doubtful[-1] + 1) if len(doubtful) else slice(0, 1)


def choose_flags(own: Digits, aggregate: Digits, one_letter: bool) -> Digits:
    """A test's own digit, or the aggregate flag where it has none.

    Cut to one letter, the fill 255 is a 2, and only the aggregate's lack of a flag shows it.
    """
    is_fill = (own == ord("2")) & ~is_flag(aggregate) if one_letter else np.False_
    return np.where(is_flag(own) & ~is_fill, own, aggregate)


def _factorize(values: NDArray[Any]) -> tuple[NDArray[np.intp], list[str]]:
    """Each element's place among the few distinct values, and those values as text."""
    flat = np.ascontiguousarray(values).ravel()
    if flat.dtype.kind in "US" and flat.dtype.itemsize in (1, 2, 4, 8):
        codes, packed = pd.factorize(flat.view(f"u{flat.dtype.itemsize}"))
        distinct = np.asarray(packed).view(flat.dtype)
    else:
        plain = flat.astype(float if flat.dtype.kind in "iuf" else object)
        codes, distinct = pd.factorize(plain, use_na_sentinel=False)
    texts = [v.decode("latin-1") if isinstance(v, bytes) else str(v) for v in distinct.tolist()]
    return codes.reshape(values.shape), [text.removesuffix(".0") for text in texts]


def count_flags(digits: Digits) -> NDArray[np.int64]:
    """How many elements are in each class, as one row."""
    return count_flags_between(digits, np.array([0, len(digits)]))


def count_flags_between(digits: Digits, bounds: NDArray[np.intp]) -> NDArray[np.int64]:
    """The same for the rows between each of these bounds and the next."""
    counts = np.zeros((len(bounds) - 1, CLASSES), np.int64)
    left, edges = counts[:, -1], bounds.tolist()
    left[:] = np.diff(bounds) * math.prod(digits.shape[1:])
    for number in _COMMONEST_FIRST:
        if not left.any():
            break
        matches = digits == DIGITS[number]
        for it in np.flatnonzero(left).tolist():
            counts[it, number] = np.count_nonzero(matches[edges[it] : edges[it + 1]])
        left -= counts[:, number]
    return counts


def count_flags_by_day(digits: Digits, days: NDArray[np.int16], length: int) -> NDArray[np.int64]:
    """The same for rows in any order. A row whose day is -1 is not counted."""
    slots = (days.astype(np.intp)[:, None] + 1) * CLASSES + _CLASS_OF[digits.reshape(len(days), -1)]
    return np.bincount(slots.ravel(), minlength=(length + 1) * CLASSES).reshape(-1, CLASSES)[1:]
