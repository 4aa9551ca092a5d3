"""Delete old working folders, once their every capture is safe in both copies."""

import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from kpibook.config.settings import Settings
from kpibook.errors import UserError
from kpibook.extras.backup.ledger import Ledger
from kpibook.extras.backup.targets import Target, open_copies
from kpibook.files import list_files
from kpibook.record.history import History
from kpibook.record.report import Report
from kpibook.runner.what_if import WHAT_IF
from kpibook.sources import WITNESSES
from kpibook.sources.source import WITNESS_STAGE
from kpibook.weeks import is_date

_OURS = re.compile(
    r"\.(jobs|stamps)/.*|sealed\.json|comparison\.txt|capture/\w+/(attempt-\d+\.ipynb|\.gitignore)"
    r"|notebooks/crawl_baseline\.\w+|unparsed/\w+\.txt"
    rf"|notebooks/{WITNESS_STAGE}\.\w+|capture/({'|'.join(WITNESSES)})/\w+\.(json|csv|txt)"
)
"""Files of kpibook's own that a packet may lack."""


def judge_folders(settings: Settings, keep: int) -> Iterator[tuple[Path, str | None]]:
    """Each dated folder but the newest `keep`, with the reason to keep it, or None."""
    history, ledger = History(settings.workspace), Ledger.read(settings.results_dir)
    folders, copies = sorted(settings.results_dir.glob("*"), reverse=True), open_copies(settings)
    dated = [folder for folder in folders if is_date(folder.name) and not folder.is_symlink()]
    for folder in dated[keep:][::-1]:
        if (sealed := history.get(folder.name)) is None:
            yield folder, "it was never sealed"
        elif not ledger.last_passed(str(sealed), copies):
            yield folder, "its current revision has not passed a drill from both copies"
        else:
            yield folder, _find_unsealed(folder, sealed) or _check_copies(copies, sealed)


def delete_folders(results: Path, folders: Sequence[Path]) -> None:
    """Each folder is renamed first, so that a kill cannot leave half a capture in force."""
    for unfinished in results.glob(".*.pruned.tmp"):
        shutil.rmtree(unfinished)
    for folder in folders:
        shutil.rmtree(folder.rename(folder.with_name(f".{folder.name}.pruned.tmp")))


def _check_copies(copies: list[Target], sealed: Report) -> str | None:
    """Why a copy no longer has the packet, if one does not. The drill may be weeks old."""
    try:
        for copy in copies:
            copy.read_packet(str(sealed), sealed.packet.listed)
    except UserError as error:
        return str(error)
    return None


def _find_unsealed(folder: Path, sealed: Report) -> str | None:
    """What a working folder holds that its packet could not give back."""
    if sealed.packet.find_damage():
        return "its packet in published/ is damaged"
    fingerprints = {source: capture.fingerprint() for source, capture in sealed.captures.items()}
    for source, capture in Report(folder).captures.items():
        if capture.fingerprint() != fingerprints.get(source):
            return f"its {source} capture is newer than its revision"
    for witness, capture in Report(folder).witnesses.items():
        if capture.checksum not in (None, sealed.document.witnesses.get(witness.name)):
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
