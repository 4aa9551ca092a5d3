"""A packet's ZIP: writing one, and unpacking one that anybody may have made."""

import io
import re
import stat
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kpibook.errors import UserError
from kpibook.files import sha256
from kpibook.model.bag import DECLARATION, Bag, choose_mode, is_litter
from kpibook.model.zip_entries import read_entries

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


def holds(path: Path, bag: Bag) -> bool:
    """Whether a ZIP is of just this bag. Its bytes cannot tell, as they depend on the zlib."""
    try:
        with path.open("rb") as file:
            found = sorted((it.filename, sha256(data)) for it, data in read_entries(file, path))
    except (OSError, UserError):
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
            except (NotADirectoryError, FileExistsError) as error:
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
    with packet.open("rb") as file:
        for entry, content in read_entries(file, packet):
            name, is_link = entry.filename, stat.S_ISLNK(entry.external_attr >> 16)
            if re.search(r"(^|/)\.{0,2}(/|$)|[\\:]", name) or is_link:
                raise UserError(f"{packet} is refused: the entry {name!r} leads out of its folder.")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as target:
                target.write(content)
