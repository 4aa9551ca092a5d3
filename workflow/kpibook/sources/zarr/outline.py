"""What is known of a time chunk without reading it. It holds while its ETag is the same."""

from collections.abc import Sequence
from datetime import date

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from kpibook.sources.zarr.timeaxis import Times, find_damage, is_known

Time = int | float
"""In the store's own units."""


class Outline(BaseModel):
    """From the chunk's first and last blocks, and its days once all of it has been read."""

    version: str | None
    rows: int
    damage: list[str]
    ends: tuple[Time, Time] | None
    """The first and last timestamps that are known, among its first and its last few."""
    step: Time
    """The least between those last few."""
    reach: tuple[Time, Time] | None
    """The earliest and latest timestamps, going by its blocks. None if they leave that in doubt."""
    is_whole: bool = False
    """Whether `reach` comes from every timestamp, so that no late record can hide between."""
    first_day: date | None = None
    bounds: list[int] = []
    """If its times rise strictly, the row at which each day from `first_day` on starts."""

    @classmethod
    def of(cls, blocks: Sequence[Times], rows: int, version: str | None) -> "Outline":
        """`blocks` are its first and last, or one that holds all of its rows."""
        outer = np.concatenate([blocks[0][:1], blocks[-1][-min(rows - 1, 64) :]])[:rows]
        known, inside = outer[is_known(outer)], set[str]().union(*map(find_damage, blocks))
        return cls(
            version=version,
            rows=rows,
            damage=sorted(inside | find_damage(outer)),
            ends=(known[0].item(), known[-1].item()) if len(known) else None,
            step=max(np.diff(known).min().item(), 0) if len(known) > 2 else 0,
            reach=_find_reach(blocks, rows, inside),
            is_whole=len(blocks) == 1,
        )

    def may_hold(self, edges: Times) -> bool:
        """In doubt, a chunk is read."""
        return self.reach is None or bool(self.reach[0] < edges[-1] and self.reach[1] >= edges[0])

    def has_reached(self, edges: Times) -> bool:
        """Whether it is known to hold a record of the window, or of a later time."""
        return bool(max(self.reach or self.ends or [-np.inf]) >= edges[0])

    def with_days(self, first_day: date, bounds: NDArray[np.intp]) -> "Outline":
        kept = bounds[: np.searchsorted(bounds, self.rows) + 1].tolist()
        return self.model_copy(update={"first_day": first_day, "bounds": kept, "is_whole": True})

    def recall_bounds(self, days: Sequence[date]) -> NDArray[np.intp] | None:
        """The rows at which these days start and the last one ends, if those are known."""
        if self.first_day is None or days[0] < self.first_day:
            return None
        places = (days[0] - self.first_day).days + np.arange(len(days) + 1)
        is_covered = self.bounds[-1] == self.rows or places[-1] < len(self.bounds)
        return np.take(self.bounds, places, mode="clip") if is_covered else None


def _find_reach(blocks: Sequence[Times], rows: int, damage: set[str]) -> tuple[Time, Time] | None:
    if len(blocks) < 2:
        known = blocks[0][is_known(blocks[0])]
        return (known.min().item(), known.max().item()) if len(known) else None
    first, last = blocks[0][0].item(), blocks[1][-1].item()
    seam = np.array([blocks[0][-1], blocks[1][0]])
    if (damage | find_damage(seam)) - {"repeated_timestamps"}:
        return None
    # More records than fit between its ends, at the pace of those ends: time went back inside.
    steps = [float(np.median(np.diff(times[:1024]))) for times in blocks if len(times) > 1]
    return None if last - first < 0.99 * (rows - 1) * min(steps, default=0.0) else (first, last)


def list_days_between(before: Outline | None, after: Outline | None, edges: Times) -> set[int]:
    """The days that a missing chunk may have held, from the chunks on either side of it."""
    # Its first record came one step after the last before it, at that chunk's closing pace.
    low = before.ends[1] + before.step if before and before.ends else -np.inf
    high = after.ends[0] if after and after.ends else np.inf
    if low >= high:  # Time went back inside it, so it may have held anything.
        low, high = -np.inf, np.inf
    return set(np.flatnonzero((edges[1:] > low) & (edges[:-1] < high)).tolist())
