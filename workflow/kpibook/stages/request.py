"""What was asked for. It passes from a command to Snakemake, and on to each job's kernel."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from kpibook.config.settings import Settings, load_settings

_VARIABLE = "KPIBOOK_REQUEST"
"""In the environment, not in a shell line or a notebook, since a URL in it may hold a secret."""

Goal = Literal[
    "report", "baseline", "archive", "zarr", "kpi", "plot", "what_if", "periods", "backfill"
]


class Selection(BaseModel):
    """The series that a backfill is limited to."""

    kind: Literal["timeseries", "histograms"] | None = None
    lens: str | None = None
    metrics: str = "*"


class Request(BaseModel):
    goal: Goal = "report"
    config: dict[str, Any] = {}
    """Settings from the command line."""
    dates: list[str] = []
    instead: dict[str, Path] = {}
    """A what-if's stand-ins for curated files."""
    selection: Selection = Selection()
    force: bool = False

    @classmethod
    def receive(cls) -> "Request":
        return cls.model_validate_json(os.environ.get(_VARIABLE, "{}"))

    def send(self) -> None:
        os.environ[_VARIABLE] = self.model_dump_json()

    def with_config(self, config: dict[str, Any]) -> "Request":
        given = {key: value for key, value in config.items() if value is not None}
        return self.model_validate(self.model_dump() | {"config": self.config | given})

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.config)

    def is_offline(self, source: str) -> bool:
        """Whether this request may never read the source, whatever state its capture is in."""
        return self.goal not in ("report", "backfill", source)
