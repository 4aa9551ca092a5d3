"""A sealed packet in `published/`. Nothing is read from it without checking its checksum."""

from collections.abc import Callable, Sequence
from pathlib import Path

from kpibook.errors import UserError, name_some
from kpibook.files import read_sealed
from kpibook.model.tables import Files
from kpibook.model.workspace import PUBLISHED, Workspace
from kpibook.record.bag import TAG_MANIFEST, Bag
from kpibook.record.manifest import Revision

README = "README.txt"
EVIDENCE, SETTINGS, VERSIONS = PACKET_ONLY = "evidence.json", "settings.json", "versions.json"
_RECOVER = (
    "Run `kpibook recover`, which mends a packet's folder from the ZIP beside it, or the ZIP from "
    "the folder, after a conflict in git too. If both are damaged, it needs an archive copy, "
    "or you can restore them from git."
)
_MIXED = (
    "Two clones have each sealed this revision, and their files are mixed. Either side will do: "
    "run `kpibook recover`, and then `git add --all` and finish the merge or commit."
)


class Packet:
    """The folder and the ZIP of a revision that the manifest lists."""

    def __init__(self, workspace: Workspace, name: str, listed: Revision) -> None:
        self.name, self.listed, self._results = name, listed, workspace.results
        self.bag = Bag(workspace.packet(name, listed.revision), listed.sha256[TAG_MANIFEST])
        self.zip = self.bag.folder.with_suffix(".zip")

    def __str__(self) -> str:
        return f"{self.name}/{self.listed.revision}"

    @property
    def checksums(self) -> dict[str, str]:
        """The checksum of each file of the bag, by its name there."""
        try:
            return self.bag.checksums
        except UserError as error:
            raise self.describe_damage([str(error)]) from None

    def find_checksum(self, name: str) -> str | None:
        """The checksum of a file in `data/`, if the packet has that file."""
        return self.listed.sha256.get(f"data/{name}") or self.checksums.get(f"data/{name}")

    def read(self, name: str) -> bytes:
        """One file in `data/`. The rest of the packet is not checked."""
        path = f"{PUBLISHED}/{self}/data/{name}"
        return read_checked(self._results, path, self.find_checksum(name) or "")

    def read_zip(self) -> bytes:
        return read_checked(self._results, f"{PUBLISHED}/{self}.zip", self.listed.sha256["zip"])

    def read_all(self) -> Files:
        """Every file in `data/`."""
        self.require_whole(lambda name: name in self.checksums)
        files = self.bag.read_all()
        return {name[5:]: data for name, data in files.items() if name.startswith("data/")}

    def require_whole(self, matters: Callable[[str], object]) -> None:
        if problems := self.bag.check(matters):
            raise self.describe_damage(problems)

    def describe_damage(self, problems: Sequence[str]) -> UserError:
        mend = _MIXED if self.listed.also_sealed_as else _RECOVER
        return damaged_packet(Path(PUBLISHED, str(self)), problems, mend)

    def find_damage(self) -> list[str]:
        """How the folder and the ZIP differ from what the manifest says of them."""
        if problems := self.bag.check():
            return problems
        is_whole = read_sealed(self.zip, self.listed.sha256["zip"]) is not None
        return [] if is_whole else [f"{self.zip.name} is missing or has changed"]


def read_checked(results: Path, name: str, checksum: str) -> bytes:
    if (data := read_sealed(results / name, checksum)) is None:
        raise UserError(f"{name} is missing or has changed since it was sealed. {_RECOVER}")
    return data


def damaged_packet(folder: Path, problems: Sequence[str], mend: str = _RECOVER) -> UserError:
    return UserError(f"The packet {folder} is damaged: {name_some(problems, 3)}. {mend}")


def require_whole(bag: Bag, place: Path) -> Bag:
    """Raise unless a bag's files are sound. The message calls the bag `place`."""
    if problems := bag.check():
        raise damaged_packet(place, problems)
    return bag
