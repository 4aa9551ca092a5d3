"""Weekly tables that come without receipts, and how to tell them from those that were derived."""

from datetime import date
from pathlib import Path

from pydantic import BaseModel, ValidationError

from kpibook import older_formats
from kpibook.config.sheet import read_bytes
from kpibook.files import encode_json, sha256, write_atomic
from kpibook.model.workspace import JOBS
from kpibook.record.report import Report
from kpibook.sources.capture import Capture
from kpibook.sources.source import Source
from kpibook.weeks import Window, weeks_between


def describe_table(
    source: Source, data: bytes, name: str, synthetic: bool, placed_on: date | None = None
) -> Capture:
    """A table that was not placed on a date is imported, and is taken as it was published."""
    keys = list(source.parse_weekly(data, name, placed_on))
    weeks = sorted({week for _, week in keys})
    return Capture(
        source=source,
        kind="placed" if placed_on else "imported",
        window=Window.of(weeks_between(weeks[0], weeks[-1])) if weeks else None,
        instruments=sorted({refdes for refdes, _ in keys}),
        synthetic=synthetic,
    )


class Derived(BaseModel):
    """What kpibook has written as a source's weekly table in a report's folder."""

    sha256: set[str] = set()
    decompose: bool = False
    """Whether the last one had `pct_climatology`."""

    @classmethod
    def recall(cls, report: Path, source: Source, packet: Report | None) -> "Derived":
        """From the jobs' note, or without one from the table, the report and its packet."""
        documents = [
            it.document
            for it in (Report(report), packet)
            if it and it.is_built and it.document.coverage[source.name].kind == "receipts"
        ]
        try:
            derived = cls.model_validate_json((report / JOBS / f"{source}.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            table = report / source.weekly_file
            derived = cls(
                sha256=set(older_formats.list_derived_checksums(report)),
                decompose=_is_decomposed(read_bytes(table))
                if table.exists()
                else any(it.options.decompose for it in documents[:1]),
            )
        derived.sha256 |= {it.tables[source.weekly_file]["sha256"] for it in documents}
        return derived

    def note(self, report: Path, source: Source, table: bytes | None = None) -> None:
        """Call it before a new table is written, so that a kill cannot leave one unexplained."""
        known = self.sha256 if table is None else self.sha256 | {sha256(table)}
        decompose = self.decompose if table is None else _is_decomposed(table)
        note = {"sha256": sorted(known), "decompose": decompose}
        write_atomic(report / JOBS / f"{source}.json", encode_json(note))


def _is_decomposed(table: bytes) -> bool:
    return b"pct_climatology" in table.partition(b"\n")[0]
