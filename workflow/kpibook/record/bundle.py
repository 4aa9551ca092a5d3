"""A bundle: one ZIP with a period's packet and each packet that the period rests on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kpibook.errors import UserError
from kpibook.files import list_files
from kpibook.record.bag import DECLARATION, Bag, is_litter
from kpibook.record.packet import README
from kpibook.record.zips import holds, open_bag, unpacked
from kpibook.weeks import is_date


@dataclass(frozen=True)
class OpenPacket:
    """A packet from anywhere that has been unpacked, and not yet checked."""

    place: Path
    """Its folder or its ZIP."""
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
        periods = [it for it in places if not is_date(it.parent.name)]
        if len(periods) != 1 or not (folder / README).is_file():
            raise UserError(
                f"{given} is not one packet. Give the folder that holds {DECLARATION}, its ZIP, "
                "or a bundle."
            )
        _require_nothing_else(folder.absolute(), places)
        with open_bag(periods[0]) as bag:
            yield OpenPacket(periods[0], bag, [it for it in places if it not in periods])


def _list_places(bundle: Path) -> list[Path]:
    """Each packet's ZIP, or its folder where somebody has unpacked the ZIP and deleted it."""
    zips = {it for it in bundle.glob("*/*.zip") if not is_litter(it.relative_to(bundle).as_posix())}
    bags = (it.parent for it in bundle.glob(f"*/*/{DECLARATION}"))
    return sorted([*zips, *(it for it in bags if it.with_suffix(".zip") not in zips)])


def _require_nothing_else(bundle: Path, places: Sequence[Path]) -> None:
    """A reader would take any page in a verified bundle to be verified."""
    bags = {it.with_suffix("") for it in places}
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
