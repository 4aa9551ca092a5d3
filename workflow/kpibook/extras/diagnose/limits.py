"""The limits that somebody wants to try in place of those that OOI publishes."""

import re

import numpy as np

from kpibook.errors import UserError
from kpibook.sources.limits import Limits

Span = tuple[float | None, float | None]
"""Limits to try. A side that is None stays as it is published."""

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_TRIAL = re.compile(
    rf"(?:([^=]+)=)?\s*({_NUMBER})?\s*(?:[:,]|\bto\b)\s*({_NUMBER})?", re.IGNORECASE
)


def vary_limits(published: Limits | None, span: Span, name: str) -> Limits:
    sides = []
    for given, side in zip(span, ("low", "high"), strict=True):
        if given is None and published is None:
            raise UserError(f"No limits are known for {name}, so give both: {name}=LOW:HIGH")
        sides.append(getattr(published, side) if given is None else np.array([given], float))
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
    low, high = (float(side) if side else None for side in (match[2], match[3]))
    return (match[1] or "").strip(), (low, high)
