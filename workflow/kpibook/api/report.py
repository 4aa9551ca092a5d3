"""A report as users' Python sees it."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from kpibook.api import datasets
from kpibook.api.instrument import Instrument
from kpibook.config.rows import HEADERS
from kpibook.config.settings import load_settings
from kpibook.config.sheet import suggest
from kpibook.errors import UserError, name_some
from kpibook.model.instruments import short_code
from kpibook.model.metrics import C2
from kpibook.model.tables import FLAGS
from kpibook.model.workspace import DOCUMENT, Workspace
from kpibook.record import manifest
from kpibook.record.document import Document
from kpibook.record.history import History
from kpibook.record.report import Report
from kpibook.runner.what_if import try_row
from kpibook.scoring import selection
from kpibook.sources import ZARR
from kpibook.weeks import is_date

if TYPE_CHECKING:
    import xarray as xr


class LiveReport:
    """A `Report` with the calls that users make on it. It opens nothing itself.

    A kernel may stay open for days, so each answer is from what its name means at the time.
    """

    def __init__(self, find: Callable[[], Report], workspace: Workspace) -> None:
        self._find, self._workspace, self._opened = find, workspace, find()
        self._stamp = self._take_stamp()

    def _take_stamp(self) -> list[int | None]:
        """When the files were written that a build or a seal ends with."""
        built = self._workspace.report(self._opened.document.name)
        paths = (
            *(self._opened.folder / DOCUMENT, built / DOCUMENT, built / "metrics.json"),
            self._workspace.published / manifest.FILE,
        )
        return [it.stat().st_mtime_ns if it.exists() else None for it in paths]

    @property
    def opened(self) -> Report:
        if (stamp := self._take_stamp()) != self._stamp:
            before, self._opened, self._stamp = self._opened, self._find(), stamp
            if before.document.revision != self._opened.document.revision:
                print(
                    "What you opened has since been rebuilt.",
                    f"Answers now come from: {self._opened.heading}.",
                    file=sys.stderr,
                )
        return self._opened

    @property
    def history(self) -> History:
        return History(self._workspace)

    def __repr__(self) -> str:
        return ". ".join([self.opened.heading, *self.document.marks])

    @property
    def folder(self) -> Path:
        return self.opened.folder

    @property
    def document(self) -> Document:
        return self.opened.document

    @property
    def cells(self) -> pd.DataFrame:
        return self.opened.cells

    @property
    def incidents(self) -> pd.DataFrame:
        return self.opened.incidents

    @property
    def witness(self) -> pd.DataFrame:
        return self.opened.witness

    @property
    def annotations(self) -> pd.DataFrame:
        return self.opened.annotations

    def instrument(self, name: str) -> Instrument:
        """By its refDes, or by any part of it that fits only one, in any letter case."""
        names, wanted = list(self.cells.refDes.unique()), name.strip().upper()
        exact = [it for it in names if wanted in (it, short_code(it))]
        found = exact or [it for it in names if wanted in it]
        if len(found) > 1:
            raise UserError(f"'{name}' fits {name_some(found)}. Give more of its name.")
        if not found:
            hint = suggest(wanted, names if "-" in wanted else list(map(short_code, names)), 3)
            place = self.document.name if is_date(self.document.name) else self.document.title
            raise UserError(f"{place} has no instrument '{name}'.{hint}")
        return Instrument(self, found[0])

    def what_if(self, file: str, row: str) -> str:
        """How the figures would move with one more row in a curated file. Nothing is written."""
        if file not in HEADERS:
            raise UserError(f"A what-if takes a row of one of {', '.join(HEADERS)}.")
        return try_row(self.opened, self.history, file, row)

    def summary(
        self, only: str | Sequence[str] = (), lens: str | None = None, without_fixed: bool = False
    ) -> pd.DataFrame:
        """The means and bytes of some of its instruments, as `kpibook summary --csv` gives them."""
        globs = [only] if isinstance(only, str) else only
        cells = selection.select(self.cells, globs, lens, load_settings().lenses)
        cells = selection.drop_fixed(cells) if without_fixed else cells
        return selection.summarise_selection(cells, self.document.weeks)

    def cells_dataset(self) -> "xr.Dataset":
        """Each column of `cells.csv`, by `refDes`, `week` and `metric`."""
        return self._describe(datasets.label_cells(self.cells))

    def delivery_dataset(self) -> "xr.Dataset":
        """`delivered_bytes` and C1's `expected_bytes`, by `refDes` and `day`."""
        days = self.history.tabulate_days(self.opened, self.cells)
        return self._describe(datasets.label_days(days, self.cells))

    def flags_dataset(self, only: str | Sequence[str] = ()) -> "xr.Dataset":
        """`counts` by `series`, `day`, `test` and `flag`, for the instruments that fit `only`."""
        cells = selection.select(self.cells, [only] if isinstance(only, str) else only, None, {})
        return self._describe(datasets.label_counts(self.load_flags(cells)))

    def load_flags(self, cells: pd.DataFrame) -> pd.DataFrame:
        """The daily flag counts behind some of its cells."""
        flags = self.history.gather(self.opened, cells, C2, FLAGS, ZARR)
        return flags.sort_values(["refDes", "day", "parameter", "test"], ignore_index=True)

    def _describe(self, dataset: "xr.Dataset") -> "xr.Dataset":
        return dataset.assign_attrs(title=repr(self))
