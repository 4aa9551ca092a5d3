"""A built report, read back from its folder for those who present it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from kpibook.evidence.document import Document
from kpibook.files import read_json
from kpibook.metrics import METRICS
from kpibook.scoring.means import describe_caveats, weekly_means
from kpibook.tables import ALERTS, CELLS, DRIVERS, SUMMARY, records


@dataclass
class Story:
    folder: Path

    @cached_property
    def report(self) -> Document:
        return Document.read(self.folder)

    @cached_property
    def cells(self) -> pd.DataFrame:
        return CELLS.read(self.folder)

    @cached_property
    def means(self) -> dict[str, dict[str, Any]]:
        return {metric: weekly_means(self.cells, metric) for metric in METRICS}

    @cached_property
    def caveats(self) -> dict[str, str]:
        return {metric: describe_caveats(self.cells, metric) for metric in METRICS}

    @cached_property
    def summary(self) -> dict[str, Any]:
        return {row.metric: row for row in records(SUMMARY.read(self.folder))}

    @cached_property
    def drivers(self) -> dict[str, list[Any]]:
        """By metric, the instruments that lost any points."""
        rows = records(DRIVERS.read(self.folder))
        return {it: [row for row in rows if row.metric == it and row.points_lost] for it in METRICS}

    @cached_property
    def alerts(self) -> list[Any]:
        return records(ALERTS.read(self.folder))

    @cached_property
    def context(self) -> dict[str, Any]:
        """What the report was compared with, from `metrics.json`."""
        return dict(read_json(self.folder / "metrics.json")["context"])
