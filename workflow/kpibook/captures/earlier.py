"""The captures that came before a new one, and the instruments that have gone since."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from kpibook.captures.capture import SOURCES, Capture, list_superseded
from kpibook.errors import UserError, count, name_some

_ACCEPT = "add --accept-removals (accept_removals=true)"


@dataclass(frozen=True)
class Earlier:
    """A capture that a new one is held against."""

    report: str
    capture: Capture

    @property
    def seen_at(self) -> str:
        """A table without receipts tells of the day of its report, whenever it was handed in."""
        return self.capture.captured_at if self.capture.has_receipts else self.report


def list_earlier(report: Path, sealed: Sequence[Earlier]) -> list[Earlier]:
    """The report's own captures and the sealed ones, latest first. In a tie its own lead."""
    own = list(Capture.find_all(report).values())
    for source in SOURCES:
        folders = sorted(list_superseded(report, source), reverse=True)
        own += filter(None, map(Capture.read, folders))
    found = [*(Earlier(report.name, it) for it in own), *sealed]
    # A science table without receipts has no counts, and names only instruments that had data.
    usable = [it for it in found if it.capture.has_receipts or it.capture.source == "archive"]
    return sorted(usable, key=lambda it: it.seen_at, reverse=True)


def find_dropped(
    report: str, instruments: Collection[str], earlier: Sequence[Earlier], is_accepted: bool
) -> list[str]:
    """The instruments that the catalog has lost. Unless that is accepted, it stops the run.

    It is held against the date's own capture too, since what a later report accepted may be an
    instrument that was still at work on this date.
    """
    dropped: set[str] = set()
    for it in [*earlier[:1], *[it for it in earlier if it.report == report][:1]]:
        dropped |= set(it.capture.instruments) - set(instruments)
        if dropped and not is_accepted:
            raise UserError(
                f"The catalog has lost {count(len(dropped), 'instrument')} since the report of "
                f"{it.report}: {name_some(sorted(dropped), 40)}. If that is a slip, ask the "
                f"catalog's keepers, or set `sites` to a good copy. If it is meant, {_ACCEPT}."
            )
    return sorted(dropped)


def find_unplaced(
    table: Path, instruments: Collection[str], baseline: Collection[str], is_accepted: bool
) -> list[str]:
    """The same for the instruments of the baseline that a placed delivery table lacks."""
    lacking = sorted(set(baseline) - set(instruments))
    if lacking and not is_accepted:
        raise UserError(
            f"{table} lacks {count(len(lacking), 'instrument')} of the baseline: "
            f"{name_some(lacking, 40)}. Add the rows. If they are meant to be gone, {_ACCEPT}."
        )
    return lacking
