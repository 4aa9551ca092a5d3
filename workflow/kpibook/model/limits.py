"""The gross-range test: a value fails if it lies outside its limits."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpibook.errors import UserError

Span = tuple[float | None, float | None]
"""Limits to try. A side that is None stays as it is published."""

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_TRIAL = re.compile(
    rf"(?:([^=]+)=)?\s*({_NUMBER})?\s*(?:[:,]|\bto\b)\s*({_NUMBER})?", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class Limits:
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    """Each has one value, or one for each bin."""
    name: str = ""
    """Of the parameter that they are published for."""

    @classmethod
    def of(cls, span: Any, name: str = "") -> "Limits":
        """From a `fail_span`, which is a pair, or a pair for each bin."""
        pairs = np.atleast_2d(np.array(span, float))
        if pairs.shape[1:] != (2,) or np.isnan(pairs).any():
            raise ValueError("not pairs of numbers")
        return cls(pairs.min(axis=1), pairs.max(axis=1), name)

    def __str__(self) -> str:
        def spell(side: NDArray[np.float64]) -> str:
            return f"{side[0]:g}" if len(set(side)) == 1 else f"({side.min():g} to {side.max():g})"

        is_uniform = len({*zip(self.low, self.high, strict=True)}) == 1
        return f"{spell(self.low)} to {spell(self.high)}" + ", by bin" * (not is_uniform)

    def fails(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        """`values` are rows of bins. One that is on a limit passes, and NaN is only missing."""
        return (values < self.low) | (values > self.high)


def vary_limits(published: Limits | None, span: Span, name: str) -> Limits:
    sides = []
    for given, own in zip(span, ("low", "high"), strict=True):
        if given is None and published is None:
            raise UserError(f"No limits are known for {name}, so give both: {name}=LOW:HIGH")
        sides.append(getattr(published, own) if given is None else np.array([given], float))
    low, high = np.broadcast_arrays(*sides)
    if not (low < high).all():
        raise UserError(f"The lower limit of {name} must be under its upper limit.")
    return Limits(low, high, name)


def parse_trial(text: str) -> tuple[str, Span]:
    """The parameter's name is empty if it was left out."""
    match = _TRIAL.fullmatch(text.strip())
    if not match or not (match[2] or match[3]):
        raise UserError(
            f"'{text}' is not a pair of limits. Write LOW:HIGH or PARAMETER=LOW:HIGH, as in "
            "pco2_seawater=200:1200. A side that you leave out stays as it is published."
        )
    low, high = (float(it) if it else None for it in (match[2], match[3]))
    return (match[1] or "").strip(), (low, high)
