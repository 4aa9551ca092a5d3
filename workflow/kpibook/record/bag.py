"""BagIt 1.0 bags (RFC 8493): a folder of files with their checksums."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kpibook.errors import UserError
from kpibook.files import CHECKPOINTS, list_files, read_sealed, sha256, write_all

DECLARATION = "bagit.txt"
MANIFEST = "manifest-sha256.txt"
TAG_MANIFEST = "tagmanifest-sha256.txt"

_LINE = re.compile(r"([0-9a-f]{64})  (.+)")
_LITTER = re.compile(
    rf"(^|/)({re.escape(CHECKPOINTS)}/|__MACOSX/|\.virtual_documents/"
    r"|(\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini|~\$[^/]*|\.~lock\.[^/]*#)$)"
)


def is_litter(name: str) -> bool:
    """Whether JupyterLab, a file manager or a spreadsheet leaves such a file where it looks."""
    return _LITTER.search(name) is not None


def choose_mode(name: str) -> int:
    """JupyterLab saves any open notebook by itself, unless it is read-only."""
    return 0o444 if name.endswith(".ipynb") else 0o644


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    write_all(folder, files)
    for path in (folder / name for name in files if not choose_mode(name) & 0o200):
        path.chmod(path.stat().st_mode & choose_mode(path.name))


def encode_bag(
    payload: Mapping[str, bytes], info: Mapping[str, str], readme: bytes
) -> dict[str, bytes]:
    data = {f"data/{name}": content for name, content in payload.items()}
    oxum = f"{sum(map(len, data.values()))}.{len(data)}"
    lines = "".join(f"{key}: {value}\n" for key, value in {**info, "Payload-Oxum": oxum}.items())
    tags = {
        DECLARATION: b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n",
        "bag-info.txt": lines.encode(),
        "README.txt": readme,
        MANIFEST: _manifest(data),
    }
    return {**data, **tags, TAG_MANIFEST: _manifest(tags)}


def _manifest(files: Mapping[str, bytes]) -> bytes:
    return "".join(f"{sha256(data)}  {name}\n" for name, data in sorted(files.items())).encode()


@dataclass
class Bag:
    """Every read is held to the file's checksum."""

    folder: Path
    vouched: str | None = None
    """The tag manifest's checksum as a manifest lists it. All the others follow from it."""

    @cached_property
    def _found(self) -> dict[str, Path]:
        return list_files(self.folder)

    @cached_property
    def checksums(self) -> dict[str, str]:
        """The checksum of each file that belongs to the bag, by its name."""
        tags = self._found.get(TAG_MANIFEST)
        listed = {TAG_MANIFEST: self.vouched or sha256(tags.read_bytes() if tags else b"")}
        for name in (TAG_MANIFEST, MANIFEST):
            text = self._read(name, listed.get(name, "")).decode("utf-8", "replace")
            for number, line in enumerate(text.splitlines(), 1):
                if not (match := _LINE.fullmatch(line)) or match[2] in listed:
                    raise UserError(f"{name}:{number} is not a checksum and a new file name")
                listed[match[2]] = match[1]
        return dict(sorted(listed.items()))

    def read(self, name: str) -> bytes:
        return self._read(name, self.checksums.get(name, ""))

    def _read(self, name: str, checksum: str) -> bytes:
        if name not in self._found:
            raise UserError(f"{name} is missing")
        if (data := read_sealed(self._found[name], checksum)) is None:
            cause = "does not match its checksum" if checksum else "is not in the manifest"
            raise UserError(f"{name} {cause}")
        return data

    def read_all(self) -> dict[str, bytes]:
        return {name: self.read(name) for name in self.checksums}

    def check(self, matters: Callable[[str], object] = bool) -> list[str]:
        """What is wrong with the bag's files that matter. The list is empty if they are whole."""
        if links := [path for path in self.folder.rglob("*") if path.is_symlink()]:
            return [f"{link.relative_to(self.folder)} is a link, not a file" for link in links]
        try:
            names = {
                *self.checksums,
                DECLARATION,
                *(name for name in self._found if not is_litter(name)),
            }
        except UserError as error:
            return [str(error)]
        problems = []
        for name in filter(matters, sorted(names)):
            try:
                self.read(name)
            except UserError as error:
                problems.append(str(error))
        return problems
