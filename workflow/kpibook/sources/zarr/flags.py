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
            digits += (values == flag) * np.uint8(digit)  # Twice as fast as a mask.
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
        letters[..., place].copy() if place < width else np.zeros(values.shape, np.uint8)
        for place in range(tests)
    ]
    # The integer fill 255, once it is text, starts with a 2 that is no flag.
    if width > 1 and (twos := digits[0] == ord("2")).any():
        digits[0][twos & (letters[..., 1] == ord("5"))] = 0
    return digits


def find_doubt(counts: NDArray[np.int64], one_letter: bool) -> NDArray[np.bool_]:
    """For each row of counts by class, whether its digits need the aggregate flag beside them."""
    return np.asarray((counts[:, -1] > 0) | (one_letter & (counts[:, FLAGS.index(2)] > 0)))


def find_doubtful_bins(digits: Digits, one_letter: bool) -> slice:
    """Of rows of digits, the bins outside which `choose_flags` would change nothing."""
    if one_letter or digits.shape[1] == 1:
        return slice(None)
    doubtful = np.flatnonzero((digits.min(axis=0) < DIGITS[0]) | (digits.max(axis=0) > DIGITS[3]))
    return slice(doubtful[0], doubtful[-1] + 1) if len(doubtful) else slice(0, 1)


def choose_flags(digits: Digits, aggregate: Digits, one_letter: bool) -> Digits:
    """A test's own digit, or the aggregate flag where it has none.

    Cut to one letter, the fill 255 is a 2, and only the aggregate's lack of a flag shows it.
    """
    is_fill = (digits == ord("2")) & ~is_flag(aggregate) if one_letter else np.False_
    return np.where(is_flag(digits) & ~is_fill, digits, aggregate)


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


def count_flags_between(digits: Digits, bounds: NDArray[np.intp]) -> NDArray[np.int64]:
    """How many elements are in each class, for the rows between each bound and the next."""
    counts = np.zeros((len(bounds) - 1, CLASSES), np.int64)
    left, edges = counts[:, -1], bounds.tolist()
    left[:] = np.diff(bounds) * math.prod(digits.shape[1:])
    for number, digit in enumerate(DIGITS):
        if not left.any():
            break
        matches = digits == digit
        for day in np.flatnonzero(left).tolist():
            counts[day, number] = np.count_nonzero(matches[edges[day] : edges[day + 1]])
        left -= counts[:, number]
    return counts


def count_flags_by_day(digits: Digits, days: NDArray[np.int16], length: int) -> NDArray[np.int64]:
    """Each day's elements by class, for rows in any order. A row of day -1 is not counted."""
    slots = (days.astype(np.intp)[:, None] + 1) * CLASSES + _CLASS_OF[digits.reshape(len(days), -1)]
    return np.bincount(slots.ravel(), minlength=(length + 1) * CLASSES).reshape(-1, CLASSES)[1:]


def as_numbers(digits: Digits) -> NDArray[np.uint8]:
    """Each flag as a number. 0 is no flag."""
    return np.where(is_flag(digits), digits - np.uint8(ord("0")), 0)
