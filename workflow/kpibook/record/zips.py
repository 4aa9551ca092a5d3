"""A packet or a bundle as a ZIP: writing one, and opening one that anybody may have made.

A bundle holds a period's packet and each packet that the period rests on.
"""

import io
import re
import shutil
import stat
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from kpibook.errors import UserError
from kpibook.files import list_files, sha256
from kpibook.record.bag import DECLARATION, Bag, choose_mode, is_litter
from kpibook.record.packet import README
from kpibook.weeks import is_date

MAX_BYTES = 2**30
MAX_FILES = 5000

_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA)
_STEP_BYTES = 4096
"""zipfile unpacks all that it reads at once. Of bzip2, even this much can be gigabytes."""


def read_entries(
    file: BinaryIO, name: object, max_bytes: int = MAX_BYTES
) -> Iterator[tuple[zipfile.ZipInfo, bytes]]:
    """Each file of a ZIP that is within the limits. zipfile stops at an entry's stated size."""
    try:
        with zipfile.ZipFile(file) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            require_within_limits(name, [entry.file_size for entry in entries], max_bytes)
            if any(entry.compress_type not in _BOUNDED_METHODS for entry in entries):
                raise UserError(
                    f"{name} is packed by a method that kpibook does not read, such as bzip2. "
                    "Unpack it, and pack it again as an ordinary ZIP."
                )
            for entry in entries:
                with archive.open(entry) as source:
                    shutil.copyfileobj(source, content := io.BytesIO(), _STEP_BYTES)
                yield entry, content.getvalue()
    except UserError:
        raise
    except Exception as error:  # Each method, and each field of a header, fails in its own way.
        cause = str(error) or "it is cut short"
        raise UserError(f"{name} is not a sound ZIP ({cause}). Get a new copy.") from None


def require_within_limits(name: object, sizes: list[int], max_bytes: int = MAX_BYTES) -> None:
    if len(sizes) > MAX_FILES or sum(sizes) > max_bytes:
        raise UserError(
            f"{name} is over the limit of {MAX_FILES:,} files or {max_bytes >> 20:,} MiB unpacked."
        )


_COMPRESSED = (".gz", ".png", ".xlsx", ".zip")


def encode_zip(files: Mapping[str, bytes], top: str, plain: bool = False) -> bytes:
    """A ZIP with its entries sorted and undated. `plain` is uncompressed, as format 1 had it."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in sorted(files.items()):
            entry, mode = zipfile.ZipInfo(f"{top}/{name}"), 0o644 if plain else choose_mode(name)
            entry.create_system, entry.external_attr = 3, (stat.S_IFREG | mode) << 16
            is_stored = plain or name.endswith(_COMPRESSED)
            archive.writestr(
                entry, content, zipfile.ZIP_STORED if is_stored else zipfile.ZIP_DEFLATED
            )
    return data.getvalue()


def holds(path: Path, bag: Bag) -> bool:
    """Whether a ZIP is of just this bag. Its bytes cannot tell, as they depend on the zlib."""
    try:
        with path.open("rb") as file:
            found = sorted(
                (entry.filename, sha256(data)) for entry, data in read_entries(file, path)
            )
    except (OSError, UserError):
        return False
    return found == [
        (f"{bag.folder.name}/{name}", checksum) for name, checksum in bag.checksums.items()
    ]


@contextmanager
def unpacked(packet: Path) -> Iterator[Path]:
    """A folder as it is, or a ZIP in scratch space. One that only wraps another is passed over."""
    if not packet.exists():
        raise UserError(f"{packet} does not exist. Give a packet's folder or its ZIP.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = packet if packet.is_dir() else Path(scratch)
        if not packet.is_dir():
            try:
                _unpack(packet, folder)
            except (NotADirectoryError, FileExistsError) as error:
                raise UserError(f"{packet} is not a sound ZIP ({error}). Get a new copy.") from None
        inside = [
            path
            for path in folder.iterdir()
            if not is_litter(f"{path.name}/" if path.is_dir() else path.name)
        ]
        bags = [path for path in inside if (path / DECLARATION).is_file()]
        if packet.is_dir() and len(bags) == 1 and not (folder / DECLARATION).exists():
            inside = bags  # As with a bag beside its own ZIP.
        yield inside[0] if len(inside) == 1 and inside[0].is_dir() else folder


@contextmanager
def open_bag(packet: Path) -> Iterator[Bag]:
    with unpacked(packet) as folder:
        if not (folder / DECLARATION).is_file():
            raise UserError(
                f"{packet} is not one packet. Give the folder that holds {DECLARATION}, or its ZIP."
            )
        yield Bag(folder)


def _unpack(packet: Path, folder: Path) -> None:
    with packet.open("rb") as file:
        for entry, content in read_entries(file, packet):
            name, is_link = entry.filename, stat.S_ISLNK(entry.external_attr >> 16)
            if re.search(r"(^|/)\.{0,2}(/|$)|[\\:]", name) or is_link:
                raise UserError(f"{packet} is refused: the entry {name!r} leads out of its folder.")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as target:
                target.write(content)


@dataclass(frozen=True)
class OpenPacket:
    """A packet from anywhere that has been unpacked, and not yet checked."""

    place: Path
    """The packet's folder or its ZIP."""
    bag: Bag
    reports: Sequence[Path] = ()
    """The other packets of its bundle, if it came in one."""


@contextmanager
def open_packet(given: Path) -> Iterator[OpenPacket]:
    """A packet or a bundle, as a folder or a ZIP. For a bundle, that gives its period."""
    with unpacked(given) as folder:
        if (folder / DECLARATION).is_file():
            yield OpenPacket(folder if given.is_dir() else given, Bag(folder))
            return
        places = _list_places(folder.absolute())
        periods = [place for place in places if not is_date(place.parent.name)]
        if len(periods) != 1 or not (folder / README).is_file():
            raise UserError(
                f"{given} is not one packet. Give the folder that holds {DECLARATION}, its ZIP, "
                "or a bundle."
            )
        _require_nothing_else(folder.absolute(), places)
        with open_bag(periods[0]) as bag:
            yield OpenPacket(periods[0], bag, [place for place in places if place not in periods])


def _list_places(bundle: Path) -> list[Path]:
    """Each packet's ZIP, or its folder where somebody has unpacked the ZIP and deleted it."""
    zips = {
        path
        for path in bundle.glob("*/*.zip")
        if not is_litter(path.relative_to(bundle).as_posix())
    }
    bags = (path.parent for path in bundle.glob(f"*/*/{DECLARATION}"))
    return sorted([*zips, *(bag for bag in bags if bag.with_suffix(".zip") not in zips)])


def _require_nothing_else(bundle: Path, places: Sequence[Path]) -> None:
    """A reader would take any page in a verified bundle to be verified."""
    bags = {place.with_suffix("") for place in places}
    for name, path in list_files(bundle).items():
        if not (name == README or is_litter(name) or path in places or bags & {*path.parents}):
            raise UserError(f"The bundle holds {name!r}, which is in none of its packets.")
    for place in places:
        copy = Bag(place.with_suffix(""))
        if place.is_file() and copy.folder.exists() and (copy.check() or not holds(place, copy)):
            raise UserError(
                f"{copy.folder.relative_to(bundle)} in the bundle is not what the ZIP beside it "
                "holds. Delete that folder."
            )
