"""When a source is read. The capture decides this, so that no rerun trigger can reach a source."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Literal

from kpibook.config.curated import Curated
from kpibook.config.settings import Settings
from kpibook.errors import UserError
from kpibook.sources import ARCHIVE
from kpibook.sources.capture import UNFINISHED, Capture, is_current
from kpibook.sources.source import Source
from kpibook.weeks import Window, require_not_ahead, settled_day, shift_month, today

_SITTING = timedelta(days=1)
"""So long after its sources were captured, a date is settled, and a rerun asks no witness."""
KEEP_IMPORTED = (
    "To read its weeks from the sources, make a report of another date, with --start and --end. "
    "Do not add --refresh to this one, which would put new figures in place of those it published."
)


@dataclass(frozen=True)
class Decision:
    action: Literal["reuse", "skip", "read", "resume"]
    why: str
    window: Window
    current: Capture | None
    """The capture in force."""
    base: Capture | None = None
    """What a resumed read builds on."""

    @property
    def reads(self) -> bool:
        return self.action in ("read", "resume")

    @property
    def gives_receipts(self) -> bool:
        return self.reads or bool(self.current and self.current.has_receipts)


def choose_window(day: date, captures: Mapping[Source, Capture], settings: Settings) -> Window:
    """Each bound as given, else as captured, else by default. It gains a week that is now over."""
    known = next((capture.window for capture in filter(_has_window, captures.values())), None)
    start = settings.start or (known.start if known else shift_month(day, -3))
    end = settings.end or (known.end if known else day)
    has_grown = known and known.next_week and known.next_week <= str(settled_day())
    if known and (start, end) == (known.start, known.end) and not (settings.refresh or has_grown):
        return known
    return Window.between(start, end, settled_day())


def decide(
    report: Path,
    source: Source,
    captures: Mapping[Source, Capture],
    settings: Settings,
    curated: Curated,
) -> Decision:
    """Whether a run reads a source that is scored. `captures` are those of such sources."""
    require_not_ahead(day := date.fromisoformat(report.name))
    current, archive = captures.get(source), captures.get(ARCHIVE)
    if source.name not in settings.may_read:
        window = (archive and archive.window) or choose_window(day, captures, settings)
        return Decision("reuse" if current else "skip", "", window, current)
    window = choose_window(day, captures, settings)
    unfinished = report / "capture" / f"{source}{UNFINISHED}"

    if settings.refresh:
        why = "it was asked for"
    elif settings.accept_removals and (attempt := Capture.read(unfinished)) and attempt.withheld():
        why = "the removals that a refresh found are accepted"
    elif current is None:
        if archive and not archive.has_receipts and archive.weeks == window.weeks:
            return Decision("skip", "", window, None)
        why = "this date has no capture"
    elif _has_window(current) and not _covers(current, window, settings):
        if current.kind == "imported":
            raise UserError(
                f"{report.name} was imported with the weeks {current.weeks[0]} to "
                f"{current.weeks[-1]}. Unset start and end. {KEEP_IMPORTED}"
            )
        why = "the window is not the one that was captured"
    elif current.unobserved(curated):
        return Decision("resume", "the capture is incomplete", window, current, current)
    else:
        return Decision("reuse", "", window, current)

    return Decision("read", why, window, current)


def _has_window(capture: Capture) -> bool:
    """A science table without receipts has no window, only the weeks that had data."""
    return capture.source.is_primary or capture.has_receipts


def _covers(capture: Capture, window: Window, settings: Settings) -> bool:
    is_given = settings.start or settings.end
    return capture.weeks == window.weeks if is_given else set(window.weeks) <= set(capture.weeks)


def _is_recent(capture: Capture, limit: timedelta) -> bool:
    return datetime.now(UTC) - datetime.fromisoformat(capture.captured_at) < limit


def explain_asking(
    witness: Source,
    kept: Capture | None,
    decisions: Mapping[Source, Decision],
    settings: Settings,
    sealed_at: str,
) -> str:
    """Why a run asks a witness, or nothing if it does not.

    `decisions` are those for the sources that are scored, and `sealed_at` is empty until a seal.
    """
    if witness.name not in settings.may_read or not witness.locate(settings):
        return ""
    window = decisions[ARCHIVE].window
    spoken_for = kept.report if kept and witness.knows_only_now and kept.checksum else None
    if spoken_for and not is_current(spoken_for, window.stop_day, today()):
        return ""  # What it says today must not replace what it said at the time.
    if settings.refresh:
        return "it was asked for"
    captures = [decision.current for decision in decisions.values() if decision.current]
    is_reading = any(decision.action == "read" for decision in decisions.values())
    if not (is_reading or any(_is_recent(capture, _SITTING) for capture in captures)):
        return ""
    is_as_asked = kept and kept.read_with == settings.disclose(*witness.located_by)
    if kept and kept.may_pass and is_as_asked:
        return "it did not answer last time"
    # A clone or a restored packet must give what was sealed, whatever its settings are.
    if not is_reading and all(sealed_at >= capture.captured_at for capture in captures):
        return ""
    # A report from weekly tables reads no source, so it reaches no public host unless told to.
    has_receipts = is_reading or any(capture.has_receipts for capture in captures)
    if not (has_receipts or settings.is_own(witness.located_by[0])):
        return ""
    if kept is None:
        return "it has not been asked for this date"
    if kept.weeks != window.weeks:
        return "the window is not the one that it was asked about"
    return "" if is_as_asked else "its settings have changed"
