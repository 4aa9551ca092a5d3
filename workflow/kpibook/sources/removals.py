"""What follows from a removal: the weeks that it casts doubt on, and accepting it as real."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from kpibook.config.settings import Options
from kpibook.sources.capture import Capture, Earlier
from kpibook.sources.faults import Remedy
from kpibook.weeks import own_monday, week_of

if TYPE_CHECKING:
    import pandas as pd

_WHOLE = 0.9
"""A week with less than this share of its usual bytes is short."""


def find_doubted(
    capture: Capture, earlier: Sequence[Earlier], options: Options
) -> dict[str, dict[str, int]]:
    """By refDes, the weeks whose bytes are no evidence of a loss, with the size that was usual.

    These are the weeks of a removal, and the short weeks that adjoin them. Files are not repackaged
    by the week, and newer ones may have been repackaged before any report saw them.
    """
    usual = {removal.key: removal.before for removal in capture.removals}
    for before in earlier:
        for refdes, sizes in before.capture.doubted.items():
            usual = {(refdes, week): size for week, size in sizes.items()} | usual
    amounts = capture.source.method.weigh(capture, options) if usual else {}

    def is_short(key: tuple[str, str], size: int) -> bool:
        return key in amounts and amounts[key] < _WHOLE * size

    doubted: dict[str, dict[str, int]] = {}
    for (refdes, week), size in usual.items():
        for step in (week_of, own_monday) if is_short((refdes, week), size) else ():
            near = week
            # A week with nothing at all is an outage, or is already withheld as the removal's.
            while near == week or (is_short((refdes, near), size) and amounts[refdes, near]):
                doubted.setdefault(refdes, {}).setdefault(near, size)
                near = str(step(near))
    return doubted


def blank_doubted(cells: "pd.DataFrame", capture: Capture) -> "pd.DataFrame":
    """The cells, with nothing computed under a fixed score in a doubted week, for any witness."""
    if not capture.doubted:
        return cells
    keys = [(refdes, week) for refdes, weeks in capture.doubted.items() for week in weeks]
    is_doubted = cells.set_index(["refDes", "week"]).index.isin(keys)
    is_typed = (cells.reason == "fixed") & cells.metric.isin(capture.source.metrics)
    return cells.assign(computed=cells.computed.mask(is_typed & is_doubted))


def accept_removals(capture: Capture, instruments: Collection[str]) -> Capture:
    """A copy of the capture that takes the source as it is for these instruments."""
    accepted = capture.model_copy(update={"removals": [], "losses": []})
    for removal in capture.removals:
        is_real = removal.accepted or removal.refdes in instruments
        accepted.removals.append(removal.model_copy(update={"accepted": is_real}))
    for loss in capture.losses:
        is_real = loss.accepted or (loss.refdes in instruments and loss.mend == Remedy.ACCEPT)
        accepted.losses.append(loss.model_copy(update={"accepted": is_real}))
    return accepted
