"""Delete old working folders, once their every capture is safe in both copies."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from kpibook.config.settings import Settings
from kpibook.errors import UserError
from kpibook.extras.backup.copies import fetch_packet, label_copies, last_passed
from kpibook.extras.backup.ledger import Ledger
from kpibook.extras.backup.targets import open_target
from kpibook.files import list_files
from kpibook.record.history import History
from kpibook.record.report import Report
from kpibook.runner.what_if import WHAT_IF
from kpibook.sources import WITNESSES
from kpibook.sources.source import WITNESS_STAGE
from kpibook.weeks import is_date

_OURS = re.compile(
    r"\.(jobs|stamps)/.*|sealed\.json|comparison\.txt|capture/\w+/attempt-\d+\.ipynb"
    r"|notebooks/crawl_baseline\.\w+|unparsed/\w+\.txt"
    rf"|notebooks/{WITNESS_STAGE}\.\w+|capture/({'|'.join(WITNESSES)})/\w+\.(json|csv|txt)"
)
"""Files of kpibook's own that a packet may lack."""


def judge_folders(settings: Settings, keep: int) -> Iterator[tuple[Path, str | None]]:
    """Each dated folder but the newest `keep`, with the reason to keep it, or None."""
    history, ledger = History(settings.workspace), Ledger.read(settings.results_dir)
    found = (
        it for it in settings.results_dir.glob("*") if is_date(it.name) and not it.is_symlink()
    )
    for folder in sorted(found, reverse=True)[keep:][::-1]:
        sealed = history.get(folder.name)
        if sealed is None:
            yield folder, "it was never sealed"
        elif not last_passed(str(sealed), ledger, settings.archives):
            yield folder, "its current revision has not passed a drill from both copies"
        else:
            yield folder, _what_would_be_lost(folder, sealed) or _what_has_gone(settings, sealed)


def delete_folders(results: Path, folders: Sequence[Path]) -> None:
    """Each is renamed first, so that a kill cannot leave half a capture in force."""
    for unfinished in results.glob(".*.pruned.tmp"):
        shutil.rmtree(unfinished)
    for folder in folders:
        shutil.rmtree(folder.rename(folder.with_name(f".{folder.name}.pruned.tmp")))


def _what_has_gone(settings: Settings, sealed: Report) -> str | None:
    """The drill may be weeks old."""
    try:
        with tempfile.TemporaryDirectory() as scratch:
            for label, place in label_copies(settings).items():
                fetch_packet(
                    open_target(label, place), str(sealed), sealed.packet.listed, Path(scratch)
                )
    except UserError as error:
        return str(error)
    return None


def _what_would_be_lost(folder: Path, sealed: Report) -> str | None:
    if sealed.packet.find_damage():
        return "its packet in published/ is damaged"
    for source, own in Report(folder).captures.items():
        if (
            source not in sealed.captures
            or own.fingerprint() != sealed.captures[source].fingerprint()
        ):
            return f"its {source} capture is newer than its revision"
    for witness, said in Report(folder).witnesses.items():
        if said.checksum not in (None, sealed.document.witnesses.get(witness.name)):
            return f"its {witness} capture is newer than its revision"
    packed = sealed.packet.read_all()
    for name, path in list_files(folder).items():
        # No rerun gives back an edited note, a table placed by hand or a baseline's crawl.
        is_unique = name == "kpi_notes.md" or name.startswith(("weekly_", "baseline/"))
        if name in packed and is_unique and path.read_bytes() != packed[name]:
            return f"{name} differs from the sealed one"
        plain = name.removeprefix(f"{WHAT_IF}/")
        if plain not in packed and not _OURS.fullmatch(plain):
            return f"{name} is in no packet"
    return None
