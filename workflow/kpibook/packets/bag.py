"""BagIt 1.0 bags (RFC 8493), and the ZIP that follows from a bag."""

import os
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
from kpibook.files import list_files, sha256, sha256_file, write_all

MANIFEST = "manifest-sha256.txt"
TAG_MANIFEST = "tagmanifest-sha256.txt"
MAX_BYTES = 2**30
MAX_FILES = 5000

_DECLARATION = b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"
_LINE = re.compile(r"([0-9a-f]{64})  (.+)")


def write_bag(
    folder: Path, payload: Mapping[str, bytes], info: Mapping[str, str], readme: bytes
) -> None:
    data = {f"data/{name}": content for name, content in payload.items()}
    oxum = f"{sum(map(len, data.values()))}.{len(data)}"
    lines = "".join(f"{key}: {value}\n" for key, value in {**info, "Payload-Oxum": oxum}.items())
    tags = {
        "bagit.txt": _DECLARATION,
        "bag-info.txt": lines.encode(),
        "README.txt": readme,
        MANIFEST: _manifest(data),
    }
    write_all(folder, {**data, **tags, TAG_MANIFEST: _manifest(tags)})


def _manifest(files: Mapping[str, bytes]) -> bytes:
    return "".join(f"{sha256(data)}  {name}\n" for name, data in sorted(files.items())).encode()


def check_bag(folder: Path) -> list[str]:
    """What is wrong with a bag's set of files and their checksums. Nothing, if it is whole."""
    if links := [path for path in folder.rglob("*") if path.is_symlink()]:
        return [f"{link.relative_to(folder)} is a link, not a file" for link in links]
    files, listed = list_files(folder), {}
    problems = [f"{name} is missing" for name in (TAG_MANIFEST, MANIFEST) if name not in files]
    if problems:
        return problems
    for name in (TAG_MANIFEST, MANIFEST):
        for number, line in enumerate(files[name].read_text("utf-8", "replace").splitlines(), 1):
            if (match := _LINE.fullmatch(line)) and match[2] not in listed:
                listed[match[2]] = match[1]
            else:
                problems.append(f"{name}:{number} is not a checksum and a new file name")
    del files[TAG_MANIFEST]
    problems += [f"{name} is missing" for name in sorted({*listed, "bagit.txt"} - files.keys())]
    for name, path in files.items():
        if name not in listed:
            problems.append(f"{name} is not in the manifest")
        elif sha256_file(path) != listed[name]:
            problems.append(f"{name} does not match its checksum")
    return problems


def write_zip(bag: Path, target: Path, top: str) -> None:
    """Sorted, undated and uncompressed: deflate's bytes differ from one zlib to the next."""
    with target.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            for name, path in list_files(bag).items():
                entry = zipfile.ZipInfo(f"{top}/{name}")
                entry.create_system, entry.external_attr = 3, (stat.S_IFREG | 0o644) << 16
                archive.writestr(entry, path.read_bytes())
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def open_bag(packet: Path) -> Iterator[Path]:
    """The folder of a packet, unpacked to scratch space if it is a ZIP."""
    if packet.is_dir():
        yield _find_bag(packet, packet)
    elif not packet.exists():
        raise UserError(f"{packet} does not exist. Give a packet's folder or its ZIP.")
    else:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                _unpack(packet, Path(scratch))
            except (
                zipfile.BadZipFile,
                zlib.error,
                EOFError,
                RuntimeError,
                NotADirectoryError,
                FileExistsError,
            ) as error:
                raise UserError(f"{packet} is not a sound ZIP ({error}). Get a new copy.") from None
            yield _find_bag(Path(scratch), packet)


def _find_bag(folder: Path, packet: Path) -> Path:
    found = [it.parent for it in [*folder.glob("bagit.txt"), *folder.glob("*/bagit.txt")]]
    if folder in found:
        return folder
    if len(found) != 1 or (packet.is_file() and len(list(folder.iterdir())) > 1):
        raise UserError(
            f"{packet} is not one packet. Give the folder that holds bagit.txt, or its ZIP."
        )
    return found[0]


def _unpack(packet: Path, folder: Path) -> None:
    with zipfile.ZipFile(packet) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        # zipfile stops at an entry's stated size, so these sums bound what is written.
        if len(entries) > MAX_FILES or sum(entry.file_size for entry in entries) > MAX_BYTES:
            raise UserError(
                f"{packet} is over the limit of {MAX_FILES:,} files or {MAX_BYTES >> 30} GiB."
            )
        for entry in entries:
            name = entry.filename
            if re.search(r"(^|/)\.{0,2}(/|$)|[\\:]", name) or stat.S_ISLNK(
                entry.external_attr >> 16
            ):
                raise UserError(f"{packet} is refused: the entry {name!r} leads out of its folder.")
        for entry in entries:
            (folder / entry.filename).parent.mkdir(parents=True, exist_ok=True)
            with archive.open(entry) as source, (folder / entry.filename).open("xb") as target:
                shutil.copyfileobj(source, target)
