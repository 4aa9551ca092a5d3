"""The two archive copies: fill them and drill them."""

import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import combinations
from pathlib import Path

from kpibook.config.settings import Destination, Settings
from kpibook.errors import UserError, count
from kpibook.extras.backup.ledger import Ledger
from kpibook.extras.backup.restore import restore_packet
from kpibook.extras.backup.targets import (
    IMMUTABLE,
    REVALIDATE,
    Target,
    identify,
    open_target,
    overlap,
)
from kpibook.files import sha256
from kpibook.model.workspace import PUBLISHED, Workspace
from kpibook.record.manifest import FILE, MEND, Manifest, Revision
from kpibook.record.packet import Packet, read_checked
from kpibook.weeks import WEEK


def label_copies(settings: Settings) -> dict[str, Destination]:
    return {f"archive {number}": place for number, place in enumerate(settings.archives, 1)}


def require_independent(settings: Settings) -> None:
    if len(settings.archives) != 2:
        raise UserError("`archives` in config.yaml must list two places that cannot fail together.")
    places = label_copies(settings)
    places |= {"results/": Destination(url=str(settings.results_dir))}
    places |= {"the site": settings.publish} if settings.publish else {}
    for (name, one), (other_name, other) in combinations(places.items(), 2):
        if name.startswith("archive") and overlap(one, other):
            raise UserError(f"{name} and {other_name} share a folder or bucket. Give each its own.")


def list_revisions(manifest: Manifest) -> dict[str, Revision]:
    return {f"{name}/{it.revision}": it for name, it in manifest.every_revision()}


def preserve(label: str, place: Destination, workspace: Workspace, ledger: Ledger) -> str:
    """Upload each ZIP that the copy lacks or that failed its drill there, then the manifest."""
    manifest, copy = Manifest.read(workspace.published), open_target(label, place)
    copy.check_safe_for_archive(was_used=bool(ledger.preserved.get(copy.identity)))
    copy.require_not_ahead(FILE, manifest)
    names, held = copy.sizes().keys(), ledger.preserved.setdefault(copy.identity, [])
    uploaded = 0
    for key, listed in list_revisions(manifest).items():
        name, checksum = f"{key}.zip", listed.sha256["zip"]
        has_failed = f"{label} drill of {key}" in ledger.failures
        is_known_good = key in held and name in names and not has_failed
        if not is_known_good and sha256(copy.get(name) or b"") != checksum:
            copy.put(
                name, read_checked(workspace.results, f"{PUBLISHED}/{name}", checksum), IMMUTABLE
            )
            uploaded += 1
        if key not in held:
            held.append(key)
    if manifest.periods and copy.get(FILE) != (data := manifest.encode()):
        copy.put(FILE, data, REVALIDATE)
    return f"{copy.label}: {count(uploaded, 'packet')} uploaded, {len(held)} held."


def last_passed(key: str, ledger: Ledger, archives: Sequence[Destination]) -> datetime | None:
    """When a revision last passed from both copies. None if it never did, or has failed since."""
    drill = ledger.drills.get(key)
    if drill is None or not archives or any(identify(it) not in drill.passed for it in archives):
        return None
    return datetime.fromisoformat(drill.checked_at)


def choose_drills(manifest: Manifest, ledger: Ledger, archives: Sequence[Destination]) -> list[str]:
    """Each that failed last time, then the next in the rotation.

    That is one never checked, or else the oldest check, if it is a week old.
    """
    revisions, now = list_revisions(manifest), datetime.now(UTC)
    passed = {key: last_passed(key, ledger, archives) for key in revisions}
    failed = [
        key for key in revisions if key in ledger.drills and len(ledger.drills[key].passed) < 2
    ]
    new = [key for key, when in passed.items() if when is None and key not in failed]
    due = {key: when for key, when in passed.items() if when and now - when >= WEEK}
    queue = sorted(new, key=lambda key: revisions[key].sealed_at) + sorted(due, key=due.__getitem__)
    return failed + queue[:1]


def drill(label: str, place: Destination, key: str, listed: Revision) -> str:
    """Fetch a packet, restore it into a scratch folder, and replay it."""
    copy = open_target(label, place)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            packet = fetch_packet(copy, key, listed, Path(scratch))
            verdict = restore_packet(packet, Path(scratch, "restored"))
        except UserError as error:
            raise UserError(
                f"{str(error).replace(scratch, '')} So the drill of {key} failed. Find out why. "
                "The next `kpibook maintain` mends the copy from results/, and drills it again."
            ) from None
    if verdict.differences:
        return f"{label}: {key} was restored and is intact, but today's rules score it differently."
    return f"{label}: {key} was restored and replayed."


def check_original(workspace: Workspace, key: str, listed: Revision) -> None:
    if problems := open_revision(workspace, key, listed).find_damage():
        raise UserError(f"{key} is damaged in results/: {problems[0]}. {MEND}")


def open_revision(workspace: Workspace, key: str, listed: Revision) -> Packet:
    return Packet(workspace, key.partition("/")[0], listed)


def fetch_packet(copy: Target, key: str, listed: Revision | None, scratch: Path) -> Path:
    data = copy.get(f"{key}.zip")
    if data is None or (listed and sha256(data) != listed.sha256["zip"]):
        raise UserError(f"{copy.label}: {key}.zip is {'missing' if data is None else 'corrupt'}.")
    (scratch / "packet.zip").write_bytes(data)
    return scratch / "packet.zip"
