"""The catalog of instruments, `sitesDictionary.csv`."""

import re
from dataclasses import dataclass

from kpibook.config.sheet import decode, parse_sheet
from kpibook.config.values import parse_refdes
from kpibook.errors import UserError, raise_all

_CONFLICT = re.compile(r"^(<{7} |={7}\s*$|>{7} )", re.MULTILINE)
_STORE = re.compile(r"\w[-\w.]*(/\w[-\w.]*)*/?", re.ASCII)


@dataclass(frozen=True)
class Catalog:
    data: bytes
    stores: dict[str, str | None]
    """Each instrument's zarr store, if it has one, in the order of refDes."""


def parse_catalog(data: bytes, source: str = "catalog") -> Catalog:
    text = decode(data)
    if conflict := _CONFLICT.search(text):
        line = text.count("\n", 0, conflict.start()) + 1
        raise UserError(
            f"{source}:{line}: the catalog holds git's merge-conflict markers. Ask its keepers "
            "to mend it, or set `sites` to a good copy."
        )
    sheet = parse_sheet(data, source, ["refDes", "zarrFile"], None)
    rows = sheet.name_rows(parse_refdes, unique=True)
    stores = {refdes: sheet.parse(row, "zarrFile", _parse_store) for refdes, row in rows}
    raise_all(sheet.problems)
    if not stores:
        raise UserError(f"{source}: the catalog lists no instrument. Check the `sites` setting.")
    return Catalog(data, dict(sorted(stores.items())))


def _parse_store(text: str) -> str | None:
    if text.lower() in ("none", "nan", "na", "n/a", "null", "-"):
        return None
    if not _STORE.fullmatch(text):
        raise ValueError("is not the name of a store below zarr_url.")
    return text.rstrip("/")
