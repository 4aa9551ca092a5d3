"""A packet's ZIP: writing one, and unpacking one that anybody may have made."""

import io
import re
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kpibook.errors import UserError
from kpibook.files import sha256
from kpibook.model.bag import DECLARATION, Bag, choose_mode, is_litter

MAX_BYTES = 2**30
MAX_FILES = 5000
UNSOUND = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
"""What reading a damaged ZIP may raise."""

_COMPRESSED = (".gz", ".png", ".xlsx", ".zip")


def encode_zip(files: Mapping[str, bytes], top: str, plain: bool = False) -> bytes:
    """Sorted and undated. `plain` is uncompressed, as format 1 had it."""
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


def list_entries(archive: zipfile.ZipFile, name: object) -> list[zipfile.ZipInfo]:
    """Its files, if they are within the limits. zipfile stops at an entry's stated size."""
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    insist_within_limits(name, [entry.file_size for entry in entries])
    return entries


def insist_within_limits(name: object, sizes: list[int]) -> None:
    if len(sizes) > MAX_FILES or sum(sizes) > MAX_BYTES:
        raise UserError(
            f"{name} is over the limit of {MAX_FILES:,} files or {MAX_BYTES >> 30} GiB."
        )


def holds(path: Path, bag: Bag) -> bool:
    """Whether a ZIP is of just this bag. Its bytes cannot tell, as they depend on the zlib."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = list_entries(archive, path)
            found = sorted((it.filename, sha256(archive.read(it))) for it in entries)
    except (*UNSOUND, OSError, UserError):
        return False
    return found == [(f"{bag.folder.name}/{name}", it) for name, it in bag.checksums.items()]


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
            except (*UNSOUND, NotADirectoryError, FileExistsError) as error:
                raise UserError(f"{packet} is not a sound ZIP ({error}). Get a new copy.") from None
        inside = [it for it in folder.iterdir() if not is_litter(it.name + "/" * it.is_dir())]
        bags = [it for it in inside if (it / DECLARATION).is_file()]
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
    with zipfile.ZipFile(packet) as archive:
        entries = list_entries(archive, packet)
        for entry in entries:
            name, is_link = entry.filename, stat.S_ISLNK(entry.external_attr >> 16)
            if re.search(r"(^|/)\.{0,2}(/|$)|[\\:]", name) or is_link:
                raise UserError(f"{packet} is refused: the entry {name!r} leads out of its folder.")
        for entry in entries:
            (folder / entry.filename).parent.mkdir(parents=True, exist_ok=True)
            with archive.open(entry) as source, (folder / entry.filename).open("xb") as target:
                shutil.copyfileobj(source, target)
