"""Find the old working folders that can go: those whose every capture is safe in both copies."""

from collections.abc import Iterator
from pathlib import Path

from kpibook.captures.capture import SOURCES, Capture
from kpibook.config.settings import Settings
from kpibook.evidence.bag import check_bag
from kpibook.evidence.derive import fingerprint_capture
from kpibook.evidence.history import History, Sealed
from kpibook.files import list_files
from kpibook.publish.copies import last_passed
from kpibook.publish.ledger import Ledger
from kpibook.weeks import is_date

_DISPOSABLE = (".stamps/", "what-if/", "baseline/", "capture/archive/", "capture/zarr/")


def judge_folders(settings: Settings, keep: int) -> Iterator[tuple[Path, str | None]]:
    """Each dated folder but the newest `keep`, with the reason to keep it, or None."""
    history, ledger = History(settings.results_dir), Ledger.read(settings.results_dir)
    folders = sorted(
        it for it in settings.results_dir.glob("*") if is_date(it.name) and not it.is_symlink()
    )
    for folder in folders[: max(len(folders) - keep, 0)]:
        sealed = history.get(folder.name)
        if sealed is None:
            yield folder, "it was never sealed"
        elif not last_passed(str(sealed), ledger, settings.archives):
            yield folder, "its current revision has not passed a drill from both copies"
        else:
            yield folder, _what_would_be_lost(folder, sealed)


def _what_would_be_lost(folder: Path, sealed: Sealed) -> str | None:
    if check_bag(sealed.folder.parent):
        return "its packet in published/ is damaged"
    for source in SOURCES:
        own, kept = Capture.find(folder, source), Capture.find(sealed.folder, source)
        if own and (kept is None or fingerprint_capture(own) != fingerprint_capture(kept)):
            return f"its {source} capture is newer than its revision"
    packed = list_files(sealed.folder)
    for name, path in list_files(folder).items():
        # The draft note is there to be edited, and a weekly table may have been placed by hand.
        is_editable = name == "kpi_notes.md" or name.startswith("weekly_")
        if name in packed and is_editable and path.read_bytes() != packed[name].read_bytes():
            return f"{name} differs from the sealed one"
        if name not in packed and not name.startswith((*_DISPOSABLE, "notebooks/crawl_baseline")):
            return f"{name} is in no packet"
    return None
