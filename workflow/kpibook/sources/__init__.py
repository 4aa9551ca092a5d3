"""Each source and each witness has a folder here, with its declaration and its reader."""

from kpibook.sources.annotations import ANNOTATOR
from kpibook.sources.archive import ARCHIVE
from kpibook.sources.mustang import MUSTANG
from kpibook.sources.nereus import NEREUS
from kpibook.sources.zarr import ZARR

__all__ = ["ANNOTATOR", "ARCHIVE", "MUSTANG", "NEREUS", "SOURCES", "WITNESSES", "ZARR"]

SOURCES = {source.name: source for source in (ARCHIVE, ZARR)}
WITNESSES = {witness.name: witness for witness in (NEREUS, MUSTANG, ANNOTATOR)}
