"""Each source has a folder here, with its declaration, its reader and its receipts."""

from kpibook.sources.archive import ARCHIVE
from kpibook.sources.zarr import ZARR

__all__ = ["ARCHIVE", "SOURCES", "ZARR"]

SOURCES = {source.name: source for source in (ARCHIVE, ZARR)}
