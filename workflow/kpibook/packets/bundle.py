"""A bundle: one ZIP with a period's packet and each packet that the period rests on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kpibook import __version__
from kpibook.errors import UserError
from kpibook.folder import Sealed
from kpibook.model.bag import DECLARATION, Bag, is_litter
from kpibook.packets.history import History
from kpibook.packets.packet import README
from kpibook.packets.zips import encode_zip, insist_within_limits, open_bag, unpacked
from kpibook.views.html import render
from kpibook.weeks import is_date


@dataclass(frozen=True)
class Packet:
    """One that is open, and not yet checked."""

    place: Path
    """Its folder or its ZIP."""
    bag: Bag
    reports: Sequence[Path] = ()
    """The other ZIPs of its bundle, if it came in one."""


def name_bundle(period: Sealed) -> str:
    return f"{period.name}-{period.listed.revision}-bundle"


def encode_bundle(history: History, period: Sealed) -> bytes:
    if is_date(period.name):
        raise UserError(f"{period.name} is a report, whose own ZIP holds all of it: {period.zip}")
    reports = [history.resolve("/".join(key)) for key in period.list_cited()]
    files = {f"{it}.zip": it.read_zip() for it in (period, *reports)}
    readme = render("bundle.txt", period=period, reports=reports, version=__version__)
    files[README] = readme.text.encode()
    insist_within_limits(f"A bundle of {period.name}", list(map(len, files.values())))
    return encode_zip(files, name_bundle(period))


@contextmanager
def open_packet(given: Path) -> Iterator[Packet]:
    """A packet or a bundle, as a folder or a ZIP. For a bundle, that gives its period."""
    with unpacked(given) as folder:
        if (folder / DECLARATION).is_file():
            yield Packet(folder if given.is_dir() else given, Bag(folder))
            return
        zips = sorted(it for it in folder.absolute().glob("*/*.zip") if not is_litter(it.name))
        periods = [it for it in zips if not is_date(it.parent.name)]
        if len(periods) != 1 or not (folder / README).is_file():
            raise UserError(
                f"{given} is not one packet. Give the folder that holds {DECLARATION}, its ZIP, "
                "or a bundle."
            )
        with open_bag(periods[0]) as bag:
            yield Packet(periods[0], bag, [it for it in zips if it not in periods])
