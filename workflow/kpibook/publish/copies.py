"""The two archive copies: fill them, drill them, and rebuild `results/` from them."""

import tempfile
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import combinations
from pathlib import Path

from kpibook.config.settings import Destination, Settings
from kpibook.errors import UserError, count, raise_all
from kpibook.evidence.bag import open_bag
from kpibook.evidence.manifest import FILE, Manifest, Revision, edit_manifest
from kpibook.evidence.seal import admit
from kpibook.files import sha256
from kpibook.locks import RUN, hold_lock
from kpibook.publish.ledger import Ledger
from kpibook.publish.site import read_checked
from kpibook.publish.targets import IMMUTABLE, REVALIDATE, Target, identify, open_target, overlap
from kpibook.stages.folder import restore_packet, unpack_report
from kpibook.weeks import WEEK


def label_copy(number: int) -> str:
    return f"archive {number}"


def insist_independent(settings: Settings) -> None:
    if len(settings.archives) != 2:
        raise UserError("`archives` in config.yaml must list two places that cannot fail together.")
    places = {label_copy(n): it for n, it in enumerate(settings.archives, 1)}
    places |= {"results/": Destination(url=str(settings.results_dir))}
    places |= {"the site": settings.publish} if settings.publish else {}
    for (name, one), (other_name, other) in combinations(places.items(), 2):
        if name.startswith("archive") and overlap(one, other):
            raise UserError(f"{name} and {other_name} share a folder or bucket. Give each its own.")


def list_revisions(manifest: Manifest) -> dict[str, Revision]:
    return {f"{name}/{it.revision}": it for name, it in manifest.every_revision()}


def preserve(results: Path, copy: Target, ledger: Ledger) -> str:
    """Upload each ZIP that the copy lacks or that failed its drill there, then the manifest."""
    manifest = Manifest.read(results / "published")
    copy.check_safe_for_archive()
    copy.insist_not_ahead(FILE, manifest)
    sizes, held = copy.sizes(), ledger.preserved.setdefault(copy.identity, [])
    uploaded = 0
    for key, listed in list_revisions(manifest).items():
        name, drill = f"{key}.zip", ledger.drills.get(key)
        local = results / "published" / name
        is_suspect = key not in held or (drill is not None and copy.identity not in drill.passed)
        if (
            not is_suspect
            and name in sizes
            and not (local.exists() and sizes[name] != local.stat().st_size)
        ):
            continue
        if sha256(copy.get(name) or b"") != listed.sha256["zip"]:
            copy.put(
                name, read_checked(results, f"published/{name}", listed.sha256["zip"]), IMMUTABLE
            )
            uploaded += 1
        held += [key] * (key not in held)
    if manifest.periods and copy.get(FILE) != (data := manifest.encode()):
        copy.put(FILE, data, REVALIDATE)
    return f"{copy.label}: {count(uploaded, 'packet')} uploaded, {len(held)} held."


def last_passed(key: str, ledger: Ledger, archives: Sequence[Destination]) -> datetime | None:
    """When a revision last passed from both copies. None if it never did, or has failed since."""
    drill = ledger.drills.get(key)
    if drill is None or not archives or any(identify(it) not in drill.passed for it in archives):
        return None
    return datetime.fromisoformat(drill.checked_at)


def choose_drill(manifest: Manifest, ledger: Ledger, archives: Sequence[Destination]) -> str | None:
    """One that failed, else one never checked, else the oldest check if that is a week old."""
    revisions = list_revisions(manifest)
    passed = {key: last_passed(key, ledger, archives) for key in revisions}
    waiting = [key for key, when in passed.items() if when is None]
    if waiting:
        return min(waiting, key=lambda key: (key not in ledger.drills, revisions[key].sealed_at))
    due = {key: when for key, when in passed.items() if when and datetime.now(UTC) - when >= WEEK}
    return min(due, key=due.__getitem__, default=None)


def drill(copy: Target, key: str, listed: Revision) -> str:
    """Fetch a packet, restore it into a scratch folder, and replay it."""
    with tempfile.TemporaryDirectory() as scratch:
        packet = _fetch(copy, key, listed, Path(scratch))
        try:
            restore_packet(packet, Path(scratch, "restored"))
        except UserError as error:
            cause = str(error).replace(scratch, "")
            raise UserError(
                f"{copy.label}: {key} does not replay: {cause} Run `kpibook verify` on it."
            ) from None
    return f"{copy.label}: {key} was restored and replayed."


def _fetch(copy: Target, key: str, listed: Revision, scratch: Path) -> Path:
    data = copy.get(f"{key}.zip")
    if data is None or sha256(data) != listed.sha256["zip"]:
        raise UserError(
            f"{copy.label}: {key}.zip is {'missing' if data is None else 'corrupt'}. Find out why; "
            "the next `kpibook maintain` uploads it again from results/."
        )
    (scratch / "packet.zip").write_bytes(data)
    return scratch / "packet.zip"


def recover(settings: Settings, only: int | None) -> Iterator[str]:
    """Bring back every revision that `results/` lacks, from whichever copy has it whole."""
    chosen = [(n, it) for n, it in enumerate(settings.archives, 1) if only in (None, n)]
    if not chosen:
        raise UserError("There is no such archive. List both under `archives` in config.yaml.")
    copies: list[tuple[Target, Manifest]] = []
    for number, destination in chosen:
        try:
            copy = open_target(label_copy(number), destination)
            if (manifest := copy.read_manifest(FILE)) is None:
                raise UserError(f"{copy.label} has no sound manifest.")
            copies.append((copy, manifest))
        except UserError as error:
            yield str(error)
    if not copies:
        raise UserError(
            "No copy could be read. `kpibook restore` takes any ZIP that you can fetch by hand."
        )
    copies.sort(key=lambda pair: -len(pair[1].every_revision()))
    with hold_lock(settings.results_dir, RUN):
        yield from _recover_from([copy for copy, _ in copies], copies[0][1], settings.results_dir)


def _recover_from(copies: list[Target], kept: Manifest, results: Path) -> Iterator[str]:
    published, lost = results / "published", []
    standing = Manifest.read(published).periods
    for key, listed in list_revisions(kept).items():
        causes = []
        for copy in (
            copies
            if not ((published / key).is_dir() and key in list_revisions(Manifest.read(published)))
            else ()
        ):
            try:
                with (
                    tempfile.TemporaryDirectory() as scratch,
                    open_bag(_fetch(copy, key, listed, Path(scratch))) as bag,
                ):
                    admit(published, bag, current=False)
                yield f"{key}: recovered from {copy.label}"
                break
            except UserError as error:
                causes.append(str(error).partition(". ")[0])
        lost += [
            f"{'; '.join(causes)}. Try the other copy, or an earlier version in the bucket."
        ] * (len(causes) == len(copies))
    with edit_manifest(published) as manifest:
        for name, entry in manifest.periods.items():
            if (old := kept.periods.get(name)) and entry.find(old.current) and name not in standing:
                entry.current, entry.basis = old.current, old.basis
                entry.previous = old.previous if old.previous and entry.find(old.previous) else None
            entry.sent = entry.sent or [it for it in (old.sent if old else ()) if entry.find(it)]
    for name, entry in manifest.periods.items():
        if not (results / name).exists():
            unpack_report(published / name / entry.current / "data", results / name)
    raise_all(lost)
